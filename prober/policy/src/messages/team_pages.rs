//! Notifications about a team, for its manager or a person. Each headline follows the target's name.

use std::time::Duration;

use jiff::Timestamp;
use readiness_api::meaning::Command;

use super::{Text, format_duration};
use crate::{Blocker, HandoffSpec, Mail, Task};

pub(crate) fn failure_confirmed(summary: &str, planned_action: &str) -> Text {
    Text::new(format!("is {summary}")).detail(planned_action)
}

pub(crate) fn failed_for_good(why: &str, planned_action: &str) -> Text {
    Text::new(format!("has failed for good: {why}")).detail(planned_action)
}

// Replacements.

pub(crate) const STILL_WAITS_FOR_APPROVAL: &str = "still waits for approval to be replaced";
pub(crate) const NOBODY_ANSWERED: &str =
    "needs a person: nobody has answered the request to replace it";

pub(crate) fn should_be_replaced(why: &str) -> String {
    format!("should be replaced: {why}")
}

pub(crate) fn approval_request(headline: &str, spec: &HandoffSpec, manager_only: bool) -> Text {
    let id = &spec.incident;
    let text = Text::new(headline)
        .detail(format!("Incident {id}. Nothing is replaced without approval."))
        .details(spec.artifacts.clone());
    if manager_only {
        return text.advice(
            "Reply with a message of type replacement-approval, with a `decision` of \
             approved or rejected in its context.",
        );
    }
    text.advice(format!("Run `prober approve {id}` or `prober reject {id}`."))
        .offer(Command::Approve, Some(id))
        .offer(Command::Reject, Some(id))
}

pub(crate) fn request_withdrawn() -> Text {
    Text::new("no longer needs to be replaced, and the request is withdrawn")
}

pub(crate) fn replaced(HandoffSpec { failed_agent, to, incident, .. }: &HandoffSpec) -> Text {
    let headline = if to == failed_agent {
        "was replaced".into()
    } else {
        format!("was replaced by {to}, which is watched from now on")
    };
    Text::new(headline)
        .advice(format!("`prober incidents {incident}` has the timeline."))
        .offer(Command::Incidents, Some(incident))
}

// Handoffs.

pub(crate) fn handoff_invalid(spec: &HandoffSpec, missing: &str) -> Text {
    let mut advice =
        "Complete the document or the task file. It is sent as soon as it is valid.".to_owned();
    if !spec.emergency {
        advice += &format!(" To do without it, run `prober handoff ack {}`.", spec.id);
    }
    Text::new(format!("has a handoff to {} that is not valid, and was not sent", spec.to))
        .details(missing.lines().map(Into::into))
        .advice(advice)
}

pub(crate) fn handoff_ready(id: &str, path: &str) -> Text {
    Text::new("was replaced, and its work is ready to be handed over")
        .detail(path)
        .advice(format!("When the new agent has read it, run `prober handoff ack {id}`."))
}

pub(crate) fn handoff_not_taken(HandoffSpec { id, to, .. }: &HandoffSpec) -> Text {
    Text::new(format!("was replaced, but {to} has not taken on its work"))
        .advice(format!("Look at its session. If it has the work, run `prober handoff ack {id}`."))
}

pub(crate) fn emergency_handoff(spec: &HandoffSpec, path: &str) -> Text {
    let (tasks, to) = (spec.task_list(), &spec.to);
    Text::new(format!("has failed near a deadline, so {tasks} went to {to}")).detail(path)
}

pub(crate) fn work_not_taken(spec: &HandoffSpec, why: &str, retry: Duration) -> Text {
    Text::new(format!("has urgent work that no one has taken: {why}"))
        .detail(format!("Due soon: {}", spec.task_list()))
        .detail(format!("The prober keeps trying, {} after each refusal.", format_duration(retry)))
        .advice("Wake or free an agent, or have the orchestrator assign the work.")
}

pub(crate) fn deadline_missed(task: &Task, due: Timestamp, incident: &str) -> Text {
    let advice =
        format!("Tell those who wait for it. `prober incidents {incident}` has the timeline.");
    Text::new(format!("missed the deadline of task {} ({due:.0})", task.id))
        .detail(&task.description)
        .advice(advice)
        .offer(Command::Incidents, Some(incident))
}

// Blockers, and why a message is skipped.

pub(crate) const NO_OPEN_BLOCKER: &str = "its decision names no open blocker";
pub(crate) const APPROVAL_BY_MESSAGE_OFF: &str =
    "it approves or rejects, and `approve_by_message` is not set";
pub(crate) const NO_INCIDENT_NAMED: &str = "it approves or rejects, and names no incident";

pub(crate) fn only_manager_decides(manager: &str) -> String {
    format!("only {manager} decides on blockers")
}

pub(crate) fn mail_skipped(mail: &Mail, why: &str) -> Text {
    Text::new(format!("skipped the message {} from {}: {why}", mail.id, mail.from))
}

pub(crate) fn blocker_overdue(Blocker { id, report, decision, .. }: &Blocker) -> Text {
    let text = if decision.is_some() {
        Text::new(format!("has no word that {} got the decision on {id}", report.escalated_from))
            .advice(format!("Look at its session. If it has, run `prober blockers close {id}`."))
    } else {
        Text::new(format!("has a blocker that waits for your decision ({id})"))
            .advice(format!("Run `prober blockers resolve {id} DECISION`."))
    };
    text.detail(&report.blocker_description)
        .details(report.options.iter().map(|option| format!("Option: {option}")))
}

pub(crate) fn decision_proposed(blocker: &Blocker, manager: &str, decision: &str) -> Text {
    let id = &blocker.id;
    Text::new(format!("has a decision on a blocker that waits for your word ({id})"))
        .detail(&blocker.report.blocker_description)
        .detail(format!("A message in the name of {manager} says: {decision}"))
        .advice(format!("Anyone can use that name. Run `prober blockers resolve {id} DECISION`."))
}
