//! Tells a shell that waits at its prompt from one that runs the agent's start script.

use super::process_table::{ProcessEntry, ProcessTable};

pub(crate) const SHELLS: &[&str] = &[
    "ash",
    "bash",
    "cmd",
    "csh",
    "dash",
    "fish",
    "ksh",
    "mksh",
    "powershell",
    "pwsh",
    "sh",
    "tcsh",
    "zsh",
];

pub(crate) fn is_shell(name: &str) -> bool {
    SHELLS.contains(&name.trim_start_matches('-'))
}

/// A script has its own name as a process, and its shell's as its first word.
fn runs_in_shell(process: &ProcessEntry) -> bool {
    process.argv.first().and_then(|word| word.rsplit('/').next()).is_some_and(is_shell)
}

/// A shell that was given neither a script nor `-c`.
pub(crate) fn is_interactive(process: &ProcessEntry) -> bool {
    runs_in_shell(process) && process.argv[1..].iter().all(|word| word.starts_with('-'))
}

/// Whether nothing but a prompt is left of the pane whose process is `root`.
pub(crate) fn is_at_prompt(foreground: &str, root: &ProcessEntry, table: &ProcessTable) -> bool {
    is_shell(foreground) && ends_in_prompt(root, table)
}

/// Only shells are followed: a shell that the agent has opened as a tool is not the pane's.
fn ends_in_prompt(process: &ProcessEntry, table: &ProcessTable) -> bool {
    let mut children = table.children(process.identity.pid).peekable();
    if is_interactive(process) {
        // The foreground is a shell, so any other child is a background job.
        children.all(|child| !runs_in_shell(child) || ends_in_prompt(child, table))
    } else {
        runs_in_shell(process)
            && children.peek().is_some()
            && children.all(|child| ends_in_prompt(child, table))
    }
}
