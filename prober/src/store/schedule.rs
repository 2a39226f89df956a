//! When cron has run the prober, so that it shows when cron no longer does.

use std::time::Duration;

use prober_policy::Now;
use readiness_probes::process::Identity;
use serde::{Deserialize, Serialize};

use super::{Format, Store, StoredFile};

const GAPS_KEPT: usize = 5;
const LEAST_SILENCE: Duration = Duration::from_mins(5);
const LATENESS: Duration = Duration::from_mins(3);

#[derive(Serialize, Deserialize)]
pub(crate) struct Schedule {
    pub last_run: Now,
    /// The last few times between runs, in seconds.
    gaps: Vec<u64>,
    /// The process that looks each minute whether the runs have ceased.
    pub lookout: Option<Identity>,
}

impl Format for Schedule {}

impl Store {
    pub(crate) fn schedule_file(&self) -> StoredFile {
        self.file("schedule.json")
    }

    pub(crate) fn schedule(&self) -> Option<Schedule> {
        self.schedule_file().load().ok()?
    }
}

impl Schedule {
    /// The schedule after a run at `now`.
    pub(crate) fn with_run(earlier: Option<Schedule>, now: Now) -> Schedule {
        let Some(Schedule { last_run, mut gaps, lookout }) = earlier else {
            return Schedule { last_run: now, gaps: Vec::new(), lookout: None };
        };
        let is_same_boot = last_run.boot == now.boot;
        gaps.extend(is_same_boot.then(|| now.awake_since(&last_run).as_secs()));
        gaps.drain(..gaps.len().saturating_sub(GAPS_KEPT));
        Schedule { last_run: now, gaps, lookout: lookout.filter(|_| is_same_boot) }
    }

    /// One run shows no interval.
    pub(crate) fn is_known(&self) -> bool {
        !self.gaps.is_empty()
    }

    /// For how long the host has been awake with no run, if that is too long.
    pub(crate) fn silence(&self, now: &Now) -> Option<Duration> {
        let mut gaps = self.gaps.clone();
        gaps.sort_unstable();
        let usual = Duration::from_secs(*gaps.get(gaps.len() / 2)?);
        let silence = match self.last_run.boot == now.boot {
            true => now.awake_since(&self.last_run),
            false => Duration::from_millis(now.awake_ms),
        };
        (silence > usual.saturating_add(LATENESS).max(LEAST_SILENCE)).then_some(silence)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silence_is_judged_by_the_usual_interval() {
        let first = crate::sys::clock::now();
        let at = |minutes: u64| first.after(Duration::from_mins(minutes));
        for (runs, still_fine, missed) in [
            (&[0, 1][..], 6, 7),
            (&[0, 5, 10], 18, 19),
            (&[0, 0, 15], 33, 34),
            (&[0, 1, 2, 600], 605, 606),
        ] {
            let schedule =
                runs.iter().fold(None, |it, run| Some(Schedule::with_run(it, at(*run)))).unwrap();
            assert!(schedule.silence(&at(still_fine)).is_none(), "{runs:?}");
            assert!(schedule.silence(&at(missed)).is_some(), "{runs:?}");
        }
        assert_eq!(Schedule::with_run(None, at(0)).silence(&at(600)), None);
    }
}
