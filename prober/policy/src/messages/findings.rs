//! The findings that the policy adds to those of a probe.

use std::time::Duration;

use super::{format_duration, status};
use crate::{Finding, FindingEffect, Priority};

pub(crate) const UNKNOWN: &str = "unknown";
const RUN_DOCTOR: &str = "Run `prober doctor`.";

pub(crate) fn unknown(summary: &str) -> Finding {
    Finding::new(UNKNOWN, status::it_is(summary), RUN_DOCTOR)
}

pub(crate) fn error_burst(key: &str, errors: u32, last: Option<&str>, window: Duration) -> Finding {
    let (window, last) = (format_duration(window), last.map(|it| format!(". The last: {it}")));
    let summary =
        format!("error burst: {errors} errors logged within {window}{}", last.unwrap_or_default());
    Finding::new(key, summary, "Read `prober logs`.")
}

/// A finding that no longer asks for a restart has found another cause, and keeps its advice.
pub(crate) fn relapse(finding: &Finding) -> Finding {
    let advice = match finding.effect {
        FindingEffect::NeedsRestart => {
            "A restart did not cure it, and the prober will not try another. Run `prober logs` to find the cause."
        }
        _ => &finding.advice,
    };
    Finding {
        summary: format!("{}, again after a restart", finding.summary),
        advice: advice.into(),
        priority: Priority::Urgent,
        ..finding.clone()
    }
}

pub(crate) fn undelivered(key: String, agent: &str, cause: &str) -> Finding {
    Finding::new(key, format!("messages to {agent} are not delivered ({cause})"), RUN_DOCTOR)
}

pub(crate) fn stalled_task(id: &str) -> String {
    format!("task {id} is late and makes no progress")
}

pub(crate) const SESSION_RESTARTED: &str = "session was restarted";

pub(crate) fn unread_message(id: &str) -> String {
    format!("message {id} is not acknowledged")
}

pub(crate) fn inquiry_unanswered(key: String, problem: &str) -> Finding {
    let summary = format!("{problem}, and an inquiry got no answer");
    Finding::new(key, summary, "Look at its session. It is not restarted for this.")
}
