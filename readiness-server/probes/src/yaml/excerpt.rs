//! A line of a file that does not parse, as a page may show it. Nothing tells which of its values are secrets,
//! so only its keys and its punctuation are kept.

const OPENING: [char; 7] = ['[', '{', '"', '\'', '&', '*', '!'];
const CLOSING: [char; 6] = [']', '}', '"', '\'', ',', ':'];
const MAX_KEY_BYTES: usize = 32;
const MAX_WORDS: usize = 24;

/// The line with this number, from 1. A parser may give up at a blank line or past the end, and then it is the
/// last line before that place.
pub(crate) fn excerpt(text: &str, number: u64) -> Option<String> {
    let lines = (1..=number).zip(text.lines());
    let (number, line) = lines.filter(|(_, line)| !line.trim().is_empty()).last()?;
    Some(format!("line {number} reads `{}`", outline(line)))
}

fn outline(line: &str) -> String {
    let indent = &line[..line.len() - line.trim_start().len()];
    let mut shown = Vec::new();
    let (mut may_be_key, mut is_in_braces) = (true, false);
    for word in line.split_whitespace().take(MAX_WORDS) {
        let rest = word.trim_start_matches(OPENING);
        let middle = rest.trim_end_matches(CLOSING);
        let (opening, closing) = (&word[..word.len() - rest.len()], &rest[middle.len()..]);
        is_in_braces |= opening.contains('{');
        let is_key = (may_be_key || opening.ends_with('{')) && closing == ":" && is_name(middle);
        let middle = if is_key || matches!(middle, "" | "-" | "#") { middle } else { "…" };
        shown.push(format!("{opening}{middle}{closing}"));
        may_be_key = (may_be_key && word == "-") || (is_in_braces && closing.ends_with(','));
    }
    let indent: String = indent.chars().take(MAX_WORDS).collect();
    indent.replace('\t', "\\t") + &shown.join(" ")
}

fn is_name(word: &str) -> bool {
    word.len() <= MAX_KEY_BYTES && word.bytes().all(|it| it.is_ascii_lowercase() || it == b'_')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_keys_and_punctuation_are_shown() {
        for (line, expected) in [
            ("toolsets: [unclosed", "toolsets: […"),
            ("\tpassword: hunter", "\\tpassword: …"),
            ("  - token: \"two words", "  - token: \"… …"),
            ("pass: correct horse: battery # old: staple", "pass: … …: … # …: …"),
            ("model: {default: m, api_key: 'a[b'", "model: {default: …, api_key: '…'"),
            ("api_key:hunter", "…"),
            ("Xk29dkq1: a", "…: …"),
            ("пароль é", "… …"),
        ] {
            assert_eq!(outline(line), expected);
        }
        assert_eq!(excerpt("a: b\nc: [d\n\n", 4).unwrap(), "line 2 reads `c: […`");
        assert_eq!(excerpt("", 1), None);
    }
}
