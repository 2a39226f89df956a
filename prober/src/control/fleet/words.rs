//! From the words that the state folder has to the phrases of `/fleet`.

use prober_policy::{Phase, Standing};
use readiness_api::{IncidentCause, Problem, Remedy, TargetState};

use crate::gateway::check_of;
use crate::store::IncidentLine;
use crate::target::Target;

/// The policy treats an HTTP 500 or a failed lookup as a hang, since the process may be alive. Nobody would call it one.
fn can_be_seen_to_hang(target: &Target) -> bool {
    target.kind_name != "http"
}

pub(super) fn state(phase: Phase, target: &Target) -> TargetState {
    match phase {
        Phase::Up => TargetState::Up,
        Phase::Degraded => TargetState::Degraded,
        Phase::Starting => TargetState::Starting,
        Phase::Restarting => TargetState::Restarting,
        Phase::Hung if can_be_seen_to_hang(target) => TargetState::Hung,
        Phase::Hung | Phase::Down => TargetState::Down,
        Phase::Stopped => TargetState::Stopped,
        Phase::Unknown => TargetState::Unknown,
    }
}

/// The findings that neither the state nor a fault already tells of.
pub(super) fn problems(standing: &Standing) -> Vec<Problem> {
    let is_fault = |key: &&String| standing.faults.iter().any(|fault| fault.check == check_of(key));
    let others = standing.findings.iter().filter(|key| !is_fault(key));
    let mut problems: Vec<_> = others.filter_map(|key| problem(key)).collect();
    problems.sort();
    problems.dedup();
    problems
}

/// Stored alerts are known by these keys, so they never change.
fn problem(key: &str) -> Option<Problem> {
    Some(match key.split(' ').next()? {
        "unknown" | "startup_failed" | "update" => return None,
        "snapshot" => Problem::Snapshot,
        "restore" => Problem::Restore,
        "canary" | "work_command" => Problem::WorkCheck,
        "sidecar" => Problem::Sidecar,
        "lost_platform" => Problem::LostPlatform,
        "error_burst" => Problem::ErrorBurst,
        "check" | "unmade" => Problem::HostCheck,
        "state" | "state_lost" => Problem::Storage,
        "paused" => Problem::Paused,
        "limit" => Problem::UsageLimit,
        "logged_out" => Problem::LoggedOut,
        "dialog" => Problem::Dialog,
        "failing" | "unanswered" => Problem::Unanswered,
        _ => Problem::Unknown,
    })
}

pub(super) fn remedy(strategy: &str) -> Remedy {
    match strategy {
        "wait-and-retry" => Remedy::Waited,
        "soft-restart" => Remedy::Restarted,
        "hard-restart" => Remedy::StartedAfresh,
        "resource-adjustment" => Remedy::FreedResources,
        "replacement" => Remedy::Replaced,
        _ => Remedy::Unknown,
    }
}

pub(super) fn cause(line: &IncidentLine, target: &Target) -> IncidentCause {
    match line.cause_kind.unwrap_or_else(|| cause_in_older_line(line)) {
        IncidentCause::Hung if !can_be_seen_to_hang(target) => IncidentCause::FailedCheck,
        cause => cause,
    }
}

/// For a line that was written before the log had `cause_kind`, or by another program.
fn cause_in_older_line(line: &IncidentLine) -> IncidentCause {
    match (&*line.detection_method, line.failure_cause.split(' ').next()) {
        ("start-record", _) => IncidentCause::RestartedByAnother,
        ("heartbeat-timeout", _) => IncidentCause::Silent,
        (_, Some("dead")) => IncidentCause::Died,
        (_, Some("hung" | "stuck")) => IncidentCause::Hung,
        _ => IncidentCause::Unknown,
    }
}
