//! What the prober can see of the world, which is less than the truth. It is given facts, and judges them itself.

use std::time::Duration;

use jiff::SignedDuration;
use prober_policy::{
    Controls, Facts, Fault as Found, Orders, OtherStarter, Past, PlannedRestart,
    PlannedRestartKind, Reported, Request, RestartCapability, Seen, Stillness, Stretch,
    SupervisorView, UnitState, What,
};
use readiness_api::internal::Cause;
use readiness_api::meaning::{Effect, Wait};
use readiness_api::{Check, CheckName, Detail, GatewayState, PlatformState, Problem, ProcessState};

use super::scenario::{Fault, Visibility};
use super::world::{Announcement, Phase, Process, StoppedBy, World};
use crate::target::{Depth, ProbeResult};

const MARKER_LIFE: u64 = 60;

/// The faults that are paged by themselves, each with the words by which a person knows it in a page.
pub(super) const PAGED: [(Fault, &str); 13] = [
    (Fault::FailedSave, "the prober cannot write"),
    (Fault::BrokenConfig, "invalid config"),
    (Fault::StuckPlatform, "telegram is retrying"),
    (Fault::DeadPlatform, "whatsapp is fatal"),
    (Fault::StuckTurn, "turn stuck"),
    (Fault::FailedJob, "trivia"),
    (Fault::SecondFailedJob, "payroll"),
    (Fault::Hovering, "almost full"),
    (Fault::ClosedPort, "a port is closed"),
    (Fault::DeadSidecar, "the sidecar gives no report"),
    (Fault::StuckRestore, "a restore is unfinished"),
    (Fault::ErrorBurst, "error burst"),
    (Fault::NoView, "out of sight"),
];

impl World<'_> {
    /// A run's probe, with all that the world does when it is probed.
    pub(super) fn probe(&mut self, depth: Depth) -> ProbeResult {
        if self.has(Fault::LateRequest) {
            self.end(Fault::LateRequest);
            self.ask(Request::Restart { force: false });
        }
        if self.has(Fault::NaggingFlag) {
            self.flag = Some(Announcement { at: self.now, process: self.process.id });
        }
        self.probes += 1;
        let is_visible = !self.has(Fault::NoView);
        let stale = is_visible && std::mem::take(&mut self.just_woke) && self.good_probes >= 10;
        if stale {
            self.process.unwell_since.get_or_insert(self.now);
        }
        self.has_faltered = stale || (self.has(Fault::Flapping) && self.probes.is_multiple_of(2));
        if is_visible && self.has(Fault::ClosedPort) && self.probes.is_multiple_of(4) {
            self.ask(Request::RestartFor { fault: closed_port().id });
        }
        let probe = self.look(depth);
        let is_good = is_visible && self.process.phase == Phase::Up && !self.has_faltered;
        (self.good_probes, self.probed_at) =
            (if is_good { self.good_probes + 1 } else { 0 }, self.now);
        if self.stop_order.is_some() || self.restore.is_some() {
            let seen = probe.seen();
            self.stop_order.take_if(|_| seen.ends_stop_order());
            self.restore.take_if(|_| seen.ends_restore());
        }
        probe
    }

    pub(super) fn look(&self, depth: Depth) -> ProbeResult {
        let mut facts = match self.has(Fault::NoView) {
            true => Facts::new(ProcessState::Unknown, "out of sight"),
            false => self.facts(depth),
        };
        facts.orders = self.orders();
        ProbeResult::new(facts)
    }

    pub(super) fn controls(&self) -> Controls {
        let left = |fault| self.has(fault).then(|| Duration::from_secs(self.left_of(fault)));
        let (paused, muted) = (left(Fault::Pause), left(Fault::Mute));
        Controls { paused, muted, requests: self.requests.clone() }
    }

    /// Whether all that a prober could find out shows a crash, and nothing else.
    pub(super) fn is_certainly_dead(&self) -> bool {
        self.scenario.visibility == Visibility::Local
            && self.recorded_phase() == Phase::Dead
            && !self.is_ordered_to_stop()
            && self.plan().is_none()
            && !self.has_newcomer()
            && !self.has(Fault::Doubt)
            && !self.has(Fault::NoView)
    }

    /// Every other process does nothing once it hangs.
    pub(super) fn stillness(&self) -> Option<Stillness> {
        let Process { id, phase, unwell_since, .. } = self.process;
        let since = unwell_since.filter(|_| phase == Phase::Hung && id.is_multiple_of(2))?;
        let lasted = Duration::from_secs(self.now - since);
        Some(Stillness { lasted, is_suspended: id.is_multiple_of(4) })
    }

    /// A rival is the parent of every other process.
    pub(super) fn shows_rival(&self) -> bool {
        self.has(Fault::Rival) && self.process.id.is_multiple_of(2)
    }

    fn recorded_phase(&self) -> Phase {
        if self.crashed_before_stop == Some(self.process.id) {
            Phase::Dead
        } else {
            self.process.phase
        }
    }

    fn orders(&self) -> Orders {
        let maintenance = self.has(Fault::Maintenance).then(|| PlannedRestart {
            id: format!("maintenance {}", self.now + self.left_of(Fault::Maintenance)),
            kind: PlannedRestartKind::Work(Duration::from_hours(1)),
            reason: "maintenance".into(),
            superseded: false,
        });
        let stop = self.stop_order.clone().map(|(order, _)| order);
        Orders { stop, restore: self.restore.clone(), maintenance, ..Orders::default() }
    }

    fn facts(&self, depth: Depth) -> Facts {
        use Visibility::{Local, Nameless, Remote};
        let (visibility, phase) = (self.scenario.visibility, self.recorded_phase());
        let state = match phase {
            Phase::Up | Phase::Draining if !self.has_faltered || phase == Phase::Draining => {
                ProcessState::Alive
            }
            Phase::Starting => ProcessState::Starting,
            Phase::Dead => ProcessState::Dead,
            Phase::Stopped(_) => ProcessState::Stopped,
            _ => ProcessState::Hung,
        };
        let mut facts = match (visibility, state) {
            (Local, _) | (Remote, ProcessState::Alive | ProcessState::Starting) => Facts {
                instance: Some(self.process.id.to_string()),
                ..Facts::of(Seen::Report(self.reported(state).into()))
            },
            (Nameless, ProcessState::Alive) if phase == Phase::Up => Facts::new(state, "up"),
            (Nameless, ProcessState::Dead | ProcessState::Stopped) => {
                Facts::new(ProcessState::Dead, "dead")
            }
            _ => Facts::new(ProcessState::Hung, "not answering"),
        };
        // A process that is gone leaves its port closed.
        facts.gone = Some(!self.process.is_alive());
        facts.busy = self.has(Fault::Busy);
        facts.new_errors = if self.has(Fault::ErrorBurst) { 4 } else { 0 };
        facts.faults = self.other_faults(facts.report().is_some());
        facts.supervisor = self.scenario.supervised.then(|| self.supervisor());
        if visibility == Local {
            facts.starts = Some(self.starts.clone());
            facts.announcement = self.plan();
            facts.stillness = self.stillness();
            facts.has_unknown_supervisor = self.shows_rival();
            facts.other_starter = match self.has(Fault::Doubt) {
                _ if self.has_newcomer() => OtherStarter::Found,
                true => OtherStarter::Unknown,
                false => OtherStarter::None,
            };
        }
        if self.scenario.has_witness {
            let at = |then: u64| self.wall() - SignedDuration::from_secs((self.now - then) as i64);
            let since_probe =
                self.outages.iter().filter(|(_, to)| to.is_none_or(|to| to > self.probed_at));
            facts.witnessed =
                since_probe.map(|&(from, to)| Stretch { from: at(from), to: to.map(at) }).collect();
        }
        // As for a real local gateway, a routine probe of one that is well does not find the way to restart it.
        if depth == Depth::Thorough || visibility != Local || facts.judge().may_need_restart() {
            facts.capability = self.capability();
        }
        facts
    }

    fn reported(&self, state: ProcessState) -> Reported {
        let mut reported = Reported::default();
        let (report, degraded) = (&mut reported.report, Check::degraded);
        if self.process.phase == Phase::Draining {
            report.gateway_state = GatewayState::Draining;
        }
        let checks = &mut report.readiness.checks;
        checks.process.get_or_insert_default().state = state;
        checks.iter_mut().for_each(|(_, check)| *check = Check::ok());
        if self.has(Fault::BrokenConfig) {
            checks.config = degraded(Detail::ConfigInvalid);
        }
        if self.has(Fault::Hovering) && self.probes.is_multiple_of(2) {
            checks.disk.check = degraded(Detail::DiskAlmostFull);
        }
        if self.has(Fault::StuckTurn) && state == ProcessState::Alive {
            let turns = checks.turns.insert(degraded(Detail::TurnStuck).into());
            (turns.waiting, turns.stuck, turns.past_timeouts) = (Some(1), Some(1), Some(1));
        }
        for (fault, name) in [(Fault::FailedJob, "trivia"), (Fault::SecondFailedJob, "payroll")] {
            if self.has(fault) {
                checks.jobs = Some(degraded(Detail::JobFailed).into());
                let subject = Some((name.into(), Detail::JobFailed));
                reported
                    .causes
                    .push(Cause { subject, ..Cause::quote("jobs", format!("{name} failed")) });
            }
        }
        for (fault, name, state) in [
            (Fault::StuckPlatform, "telegram", PlatformState::Retrying),
            (Fault::DeadPlatform, "whatsapp", PlatformState::Fatal),
        ] {
            if self.has(fault) {
                checks.platforms = Some(degraded(Detail::PlatformDown));
                report.platforms.entry(name.into()).or_default().state = state;
            }
        }
        reported
    }

    fn other_faults(&self, has_report: bool) -> Vec<Found> {
        let mut faults = Vec::new();
        // As a host check that blocks its restarts would.
        if self.has(Fault::BrokenConfig) && !has_report {
            let what = What::Check(CheckName::Config, Detail::ConfigInvalid);
            faults.push(Found::of(what.into(), "invalid config".into()));
        }
        if self.has(Fault::DeadSidecar) {
            faults.push(Found {
                is_repairable: true,
                ..Found::new(Problem::Sidecar, "the sidecar gives no report")
            });
        }
        faults.extend(self.has(Fault::ClosedPort).then(closed_port));
        faults
    }

    fn supervisor(&self) -> SupervisorView {
        let state = match self.process.phase {
            _ if self.has(Fault::SilentSupervisor) => None,
            Phase::Dead if self.has(Fault::SupervisorGivesUp) => Some(UnitState::Failed),
            Phase::Stopped(StoppedBy::Job) if self.scenario.visibility == Visibility::Local => {
                Some(UnitState::Idle)
            }
            Phase::Stopped(_) => Some(UnitState::StopRequested),
            _ => Some(UnitState::Running),
        };
        SupervisorView {
            state,
            past: Past::Supervised,
            is_container: false,
            is_starting: false,
            target_gave_up: false,
        }
    }

    /// It only says what the prober can do. The model carries out each action itself.
    fn capability(&self) -> RestartCapability {
        let it = self.scenario;
        let (restart, start, supervised) = (it.has_restart, it.has_start, it.supervised);
        match restart || start {
            _ if self.has(Fault::SilentSupervisor) => {
                RestartCapability::None("its supervisor cannot be asked".into())
            }
            true => {
                RestartCapability::Available { restart, stop: it.can_stop(), start, supervised }
            }
            false => RestartCapability::None("no command is set".into()),
        }
    }

    fn plan(&self) -> Option<PlannedRestart> {
        let marker = self.marker.filter(|marker| self.now - marker.at < MARKER_LIFE);
        let plan = |kind, raised: Announcement| PlannedRestart {
            id: format!("{kind:?} {}", raised.at),
            kind,
            reason: "a job".into(),
            superseded: raised.process != self.process.id,
        };
        let flag = self.flag.map(|it| plan(PlannedRestartKind::Flag, it));
        PlannedRestart::foremost([flag, marker.map(|it| plan(PlannedRestartKind::Marker, it))])
    }
}

fn closed_port() -> Found {
    Found {
        effect: Effect::Pages,
        wait: Wait::Long,
        ..Found::new(Problem::HostCheck, "a port is closed")
    }
}
