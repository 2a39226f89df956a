//! The ledger that the probes of one home write to, and each database's way into it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use readiness_api::{Check, Detail, UsageDay};

use super::ledger::Place;
use super::{DAY, Ledger, millis_now};
use crate::probe::database::DatabaseWatch;
use crate::probe::database::session::Session;
use crate::probe::{Finding, Setup};

/// How many more times a single look opens a database that it has not read to the end.
const CATCH_UPS: usize = 6;

/// A ledger that is being kept up. A clone shares it. No I/O is done while it is locked.
#[derive(Clone, Debug, Default)]
pub struct Meter(Arc<Mutex<State>>);

#[derive(Debug, Default)]
pub(super) struct State {
    pub(super) ledger: Ledger,
    /// How the last reading went, for each database that is watched.
    pub(super) readings: BTreeMap<String, Finding>,
    revision: u64,
}

impl Meter {
    /// Carries this ledger on.
    pub fn new(ledger: Ledger) -> Self {
        Self(Arc::new(Mutex::new(State { ledger, ..State::default() })))
    }

    /// A copy of the ledger as it is now.
    pub fn ledger(&self) -> Ledger {
        self.lock().ledger.clone()
    }

    /// As [`Ledger::days`].
    pub fn days(&self) -> Vec<UsageDay> {
        self.lock().ledger.days()
    }

    /// Begins at 0, and grows whenever the ledger changes.
    pub fn revision(&self) -> u64 {
        self.lock().revision
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One reading of one database. None of it counts unless it succeeds.
pub(crate) struct Reading {
    pub(crate) place: Place,
    /// Only what this reading has found.
    pub(crate) found: Ledger,
    pub(crate) now: i64,
    /// There is more than one reading has time for.
    pub(crate) has_more: bool,
}

/// Reads one database into the meter, in the sessions that its [`DatabaseWatch`] opens.
pub(crate) struct UsageWatch {
    meter: Meter,
    name: String,
    outcome: Finding,
    once: bool,
}

impl UsageWatch {
    pub(crate) fn new(setup: &Setup, name: &str) -> Self {
        Self {
            meter: setup.meter.clone(),
            name: name.into(),
            outcome: unchecked(),
            once: setup.once,
        }
    }

    pub(crate) fn update(
        &mut self,
        session: &Session,
        read: impl FnOnce(&Session, &mut Reading) -> Result<(), Finding>,
    ) {
        let place = self.meter.lock().ledger.places.get(&self.name).cloned().unwrap_or_default();
        let mut reading =
            Reading { place, found: Ledger::default(), now: millis_now(), has_more: false };
        if let Err(finding) = read(session, &mut reading) {
            // A busy machine can make a reading run out of time. The next takes up all that it missed.
            let is_slow = finding.check.detail == Some(Detail::ProbeStuck);
            self.outcome = if is_slow && self.outcome.check.is_ok() {
                Check::noted(Detail::NotChecked).into()
            } else {
                finding
            };
            return;
        }
        let Reading { mut place, found, now, has_more } = reading;
        self.outcome = match place.misread_at {
            _ if has_more => unchecked(),
            Some(at) if at > now - DAY => Finding::not_understood(format_args!(
                "{}: a message or its usage has another form",
                self.name
            )),
            _ => Check::ok().into(),
        };
        place.conversations.trim(now);
        let mut state = self.meter.lock();
        if state.ledger.places.get(&self.name) != Some(&place) {
            state.ledger.places.insert(self.name.clone(), place);
            state.ledger.absorb(found, now);
            state.revision += 1;
        }
    }

    /// Whether another reading is wanted although the database has not changed.
    pub(crate) fn is_behind(&self) -> bool {
        matches!(self.outcome.check.detail, Some(Detail::NotChecked | Detail::ProbeStuck))
    }

    /// Ends a round, in which the check of the database has given this verdict.
    pub(crate) fn finish(
        &mut self,
        setup: &Setup,
        database: &mut DatabaseWatch,
        verdict: &Finding,
        read: impl Fn(&Session, &mut Reading) -> Result<(), Finding>,
    ) {
        for _ in (0..CATCH_UPS).filter(|_| setup.once) {
            if self.is_behind() {
                database.query(setup, |session| self.update(session, &read));
            }
        }
        let outcome = match verdict.check.detail {
            _ if database.is_readable() => self.outcome.clone(),
            Some(Detail::NotInitialized) => verdict.clone(),
            // `state_db` tells of that.
            _ => Check::noted(Detail::NotChecked).into(),
        };
        if self.is_behind() && database.is_readable() {
            database.read_again();
        }
        self.meter.lock().readings.insert(self.name.clone(), outcome);
    }
}

impl Drop for UsageWatch {
    fn drop(&mut self) {
        // The probes of a single look end before its report is made.
        if !self.once {
            self.meter.lock().readings.remove(&self.name);
        }
    }
}

fn unchecked() -> Finding {
    Check::degraded(Detail::NotChecked).into()
}
