//! The phrases of `prober status`, which notifications also quote.

use std::time::Duration;

use super::format_duration;
use super::records::step_name;
use crate::Fault;
use crate::escalation::EscalationReason;
use crate::recovery::RecoveryStep;

// What the target is. These follow "is".

pub(crate) const SLOW_START: &str = "its start is slow, but is making progress";

// What was wrong with the target. These follow "it".

pub(crate) const WAS_ASKED_TO_RESTART: &str = "was asked to restart";
pub(crate) const WAS_ASKED_TO_START: &str = "was asked to start";
pub(crate) const WAS_FLAKY: &str = "was failing on and off";
pub(crate) const KEPT_CRASHING: &str = "kept crashing";
pub(crate) const HAD_FAILED_FOR_GOOD: &str = "had failed for good";

pub(crate) fn was(summary: &str) -> String {
    format!("was {summary}")
}

pub(crate) fn was_degraded(fault: &Fault) -> String {
    format!("was degraded ({})", fault.summary)
}

// Why the target is not restarted.

pub(crate) const NO_RESTART_COMMAND: &str = "no restart command is set";
pub(crate) const RESTARTS_DISABLED: &str = "max_restarts_per_hour is 0";
pub(crate) const MAY_STILL_ANSWER: &str = "it has not yet had a heartbeat's interval to answer";

pub(crate) fn it_is(summary: &str) -> String {
    format!("it is {summary}")
}

pub(crate) const MAY_STILL_RUN: &str =
    "it may still be running, and only a `restart_command` could end it";

pub(crate) fn would_not_start(Fault { summary, advice, .. }: &Fault) -> String {
    format!("it would not start ({summary}). {} To restart it anyway, add --force.", advice.text)
}

pub(crate) fn not_stopped_for_want_of_start(reason: &str) -> String {
    format!(
        "the prober could not start it again ({reason}). Once you have stopped it yourself, `prober stop` keeps it stopped."
    )
}

// What happens next. These follow "The prober".

pub(crate) const KEEPS_WATCHING: &str = "keeps watching";
pub(crate) const WAITS_FOR_WORK: &str =
    "gives healthy work time to end before it restarts anything";
pub(crate) const STARTS_NOTHING: &str = "reports it, and starts nothing";
pub(crate) const LEAVES_IT_STOPPED: &str = "leaves it stopped";
pub(crate) const WAITS_FOR_PLANNED_RESTART: &str = "waits for the planned restart";
pub(crate) const WAITS_TO_STAY_UP: &str =
    "waits for it to stay up, since it has been failing on and off";

pub(crate) fn holds_off(left: Duration, reason: &str) -> String {
    format!("holds off for up to {}: {reason}", format_duration(left))
}

pub(crate) fn checks_again(failed: u32, wanted: u32) -> String {
    format!("checks again before it acts ({failed} of {wanted} checks have failed)")
}

pub(crate) fn gives_more_time(left: Duration) -> String {
    format!("gives it {} more before it acts", format_duration(left))
}

pub(crate) fn backs_off(left: Duration) -> String {
    format!("restarts it in {}, since the last restart was so recent", format_duration(left))
}

pub(crate) const WAITS_FOR_NEWCOMER: &str =
    "waits for the new process that someone else has started";

pub(crate) fn waits_for_successor(step: RecoveryStep) -> String {
    format!("waits for a healthy new process ({})", step_name(step))
}

pub(crate) fn after_escalation(reason: &EscalationReason) -> String {
    match reason {
        EscalationReason::RecoveryFailed => {
            "tries again when the cooldown and the budget allow".into()
        }
        EscalationReason::CrashLoop { frees_in, .. } => {
            format!("restarts nothing for {}", format_duration(*frees_in))
        }
        EscalationReason::Blocked => "restarts it as soon as that is mended".into(),
        EscalationReason::CannotRestart(_) | EscalationReason::Unsettled => KEEPS_WATCHING.into(),
        EscalationReason::Cooldown(left) => {
            format!("restarts it in {}, after the cooldown", format_duration(*left))
        }
        EscalationReason::Held(_) => "holds off until that ends".into(),
        EscalationReason::Paused(left) => format!("does nothing for {}", format_duration(*left)),
        EscalationReason::PlanOverdue(_) => "has resumed its checks".into(),
    }
}

pub(crate) fn and_waits_for_approval(incident: &str) -> String {
    format!(", and waits for `prober approve {incident}` to replace it")
}

pub(crate) fn and_waits_for_handoff(id: &str) -> String {
    format!(", and waits for the handoff {id} to be taken")
}
