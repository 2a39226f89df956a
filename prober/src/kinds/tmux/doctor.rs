//! What `prober doctor` adds for an agent in tmux.

use prober_policy::Condition;

use super::claude::{self, Claude, FOLDER_VARIABLE};
use super::{Tmux, screen};
use crate::sys::console::{one_line, print};
use crate::sys::process_table::ProcessTable;
use crate::target::{DoctorReport, ProbeResult, Target};

const LINES_SHOWN: usize = 15;

/// Says whether Claude Code's own files are found, if that is what runs in the pane.
pub(super) fn check_claudes_files(report: &mut DoctorReport, target: &Target, probe: &ProbeResult) {
    let (Some(pane), Ok(table)) = (probe.actions.process, ProcessTable::take()) else { return };
    let (subject, folder) = (format!("{} files", target.name), claude::folder(&target.commands));
    if Claude::find(&folder, pane.pid, &table, None).is_some() {
        let text = format!("Claude Code's files in {} outrank the screen", folder.display());
        report.ok(&subject, text);
    } else if claude::runs_in(pane.pid, &table) {
        report.warn(
            &subject,
            format!("{} has no record of this Claude Code, so only its screen is read", folder.display()),
            format!("It makes one once it has started up. If it uses another folder, set {FOLDER_VARIABLE} in the target's `env`."),
        );
    }
}

/// The end of the screen with the meaning of each line, and the line and pattern that decided.
pub(super) fn explain_screen(
    report: &mut DoctorReport,
    target: &Target,
    tmux: &Tmux,
    probe: &ProbeResult,
) {
    let Some(screen) = &probe.screen else { return };
    let subject = format!("{} screen", target.name);
    let meaning = |line| tmux.patterns.first_to_match(line).map(|pattern| pattern.list);
    let reading = screen::read(screen, &tmux.patterns);
    match reading.line {
        _ if probe.seen().condition == Condition::Dead => {
            report.ok(&subject, "the agent has gone, so no line decides");
        }
        Some(line) => {
            let (text, list) = (one_line(line.text, 120), line.pattern.list);
            let regex = &line.pattern.regex;
            let but = if reading.is_lone_error() { "; one error alone is not stuck" } else { "" };
            let why = format!("\"{text}\" decides, by the `{list}` pattern '{regex}'{but}");
            report.ok(&subject, why);
        }
        None if screen.lines().any(|line| meaning(line).is_some()) => {
            report.ok(&subject, "it shows nothing but a prompt");
        }
        None => report.warn(
            &subject,
            "no pattern matches any line, so only its death would be noticed",
            "If this is not a passing screen, add [target.patterns] for this agent.",
        ),
    }
    for line in screen.lines().skip(screen.lines().count().saturating_sub(LINES_SHOWN)) {
        // Patterns tell a notice from prose by its margin.
        let margin = line.chars().take_while(|c| c.is_whitespace()).count();
        let (list, text) = (meaning(line).unwrap_or(""), one_line(line, 120));
        print(format_args!("      {list:>10} | {:margin$}{text}", "", margin = margin.min(120)));
    }
}
