//! Turns each report into the snapshot that requests read.

pub(crate) mod fleet;
mod history;
mod snapshot;
mod trend;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};
use std::time::Instant;

use jiff::Timestamp;
use readiness_api::{History, Report};

use self::history::Ring;
pub(crate) use self::snapshot::{Snapshot, json};
use self::trend::Readings;

/// The latest snapshot and the past behind it. Its size is bounded.
pub(crate) struct Publisher {
    latest: RwLock<Arc<Snapshot>>,
    /// What stands in for `latest` once that is stale. Made on demand.
    stale: Mutex<Option<Arc<Snapshot>>>,
    recorded: Mutex<Recorded>,
    epoch: Instant,
}

#[derive(Default)]
struct Recorded {
    ring: Ring,
    readings: Readings,
}

impl Publisher {
    pub(crate) fn new(first: Report) -> Self {
        let epoch = Instant::now();
        let latest = RwLock::new(Arc::new(Snapshot::new(Report::default(), epoch)));
        let publisher = Self { latest, stale: Mutex::default(), recorded: Mutex::default(), epoch };
        publisher.publish(first, epoch);
        publisher
    }

    pub(crate) fn publish(&self, mut report: Report, now: Instant) {
        let mut recorded = lock(&self.recorded);
        let elapsed = now.saturating_duration_since(self.epoch);
        recorded.ring.record(&report, elapsed);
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

    pub(crate) fn history(&self) -> History {
        lock(&self.recorded).ring.history(self.epoch.elapsed(), Timestamp::now())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
