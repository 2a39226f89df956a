//! The wording of the incident and recovery logs.

use std::time::Duration;

use super::format_duration;
use crate::recovery::RecoveryStep;
use crate::{Downtime, HandoffSpec, Incident, Resource};

// An incident's cause, and the reasoning for its class.

pub(crate) const RESTARTED_EXTERNALLY: &str = "restarted by something else";
pub(crate) const DEGRADED: &str = "degraded";
pub(crate) const UNCLASSIFIED: &str = "nothing shows it to be transient or terminal";
pub(crate) const PROCESS_MISSING: &str = "its process or session was missing";
pub(crate) const IN_CRASH_LOOP: &str = "it is in a crash loop";

pub(crate) fn data_lost(loss: &str) -> String {
    format!("data was lost: {loss}")
}

pub(crate) fn restarts_failed(times: u32) -> String {
    format!("restarting it failed {times} times")
}

pub(crate) fn not_recovered_in(limit: Duration) -> String {
    format!("it has not recovered in {}", format_duration(limit))
}

pub(crate) fn cleared_by_itself(downtime: Downtime) -> String {
    format!("it cleared by itself after {downtime}")
}

pub(crate) fn failure_reason(incident: &Incident) -> String {
    format!("{}; {}", incident.cause, incident.reasoning)
}

// Recovery steps, and how they end.

pub(crate) const WORKED: &str = "worked";
pub(crate) const CALLED_OFF: &str = "called off, since the operator took over";
pub(crate) const INTERRUPTED: &str = "the prober was interrupted";
pub(crate) const SUCCESSOR_DIED: &str = "the new process died";
pub(crate) const NOT_POSSIBLE: &str = "not possible";
pub(crate) const STILL_THERE: &str = "the process is still there";
pub(crate) const RESOURCE_FREED: &str = "the resource command succeeded";

pub(crate) fn step_name(step: RecoveryStep) -> &'static str {
    match step {
        RecoveryStep::Restart => "graceful restart",
        RecoveryStep::Stop => "forced stop",
        RecoveryStep::Start => "fresh start",
        RecoveryStep::Replace => "replacement",
    }
}

pub(crate) fn step_begun(step: RecoveryStep) -> &'static str {
    if step == RecoveryStep::Replace { "creating its successor" } else { step_name(step) }
}

pub(crate) fn ending_leftovers(names: &str) -> String {
    format!("ending its child processes: {names}")
}

pub(crate) fn step_ended(step: RecoveryStep, how: &str) -> String {
    format!("{}: {how}", step_name(step))
}

pub(crate) fn not_healthy_within(grace: Duration) -> String {
    format!("not healthy within {}", format_duration(grace))
}

pub(crate) fn old_process_stayed(timeout: Duration) -> String {
    format!("the old process was still there after {}", format_duration(timeout))
}

pub(crate) fn ran_out(resource: Resource) -> String {
    format!("the {} ran out", resource.name())
}

pub(crate) fn asked_again(retry: u32, retries: u32) -> String {
    format!("asked again ({retry} of {retries})")
}

// Replacements.

pub(crate) const FAILURE_CONFIRMED: &str = "the failure is confirmed";
pub(crate) const ASKED_FOR_APPROVAL: &str = "asked for approval";
pub(crate) const REQUEST_WITHDRAWN: &str = "withdrawn: it is no longer needed";
pub(crate) const STOPPED_ON_PURPOSE: &str = "it was stopped on purpose";

pub(crate) fn nothing_preserved(cause: &str) -> String {
    format!("Nothing was preserved: {cause}")
}

pub(crate) fn a_message_from(agent: &str) -> String {
    format!("a message from {agent}")
}

pub(crate) fn approved_by(who: &str) -> String {
    format!("approved by {who}")
}

pub(crate) fn rejected_by(who: &str) -> String {
    format!("rejected by {who}")
}

pub(crate) fn creation_failed(cause: &str) -> String {
    format!("the last attempt failed ({cause})")
}

pub(crate) fn successor_failed(summary: &str) -> String {
    format!("its successor is {summary}, and never took over")
}

pub(crate) fn told(agent: &str) -> String {
    format!("told {agent}")
}

pub(crate) fn handoff_sent(path: &str) -> String {
    format!("sent the handoff {path}")
}

pub(crate) fn handoff_refused(agent: &str) -> String {
    format!("{agent} refused the handoff")
}

pub(crate) fn took_over(agent: &str) -> String {
    format!("{agent} has taken over")
}

// Emergency handoffs.

pub(crate) const EMERGENCY_CALLED_OFF: &str =
    "called off: a task is done, or was assigned to another";
pub(crate) const NO_AGENT_AVAILABLE: &str = "no agent is available";

pub(crate) fn due_soon(spec: &HandoffSpec) -> String {
    format!("due soon: {}", spec.task_list())
}

pub(crate) fn offer_sent(spec: &HandoffSpec) -> String {
    format!("sent {} to {}", spec.id, spec.to)
}

pub(crate) fn offer_taken(agent: &str) -> String {
    format!("{agent} has taken the work")
}

pub(crate) fn offer_refused(agent: &str) -> String {
    format!("{agent} refused it")
}

pub(crate) fn offer_unanswered(agent: &str) -> String {
    format!("{agent} has not answered")
}

pub(crate) fn offer_expired(agent: &str) -> String {
    format!("{agent} did not answer")
}

pub(crate) fn work_given_back(agent: &str) -> String {
    format!("{agent} gave it back")
}

pub(crate) fn recipient_offline(agent: &str) -> String {
    format!("{agent} went offline with it")
}

pub(crate) fn work_lent(spec: &HandoffSpec) -> String {
    format!("{}: with {}, by {}", spec.task_list(), spec.to, spec.id)
}

pub(crate) fn reconciled_with(agent: &str) -> String {
    format!("reconciled with {agent}")
}
