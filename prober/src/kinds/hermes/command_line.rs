//! What the next gateway must be given of a living one's command line.

use std::path::Path;

use crate::gateway::CommandLine;

/// Hermes's script chooses its interpreter itself, which an upgrade may change. Anything else is run as it was.
pub(super) fn read(argv: &[String]) -> CommandLine {
    let is_script = |word: &String| Path::new(word).file_stem().is_some_and(|it| it == "hermes");
    let argv = if argv.get(1).is_some_and(is_script) { &argv[1..] } else { argv };
    let Some(([program, before @ ..], [_, after @ ..])) =
        argv.iter().rposition(|word| word == "gateway").map(|at| argv.split_at(at))
    else {
        return CommandLine::default();
    };
    // `gateway restart` can become the gateway too, and its options are not those of `run`.
    let is_run = after.first().is_none_or(|verb| verb == "run" || verb.starts_with('-'));
    let mut after = if is_run { without_profile(after) } else { Vec::new() };
    after.retain(|word| !["run", "--replace", "--force"].contains(&word.as_str()));
    CommandLine { program: Some(program.into()), before: without_profile(before), after }
}

/// The prober names the profile itself.
fn without_profile(words: &[String]) -> Vec<String> {
    let mut is_value = false;
    let kept = words.iter().filter(|word| {
        let is_option = ["-p", "--profile"].contains(&word.as_str());
        !(std::mem::replace(&mut is_value, is_option)
            || is_option
            || word.starts_with("--profile="))
    });
    kept.cloned().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_verb_the_profile_and_what_ends_another_gateway_are_left_out() {
        for (line, expected) in [
            ("/v/python3 /v/hermes gateway run", "/v/hermes||"),
            (
                "/v/python3 ./hermes -p gateway --yolo gateway run --replace -vv",
                "./hermes|--yolo|-vv",
            ),
            (
                "python -m hermes_cli.main --profile=a gateway --quiet",
                "python|-m hermes_cli.main|--quiet",
            ),
            ("/v/python3 /v/hermes gateway restart --all", "/v/hermes||"),
            ("hermes", "||"),
            ("gateway", "||"),
        ] {
            let it = super::read(&line.split(' ').map(String::from).collect::<Vec<_>>());
            let program = it.program.unwrap_or_default();
            assert_eq!(
                format!("{}|{}|{}", program.display(), it.before.join(" "), it.after.join(" ")),
                expected
            );
        }
    }
}
