//! One report, with its replies already serialised.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use bytes::Bytes;
use readiness_api::{Check, Checks, Detail, ProcessCheck, Report};
use serde::Serialize;

use super::history::Range;

/// Ten missed refreshes.
pub(super) const STALE_AFTER: Duration = Duration::from_secs(10);

pub(crate) struct Snapshot {
    pub(crate) report: Report,
    /// Whether the sidecar itself works.
    pub(crate) working: bool,
    pub(crate) live: bool,
    pub(crate) ready: bool,
    pub(crate) detailed: Bytes,
    /// Large and seldom wanted, so the first request for each range fills it.
    pub(crate) history: [OnceLock<Bytes>; Range::ALL.len()],
    yes: Bytes,
    no: Bytes,
    pub(super) taken: Instant,
}

impl Snapshot {
    pub(super) fn new(report: Report, taken: Instant) -> Self {
        Self {
            working: !report.has(Detail::ReportStale),
            live: report.is_live(),
            ready: report.is_ready(),
            detailed: json(&report),
            history: Default::default(),
            yes: json(&report.health(true)),
            no: json(&report.health(false)),
            report,
            taken,
        }
    }

    pub(super) fn is_fresh(&self, now: Instant) -> bool {
        now < self.taken + STALE_AFTER
    }

    /// The body of a probe route.
    pub(crate) fn health(&self, answer: bool) -> Bytes {
        if answer { self.yes.clone() } else { self.no.clone() }
    }

    /// Keeps which gateway this is and when it was last seen. All else becomes unknown.
    pub(super) fn gone_stale(&self) -> Self {
        let mut report = Report::default();
        report.platform.clone_from(&self.report.platform);
        report.home_id.clone_from(&self.report.home_id);
        report.checked_at = self.report.checked_at;
        let checks: &mut Checks = &mut report.readiness.checks;
        checks.process = Some(ProcessCheck::default());
        for (_, check) in checks.iter_mut() {
            *check = Check::degraded(Detail::ReportStale);
            check.since = self.report.checked_at;
        }
        checks.background_queues.check = Check::ok();
        report.sum_up();
        Self::new(report, self.taken)
    }
}

pub(crate) fn json(value: &impl Serialize) -> Bytes {
    // The wire types have only string keys, so this can't fail.
    serde_json::to_vec(value).unwrap_or_default().into()
}
