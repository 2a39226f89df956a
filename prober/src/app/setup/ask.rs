//! Questions on a terminal, and the answers that people type.

use std::io::{IsTerminal, Write};

use crate::sys::console::print;

const YES: [&str; 8] = ["y", "yes", "yeah", "yep", "ok", "okay", "sure", "true"];
const NO: [&str; 8] = ["n", "no", "nope", "none", "skip", "later", "false", "0"];

pub(super) fn has_terminal() -> bool {
    std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}

/// Asks until `read` takes the answer. Its error is the hint. At the end of the input there is no answer.
pub(super) fn until<T>(question: &str, read: impl Fn(&str) -> Result<T, String>) -> Option<T> {
    loop {
        let mut output = std::io::stdout();
        let _ = write!(output, "{question} ").and_then(|()| output.flush());
        let mut line = Vec::new();
        let length = std::io::BufRead::read_until(&mut std::io::stdin().lock(), b'\n', &mut line);
        if length.unwrap_or(0) == 0 {
            print("");
            return None;
        }
        match read(String::from_utf8_lossy(&line).trim()) {
            Ok(answer) => return Some(answer),
            Err(hint) => print(hint),
        }
    }
}

/// An answer in lower case, without the quotes, brackets or full stop around it.
pub(super) fn word(answer: &str) -> String {
    answer.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase()
}

pub(super) fn as_yes_or_no(answer: &str) -> Option<bool> {
    match &*word(answer) {
        word if YES.contains(&word) || word == "1" => Some(true),
        word if NO.contains(&word) || word == "2" => Some(false),
        _ => None,
    }
}

/// Enter means yes.
pub(super) fn yes_or_no(question: &str) -> Option<bool> {
    until(&format!("{question} [Y/n]"), |answer| {
        as_yes_or_no(answer).or(answer.is_empty().then_some(true)).ok_or("Type y or n.".into())
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn yes_and_no_are_read_as_people_type_them() {
        for (answers, meaning) in [
            (&["y", "Y", "YES", "yes.", "1", "'y'", "OK", "sure!"][..], Some(true)),
            (&["n", "No", "0", "2", "[n]", "nope"], Some(false)),
            (&["", "?", "yellow", "nothing came, yes", "12"], None),
        ] {
            answers.iter().for_each(|it| assert_eq!(super::as_yes_or_no(it), meaning, "{it}"));
        }
    }
}
