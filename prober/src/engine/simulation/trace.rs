//! What happened in one scenario: in words when it is replayed, and always as a set of things reached.

use std::collections::BTreeSet;

use super::scenario::{Fault, Seconds};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reached {
    Fault(Fault),
    /// One of [`OUTCOMES`].
    Outcome(&'static str),
}

/// Words of the policy's log that the seeds must reach, one for each way that a story can go.
pub(super) const OUTCOMES: &[&str] = &[
    "graceful restart: worked",
    "fresh start: worked",
    "not healthy within",
    "the new process died",
    "the old process was still there",
    "the prober was interrupted",
    "called off",
    "restarting: it was failing on and off",
    "restarting: it was degraded (platforms",
    "restarting: it was degraded (a port",
    "restarting: it was degraded (turns",
    "with `prober stop`",
    "is stopped for a restore",
    "through its supervisor",
    "its supervisor cannot be asked",
    "was started on request",
    "after up to",
    "after at least",
    "the planned restart is complete",
    "planned restart did not finish",
    "was restarted by something else",
    "was restarted on request",
    "was not restarted",
    "was started after the host rebooted",
    "is left stopped",
    "restarting it failed",
    "crash loop,",
    "crash loop is over",
    "is running again",
    "a restart would fail",
    "cannot restart it",
    "it may still be running",
    "too recent for another",
    "the prober is paused",
    "it has not become healthy",
    "notice: is still",
    "notice: is back online",
    "no longer has this trouble: error burst",
    "muted:",
    "restarts could not be counted",
    "a request is postponed",
];

#[derive(Default)]
pub(super) struct Trace {
    /// Kept only in a replay.
    pub lines: Option<Vec<String>>,
    pub reached: BTreeSet<Reached>,
    /// Searching the log is slow, so only some seeds do it.
    pub seeks_outcomes: bool,
}

impl Trace {
    pub(super) fn note(&mut self, now: Seconds, line: impl FnOnce() -> String) {
        if let Some(lines) = &mut self.lines {
            lines.push(format!("{now:>6} s  {}", line()));
        }
    }

    pub(super) fn reach(&mut self, reached: Reached) {
        self.reached.insert(reached);
    }

    pub(super) fn log(&mut self, now: Seconds, line: &str) {
        self.note(now, || format!("    {line}"));
        if self.seeks_outcomes {
            let found = OUTCOMES.iter().filter(|words| line.contains(**words));
            self.reached.extend(found.map(|words| Reached::Outcome(words)));
        }
    }
}
