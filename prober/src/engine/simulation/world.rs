//! The ground truth: a host, its clocks and one gateway, moved on from event to event.

use fastrand::Rng;
use jiff::Timestamp;
use prober_policy::{Now, Outcome, Request, RestoreStage, Start, StopOrder};

use super::scenario::{FAULTS, Fault, Injection, Scenario, Seconds};
use super::trace::{Reached, Trace};

const EPOCH: i64 = 1_800_000_000;
/// The host has been up for a day when a scenario begins.
const FIRST_UPTIME: Seconds = 86_400;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Starting,
    Up,
    Hung,
    Draining,
    Dead,
    /// All three leave the same record.
    Stopped(StoppedBy),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StoppedBy {
    Operator,
    Job,
    Prober,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Process {
    pub id: u32,
    pub phase: Phase,
    pub born: Seconds,
    /// When it first failed a check, or would have.
    pub unwell_since: Option<Seconds>,
}

impl Process {
    pub(super) fn is_alive(&self) -> bool {
        !matches!(self.phase, Phase::Dead | Phase::Stopped(_))
    }
}

/// A flag or a marker.
#[derive(Clone, Copy, Debug)]
pub(super) struct Announcement {
    pub at: Seconds,
    pub process: u32,
}

#[derive(Clone, Debug)]
pub(super) enum Change {
    /// To the process with this id, if it is still alive.
    Become(u32, Phase),
    Launch,
    CommandEnds(Outcome),
    FaultEnds(Fault),
}

pub(super) struct World<'a> {
    pub scenario: &'a Scenario,
    pub rng: Rng,
    pub trace: Trace,
    pub now: Seconds,
    pub process: Process,
    pub starts: Vec<Start>,
    pub flag: Option<Announcement>,
    pub marker: Option<Announcement>,
    /// A process that someone else has started is loading until then.
    pub newcomer_until: Seconds,
    pub requests: Vec<Request>,
    /// A `prober stop`, and the process that it was for.
    pub stop_order: Option<(StopOrder, u32)>,
    /// This process had crashed before it was stopped, so it has recorded no stop.
    pub crashed_before_stop: Option<u32>,
    pub restore: Option<RestoreStage>,
    /// When it ceased to be up, and when it was up again, oldest first.
    pub outages: Vec<(Seconds, Option<Seconds>)>,
    /// The last probe found it failing though it was up.
    pub has_faltered: bool,
    /// How the prober's last command ended, until that is collected.
    pub command_outcome: Option<Outcome>,
    /// Counts the hosts that the prober has run on. Each has been up for a day longer than the last.
    pub node: u32,
    pub boots: u32,
    pub booted_at: Seconds,
    pub slept: Seconds,
    /// How far the wall clock has moved by steps and suspends.
    pub skew: i64,
    pub state_lost: bool,
    /// The heartbeat looks old, as it does just after a suspend.
    pub just_woke: bool,
    pub probes: u64,
    pub probed_at: Seconds,
    /// The last probe that found it up, and whose result was saved.
    pub seen_up_at: Seconds,
    /// Consecutive probes that found it up.
    pub good_probes: u32,
    /// When each fault began and when it ends.
    spans: [(Seconds, Seconds); FAULTS.len()],
    injections: &'a [Injection],
    /// Latest first.
    agenda: Vec<(Seconds, Change)>,
}

impl<'a> World<'a> {
    pub(super) fn new(scenario: &'a Scenario, rng: Rng, trace: Trace) -> Self {
        let first = Timestamp::from_second(EPOCH - FIRST_UPTIME as i64).unwrap();
        Self {
            scenario,
            rng,
            trace,
            now: 0,
            process: Process { id: 0, phase: Phase::Up, born: 0, unwell_since: None },
            starts: vec![Start { at: first, planned: false }],
            flag: None,
            marker: None,
            newcomer_until: 0,
            requests: Vec::new(),
            stop_order: None,
            crashed_before_stop: None,
            restore: None,
            outages: Vec::new(),
            has_faltered: false,
            command_outcome: None,
            node: 0,
            boots: 0,
            booted_at: 0,
            slept: 0,
            skew: 0,
            state_lost: false,
            just_woke: false,
            probes: 0,
            probed_at: 0,
            seen_up_at: 0,
            good_probes: 0,
            spans: [(0, 0); FAULTS.len()],
            injections: &scenario.injections,
            agenda: Vec::new(),
        }
    }

    pub(super) fn clocks(&self) -> Now {
        let awake = self.now - self.booted_at
            + FIRST_UPTIME * u64::from(self.node + u32::from(self.boots == 0));
        Now {
            wall: self.wall(),
            boot: (self.boots + (self.node << 16)).to_string(),
            awake_ms: awake * 1000,
            uptime_ms: (awake + self.slept) * 1000,
        }
    }

    pub(super) fn wall(&self) -> Timestamp {
        Timestamp::from_second(EPOCH + self.now as i64 + self.skew).unwrap()
    }

    pub(super) fn has(&self, fault: Fault) -> bool {
        self.now < self.spans[fault as usize].1
    }

    /// For how long the present process has had this fault.
    pub(super) fn has_had(&self, fault: Fault) -> Option<Seconds> {
        self.has(fault).then(|| self.now - self.spans[fault as usize].0.max(self.process.born))
    }

    /// Whether the process that `prober stop` stopped is still the last.
    pub(super) fn is_ordered_to_stop(&self) -> bool {
        self.stop_order.as_ref().is_some_and(|(_, id)| *id == self.process.id)
    }

    pub(super) fn left_of(&self, fault: Fault) -> Seconds {
        self.spans[fault as usize].1.saturating_sub(self.now)
    }

    pub(super) fn is_healthy(&self) -> bool {
        self.process.phase == Phase::Up && !self.has(Fault::Flapping)
    }

    pub(super) fn has_newcomer(&self) -> bool {
        self.now < self.newcomer_until && !self.process.is_alive()
    }

    pub(super) fn begin(&mut self, fault: Fault, lasts: Seconds) {
        // A gap between two probes is none, for all that anyone can tell.
        let (began, ended) = self.spans[fault as usize];
        let looked_at = if matches!(fault, Fault::StuckPlatform | Fault::StuckTurn) {
            self.seen_up_at
        } else {
            self.probed_at
        };
        let since = if ended > looked_at { began } else { self.now };
        self.spans[fault as usize] = (since, self.now + lasts);
        self.schedule(lasts, Change::FaultEnds(fault));
    }

    pub(super) fn end(&mut self, fault: Fault) {
        if self.has(fault) {
            self.spans[fault as usize].1 = self.now;
            self.after_fault(fault);
        }
    }

    pub(super) fn schedule(&mut self, after: Seconds, change: Change) {
        let at = self.now + after;
        self.agenda.insert(self.agenda.partition_point(|(other, _)| *other > at), (at, change));
    }

    pub(super) fn cancel(&mut self, unwanted: fn(&Change) -> bool) {
        self.agenda.retain(|(_, change)| !unwanted(change));
    }

    /// Lets `span` pass, or less if `until_exit` and the process ends.
    pub(super) fn advance(&mut self, span: Seconds, until_exit: bool) {
        let (end, watched) = (self.now + span, until_exit && self.process.is_alive());
        while !watched || self.process.is_alive() {
            let change_at = self.agenda.last().map_or(Seconds::MAX, |(at, _)| *at);
            let fault_at = self.injections.last().map_or(Seconds::MAX, |next| next.at);
            self.now = self.now.max(end.min(change_at).min(fault_at));
            if change_at <= self.now.min(fault_at) {
                let (_, change) = self.agenda.pop().unwrap();
                self.apply(change);
            } else if fault_at <= self.now {
                let (next, rest) = self.injections.split_last().unwrap();
                self.injections = rest;
                if self.inject(next.fault, next.lasts) {
                    self.trace.reach(Reached::Fault(next.fault));
                    self.trace
                        .note(self.now, || format!("FAULT {:?} for {} s", next.fault, next.lasts));
                }
            } else {
                return;
            }
        }
    }

    fn apply(&mut self, change: Change) {
        match change {
            Change::Become(_, Phase::Up) if self.process.phase != Phase::Starting => {}
            Change::Become(id, phase) if id == self.process.id && self.process.is_alive() => {
                self.turn(phase)
            }
            // A gateway refuses to start beside another.
            Change::Launch if !self.process.is_alive() => self.launch(),
            Change::CommandEnds(outcome) => self.command_outcome = Some(outcome),
            Change::FaultEnds(fault) if self.spans[fault as usize].1 <= self.now => {
                self.after_fault(fault)
            }
            _ => {}
        }
    }

    pub(super) fn turn(&mut self, phase: Phase) {
        self.process.phase = phase;
        match (self.outages.last_mut().filter(|(_, end)| end.is_none()), phase) {
            (Some((_, end)), Phase::Up) => *end = Some(self.now),
            (None, Phase::Up) | (Some(_), _) => {}
            (None, _) => self.outages.push((self.now, None)),
        }
        self.trace.note(self.now, || format!("process {} is {phase:?}", self.process.id));
        if matches!(phase, Phase::Hung | Phase::Draining) {
            self.process.unwell_since.get_or_insert(self.now);
        }
        if phase == Phase::Dead && self.scenario.supervised && !self.has(Fault::SupervisorGivesUp) {
            self.schedule(5, Change::Launch);
        } else if phase == Phase::Dead && self.has(Fault::Rival) {
            let after = self.rng.u64(1..40);
            self.schedule(after, Change::Launch);
        }
    }

    fn launch(&mut self) {
        let (id, planned) = (self.process.id + 1, self.process.phase != Phase::Dead);
        self.starts.push(Start { at: self.wall(), planned });
        // Hermes's own record is bounded too.
        self.starts.drain(..self.starts.len().saturating_sub(40));
        self.process = Process { id, phase: Phase::Starting, born: self.now, unwell_since: None };
        self.turn(Phase::Starting);
        self.end(Fault::Flapping);
        for mendable in [Fault::StuckPlatform, Fault::StuckTurn, Fault::ClosedPort] {
            if self.rng.bool() {
                self.end(mendable);
            }
        }
        let grace = self.scenario.grace();
        let ready = self.rng.u64(if self.has(Fault::SlowStart) { grace / 2..grace } else { 2..8 });
        if self.has(Fault::BrokenConfig) {
            self.schedule(20, Change::Become(id, Phase::Dead));
        } else if !self.has(Fault::HungStart) {
            self.schedule(ready, Change::Become(id, Phase::Up));
        }
        if self.has(Fault::CrashLoop) {
            let life = self.rng.u64(1..400);
            self.schedule(life, Change::Become(id, Phase::Dead));
        }
    }
}
