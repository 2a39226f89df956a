//! Recent lines of `logs/errors.log`, counted by kind.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use readiness_api::{Check, Detail, ErrorLogCheck};

use crate::cached::Cached;
use crate::draft::Draft;
use crate::files::ReadError;
use crate::log_line::{self, Level, LogLine};
use crate::presence::Gateway;
use crate::probe::{CheckProbe, Finding, Probe, Setup};

const LOG: &str = "logs/errors.log";
/// Hermes rotates the log at 2 MiB.
const OVERSIZED_BYTES: u64 = 64 << 20;
/// A line from further ahead was written before the clock was set back.
const FUTURE_SLACK: Duration = Duration::from_secs(60);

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

pub(crate) struct ErrorLogProbe {
    current: Cached<Vec<Event>>,
    rotated: Cached<Vec<Event>>,
}

#[derive(Clone, Copy)]
struct Event {
    at: Timestamp,
    is_error: bool,
    kind: Option<Detail>,
}

impl Probe for ErrorLogProbe {
    const NAME: &'static str = "error_log";
    type Reading = (ErrorLogCheck, Option<String>);

    fn new(setup: &Setup) -> Self {
        Self {
            current: Cached::new(setup.home.join(LOG), load),
            rotated: Cached::new(setup.home.join("logs/errors.log.1"), load),
        }
    }

    fn read(&mut self, setup: &Setup, gateway: &Gateway) -> Self::Reading {
        let window = setup.options.error_window;
        let mut log = ErrorLogCheck::default();
        log.window_seconds = Some(window.as_secs());
        let current: &[Event] = match self.current.get() {
            Ok(events) => events,
            Err(ReadError::Missing) => &[],
            Err(error) => {
                let finding = Finding::unread(LOG, error);
                log.check = finding.check;
                return (log, finding.cause);
            }
        };
        // A restart is how most of these faults are mended, so an earlier process's lines are over.
        let now = Timestamp::now();
        let from =
            now.checked_sub(window).unwrap_or_default().max(gateway.started_at.unwrap_or_default());
        let period = from..now + FUTURE_SLACK;
        let events = self.rotated.get().into_iter().flatten().chain(current);
        let recent = events.filter(|event| period.contains(&event.at));
        let count = |kind| recent.clone().filter(|event| event.kind == Some(kind)).count() as u64;
        let (lost_writes, provider) = (count(Detail::LostWrites), count(Detail::ProviderErrors));
        log.errors = Some(recent.filter(|event| event.is_error).count() as u64);
        (log.lost_writes, log.provider) = (Some(lost_writes), Some(provider));
        let is_oversized =
            setup.home.join(LOG).metadata().is_ok_and(|it| it.len() > OVERSIZED_BYTES);
        log.check = match (lost_writes, provider) {
            (0, 0) if is_oversized => Check::degraded(Detail::LogOversized),
            (0, 0) => Check::ok(),
            (0, _) => Check::degraded(Detail::ProviderErrors),
            _ => Check::degraded(Detail::LostWrites),
        };
        (log, None)
    }
}

impl CheckProbe for ErrorLogProbe {
    fn report((log, cause): Self::Reading, draft: &mut Draft<'_>) {
        draft.checks.error_log = Some(log);
        draft.note_cause(Self::NAME, cause);
    }
}

fn load(path: &Path) -> Result<Vec<Event>, ReadError> {
    let events = log_line::read_tail(path, |line| {
        let (is_error, kind) = (line.level >= Level::Error, kind(line));
        (is_error || kind.is_some()).then_some((is_error, kind))
    })?;
    Ok(events.into_iter().map(|(at, (is_error, kind))| Event { at, is_error, kind }).collect())
}

fn kind(line: &LogLine<'_>) -> Option<Detail> {
    // Tools log whatever the agent met, which may be some other service's refusal.
    if line.level < Level::Warning
        || line.logger.starts_with("tools.")
        || line.logger.ends_with("tool_executor")
    {
        return None;
    }
    let message = line.message.to_ascii_lowercase();
    let has_any = |words: &[&str]| words.iter().any(|word| message.contains(word));
    if (message.starts_with("session db ") && has_any(&["failed", "queue full"]))
        || message.starts_with("sqlite session store not available")
    {
        Some(Detail::LostWrites)
    } else {
        (has_any(&PROVIDER_CALLS) && has_any(&PROVIDER_REFUSALS)).then_some(Detail::ProviderErrors)
    }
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
            assert_eq!(kind(&log_line::parse(&line).unwrap()), expected, "{text}");
        }
    }
}
