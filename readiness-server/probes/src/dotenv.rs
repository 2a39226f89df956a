//! `.env` files, by the rules of python-dotenv, which Hermes uses. Rust's dotenv crates follow other rules.

use std::collections::BTreeMap;

/// Bounds the growth of values that refer to each other. References past it expand to nothing.
const MAX_EXPANDED_BYTES: usize = 1 << 20;

/// Every assignment in `text`; the last one of a name wins, and a line that is none is skipped. Get `text`
/// from [`files::text`](crate::files::text), which drops a byte order mark.
///
/// `${NAME}` and `${NAME:-default}` refer to earlier lines only. This process's environment is not the
/// gateway's, and holds secrets that whoever writes the file must not be able to draw out.
///
/// A name by itself, as in `export NAME`, keeps its value here. python-dotenv drops the value, but a shell does
/// not, and a secret must stay known to redaction.
pub fn parse(text: &str) -> BTreeMap<String, String> {
    let mut values = BTreeMap::new();
    let mut budget = MAX_EXPANDED_BYTES;
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut rest = text.trim_start_matches(is_space);
    while !rest.is_empty() {
        if let Some((name, value)) = assignment(&mut rest) {
            let value = expand(&value, &values, &mut budget);
            values.insert(name.to_owned(), value);
        }
        rest = rest.split_once('\n').map_or("", |(_, next)| next).trim_start_matches(is_space);
    }
    values
}

/// Python counts the four separators of ASCII as spaces too.
fn is_space(c: char) -> bool {
    c.is_whitespace() || ('\x1c'..='\x1f').contains(&c)
}

fn skip_blanks(text: &str) -> &str {
    text.trim_start_matches(|c: char| c != '\n' && is_space(c))
}

/// Reads one assignment, and leaves `rest` somewhere in its last line.
fn assignment<'a>(rest: &mut &'a str) -> Option<(&'a str, String)> {
    if let Some(after) = rest.strip_prefix("export").filter(|it| skip_blanks(it).len() < it.len()) {
        *rest = skip_blanks(after);
    }
    let (name, after) = match rest.strip_prefix('\'') {
        Some(quoted) => quoted.split_once('\''),
        None => rest.split_at_checked(rest.find(|c: char| "=#".contains(c) || is_space(c))?),
    }
    .filter(|(name, _)| !name.is_empty())?;
    *rest = after;
    *rest = skip_blanks(skip_blanks(rest).strip_prefix('=')?);
    let Some(quote) = rest.chars().next().filter(|c| "'\"".contains(*c)) else {
        return Some((name, unquoted(rest).to_owned()));
    };
    let body = &rest[1..];
    let end = closing_quote(body, quote)?;
    *rest = skip_blanks(&body[end + 1..]);
    (rest.is_empty() || rest.starts_with(['#', '\n']))
        .then(|| (name, unescape(&body[..end], quote)))
}

fn unquoted(rest: &str) -> &str {
    let line = rest.lines().next().unwrap_or("");
    let comment = line.match_indices('#').find(|(at, _)| line[..*at].ends_with(is_space));
    comment.map_or(line, |(at, _)| &line[..at]).trim_end_matches(is_space)
}

/// The first quote with no backslash before it, or failing that the last quote of all.
fn closing_quote(body: &str, quote: char) -> Option<usize> {
    let unescaped = body.match_indices(quote).find(|(at, _)| !body[..*at].ends_with('\\'));
    unescaped.map(|(at, _)| at).or_else(|| body.rfind(quote))
}

fn unescape(body: &str, quote: char) -> String {
    let mut value = String::with_capacity(body.len());
    let mut chars = body.chars().peekable();
    while let Some(c) = chars.next() {
        let meant = match (c, chars.peek(), quote) {
            ('\\', Some(&same @ ('\\' | '\'')), _) | ('\\', Some(&same @ '"'), '"') => Some(same),
            ('\\', Some(&letter), '"') => {
                "abfnrtv".find(letter).and_then(|at| "\x07\x08\x0c\n\r\t\x0b".chars().nth(at))
            }
            _ => None,
        };
        if meant.is_some() {
            chars.next();
        }
        value.push(meant.unwrap_or(c));
    }
    value
}

fn expand(mut rest: &str, known: &BTreeMap<String, String>, budget: &mut usize) -> String {
    let mut value = String::new();
    while let Some((before, after)) = rest.split_once("${")
        && let Some(end) = after.find([':', '}'])
    {
        let (name, after) = after.split_at(end);
        if after.starts_with(':') && !after.starts_with(":-") {
            // This is no reference, but one may begin before its closing brace.
            value.extend([before, "${", name]);
            rest = after;
            continue;
        }
        let after = after.strip_prefix(":-").unwrap_or(after);
        let Some((default, after)) = after.split_once('}') else { break };
        value.push_str(before);
        let found = known.get(name).map_or(default, String::as_str);
        if let Some(left) = budget.checked_sub(found.len()) {
            *budget = left;
            value.push_str(found);
        }
        rest = after;
    }
    value + rest
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn values_are_read_as_python_dotenv_reads_them() {
        for (text, expected) in [
            ("K=a", Some("a")),
            ("export  K = a b  # note\r\n", Some("a b")),
            ("K=a#c$d\\e", Some("a#c$d\\e")),
            ("K='a\\n\\'b' # note", Some("a\\n'b")),
            ("K=\"a\\n\\\"b\r\nc\"", Some("a\n\"b\nc")),
            ("X=1\nK='${X}-${Y:-d}-${Y}-$X-${a:b}'", Some("1-d--$X-${a:b}")),
            ("X=1\nK=${a:${X}}${Y:-", Some("${a:1}${Y:-")),
            ("\x1cK\x1d=\x1ea\x1f", Some("a")),
            ("K=${PATH}", Some("")),
            ("K=1\rK=2", Some("2")),
            ("K=\nX=1", Some("")),
            ("'K'=a", Some("a")),
            ("junk line\nX=\"open\nK=a", Some("a")),
            ("K", None),
            ("K: v", None),
            ("#K=a", None),
            ("K='a' b", None),
        ] {
            assert_eq!(parse(text).get("K").map(String::as_str), expected, "{text:?}");
        }
    }

    #[test]
    fn a_name_by_itself_keeps_its_value() {
        assert_eq!(parse("K=a\nexport K\n")["K"], "a");
    }

    #[test]
    fn values_that_double_each_other_stay_bounded() {
        let text = format!("K=x\n{}", "K=${K}${K}\n".repeat(200));
        assert!(parse(&text)["K"].len() <= MAX_EXPANDED_BYTES);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_quoted_value_comes_back(value in "[^$\r]{0,30}") {
            let quoted = value.replace('\\', "\\\\").replace('"', "\\\"");
            prop_assert_eq!(&parse(&format!("K=\"{quoted}\"\n"))["K"], &value);
        }

        #[test]
        fn junk_before_a_line_without_quotes_does_not_hide_it(
            junk in "(export|[Ké=#'\"\\\\${}: \t\r\n\u{a0}-]){0,40}",
        ) {
            prop_assert_eq!(&parse(&format!("{junk}\nLAST=1"))["LAST"], "1");
        }
    }
}
