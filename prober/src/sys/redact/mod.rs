//! Takes secrets out of text: those that the prober knows, and anything shaped like one.
//!
//! Outside text is redacted where it comes in, and before it is cut, since half a key has no shape.

mod in_place;
mod known;
mod settings;
mod shapes;
mod wraps;

use std::sync::LazyLock;

use regex_lite::Regex;

pub(crate) use self::in_place::in_place;
pub(crate) use self::known::{is_secret_name, remember, remember_variables, set_reader};
pub(crate) use self::settings::{names_a_secret, secrets_in_dotenv, secrets_in_settings};

const MARK: &str = "[redacted]";
/// Anything shorter would be found in ordinary words.
const SHORTEST_SECRET: usize = 8;
/// More than is ever shown of a line.
const LONGEST_LINE: usize = 16_384;
/// The lines of the longest private key in common use.
pub(crate) const LINES_OF_A_KEY: usize = 60;

/// A terminal's colours and the like, which would hide where a key begins.
static STYLING: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\x1b\[[0-?]*[ -/]*[@-~]").ok());

pub(crate) fn redact(text: &str) -> String {
    if text.len() < SHORTEST_SECRET {
        return text.into();
    }
    shapes::hide(&known::hide(text))
}

/// Puts a mark in place of each span. All are found first, since hiding one secret may leave the rest of another
/// that overlaps it, or take the word that gave the next one away.
fn mask(text: &str, mut spans: Vec<(usize, usize)>) -> String {
    spans.sort_unstable();
    let (mut shown, mut reached) = (String::new(), 0);
    for (start, end) in spans {
        if start >= reached {
            shown.extend([&text[reached..start], MARK]);
        }
        reached = reached.max(end);
    }
    shown + &text[reached..]
}

/// Redacts a log or a screen, with the keys that span lines. Of a very long line, the end is left out.
pub(crate) fn lines(log: &str) -> String {
    let styling = STYLING.as_ref().filter(|_| log.contains('\x1b'));
    let plain = styling.map_or(log.into(), |styling| styling.replace_all(log, ""));
    // Cutting and joining would change a secret that has line breaks of its own.
    let plain = known::hide_those(&plain.replace("\r\n", "\n"), |it| it.contains('\n'));
    let cut: Vec<_> =
        plain.lines().map(|line| &line[..line.floor_char_boundary(LONGEST_LINE)]).collect();
    redact(&wraps::join(&cut))
}

/// The last `count` of [`lines`]. The log must reach back [`LINES_OF_A_KEY`] further, where it can.
pub(crate) fn last_lines(log: &str, count: usize) -> String {
    let all = lines(log);
    all.split_inclusive('\n').skip(all.lines().count().saturating_sub(count)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_hidden_at_whatever_width_a_screen_wraps_it() {
        let known = "correct-horse-battery-staple-and-then-some-more-plain-words-to-end-on";
        remember(known);
        for key in [&format!("sk-ant-api03-{}", "aB3d".repeat(24)), known] {
            for (width, margin) in (20..100).step_by(7).zip(["  ", " │ "].into_iter().cycle()) {
                let text: Vec<_> = format!("bad key {key}").chars().collect();
                let rows = text.chunks(width).map(String::from_iter);
                let screen: String = rows.map(|row| format!("{margin}{row}{margin}\n")).collect();
                let shown = lines(&format!("{screen}Retrying"));
                let shown = shown.replace(MARK, "").replace([' ', '│', '\n'], "");
                assert_eq!(shown, "badkeyRetrying", "{screen}");
            }
        }
    }

    #[test]
    fn secrets_that_overlap_are_both_hidden() {
        ["plums-and-pears", "pears-and-limes"].into_iter().for_each(remember);
        assert_eq!(redact("(plums-and-pears-and-limes)"), format!("({MARK})"));
    }

    #[test]
    fn a_secret_of_several_lines_is_hidden_with_any_line_ending() {
        for secret in ["first half\r\nsecond half", "sk-ant-Zq1Zq1Zq1\n  Zq2\nthird part"] {
            remember(secret);
            let plain = secret.replace('\r', "");
            for logged in [plain.replace('\n', "\r\n"), plain] {
                assert_eq!(lines(&format!("bad: {logged}.")), format!("bad: {MARK}."));
            }
        }
    }

    #[test]
    fn lines_that_split_no_key_stay_as_they_are() {
        let log = "token=abcd1234\n2026-01-01 00:00:00 up\n\n  at run_v2\nValueError: no\nsk-ant-Zq1Zq1Zq1";
        let hidden = log.replace("abcd1234", MARK).replace("sk-ant-Zq1Zq1Zq1", MARK);
        assert_eq!(lines(log), hidden);
    }

    #[test]
    fn colours_do_not_hide_where_a_key_begins() {
        assert_eq!(lines("no \x1b[1;31mAKIAABCDABCDABCDABCD\x1b[0m."), format!("no {MARK}."));
    }

    #[test]
    fn a_private_key_with_no_end_does_not_take_the_rest_of_the_log() {
        let log = "-----BEGIN PRIVATE KEY-----\nabcdabcdabcdabcdabcd\nit crashed";
        assert_eq!(lines(log), format!("{MARK}\nit crashed"));
    }
}
