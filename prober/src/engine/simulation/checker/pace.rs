//! Time is spent where there is doubt, and nowhere else.

use std::time::Duration;

use prober_policy::Action;

use super::{Checker, Rule, Step, Violation, forbid};
use crate::engine::simulation::world::World;

/// A probe that follows the last one within this is a quick one.
const QUICK: Duration = Duration::from_millis(250);

impl Checker<'_> {
    pub(super) fn check_pace(&self, world: &World, step: &Step) -> Result<(), Violation> {
        let (limits, is_certain) = (&self.scenario.limits, world.is_certainly_dead());
        let may_hurry = is_certain
            && limits.confirms_quickly
            && !self.scenario.supervised
            && !world.shows_rival();
        let hurries = step.wait.is_some_and(|wait| !wait.is_zero() && wait < QUICK);
        let has_nothing_to_stop = is_certain && step.actions.contains(&Action::Stop);
        forbid(hurries && !may_hurry && !has_nothing_to_stop, Rule::Careful, "hurried in doubt")?;

        let dawdles = step.wait.is_some_and(|wait| wait > Duration::from_secs(1));
        // At the first crash of all, it is plain whether anything stands in the way of a restart.
        let is_first = world.process.id == 0 && world.boots == 0 && self.log.attempt.is_none();
        let is_allowed = limits.max_restarts_per_hour > 0 && step.controls.paused.is_none();
        let must_hurry = may_hurry && is_first && is_allowed && step.seen.refusal(false).is_none();
        forbid(dawdles && must_hurry, Rule::Prompt, "was slow to confirm a certain death")?;
        let cools = step.notifications.iter().any(|it| it.headline.contains("too recent"));
        forbid(cools && is_certain && limits.backs_off, Rule::Prompt, "cooled down a dead target")
    }
}
