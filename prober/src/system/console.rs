//! Printing that cannot panic: a closed pipe must not end a run half way up the ladder.

use std::fmt::Display;
use std::io::Write;

pub(crate) fn print(text: impl Display) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

pub(crate) fn warn(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "{text}");
}

/// Outside text made safe for one line of a terminal or a log, and cut to `max_chars`.
pub(crate) fn one_line(text: &str, max_chars: usize) -> String {
    let mut chars = text.trim().chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut line: String = chars.by_ref().take(max_chars).collect();
    line.extend(chars.next().map(|_| '…'));
    line
}
