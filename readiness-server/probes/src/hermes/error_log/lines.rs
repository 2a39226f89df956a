//! The lines of `logs/errors.log` that say why work fails.

use std::path::Path;

use readiness_api::Detail;

use crate::files::ReadError;
use crate::log_line::{Level, LogLine, Tail};

pub(in crate::hermes) const FILE: &str = crate::hermes::layout::ERROR_LOG;
/// Far more than a page shows, so that no key is cut where it could be seen.
const MAX_QUOTE_BYTES: usize = 2500;

const PROVIDER_CALLS: [&str; 4] = [
    "api call failed",
    "non-retryable client error",
    "provider auth failed",
    "provider authentication failed",
];
const PROVIDER_REFUSALS: [&str; 17] = [
    "auth failed",
    "authentication",
    "permissiondenied",
    "code: 401",
    "code: 402",
    "code: 403",
    "http 401",
    "http 402",
    "http 403",
    "billing",
    "payment required",
    "insufficient_quota",
    "insufficient credits",
    "insufficient balance",
    "credit balance",
    "credits exhausted",
    "exceeded your current quota",
];

/// The modules that run a turn.
const TURN_LOGGERS: [&str; 3] = ["agent.conversation_loop", "gateway.run", "run_agent"];

#[derive(Debug)]
pub(in crate::hermes) struct Event {
    pub is_error: bool,
    /// What it degrades the check `error_log` with.
    pub kind: Option<Detail>,
    /// A call to the model provider has failed, for whatever reason.
    pub is_failed_call: bool,
    /// The gateway's own words, where they may explain a failed turn or a lost write.
    pub words: Option<String>,
}

pub(in crate::hermes) fn load(path: &Path) -> Result<Tail<Event>, ReadError> {
    Tail::read(path, event)
}

fn event(line: &LogLine<'_>) -> Option<Event> {
    let is_error = line.level >= Level::Error;
    // Tools log whatever the agent met, which may be some other service's refusal.
    let is_own = line.level >= Level::Warning
        && !(line.logger.split('.').any(|it| it == "tools") || line.is_from("tool_executor"));
    let message = if is_own { line.message.to_ascii_lowercase() } else { String::new() };
    let has_any = |words: &[&str]| words.iter().any(|word| message.contains(word));
    let is_failed_call = has_any(&PROVIDER_CALLS);
    let kind = if (message.starts_with("session db ") && has_any(&["failed", "queue full"]))
        || message.starts_with("sqlite session store not available")
    {
        Some(Detail::LostWrites)
    } else {
        (is_failed_call && has_any(&PROVIDER_REFUSALS)).then_some(Detail::ProviderErrors)
    };
    let explains =
        is_failed_call || kind.is_some() || TURN_LOGGERS.iter().any(|it| line.is_from(it));
    let words = (is_own && explains).then(|| reason(line.message).into());
    (is_error || words.is_some()).then_some(Event { is_error, kind, is_failed_call, words })
}

/// The provider's status and reason, without the fields around them.
pub(in crate::hermes) fn reason(message: &str) -> &str {
    let rest = message.split_once(" summary=").map_or(message, |(_, summary)| summary);
    let reason = rest.split_once(" | provider=").map_or(rest, |(reason, _)| reason);
    &reason[..reason.floor_char_boundary(MAX_QUOTE_BYTES)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_refusals_by_the_provider_and_lost_writes_have_a_kind() {
        let (provider, lost) = (Some(Detail::ProviderErrors), Some(Detail::LostWrites));
        for (text, expected) in [
            ("ERROR [s] agent.loop: Non-retryable client error: Error code: 401 - {}", provider),
            ("WARNING agent.loop: API call failed (attempt 1/3) summary=HTTP 402: pay", provider),
            ("WARNING agent.loop: API call failed (attempt 1/3) error_type=APITimeoutError", None),
            ("WARNING gateway.platforms.api_server: API server rejected invalid API key", None),
            ("ERROR tools.web: API call failed: HTTP 403", None),
            ("WARNING run_agent: Session DB append_message failed: readonly", lost),
            ("WARNING gateway.run: SQLite session store not available: malformed", lost),
        ] {
            let line = format!("2026-01-31 18:00:48,509 {text}");
            let event = event(&crate::log_line::parse(&line).unwrap());
            assert_eq!(event.and_then(|it| it.kind), expected, "{text}");
        }
    }

    #[test]
    fn a_failed_call_is_quoted_by_its_status_and_reason() {
        let line = "API call failed (attempt 1/3) base_url=http://a model=m summary=HTTP 503: Busy";
        assert_eq!(reason(line), "HTTP 503: Busy");
        assert_eq!(
            reason("It failed. HTTP 429: Slow down | provider=a"),
            "It failed. HTTP 429: Slow down"
        );
    }
}
