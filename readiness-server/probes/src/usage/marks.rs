//! Telling new usage from what has been counted: in running totals, and in a record of single calls.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Amount, HOUR, MINUTE};

const MAX_TOTALS: usize = 1000;
const MAX_CALLS: usize = 5000;
/// How often every total is looked at, and not only those that are likely to have moved.
const SWEEP_EVERY: i64 = 10 * MINUTE;

/// The last seen value of each running total that may move again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Totals {
    marks: BTreeMap<u64, Mark>,
    /// Whatever last moved before this time has been counted.
    counted_to: i64,
}

/// One running total.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mark {
    pub(crate) row: i64,
    /// When it last moved.
    pub(crate) at: i64,
    pub(crate) total: Amount,
    /// It is of one run, which nobody takes up again.
    pub(crate) is_of_run: bool,
}

/// What a total has gained, and in which time.
pub(crate) struct Gain {
    pub(crate) amount: Amount,
    pub(crate) from: i64,
    /// The part from before this time has been counted already.
    pub(crate) new_from: i64,
}

impl Totals {
    /// The time from which to sweep, if a sweep is due.
    pub(crate) fn sweep_from(&self, now: i64) -> Option<i64> {
        (!(0..SWEEP_EVERY).contains(&now.saturating_sub(self.counted_to)))
            .then_some(self.counted_to.min(now))
    }

    /// The rows of the totals that have moved of late.
    pub(crate) fn busy_rows(&self, now: i64) -> Vec<i64> {
        self.marks.values().filter(|it| it.at > now - HOUR).map(|it| it.row).collect()
    }

    /// Whether a total, which last moved at `at`, holds nothing new.
    pub(crate) fn is_counted(&self, key: u64, row: i64, at: i64, total: Amount) -> bool {
        self.marks
            .get(&key)
            .map_or(at < self.counted_to, |it| (it.row, it.at, it.total) == (row, at, total))
    }

    /// Notes the present value of a total that began at `began`.
    pub(crate) fn gain(&mut self, key: u64, mark: Mark, began: i64) -> Gain {
        match self.marks.insert(key, mark) {
            Some(last) => {
                Gain { amount: mark.total.minus(last.total), from: last.at, new_from: i64::MIN }
            }
            None => Gain { amount: mark.total, from: began, new_from: self.counted_to },
        }
    }

    /// Ends a sweep that began at `now`.
    pub(crate) fn swept(&mut self, now: i64) {
        // A row is dated before its transaction ends.
        self.counted_to = now - MINUTE;
        let mut times: Vec<_> =
            self.marks.values().filter(|it| !it.is_of_run).map(|it| it.at).collect();
        times.sort_unstable();
        let oldest = times.iter().rev().nth(MAX_TOTALS).copied().unwrap_or(i64::MIN);
        self.marks.retain(|_, it| {
            it.at >= self.counted_to || it.at > if it.is_of_run { now - 3 * HOUR } else { oldest }
        });
    }
}

/// The latest calls that have been counted. A gateway writes a call again when it forks or rewrites a session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SeenCalls {
    /// The start and the digest of each.
    latest: BTreeSet<(i64, u64)>,
    /// Any call that began before this is taken for counted.
    pub(crate) floor: i64,
}

impl SeenCalls {
    pub(crate) fn is_new(&mut self, began: i64, digest: u64) -> bool {
        began >= self.floor && self.latest.insert((began, digest))
    }

    /// A call is written when it ends, so the floor stays well below the newest.
    pub(crate) fn trim(&mut self, now: i64) {
        let start = |call: Option<&(i64, u64)>| call.map_or(0, |(at, _)| *at).min(now);
        let by_age = start(self.latest.last()).saturating_sub(2 * HOUR);
        let by_count = start(self.latest.iter().rev().nth(MAX_CALLS));
        self.floor = self.floor.min(now).max(by_age).max(by_count);
        self.latest = self.latest.split_off(&(self.floor, 0));
    }
}
