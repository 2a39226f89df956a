//! The policy's stored words, as the fixed phrases that the incident log and `/fleet` share.

use prober_policy::Trigger;
use readiness_api::{Detail, Fault, IncidentCause, Obstacle};

pub(crate) fn api_fault(stored: &prober_policy::Fault) -> Fault {
    let mut fault = Fault::default();
    fault.check.clone_from(&stored.check);
    fault.detail = stored.detail.as_deref().map(Detail::parse);
    fault.platforms.clone_from(&stored.platforms);
    fault
}

pub(crate) fn api_obstacle(key: &str) -> Obstacle {
    match key {
        "ladder_failed" => Obstacle::RestartFailed,
        "crash_loop" => Obstacle::CrashLoop,
        "blocked" => Obstacle::Blocked,
        "no_means" => Obstacle::CannotRestart,
        "cooldown" => Obstacle::Cooldown,
        "held" => Obstacle::Held,
        "paused" => Obstacle::Paused,
        "plan_overdue" => Obstacle::PlanOverdue,
        "unsettled" => Obstacle::Unsettled,
        _ => Obstacle::Unknown,
    }
}

pub(super) fn api_cause(trigger: Trigger) -> IncidentCause {
    match trigger {
        Trigger::Died => IncidentCause::Died,
        Trigger::Hung => IncidentCause::Hung,
        Trigger::Stalled => IncidentCause::Stalled,
        Trigger::Silent => IncidentCause::Silent,
        Trigger::Degraded => IncidentCause::Degraded,
        Trigger::RestartedByAnother => IncidentCause::RestartedByAnother,
        Trigger::LostData => IncidentCause::LostData,
        Trigger::Other => IncidentCause::Unknown,
    }
}
