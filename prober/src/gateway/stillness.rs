//! Tells a hung gateway that does nothing from one that is too busy, or too starved, to answer.

use std::time::Duration;

use prober_policy::{Now, Stillness};
use readiness_probes::process::Identity;
use serde::{Deserialize, Serialize};
use sysinfo::ProcessStatus;

use super::progress::counts;
use crate::sys::owner::blocking;
use crate::sys::process_table::{ProcessReader, ProcessTable};
use crate::target::DEFAULT_TIMEOUT;

/// Timers and a ticking scheduler use less than this share of a processor.
const IDLE_PERCENT: u64 = 1;
/// Processor time is counted in steps, which a short interval would magnify.
const SLACK_MS: u64 = 50;
/// A log line now and then comes to less than this.
const IDLE_BYTES_PER_MS: u64 = 10;

/// All that a process and its descendants have done so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Activity {
    processes: Vec<Identity>,
    is_suspended: bool,
    processor_ms: u64,
    disk_bytes: u64,
}

impl Activity {
    /// `None` if it wants a processor or waits for a disk, or if that cannot be told. A suspended process answers
    /// nothing whatever its children do.
    pub(super) async fn measure(process: Identity, is_suspended: bool) -> Option<Self> {
        if is_suspended {
            return Some(Self { processes: vec![process], is_suspended, ..Self::default() });
        }
        blocking(DEFAULT_TIMEOUT, move || Self::of_sleeper(process)).await.ok()?
    }

    fn of_sleeper(process: Identity) -> Option<Self> {
        let status = ProcessReader::new()?.one(process.pid, |it| it)?.status();
        let table = ProcessTable::take().ok().filter(|_| status == ProcessStatus::Sleep)?;
        table.tree(process.pid).try_fold(Self::default(), |mut sum, member| {
            let (processor_ms, disk_bytes) = counts(member.identity)?;
            sum.processes.push(member.identity);
            sum.processor_ms = sum.processor_ms.saturating_add(processor_ms);
            sum.disk_bytes = sum.disk_bytes.saturating_add(disk_bytes);
            Some(sum)
        })
    }

    fn has_grown(&self, earlier: &Self, within: Duration) -> bool {
        let ms = u64::try_from(within.as_millis()).unwrap_or(u64::MAX);
        (&self.processes, self.is_suspended) != (&earlier.processes, earlier.is_suspended)
            || self.processor_ms.saturating_sub(earlier.processor_ms)
                > ms.saturating_mul(IDLE_PERCENT) / 100 + SLACK_MS
            || self.disk_bytes.saturating_sub(earlier.disk_bytes)
                > ms.saturating_mul(IDLE_BYTES_PER_MS)
    }
}

/// Since when a hung gateway has done nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct WatchedHang {
    since: Now,
    activity: Activity,
}

impl WatchedHang {
    /// Takes in a probe's measurement, which is `None` unless the gateway is hung.
    pub(super) fn update(
        watched: &mut Option<Self>,
        activity: Option<Activity>,
        now: &Now,
    ) -> Option<Stillness> {
        let earlier = watched.take();
        let begun = Self { since: now.clone(), activity: activity? };
        let has_stirred = earlier
            .as_ref()
            .is_some_and(|it| begun.activity.has_grown(&it.activity, now.awake_since(&it.since)));
        let Self { since, activity } =
            watched.insert(earlier.filter(|_| !has_stirred).unwrap_or(begun));
        let (lasted, is_suspended) = (now.awake_since(since), activity.is_suspended);
        (!has_stirred).then_some(Stillness { lasted, is_suspended })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticking_over_is_stillness_and_any_work_ends_it() {
        let (mut watched, began) = (None, crate::sys::clock::now());
        for (second, processes, processor_ms, disk_bytes, expected) in [
            (0, 1, 900, 0, Some(0)),
            (2, 1, 940, 4096, Some(2)),
            (20, 1, 1000, 8192, Some(20)),
            (22, 1, 3000, 8192, None),
            (30, 1, 3000, 8192, Some(8)),
            (32, 1, 3000, 1 << 20, None),
            (34, 2, 3000, 1 << 20, None),
            (36, 0, 0, 0, None),
            (60, 2, 3000, 1 << 20, Some(0)),
        ] {
            let processes: Vec<_> =
                (0..processes).map(|pid| Identity { pid, start_time: 1 }).collect();
            let activity = Activity { processes, is_suspended: false, processor_ms, disk_bytes };
            let activity = Some(activity).filter(|it| !it.processes.is_empty());
            let now = began.after(Duration::from_secs(second));
            let found = WatchedHang::update(&mut watched, activity, &now);
            assert_eq!(found.map(|it| it.lasted.as_secs()), expected, "at {second} s");
        }
    }
}
