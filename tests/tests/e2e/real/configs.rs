//! The config check beside the two loaders that Hermes uses.

use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use readiness_probes::yaml::{self, Keys, Verdict};
use readiness_tests::Sandbox;
use readiness_tests::real::isolated;

/// Prints, for each text, whether each of Hermes's two parsers gives it a config. Later versions have one
/// function that tries both.
const JUDGE: &str = "
import json, sys, warnings
warnings.simplefilter('ignore')
try:
    from hermes_yaml import safe_load
    loaders = [safe_load]
except ImportError:
    import yaml
    loaders = [lambda it: yaml.load(it, yaml.CSafeLoader), lambda it: yaml.load(it, yaml.SafeLoader)]
def loads(text: str, loader) -> bool:
    try: return isinstance(loader(text) or {}, dict)
    except Exception: return False
texts = json.load(open(sys.argv[1], encoding='utf-8'))
verdicts = [[loads(it, loader) for loader in loaders] for it in texts]
print(json.dumps([len(loaders) == 1, [[it[0], it[-1]] for it in verdicts]]))
";

const CONFIGS: [&str; 4] = [
    "model:\n  default: m # note\n  url: \"http://h:1/v\"\nlist:\n- a\n- b: 'c'\n",
    "base: &b {x: 1, y: [a, b]}\nuse:\n  <<: *b\n  z: !!str 2\n",
    "---\nprompt: |\n  one\n  two\nmore: >-\n  three\nlast: \"four\n  five\"\n",
    "a: [b, {c: d}]\n",
];
const EDITS: [&str; 36] = [
    "", " ", "  ", "\n", "\n  ", "\r\n", "\t", ":", ": ", "-", "- ", "?", "? ", ",", "[", "]", "{",
    "}", "#", "'", "\"", "\\", "|", ">", "&b", "*b", "!", "%", "@", "---", "...", "<<", "é",
    "\u{a0}", "\u{2028}", "\u{feff}",
];

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn no_config_that_hermes_loads_is_called_invalid() {
    isolated(compare);
}

fn compare() {
    let mut random = fastrand::Rng::with_seed(1);
    let mistype = |config: &&str| {
        let mut text: Vec<char> = config.chars().collect();
        for _ in 0..random.usize(1..=3) {
            let at = random.usize(..text.len());
            text.splice(at..at + random.usize(..2), EDITS[random.usize(..EDITS.len())].chars());
        }
        String::from_iter(text)
    };
    let texts: Vec<String> = CONFIGS.iter().cycle().take(20_000).map(mistype).collect();

    let sandbox = Sandbox::new();
    let python =
        PathBuf::from(std::env::var_os("READINESS_HERMES_VENV").unwrap()).join("bin/python");
    let list = sandbox.write("texts.json", serde_json::to_string(&texts).unwrap());
    let judged = sandbox.command(python).args(&["-c", JUDGE]).arg(list).run().expect_code(0);
    let (is_later, theirs): (bool, Vec<[bool; 2]>) = serde_json::from_str(&judged.stdout).unwrap();
    let keys = if is_later { Keys::Unique } else { Keys::MayRepeat };
    assert_eq!(theirs.len(), texts.len());

    let config = tempfile::NamedTempFile::new().unwrap();
    let (mut wrong, mut refused, mut caught, mut unjudged) = (Vec::new(), 0, 0, 0);
    for (text, loads) in texts.iter().zip(theirs) {
        // In place, since replacing a file makes some file systems wait for the disk.
        config.as_file().write_all_at(text.as_bytes(), 0).unwrap();
        config.as_file().set_len(text.len() as u64).unwrap();
        let ours = yaml::check_with(config.path(), keys).unwrap();
        match loads {
            [false, false] => {
                refused += 1;
                caught += u32::from(ours.is_certainly_invalid());
            }
            // The parsers differ on a line separator in any place.
            [true, true] if ours == Verdict::PastLimits && text.is_ascii() => unjudged += 1,
            _ if !ours.is_certainly_invalid() => {}
            _ => wrong.push(format!("{loads:?} {ours:?} {text:?}")),
        }
    }
    println!("measured: {caught} called invalid of the {refused} that both loaders refuse");
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(caught * 4 > refused * 3);
    // An empty key, an alias inside its own anchor, and the like.
    assert!(unjudged < 100, "{unjudged}");
}
