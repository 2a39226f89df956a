//! The files that the gateway's scheduler writes at each tick.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use readiness_api::{Check, Detail, ProcessState};

use super::OLDEST_WITH_RECORDS;
use crate::cached::Cached;
use crate::clock::{self, AgeTracker};
use crate::draft::Draft;
use crate::files::{self, ReadError};
use crate::presence::Gateway;
use crate::probe::{CheckProbe, Finding, Probe, Setup};
use crate::yaml::{self, Node};

pub(crate) struct SchedulerProbe {
    tick: Cached<TickFile>,
    success: Cached<TickFile>,
    error: Cached<String>,
    is_built_in: Cached<bool>,
    tick_age: AgeTracker,
    success_age: AgeTracker,
}

#[derive(Clone, Copy)]
struct TickFile {
    at: Timestamp,
    written: Timestamp,
}

#[derive(Clone)]
pub(crate) struct Ticks {
    any: Duration,
    /// `None` if successes are not recorded.
    successful: Option<Duration>,
    /// Why the last one failed, in the words of a version that says.
    error: Option<String>,
}

/// How long a process that should tick has run with no tick.
#[derive(Clone, Copy)]
pub(crate) struct Silence(Duration);

impl Probe for SchedulerProbe {
    const NAME: &'static str = "scheduler";
    /// `None` if this process need write no tick file. It may be older, or use an outside scheduler.
    type Reading = Option<Result<Ticks, Silence>>;

    fn new(setup: &Setup) -> Self {
        Self {
            tick: Cached::new(setup.home.join("cron/ticker_heartbeat"), load),
            success: Cached::new(setup.home.join("cron/ticker_last_success"), load),
            error: Cached::new(setup.home.join("cron/ticker_last_error"), load_error),
            is_built_in: Cached::new(setup.home.join("config.yaml"), is_built_in),
            tick_age: AgeTracker::default(),
            success_age: AgeTracker::default(),
        }
    }

    fn read(&mut self, setup: &Setup, gateway: &Gateway) -> Self::Reading {
        let started_at = gateway.started_at.unwrap_or_default();
        let Some(TickFile { at: tick, .. }) =
            self.tick.get().ok().filter(|it| it.written >= started_at).copied()
        else {
            let is_expected = setup.served_by.is_none()
                && gateway.is_at_least(OLDEST_WITH_RECORDS)
                && matches!(self.is_built_in.get(), Ok(true) | Err(ReadError::Missing));
            return gateway
                .started_at
                .filter(|_| is_expected)
                .map(|at| Err(Silence(clock::age(at))));
        };
        let success = self
            .success
            .get()
            .ok()
            .map(|it| if it.written >= started_at { it.at } else { started_at })
            // A scheduler that has never had a success has written no such file.
            .or(gateway
                .started_at
                .filter(|_| gateway.is_at_least(OLDEST_WITH_RECORDS) && setup.served_by.is_none()));
        Some(Ok(Ticks {
            any: self.tick_age.age(tick, || clock::age(tick)),
            successful: success.map(|at| self.success_age.age(at, || clock::age(at))),
            error: self.error.get().ok().cloned(),
        }))
    }
}

impl CheckProbe for SchedulerProbe {
    fn report(reading: Self::Reading, draft: &mut Draft<'_>) {
        let Some(ticks) = reading else { return };
        let is_stale = |age| draft.staleness.is_stale(age, draft.options.scheduler_stale_after);
        let finding = match ticks {
            _ if draft.process != ProcessState::Alive => Check::noted(Detail::NotRunning).into(),
            Err(Silence(length)) if is_stale(length) => {
                Finding::not_understood("this process has not written cron/ticker_heartbeat")
            }
            Err(_) => Check::noted(Detail::Starting).into(),
            Ok(ticks) if is_stale(ticks.any) => Check::degraded(Detail::SchedulerStalled).into(),
            Ok(ticks) if ticks.successful.is_some_and(is_stale) => {
                draft.quote(Self::NAME, ticks.error);
                Check::degraded(Detail::SchedulerFailing).into()
            }
            Ok(_) => Finding::from(Check::ok()),
        };
        draft.checks.scheduler = Some(finding.check);
        draft.note_cause(Self::NAME, finding.cause);
    }
}

/// The first line is a time.
fn load_error(path: &Path) -> Result<String, ReadError> {
    let text = files::read_text(path, 64 * 1024)?;
    Ok(text.split_once('\n').map_or("", |(_, error)| error).into())
}

fn is_built_in(config: &Path) -> Result<bool, ReadError> {
    let config = yaml::load(config)?.unwrap_or(Node::Empty);
    let provider = config.get(&["cron", "provider"]).and_then(Node::scalar).unwrap_or_default();
    Ok(["", "builtin", "in-process", "inprocess"].contains(&provider.trim()))
}

fn load(path: &Path) -> Result<TickFile, ReadError> {
    let (bytes, metadata) = files::read_with_metadata(path, 4096)?;
    let written = clock::modified(&metadata);
    let at = files::text(&bytes)
        .split_whitespace()
        .next()
        .and_then(|it| clock::from_epoch(it.parse().ok()?));
    Ok(TickFile { at: at.unwrap_or(written), written })
}
