//! Decides. It owns no clock and does no I/O: time and events go in, actions and notices come out.
#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod budget;
mod concerns;
mod evidence;
mod history;
mod incident;
mod judge;
mod ladder;
mod memory;
mod notice;
mod observation;
mod outage;
mod planned;
mod relief;
mod team;
#[cfg(test)]
mod tests;
mod thresholds;
mod time;
mod topic;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use history::{Class, Entry, Incident};
pub(crate) use memory::{Memory, Outlook, Verdict};
pub(crate) use notice::{Notice, NoticeKind, Priority};
pub(crate) use observation::{
    Bearing, Condition, Controls, Finding, Instance, Means, Observation, Patience, Plan, PlanKind,
    Request, Start,
};
pub(crate) use relief::Resource;
pub(crate) use team::{
    Answer, Blocker, Brief, DESK, Errand, Expecting, Letter, Mail, Obstacle, Pulse, Replacing,
    Reply, Roles, Says, Task, Team, Unread,
};
pub(crate) use thresholds::Thresholds;
pub(crate) use time::{Now, Tick, spoken};
pub(crate) use topic::{MessageType, Topic};

/// Notices wait in memory only while the outbox cannot be written or pages are muted.
const UNSENT_KEPT: usize = 32;

pub(crate) enum Event<'a> {
    Observed(&'a Observation, &'a Controls),
    /// The last `Restart`, `Stop`, `Start` or `Replace` has ended.
    Acted(Outcome),
    Ran(&'a Errand, Result<String, String>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    /// The command succeeded, which proves nothing about the target.
    Done,
    Failed(String),
    /// The prober ended between saving its intent and acting on it.
    Interrupted,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    /// Save what a restart could lose.
    Prepare,
    /// Level 1.
    Restart,
    /// Level 2: TERM, wait, KILL.
    Stop,
    /// Level 2, after the stop.
    Start,
    /// The last rung: create the successor that this is addressed to.
    Replace(Box<Brief>),
    Errand(Errand),
    ClearFlag,
    /// The repair of the finding with this key.
    Repair(String),
}

/// What to do now. The memory must be saved before any action is taken.
#[derive(Debug, Default)]
pub(crate) struct Decision {
    pub actions: Vec<Action>,
    pub log: Vec<String>,
    /// Those that only the memory could show.
    pub findings: Vec<String>,
    /// The run is not over: observe again after this long.
    pub look_again: Option<Duration>,
}

/// Applies one event to a target's memory.
pub(crate) fn step(
    memory: &mut Memory,
    event: Event<'_>,
    now: &Now,
    limits: &Thresholds,
) -> Decision {
    let last = memory.stepped.replace(now.clone());
    let elapsed = last.as_ref().map_or(Duration::ZERO, |last| now.awake_since(last));
    memory.tick = memory.tick.plus(elapsed);
    let slept = last.as_ref().map(|last| now.elapsed_since(last).saturating_sub(elapsed));
    if last.is_some_and(|last| last.boot != now.boot) {
        memory.note_reboot();
    }
    let controls = match event {
        Event::Observed(_, controls) => controls,
        Event::Acted(_) | Event::Ran(..) => &Controls::default(),
    };
    let mut step = Step {
        tick: memory.tick,
        notices_before: memory.notices_made,
        signs: incident::Signs {
            just_woke: slept > Some(Duration::from_secs(1)),
            ..Default::default()
        },
        memory,
        now,
        elapsed,
        limits,
        controls,
        decision: Decision::default(),
    };
    match event {
        Event::Observed(seen, _) => step.judge(seen),
        Event::Acted(outcome) => step.note_outcome(outcome),
        Event::Ran(errand, result) => step.note_errand(errand, result),
    }
    step.decision
}

impl Memory {
    /// An action was decided on, and nothing has been heard of it since.
    pub(crate) fn awaits_outcome(&self) -> bool {
        self.climb.as_ref().is_some_and(ladder::Climb::awaits_outcome)
    }

    /// The open incident, with its downtime up to the last step.
    pub(crate) fn open_incident(&self) -> Option<Incident> {
        self.history.open.as_ref().map(|open| open.as_of(self.tick))
    }

    /// For how long the host has been awake between the first step and the last.
    pub(crate) fn watched_for(&self) -> Duration {
        self.tick.since(Tick::default())
    }

    pub(crate) fn is_climbing(&self) -> bool {
        self.climb.is_some()
    }
}

/// One step in progress. Each file of the policy adds the methods for its own idea.
struct Step<'a> {
    memory: &'a mut Memory,
    now: &'a Now,
    tick: Tick,
    /// Since the step before.
    elapsed: Duration,
    limits: &'a Thresholds,
    controls: &'a Controls,
    decision: Decision,
    signs: incident::Signs,
    notices_before: u64,
}

impl Step<'_> {
    fn log(&mut self, line: impl Into<String>) {
        self.decision.log.push(line.into());
    }

    fn look_again_within(&mut self, wait: Duration) {
        self.decision.look_again = Some(self.decision.look_again.map_or(wait, |own| own.min(wait)));
    }

    fn conclude(&mut self, verdict: Verdict, next: impl Into<String>) {
        self.memory.outlook.verdict = verdict;
        self.memory.outlook.next = next.into();
    }

    /// While pages are muted, only the end of something that a person has heard of is kept for later.
    fn notify(
        &mut self,
        kind: NoticeKind,
        priority: Priority,
        headline: String,
        details: Vec<String>,
        advice: Option<String>,
    ) {
        if self.controls.muted.is_some() && kind != NoticeKind::Resolved {
            return self.log(format!("muted: {headline}"));
        }
        self.log(format!("notice: {headline}"));
        let Memory { notices_made, unsent, .. } = self.memory;
        *notices_made = notices_made.wrapping_add(1);
        let id = format!("{}-{notices_made}", self.now.wall.as_millisecond());
        unsent.push(Notice {
            id,
            at: self.now.wall,
            kind,
            priority,
            headline,
            details,
            advice,
            topic: Topic::default(),
        });
        unsent.drain(..unsent.len().saturating_sub(UNSENT_KEPT));
    }
}
