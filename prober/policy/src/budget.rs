//! How many restarts there have been, by anyone, and whether another is allowed.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::bounded::keep_last;
use crate::context::Context;
use crate::deadlines::Deadline;
use crate::messages::log;
use crate::time::Tick;
use crate::{Instance, Observation, Request, Start, Thresholds};

/// This is far above any useful budget, and only bounds the state file.
const RESTARTS_KEPT: usize = 1024;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Budget {
    /// Within the window, oldest first.
    restarts: Vec<Restart>,
    cooldown_since: Option<Tick>,
    /// Someone has restarted it more often than the budget would let us, and the window is still full.
    pub(crate) in_crash_loop: bool,
    /// The newest entry read from the target's record of starts.
    last_start: Option<Timestamp>,
    /// Whether that record has been read before.
    baselined: bool,
    /// The next start follows a planned restart, a stop or a reboot, and is no sign of trouble.
    pub(crate) start_expected: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Restart {
    at: Tick,
    /// From before the first check: it spends the budget, but pages nobody.
    inherited: bool,
}

impl Budget {
    pub fn used(&self) -> u32 {
        self.restarts.len().try_into().unwrap_or(u32::MAX)
    }

    pub(crate) fn is_spent(&self, thresholds: &Thresholds) -> bool {
        self.used() >= thresholds.max_restarts_per_hour
    }

    /// A loop ends at a lower count than it begins, or steady crashes would open and close it by turns.
    fn update_crash_loop(&mut self, thresholds: &Thresholds) {
        let observed = self.restarts.iter().filter(|restart| !restart.inherited).count();
        let allowed = thresholds.max_restarts_per_hour.max(1) as usize;
        self.in_crash_loop = observed > allowed || (self.in_crash_loop && observed == allowed);
    }

    /// How long until the window has room for one more.
    pub(crate) fn frees_in(&self, cx: &Context) -> Duration {
        let deciding =
            self.restarts.len().saturating_sub(cx.thresholds.max_restarts_per_hour as usize);
        self.restarts
            .get(deciding)
            .map_or(Duration::ZERO, |restart| cx.time_left(Deadline::RestartWindow, restart.at))
    }

    /// What is left of the cooldown. The back-off takes its place where that applies.
    pub(crate) fn cooldown_left(&self, probe: &Observation, cx: &Context) -> Duration {
        if backs_off(probe, cx) { Duration::ZERO } else { self.left_of(Deadline::Cooldown, cx) }
    }

    /// What is left of the back-off, if that applies and is not over.
    pub(crate) fn back_off_left(&self, probe: &Observation, cx: &Context) -> Option<Duration> {
        let left = self.left_of(Deadline::BackOff { restarts: self.used() }, cx);
        (backs_off(probe, cx) && !left.is_zero()).then_some(left)
    }

    fn left_of(&self, deadline: Deadline, cx: &Context) -> Duration {
        self.cooldown_since.map_or(Duration::ZERO, |since| cx.time_left(deadline, since))
    }

    pub(crate) fn spend(&mut self, now: Tick) {
        self.count(Restart { at: now, inherited: false });
        self.start_cooldown(now);
    }

    pub(crate) fn start_cooldown(&mut self, now: Tick) {
        self.cooldown_since = Some(now);
    }

    pub(crate) fn end_cooldown(&mut self) {
        self.cooldown_since = None;
    }

    pub(crate) fn reset(&mut self) {
        self.restarts.clear();
        self.cooldown_since = None;
        self.in_crash_loop = false;
    }

    fn count(&mut self, restart: Restart) {
        self.restarts.push(restart);
        self.restarts.sort_by_key(|restart| restart.at);
        keep_last(&mut self.restarts, RESTARTS_KEPT);
    }

    /// The entries not read before. They are found by position, since the wall clock may have gone back.
    fn unread<'a>(&self, starts: &'a [Start]) -> &'a [Start] {
        let read = match self.last_start {
            // The first start ever is no restart.
            None => starts.len().min(1),
            Some(last) => {
                let found = starts.iter().rposition(|start| start.at == last);
                found
                    .or_else(|| starts.iter().rposition(|start| start.at < last))
                    .map_or(0, |index| index + 1)
            }
        };
        &starts[read..]
    }

    /// Counts the restarts that others have made since the last step, and returns how many of them
    /// were unplanned. While `are_expected`, an attempt or an announcement explains every start.
    pub(crate) fn update(
        &mut self,
        probe: &Observation,
        last_instance: Option<&Instance>,
        are_expected: bool,
        cx: &mut Context,
    ) -> u32 {
        // Maintenance may have begun and ended since the last probe.
        self.start_expected |= cx.controls.requests.contains(&Request::Verify);
        let is_new_process =
            last_instance.zip(probe.facts.instance.as_ref()).is_some_and(|(old, new)| old != new);
        let inferred = is_new_process.then_some(Start { at: cx.now.wall, planned: false });
        let unread =
            probe.facts.starts.as_ref().map_or(inferred.as_slice(), |starts| self.unread(starts));
        let mut unplanned = 0;
        if self.baselined {
            for start in unread {
                if std::mem::take(&mut self.start_expected)
                    || is_planned(start, probe)
                    || are_expected
                {
                    continue;
                }
                let at = cx.tick.minus(cx.age_of(start.at).min(cx.interval.awake));
                self.count(Restart { at, inherited: false });
                cx.log(log::RESTARTED_EXTERNALLY);
                unplanned += 1;
            }
        } else {
            self.inherit(unread, probe, cx);
        }
        self.baselined |= probe.facts.starts.is_some() || probe.facts.instance.is_some();
        self.last_start =
            probe.facts.starts.iter().flatten().last().map(|start| start.at).or(self.last_start);
        self.restarts.retain(|restart| !cx.has_passed(Deadline::RestartWindow, restart.at));
        self.update_crash_loop(cx.thresholds);
        unplanned
    }

    /// With no stored state, the budget is rebuilt from what others recorded.
    fn inherit(&mut self, starts: &[Start], probe: &Observation, cx: &Context) {
        let recent = |at: &Timestamp| {
            Some(cx.now.wall.duration_since(*at).unsigned_abs())
                .filter(|age| *age < cx.length(Deadline::RestartWindow))
        };
        let own: Vec<_> = starts
            .iter()
            .filter(|start| !is_planned(start, probe))
            .filter_map(|start| recent(&start.at))
            .collect();
        let theirs: Vec<_> = probe.facts.inherited_restarts.iter().filter_map(recent).collect();
        // This runs at each probe until there is a baseline, and both lists hold the same restarts.
        self.restarts.retain(|restart| !restart.inherited);
        for age in std::cmp::max_by_key(own, theirs, Vec::len) {
            self.count(Restart { at: cx.tick.minus(age), inherited: true });
        }
    }
}

fn is_planned(start: &Start, probe: &Observation) -> bool {
    let mut windows = probe.facts.orders.start_windows.iter();
    start.planned || windows.any(|(from, to)| (*from..=*to).contains(&start.at))
}

/// Starting a dead process cuts no work off, so it need not wait as long as restarting a living one.
fn backs_off(probe: &Observation, cx: &Context) -> bool {
    probe.is_certainly_dead && cx.thresholds.backs_off
}
