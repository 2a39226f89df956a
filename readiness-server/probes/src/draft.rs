//! The report that is being put together, as each probe sees it.

use std::time::{Duration, Instant};

use readiness_api::{Checks, ProcessState};

use crate::Options;

/// For the log: why a check, given by its name, is degraded.
pub(crate) type Causes = Vec<(&'static str, String)>;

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
    pub(crate) causes: Causes,
}

impl Draft<'_> {
    /// The cause is logged once, when the check becomes degraded. It never reaches a client.
    pub(crate) fn note_cause(&mut self, check: &'static str, cause: Option<String>) {
        self.causes.extend(cause.map(|cause| (check, cause)));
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
