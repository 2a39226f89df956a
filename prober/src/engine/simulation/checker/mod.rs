//! Judges what the prober did and said against the world's ground truth. It never reads the policy's state.

mod actions;
mod notifications;
mod pace;

use std::time::Duration;

use prober_policy::{Action, Controls, Notification, Observation};

use self::actions::ActionLog;
use self::notifications::Reader;
use super::scenario::{Scenario, Seconds};
use super::world::World;

/// docs/architecture.md says what each asserts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rule {
    Budget,
    Cooldown,
    Careful,
    Prompt,
    Healthy,
    Paused,
    DeliberateStop,
    Grace,
    BrokenConfig,
    Ladder,
    SecondProcess,
    Recorded,
    Truthful,
    Quiet,
    NoStorm,
    WellOrPaged,
    Closed,
}

#[derive(Debug)]
pub(super) struct Violation {
    pub rule: Rule,
    pub what: &'static str,
}

fn forbid(broken: bool, rule: Rule, what: &'static str) -> Result<(), Violation> {
    if broken { Err(Violation { rule, what }) } else { Ok(()) }
}

/// What the policy was given at one step, and what came of it.
pub(super) struct Step<'a> {
    pub seen: &'a Observation,
    pub controls: &'a Controls,
    pub actions: &'a [Action],
    pub notifications: &'a [Notification],
    pub run_goes_on: bool,
    /// How long the run waits before its next probe.
    pub wait: Option<Duration>,
    pub is_saved: bool,
}

pub(super) struct Checker<'a> {
    scenario: &'a Scenario,
    log: ActionLog,
    reader: Reader,
    /// The reader as of the last save. A prober that cannot save may repeat itself, but must not go silent.
    saved_reader: Reader,
    has_heard_of_failed_save: bool,
    node: u32,
    boots: u32,
    /// The wall clock's skew at the last probe, and whether it has ever had any.
    skew: i64,
    was_skewed: bool,
    has_lost_state: bool,
}

impl<'a> Checker<'a> {
    pub(super) fn new(scenario: &'a Scenario) -> Self {
        let (log, reader, saved_reader) = Default::default();
        Self {
            scenario,
            log,
            reader,
            saved_reader,
            has_heard_of_failed_save: false,
            node: 0,
            boots: 0,
            skew: 0,
            was_skewed: false,
            has_lost_state: false,
        }
    }

    pub(super) fn check(&mut self, world: &World, step: &Step) -> Result<(), Violation> {
        if world.boots != self.boots {
            self.log.host_rebooted();
        }
        // Only the wall clock spans a reboot or a move, and tells one from the other.
        // If it was wrong, no wait can be held to, and a move may pass for a reboot.
        if (world.boots, world.node) != (self.boots, self.node) && world.skew != self.skew {
            self.log.host_rebooted();
            self.log.forget_times();
            self.reader.forget_times();
        }
        if step.is_saved {
            (self.boots, self.node, self.skew) = (world.boots, world.node, world.skew);
        }
        self.was_skewed |= world.skew != 0;
        for notification in step.notifications {
            self.check_notification(world, step, notification)?;
        }
        if step.is_saved {
            self.state_was_saved();
        }
        self.check_pace(world, step)?;
        self.check_actions(world, step)
    }

    pub(super) fn state_was_saved(&mut self) {
        self.saved_reader.clone_from(&self.reader);
    }

    pub(super) fn run_has_ended(&mut self) {
        self.reader.clone_from(&self.saved_reader);
    }

    pub(super) fn state_was_lost(&mut self, world: &World) {
        self.has_lost_state = true;
        (self.reader, self.saved_reader) = Default::default();
        self.log.keep_what_is_on_record(world, self.was_skewed || world.skew != 0);
    }

    pub(super) fn run_has_lasted(&self, lasted: Seconds, limit: Seconds) -> Result<(), Violation> {
        forbid(lasted > limit, Rule::Ladder, "a run does not end")
    }
}
