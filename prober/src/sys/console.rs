//! Printing that cannot panic: a closed pipe must not end a run in the middle of a recovery.

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use super::redact::redact;

/// Enough of what lies past a cut to tell a key that the cut would split.
const OVERSCAN_CHARS: usize = 2000;

const REDRAW_AFTER: Duration = Duration::from_millis(200);

pub(crate) fn print(text: impl Display) {
    let _ = writeln!(std::io::stdout(), "{}", escape_layout(&text.to_string()));
}

pub(crate) fn warn(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", escape_layout(&redact(&text.to_string())));
}

/// Whether it changes the direction of the text around it.
fn is_bidi_control(c: char) -> bool {
    matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn is_line_separator(c: char) -> bool {
    matches!(c, '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Writes those characters as JSON's escapes, so that printed JSON keeps its meaning.
fn escape_layout(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match is_bidi_control(c) || is_line_separator(c) {
            true => escaped += &format!("\\u{:04x}", u32::from(c)),
            false => escaped.push(c),
        }
    }
    escaped
}

/// Outside text redacted, made safe for one line of a terminal, a log or a page, and cut to `max_chars`.
pub(crate) fn one_line(text: &str, max_chars: usize) -> String {
    let chars = text.trim().chars().filter(|c| !is_bidi_control(*c));
    let mut chars = chars.map(|c| if c.is_control() || is_line_separator(c) { ' ' } else { c });
    let mut start: String = chars.by_ref().take(max_chars.saturating_add(OVERSCAN_CHARS)).collect();
    start.extend(chars.next().map(|_| '…'));
    let redacted = redact(&start);
    let mut chars = redacted.chars();
    let mut line: String = chars.by_ref().take(max_chars).collect();
    line.extend(chars.next().map(|_| '…'));
    line
}

/// One line on a terminal that says how far some work has come. It is wiped when the work ends.
pub(crate) struct Progress {
    doing: &'static str,
    files: usize,
    bytes: u64,
    is_on_terminal: bool,
    drawn: Option<Instant>,
}

impl Progress {
    pub(crate) fn new(doing: &'static str) -> Progress {
        let is_on_terminal = std::io::stderr().is_terminal();
        Progress { doing, files: 0, bytes: 0, is_on_terminal, drawn: None }
    }

    /// Counts one more file.
    pub(crate) fn add(&mut self, bytes: u64) {
        self.show(self.files + 1, self.bytes.saturating_add(bytes));
    }

    pub(crate) fn show(&mut self, files: usize, bytes: u64) {
        (self.files, self.bytes) = (files, bytes);
        if self.is_on_terminal && self.drawn.is_none_or(|at| at.elapsed() > REDRAW_AFTER) {
            self.drawn = Some(Instant::now());
            let _ = write!(
                std::io::stderr(),
                "\r{}: {files} files, {} MB",
                self.doing,
                bytes / 1_000_000
            );
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.drawn.is_some() {
            let _ = write!(std::io::stderr(), "\r{:50}\r", "");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_line_separator_or_bidi_control_reaches_a_terminal() {
        let separators = "\u{85}\u{2028}\u{2029}".chars().map(|c| (c, "é ש"));
        let bidi = "\u{61c}\u{200e}\u{200f}\u{202a}\u{202b}\u{202c}\u{202d}\u{202e}\u{2066}\u{2067}\u{2068}\u{2069}";
        for (c, line) in separators.chain(bidi.chars().map(|c| (c, "éש"))) {
            assert_eq!(one_line(&format!("é{c}ש"), 80), line, "{c:?}");
            let text = format!("é\\{c}");
            let printed = escape_layout(&serde_json::to_string(&text).unwrap());
            assert!(!printed.contains(c), "{c:?}");
            assert_eq!(serde_json::from_str::<String>(&printed).unwrap(), text);
        }
    }
}
