//! The changes of one check. Each check has its own limit, so one that flaps pushes out no other's past.

use std::collections::VecDeque;

use jiff::Timestamp;
use readiness_api::{Check, Detail, PlatformState, ProcessState, Report, Status};
use serde::{Deserialize, Serialize};

pub(super) const MAX_CHANGES: usize = 4000;
/// For this long after its start, a sidecar may not yet have noticed a hang or a damaged database.
const NOTICING_SECONDS: i64 = 120;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Change {
    pub(super) at: Timestamp,
    #[serde(flatten)]
    pub(super) verdict: Verdict,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Verdict {
    pub(super) status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) detail: Option<Detail>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) state: Option<ProcessState>,
    #[serde(skip_serializing_if = "Option::is_none")]
    instance: Option<Box<str>>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub(super) platforms: Box<[String]>,
}

impl Verdict {
    /// For a check that has left the report.
    pub(super) fn absent() -> Self {
        Self::plain(&Check::default())
    }

    fn plain(&Check { status, detail, .. }: &Check) -> Self {
        Self { status, detail, state: None, instance: None, platforms: Box::default() }
    }

    /// Leaves out the checks that have yet to be made, or each start of the sidecar would mark them all.
    pub(super) fn all_of(report: &Report) -> impl Iterator<Item = (&'static str, Self)> {
        let made = report.checks().filter(|(_, check)| check.detail != Some(Detail::NotChecked));
        made.map(|(name, check)| {
            let (mut verdict, checks) = (Self::plain(check), &report.readiness.checks);
            match (name, &checks.process, &checks.deliveries) {
                ("process", Some(process), _) => {
                    verdict.state = Some(process.state);
                    verdict.instance = process.instance.as_deref().map(Into::into);
                }
                ("platforms", ..) if !check.is_ok() => {
                    let fine = [PlatformState::Connected, PlatformState::Disabled];
                    let down = report.platforms.iter().filter(|(_, it)| !fine.contains(&it.state));
                    verdict.platforms = down.map(|(name, _)| name.clone()).collect();
                }
                ("deliveries", _, Some(deliveries)) if !check.is_ok() => {
                    verdict.platforms = deliveries.failing_platforms.as_slice().into();
                }
                _ => {}
            }
            (name, verdict)
        })
    }

    fn is_slow_to_notice(&self) -> bool {
        use Detail::{ApiNotAnswering, DbCorrupt, DbLocked, DbWriteLockStuck, HeartbeatStale};
        matches!(
            self.detail,
            Some(ApiNotAnswering | HeartbeatStale | DbCorrupt | DbLocked | DbWriteLockStuck)
        )
    }
}

#[derive(Clone)]
pub(super) struct Track {
    pub(super) name: String,
    /// Oldest first. Each differs from the one before.
    pub(super) changes: VecDeque<Change>,
    /// The store may have lost a change from this time on. The check's next verdict shows whether it has.
    pub(super) doubted_from: Option<Timestamp>,
}

impl Track {
    pub(super) fn new(name: String, first: Change) -> Self {
        Self { name, changes: [first].into(), doubted_from: None }
    }

    pub(super) fn stands_at(&self, verdict: &Verdict) -> bool {
        self.changes.back().is_some_and(|last| last.verdict == *verdict)
    }

    /// As `stands_at`, for a verdict that was seen and not loaded. If it is the same, no lost change outlasted the damage.
    pub(super) fn confirm(&mut self, verdict: &Verdict) -> bool {
        let is_same = self.stands_at(verdict);
        self.doubted_from.take_if(|_| is_same);
        is_same
    }

    pub(super) fn push(&mut self, mut change: Change) {
        if self.stands_at(&change.verdict) {
            return;
        }
        change.at = self.changes.back().map_or(change.at, |last| last.at.max(change.at));
        if self.changes.len() == MAX_CHANGES {
            self.changes.pop_front();
        }
        self.changes.push_back(change);
    }

    /// Since when the check has had this status and detail, in one process.
    pub(super) fn since(&self, check: &Check) -> Option<Timestamp> {
        let instance = &self.changes.back()?.verdict.instance;
        let same = self.changes.iter().rev().take_while(|Change { verdict, .. }| {
            (verdict.status, verdict.detail, &verdict.instance)
                == (check.status, check.detail, instance)
        });
        same.last().map(|change| change.at)
    }

    /// A sidecar that has just `begun` calls a check ok until it has noticed the fault that stood before.
    /// If `change` is that fault, this drops the ok, and says so.
    pub(super) fn take_back_early_ok(&mut self, change: &Change, begun: Timestamp) -> bool {
        let mut latest = self.changes.iter().rev();
        let (Some(ok), Some(fault)) = (latest.next(), latest.next()) else { return false };
        let was_early = change.verdict.is_slow_to_notice()
            && super::before(change.at, NOTICING_SECONDS) <= begun
            && (fault.at < begun && fault.verdict == change.verdict)
            && (ok.at >= begun && ok.verdict.status.is_ok())
            // An ok that came later followed a fault that this run had seen.
            && super::before(ok.at, 2) <= begun;
        if was_early {
            self.changes.pop_back();
        }
        was_early
    }

    /// Each change that was in force at `from` or later, and when the next came.
    pub(super) fn spans_from(
        &self,
        from: Timestamp,
    ) -> impl ExactSizeIterator<Item = (&Change, Option<Timestamp>)> {
        (self.in_force_at(from)..self.changes.len())
            .map(|n| (&self.changes[n], self.changes.get(n + 1).map(|next| next.at)))
    }

    pub(super) fn forget_before(&mut self, oldest: Timestamp) {
        self.changes.drain(..self.in_force_at(oldest));
    }

    pub(super) fn pull_back_to(&mut self, now: Timestamp) {
        self.changes.iter_mut().for_each(|change| change.at = change.at.min(now));
    }

    fn in_force_at(&self, time: Timestamp) -> usize {
        self.changes.partition_point(|change| change.at <= time).saturating_sub(1)
    }
}
