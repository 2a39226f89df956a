//! The flags of a gateway. OpenClaw overwrites its command line, but records it with each turn, less the secrets.

use jiff::Timestamp;
use readiness_probes::openclaw::{Config, agent_databases};
use readiness_probes::{Home, query_database};
use rusqlite::OptionalExtension as _;

use crate::gateway::{RecordedOptions, command};

/// Only the last events are read, so that the cost does not grow with the past.
const INVOCATION: &str =
    "SELECT event_json -> '$.data.harness.invocation' AS words FROM trajectory_runtime_events
    WHERE rowid > (SELECT max(rowid) FROM trajectory_runtime_events) - 200 AND created_at >= ?
    AND instr(words, '\"gateway\"') ORDER BY rowid DESC LIMIT 1";

/// `--force`, `--dev` and `--reset` are for one start, and would do harm at another.
const SWITCHES: &[&str] = &[
    "--ambient-channels",
    "--dev-ambient-channels",
    "--verbose",
    "--cli-backend-logs",
    "--claude-cli-logs",
    "--compact",
    "--raw-stream",
];
/// Each with the values that always work, and those with which a gateway refuses to start if it has no secret.
const CHOICES: &[(&str, &[&str], &[&str])] = &[
    ("--bind", &["loopback"], &["lan", "tailnet", "auto", "custom"]),
    ("--auth", &["none", "token", "trusted-proxy"], &["password"]),
    ("--tailscale", &["off"], &["serve", "funnel"]),
    ("--ws-log", &["auto", "full", "compact"], &[]),
];
/// Each with its key in `gateway.auth`, and the variable that does the same.
const SECRETS: &[(&str, &str, &str)] = &[
    ("--token", "token", "OPENCLAW_GATEWAY_TOKEN"),
    ("--password", "password", "OPENCLAW_GATEWAY_PASSWORD"),
    ("--password-file", "password", "OPENCLAW_GATEWAY_PASSWORD"),
];

/// `None` until a gateway has had a turn `since` then.
pub(super) fn recorded(home: &Home, since: Timestamp) -> Option<RecordedOptions> {
    let words = agent_databases(home).iter().find_map(|database| {
        let read = query_database(&home.join(database), |it| {
            it.query_row(INVOCATION, [since.as_millisecond()], |row| row.get(0)).optional()
        });
        let text: String = read.ok()??;
        serde_json::from_str::<Vec<String>>(&text).ok()
    })?;
    let config = Config::read(home);
    let auth = config.value().map(|it| &it["gateway"]["auth"]);
    options(&words, |key| auth.is_some_and(|it| !it[key].is_null()))
}

/// Only words from the tables above are taken, since the record is outside text.
fn options(words: &[String], is_in_config: impl Fn(&str) -> bool) -> Option<RecordedOptions> {
    let words: Vec<_> = words.iter().flat_map(|it| it.splitn(2, '=')).collect();
    let mut found = RecordedOptions::default();
    for (at, word) in words.iter().enumerate() {
        found.options.extend(SWITCHES.contains(word).then(|| (*word).into()));
        if let Some((_, free, guarded)) = CHOICES.iter().find(|it| it.0 == *word)
            && let Some(value) = words.get(at + 1)
        {
            let pair = || [*word, *value].map(String::from);
            found.options.extend(free.contains(value).then(pair).into_iter().flatten());
            found.guarded.extend(guarded.contains(value).then(pair).into_iter().flatten());
        }
        let secret = SECRETS.iter().find(|it| it.0 == *word && !is_in_config(it.1));
        found.secrets.extend(secret.map(|it| it.2.into()));
    }
    command::runs_gateway(&words).then_some(found)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_known_flags_that_are_safe_to_repeat_are_taken() {
        for (line, expected) in [
            ("gateway run", Some("||")),
            ("gateway --bind=lan --verbose --force --dev --reset", Some("--verbose|--bind lan|")),
            (
                "gateway run --bind loopback --tailscale serve",
                Some("--bind loopback|--tailscale serve|"),
            ),
            ("gateway run --auth token --token <redacted>", Some("--auth token||")),
            ("gateway run --password=<redacted>", Some("||OPENCLAW_GATEWAY_PASSWORD")),
            ("gateway run --bind --reset --unheard-of --auth", Some("||")),
            ("gateway call health --verbose", None),
        ] {
            let words: Vec<_> =
                format!("node openclaw {line}").split(' ').map(Into::into).collect();
            let found = super::options(&words, |key| key == "token").map(|it| {
                [it.options, it.guarded, Vec::from_iter(it.secrets)]
                    .map(|it| it.join(" "))
                    .join("|")
            });
            assert_eq!(found.as_deref(), expected, "{line}");
        }
    }
}
