//! The recent probes of one process, and whether they are enough to act on.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::bounded::keep_last;
use crate::context::Context;
use crate::deadlines::Deadline;
use crate::time::Tick;
use crate::{Condition, Instance, Observation, Thresholds};

/// Fewer separate runs of failure than this are outages, not flakiness.
const FLAKY_RUNS: usize = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ProbeHistory {
    streak: Option<Streak>,
    /// The last few checks of this process, oldest first, and whether each found it hung.
    recent: Vec<(Tick, bool)>,
    /// While `recent` shows it failing on and off: when that began, which may be before `recent` does.
    flaky_since: Option<Tick>,
    instance: Option<Instance>,
}

/// Consecutive checks that found one process in one condition.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Streak {
    condition: Condition,
    since: Tick,
    checks: u32,
    /// These checks follow each other quickly, so they do not count toward a failure that is in doubt.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_quick: bool,
}

impl ProbeHistory {
    pub(crate) fn record(&mut self, probe: &Observation, is_quick: bool, cx: &Context) {
        let (condition, instance, now) = (probe.condition, probe.facts.instance.as_ref(), cx.tick);
        if instance.is_some() && instance != self.instance.as_ref() {
            *self = ProbeHistory { instance: instance.cloned(), ..ProbeHistory::default() };
        }
        let begun = Streak { condition, since: now, checks: 0, is_quick };
        let goes_on =
            |streak: &Streak| (streak.condition, streak.is_quick) == (condition, is_quick);
        let streak = self.streak.filter(goes_on).unwrap_or(begun);
        self.streak = Some(Streak { checks: streak.checks.saturating_add(1), ..streak });
        if matches!(condition, Condition::Up | Condition::Hung) && !probe.facts.is_prompted {
            self.recent.push((now, condition == Condition::Hung));
            keep_last(&mut self.recent, cx.thresholds.flaky_checks as usize);
            self.flaky_since = self
                .first_of_many_failures(cx.thresholds)
                .map(|first| self.flaky_since.unwrap_or(first));
        }
    }

    pub(crate) fn checks(&self) -> u32 {
        self.streak.map_or(0, |streak| streak.checks)
    }

    pub(crate) fn lasted(&self, cx: &Context) -> Duration {
        self.streak.map_or(Duration::ZERO, |streak| cx.since(streak.since))
    }

    /// Whether the present condition has held for enough checks, and for `must_last`.
    pub(crate) fn confirms(&self, must_last: Duration, cx: &Context) -> bool {
        self.checks() >= cx.thresholds.missed_checks_before_action && self.lasted(cx) >= must_last
    }

    /// Whether it has failed on and off, too often and for as long as a hang must last.
    pub(crate) fn is_flaky(&self, cx: &Context) -> bool {
        self.flaky_since.is_some_and(|since| cx.has_passed(Deadline::Hang, since))
    }

    fn first_of_many_failures(&self, thresholds: &Thresholds) -> Option<Tick> {
        let failures = self.recent.iter().filter(|(_, failed)| *failed);
        let (first, _) = failures.clone().next()?;
        let runs = self.recent.chunk_by(|a, b| a.1 == b.1).filter(|run| run[0].1).count();
        (runs >= FLAKY_RUNS && failures.count() >= thresholds.flaky_failures as usize)
            .then_some(*first)
    }
}
