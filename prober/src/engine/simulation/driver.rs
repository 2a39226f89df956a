//! The phases of a scenario, and the model as the environment of the real run loop.

use std::time::Duration;

use prober_policy::{
    Action, Condition, Controls, Decision, Event, Notification, Now, Outcome, Record, TargetState,
    Thresholds, Unlogged,
};
use readiness_probes::process::Identity;

use super::bugs::Bug;
use super::checker::{Checker, Step, Violation};
use super::runner::{Model, run_once};
use super::scenario::{FAULTS, Fault, Seconds, Visibility};
use super::world::{Change, Phase, World};
use crate::engine::run::{DecidedStep, Environment, RunInput};
use crate::engine::storage::Storage;
use crate::settings::ResolvedThresholds;
use crate::store::{Notes, Saved, Stored};
use crate::target::{Depth, ProbeResult};

/// No run may last longer.
const LONGEST_RUN: Seconds = 6 * 3600;

/// The end of these is all that keeps a person from being paged.
const SILENCERS: [Fault; 7] = [
    Fault::Absence,
    Fault::Mute,
    Fault::Maintenance,
    Fault::FailedDelivery,
    Fault::KilledProber,
    Fault::Pause,
    Fault::FlakySave,
];

pub(super) struct Driver<'a> {
    pub world: World<'a>,
    checker: Checker<'a>,
    bug: Option<Bug>,
    /// The state file.
    saved: Stored,
    run: Run,
}

/// What is known of the present run.
#[derive(Default)]
struct Run {
    began: Seconds,
    boots: u32,
    /// It has started a command. That of a run that was killed is nobody's child.
    has_command: bool,
    /// Since its last probe.
    has_saved: bool,
    /// The record that it has failed to save.
    unsaved: Option<Record>,
    violation: Option<Violation>,
}

impl<'a> Driver<'a> {
    pub(super) fn new(world: World<'a>, bug: Option<Bug>) -> Self {
        let checker = Checker::new(world.scenario);
        Self { world, checker, bug, saved: Stored::default(), run: Run::default() }
    }

    /// Faults strike; then no more do, and each that is left must be paged; then a person mends their
    /// causes, and every incident must be closed.
    pub(super) fn play(&mut self) -> Result<(), Violation> {
        let scenario = self.world.scenario;
        let limits = &scenario.limits;
        while self.world.now <= scenario.calm_at {
            self.run(scenario.period)?;
        }
        let period = scenario.period.max(60);
        let time_to_page = 10 * scenario.grace() + 20 * period + limits.degraded_after.as_secs();

        self.world.advance(0, false);
        self.world.trace.note(self.world.now, || "NO MORE FAULTS".into());
        SILENCERS.into_iter().for_each(|fault| self.world.end(fault));
        self.converge(period, time_to_page, Checker::all_is_well_or_paged)?;

        self.world.trace.note(self.world.now, || "THE CAUSES ARE MENDED".into());
        self.mend();
        let waits = limits.restart_window + limits.restart_cooldown;
        self.converge(
            period.max(240),
            2 * waits.as_secs() + 4 * time_to_page,
            Checker::all_is_closed,
        )
    }

    /// A dead or hung gateway is left to the prober, unless it has been given no way to restart one.
    fn mend(&mut self) {
        let scenario = self.world.scenario;
        for &fault in FAULTS.iter().filter(|fault| **fault != Fault::Hang) {
            self.world.end(fault);
        }
        let able = (scenario.has_restart || (scenario.has_start && scenario.can_stop()))
            && scenario.limits.max_restarts_per_hour > 0;
        if !able {
            self.world.cancel(|change| matches!(change, Change::Become(_, Phase::Dead)));
        }
        if !able && self.world.process.phase != Phase::Up {
            self.world.turn(Phase::Dead);
            self.world.schedule(0, Change::Launch);
        }
    }

    fn converge(
        &mut self,
        period: Seconds,
        limit: Seconds,
        goal: fn(&Checker<'a>, &World) -> Result<(), Violation>,
    ) -> Result<(), Violation> {
        let deadline = self.world.now + limit;
        loop {
            if self.checker.was_told_to_start_it(&self.world)
                && !self.world.has(Fault::DeliberateStop)
                && !self.world.has(Fault::OrderedStop)
            {
                self.world.schedule(0, Change::Launch);
            }
            self.run(period)?;
            let reached = goal(&self.checker, &self.world);
            if reached.is_ok() || self.world.now >= deadline {
                return reached;
            }
        }
    }

    /// One run, and the wait for the next.
    fn run(&mut self, period: Seconds) -> Result<(), Violation> {
        let scenario = self.world.scenario;
        if self.world.has(Fault::Absence) {
            self.world.advance(period - self.world.now % period, false);
            return Ok(());
        }
        self.world.move_prober();
        let input = RunInput {
            stored: self.load(),
            storage: Storage::default(),
            thresholds: scenario.limits.clone(),
            is_remote: scenario.visibility != Visibility::Local
                && self.bug != Some(Bug::TakesMoveForReboot),
        };
        self.run = Run { began: self.world.now, boots: self.world.boots, ..Run::default() };
        run_once(self, input);
        self.checker.run_has_ended();
        self.run.violation.take().map_or(Ok(()), Err)?;
        let wakes = scenario.daemon && scenario.visibility == Visibility::Local;
        self.world.advance(period - self.world.now % period, wakes);
        Ok(())
    }

    fn load(&mut self) -> Stored {
        if std::mem::take(&mut self.world.state_lost) {
            self.saved = Stored::default();
            self.checker.state_was_lost(&self.world);
        }
        // JSON is slow in a debug build, so most runs skip it.
        if self.world.rng.u8(..if self.saved.state.is_recovering() { 2 } else { 64 }) == 0 {
            self.saved =
                serde_json::from_str(&serde_json::to_string(&self.saved).unwrap()).unwrap();
        }
        self.saved.clone()
    }

    /// Keeps the first violation, which ends the run.
    fn note(&mut self, checked: Result<(), Violation>) {
        self.run.violation = self.run.violation.take().or(checked.err());
    }
}

impl Model for Driver<'_> {
    fn is_killed(&mut self) -> bool {
        let killed = self.world.has(Fault::KilledProber) && self.world.rng.u8(..12) == 0;
        if killed {
            self.world.trace.note(self.world.now, || "the prober is killed".into());
        }
        killed || self.world.boots != self.run.boots || self.run.violation.is_some()
    }
}

impl Environment for Driver<'_> {
    fn now(&self) -> Now {
        self.world.clocks()
    }

    async fn sleep(&mut self, wait: Duration) {
        // A busy host oversleeps. That also keeps a long recovery to a few steps.
        let delay = self.world.rng.u64(..=(self.world.now - self.run.began).min(60));
        self.world.advance(wait.as_secs().max(1) + delay, false);
        self.note(self.checker.run_has_lasted(self.world.now - self.run.began, LONGEST_RUN));
    }

    fn controls(&mut self, _: &Now) -> Controls {
        self.world.controls()
    }

    async fn probe(&mut self, _: &mut Notes, depth: Depth) -> ProbeResult {
        self.run.has_saved = false;
        let depth = if self.bug == Some(Bug::SkipsThoroughProbe) { Depth::Routine } else { depth };
        let thresholds = ResolvedThresholds::of(self.world.scenario.limits.clone());
        ProbeResult { thresholds, ..self.world.probe(depth) }
    }

    fn step(
        &mut self,
        state: &mut TargetState,
        event: Event<'_>,
        now: &Now,
        limits: &Thresholds,
    ) -> Decision {
        if let Event::ActionEnded(outcome) = &event {
            self.world.trace.note(self.world.now, || format!("  hears {outcome:?}"));
        }
        match (self.bug, event) {
            (Some(bug), Event::Observed(seen, controls)) => {
                bug.step(state, seen, controls, now, limits)
            }
            (bug, event) => {
                prober_policy::step(state, event, &Bug::clocks(bug, now.clone()), limits)
            }
        }
    }

    fn save(&mut self, record: &Stored, _: bool) -> Saved {
        let world = &mut self.world;
        let fails =
            world.has(Fault::FailedSave) || (world.has(Fault::FlakySave) && world.rng.u8(..3) == 0);
        self.run.has_saved |= !fails;
        self.run.unsaved = fails.then(|| record.state.record.clone());
        if !fails {
            self.saved.clone_from(record);
            self.checker.state_was_saved();
            return Saved::InPlace;
        }
        world.trace.note(world.now, || "  the save fails".into());
        match self.bug {
            Some(Bug::IgnoresFailedSave) => Saved::InPlace,
            _ => Saved::Nowhere("no space".into()),
        }
    }

    fn log(&mut self, line: &str) {
        self.world.trace.log(self.world.now, line);
    }

    fn decided(
        &mut self,
        DecidedStep { facts, controls, decision, notifications }: DecidedStep<'_>,
    ) {
        let observation = &facts.judge();
        self.world.requests.retain(|request| !controls.requests.contains(request));
        if self.run.has_saved && observation.condition == Condition::Up {
            self.world.seen_up_at = self.world.probed_at;
        }
        let World { trace, now, requests, .. } = &mut self.world;
        trace.note(*now, || {
            let plan = facts.planned_restart().map_or("", |plan| &plan.id);
            let (condition, actions) = (observation.condition, &decision.actions);
            format!("  sees {condition:?} {plan} {:?} -> {actions:?}", controls.requests)
        });
        if !requests.is_empty() {
            trace.log(*now, "a request is postponed");
        }
        let step = Step {
            seen: observation,
            controls,
            actions: &decision.actions,
            notifications,
            run_goes_on: decision.probe_again_after.is_some(),
            wait: decision.probe_again_after,
            is_saved: self.run.has_saved,
        };
        let record = self.run.unsaved.as_ref().unwrap_or(&self.saved.state.record);
        let checked = self.checker.check(&self.world, &step, record);
        self.note(checked);
    }

    fn write_record(&mut self, _: &Unlogged) -> anyhow::Result<Option<String>> {
        Ok(Some("inc-20270115-001".into()))
    }

    async fn enqueue(&mut self, notifications: &[Notification]) -> bool {
        let works = !self.world.has(Fault::FailedDelivery);
        for notification in notifications.iter().filter(|_| works) {
            let checked = self.checker.delivered(notification);
            self.note(checked);
        }
        works
    }

    async fn perform<'a>(
        &mut self,
        action: &'a Action,
        _: &ProbeResult,
        notes: &mut Notes,
    ) -> Option<Event<'a>> {
        let outcome = self.world.perform(action);
        if matches!(action, Action::Prepare | Action::Restart | Action::Stop | Action::Start) {
            self.run.has_command = outcome.is_none() && *action != Action::Prepare;
            notes.launched = self.run.has_command.then_some(Identity { pid: 1, start_time: 0 });
        }
        outcome.map(Event::ActionEnded)
    }

    async fn command_outcome(&mut self) -> Option<Outcome> {
        self.world.command_outcome.take().filter(|_| self.run.has_command)
    }
}
