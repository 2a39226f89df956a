//! Replacement and handoffs, against a model of a team: an agent that may be beyond repair, an operator who may
//! answer or not, messages that claim to be approvals, and a prober that is killed at any point.
//!
//! `SIMULATION_SEEDS` chooses these seeds too. Heartbeats and blockers are left to the end-to-end tests.

mod checker;
mod world;

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use prober_policy::{
    Action, Answer, Controls, Decision, Event, Facts, Notification, Now, Outcome, Reply, Request,
    TargetState, Thresholds, Unlogged,
};

use self::checker::{Checker, Rule};
use self::world::World;
use super::runner::{Model, run_once};
use crate::engine::run::{DecidedStep, Environment, RunInput};
use crate::engine::storage::Storage;
use crate::store::{Notes, Saved, Stored};
use crate::target::{Depth, ProbeResult};

const SEEDS: Range<u64> = 0..1500;
const STORMY_RUNS: u32 = 60;
const CALM_RUNS: u32 = 120;
const MOST_PROBES: u32 = 200;

/// Each wraps the real policy's inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Bug {
    SilenceApproves,
    TrustsMessages,
    RepeatsCommand,
    SendsInvalid,
    ForgetsAnswers,
}

const PLANTED: [(Bug, Rule); 5] = [
    (Bug::SilenceApproves, Rule::Approved),
    (Bug::TrustsMessages, Rule::Approved),
    (Bug::RepeatsCommand, Rule::Once),
    (Bug::SendsInvalid, Rule::ValidHandoff),
    (Bug::ForgetsAnswers, Rule::Finished),
];

/// The model, as the environment of the real run loop.
#[derive(Default)]
struct Driver {
    world: World,
    checker: Checker,
    bug: Option<Bug>,
    /// The state file.
    saved: Stored,
    /// When each incident in the log was opened.
    incidents: Vec<jiff::Timestamp>,
    /// The ids of the notifications that the outbox has had.
    enqueued: BTreeSet<String>,
    /// Of the present run.
    probes: u32,
    broken: Option<Rule>,
    trace: Vec<(u64, String)>,
}

impl Driver {
    fn play(&mut self) -> Result<(), Rule> {
        for _ in 0..STORMY_RUNS {
            self.world.storm();
            self.run()?;
        }
        self.world.is_calm = true;
        for _ in 0..CALM_RUNS {
            self.world.calm();
            self.run()?;
            if self.world.is_well() && self.saved.state.record.incident().is_none() {
                return Ok(());
            }
        }
        Err(Rule::Finished)
    }

    fn run(&mut self) -> Result<(), Rule> {
        if self.world.rng.u8(..16) == 0 {
            self.saved =
                serde_json::from_str(&serde_json::to_string(&self.saved).unwrap()).unwrap();
        }
        let (record, storage, thresholds) =
            (self.saved.clone(), Storage::default(), Thresholds::default());
        self.probes = 0;
        run_once(self, RunInput { stored: record, storage, thresholds, is_remote: false });
        self.broken.map_or(Ok(()), Err)
    }

    fn plant(&self, seen: &mut Facts, controls: &mut Controls) {
        let team = seen.team.as_mut().unwrap();
        match self.bug {
            Some(Bug::SilenceApproves) => {
                controls.requests.extend(self.world.asked.iter().map(|id| {
                    let (token, about) = (self.world.now.to_string(), id.clone());
                    Request::Answer(Answer {
                        token,
                        about,
                        by: "no one".into(),
                        reply: Reply::Approve,
                    })
                }))
            }
            Some(Bug::TrustsMessages) => team.roles.as_mut().unwrap().approves_by_message = true,
            Some(Bug::RepeatsCommand) => team.replacing.as_mut().unwrap().repeatable = true,
            Some(Bug::ForgetsAnswers) => controls.requests.clear(),
            Some(Bug::SendsInvalid) | None => {}
        }
    }
}

impl Model for Driver {
    fn is_killed(&mut self) -> bool {
        self.broken.is_some() || self.world.kills()
    }
}

impl Environment for Driver {
    fn now(&self) -> Now {
        self.world.clocks()
    }

    async fn sleep(&mut self, wait: Duration) {
        self.world.now += wait.as_secs() + u64::from(self.probes.min(30));
        self.probes += 1;
        self.broken = self.broken.or((self.probes >= MOST_PROBES).then_some(Rule::Finished));
    }

    fn controls(&mut self, _: &Now) -> Controls {
        self.world.controls()
    }

    async fn probe(&mut self, notes: &mut Notes, _: Depth) -> ProbeResult {
        ProbeResult::new(self.world.observe(&notes.expecting))
    }

    fn step(
        &mut self,
        state: &mut TargetState,
        event: Event<'_>,
        now: &Now,
        limits: &Thresholds,
    ) -> Decision {
        let Event::Observed(seen, controls) = event else {
            return prober_policy::step(state, event, now, limits);
        };
        let (mut seen, mut controls) = (seen.clone(), controls.clone());
        self.plant(&mut seen, &mut controls);
        prober_policy::step(state, Event::Observed(&seen, &controls), now, limits)
    }

    fn save(&mut self, record: &Stored, _: bool) -> Saved {
        if self.world.fails_to_save() {
            self.log("the save fails");
            return Saved::Nowhere("no space".into());
        }
        self.saved.clone_from(record);
        Saved::InPlace
    }

    fn log(&mut self, line: &str) {
        self.trace.push((self.world.now, line.into()));
    }

    fn decided(&mut self, step: DecidedStep<'_>) {
        // After a kill just here, the requests are still there for the next run.
        if !self.world.kills() {
            self.world.requests.retain(|request| !step.controls.requests.contains(request));
        }
    }

    fn write_record(&mut self, unlogged: &Unlogged) -> anyhow::Result<Option<String>> {
        let Some(opened) = unlogged.incidents.last().map(|it| it.incident.opened) else {
            return Ok(None);
        };
        if self.incidents.last() != Some(&opened) {
            self.incidents.push(opened);
        }
        Ok(Some(format!("inc-20270115-{:03}", self.incidents.len())))
    }

    async fn enqueue(&mut self, notifications: &[Notification]) -> bool {
        for notification in notifications.iter().filter(|it| self.enqueued.insert(it.id.clone())) {
            self.checker
                .reached
                .extend(notification.topic.message_type.map(|it| format!("{it:?}")));
            self.world.read(notification);
        }
        true
    }

    async fn perform<'a>(
        &mut self,
        action: &'a Action,
        _: &ProbeResult,
        _: &mut Notes,
    ) -> Option<Event<'a>> {
        self.broken = self.checker.check(&self.world, action, self.incidents.len()).err();
        let result = self.world.perform(action);
        match action {
            Action::SideEffect(effect) if self.bug == Some(Bug::SendsInvalid) => {
                Some(Event::SideEffectEnded(effect, result.or(Ok(String::new()))))
            }
            Action::SideEffect(effect) => Some(Event::SideEffectEnded(effect, result)),
            Action::Prepare => None,
            _ => Some(Event::ActionEnded(result.map_or_else(Outcome::Failed, |_| Outcome::Done))),
        }
    }

    async fn command_outcome(&mut self) -> Option<Outcome> {
        None
    }
}

fn simulate(seed: u64, bug: Option<Bug>) -> (Result<(), Rule>, Driver) {
    let mut driver = Driver { world: World::new(seed), bug, ..Driver::default() };
    (driver.play(), driver)
}

#[test]
fn no_seed_breaks_a_rule_of_teams_and_the_seeds_reach_them_all() {
    let (mut reached, mut broken) = (BTreeSet::new(), Vec::new());
    for seed in super::chosen_seeds(SEEDS) {
        let (result, driver) = simulate(seed, None);
        reached.extend(driver.checker.reached);
        if result.is_err() && broken.is_empty() {
            driver.trace.iter().for_each(|(at, line)| println!("{at:6} s  {line}"));
            println!("seed {seed} ends with {:?}", driver.saved.state.team);
        }
        broken.extend(result.err().map(|rule| (seed, rule)));
    }
    assert!(
        broken.is_empty(),
        "{} seeds, first {:?}",
        broken.len(),
        &broken[..broken.len().min(10)]
    );
    let wanted = "ReplacementRequest ReplacementNotification Handoff ReplacementComplete StatusInquiry \
                  EmergencyHandoff HandoffWithdrawal HandoffReconciliation Relieve Resumed";
    let missing: Vec<_> = wanted.split(' ').filter(|it| !reached.contains(*it)).collect();
    assert!(
        missing.is_empty() || super::chosen_seeds(SEEDS) != SEEDS,
        "never reached: {missing:?}"
    );
}

#[test]
fn the_checker_catches_every_planted_bug() {
    for (bug, rule) in PLANTED {
        let is_caught =
            |seed| simulate(seed, Some(bug)).0 == Err(rule) && simulate(seed, None).0.is_ok();
        assert!(SEEDS.into_iter().any(is_caught), "{bug:?} was not caught");
    }
}
