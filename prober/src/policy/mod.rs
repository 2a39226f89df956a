//! Decides. It owns no clock and does no I/O: time and events go in, actions and notices come out.
#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod budget;
mod concerns;
mod evidence;
mod judge;
mod ladder;
mod memory;
mod notice;
mod observation;
mod outage;
mod planned;
#[cfg(test)]
mod tests;
mod thresholds;
mod time;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use memory::{Memory, Outlook, Verdict};
pub(crate) use notice::{Notice, NoticeKind, Priority};
pub(crate) use observation::{
    Bearing, Condition, Controls, Finding, Instance, Means, Observation, Patience, Plan, PlanKind,
    Request, Start,
};
pub(crate) use thresholds::Thresholds;
pub(crate) use time::{Now, Tick, spoken};

/// Notices wait in memory only while the outbox cannot be written or pages are muted.
const UNSENT_KEPT: usize = 32;

pub(crate) enum Event<'a> {
    Observed(&'a Observation, &'a Controls),
    /// The last `Restart`, `Stop` or `Start` has ended.
    Acted(Outcome),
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
    ClearFlag,
    /// The repair of the finding with this key.
    Repair(String),
}

/// What to do now. The memory must be saved before any action is taken.
#[derive(Debug, Default)]
pub(crate) struct Decision {
    pub actions: Vec<Action>,
    pub log: Vec<String>,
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
    if last.is_some_and(|last| last.boot != now.boot) {
        memory.note_reboot();
    }
    let controls = match event {
        Event::Observed(_, controls) => controls,
        Event::Acted(_) => &Controls::default(),
    };
    let mut step = Step {
        tick: memory.tick,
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
    }
    step.decision
}

impl Memory {
    /// An action was decided on, and nothing has been heard of it since.
    pub(crate) fn awaits_outcome(&self) -> bool {
        self.climb.as_ref().is_some_and(ladder::Climb::awaits_outcome)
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
}

impl Step<'_> {
    fn log(&mut self, line: impl Into<String>) {
        self.decision.log.push(line.into());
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
        unsent.push(Notice { id, at: self.now.wall, kind, priority, headline, details, advice });
        unsent.drain(..unsent.len().saturating_sub(UNSENT_KEPT));
    }
}
