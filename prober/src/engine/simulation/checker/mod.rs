//! Judges what the prober did and said against the world's ground truth. It never reads the policy's state.
//!
//! The rules allow for what the prober cannot know, and each allowance ends when its cause does:
//!
//! - A lost state file loses the cooldown and the open incidents. It also loses any restart that the gateway's own
//!   record of starts does not show as following a crash.
//! - Only the wall clock spans a reboot, or the prober's move to another machine. If that clock has jumped since the
//!   last check, a wait may end early. A move may then also pass for a reboot, after which one start spends no budget.
//! - A stop during an announced restart, or during one of the prober's own, is taken for part of that restart. One that
//!   was called off lasts for `stop_timeout_seconds`.
//! - After `prober stop`, a remote target with no supervisor that is started and dies between two probes still reads as
//!   stopped.
//! - A prober that cannot save its state may repeat a page. It also forgets what it saw meanwhile, such as a confirmed
//!   stop, or that a platform had recovered.
//! - A target with no identity that fails on and off may answer while its restart command still runs, and then passes
//!   for its own successor. If the budget never runs out, each such restart is told in a message, and no page stays
//!   open.
//! - A platform or a turn that recovers and sticks again while its gateway is not up counts as stuck throughout.
//! - With no sidecar as a witness, an outage that begins and ends between two probes may leave no trace.

mod actions;
mod notifications;
mod pace;
mod record;

use std::time::Duration;

use prober_policy::{Action, Controls, Notification, Observation, Record};

use self::actions::ActionLog;
use self::notifications::Reader;
use self::record::LastLook;
use super::scenario::{Scenario, Seconds};
use super::world::World;

/// What must hold for every seed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rule {
    /// There are no more restarts in a window than are allowed.
    Budget,
    /// Restarts and repairs keep their distance, which is the back-off only for a certain death.
    Cooldown,
    /// Probes are hurried only for a certain death, and nothing is restarted while someone else's process loads.
    Careful,
    /// A certain death is confirmed quickly, and is not made to wait for the cooldown.
    Prompt,
    /// A healthy process is restarted only on request, or for a fault that calls for it.
    Healthy,
    /// The prober takes no action of its own during a pause.
    Paused,
    /// An operator's stop is not undone.
    DeliberateStop,
    /// Nothing is restarted while it starts, during planned work, or before `hung_after_seconds`.
    Grace,
    /// No restart is tried that is bound to fail, unless it is forced.
    BrokenConfig,
    /// Nothing is stopped without a way to start it, and every run ends.
    Ladder,
    /// Nothing is started while the old process lives.
    SecondProcess,
    /// No action is taken on a decision that was not saved.
    Recorded,
    /// "Back online" means up, "restarted" means a new process, and a refusal gives a true reason.
    Truthful,
    /// Nobody is paged while muted, or for a planned restart, a suspend or a stepped clock.
    Quiet,
    /// An incident opens once, and reminders keep their distance.
    NoStorm,
    /// Once the faults stop, the target is healthy or a person has been paged.
    WellOrPaged,
    /// Every lasting fault is paged by itself, or named in the page of the outage.
    Told,
    /// The record accounts for every second, counts no time down or unwatched as up, and is exact where there is a
    /// witness. A message gives the record's length.
    OneStory,
    /// Once the causes are mended, the target is healthy and every incident is closed.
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
    pub seen: &'a Observation<'a>,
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
    /// The wall clock's skew at the last saved probe, and when a probe last found it changed.
    skew: i64,
    skewed_at: Option<Seconds>,
    /// The process that was there when the state was last lost.
    forgotten_process: Option<u32>,
    last_look: Option<LastLook>,
    saved_look: Option<LastLook>,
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
            skewed_at: None,
            forgotten_process: None,
            last_look: None,
            saved_look: None,
        }
    }

    pub(super) fn check(
        &mut self,
        world: &World,
        step: &Step,
        record: &Record,
    ) -> Result<(), Violation> {
        if world.skew != self.skew {
            self.skewed_at = Some(world.now);
        }
        if world.boots != self.boots {
            self.log.host_rebooted();
        }
        // Only the wall clock spans a reboot or a move, and tells one from the other.
        // If it was wrong, no wait can be held to, and a move may pass for a reboot.
        if (world.boots, world.node) != (self.boots, self.node) && world.skew != self.skew {
            self.log.host_rebooted();
            self.log.forget_times(world.now);
            self.reader.forget_times();
        }
        if step.is_saved {
            (self.boots, self.node, self.skew) = (world.boots, world.node, world.skew);
        }
        for notification in step.notifications {
            self.check_notification(world, step, notification)?;
        }
        self.check_record(world, step, record)?;
        if step.is_saved {
            self.state_was_saved();
        }
        self.check_pace(world, step)?;
        self.check_actions(world, step)
    }

    pub(super) fn state_was_saved(&mut self) {
        self.saved_reader.clone_from(&self.reader);
        self.saved_look.clone_from(&self.last_look);
    }

    pub(super) fn run_has_ended(&mut self) {
        self.reader.clone_from(&self.saved_reader);
        self.last_look.clone_from(&self.saved_look);
    }

    pub(super) fn state_was_lost(&mut self, world: &World) {
        self.forgotten_process = Some(world.process.id);
        (self.reader, self.saved_reader, self.last_look, self.saved_look) = Default::default();
        // The gateway dates its starts by the wall clock.
        let skewed_at = if world.skew == self.skew { self.skewed_at } else { Some(world.now) };
        self.log.keep_what_is_on_record(world, skewed_at);
    }

    pub(super) fn run_has_lasted(&self, lasted: Seconds, limit: Seconds) -> Result<(), Violation> {
        forbid(lasted > limit, Rule::Ladder, "a run does not end")
    }
}
