//! What each fault does to the world when it begins, and when it ends.

use std::time::Duration;

use prober_policy::{Request, RestoreStage, StopOrder, StopStep, Stopping};

use super::scenario::{Fault, Seconds, Visibility};
use super::world::{Announcement, Change, Phase, StoppedBy, World};
use crate::target::Depth;

impl World<'_> {
    /// Returns false if the fault cannot befall this target as it is now.
    pub(super) fn inject(&mut self, fault: Fault, lasts: Seconds) -> bool {
        use Fault::*;
        let (visibility, alive) = (self.scenario.visibility, self.process.is_alive());
        let (local, up) = (visibility == Visibility::Local, self.process.phase == Phase::Up);
        // One job at a time: the last has been seen to end.
        let settled = up && self.good_probes > 1 && !self.has(Maintenance);
        let here = Some(Announcement { at: self.now, process: self.process.id });
        match fault {
            Crash | CrashLoop if alive => self.turn(Phase::Dead),
            StartByHand if local && settled && !self.scenario.supervised => {
                self.turn(Phase::Dead);
                let loads_for = self.rng.u64(2..40);
                self.newcomer_until = self.now + loads_for;
                // One in four fails before it has recorded anything.
                if self.rng.u8(..4) > 0 {
                    self.schedule(loads_for, Change::Launch);
                }
            }
            Hang if up => self.turn(Phase::Hung),
            HungDrain if up => self.turn(Phase::Draining),
            Flapping if up => drop(self.process.unwell_since.get_or_insert(self.now)),
            DeliberateStop if alive && (local || self.scenario.supervised) => {
                self.cancel(|change| matches!(change, Change::Launch));
                self.turn(Phase::Stopped(StoppedBy::Operator));
            }
            OrderedStop
                if !self.has(Unkillable) && self.restore.is_none() && self.stop_on_order() => {}
            Restore | StuckRestore
                if local && settled && self.stop_order.is_none() && !self.has(StuckRestore) =>
            {
                self.good_probes = 0;
                self.turn(Phase::Stopped(StoppedBy::Prober));
                self.restore = Some(RestoreStage::Blocked("no room".into()));
                if fault == Restore {
                    self.after_fault(StuckRestore);
                }
            }
            SupervisorGivesUp | SilentSupervisor if !self.scenario.supervised => return false,
            FailedJob | SecondFailedJob | DeadPlatform | StuckTurn
                if visibility == Visibility::Nameless =>
            {
                return false;
            }
            PlannedRestart | FailedPlan if local && settled => {
                self.flag = here;
                self.restart_by_job(fault == PlannedRestart);
            }
            StuckFlag | NaggingFlag if local => self.flag = here,
            Takeover if local && settled => {
                self.marker = here;
                self.restart_by_job(true);
            }
            Maintenance if !self.has(Maintenance) => {
                if settled {
                    let comes_back = self.scenario.harmless || self.rng.bool();
                    self.restart_by_job(comes_back);
                }
                self.begin(fault, lasts.clamp(30, 1800));
                return true;
            }
            Reset => self.ask(Request::Reset),
            AskedRestart | ForcedRestart => {
                self.ask(Request::Restart { force: fault == ForcedRestart })
            }
            ClockStep => self.skew += self.rng.i64(-100_000..100_000),
            Suspend => {
                let span = self.rng.u64(60..100_000);
                (self.slept, self.skew) = (self.slept + span, self.skew + span as i64);
                self.just_woke = true;
            }
            Reboot => self.reboot(),
            LostState => self.state_lost = true,
            NodeMove if local => return false,
            StuckPlatform | ClosedPort if visibility == Visibility::Nameless => return false,
            Crash | CrashLoop | Hang | HungDrain | Flapping | DeliberateStop | PlannedRestart
            | FailedPlan | StuckFlag | NaggingFlag | Takeover | Maintenance | StartByHand
            | OrderedStop | Restore | StuckRestore => {
                return false;
            }
            // The rest show when the prober probes or acts.
            _ => {}
        }
        self.begin(fault, lasts);
        true
    }

    pub(super) fn after_fault(&mut self, fault: Fault) {
        match (fault, self.process.phase) {
            (Fault::Hang, Phase::Hung) => self.turn(Phase::Up),
            (Fault::DeliberateStop | Fault::OrderedStop, Phase::Stopped(StoppedBy::Operator)) => {
                self.schedule(0, Change::Launch)
            }
            (Fault::StuckRestore, _) => {
                self.restore = Some(RestoreStage::AwaitsStart);
                // The restore may be cut off before it has asked.
                if self.rng.bool() {
                    self.ask(Request::Restart { force: false });
                }
            }
            (Fault::Maintenance, _) => self.ask(Request::Verify),
            _ => {}
        }
    }

    pub(super) fn ask(&mut self, request: Request) {
        // As `prober restart` does, unless it refuses.
        if let Request::Restart { force } = request
            && self.stop_order.is_some()
        {
            if self.look(Depth::Thorough).seen().refusal(force).is_some() {
                return;
            }
            self.stop_order = None;
            // Only the order had made a stop of its crash. A supervisor remembers the stop by itself.
            if self.crashed_before_stop == Some(self.process.id) && !self.scenario.supervised {
                self.turn(Phase::Dead);
            }
        }
        if !self.requests.contains(&request) {
            self.requests.push(request);
        }
    }

    /// Takes the policy's steps of `prober stop`, which take no time here. Returns whether it is stopped.
    fn stop_on_order(&mut self) -> bool {
        let under_way = StopOrder { is_under_way: true, ..StopOrder::default() };
        let earlier = self.stop_order.replace((under_way, self.process.id));
        self.requests.retain(|it| !matches!(it, Request::Restart { .. }));
        let mut stopping = Stopping::default();
        for taken in (0..).map(Duration::from_secs) {
            let probe = self.look(Depth::Thorough);
            match stopping.next(&probe.seen(), false, taken, Duration::ZERO) {
                StopStep::Ask if self.scenario.can_stop() => self.halt(),
                StopStep::Wait | StopStep::End(_) => {}
                StopStep::Done(order) if !self.process.is_alive() => {
                    self.halt();
                    self.stop_order = Some((order, self.process.id));
                    return true;
                }
                StopStep::Ask | StopStep::Done(_) | StopStep::Fail(_) => break,
            }
        }
        self.stop_order = earlier;
        false
    }

    fn halt(&mut self) {
        self.cancel(|change| matches!(change, Change::Launch));
        self.newcomer_until = 0;
        if self.process.phase == Phase::Dead {
            self.crashed_before_stop = Some(self.process.id);
        }
        self.turn(Phase::Stopped(StoppedBy::Operator));
    }

    /// Between two runs.
    pub(super) fn move_prober(&mut self) {
        self.node += u32::from(self.has(Fault::NodeMove));
    }

    fn restart_by_job(&mut self, comes_back: bool) {
        self.good_probes = 0;
        self.turn(Phase::Stopped(StoppedBy::Job));
        if comes_back {
            self.schedule(2, Change::Launch);
        }
    }

    fn reboot(&mut self) {
        self.cancel(|change| !matches!(change, Change::FaultEnds(_)));
        self.end(Fault::Maintenance);
        self.newcomer_until = 0;
        self.now += self.rng.u64(20..2000);
        (self.boots, self.node, self.booted_at, self.slept) = (self.boots + 1, 0, self.now, 0);
        if !matches!(self.process.phase, Phase::Stopped(_)) {
            self.turn(Phase::Dead);
        }
    }
}
