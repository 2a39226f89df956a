//! Drives the real run loop against a model, and kills it where the model says.

use std::future::pending;
use std::time::Duration;

use futures_util::FutureExt;
use prober_policy::{
    Action, Controls, Decision, Event, Notification, Now, Outcome, TargetState, Thresholds,
    Unlogged,
};

use crate::engine::run::{DecidedStep, Environment, RunInput, run_loop};
use crate::store::{Notes, Saved, Stored};
use crate::target::{Depth, ProbeResult};

/// An environment in which the prober can be killed.
pub(super) trait Model: Environment {
    /// Asked before each thing that the prober does to the outside. Once it says yes, the run is over.
    fn is_killed(&mut self) -> bool;
}

/// One run, to its end or until it is killed. A model never waits, so this needs no runtime.
pub(super) fn run_once(model: &mut impl Model, input: RunInput) {
    run_loop(&mut Killable { model, is_dead: false, step: StepIs::Over }, input).now_or_never();
}

/// Once the prober is dead, nothing that it does has any effect, and its next wait never ends.
struct Killable<'a, M> {
    model: &'a mut M,
    is_dead: bool,
    step: StepIs,
}

/// A step may be saved more than once before the checker sees it.
#[derive(PartialEq)]
enum StepIs {
    Probed,
    Saved,
    Over,
}

impl<M: Model> Killable<'_, M> {
    fn lives(&mut self) -> bool {
        self.is_dead = self.is_dead || (self.step != StepIs::Saved && self.model.is_killed());
        !self.is_dead
    }

    async fn end_if_killed(&mut self) {
        if !self.lives() {
            pending().await
        }
    }
}

impl<M: Model> Environment for Killable<'_, M> {
    fn now(&self) -> Now {
        self.model.now()
    }

    async fn sleep(&mut self, wait: Duration) {
        self.end_if_killed().await;
        self.model.sleep(wait).await;
    }

    fn controls(&mut self, now: &Now) -> Controls {
        self.model.controls(now)
    }

    async fn probe(&mut self, notes: &mut Notes, depth: Depth) -> ProbeResult {
        self.end_if_killed().await;
        self.step = StepIs::Probed;
        self.model.probe(notes, depth).await
    }

    fn step(
        &mut self,
        state: &mut TargetState,
        event: Event<'_>,
        now: &Now,
        limits: &Thresholds,
    ) -> Decision {
        self.model.step(state, event, now, limits)
    }

    fn save(&mut self, record: &Stored, durable: bool) -> Saved {
        if !self.lives() {
            return Saved::InPlace;
        }
        if self.step == StepIs::Probed {
            self.step = StepIs::Saved;
        }
        self.model.save(record, durable)
    }

    fn log(&mut self, line: &str) {
        if !self.is_dead {
            self.model.log(line);
        }
    }

    /// The checker must see each decision that was saved, so no kill comes between the two.
    fn decided(&mut self, step: DecidedStep<'_>) {
        self.step = StepIs::Over;
        if !self.is_dead {
            self.model.decided(step);
        }
    }

    fn write_record(&mut self, unlogged: &Unlogged) -> anyhow::Result<Option<String>> {
        anyhow::ensure!(self.lives());
        self.model.write_record(unlogged)
    }

    async fn enqueue(&mut self, notifications: &[Notification]) -> bool {
        self.lives() && self.model.enqueue(notifications).await
    }

    async fn perform<'a>(
        &mut self,
        action: &'a Action,
        probe: &ProbeResult,
        notes: &mut Notes,
    ) -> Option<Event<'a>> {
        self.end_if_killed().await;
        self.model.perform(action, probe, notes).await
    }

    async fn command_outcome(&mut self) -> Option<Outcome> {
        self.model.command_outcome().await
    }
}
