//! Reads a readiness report as an observation.

use std::time::Duration;

use prober_policy::{Condition, Observation};
use readiness_api::{Detail, GatewayState, ProcessState, Report};
use readiness_probes::Look;

use super::{findings, work};
use crate::sys::console::one_line;
use crate::target::ProbeResult;

/// Three times the interval at which a gateway rewrites its state while it waits for its turns.
pub(crate) const DRAIN_REWRITTEN_WITHIN: Duration = Duration::from_secs(90);

/// `source` says who gave the report.
pub(super) fn interpret(look: Look, source: &'static str) -> ProbeResult {
    let (observation, report) = (observation(&look), look.report);
    let disk = &report.readiness.checks.disk.check;
    let out_of_disk = disk.detail.is_some_and(|detail| detail.is_disk_full());
    ProbeResult { report: Some((report, source)), out_of_disk, ..ProbeResult::new(observation) }
}

pub(super) fn has_given_up(report: &Report) -> bool {
    report.has(Detail::StartupFailed) || report.has(Detail::StoppedItself)
}

/// Whether it is shutting down, and still rewrites its state as it waits for its turns.
fn is_finishing_turns(report: &Report) -> bool {
    let ages = report.checked_at.zip(report.updated_at).map(|(now, then)| now.duration_since(then));
    report.gateway_state == GatewayState::Draining
        && report.process_state() == ProcessState::Alive
        && report.active_agents > Some(0)
        && ages.is_some_and(|age| age.unsigned_abs() < DRAIN_REWRITTEN_WITHIN)
}

fn observation(look: &Look) -> Observation {
    let report = &look.report;
    let checks = &report.readiness.checks;
    let process = checks.process.as_ref();
    let detail = process.and_then(|process| process.check.detail);
    let because = |what: &str| detail.map_or(what.into(), |detail| format!("{what} ({detail})"));
    let is_idle = detail == Some(Detail::Idle);
    let drained = report.has(Detail::DrainRequested);
    let is_paused = report.has(Detail::Paused) && !checks.gateway.check.other_profile;
    let (condition, summary) = match report.process_state() {
        _ if report.has(Detail::ReportStale) => {
            (Condition::Unknown, "out of sight (the sidecar's report is stale)".into())
        }
        ProcessState::Alive if drained => (Condition::Up, "draining on request".into()),
        ProcessState::Alive if report.gateway_state == GatewayState::Draining => {
            (Condition::Draining, "shutting down".into())
        }
        ProcessState::Alive if is_paused => (Condition::Up, Detail::Paused.to_string()),
        ProcessState::Alive => (Condition::Up, "up".into()),
        ProcessState::Starting => (Condition::Starting, "starting".into()),
        ProcessState::Hung => (Condition::Hung, because("hung")),
        ProcessState::Stopped if is_idle => (Condition::Stopped, "idle, and has exited".into()),
        ProcessState::Stopped => (Condition::Stopped, "stopped on purpose".into()),
        ProcessState::Dead if detail == Some(Detail::Died) => (Condition::Dead, "dead".into()),
        ProcessState::Dead if detail == Some(Detail::StoppedItself) => {
            let reason = findings::causes(look, "process", None).map(|it| format!(": {it}"));
            (
                Condition::Dead,
                format!("down ({}{})", Detail::StoppedItself, reason.unwrap_or_default()),
            )
        }
        ProcessState::Dead => (Condition::Dead, because("down")),
        _ => (Condition::Unknown, because("out of sight")),
    };
    let own_database = checks.state_db.detail.filter(|_| !checks.state_db.other_profile);
    Observation {
        instance: process
            .and_then(|process| process.instance.as_deref())
            .map(|instance| one_line(instance, 64)),
        findings: findings::all(look, condition),
        hold: (drained.then(|| "an operator asked it to drain".into()))
            .or_else(|| is_finishing_turns(report).then(|| "it is finishing its turns".into())),
        is_idle,
        busy: work::has_healthy_work(report),
        lost_data: own_database.and_then(loss).map(|how| format!("its database {how}")),
        ..Observation::new(condition, summary)
    }
}

pub(super) fn loss(detail: Detail) -> Option<&'static str> {
    match detail {
        // That is a backup that someone has put back.
        Detail::DbReplaced => None,
        Detail::DbEmptied => Some("was emptied"),
        Detail::DbDeleted => Some("was deleted"),
        _ => detail.is_data_loss().then_some("is corrupt"),
    }
}
