//! Tells a start that is slow, such as one that migrates a large database, from one that is stuck.

use std::time::{Duration, SystemTime};

use prober_policy::Now;
use readiness_probes::process::Identity;
use serde::{Deserialize, Serialize};

use crate::sys::process_table::ProcessReader;

/// A process that only waits uses less than this share of a processor.
const BUSY_PERCENT: u64 = 3;
/// It also reads and writes less than this.
const BUSY_BYTES_PER_MS: u64 = 100;

/// All that a start which is under way has done so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Effort {
    /// Tells this start from the next.
    name: String,
    /// Whether its process is in our PID namespace. The two counts are 0 if not.
    pub is_visible: bool,
    processor_ms: u64,
    disk_bytes: u64,
    database_written: Option<SystemTime>,
}

impl Effort {
    pub(crate) fn measure(
        name: String,
        process: Option<Identity>,
        database_written: Option<SystemTime>,
    ) -> Self {
        let (processor_ms, disk_bytes) = process.and_then(counts).unwrap_or_default();
        Self { name, is_visible: process.is_some(), processor_ms, disk_bytes, database_written }
    }

    fn has_grown(&self, earlier: &Effort, within: Duration) -> bool {
        let ms = u64::try_from(within.as_millis()).unwrap_or(u64::MAX);
        self.processor_ms.saturating_sub(earlier.processor_ms)
            > ms.saturating_mul(BUSY_PERCENT) / 100
            || self.disk_bytes.saturating_sub(earlier.disk_bytes)
                > ms.saturating_mul(BUSY_BYTES_PER_MS)
            || self.database_written != earlier.database_written
    }
}

/// The processor time of a process in milliseconds, and the bytes that it has read and written.
pub(super) fn counts(process: Identity) -> Option<(u64, u64)> {
    let mut reader = ProcessReader::new()?;
    let process = reader.one(process.pid, |it| it.with_cpu().with_disk_usage())?;
    let disk = process.disk_usage();
    let bytes = disk.total_read_bytes.saturating_add(disk.total_written_bytes);
    Some((process.accumulated_cpu_time(), bytes))
}

/// What is remembered of the start that is under way.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct WatchedStart {
    first_seen: Now,
    effort: Effort,
    measured: Now,
    grew: Option<Now>,
}

impl WatchedStart {
    /// Takes in a probe's measurement. If the start has lately made progress, returns how long it has been watched.
    pub(super) fn update(
        watched: &mut Option<Self>,
        effort: Option<Effort>,
        grace: Duration,
        now: &Now,
    ) -> Option<Duration> {
        watched.take_if(|it| effort.as_ref().is_none_or(|effort| effort.name != it.effort.name));
        let effort = effort?;
        let start = watched.get_or_insert_with(|| Self {
            first_seen: now.clone(),
            effort: effort.clone(),
            measured: now.clone(),
            grew: None,
        });
        let since_measured = now.elapsed_since(&start.measured);
        if since_measured >= grace / 10 {
            if effort.has_grown(&start.effort, since_measured) {
                start.grew = Some(now.clone());
            }
            (start.effort, start.measured) = (effort, now.clone());
        }
        let is_recent = now.elapsed_since(start.grew.as_ref()?) < grace / 2;
        is_recent.then(|| now.elapsed_since(&start.first_seen))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_is_progress_and_ticking_over_is_not() {
        for (processor_ms, disk_bytes, expected) in
            [(500, 9000, None), (30_000, 0, Some(300)), (0, 50 << 20, Some(300))]
        {
            let (mut watched, began) = (None, crate::sys::clock::now());
            let mut probe = |minute: u64, worked: u64, name: &str| {
                let effort = Effort {
                    name: name.into(),
                    processor_ms: worked * processor_ms,
                    disk_bytes: worked * disk_bytes,
                    ..Effort::default()
                };
                let now = began.after(Duration::from_mins(minute));
                WatchedStart::update(&mut watched, Some(effort), Duration::from_mins(5), &now)
            };
            let last = (0..=5).map(|minute| probe(minute, minute, "a")).last().flatten();
            assert_eq!(last.map(|it| it.as_secs()), expected);
            assert_eq!(probe(8, 5, "a"), None, "its work has ended");
            assert_eq!(probe(9, 9, "b"), None, "nothing is known of another start");
        }
    }
}
