//! Generates the reference's tables of the sidecar's command line, and of the checks.

use clap::CommandFactory;
use readiness_api::{Checks, Detail};
use readiness_reference::{command_line, keep, table, with_note};

use super::args::Cli;

/// What the reference adds to the words of `--help`.
const NOTES: &[(&str, &str)] = &[
    ("", "It serves until SIGTERM or SIGINT."),
    ("link", "[status page](status-page.md)"),
    ("check", "[Check the gateway once](#checks-without-a-running-sidecar)"),
    ("healthcheck", "`ROUTE` is `/livez`, or another open route."),
    ("generate", "`DOCUMENT` is `man`, `bash`, `zsh`, `fish` or `powershell`."),
    ("--home", "On Windows, Hermes's is `%LOCALAPPDATA%\\hermes`."),
    ("--listen", "0 picks a free port."),
    ("--status-file", "[status file](sidecar.md#in-any-other-language)"),
    ("--prober-state-dir", "[`/fleet`](sidecar.md#the-fleet)"),
    ("--jwt-public-key-file", "[public keys](sidecar.md#authentication)"),
];

#[test]
fn the_reference_has_the_command_line() {
    command_line(&Cli::command(), NOTES);
}

#[test]
fn the_reference_has_each_checks_details() {
    let row = |&(detail, meaning): &(Detail, &str)| {
        let mut meaning = meaning.trim().to_owned();
        if detail == Detail::StoppedOnPurpose {
            meaning = with_note(meaning, "[deliberate stop](recovery.md#deliberate-stops)");
        }
        vec![format!("`{detail}`"), meaning, detail.advice().into()]
    };
    let of_any =
        [Checks::SHARED_DETAILS, &[(Detail::Unknown, "A newer sidecar gave the detail.")]].concat();
    let lists =
        Checks::DECLARED.iter().map(|check| (check.name, check.details)).chain([("any", &*of_any)]);
    let tables = lists.map(|(name, details)| match details {
        [] => (name, String::new()),
        _ => (name, table(&["detail", "meaning", "what to do"], details.iter().map(row))),
    });
    keep("reference.md", "checks", tables);
}
