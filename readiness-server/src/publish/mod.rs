//! Turns each report into the snapshot that requests read.

pub(crate) mod fleet;
pub(crate) mod history;
mod snapshot;
mod trend;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, RwLock};
use std::time::Instant;

use jiff::Timestamp;
use readiness_api::{History, Report, UsageDay};

use self::history::{Past, Range};
pub(crate) use self::snapshot::{Snapshot, json};
use self::trend::Readings;

/// The latest snapshot and the past behind it. Its size is bounded.
pub(crate) struct Publisher {
    latest: RwLock<Arc<Snapshot>>,
    /// What stands in for `latest` once that is stale. Made on demand.
    stale: Mutex<Option<Arc<Snapshot>>>,
    recorded: Mutex<Recorded>,
    epoch: Instant,
    usage: OnceLock<Box<dyn Fn() -> Vec<UsageDay> + Send + Sync>>,
}

#[derive(Default)]
struct Recorded {
    past: Past,
    readings: Readings,
}

impl Publisher {
    pub(crate) fn new(first: Report) -> Self {
        let epoch = Instant::now();
        let latest = RwLock::new(Arc::new(Snapshot::new(Report::default(), epoch)));
        let (stale, recorded, usage) = Default::default();
        let publisher = Self { latest, stale, recorded, epoch, usage };
        publisher.publish(first, epoch);
        publisher
    }

    pub(crate) fn publish(&self, mut report: Report, now: Instant) {
        let mut recorded = lock(&self.recorded);
        let elapsed = now.saturating_duration_since(self.epoch);
        recorded.past.record(&report, report.checked_at.unwrap_or_else(Timestamp::now), elapsed);
        recorded.past.carry_since(&mut report);
        report.trends = recorded.readings.record(&report, elapsed);
        let snapshot = Arc::new(Snapshot::new(report, now));
        *self.latest.write().unwrap_or_else(PoisonError::into_inner) = snapshot;
        if lock(&self.stale).take().is_some() {
            tracing::info!("the checks are refreshing again");
        }
    }

    /// The last that was published, however old.
    pub(crate) fn latest(&self) -> Arc<Snapshot> {
        Arc::clone(&self.latest.read().unwrap_or_else(PoisonError::into_inner))
    }

    /// What to answer with at `now`. An old report is never passed off as the present.
    pub(crate) fn snapshot(&self, now: Instant) -> Arc<Snapshot> {
        let latest = self.latest();
        if latest.is_fresh(now) {
            return latest;
        }
        Arc::clone(lock(&self.stale).get_or_insert_with(|| {
            tracing::error!("the checks have stopped refreshing, so every probe route answers 503");
            Arc::new(latest.gone_stale())
        }))
    }

    pub(crate) fn history(&self, range: Range) -> History {
        let mut history = lock(&self.recorded).past.history(range, Timestamp::now());
        history.usage = self.usage.get().map(|days| days()).unwrap_or_default();
        history
    }

    /// Gives the history its days of usage. `days` must do no I/O.
    #[cfg(feature = "hermes")]
    pub(crate) fn take_usage_from(&self, days: impl Fn() -> Vec<UsageDay> + Send + Sync + 'static) {
        let _ = self.usage.set(Box::new(days));
    }
}

/// For the store of the history. It does its I/O outside these calls, so a stalled disk holds no lock.
#[cfg(feature = "sidecar")]
impl Publisher {
    /// Takes in the history of earlier runs, which may make the latest report's `since` older.
    pub(crate) fn resume(&self, stored: Past) {
        let mut recorded = lock(&self.recorded);
        recorded.past.resume(stored);
        let latest = self.latest();
        let mut report = latest.report.clone();
        recorded.past.carry_since(&mut report);
        let snapshot = Arc::new(Snapshot::new(report, latest.taken));
        *self.latest.write().unwrap_or_else(PoisonError::into_inner) = snapshot;
    }

    pub(crate) fn has_unsaved(&self) -> bool {
        lock(&self.recorded).past.has_unsaved()
    }

    /// The caller must write it, or else ask for `everything` the next time.
    pub(crate) fn take_unsaved(&self, everything: bool) -> history::Unsaved {
        lock(&self.recorded).past.take_unsaved(everything)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
