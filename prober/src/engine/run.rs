//! The run loop: probe, decide, save the decision, act, and feed the outcome back.
//!
//! No action is taken before the decision to take it is saved, and nothing else carries over. A kill at any
//! moment is therefore the same as the gap between two runs.

use std::collections::VecDeque;
use std::mem::{discriminant, replace, take};
use std::time::Duration;

use anyhow::Result;
use prober_policy::{
    Action, Controls, Decision, Event, Facts, Notification, Now, Outcome, TargetState,
    TargetStatus, Thresholds, Unlogged,
};

use super::storage::Storage;
use crate::store::{Notes, Saved, Stored};
use crate::target::{Depth, ProbeResult};

/// All that a run touches: the clock, the target, the state folder and the pager.
pub(super) trait Environment {
    fn now(&self) -> Now;

    async fn sleep(&mut self, wait: Duration);

    /// The operator's pause, mute and waiting requests.
    fn controls(&mut self, now: &Now) -> Controls;

    async fn probe(&mut self, notes: &mut Notes, depth: Depth) -> ProbeResult;

    /// The policy. Tests wrap it, to plant bugs.
    fn step(
        &mut self,
        state: &mut TargetState,
        event: Event<'_>,
        now: &Now,
        limits: &Thresholds,
    ) -> Decision {
        prober_policy::step(state, event, now, limits)
    }

    /// With `durable`, so that it survives a power cut.
    fn save(&mut self, stored: &Stored, durable: bool) -> Saved;

    fn log(&mut self, line: &str);

    /// A decision is final. The requests that it was given are used up.
    fn decided(&mut self, step: DecidedStep<'_>);

    /// Adds entries to the target's record. Returns the id of the last one's incident, if there is one.
    fn write_record(&mut self, unlogged: &Unlogged) -> Result<Option<String>>;

    /// Returns whether the outbox has saved them.
    async fn enqueue(&mut self, notifications: &[Notification]) -> bool;

    /// Returns what the policy must hear of the action, if that is known at once.
    async fn perform<'a>(
        &mut self,
        action: &'a Action,
        probe: &ProbeResult,
        notes: &mut Notes,
    ) -> Option<Event<'a>>;

    /// How the command that this run last started has ended, once it has.
    async fn command_outcome(&mut self) -> Option<Outcome>;
}

/// What the policy was given at one probe, and what came of it.
pub(super) struct DecidedStep<'a> {
    #[cfg_attr(not(test), expect(dead_code, reason = "only the simulation's checker reads it"))]
    pub facts: &'a Facts,
    pub controls: &'a Controls,
    #[cfg_attr(not(test), expect(dead_code, reason = "only the simulation's checker reads it"))]
    pub decision: &'a Decision,
    pub notifications: &'a [Notification],
}

/// What a run begins with.
pub(super) struct RunInput {
    pub stored: Stored,
    pub storage: Storage,
    /// For any step that comes before the first probe.
    pub thresholds: Thresholds,
    /// The target looks the same from any host.
    pub is_remote: bool,
}

/// What a run ends with.
pub(super) struct RunOutput {
    pub status: TargetStatus,
    pub findings: Vec<String>,
    pub last_probe: ProbeResult,
    /// That probe found nothing lost and no wider access.
    pub is_intact: bool,
    /// When the next wait ends, counted from that probe.
    pub due_after: Option<Duration>,
}

pub(super) async fn run_loop(env: &mut impl Environment, input: RunInput) -> RunOutput {
    let RunInput { stored, storage, thresholds, is_remote } = input;
    let (findings, actions, next_probe, due_after) = Default::default();
    let mut run =
        Run { env, stored, storage, thresholds, findings, actions, next_probe, due_after };
    run.resume(is_remote);
    let mut is_recheck = false;
    loop {
        let recovering = run.stored.state.is_recovering();
        if let Some(outcome) = run.env.command_outcome().await.filter(|_| recovering) {
            run.feed_back(Event::ActionEnded(outcome));
        }
        let asked = !run.env.controls(&run.env.now()).requests.is_empty();
        let depth = if recovering || asked { Depth::Thorough } else { Depth::Routine };
        let mut probe = run.env.probe(&mut run.stored.notes, depth).await;
        probe.facts.is_prompted |= replace(&mut is_recheck, true);
        run.decide(&probe, asked).await;
        run.act(&probe).await;
        let Some(wait) = run.next_probe.take() else {
            return RunOutput {
                is_intact: run.stored.state.baseline.is_intact,
                status: run.stored.state.status,
                findings: run.findings,
                due_after: run.due_after,
                last_probe: probe,
            };
        };
        run.env.sleep(wait).await;
    }
}

struct Run<'a, E> {
    env: &'a mut E,
    stored: Stored,
    storage: Storage,
    /// As of the last probe.
    thresholds: Thresholds,
    findings: Vec<String>,
    due_after: Option<Duration>,
    /// Those that are saved and not yet taken.
    actions: VecDeque<Action>,
    /// With `None`, the run ends when its actions are taken.
    next_probe: Option<Duration>,
}

impl<E: Environment> Run<'_, E> {
    /// Picks up after a run that was killed, or a host that was rebooted.
    fn resume(&mut self, is_remote: bool) {
        let (Stored { state, notes, .. }, now) = (&mut self.stored, self.env.now());
        let rebooted = state.last_step.as_ref().is_some_and(|last| last.boot != now.boot);
        if rebooted {
            notes.forget_boot();
        }
        // Each run of a CronJob may be on another node, and must still add to the last one's evidence.
        if let Some(last) = state.last_step.as_mut().filter(|_| is_remote)
            && let Some(here) = now.moved_from(last)
        {
            *last = here;
        }
        if rebooted || !state.is_recovering() {
            (notes.launched, notes.leftovers) = (None, None);
        } else if state.awaits_outcome() && notes.launched.is_none() {
            self.feed_back(Event::ActionEnded(Outcome::Interrupted));
        }
    }

    /// Gives a probe to the policy, saves the decision, and passes on what it has to say.
    async fn decide(&mut self, probe: &ProbeResult, asked: bool) {
        let now = self.env.now();
        self.thresholds.clone_from(&probe.thresholds.values);
        // These are read after the probe, which can be slow. A request that came meanwhile waits for a
        // thorough probe, which follows at once.
        let mut controls = self.env.controls(&now);
        let postponed = !asked && !take(&mut controls.requests).is_empty();

        let before = self.stored.state.clone();
        let (mut seen, mut decision, mut saved) = self.step_and_save(probe, &controls, &now);
        // When saving begins or ceases to work, the step is taken again in that knowledge. The last word is
        // never one that believed a failed save to have worked: its state would say that actions were taken.
        let mut is_retaken = false;
        while discriminant(&saved) != discriminant(&self.storage.saved)
            && (saved.failed() || !is_retaken)
        {
            (self.stored.state, self.storage.saved, is_retaken) = (before.clone(), saved, true);
            (seen, decision, saved) = self.step_and_save(probe, &controls, &now);
            decision.actions.retain(|_| !saved.failed());
        }
        if self.storage.saved.failed() && seen.team.is_some() {
            // What was not recorded could be done twice, and what waits for it would wait for ever.
            decision.actions.retain(|it| !matches!(it, Action::Replace(_) | Action::SideEffect(_)));
            decision.probe_again_after.take_if(|wait| wait.is_zero());
        }
        if postponed {
            decision.probe_again_after = Some(Duration::ZERO);
        }

        let made = self.stored.state.unsent.iter().filter(|it| !before.unsent.contains(it));
        let notifications = &made.cloned().collect::<Vec<_>>();
        self.env.decided(DecidedStep {
            facts: &seen,
            controls: &controls,
            decision: &decision,
            notifications,
        });
        (self.findings, self.due_after) = (take(&mut decision.troubles), decision.due_after);
        self.write_record();
        self.accept(decision);
        if controls.muted.is_none() {
            self.enqueue_notifications().await;
        }
    }

    fn step_and_save(
        &mut self,
        probe: &ProbeResult,
        controls: &Controls,
        now: &Now,
    ) -> (Facts, Decision, Saved) {
        let mut seen = probe.facts.clone();
        self.storage.add_to(&mut seen);
        let Stored { state, notes, .. } = &mut self.stored;
        let decision =
            self.env.step(state, Event::Observed(&seen, controls), now, &self.thresholds);
        notes.expecting = state.team.expecting();
        let matters = !decision.actions.is_empty() || !state.unsent.is_empty();
        let saved = self.env.save(&self.stored, matters);
        (seen, decision, saved)
    }

    /// Tells the policy how an action went.
    fn feed_back(&mut self, event: Event<'_>) {
        let now = self.env.now();
        let mut decision = self.env.step(&mut self.stored.state, event, &now, &self.thresholds);
        if !decision.actions.is_empty() && self.env.save(&self.stored, true).failed() {
            decision.actions.clear();
        }
        self.accept(decision);
    }

    /// Every decision comes through here, whatever event it answers.
    fn accept(&mut self, Decision { actions, log, probe_again_after, .. }: Decision) {
        log.iter().for_each(|line| self.env.log(line));
        self.actions.extend(actions);
        self.next_probe = self.next_probe.into_iter().chain(probe_again_after).min();
    }

    async fn act(&mut self, probe: &ProbeResult) {
        while let Some(action) = self.actions.pop_front() {
            if let Some(event) = self.env.perform(&action, probe, &mut self.stored.notes).await {
                self.feed_back(event);
            }
            self.env.save(&self.stored, false);
        }
    }

    /// A kill between the two saves enqueues them again, and the outbox knows them by their ids.
    async fn enqueue_notifications(&mut self) {
        let unsent = &mut self.stored.state.unsent;
        if !unsent.is_empty() && self.env.enqueue(unsent).await {
            unsent.clear();
            self.env.save(&self.stored, false);
        }
    }

    /// As with notifications, a kill between the two saves is harmless: the logs know their entries.
    fn write_record(&mut self) {
        let record = &mut self.stored.state.record;
        if !record.unlogged.is_empty()
            && let Ok(id) = self.env.write_record(&record.unlogged)
        {
            record.logged(id);
            self.env.save(&self.stored, false);
        }
    }
}

#[cfg(test)]
mod tests;
