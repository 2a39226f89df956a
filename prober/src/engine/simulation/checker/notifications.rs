//! What a person is told: that it is true, that it is not too much, and that in the end it is enough.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use prober_policy::{Notification, NotificationKind};

use super::{Checker, Rule, Step, Violation, forbid};
use crate::engine::simulation::scenario::{Fault, Seconds, Visibility};
use crate::engine::simulation::view::PAGED;
use crate::engine::simulation::world::{Phase, StoppedBy, World};

/// An outage can run into only so many reasons to escalate, and faults.
const MOST_TURNS_FOR_THE_WORSE: u32 = 12;
const NOTIFICATIONS_KEPT: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Topic {
    Outage,
    Fault(Fault),
}

#[derive(Clone)]
struct Incident {
    last_page: Option<Seconds>,
    turns: u32,
}

/// What a person knows who has read every notification.
#[derive(Clone, Default)]
pub(super) struct Reader {
    open: BTreeMap<Topic, Incident>,
    /// The faults that the pages of the open outage have named.
    named: BTreeSet<Fault>,
    /// The process that was said to have been stopped on purpose.
    stopped: Option<u32>,
    /// When an announcement was last said to have come to nothing, and for which process.
    overrun: Option<(Seconds, u32)>,
    /// When a recovery was last reported in a single message.
    recovered: Option<Seconds>,
    /// The ids of the notifications on their way, oldest first.
    undelivered: VecDeque<String>,
}

impl Reader {
    pub(super) fn forget_times(&mut self) {
        self.open.values_mut().for_each(|incident| incident.last_page = None);
        self.overrun = self.overrun.map(|(at, _)| (at, u32::MAX));
    }
}

/// A notification is about the outage, or about findings. The first topic is that of its headline.
fn topics(notification: &Notification) -> Vec<Topic> {
    if !notification.headline.contains("attention: ")
        && !notification.headline.contains("this trouble: ")
    {
        return vec![Topic::Outage];
    }
    let named = |line: &String| PAGED.iter().find(|(_, words)| line.contains(words));
    let lines = std::iter::once(&notification.headline).chain(&notification.details);
    lines.filter_map(named).map(|(fault, _)| Topic::Fault(*fault)).collect()
}

impl Checker<'_> {
    pub(super) fn check_notification(
        &mut self,
        world: &World,
        step: &Step,
        notification: &Notification,
    ) -> Result<(), Violation> {
        // A wrong clock may cut planned work short, and what is then opened must be closed.
        let ended_early = (self.log.was_misled_in_plan()
            && notification.headline.contains("did not finish"))
            || notification.kind == NotificationKind::Resolved;
        forbid(
            self.scenario.harmless && !ended_early,
            Rule::Quiet,
            "spoke when nothing had gone wrong",
        )?;
        let muted =
            step.controls.muted.is_some() && notification.kind != NotificationKind::Resolved;
        forbid(muted, Rule::Quiet, "paged while muted")?;
        self.check_truth(world, &notification.headline)?;
        self.reader.undelivered.push_back(notification.id.clone());
        if topics(notification) == [Topic::Outage] {
            let lines = || std::iter::once(&notification.headline).chain(&notification.details);
            let named = PAGED.iter().filter(|(_, words)| lines().any(|line| line.contains(words)));
            if notification.kind == NotificationKind::Opened {
                self.reader.named.clear();
            }
            self.reader.named.extend(named.map(|(fault, _)| *fault));
        }
        if notification.kind != NotificationKind::Event {
            for (index, topic) in topics(notification).into_iter().enumerate() {
                self.check_sequence(world, topic, notification.kind, index == 0)?;
            }
        }
        Ok(())
    }

    fn check_truth(&mut self, world: &World, headline: &str) -> Result<(), Violation> {
        let says = |words: &[&str]| words.iter().any(|words| headline.contains(words));
        let process = &world.process;
        let restarted = says(&["was restarted", "was started"]);
        let recovered = restarted || says(&["back online", "is running"]);
        forbid(recovered && process.phase != Phase::Up, Rule::Truthful, "called it up")?;
        let same = self.log.attempt.is_none_or(|attempt| attempt.old_process == process.id);
        let provable = self.scenario.visibility == Visibility::Local;
        forbid(restarted && same && provable, Rule::Truthful, "called the old process restarted")?;
        if restarted {
            self.reader.recovered = Some(world.now);
        }
        if says(&["but its planned restart"]) {
            let last = self.reader.overrun.replace((world.now, process.id));
            let silence = self.scenario.limits.remind_after.as_secs();
            let soon = last.is_some_and(|(at, id)| id == process.id && world.now - at < silence);
            forbid(soon, Rule::NoStorm, "kept reporting a stuck flag")?;
        }
        let scenario = self.scenario;
        let is_able = scenario.has_restart && !world.has(Fault::NoView);
        forbid(
            is_able && says(&["not restarted: no restart command"]),
            Rule::Truthful,
            "refused for want of a command",
        )?;
        if says(&["is left stopped"]) {
            let ours = process.phase == Phase::Stopped(StoppedBy::Prober)
                && self.forgotten_process != Some(process.id);
            let passed_for_successor = scenario.visibility == Visibility::Nameless
                && self.reader.recovered.is_some()
                && self.log.attempt.is_some_and(|attempt| attempt.old_process == process.id);
            forbid(
                ours && !passed_for_successor,
                Rule::Truthful,
                "took its own stop for an operator's",
            )?;
            self.reader.stopped = Some(process.id);
        }
        Ok(())
    }

    /// Findings share a notification, whose kind is that of the one in its `headline`.
    fn check_sequence(
        &mut self,
        world: &World,
        topic: Topic,
        kind: NotificationKind,
        headline: bool,
    ) -> Result<(), Violation> {
        let known = self.reader.open.remove(&topic);
        let (was_open, turns) = (known.is_some(), known.as_ref().map_or(0, |known| known.turns));
        let turns = turns + u32::from(kind == NotificationKind::Worse);
        let silence = self.scenario.limits.remind_after.as_secs();
        let soon =
            known.and_then(|known| known.last_page).is_some_and(|at| world.now - at < silence);
        forbid(soon && kind == NotificationKind::Reminder, Rule::NoStorm, "reminded too soon")?;
        forbid(turns > MOST_TURNS_FOR_THE_WORSE, Rule::NoStorm, "kept saying that it was worse")?;
        if headline {
            let opens = kind == NotificationKind::Opened;
            forbid(opens && was_open, Rule::NoStorm, "opened an incident twice")?;
            forbid(!opens && !was_open, Rule::Truthful, "spoke of an incident that was not open")?;
        }
        if kind != NotificationKind::Resolved {
            self.reader.open.insert(topic, Incident { last_page: Some(world.now), turns });
        }
        Ok(())
    }

    /// Notifications may be dropped only from the front of a queue that has been held up for long.
    pub(in crate::engine::simulation) fn delivered(
        &mut self,
        notification: &Notification,
    ) -> Result<(), Violation> {
        self.has_heard_of_failed_save |=
            topics(notification).contains(&Topic::Fault(Fault::FailedSave));
        let queue = &mut self.reader.undelivered;
        let place = queue.iter().position(|id| *id == notification.id);
        let lost = place != Some(0) && (place.is_none() || queue.len() <= NOTIFICATIONS_KEPT);
        queue.drain(..place.map_or(0, |place| place + 1));
        forbid(lost, Rule::Closed, "lost a notification, or sent it out of order")
    }

    pub(in crate::engine::simulation) fn was_told_to_start_it(&self, world: &World) -> bool {
        // Nothing is left to see of a start from afar that has failed between two probes.
        let is_untraceable = world.stop_order.is_some()
            && self.scenario.visibility != Visibility::Local
            && !self.scenario.supervised
            && world.process.phase == Phase::Dead
            && world.seen_up_at < world.process.born;
        self.reader.stopped.is_some()
            && (matches!(world.process.phase, Phase::Stopped(_)) || is_untraceable)
    }

    pub(in crate::engine::simulation) fn all_is_well_or_paged(
        &self,
        world: &World,
    ) -> Result<(), Violation> {
        let told = |topic| self.reader.open.contains_key(&topic);
        let untold = |fault| world.has(fault) && !told(Topic::Fault(fault));
        if world.has(Fault::FailedSave) {
            return forbid(
                !self.has_heard_of_failed_save,
                Rule::WellOrPaged,
                "it cannot save, and is silent",
            );
        }
        forbid(
            !self.reader.undelivered.is_empty(),
            Rule::WellOrPaged,
            "a notification is not sent",
        )?;
        if world.has(Fault::NoView) {
            return forbid(
                untold(Fault::NoView),
                Rule::WellOrPaged,
                "it has no view, and is silent",
            );
        }
        forbid(untold(Fault::DeadSidecar), Rule::Told, "a fault beside the target is not told")?;
        if self.was_told_to_start_it(world) && !world.has(Fault::StuckRestore) {
            return Ok(());
        }
        // Trouble that keeps ending by itself is told in single messages. A target with no identity that fails on
        // and off passes for its own successor.
        let is_nameless = self.scenario.visibility == Visibility::Nameless;
        let recurs = (world.has(Fault::NaggingFlag) && self.reader.overrun.is_some())
            || ((world.has(Fault::CrashLoop) || (world.has(Fault::Flapping) && is_nameless))
                && self.reader.recovered > Some(self.scenario.calm_at));
        if recurs {
            return Ok(());
        }
        use Fault::{
            BrokenConfig, DeadPlatform, ErrorBurst, FailedJob, SecondFailedJob, StuckPlatform,
            StuckRestore, StuckTurn,
        };
        let mut certain =
            [BrokenConfig, FailedJob, SecondFailedJob, StuckRestore, ErrorBurst].into_iter();
        if !world.is_healthy() {
            forbid(!told(Topic::Outage), Rule::WellOrPaged, "it is down, and nobody was paged")?;
            // The report of a remote gateway is gone with it.
            let is_hidden = |fault| untold(fault) && !self.reader.named.contains(&fault);
            let is_local = self.scenario.visibility == Visibility::Local;
            return forbid(
                is_local && certain.any(is_hidden),
                Rule::Told,
                "an outage hides a fault",
            );
        }
        let mut lasting = certain.chain([StuckPlatform, DeadPlatform, StuckTurn]);
        forbid(lasting.any(untold), Rule::Told, "it is degraded, and nobody was paged")
    }

    pub(in crate::engine::simulation) fn all_is_closed(
        &self,
        world: &World,
    ) -> Result<(), Violation> {
        forbid(!world.is_healthy(), Rule::Closed, "it was not brought back")?;
        forbid(world.flag.is_some(), Rule::Closed, "the flag was never cleared")?;
        let open = !self.reader.open.is_empty() || !self.reader.undelivered.is_empty();
        forbid(open, Rule::Closed, "an incident got no closing notification")
    }
}
