//! What is known of the time between two probes.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::downtime::PRECISION;
use super::{Downtime, SpanKind};
use crate::bounded::keep_last;
use crate::context::Context;
use crate::time::Tick;
use crate::{Condition, Observation};

const GAPS_KEPT: usize = 5;
/// Runs by hand on one day and the next must not pass for a schedule.
const LONGEST_INTERVAL: Duration = Duration::from_hours(1);
/// A run may be half an interval late, and this much more, before the time counts as unwatched.
const LATENESS: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Watch {
    /// How the target was at the last probe.
    pub present: SpanKind,
    probed: Option<Tick>,
    /// The time since then for which the prober was carrying out an action.
    acting: Duration,
    /// The time since then for which the host was suspended.
    asleep: Duration,
    /// The last few times between runs, in seconds. Cron's schedule is known only from these.
    gaps: Vec<u64>,
}

/// The time since the last probe. Its parts are taken to be in this order, with the time up on either side.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Elapsed {
    pub unwatched: Duration,
    pub up: Duration,
    /// For how long it was not up, on purpose or not.
    pub down: Downtime,
    /// How long ago it ceased to be up, if that was within this time.
    pub fell: Duration,
    /// How long ago it was up again, if it is.
    pub rose: Duration,
}

impl Watch {
    /// Each step tells the watch of the time that has passed, so that a long action is not taken for an absence.
    pub(crate) fn pass(&mut self, is_acting: bool, cx: &Context) {
        if is_acting {
            self.acting = self.acting.saturating_add(cx.interval.awake);
        }
        if cx.interval.suspended > PRECISION {
            self.asleep = self.asleep.saturating_add(cx.interval.suspended);
        }
    }

    /// `was_replaced` says that the process has been restarted since the last probe, unannounced.
    pub(crate) fn measure(
        &mut self,
        probe: &Observation,
        was_replaced: bool,
        cx: &Context,
    ) -> Elapsed {
        use SpanKind::{Degraded, Down, Unwatched, Up};
        let is_first = self.probed.is_none();
        let length = cx.since(self.probed.replace(cx.tick).unwrap_or(cx.tick));
        let (acting, asleep) = (std::mem::take(&mut self.acting), std::mem::take(&mut self.asleep));
        let was_away = self.is_absence(length.saturating_sub(acting), cx);
        let is_blind = was_away || self.present == Unwatched;
        let (was_up, is_up) =
            (matches!(self.present, Up | Degraded), probe.condition == Condition::Up);
        let age = |at: Timestamp| cx.age_of(at).min(length);

        let mut elapsed = Elapsed { unwatched: asleep, ..Elapsed::default() };
        let witnessed = &probe.facts.witnessed;
        let lasting = witnessed
            .last()
            .filter(|it| it.to.is_none() && !is_up && !(is_blind && age(it.from) == length));
        let is_whole = is_up || lasting.is_some();
        if let Some((first, last)) = witnessed.first().zip(witnessed.last()).filter(|_| is_whole) {
            let each = witnessed
                .iter()
                .map(|it| age(it.from).saturating_sub(it.to.map_or(Duration::ZERO, age)));
            elapsed.down.certain = each.sum::<Duration>().min(length);
            (elapsed.fell, elapsed.rose) = (age(first.from), last.to.map_or(Duration::ZERO, age));
            elapsed.down.has_gap = is_blind && self.present == Down && age(first.from) < length;
        } else if is_blind {
            elapsed.down.has_gap =
                (is_first || length > PRECISION) && (!is_up || !was_up || was_replaced);
        } else if was_up && (!is_up || was_replaced) {
            let up_at = probe.facts.up_at.filter(|_| !is_up);
            elapsed.fell = up_at.map_or(length, age);
            elapsed.down.possible = elapsed.fell;
        } else if self.present == Down && !is_up && probe.condition != Condition::Stopped {
            elapsed.down.certain = length;
        } else if !was_up {
            (elapsed.fell, elapsed.down.possible) = (length, length);
        }
        let rest =
            length.saturating_sub(elapsed.down.certain).saturating_sub(elapsed.down.possible);
        if is_blind {
            elapsed.unwatched = elapsed.unwatched.saturating_add(rest);
        } else {
            elapsed.up = rest;
        }
        elapsed
    }

    fn is_absence(&mut self, gap: Duration, cx: &Context) -> bool {
        let configured = cx.thresholds.check_interval;
        // Shorter gaps are those within a run, or around a run by hand.
        if gap > configured / 2 {
            self.gaps.push(gap.as_secs());
            keep_last(&mut self.gaps, GAPS_KEPT);
        }
        let is_late =
            |usual: Duration| gap > usual.saturating_add(usual / 2).saturating_add(LATENESS);
        is_late(configured) && {
            let mut gaps = self.gaps.clone();
            gaps.sort_unstable();
            // One gap shows no schedule.
            let usual = gaps.get(gaps.len().saturating_sub(1) / 2).filter(|_| gaps.len() > 1);
            is_late(Duration::from_secs(usual.copied().unwrap_or(0)).min(LONGEST_INTERVAL))
        }
    }
}
