//! Recent lines of `logs/errors.log`, counted by kind.

pub(super) mod lines;
mod recovery;

use std::time::Duration;

use jiff::Timestamp;
use readiness_api::{Check, Detail, ErrorLogCheck, ProcessState};

use self::lines::{Event, FILE};
use self::recovery::Recovery;
use super::OLDEST_WITH_RECORDS;
use crate::cached::Cached;
use crate::draft::Draft;
use crate::files::ReadError;
use crate::hermes::layout::ROTATED_ERROR_LOG;
use crate::log_line::Tail;
use crate::presence::Gateway;
use crate::probe::{CheckProbe, Finding, Probe, Setup};

/// Hermes rotates the log at 2 MiB.
const OVERSIZED_BYTES: u64 = 64 << 20;
/// A line from further ahead was written before the clock was set back.
const FUTURE_SLACK: Duration = Duration::from_secs(60);

pub(crate) struct ErrorLogProbe {
    current: Cached<Tail<Event>>,
    rotated: Cached<Tail<Event>>,
    recovery: Recovery,
}

#[derive(Clone, Default)]
pub(crate) struct ErrorLogReading {
    log: ErrorLogCheck,
    cause: Option<String>,
    quote: Option<String>,
}

impl Probe for ErrorLogProbe {
    const NAME: &'static str = "error_log";
    type Reading = ErrorLogReading;

    fn new(setup: &Setup) -> Self {
        Self {
            current: Cached::new(setup.home.join(FILE), lines::load),
            rotated: Cached::new(setup.home.join(ROTATED_ERROR_LOG), lines::load),
            recovery: Recovery::default(),
        }
    }

    fn read(&mut self, setup: &Setup, gateway: &Gateway) -> ErrorLogReading {
        let window = setup.options.error_window;
        let mut log = ErrorLogCheck::default();
        log.window_seconds = Some(window.as_secs());
        let current = match entries(self.current.get(), setup, gateway) {
            Ok(entries) => entries,
            Err(Finding { check, cause }) => {
                log.check = check;
                return ErrorLogReading { log, cause, quote: None };
            }
        };
        // A restart is how most of these faults are mended, so an earlier process's lines are over.
        let now = Timestamp::now();
        let lifetime = gateway.started_at.unwrap_or_default()..now + FUTURE_SLACK;
        let events = self.rotated.get().into_iter().flat_map(|it| &it.entries).chain(current);
        let events = events.filter(|(at, _)| lifetime.contains(at));
        let from = now.checked_sub(window).unwrap_or_default();
        let recent = events.clone().filter(|(at, _)| *at >= from).map(|(_, event)| event);
        let count = |kind| Some(recent.clone().filter(|it| it.kind == Some(kind)).count() as u64);
        (log.lost_writes, log.provider) =
            (count(Detail::LostWrites), count(Detail::ProviderErrors));
        log.errors = Some(recent.filter(|event| event.is_error).count() as u64);

        let last = |kind| events.clone().rfind(|(_, event)| event.kind == Some(kind));
        let (lost, refused) = (last(Detail::LostWrites), last(Detail::ProviderErrors));
        let standing = |recovery: &Recovery| {
            // A write that was lost is news even if the next one was saved.
            let lost = lost.filter(|(at, _)| *at >= from || recovery.saved <= Some(*at));
            lost.or(refused.filter(|(at, _)| recovery.answered <= Some(*at)))
                .map(|(_, event)| event)
        };
        if standing(&self.recovery).is_some() {
            self.recovery.update(setup);
        }
        let fault = standing(&self.recovery);
        let is_oversized =
            setup.home.join(FILE).metadata().is_ok_and(|it| it.len() > OVERSIZED_BYTES);
        let detail = fault.and_then(|it| it.kind).or(is_oversized.then_some(Detail::LogOversized));
        log.check = detail.map_or(Check::ok(), Check::degraded);
        ErrorLogReading { log, cause: None, quote: fault.and_then(|it| it.words.clone()) }
    }
}

impl CheckProbe for ErrorLogProbe {
    fn report(reading: ErrorLogReading, draft: &mut Draft<'_>) {
        draft.checks.error_log = Some(reading.log);
        draft.note_cause(Self::NAME, reading.cause);
        draft.quote(Self::NAME, reading.quote);
    }
}

fn entries<'a>(
    read: Result<&'a Tail<Event>, &ReadError>,
    setup: &Setup,
    gateway: &Gateway,
) -> Result<&'a [(Timestamp, Event)], Finding> {
    let is_alive = gateway.presence.state == ProcessState::Alive;
    // A gateway makes its own log as it starts, and a profile's with the first line.
    let is_expected =
        is_alive && setup.served_by.is_none() && gateway.is_at_least(OLDEST_WITH_RECORDS);
    match read {
        Ok(log) if is_alive && gateway.started_at.is_some_and(|at| log.is_foreign_since(at)) => {
            Err(Finding::not_understood(format_args!("the lines of {FILE} have an unknown form")))
        }
        Ok(log) => Ok(&log.entries),
        Err(ReadError::Missing) if is_expected => {
            Err(Finding::not_understood(format_args!("{FILE} is missing")))
        }
        Err(ReadError::Missing) => Ok(&[]),
        Err(error) => Err(Finding::unread(FILE, error)),
    }
}
