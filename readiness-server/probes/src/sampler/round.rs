//! One round of readings: the process first, then the other probes side by side.

use std::sync::Arc;
use std::time::Duration;

use readiness_api::Detail;

use super::worker::{Outcome, Worker};
use crate::presence::Finder;
use crate::probe::Setup;
use crate::probe::api::ApiProbe;
use crate::probe::config::ConfigProbe;
use crate::probe::database::DatabaseProbe;
use crate::probe::disk::DiskProbe;
use crate::probe::error_log::ErrorLogProbe;
use crate::probe::scheduler::SchedulerProbe;

/// A probe that has not answered by then is reported as stuck.
const DEADLINE: Duration = Duration::from_secs(4);

pub(super) struct Readings {
    pub(super) gateway: Outcome<Finder>,
    pub(super) database: Outcome<DatabaseProbe>,
    pub(super) config: Outcome<ConfigProbe>,
    pub(super) disk: Outcome<DiskProbe>,
    pub(super) scheduler: Outcome<SchedulerProbe>,
    pub(super) error_log: Outcome<ErrorLogProbe>,
    pub(super) api: Outcome<ApiProbe>,
}

impl Readings {
    pub(super) fn none(why: Detail) -> Self {
        Self {
            gateway: Err(why),
            database: Err(why),
            config: Err(why),
            disk: Err(why),
            scheduler: Err(why),
            error_log: Err(why),
            api: Err(why),
        }
    }
}

pub(super) struct Rounds {
    gateway: Worker<Finder>,
    database: Worker<DatabaseProbe>,
    config: Worker<ConfigProbe>,
    disk: Worker<DiskProbe>,
    scheduler: Worker<SchedulerProbe>,
    error_log: Worker<ErrorLogProbe>,
    api: Worker<ApiProbe>,
}

impl Rounds {
    pub(super) fn new(setup: &Setup) -> Self {
        Self {
            gateway: Worker::new(setup, DEADLINE),
            database: Worker::new(setup, DEADLINE),
            config: Worker::new(setup, DEADLINE),
            disk: Worker::new(setup, DEADLINE),
            scheduler: Worker::new(setup, DEADLINE),
            error_log: Worker::new(setup, DEADLINE),
            api: Worker::new(setup, DEADLINE.saturating_add(setup.options.api_timeout)),
        }
    }

    /// Takes at most twice `patience`.
    pub(super) fn run(&mut self, patience: Duration) -> Readings {
        self.gateway.ask(&Arc::default());
        let gateway = self.gateway.collect(patience);
        let known = gateway.clone().unwrap_or_default();
        self.api.ask(&known);
        self.database.ask(&known);
        self.config.ask(&known);
        self.disk.ask(&known);
        self.scheduler.ask(&known);
        self.error_log.ask(&known);
        Readings {
            gateway,
            database: self.database.collect(patience),
            config: self.config.collect(patience),
            disk: self.disk.collect(patience),
            scheduler: self.scheduler.collect(patience),
            error_log: self.error_log.collect(patience),
            api: self.api.collect(patience),
        }
    }
}
