//! Generates the reference's tables of the prober's command line.

use clap::CommandFactory;

use super::arguments::Arguments;

/// What the reference adds to the words of `--help`.
const NOTES: &[(&str, &str)] = &[
    ("check", "It prints nothing when all is well."),
    (
        "daemon",
        "It runs every `check_interval_seconds` and when a watched process exits, and follows changes to the config.",
    ),
    ("canary", "[one real turn](targets.md#the-canary)"),
    ("incidents", "[incidents](recovery.md#incidents)"),
    ("usage", "[usage](usage.md)"),
    ("brake", "[Halt new work](usage.md#the-brake)"),
    ("accept", "[what a gateway has lost](upgrading.md#the-baseline)"),
    ("restart", "`--force` ignores a restart blocker."),
    ("restore", "[snapshots](backups.md#restoring)"),
    ("restore", "A path, `--database` or `--all` selects those."),
    ("maintain", "[upgrade](upgrading.md)"),
    ("signal-restart", "[planned restart](recovery.md#planned-restarts)"),
    ("backup", "[snapshot](backups.md)"),
    ("backup", "`--accept` accepts a loss."),
    ("backups", "`--verify` tests and mends them, and `--left-out` lists what they leave out."),
    ("init", "[schedule the prober](deploying.md#on-a-host)"),
    (
        "init",
        "`--uninstall` undoes `--install`. `--api-url` is the new [channel's](alerts.md#setting-up-a-channel) `api_url`.",
    ),
    ("generate", "[man page](#the-sidecars-command-line)"),
    ("approve", "[replacement](recovery.md#replacement)"),
    ("handoff validate", "[handoff](teams.md#handoffs)"),
    ("blockers", "[blockers](teams.md#task-blockers)"),
];

#[test]
fn the_reference_has_the_command_line() {
    readiness_reference::command_line(&Arguments::command(), NOTES);
}
