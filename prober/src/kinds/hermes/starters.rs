//! Hermes's lock, and the commands that are about to take it.
//!
//! A new gateway writes nothing in the home for its first seconds, so only the process table shows it.

use std::path::{Path, PathBuf};

use readiness_probes::Home;
use readiness_probes::files;
use readiness_probes::hermes_layout::{is_lock_free, profile_home, root_of};

use crate::gateway::home::OtherStarter;
use crate::sys::process_table::{ProcessEntry, variable_of};
use crate::sys::processes;

pub(super) fn read(home: &Home, recent: &[ProcessEntry]) -> OtherStarter {
    if recent.iter().any(|process| acts_on_gateway(&process.argv) && is_for(home, process))
        || readiness_probes::presence(home).in_maintenance
    {
        return OtherStarter::Found;
    }
    if is_lock_free(home) { OtherStarter::None } else { OtherStarter::Unknown }
}

/// Only Hermes itself counts. A launcher such as tmux keeps the same words long after its gateway has gone.
fn acts_on_gateway(argv: &[String]) -> bool {
    let program = argv.first().and_then(|word| Path::new(word).file_name()?.to_str());
    let program = program.unwrap_or_default().to_ascii_lowercase();
    let mut words = argv.iter().map(String::as_str);
    if !(program.starts_with("python") || program.starts_with("hermes"))
        || !words.any(|word| word.contains("hermes"))
    {
        return false;
    }
    match command_among(&mut words) {
        // With no verb, `hermes gateway` runs one too.
        Some("gateway") => words.next().is_none_or(|verb| {
            ["run", "restart", "start", "stop"].contains(&verb) || verb.starts_with('-')
        }),
        command => command == Some("update"),
    }
}

/// The first plain word that is not an option's value. `hermes logs gateway` has the command `logs`.
fn command_among<'a>(words: &mut impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let mut previous = "";
    words.find(|&word| {
        let before = std::mem::replace(&mut previous, word);
        let is_plain = word.starts_with(char::is_alphabetic)
            && word.chars().all(|c| c.is_ascii_lowercase() || c == '-')
            && !word.contains("hermes");
        // Only the profile's option is known to take a value. Any other may.
        let may_be_value = before.starts_with('-') && !["gateway", "update"].contains(&word);
        is_plain && !may_be_value && !["-p", "--profile"].contains(&before)
    })
}

/// Whether the command's variables and profile lead to this home.
fn is_for(home: &Home, process: &ProcessEntry) -> bool {
    let variable = |name| variable_of(process.identity.pid, name).filter(|it| !it.is_empty());
    let named = variable("HERMES_HOME").map(PathBuf::from);
    let Some(base) = named.or_else(|| Some(Path::new(&variable("HOME")?).join(".hermes"))) else {
        return process.is_ours && processes::exists(process.identity);
    };
    let root = root_of(&base).unwrap_or(&base);
    let active = || files::read_text(&base.join("active_profile"), 1024).ok();
    let profile = profile_in(&process.argv).map(String::from).or_else(active);
    let folder = match profile.as_deref().map(str::trim) {
        None | Some("") => base.clone(),
        Some("default") => root.to_owned(),
        Some(name) => profile_home(root, name),
    };
    Home::new(folder).id() == home.id()
}

fn profile_in(argv: &[String]) -> Option<&str> {
    let spaced = argv.windows(2).find(|pair| pair[0] == "-p" || pair[0] == "--profile");
    let joined = || argv.iter().find_map(|word| word.strip_prefix("--profile="));
    spaced.map(|pair| pair[1].as_str()).or_else(joined)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_hermes_at_work_on_a_gateway_counts() {
        let counts = |line: &str| {
            super::acts_on_gateway(&line.split(' ').map(String::from).collect::<Vec<_>>())
        };
        for line in [
            "hermes gateway",
            "/venv/bin/python3 /venv/bin/hermes -p work gateway run --replace",
            "Python -m hermes_cli.main gateway restart",
            "hermes gateway --verbose",
            "hermes update",
            "/a/.hermes/venv/bin/python /a/.local/bin/hermes gateway run",
            "/a/.hermes/venv/bin/python hermes --yolo gateway run",
            "hermes -p gateway --model large gateway run",
        ] {
            assert!(counts(line), "{line}");
        }
        for line in [
            "hermes gateway status",
            "hermes chat",
            "hermes logs gateway -f",
            "/a/.hermes/venv/bin/python /a/.local/bin/hermes -p work logs gateway",
            "hermes skills update",
            "hermes -p update chat",
            "tmux new -d hermes gateway run",
            "python other.py gateway run",
            "",
        ] {
            assert!(!counts(line), "{line}");
        }
    }
}
