//! Finds the secrets in an agent's settings. It reads YAML, JSON and JSON5 alike, and needs none of them to be
//! valid, since a broken file is the one that an error quotes.

use readiness_probes::yaml;

use super::LINES_OF_A_KEY;
use super::known::{is_secret_name, words};

/// A value of this length is not an ordinary word or number.
const LONG: usize = 16;
/// A name that ends so has no secret, however long its value.
const PLAIN_ENDINGS: &[&str] = &[
    "AT", "CHANNEL", "CHANNELS", "CHATS", "CWD", "DEFAULT", "DIR", "ENABLED", "FILE", "HOME",
    "HOST", "IMAGE", "MODE", "MODEL", "MODELS", "NAME", "PATH", "PORT", "PRIMARY", "PROMPT",
    "PROVIDER", "REGION", "TIMEZONE", "TZ", "USER", "USERS", "VERSION",
];

/// Each long value of a `.env` file, unless it is known to be no secret.
pub(crate) fn secrets_in_dotenv(
    variables: impl IntoIterator<Item = (String, String)>,
) -> impl Iterator<Item = String> {
    let is_hidden = |(name, value): &(String, String)| {
        is_secret_name(name) || value.len() >= LONG && !is_plain(name, value)
    };
    variables.into_iter().filter(is_hidden).map(|(_, value)| value)
}

/// Each value whose key says that it is a secret, and each that looks like nothing else.
pub(crate) fn secrets_in_settings(text: &str) -> impl Iterator<Item = String> {
    let is_hidden = |(key, value): &(&str, &str)| {
        let is_opaque = value.len() >= LONG
            && value.contains(|c: char| c.is_ascii_digit())
            && !value.contains(' ');
        is_secret(key, value) || is_opaque && !is_plain(key, value)
    };
    let written = pairs(text).filter(is_hidden).map(|(_, value)| value);
    let values = written.flat_map(|value| unescaped(value).into_iter().chain([value.into()]));
    values.chain(in_yaml(text)).map(|value| value.strip_prefix("Bearer ").unwrap_or(&value).into())
}

/// What a JSON or JSON5 string that has escapes stands for.
fn unescaped(value: &str) -> Option<String> {
    let read = |value: &str| serde_json::from_str(&format!("\"{value}\"")).ok();
    value.contains('\\').then(|| read(value).or_else(|| read(&value.replace("\\'", "'"))))?
}

/// The secrets as YAML reads them, which may be with spaces or punctuation and over several lines. Each entry is
/// read by itself.
fn in_yaml(text: &str) -> Vec<String> {
    let lines: Vec<_> = text.lines().collect();
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '-']).len();
    let secret = |(at, line): (usize, &&str)| {
        let (key, start) = line[indent(line)..].split_once(':')?;
        let key = Some(key.trim_matches([' ', '"', '\''])).filter(|it| is_secret_name(it))?;
        let is_within = |next: &&&str| next.trim().is_empty() || indent(next) > indent(line);
        let rest = lines[at + 1..].iter().take(LINES_OF_A_KEY).take_while(is_within);
        let written = rest.fold(start.to_owned(), |written, next| written + "\n" + next);
        yaml::value(&written).or_else(|| yaml::value(start)).filter(|it| is_secret(key, it))
    };
    lines.iter().enumerate().filter_map(secret).collect()
}

/// Whether any key in the text says that its value is a secret.
pub(crate) fn names_a_secret(text: &str) -> bool {
    pairs(text).any(|(key, value)| is_secret(key, value) && value != "null")
}

/// `${NAME}` or `$NAME` only says where a secret is.
fn is_secret(key: &str, value: &str) -> bool {
    let is_variable = |name: &str| {
        name.starts_with('{')
            || name.bytes().all(|it| matches!(it, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
    };
    is_secret_name(key) && !value.is_empty() && !value.strip_prefix('$').is_some_and(is_variable)
}

fn is_plain(name: &str, value: &str) -> bool {
    let is_random = |part: &str| part.len() >= LONG && part.contains(|c: char| c.is_ascii_digit());
    match value.split_once("://") {
        Some((_, address)) => {
            !address.contains(['@', '?']) && !address.split('/').skip(1).any(is_random)
        }
        None => {
            words(name).last().is_some_and(|it| PLAIN_ENDINGS.contains(&it.as_str()))
                || value.starts_with(['/', '~']) && !value.split('/').any(is_random)
        }
    }
}

/// Each value, with the last key before it.
fn pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let (mut rest, mut key) = (text, "");
    std::iter::from_fn(move || {
        loop {
            rest = rest.trim_start_matches(|c: char| c.is_whitespace() || "{}[],:".contains(c));
            let (token, after) = match rest.chars().next()? {
                // A comment's words have no key, but an old secret may be among them.
                '#' => {
                    key = "";
                    ("", &rest[1..])
                }
                quote @ ('"' | '\'') => quoted(&rest[1..], quote),
                _ => bare(rest),
            };
            rest = after;
            match after.trim_start_matches(' ').starts_with(':') {
                true => key = token,
                false => return Some((key, token)),
            }
        }
    })
}

fn quoted(text: &str, quote: char) -> (&str, &str) {
    let mut is_escaped = false;
    let end = text.find(|c| {
        let is_end = c == '\n' || c == quote && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        is_end
    });
    end.map_or((text, ""), |end| (text[..end].trim_end(), &text[end + 1..]))
}

/// A colon ends it only where no more of a token or an address follows.
fn bare(text: &str) -> (&str, &str) {
    let end = text.find(|c: char| c.is_whitespace() || ",]}".contains(c)).unwrap_or(text.len());
    let token = &text[..end];
    let colon = [":\"", ":'", ":{", ":["].iter().filter_map(|it| token.find(it)).min();
    text.split_at(colon.unwrap_or(token.trim_end_matches(':').len()))
}

#[cfg(test)]
mod tests {
    use super::super::{redact, remember};
    use super::*;

    #[test]
    fn a_secret_is_learnt_as_the_gateway_reads_it() {
        for (written, secret) in [
            ("broken: [\n  password: no word is long # note\n  user: me", "no word is long"),
            ("- token: ab,cd]ef}gh", "ab,cd]ef}gh"),
            ("password: 'it''s mine'", "it's mine"),
            ("password: $ecret-word", "$ecret-word"),
            ("password: >-\r\n  two short\r\n  lines\r\nuser: me", "two short lines"),
            (r#"{"password":"a\"b\\c\u00e9\/d"}"#, "a\"b\\cé/d"),
            (r"{password: 'json\'s five'}", "json's five"),
        ] {
            assert!(secrets_in_settings(written).any(|it| it == secret), "{written}");
        }
        assert_eq!(secrets_in_settings("token: ${A_TOKEN}\napi_key: $A_KEY").count(), 0);
    }

    #[test]
    fn secrets_are_found_in_any_syntax_and_plain_values_are_not() {
        let in_settings = secrets_in_settings(
            "\u{feff}model:\r\n  default: vendor/plain-model-20260101\r\n  api_key: yaml-words # its comment\r\n\
             base_url: https://plain.example/v1\nbroken: [\n  client_secret: >-\n    folded-words\n\
             {botToken:'json5-words', \"headers\": {\"Authorization\": \"Bearer header-words\"}, odd: 1a-2b-3c-4d-5e-6f-7a}",
        );
        let in_dotenv = secrets_in_dotenv(
            [
                ("SOME_PAT", "pat-words"),
                ("UNHEARD_OF", "a long value with spaces"),
                ("HOOK_URL", "https://hook.example/aaaa-1111-bbbb-2222"),
                ("LLM_MODEL", "vendor/another-plain-model"),
                ("BASE_URL", "https://another.example/v1"),
                ("WORK", "/srv/some/long/folder"),
            ]
            .map(|(name, value)| (name.into(), value.into())),
        );
        in_settings.chain(in_dotenv).for_each(|it| remember(&it));
        for secret in [
            "yaml-words",
            "folded-words",
            "json5-words",
            "header-words",
            "1a-2b-3c-4d-5e-6f-7a",
            "pat-words",
            "a long value with spaces",
            "aaaa-1111-bbbb-2222",
        ] {
            assert_eq!(redact(secret), "[redacted]", "{secret}");
        }
        let plain = "vendor/plain-model-20260101 https://plain.example/v1 its comment \
            vendor/another-plain-model https://another.example/v1 /srv/some/long/folder";
        assert_eq!(redact(plain), plain);
    }
}
