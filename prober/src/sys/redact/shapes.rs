//! Secrets that give themselves away by their form, or by what stands before them.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::mask;

/// A pattern, whose group is hidden if the test holds for it.
type Shape = (&'static str, fn(&str) -> bool);

const SHAPES: &[Shape] = &[
    (r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*-----)", |_| true),
    (r"(-----BEGIN [A-Z ]*PRIVATE KEY-----(?:(?:\s|\\n)*[A-Za-z0-9+/=]{16,})*)", |_| true),
    (r"://[^\s/:@]*:([^\s/@]+)@", |_| true),
    (r"(?:/webhooks/\d+|hooks\.slack\.com/\w+|/api/push|hc-ping\.com)/([\w/-]+)", |_| true),
    (r"(\d{6,}(?::|%3A)[\w-]{30,})", |_| true),
    (r"\b(eyJ[\w-]{8,}\.[\w-]+\.[\w-]*|[\w-]{23,28}\.[\w-]{6}\.[\w-]{27,})", |_| true),
    (
        r"\b((?:sk|pk|rk|gh[pousr]|github_pat|glpat|hf|tk|gsk|xai|xox[a-z]|xapp)[-_][\w-]{10,})",
        |key| has_digit(key) || key.contains(|c: char| c.is_ascii_uppercase()),
    ),
    (r"\b((?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,})", |_| true),
    (r"(?i)authorization\W{1,4}(?:bearer|basic|bot|token) +([\w.~+/=-]+)", |_| true),
    (r"(?i)\bbearer +([\w.~+/=-]{8,})", has_digit),
    (r#"(?i)(?:api.?key|_key|token|secret|passw(?:or)?d)["']? *[:=] *["']([^"'\n]{4,})"#, |_| true),
    (r#"(?i)(?:api.?key|[_?&]key|token|secret|passw(?:or)?d)=([^\s"'&,;)]{4,})"#, |_| true),
    (r#"(?i)passw(?:or)?d *[:=] *([^\s"']{4,})"#, |_| true),
    (r#"(?i)(?:api.?key|_key|token|secret) *[:=] *([^\s"'&,;)]{8,})"#, has_digit),
    (r"(?i)--(?:[a-z]+-)*(?:key|token|secret|password) +([^\s-]\S{3,})", |_| true),
];

/// Random text is looked for in what the shapes leave, or a run would reach past the end of a key.
const RUNS: &[Shape] = &[
    (r#"(?:^|[\s"'=:])([A-Za-z0-9+][A-Za-z0-9+/]{39,}=*)"#, |run| {
        is_mixed(run) && run.matches('/').count() * 12 < run.len()
    }),
    (r"([\w-]{32,})", |run| {
        run.split(['-', '_']).any(|part| {
            (part.len() >= 16 && is_mixed(part)) || (part.len() >= 32 && has_digit(part))
        })
    }),
];

static COMPILED: LazyLock<Vec<(Regex, &Shape)>> = LazyLock::new(|| {
    SHAPES.iter().chain(RUNS).filter_map(|shape| Some((Regex::new(shape.0).ok()?, shape))).collect()
});

fn has_digit(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
}

fn is_mixed(text: &str) -> bool {
    has_digit(text)
        && text.contains(|c: char| c.is_ascii_uppercase())
        && text.contains(|c: char| c.is_ascii_lowercase())
}

pub(super) fn hide(text: &str) -> String {
    // The prober's own phrases, which are all that a healthy run has, need no pattern compiled.
    if text.chars().all(|c| c.is_ascii_lowercase() || c == ' ') && !text.contains("authorization") {
        return text.into();
    }
    let (shapes, runs) = COMPILED.split_at(SHAPES.len().min(COMPILED.len()));
    hide_all(runs, &hide_all(shapes, text))
}

fn hide_all(shapes: &[(Regex, &Shape)], text: &str) -> String {
    let found = shapes.iter().flat_map(|(pattern, (_, is_secret))| {
        pattern.captures_iter(text).filter_map(|it| it.get(1)).filter(|it| is_secret(it.as_str()))
    });
    mask(text, found.map(|it| (it.start(), it.end())).collect())
}

#[cfg(test)]
mod tests {
    use super::super::MARK;
    use super::*;

    #[test]
    fn every_pattern_compiles() {
        assert_eq!(COMPILED.len(), SHAPES.len() + RUNS.len());
    }

    #[test]
    fn keys_are_hidden_and_what_is_around_them_stays() {
        let random = |length| "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7".repeat(4)[..length].to_owned();
        for (before, secret, after) in [
            ("401 for ", format!("sk-ant-api03-{}", random(20)), "."),
            ("with ", format!("xoxb-1234-{}", random(8)), " today"),
            ("GET /bot", format!("1234567:{}", random(35)), "/getUpdates"),
            ("https://discord.com/api/webhooks/12/", random(12), "?wait=true"),
            ("https://hooks.slack.com/services/", "T0/B0/abc".into(), " failed"),
            ("postgres://me:", "hunter".into(), "@db/x"),
            ("{'Authorization': 'Bearer ", "opaque".into(), "'}"),
            ("{\"api_key\": \"", "two words".into(), "\"}"),
            ("DB_PASSWORD=", "hunter".into(), " next"),
            ("password: ", "hunter".into(), ""),
            ("/v1?key=", "abcdef".into(), "&x=1"),
            ("agent --api-key ", "abcdef".into(), " --fast"),
            ("jwt ", format!("eyJ{}.{}.{}", random(9), random(9), random(9)), ""),
            ("id ", format!("AKIA{}", "ABCD".repeat(4)), ""),
            ("aws ", format!("{}/{}", random(13), random(26)), ""),
            ("é", "0123456789abcdef".repeat(2), "é"),
            ("", "-----BEGIN PRIVATE KEY-----\nab\n-----END PRIVATE KEY-----".into(), "\nnext"),
        ] {
            let hidden = hide(&format!("{before}{secret}{after}"));
            assert_eq!(hidden, format!("{before}{MARK}{after}"));
            assert_eq!(hide(&hidden), hidden, "a second pass changes nothing");
        }
    }

    #[test]
    fn an_empty_password_does_not_uncover_the_next_secret() {
        assert!(!hide("DB_PASSWORD= --token abcdef").contains("abcdef"));
    }

    #[test]
    fn ordinary_text_is_left_alone() {
        for text in [
            "2026-01-01 00:00:00,000 ERROR gateway.run: max_tokens=4096 exceeded",
            "/home/Ann2/.local/state/readiness/targets/home-0123456789abcdef/state.json",
            "backed up to /srv/hermes/guardian-backups/20260101_000000",
            "its `token` is unusable: the variable READINESS_TOKEN is not set",
            "token = { env_file = \"~/.hermes/.env\", key = \"TELEGRAM_BOT_TOKEN\" }",
            "agent 123e4567-e89b-12d3-a456-426614174000 ran task-scheduler-number-12",
            "Invalid token: expired",
        ] {
            assert_eq!(hide(text), text);
        }
    }
}
