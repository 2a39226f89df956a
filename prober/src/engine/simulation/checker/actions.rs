//! Safety: what the prober may do to the target, and when.

use prober_policy::{Action, Condition, PlannedRestartKind, Request, RestoreStage};

use super::{Checker, Rule, Step, Violation, forbid};
use crate::engine::simulation::scenario::{Fault, Seconds, Visibility};
use crate::engine::simulation::world::{Phase, StoppedBy, World};

/// What the prober has done and been shown.
#[derive(Default)]
pub(super) struct ActionLog {
    /// The attempts that spent budget, and whether the gateway's own record shows each as a restart.
    spent: Vec<(Seconds, bool)>,
    cooling_since: Option<Seconds>,
    pub attempt: Option<Attempt>,
    /// The host has rebooted, and the target has been neither up nor started since.
    free_start: bool,
    /// A restart was announced or begun since it was last up, so a stop may be part of that.
    stop_is_ambiguous: bool,
    /// When the prober last took a step against a process, whose command may still end it.
    last_step: Option<(Seconds, u32)>,
    /// Consecutive saved probes that found it stopped with nothing announced, and whether they have been enough.
    stopped_probes: u32,
    /// The process that the last probe named. A stop of another has to be confirmed afresh.
    probed_process: Option<String>,
    stop_is_settled: bool,
    plan: Option<SeenPlan>,
    /// An announcement overran or ran into another, which forfeits the grace of later ones.
    plans_abused: bool,
    repaired: Option<Seconds>,
    /// When the prober last had to go by a wall clock that was wrong. A wait that was running then may end early.
    misled_at: Option<Seconds>,
}

#[derive(Clone, Copy)]
pub(super) struct Attempt {
    pub old_process: u32,
    asked: bool,
    forced: bool,
    spends: bool,
    started: bool,
}

struct SeenPlan {
    id: String,
    since: Seconds,
    fulfilled: bool,
}

impl ActionLog {
    pub(super) fn host_rebooted(&mut self) {
        self.free_start = true;
        self.stopped_probes = 0;
    }

    pub(super) fn forget_times(&mut self, now: Seconds) {
        self.spent.clear();
        self.misled_at = Some(now);
        (self.cooling_since, self.repaired, self.plans_abused) = (None, None, true);
    }

    /// Whether a wait that began then may have been cut short.
    pub(super) fn was_misled_since(&self, began: Seconds) -> bool {
        self.misled_at >= Some(began)
    }

    /// Whether the announcement that is there now may have been.
    pub(super) fn was_misled_in_plan(&self) -> bool {
        self.plan.as_ref().is_some_and(|plan| self.was_misled_since(plan.since))
    }

    /// A lost state file costs at most one fresh budget, and none of what the gateway has recorded.
    pub(super) fn keep_what_is_on_record(&mut self, world: &World, skewed_at: Option<Seconds>) {
        let is_local = world.scenario.visibility == Visibility::Local;
        self.spent.retain(|&(at, recorded)| is_local && recorded && skewed_at < Some(at));
        (self.cooling_since, self.repaired) = (None, None);
        (self.stopped_probes, self.stop_is_settled) = (0, false);
    }

    fn follow_plan(&mut self, world: &World, step: &Step) {
        let Some(plan) = step.seen.facts.planned_restart() else {
            self.plans_abused &=
                !(step.seen.condition == Condition::Up && step.is_saved && !step.run_goes_on);
            self.plan = None;
            return;
        };
        if self.plan.as_ref().is_none_or(|known| known.id != plan.id) {
            self.plans_abused |= self.plan.is_some();
            self.plan = Some(SeenPlan { id: plan.id.clone(), since: world.now, fulfilled: false });
        }
        let known = self.plan.as_mut().unwrap();
        known.fulfilled |= plan.superseded && step.seen.condition == Condition::Up;
        self.plans_abused |= plan.kind == PlannedRestartKind::Flag
            && !known.fulfilled
            && world.now - known.since >= world.scenario.grace();
    }

    fn follow_stop(&mut self, world: &World, step: &Step) {
        let announced = step.seen.facts.planned_restart().is_some()
            || step.controls.requests.contains(&Request::Verify);
        let stopped = step.seen.condition == Condition::Stopped;
        if step.seen.facts.instance.is_some() && step.seen.facts.instance != self.probed_process {
            self.probed_process.clone_from(&step.seen.facts.instance);
            self.stopped_probes = 0;
        }
        let counts = stopped && !announced && step.is_saved;
        self.stopped_probes = if counts { self.stopped_probes + 1 } else { 0 };
        self.stop_is_settled &= stopped || step.seen.condition == Condition::Unknown;
        self.stop_is_settled |=
            self.stopped_probes >= world.scenario.limits.missed_checks_before_action;
        let may_be_ended = self.last_step.is_some_and(|(at, id)| {
            id == world.process.id && world.now - at < world.scenario.limits.stop_timeout.as_secs()
        });
        if announced && !self.stop_is_settled {
            self.stop_is_ambiguous = true;
        } else if step.seen.condition == Condition::Up
            && !announced
            && !step.run_goes_on
            && !may_be_ended
        {
            self.stop_is_ambiguous = false;
        }
    }
}

impl Checker<'_> {
    pub(super) fn check_actions(&mut self, world: &World, step: &Step) -> Result<(), Violation> {
        let log = &mut self.log;
        log.follow_plan(world, step);
        log.follow_stop(world, step);
        // Only a start of the sidecar that has not worked delays the next.
        if !step.seen.faults.iter().any(|it| it.is_repairable) {
            log.repaired = None;
        }
        if step.controls.requests.contains(&Request::Reset) {
            (log.spent, log.cooling_since) = (Vec::new(), None);
        }
        if let Some(attempt) = log.attempt.filter(|attempt| attempt.spends)
            && let Some((_, recorded)) = log.spent.last_mut()
            && world.process.id == attempt.old_process + 1
        {
            *recorded = world.starts.last().is_some_and(|start| !start.planned);
        }
        log.free_start &= step.seen.condition != Condition::Up;

        for action in step.actions {
            let is_step = matches!(action, Action::Restart | Action::Stop | Action::Start);
            forbid(
                is_step && !step.is_saved,
                Rule::Recorded,
                "acted on a decision that was not saved",
            )?;
            match action {
                Action::Prepare => self.check_new_attempt(world, step)?,
                Action::Restart | Action::Stop | Action::Start => {
                    self.check_recovery_step(world, action)?
                }
                Action::Replace(_) | Action::SideEffect(_) => {
                    forbid(true, Rule::Ladder, "took a step that is not set up")?
                }
                Action::ClearFlag => {
                    forbid(world.has(Fault::Pause), Rule::Paused, "cleared a flag")?
                }
                Action::Repair(_) => {
                    forbid(world.has(Fault::Pause), Rule::Paused, "made a repair")?;
                    let last = self.log.repaired.replace(world.now);
                    let hasty = last.is_some_and(|last| world.now - last < 60);
                    forbid(hasty, Rule::Cooldown, "made a repair again within a minute")?;
                }
            }
        }
        Ok(())
    }

    fn check_new_attempt(&mut self, world: &World, step: &Step) -> Result<(), Violation> {
        let (log, limits) = (&mut self.log, &self.scenario.limits);
        let asked = |force| step.controls.requests.contains(&Request::Restart { force });
        let (forced, asked) = (asked(true), asked(true) || asked(false));
        let free = std::mem::take(&mut log.free_start) && !step.seen.is_alive();
        let spends = !asked && !free;
        log.attempt =
            Some(Attempt { old_process: world.process.id, asked, forced, spends, started: false });
        if asked {
            return Ok(());
        }
        forbid(self.scenario.harmless, Rule::Healthy, "restarted it when nothing had gone wrong")?;
        let raced = world.has_newcomer() && step.seen.condition == Condition::Dead;
        forbid(raced, Rule::Careful, "raced a start by hand")?;
        if world.is_healthy() {
            let busy_wait = if world.has(Fault::Busy) { limits.busy_wait.as_secs() } else { 0 };
            let wait = limits.degraded_restart_after.as_secs();
            let has_lasted = |fault, least| {
                world
                    .has_had(fault)
                    .is_some_and(|it| it >= least || log.was_misled_since(world.now - it))
            };
            let turn_wait = wait.min(limits.hung_after.as_secs()) + 4 * busy_wait;
            let earned = wait > 0
                && (has_lasted(Fault::StuckPlatform, wait + busy_wait)
                    || has_lasted(Fault::StuckTurn, turn_wait));
            let mends = world.has(Fault::ClosedPort)
                && step.controls.requests.iter().any(|it| matches!(it, Request::RestartFor { .. }));
            forbid(!earned && !mends, Rule::Healthy, "restarted a healthy process")?;
        } else if let Some(since) = world.process.unwell_since
            && step.seen.condition == Condition::Hung
            && self.scenario.visibility == Visibility::Local
        {
            let proved_after = world.stillness().map(|it| if it.is_suspended { 30 } else { 15 });
            let hasty = world.now - since < proved_after.unwrap_or(limits.hung_after.as_secs());
            forbid(hasty, Rule::Grace, "restarted it before hung_after")?;
        }
        if spends {
            log.spent.retain(|(at, _)| world.now - at < limits.restart_window.as_secs());
            let least = match log.spent.len() {
                _ if !(limits.backs_off && world.is_certainly_dead()) => {
                    limits.restart_cooldown.as_secs()
                }
                0 => 0,
                1 => 10,
                _ => 60,
            };
            log.spent.push((world.now, false));
            let over = log.spent.len() > limits.max_restarts_per_hour as usize;
            forbid(over, Rule::Budget, "made one restart too many in the window")?;
            let cooling = |since| world.now - since < least;
            forbid(
                log.cooling_since.is_some_and(cooling),
                Rule::Cooldown,
                "restarted it too soon",
            )?;
            log.cooling_since = Some(world.now);
        }
        Ok(())
    }

    fn check_recovery_step(&mut self, world: &World, action: &Action) -> Result<(), Violation> {
        let (log, scenario, process) = (&mut self.log, self.scenario, &world.process);
        let Some(attempt) = &mut log.attempt else {
            return forbid(true, Rule::Ladder, "acted with no backup");
        };
        let ambiguous = std::mem::replace(&mut log.stop_is_ambiguous, true);
        log.last_step = Some((world.now, process.id));
        let unable =
            if *action == Action::Restart { !scenario.has_restart } else { !scenario.has_start };
        forbid(unable, Rule::Ladder, "took a step with no way to start it again")?;
        if *action == Action::Start {
            forbid(
                std::mem::replace(&mut attempt.started, true),
                Rule::Ladder,
                "started it twice",
            )?;
            forbid(
                process.is_alive(),
                Rule::SecondProcess,
                "started a second process beside the first",
            )?;
        }
        forbid(world.has(Fault::NoView), Rule::Healthy, "acted on what it could not see")?;
        forbid(world.has(Fault::BrokenConfig) && !attempt.forced, Rule::BrokenConfig, "acted")?;
        let is_half_restored = matches!(world.restore, Some(RestoreStage::Blocked(_)));
        forbid(
            is_half_restored && !attempt.forced,
            Rule::BrokenConfig,
            "acted on a half restored home",
        )?;
        if attempt.asked {
            return Ok(());
        }
        forbid(world.has(Fault::Pause), Rule::Paused, "acted")?;
        let deliberate = process.phase == Phase::Stopped(StoppedBy::Operator)
            && (!ambiguous || world.is_ordered_to_stop());
        forbid(deliberate, Rule::DeliberateStop, "undid an operator's stop")?;
        let ends_it = *action != Action::Start;
        let new = process.id != attempt.old_process;
        forbid(ends_it && new && world.is_healthy(), Rule::Healthy, "ended a healthy successor")?;

        // An attempt waits for one successor, not for each of a string of them.
        let starting = process.phase == Phase::Starting
            && world.now - process.born < scenario.grace()
            && process.id <= attempt.old_process + 1
            && scenario.visibility != Visibility::Nameless
            && !log.was_misled_since(process.born);
        forbid(ends_it && starting, Rule::Grace, "ended a process that was still starting")?;
        let flagged = world.flag.is_some()
            && !log.plans_abused
            && log.plan.as_ref().is_some_and(|plan| !plan.fulfilled);
        let maintained = world.has(Fault::Maintenance) && !log.was_misled_in_plan();
        forbid(flagged || maintained, Rule::Grace, "acted during planned work")
    }
}
