//! Planted bugs, to show that the checker can fail. Each wraps the real policy or the run's environment.

use std::time::Duration;

use prober_policy::{
    Condition, Controls, Decision, Event, Facts, NotificationKind, Now, OtherStarter,
    PlannedRestartKind, RestartCapability, Seen, TargetState, Thresholds,
};

use readiness_api::ProcessState;

use super::checker::Rule;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Bug {
    /// Guardian Angel's: a flag that is left behind suspends every check for good.
    StuckFlag,
    IgnoresPlans,
    NoBudget,
    NoCooldown,
    NoBackOff,
    BacksOffForTheLiving,
    OverridesSetCooldown,
    OverridesSetRecheck,
    TakesDoubtForCertainty,
    IgnoresNewcomer,
    HurriesSupervisor,
    NeverHurries,
    NeverBacksOff,
    NoGrace,
    TrustsWallClock,
    ActsOnOneCheck,
    IgnoresPause,
    IgnoresMute,
    IgnoresBrokenConfig,
    StopsWhatItCannotStart,
    /// It starts a target that does not answer, beside its hung process.
    TakesSilenceForDeath,
    TakesStopForCrash,
    TakesStartingForRecovered,
    RepeatsPages,
    NeverCloses,
    ForgetsStopOrder,
    ForgetsRestore,
    OneJobHidesAnother,
    IgnoresWitness,
    CountsAbsenceAsUp,
    /// The rest are planted in the run's environment.
    IgnoresFailedSave,
    SkipsThoroughProbe,
    TakesMoveForReboot,
}

/// Each bug, and the rule that must catch it.
pub(super) const PLANTED: &[(Bug, Rule)] = &[
    (Bug::StuckFlag, Rule::WellOrPaged),
    (Bug::IgnoresPlans, Rule::Grace),
    (Bug::NoBudget, Rule::Budget),
    (Bug::NoCooldown, Rule::Cooldown),
    (Bug::NoBackOff, Rule::Cooldown),
    (Bug::BacksOffForTheLiving, Rule::Cooldown),
    (Bug::OverridesSetCooldown, Rule::Cooldown),
    (Bug::OverridesSetRecheck, Rule::Careful),
    (Bug::TakesDoubtForCertainty, Rule::Careful),
    (Bug::IgnoresNewcomer, Rule::Careful),
    (Bug::HurriesSupervisor, Rule::Careful),
    (Bug::NeverHurries, Rule::Prompt),
    (Bug::NeverBacksOff, Rule::Prompt),
    (Bug::NoGrace, Rule::Grace),
    (Bug::TrustsWallClock, Rule::Budget),
    (Bug::ActsOnOneCheck, Rule::Healthy),
    (Bug::IgnoresPause, Rule::Paused),
    (Bug::IgnoresMute, Rule::Quiet),
    (Bug::IgnoresBrokenConfig, Rule::BrokenConfig),
    (Bug::StopsWhatItCannotStart, Rule::Ladder),
    (Bug::TakesSilenceForDeath, Rule::SecondProcess),
    (Bug::TakesStopForCrash, Rule::DeliberateStop),
    (Bug::TakesStartingForRecovered, Rule::Truthful),
    (Bug::RepeatsPages, Rule::NoStorm),
    (Bug::NeverCloses, Rule::Closed),
    (Bug::ForgetsStopOrder, Rule::DeliberateStop),
    (Bug::ForgetsRestore, Rule::Truthful),
    (Bug::OneJobHidesAnother, Rule::Told),
    (Bug::IgnoresWitness, Rule::OneStory),
    (Bug::CountsAbsenceAsUp, Rule::OneStory),
    (Bug::IgnoresFailedSave, Rule::Recorded),
    (Bug::SkipsThoroughProbe, Rule::Truthful),
    (Bug::TakesMoveForReboot, Rule::WellOrPaged),
];

impl Bug {
    pub(super) fn step(
        self,
        state: &mut TargetState,
        facts: &Facts,
        controls: &Controls,
        now: &Now,
        limits: &Thresholds,
    ) -> Decision {
        let (mut seen, mut controls, mut limits) =
            (facts.clone(), controls.clone(), limits.clone());
        let judged = facts.judge();
        let flagged =
            facts.planned_restart().is_some_and(|plan| plan.kind == PlannedRestartKind::Flag);
        let as_if = |state| Seen::Process(state, judged.summary.clone());
        match (self, judged.condition) {
            (Bug::StuckFlag, _) if flagged => limits.restart_grace_period = Duration::MAX,
            (Bug::IgnoresPlans, _) => (seen.announcement, seen.orders.maintenance) = (None, None),
            (Bug::NoBudget, _) => limits.max_restarts_per_hour *= 100,
            (Bug::NoCooldown, _) => limits.restart_cooldown = Duration::ZERO,
            (Bug::NoBackOff, _) if judged.is_certainly_dead && limits.backs_off => {
                limits.restart_cooldown = Duration::ZERO
            }
            (Bug::BacksOffForTheLiving, _) if judged.is_alive() && limits.backs_off => {
                limits.restart_cooldown = Duration::from_mins(1)
            }
            (Bug::OverridesSetCooldown, _) => limits.backs_off = true,
            (Bug::OverridesSetRecheck, _) => limits.confirms_quickly = true,
            (Bug::TakesDoubtForCertainty, Condition::Dead) => {
                seen.other_starter = OtherStarter::None
            }
            (Bug::IgnoresNewcomer, _) if judged.is_being_started => {
                seen.other_starter = OtherStarter::Unknown
            }
            (Bug::HurriesSupervisor, _) => {
                if let RestartCapability::Available { supervised, .. } = &mut seen.capability {
                    *supervised = false;
                }
            }
            (Bug::NeverHurries, _) => limits.confirms_quickly = false,
            (Bug::NeverBacksOff, _) => limits.backs_off = false,
            (Bug::NoGrace, Condition::Starting) => limits.restart_grace_period /= 10,
            (Bug::ActsOnOneCheck, _) => {
                (limits.missed_checks_before_action, limits.hung_after) = (1, Duration::ZERO)
            }
            (Bug::IgnoresPause, _) => controls.paused = None,
            (Bug::IgnoresMute, _) => controls.muted = None,
            (Bug::IgnoresBrokenConfig, _) => seen.faults.clear(),
            (Bug::StopsWhatItCannotStart, _) => {
                if let RestartCapability::Available { start, .. } = &mut seen.capability {
                    *start = true;
                }
            }
            (Bug::TakesSilenceForDeath, _) => seen.gone = Some(!judged.is_alive()),
            (Bug::TakesStopForCrash, Condition::Stopped) => {
                (seen.seen, seen.supervisor) = (as_if(ProcessState::Dead), None)
            }
            (Bug::TakesStartingForRecovered, Condition::Starting) => {
                seen.seen = as_if(ProcessState::Alive)
            }
            (Bug::ForgetsStopOrder, _) => seen.orders.stop = None,
            (Bug::ForgetsRestore, _) => seen.orders.restore = None,
            (Bug::OneJobHidesAnother, _) => {
                if let Seen::Report(reported) = &mut seen.seen {
                    std::sync::Arc::make_mut(reported).causes.truncate(1);
                }
            }
            (Bug::IgnoresWitness, _) => seen.witnessed.clear(),
            (Bug::CountsAbsenceAsUp, _) => limits.check_interval = Duration::from_hours(1000),
            (Bug::RepeatsPages, _) => limits.remind_after = Duration::ZERO,
            _ => {}
        }
        let now = Bug::clocks(Some(self), now.clone());
        let decision = prober_policy::step(state, Event::Observed(&seen, &controls), &now, &limits);
        if self == Bug::NeverCloses {
            state.unsent.retain(|notification| notification.kind != NotificationKind::Resolved);
        }
        decision
    }

    pub(super) fn clocks(bug: Option<Bug>, now: Now) -> Now {
        match bug {
            Some(Bug::TrustsWallClock) => {
                Now { awake_ms: now.wall.as_millisecond().unsigned_abs(), ..now }
            }
            _ => now,
        }
    }
}
