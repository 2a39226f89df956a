//! Reads a readiness report as an observation.

use std::time::Duration;

use prober_policy::{Condition, Finding, FindingEffect, Observation, PendingFor, Priority};
use readiness_api::{Check, Detail, GatewayState, PlatformState, ProcessState, Report};

use super::home::ProfileFault;
use super::work;
use crate::sys::console::one_line;
use crate::target::ProbeResult;

/// The key of the finding that a gateway gave up while starting.
pub(super) const STARTUP_FAILED: &str = "startup_failed";

/// Three times the interval at which a gateway rewrites its state while it waits for its turns.
pub(crate) const DRAIN_REWRITTEN_WITHIN: Duration = Duration::from_secs(90);

/// `source` says who gave the report.
pub(super) fn interpret(report: Report, source: &'static str) -> ProbeResult {
    let observation = observation(&report);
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

fn observation(report: &Report) -> Observation {
    let checks = &report.readiness.checks;
    let process = checks.process.as_ref();
    let detail = process.and_then(|process| process.check.detail);
    let because = |what: &str| detail.map_or(what.into(), |detail| format!("{what} ({detail})"));
    let drained = report.has(Detail::DrainRequested);
    let (condition, summary) = match report.process_state() {
        _ if report.has(Detail::ReportStale) => {
            (Condition::Unknown, "out of sight (the sidecar's report is stale)".into())
        }
        ProcessState::Alive if drained => (Condition::Up, "draining on request".into()),
        ProcessState::Alive if report.gateway_state == GatewayState::Draining => {
            (Condition::Draining, "shutting down".into())
        }
        ProcessState::Alive => (Condition::Up, "up".into()),
        ProcessState::Starting => (Condition::Starting, "starting".into()),
        ProcessState::Hung => (Condition::Hung, because("hung")),
        ProcessState::Stopped => (Condition::Stopped, "stopped on purpose".into()),
        ProcessState::Dead if detail == Some(Detail::Died) => (Condition::Dead, "dead".into()),
        ProcessState::Dead => (Condition::Dead, because("down")),
        _ => (Condition::Unknown, because("out of sight")),
    };
    let degraded = report.checks().filter(|(_, check)| !check.is_ok());
    Observation {
        instance: process
            .and_then(|process| process.instance.as_deref())
            .map(|instance| one_line(instance, 64)),
        findings: degraded
            .filter_map(|(name, check)| finding(report, name, check, condition))
            .collect(),
        hold: (drained.then(|| "an operator asked it to drain".into()))
            .or_else(|| is_finishing_turns(report).then(|| "it is finishing its turns".into())),
        busy: work::has_healthy_work(report),
        lost_data: checks.state_db.detail.and_then(loss).map(|how| format!("its database {how}")),
        ..Observation::new(condition, summary)
    }
}

fn loss(detail: Detail) -> Option<&'static str> {
    match detail {
        // That is a backup that someone has put back.
        Detail::DbReplaced => None,
        Detail::DbEmptied => Some("was emptied"),
        Detail::DbDeleted => Some("was deleted"),
        _ => detail.is_data_loss().then_some("is corrupt"),
    }
}

fn finding(report: &Report, name: &str, check: &Check, condition: Condition) -> Option<Finding> {
    let detail = check.detail.unwrap_or_default();
    let summary =
        check.detail.map_or(format!("{name} is degraded"), |detail| format!("{name}: {detail}"));
    let plain = Finding::new(name, summary, detail.advice());
    let blocks = |finding: Finding, priority| {
        finding.paged(priority, PendingFor::Zero).with_effect(FindingEffect::BlocksRestart)
    };
    Some(match (name, detail) {
        ("process", Detail::StartupFailed) => {
            blocks(Finding::new(STARTUP_FAILED, detail.as_str(), detail.advice()), Priority::Urgent)
        }
        ("process", Detail::UpdateInProgress) => {
            blocks(Finding::new("update", detail.as_str(), detail.advice()), Priority::High)
        }
        // These only repeat the condition, or another check.
        ("process", _) | (_, Detail::ModelUnknown | Detail::NotChecked) => return None,
        ("gateway" | "platforms" | "scheduler", _) if condition != Condition::Up => return None,
        _ if detail.is_own_fault() => plain,
        _ if detail.is_disk_full() => blocks(plain, Priority::Urgent),
        _ if detail.is_config_invalid() => invalid_config(plain.summary),
        (_, Detail::DbLocked | Detail::DbCannotOpen) => {
            plain.paged(Priority::Urgent, PendingFor::HungAfter)
        }
        ("state_db", _) => plain.paged(Priority::Urgent, PendingFor::Zero),
        (_, Detail::NoPlatformConnected) => {
            about_platforms(report, plain).paged(Priority::High, PendingFor::HungAfter)
        }
        (_, Detail::PlatformDown) => about_platforms(report, plain),
        (_, Detail::SchedulerStalled) => plain.with_effect(FindingEffect::RestartMayHelp),
        ("turns" | "deliveries" | "jobs" | "resources", _) => work::finding(report, detail, plain),
        _ => plain,
    })
}

pub(super) fn invalid_config(summary: String) -> Finding {
    let advice = "Mend the config, or run `prober restore` to bring back the last good one.";
    let finding = Finding::new("config", summary, advice).paged(Priority::High, PendingFor::Zero);
    finding.with_effect(FindingEffect::BlocksRestart)
}

/// One profile's fault blocks no restart, since the gateway still serves the others.
pub(super) fn of_profile(ProfileFault { profile, check, detail }: ProfileFault) -> Finding {
    let summary = format!("{check} of the profile {profile}: {detail}");
    let priority = if check == "state_db" { Priority::Urgent } else { Priority::High };
    // The usual advice is a restore of the home's own database.
    let advice = match loss(detail) {
        Some(_) => {
            "Stop the gateway, move that profile's state.db aside with its -wal and -shm, and take its database out of a snapshot by hand. The manual says how."
        }
        None => detail.advice(),
    };
    Finding::new(format!("{profile}/{check}"), summary, advice)
        .paged(priority, PendingFor::HungAfter)
}

/// A platform that has given up was refused its credentials or its port, which a restart does not change.
fn about_platforms(report: &Report, finding: Finding) -> Finding {
    let down = || {
        report.platforms.iter().filter(|(_, it)| {
            !matches!(it.state, PlatformState::Connected | PlatformState::Disabled)
        })
    };
    let named: Vec<_> = down()
        .take(8)
        .map(|(name, platform)| format!("{} is {}", one_line(name, 40), platform.state))
        .collect();
    let stuck = down().any(|(_, platform)| {
        matches!(platform.state, PlatformState::Retrying | PlatformState::Connecting)
    });
    let summary = format!("{} ({})", finding.summary, named.join(", "));
    Finding { summary, ..finding }.with_effect(if stuck {
        FindingEffect::RestartMayHelp
    } else {
        FindingEffect::None
    })
}
