//! How every target stands, in the fixed words of `/fleet`. It is all read from the state folder, so any run
//! can put it together, whichever targets that run has.

mod summary;

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use prober_policy::{EntryId, Episode, FaultId, What};
use readiness_api::{
    Bound, FleetEpisode, FleetIncident, FleetTarget, IncidentOutcome, Problem, Remedy, TargetUptime,
};

pub(crate) use self::summary::{Activity, is_scheduled, keeping_summary, remove_summary};
use super::history::totals;
use crate::backup;
use crate::engine::Context;
use crate::notify::ChannelReport;
use crate::store::{Hold, IncidentLine, LoggedOutcome, Stored, Story, Word, checks_of};
use crate::sys::clock;
use crate::target::Target;

const DAY: Duration = Duration::from_hours(24);
const PERIOD: Duration = DAY.saturating_mul(90);
const INCIDENTS_OF_A_TARGET: usize = 20;
const INCIDENTS_IN_ALL: usize = 2000;

/// What is read once for all the targets.
pub(crate) struct FleetView<'a> {
    context: &'a Context,
    pub channels: Vec<ChannelReport>,
}

impl<'a> FleetView<'a> {
    pub(crate) fn read(context: &'a Context) -> Self {
        Self { context, channels: context.pager.reports() }
    }

    pub(crate) fn target(&self, target: &Target, mut stored: Stored) -> FleetTarget {
        let share = INCIDENTS_IN_ALL / self.context.config.listed.len().max(1);
        let story =
            self.context.story(target, &mut stored, Some(share.clamp(1, INCIDENTS_OF_A_TARGET)));
        let Stored { state, notes, .. } = stored;
        let (controls, now) = (target.controls(&self.context.store), clock::now());
        let (standing, watched) = (&state.standing, state.record.spans.within(Duration::MAX));
        let mut it = FleetTarget::default();
        it.name.clone_from(&target.name);
        it.kind = target.kind_name.into();
        it.home_id = target.home().map(|home| home.id().into()).or(notes.home_id);
        (it.state, it.since) = (standing.state, standing.since);
        it.checked_at = state.last_step.as_ref().map(|step| step.wall);
        (it.faults, it.problems) = (checks_of(&standing.faults), problems_of(&standing.faults));
        it.problems.retain(|problem| *problem != Problem::OutOfSight);
        (it.obstacle, it.restart_at, it.work) =
            (standing.obstacle, standing.restart_at, notes.work);
        (it.checks, it.usage) = (notes.verdicts, notes.spent);
        it.paused_until = controls.held_until(Hold::Pause, &now);
        it.muted_until = controls.held_until(Hold::Mute, &now);
        if target.kind.is_service() {
            let configured = target.configured_thresholds.values.max_restarts_per_hour;
            let allowed = standing.restarts_allowed.unwrap_or(configured);
            it.restarts_allowed = Some(allowed.into());
            it.restarts_left = Some(allowed.saturating_sub(state.budget.used()).into());
            let over = |days| totals(&state, DAY * days, &now).uptime_percent();
            let TargetUptime { day, week, month, quarter, .. } = &mut it.uptime;
            (*day, *week, *month, *quarter) = (over(1), over(7), over(30), over(90));
            it.watched_seconds = Some(watched.watched().as_secs());
        }
        if target.home().is_some() {
            it.newest_snapshot =
                backup::Status::load(self.context.for_target(target)).newest_good();
        }
        let from = now.wall.checked_sub(PERIOD).unwrap_or(Timestamp::MIN);
        let began = it.checked_at.and_then(|at| at.checked_sub(watched.length()).ok());
        it.listed_since = began.max(story.whole_since);
        let key = target.key();
        let incidents = story
            .incidents
            .iter()
            .filter(|it| it.is_open() || it.ended_at.unwrap_or(it.timestamp) >= from);
        it.incidents = incidents.map(|line| self.incident(line, &key, &story)).collect();
        let episodes =
            story.episodes.iter().filter(|it| it.ended.is_none_or(|ended| ended >= from));
        it.episodes = episodes.map(|episode| self.episode(episode, &key, &story)).collect();
        it
    }

    /// The kinds of the channels that have been told of an entry, and of those that are yet to be.
    fn told(&self, key: &str, entry: EntryId, story: &Story) -> (Vec<String>, Vec<String>) {
        let (told, entry) =
            (story.told.get(&entry).cloned().unwrap_or_default(), (key.to_owned(), entry));
        let waiting = self.channels.iter().filter(|it| it.to_tell.contains(&entry));
        let waiting: BTreeSet<_> = waiting.map(|it| it.summary.kind.clone()).collect();
        (told.iter().cloned().collect(), waiting.difference(&told).cloned().collect())
    }

    fn incident(&self, line: &IncidentLine, key: &str, story: &Story) -> FleetIncident {
        let mut it = FleetIncident::default();
        it.id.clone_from(&line.incident_id);
        (it.started_at, it.ended_at) = (line.began_at.unwrap_or(line.timestamp), line.ended_at);
        (it.down_seconds, it.down_bound) =
            (line.down_seconds, line.down_bound.unwrap_or(Bound::AtLeast));
        (it.cause, it.death, it.obstacle) =
            (line.cause_kind.unwrap_or_default(), line.death_kind, line.obstacle);
        it.faults.clone_from(&line.faults);
        it.action = line.recovery_action.as_ref().and_then(|action| match action {
            Word::Own(strategy) => strategy.remedy(),
            Word::Other(_) => Some(Remedy::Unknown),
        });
        let has_acted = it.action.is_some_and(|action| action != Remedy::Waited);
        it.attempts = line.attempts.unwrap_or(has_acted.into()).into();
        it.acknowledged = line.acknowledged;
        it.outcome = match line.recovery_result {
            Word::Own(LoggedOutcome::Pending) => IncidentOutcome::Open,
            Word::Own(LoggedOutcome::Success) => IncidentOutcome::Recovered,
            Word::Own(LoggedOutcome::Stopped) => IncidentOutcome::Stopped,
            Word::Own(LoggedOutcome::Unknown) | Word::Other(_) => IncidentOutcome::Unknown,
        };
        (it.told, it.not_yet_told) = self.told(key, EntryId::of_incident(line.timestamp), story);
        it
    }

    fn episode(&self, episode: &Episode, key: &str, story: &Story) -> FleetEpisode {
        let mut it = FleetEpisode::default();
        (it.kind, it.seconds, it.acknowledged) =
            (episode.kind, episode.seconds, episode.is_acknowledged);
        (it.started_at, it.ended_at, it.bound) = (episode.began, episode.ended, episode.bound());
        (it.fault, it.problem) =
            (checks_of(&episode.fault).pop(), problems_of(&episode.fault).pop());
        (it.told, it.not_yet_told) = self.told(key, episode.id(), story);
        it
    }
}

fn problems_of<'a>(faults: impl IntoIterator<Item = &'a FaultId>) -> Vec<Problem> {
    let problems = faults.into_iter().filter_map(|it| match it.what {
        What::Problem(problem) => Some(problem),
        What::Check(..) => None,
    });
    problems.collect::<BTreeSet<_>>().into_iter().collect()
}
