//! What a probe is, and the probes that every kind of gateway shares. Each reads one subject, and keeps what it needs to make the next reading cheap.

pub(crate) mod abilities;
pub(crate) mod api;
pub(crate) mod database;
pub(crate) mod disk;
pub(crate) mod profiles;
pub(crate) mod resources;
pub(crate) mod work;

use std::fmt::Display;

use readiness_api::{Check, Detail};

use crate::draft::Draft;
use crate::files::ReadError;
use crate::presence::{Finder, Gateway};
use crate::usage::Meter;
use crate::{Home, Options};

/// What every probe is made from.
#[derive(Clone, Debug)]
pub(crate) struct Setup {
    pub(crate) home: Home,
    pub(crate) options: Options,
    /// There will be one reading, so it cannot wait for a later one, and does no slow work.
    pub(crate) once: bool,
    /// The gateway's own home, if `home` is another profile's.
    pub(crate) served_by: Option<Home>,
    /// Where the probes of all its profiles count their usage.
    pub(crate) meter: Meter,
}

impl Setup {
    pub(crate) fn new(home: Home, options: Options, once: bool) -> Self {
        Self { home, options, once, served_by: None, meter: Meter::default() }
    }
}

/// One subject. A reading may block or panic: that costs its own checks and nothing else.
pub(crate) trait Probe: 'static {
    const NAME: &'static str;
    type Reading: Clone + Send + 'static;

    fn new(setup: &Setup) -> Self;

    fn read(&mut self, setup: &Setup, gateway: &Gateway) -> Self::Reading;

    /// Slow work, done after a reading has been handed over.
    fn after_reading(&mut self, _setup: &Setup) {}
}

/// A probe that makes the check whose wire name is [`Probe::NAME`].
pub(crate) trait CheckProbe: Probe {
    /// Puts a reading into the report. This runs on the sampler's thread, so it must not block or panic.
    fn report(reading: Self::Reading, draft: &mut Draft<'_>);

    /// Stands in for [`report`](Self::report) when the probe is stuck, has panicked or has not answered yet.
    fn report_fault(fault: Detail, draft: &mut Draft<'_>) {
        if let Some(check) = draft.checks.entry(Self::NAME) {
            *check = Check::degraded(fault);
        }
    }
}

/// Makes one reading, for what it leaves in the meter.
pub(crate) fn read_once<P: Probe>(setup: &Setup, gateway: &Gateway) {
    P::new(setup).read(setup, gateway);
}

/// A verdict for the report, and its cause for the log alone.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Finding {
    pub(crate) check: Check,
    pub(crate) cause: Option<String>,
}

impl Finding {
    pub(crate) fn degraded(detail: Detail, cause: impl Display) -> Self {
        Self { check: Check::degraded(detail), cause: Some(cause.to_string()) }
    }

    /// For a record that this version should have, and that is missing or has another form. `cause` names it.
    pub(crate) fn not_understood(cause: impl Display) -> Self {
        Self::degraded(Detail::NotUnderstood, cause)
    }

    /// For a file that is there and gave no content.
    pub(crate) fn unread(name: &str, error: &ReadError) -> Self {
        let is_odd = matches!(error, ReadError::NotAFile);
        let detail = if is_odd { Detail::NotAFile } else { Detail::Unreadable };
        Self::degraded(detail, format_args!("{name} {error}"))
    }
}

impl From<Check> for Finding {
    fn from(check: Check) -> Self {
        Self { check, cause: None }
    }
}

/// The probe of the process, which every other probe is told the reading of.
pub(crate) struct ProcessProbe(Box<dyn Finder>);

impl Probe for ProcessProbe {
    const NAME: &'static str = "process";
    type Reading = std::sync::Arc<Gateway>;

    fn new(setup: &Setup) -> Self {
        Self((setup.home.kind().definition().finder)(&setup.home))
    }

    fn read(&mut self, _: &Setup, _: &Gateway) -> Self::Reading {
        self.0.find().into()
    }
}
