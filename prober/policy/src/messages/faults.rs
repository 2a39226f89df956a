//! The faults that the policy adds to those of a probe.

use std::time::Duration;

use readiness_api::Problem;
use readiness_api::meaning::{Command, Severity};

use super::{format_duration, status};
use crate::{Advice, Fault};

pub(crate) fn out_of_sight(summary: &str) -> Fault {
    Fault::new(Problem::OutOfSight, status::it_is(summary))
}

pub(crate) fn error_burst(errors: u32, last: Option<&str>, window: Duration) -> Fault {
    let (window, last) = (format_duration(window), last.map(|it| format!(". The last: {it}")));
    let summary =
        format!("error burst: {errors} errors logged within {window}{}", last.unwrap_or_default());
    Fault::new(Problem::ErrorBurst, summary)
}

/// A fault that no longer asks for a restart has found another cause, and keeps its advice.
pub(crate) fn relapse(fault: &Fault) -> Fault {
    let uncured = "A restart did not cure it, and the prober will not try another. Run `prober logs` to find the cause.";
    let advice = if fault.needs_restart() {
        Advice::new(uncured, &[Command::Logs])
    } else {
        fault.advice.clone()
    };
    let summary = format!("{}, again after a restart", fault.summary);
    Fault { summary, advice, severity: Severity::Grave, ..fault.clone() }
}

pub(crate) fn undelivered(agent: &str, cause: &str) -> Fault {
    Fault::new(Problem::TeamMessages, format!("messages to {agent} are not delivered ({cause})"))
        .about(agent)
}

pub(crate) fn stalled_task(id: &str) -> String {
    format!("task {id} is late and makes no progress")
}

pub(crate) const SESSION_RESTARTED: &str = "session was restarted";

pub(crate) fn unread_message(id: &str) -> String {
    format!("message {id} is not acknowledged")
}

pub(crate) fn inquiry_unanswered(key: String, problem: &str) -> Fault {
    Fault::new(Problem::Inquiry, format!("{problem}, and an inquiry got no answer")).about(key)
}
