//! Keeps what `/fleet` tells of a target's report: its degraded checks, its home and its turns.

use prober_policy::{Fault, Observation};
use readiness_api::internal::plain_name;
use readiness_api::{Check, Detail, PlatformState, Report, Work};

use crate::gateway::check_of;
use crate::store::Notes;
use crate::target::ProbeResult;

pub(super) fn note(probe: &mut ProbeResult, notes: &mut Notes) {
    let Some((report, _)) = &probe.report else { return notes.work = None };
    probe.observation.faults = faults(report, &probe.observation);
    notes.home_id = report.home_id.as_deref().and_then(plain_name).map(Into::into);
    let turns = report.readiness.checks.turns.as_ref();
    notes.work = turns.filter(|turns| turns.answered.is_some()).map(|turns| {
        let mut work = Work::default();
        (work.window_seconds, work.waiting) = (turns.window_seconds, turns.waiting);
        (work.answered, work.failed) = (turns.answered, turns.failed);
        work
    });
}

/// A check that only repeats the condition has no finding, and is left out here too.
fn faults(report: &Report, seen: &Observation) -> Vec<Fault> {
    let says_more = |name, check: &Check| match name {
        "process" => check.detail.is_some_and(is_a_cause),
        _ => seen.findings.iter().any(|finding| check_of(&finding.key) == name),
    };
    let degraded =
        report.checks().filter(|(name, check)| !check.is_ok() && says_more(*name, check));
    let fault = |(name, check): (&str, &Check)| Fault {
        check: name.into(),
        detail: check.detail.map(|detail| detail.as_str().into()),
        platforms: platforms_behind(report, name),
    };
    degraded.map(fault).collect()
}

/// A start passes through `CannotTell`, which must not be told as the cause of the incident that it ends.
fn is_a_cause(process: Detail) -> bool {
    use Detail::{CannotTell, Died, Starting, StoppedOnPurpose};
    !matches!(process, CannotTell | Died | Starting | StoppedOnPurpose)
}

/// A remote report is outside text, so only plain names are kept.
fn platforms_behind(report: &Report, check: &str) -> Vec<String> {
    let names: Vec<_> = match (check, &report.readiness.checks.deliveries) {
        ("deliveries", Some(deliveries)) => deliveries.failing_platforms.iter().collect(),
        ("platforms", _) => {
            let is_down =
                |state| !matches!(state, PlatformState::Connected | PlatformState::Disabled);
            report
                .platforms
                .iter()
                .filter(|(_, it)| is_down(it.state))
                .map(|(name, _)| name)
                .collect()
        }
        _ => Vec::new(),
    };
    names.into_iter().filter_map(|name| plain_name(name)).take(16).map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use prober_policy::Condition;

    use super::*;

    #[test]
    fn the_steps_of_a_restart_are_not_faults() {
        let seen = Observation::new(Condition::Unknown, "unknown");
        for (detail, expected) in [
            ("exited unexpectedly", 0),
            ("cannot tell", 0),
            ("starting", 0),
            ("start-up failed", 1),
        ] {
            let mut report = Report::default();
            let process =
                serde_json::json!({"status": "degraded", "detail": detail, "state": "dead"});
            report.readiness.checks.process = serde_json::from_value(process).unwrap();
            assert_eq!(faults(&report, &seen).len(), expected, "{detail}");
        }
    }
}
