//! Tells a shell that waits at its prompt from one that runs the agent's start script.

use crate::system::census::{Census, Entry};

const SHELLS: [&str; 10] =
    ["sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "fish", "csh", "tcsh"];

pub(super) fn is_shell(name: &str) -> bool {
    SHELLS.contains(&name.trim_start_matches('-'))
}

/// A script has its own name as a process, and its shell's as its first word.
fn runs_in_shell(process: &Entry) -> bool {
    process.argv.first().and_then(|word| word.rsplit('/').next()).is_some_and(is_shell)
}

/// A shell that was given neither a script nor `-c`.
pub(crate) fn is_interactive(process: &Entry) -> bool {
    runs_in_shell(process) && process.argv[1..].iter().all(|word| word.starts_with('-'))
}

/// Whether nothing but a prompt is left of the pane whose process is `root`.
pub(super) fn is_at_prompt(foreground: &str, root: &Entry, census: &Census) -> bool {
    is_shell(foreground) && ends_in_prompt(root, census)
}

/// Only shells are followed: a shell that the agent has opened as a tool is not the pane's.
fn ends_in_prompt(process: &Entry, census: &Census) -> bool {
    let mut children = census.children(process.identity.pid).peekable();
    if is_interactive(process) {
        // The foreground is a shell, so any other child is a background job.
        children.all(|child| !runs_in_shell(child) || ends_in_prompt(child, census))
    } else {
        runs_in_shell(process)
            && children.peek().is_some()
            && children.all(|child| ends_in_prompt(child, census))
    }
}
