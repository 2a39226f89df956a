//! Lines for the prober's own log. Each follows the target's name.

use super::records::step_name;
use crate::Downtime;
use crate::recovery::RecoveryStep;

pub(crate) const BUDGET_RESET: &str = "the restart count and the cooldown were reset";
pub(crate) const RESTARTED_EXTERNALLY: &str = "was restarted by something else";
pub(crate) const PLANNED_RESTART_COMPLETE: &str = "the planned restart is complete";
pub(crate) const RESTART_UNFINISHED: &str = "is up, and its restart was not seen through";

pub(crate) fn condition(summary: &str) -> String {
    format!("is {summary}")
}

pub(crate) fn planned_restart(reason: &str) -> String {
    format!("planned restart: {reason}")
}

pub(crate) fn restarting(problem: &str) -> String {
    format!("restarting: it {problem}")
}

pub(crate) fn step_begun(step: RecoveryStep) -> String {
    let level = match step {
        RecoveryStep::Restart => "level 1",
        RecoveryStep::Stop | RecoveryStep::Start => "level 2",
        RecoveryStep::Replace => "last rung",
    };
    format!("{level}: {}", step_name(step))
}

pub(crate) fn up_without_restart(downtime: Downtime) -> String {
    format!("is up after {downtime}, with no restart by the prober")
}

pub(crate) fn notified(headline: &str) -> String {
    format!("notice: {headline}")
}

pub(crate) fn muted(headline: &str) -> String {
    format!("muted: {headline}")
}

pub(crate) fn writing_to(agent: &str, subject: &str) -> String {
    format!("writing to {agent}: {subject}")
}

pub(crate) fn replacement_answered(answer: &str) -> String {
    format!("its replacement was {answer}")
}

pub(crate) fn blocker_resolved(id: &str) -> String {
    format!("blocker {id} is resolved")
}
