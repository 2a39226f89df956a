//! The report that is being put together, as each probe sees it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

pub use readiness_api::internal::Cause;
use readiness_api::{Checks, ProcessState};

use crate::Options;
use crate::probe::profiles;

/// The checks so far, and what is already known about the gateway's process.
pub(crate) struct Draft<'a> {
    pub(crate) checks: &'a mut Checks,
    pub(crate) options: &'a Options,
    /// The final verdict on the process, which includes hangs.
    pub(crate) process: ProcessState,
    pub(crate) staleness: Staleness,
    /// Whether the process has logged the end of its shutdown.
    pub(crate) has_shut_down: bool,
    /// The turns in hand, where only a probe can count them.
    pub(crate) active_agents: Option<u64>,
    pub(crate) causes: Vec<Cause>,
    /// The checks of each other profile, by its name.
    pub(crate) profiles: BTreeMap<String, Checks>,
}

impl Draft<'_> {
    /// Has `report` write into the checks of another profile.
    pub(crate) fn in_profile(&mut self, name: String, report: impl FnOnce(&mut Draft<'_>)) {
        let checks = self.profiles.entry(name.clone()).or_insert_with(profiles::no_checks);
        let (causes, profiles) = Default::default();
        let mut draft = Draft { checks, causes, profiles, ..*self };
        report(&mut draft);
        let named = |cause| Cause { profile: Some(name.clone()), ..cause };
        self.causes.extend(draft.causes.into_iter().map(named));
    }

    /// A cause in our own words. It is logged once, when the check becomes degraded, and a page has it.
    pub(crate) fn note_cause(&mut self, check: &str, cause: Option<String>) {
        self.causes.extend(cause.map(|text| Cause::own(check, text)));
    }

    /// A cause in the gateway's words, which only a page has.
    pub(crate) fn quote(&mut self, check: &str, words: Option<String>) {
        self.causes.extend(words.map(|text| Cause::quote(check, text)));
    }
}

/// Judges the age of a file that the gateway rewrites regularly, such as its heartbeat.
#[derive(Clone, Copy, Default)]
pub(crate) struct Staleness {
    /// When a full disk or a suspension last kept the gateway from writing.
    last_unable_to_write: Option<Instant>,
}

impl Staleness {
    pub(crate) fn note_unable_to_write(&mut self) {
        self.last_unable_to_write = Some(Instant::now());
    }

    /// A file is stale only if the gateway has been able to write it for the whole of `limit`.
    pub(crate) fn is_stale(self, age: Duration, limit: Duration) -> bool {
        age >= limit && self.last_unable_to_write.is_none_or(|at| at.elapsed() >= limit)
    }
}
