//! The files that the gateway's scheduler writes at each tick.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use readiness_api::{Check, Detail, ProcessState};

use crate::cached::Cached;
use crate::clock::{self, AgeTracker};
use crate::draft::Draft;
use crate::files::{self, ReadError};
use crate::presence::Gateway;
use crate::probe::{CheckProbe, Probe, Setup};

pub(crate) struct SchedulerProbe {
    tick: Cached<TickFile>,
    success: Cached<TickFile>,
    tick_age: AgeTracker,
    success_age: AgeTracker,
}

#[derive(Clone, Copy)]
struct TickFile {
    at: Timestamp,
    written: Timestamp,
}

#[derive(Clone, Copy)]
pub(crate) struct TickAges {
    any: Duration,
    /// `None` if successes are not recorded.
    successful: Option<Duration>,
}

impl Probe for SchedulerProbe {
    const NAME: &'static str = "scheduler";
    /// `None` if this process has written no tick file. It may be older, or use an outside scheduler.
    type Reading = Option<TickAges>;

    fn new(setup: &Setup) -> Self {
        Self {
            tick: Cached::new(setup.home.join("cron/ticker_heartbeat"), load),
            success: Cached::new(setup.home.join("cron/ticker_last_success"), load),
            tick_age: AgeTracker::default(),
            success_age: AgeTracker::default(),
        }
    }

    fn read(&mut self, _: &Setup, gateway: &Gateway) -> Self::Reading {
        let started_at = gateway.started_at.unwrap_or_default();
        let tick = self.tick.get().ok().filter(|tick| tick.written >= started_at)?.at;
        let success = self
            .success
            .get()
            .ok()
            .map(|it| if it.written >= started_at { it.at } else { started_at });
        Some(TickAges {
            any: self.tick_age.age(tick, || clock::age(tick)),
            successful: success.map(|at| self.success_age.age(at, || clock::age(at))),
        })
    }
}

impl CheckProbe for SchedulerProbe {
    fn report(reading: Self::Reading, draft: &mut Draft<'_>) {
        let Some(ticks) = reading else { return };
        let is_stale = |age| draft.staleness.is_stale(age, draft.options.scheduler_stale_after);
        draft.checks.scheduler = Some(if draft.process != ProcessState::Alive {
            Check::noted(Detail::NotRunning)
        } else if is_stale(ticks.any) {
            Check::degraded(Detail::SchedulerStalled)
        } else if ticks.successful.is_some_and(is_stale) {
            Check::degraded(Detail::SchedulerFailing)
        } else {
            Check::ok()
        });
    }
}

fn load(path: &Path) -> Result<TickFile, ReadError> {
    let (bytes, metadata) = files::read_with_metadata(path, 4096)?;
    let written = clock::modified(&metadata);
    let at = files::text(&bytes).trim().parse().ok().and_then(clock::from_epoch);
    Ok(TickFile { at: at.unwrap_or(written), written })
}
