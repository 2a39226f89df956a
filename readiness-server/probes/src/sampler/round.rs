//! One round of readings: the process first, then the other probes side by side.

use std::sync::Arc;
use std::time::Duration;

use readiness_api::Detail;

use super::worker::{Outcome, Worker};
use crate::draft::Draft;
use crate::presence::Gateway;
use crate::probe::api::ApiProbe;
use crate::probe::disk::DiskProbe;
use crate::probe::{CheckProbe, ProcessProbe, Setup};

/// A probe that has not answered by then is reported as stuck.
const DEADLINE: Duration = Duration::from_secs(4);

/// The outcome of any listed probe, as a call that puts it into a report.
type CheckReading = Box<dyn FnOnce(&mut Draft<'_>) + Send>;

fn check_reading<P: CheckProbe>(outcome: Outcome<P>) -> CheckReading {
    Box::new(|draft| match outcome {
        Ok(reading) => P::report(reading, draft),
        Err(fault) => P::report_fault(fault, draft),
    })
}

/// An entry of a kind's list of probes.
pub(crate) struct Listed {
    #[cfg(test)]
    pub(crate) name: &'static str,
    worker: fn(&Setup) -> Box<dyn CheckWorker>,
    failed: fn() -> CheckReading,
}

impl Listed {
    pub(crate) const fn of<P: CheckProbe>() -> Self {
        Self {
            #[cfg(test)]
            name: P::NAME,
            worker: |setup| Box::new(Worker::<P>::new(setup, DEADLINE)),
            failed: || check_reading::<P>(Err(Detail::ProbeFailed)),
        }
    }
}

fn listed(setup: &Setup) -> impl Iterator<Item = &'static Listed> + use<> {
    setup.home.kind().definition().checks.iter()
}

pub(super) struct Readings {
    pub(super) gateway: Outcome<ProcessProbe>,
    pub(super) api: Outcome<ApiProbe>,
    pub(super) disk: Outcome<DiskProbe>,
    pub(super) checks: Vec<CheckReading>,
}

impl Readings {
    /// The readings of a round that could not be run.
    pub(super) fn failed(setup: &Setup) -> Self {
        let checks = listed(setup).map(|probe| (probe.failed)()).collect();
        let why = Detail::ProbeFailed;
        Self { gateway: Err(why), api: Err(why), disk: Err(why), checks }
    }
}

/// The worker of any listed probe.
trait CheckWorker: Send {
    fn ask(&mut self, gateway: &Arc<Gateway>);
    fn collect(&mut self, max_wait: Duration) -> CheckReading;
}

impl<P: CheckProbe> CheckWorker for Worker<P> {
    fn ask(&mut self, gateway: &Arc<Gateway>) {
        Worker::ask(self, gateway);
    }

    fn collect(&mut self, max_wait: Duration) -> CheckReading {
        check_reading::<P>(Worker::collect(self, max_wait))
    }
}

pub(super) struct Rounds {
    gateway: Worker<ProcessProbe>,
    api: Worker<ApiProbe>,
    disk: Worker<DiskProbe>,
    checks: Vec<Box<dyn CheckWorker>>,
}

impl Rounds {
    pub(super) fn new(setup: &Setup) -> Self {
        Self {
            gateway: Worker::new(setup, DEADLINE),
            api: Worker::new(setup, DEADLINE.saturating_add(setup.options.api_timeout)),
            disk: Worker::new(setup, DEADLINE),
            checks: listed(setup).map(|probe| (probe.worker)(setup)).collect(),
        }
    }

    /// Takes at most twice `max_wait`.
    pub(super) fn run(&mut self, max_wait: Duration) -> Readings {
        self.gateway.ask(&Arc::default());
        let gateway = self.gateway.collect(max_wait);
        let known = gateway.clone().unwrap_or_default();
        self.api.ask(&known);
        self.disk.ask(&known);
        self.checks.iter_mut().for_each(|worker| worker.ask(&known));
        Readings {
            gateway,
            checks: self.checks.iter_mut().map(|worker| worker.collect(max_wait)).collect(),
            disk: self.disk.collect(max_wait),
            api: self.api.collect(max_wait),
        }
    }
}
