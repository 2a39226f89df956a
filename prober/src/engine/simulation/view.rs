//! What the prober can see of the world, which is less than the truth.

use std::time::Duration;

use prober_policy::{
    Condition, Controls, Finding, FindingEffect, Observation, PendingFor, PlannedRestart,
    PlannedRestartKind, Priority, Request,
};

use super::scenario::{Fault, Visibility};
use super::world::{Announcement, Phase, World};
use crate::sys::command::Launch;
use crate::target::{Depth, Operation, ProbeResult, RecoveryActions};

const MARKER_LIFE: u64 = 60;

/// The faults that show as findings, each with the words by which a person knows it in a page.
pub(super) const FINDINGS: [(Fault, &str); 8] = [
    (Fault::BrokenConfig, "the config is invalid"),
    (Fault::StuckPlatform, "a platform is retrying"),
    (Fault::Hovering, "the disk is nearly full"),
    (Fault::ClosedPort, "a port is closed"),
    (Fault::DeadSidecar, "the sidecar gives no report"),
    (Fault::ErrorBurst, "error burst"),
    (Fault::FailedSave, "the prober cannot write"),
    (Fault::NoView, "out of sight"),
];

impl World<'_> {
    pub(super) fn probe(&mut self, depth: Depth) -> ProbeResult {
        if self.has(Fault::LateRequest) {
            self.end(Fault::LateRequest);
            self.ask(Request::Restart { force: false });
        }
        let mut probe = ProbeResult::new(self.observe());
        // As for a real local gateway, a routine probe of one that is well does not find the way to restart it.
        let finds_actions = depth == Depth::Thorough
            || probe.may_need_restart()
            || self.scenario.visibility != Visibility::Local;
        if finds_actions && !self.has(Fault::NoView) {
            probe.set_actions(Ok(self.recovery_actions()));
        }
        probe
    }

    /// They only show what the prober can do. The model carries out each action itself.
    fn recovery_actions(&self) -> RecoveryActions {
        let scenario = self.scenario;
        let command = |exists: bool| exists.then(|| Operation::Command(Launch::default()));

        RecoveryActions {
            restart: command(scenario.has_restart),
            stop: command(scenario.can_stop()),
            start: command(scenario.has_start),
            supervised: scenario.supervised,
            ..RecoveryActions::default()
        }
    }

    fn observe(&mut self) -> Observation {
        (self.probes, self.probed_at) = (self.probes + 1, self.now);
        if self.has(Fault::NaggingFlag) {
            self.flag = Some(Announcement { at: self.now, process: self.process.id });
        }
        let mut seen = if self.has(Fault::NoView) {
            Observation::new(Condition::Unknown, "out of sight")
        } else {
            self.probe_process()
        };
        self.good_probes = if seen.condition == Condition::Up { self.good_probes + 1 } else { 0 };
        if self.has(Fault::Maintenance) {
            let id = format!("maintenance {}", self.now + self.left_of(Fault::Maintenance));
            let kind = PlannedRestartKind::Work(Duration::from_hours(1));
            seen.planned_restart =
                Some(PlannedRestart { id, kind, reason: "maintenance".into(), superseded: false });
        }
        seen
    }

    pub(super) fn controls(&self) -> Controls {
        let left = |fault| self.has(fault).then(|| Duration::from_secs(self.left_of(fault)));
        let (paused, muted) = (left(Fault::Pause), left(Fault::Mute));
        Controls { paused, muted, requests: self.requests.clone() }
    }

    fn probe_process(&mut self) -> Observation {
        let scenario = self.scenario;
        let (condition, summary) = self.condition();
        let named = match scenario.visibility {
            Visibility::Local => true,
            Visibility::Remote => !matches!(condition, Condition::Hung | Condition::Stopped),
            Visibility::Nameless => false,
        };
        let mut seen = Observation::new(condition, summary);
        seen.instance = named.then(|| self.process.id.to_string());
        // A process that is gone leaves its port closed.
        seen.gone = (!self.process.is_alive()).then_some(true);
        seen.busy = self.has(Fault::Busy);
        seen.new_errors = if self.has(Fault::ErrorBurst) { 4 } else { 0 };
        for (fault, summary) in FINDINGS {
            if self.has(fault) {
                seen.findings.extend(self.finding(fault, summary, condition));
            }
        }
        if scenario.visibility == Visibility::Local {
            seen.starts = Some(self.starts.clone());
            seen.planned_restart = self.plan();
            seen.is_being_started = self.has_newcomer();
            seen.is_certainly_dead = self.is_certainly_dead();
        }
        seen
    }

    /// Whether all that a prober could find out shows a crash, and nothing else.
    pub(super) fn is_certainly_dead(&self) -> bool {
        self.scenario.visibility == Visibility::Local
            && self.process.phase == Phase::Dead
            && self.plan().is_none()
            && !self.has_newcomer()
            && !self.has(Fault::Doubt)
            && !self.has(Fault::NoView)
    }

    fn condition(&mut self) -> (Condition, &'static str) {
        let stale = std::mem::take(&mut self.just_woke) && self.good_probes >= 10;
        if stale {
            self.process.unwell_since.get_or_insert(self.now);
        }
        let falters = stale || (self.has(Fault::Flapping) && self.probes.is_multiple_of(2));
        match (self.process.phase, self.scenario.visibility) {
            (Phase::Up, _) if !falters => (Condition::Up, "up"),
            (Phase::Starting, Visibility::Local | Visibility::Remote) => {
                (Condition::Starting, "starting")
            }
            (Phase::Draining, Visibility::Local | Visibility::Remote) => {
                (Condition::Draining, "shutting down")
            }
            (Phase::Stopped(_), visibility)
                if visibility == Visibility::Local || self.scenario.supervised =>
            {
                (Condition::Stopped, "stopped on purpose")
            }
            (Phase::Dead | Phase::Stopped(_), Visibility::Local | Visibility::Nameless) => {
                (Condition::Dead, "dead")
            }
            _ => (Condition::Hung, "not answering"),
        }
    }

    fn finding(&mut self, fault: Fault, summary: &str, condition: Condition) -> Option<Finding> {
        let plain = Finding::new(summary, summary, "Mend it.");
        let at_once = |finding: Finding| finding.paged(Priority::High, PendingFor::Zero);
        match fault {
            Fault::BrokenConfig => Some(at_once(plain).with_effect(FindingEffect::BlocksRestart)),
            Fault::DeadSidecar => Some(at_once(plain).with_effect(FindingEffect::Repairable)),
            Fault::StuckPlatform if condition == Condition::Up => {
                Some(plain.with_effect(FindingEffect::RestartMayHelp))
            }
            Fault::Hovering if self.probes.is_multiple_of(2) => Some(plain),
            Fault::ClosedPort => {
                if self.probes.is_multiple_of(4) {
                    self.ask(Request::RestartForFinding { finding: summary.into() });
                }
                Some(plain)
            }
            _ => None,
        }
    }

    fn plan(&self) -> Option<PlannedRestart> {
        let marker = self.marker.filter(|marker| self.now - marker.at < MARKER_LIFE);
        let (kind, raised) = match (self.flag, marker) {
            (Some(flag), _) => (PlannedRestartKind::Flag, flag),
            (None, marker) => (PlannedRestartKind::Marker, marker?),
        };
        Some(PlannedRestart {
            id: format!("{kind:?} {}", raised.at),
            kind,
            reason: "a job".into(),
            superseded: raised.process != self.process.id,
        })
    }
}
