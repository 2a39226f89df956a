//! The steps of `prober maintain` for a gateway. An [`Upgrade`] is saved before each step is taken, and each step
//! may be taken twice, so any run can carry it on.

use std::time::Duration;

use readiness_api::meaning::{Effect, Severity};
use readiness_api::{CheckName, Detail};
use serde::{Deserialize, Serialize};

use crate::messages::{status, upgrades};
use crate::{
    Baseline, Condition, Difference, Fault, FaultId, Instance, Observation, Thresholds, What,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UpgradeStep {
    /// Wait for the operator's command.
    #[default]
    Command,
    /// Find out whether the installed program can start.
    Trial,
    /// Bring up a new process.
    Start,
    /// Wait until it is as well as it was, and compare it with the baseline.
    Compare,
    /// Run the `rollback_command`.
    RollBack,
    TrialOfOld,
    /// Bring back the config and the data of the snapshot.
    Restore,
    StartOfOld,
    /// Say how it has ended.
    Tell,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Upgrade {
    pub step: UpgradeStep,
    /// The name of the operator's command.
    pub program: String,
    /// The id of the snapshot from before.
    pub snapshot: Option<String>,
    pub may_roll_back: bool,
    /// It is the only gateway that the command can be for, so it is restarted even if no change shows.
    pub is_meant: bool,
    /// It was not running, and stays so.
    pub was_stopped: bool,
    /// A run has taken it up, so nobody is at a terminal.
    pub was_cut_off: bool,
    pub(crate) before: Baseline,
    faults_before: Vec<FaultId>,
    /// The process that a start must replace.
    instance: Option<Instance>,
    pub(crate) new_version: Option<String>,
    pub(crate) differences: Vec<Difference>,
    /// Those that the old process may have made in its ordinary work. They are paged, and fail no upgrade.
    of_old_process: Vec<Difference>,
    /// The way back needed no restore, since the old process has come to no harm.
    pub(crate) was_left_running: bool,
    /// Why it has failed.
    pub(crate) failures: Vec<String>,
    /// How the way back has ended, if it was taken.
    pub(crate) rollback: Option<Result<(), String>>,
}

/// How a step went. A trial gives the version of the installed program.
pub type StepResult = Result<Option<String>, String>;

impl Upgrade {
    pub fn new(program: &str, before: Baseline, seen: &Observation) -> Self {
        Self {
            program: program.into(),
            before,
            faults_before: seen.faults.iter().map(|it| it.id.clone()).collect(),
            instance: seen.facts.instance.clone(),
            ..Self::default()
        }
    }

    pub fn old_version(&self) -> Option<&str> {
        self.before.version.as_deref()
    }

    pub fn has_failed(&self) -> bool {
        !self.failures.is_empty()
    }

    /// Whether the start that this step asks for has yet to be made.
    pub fn awaits_start(&self, seen: &Observation) -> bool {
        !seen.is_alive() || seen.facts.instance == self.instance
    }

    /// Whether to look again before the step is judged, this long after its work has ended.
    pub fn is_settling(&self, seen: &Observation, waited: Duration, limits: &Thresholds) -> bool {
        use Condition::{Draining, Starting, Unknown, Up};
        match seen.condition {
            _ if self.was_stopped || self.step == UpgradeStep::Command => false,
            Starting | Draining | Unknown => waited < limits.restart_grace_period,
            // Platforms take a moment to connect.
            Up if self.step == UpgradeStep::Compare => {
                let may_pass = |it: &Fault| it.effect != Effect::LosesData;
                self.new_faults(seen).any(may_pass) && waited < limits.hung_after
            }
            Up => false,
            _ => seen.is_being_started && waited < limits.restart_grace_period,
        }
    }

    /// Moves on, by the result of the present step and by a probe after it.
    pub fn advance(&mut self, result: StepResult, seen: &Observation) {
        use UpgradeStep::*;
        self.step = match (self.step, result) {
            // A command that failed may have done half of its work.
            (Command, result) => {
                self.failures.extend(result.err());
                Trial
            }
            (Trial, Ok(version)) => {
                self.new_version = version;
                self.after_trial(seen)
            }
            (Start, Ok(_)) if self.awaits_start(seen) && !seen.is_stop_ordered() => {
                self.fail(status::it_is(&seen.summary))
            }
            (Start, Ok(_)) => Compare,
            (Compare, Ok(_)) => self.compare(seen),
            (Trial | Start | Compare, Err(cause)) => self.fail(cause),

            (RollBack, Ok(_)) => TrialOfOld,
            (TrialOfOld, Ok(Some(found))) if self.old_version().is_some_and(|it| it != found) => {
                self.end_rollback(Err(upgrades::other_version(&found)))
            }
            (TrialOfOld, Ok(_)) if self.is_unharmed(seen) => {
                self.was_left_running = true;
                self.end_rollback(Ok(()))
            }
            (TrialOfOld, Ok(_)) if self.snapshot.is_some() => Restore,
            (TrialOfOld | Restore, Ok(_)) if self.was_stopped => self.end_rollback(Ok(())),
            (TrialOfOld | Restore, Ok(_)) => {
                self.instance.clone_from(&seen.facts.instance);
                StartOfOld
            }
            (StartOfOld, Ok(_)) if seen.condition != Condition::Up || self.awaits_start(seen) => {
                self.end_rollback(Err(status::it_is(&seen.summary)))
            }
            (StartOfOld, Ok(_)) => self.end_rollback(Ok(())),
            (RollBack | TrialOfOld | Restore | StartOfOld, Err(cause)) => {
                self.end_rollback(Err(cause))
            }
            (Tell, _) => Tell,
        };
    }

    /// Data from before is put back by itself only soon after. Later, it would undo too much.
    pub fn give_up_rollback(&mut self) {
        use UpgradeStep::{RollBack, TrialOfOld};
        self.may_roll_back = false;
        if matches!(self.step, RollBack | TrialOfOld) {
            self.step = self.end_rollback(Err(upgrades::TOO_LATE.into()));
        }
    }

    fn after_trial(&mut self, seen: &Observation) -> UpgradeStep {
        let is_old_process = seen.facts.instance == self.instance;
        if let Some(now) = seen.facts.inventory.as_ref().filter(|_| is_old_process) {
            self.of_old_process = self.before.news(now);
            self.of_old_process.retain(Difference::is_everyday);
        }
        let is_other_version = self
            .old_version()
            .zip(self.new_version.as_deref())
            .is_some_and(|(old, new)| old != new);
        let has_old_code = seen.facts.code.has_changed || (is_old_process && is_other_version);
        let is_up = seen.condition == Condition::Up;
        if self.has_failed()
            && self.may_roll_back
            && (has_old_code || is_other_version || !(is_up || self.was_stopped))
        {
            return UpgradeStep::RollBack;
        }
        let is_wanted =
            has_old_code || (is_old_process && self.is_meant && seen.why_no_restart().is_none());
        if self.was_stopped
            || seen.is_stop_ordered()
            || (is_up && (self.has_failed() || !is_wanted))
        {
            return UpgradeStep::Compare;
        }
        // The command may have mended what made the last start fail.
        let failed_before = What::Check(CheckName::Process, Detail::StartupFailed);
        let is_blocker =
            |it: &&Fault| it.effect == Effect::BlocksRestart && it.id.what != failed_before;
        let blocker = seen.faults.iter().find(is_blocker).map(|it| it.summary.clone());
        match seen.refusal(true).or(blocker) {
            Some(refusal) => self.fail(upgrades::not_restarted(&refusal)),
            None => {
                self.instance.clone_from(&seen.facts.instance);
                UpgradeStep::Start
            }
        }
    }

    fn compare(&mut self, seen: &Observation) -> UpgradeStep {
        if self.was_stopped || seen.is_stop_ordered() {
            return UpgradeStep::Tell;
        }
        if seen.condition != Condition::Up {
            return self.fail(status::it_is(&seen.summary));
        }
        if let Some(now) = &seen.facts.inventory {
            self.differences = self.before.news(now);
            self.new_version = now.version.clone().or(self.new_version.take());
        }
        let faults: Vec<_> = self.new_faults(seen).map(|it| it.summary.clone()).collect();
        let harm = self
            .differences
            .iter()
            .find(|it| it.is_harm() && !self.of_old_process.contains(it))
            .map(Difference::to_string);
        let causes = harm.into_iter().chain(faults);
        causes.fold(UpgradeStep::Tell, |_, cause| self.fail(cause))
    }

    /// Whether the process from before the command still works, and has all that it had.
    fn is_unharmed(&self, seen: &Observation) -> bool {
        let is_whole =
            |now| self.before.news(now).iter().all(|it| !it.is_harm() || it.is_everyday());
        seen.condition == Condition::Up
            && seen.facts.instance == self.before.instance
            && seen.facts.inventory.as_deref().is_some_and(is_whole)
            && self.new_faults(seen).next().is_none()
    }

    /// Those that keep work from being done, and that it did not have before.
    fn new_faults<'s>(&'s self, seen: &'s Observation) -> impl Iterator<Item = &'s Fault> {
        seen.faults.iter().filter(|it| {
            let is_of_gateway = !it.is_independent() || it.effect == Effect::LosesData;
            it.severity >= Severity::Major && is_of_gateway && !self.faults_before.contains(&it.id)
        })
    }

    fn fail(&mut self, cause: String) -> UpgradeStep {
        self.failures.push(cause);
        if self.may_roll_back { UpgradeStep::RollBack } else { UpgradeStep::Tell }
    }

    fn end_rollback(&mut self, result: Result<(), String>) -> UpgradeStep {
        self.rollback = Some(result);
        UpgradeStep::Tell
    }
}
