//! How every target stands, in the fixed words of `/fleet`. It is all read from the state folder, so any run
//! can put it together, whichever targets that run has.

mod summary;
mod words;

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use prober_policy::Standing;
use readiness_api::{FleetIncident, FleetTarget, IncidentOutcome, Remedy, TargetUptime};

pub(crate) use self::summary::{Activity, keeping_summary, remove_summary};
use super::history::{down_seconds, uptime_percent};
use crate::backup;
use crate::engine::Context;
use crate::notify::ChannelReport;
use crate::store::{Hold, IncidentLine, Record, api_fault, api_obstacle};
use crate::sys::clock;
use crate::target::Target;

const DAY: Duration = Duration::from_hours(24);
const PERIOD: Duration = DAY.saturating_mul(90);
const INCIDENTS_OF_A_TARGET: usize = 20;
const INCIDENTS_IN_ALL: usize = 2000;

/// What is read once for all the targets.
pub(crate) struct FleetView<'a> {
    context: &'a Context,
    now: Timestamp,
    pub channels: Vec<ChannelReport>,
    /// By the target's name, newest first.
    incidents: HashMap<String, Vec<IncidentLine>>,
    /// No incident before this is listed, though each counts for the uptime.
    listed_from: Timestamp,
}

impl<'a> FleetView<'a> {
    pub(crate) fn read(context: &'a Context) -> Self {
        let now = Timestamp::now();
        let lines = context.incidents_within(context.incident_logs().incidents().lines, PERIOD);
        let listed_from = lines.get(INCIDENTS_IN_ALL - 1).map_or(Timestamp::MIN, |it| it.timestamp);
        let mut incidents = HashMap::<_, Vec<_>>::new();
        for line in lines {
            incidents.entry(line.agent.clone()).or_default().push(line);
        }
        Self { context, now, channels: context.pager.reports(), incidents, listed_from }
    }

    /// `standing` is the record's own, or a fresher one.
    pub(crate) fn target(
        &self,
        target: &Target,
        record: &Record,
        standing: &Standing,
    ) -> FleetTarget {
        let Record { state, notes } = record;
        let lines = self.incidents.get(&target.name).map_or(&[][..], Vec::as_slice);
        let (controls, now) = (target.controls(&self.context.store), clock::now());
        let mut it = FleetTarget::default();
        it.name.clone_from(&target.name);
        it.kind = target.kind_name.into();
        it.home_id = target.home().map(|home| home.id().into()).or(notes.home_id.clone());
        it.state = words::state(standing.phase, target);
        it.since = standing.since;
        it.checked_at = state.last_step.as_ref().map(|step| step.wall);
        it.faults = standing.faults.iter().map(api_fault).collect();
        it.problems = words::problems(standing);
        it.obstacle = standing.obstacle.as_deref().map(api_obstacle);
        it.work = notes.work;
        it.paused_until = controls.held_until(Hold::Pause, &now);
        it.muted_until = controls.held_until(Hold::Mute, &now);
        if target.kind.is_service() {
            let configured = target.configured_thresholds.values.max_restarts_per_hour;
            let allowed = standing.restarts_allowed.unwrap_or(configured);
            it.restarts_allowed = Some(allowed.into());
            it.restarts_left = Some(allowed.saturating_sub(state.budget.used()).into());
            it.uptime = self.uptime(lines, state.watched_for());
            it.watched_seconds = Some(state.watched_for().as_secs());
        }
        if target.home().is_some() {
            it.newest_snapshot =
                backup::Status::load(self.context.for_target(target)).newest_good();
        }
        let is_listed = |line: &&IncidentLine| line.timestamp >= self.listed_from || line.is_open();
        let listed = lines.iter().filter(is_listed).take(INCIDENTS_OF_A_TARGET);
        it.incidents = listed.map(|line| self.incident(line, target)).collect();
        it
    }

    fn uptime(&self, lines: &[IncidentLine], watched: Duration) -> TargetUptime {
        let over = |days| {
            let (span, watched) = (DAY * days, watched.min(DAY * days).as_secs());
            uptime_percent(watched, down_seconds(lines, span, self.now))
        };
        let mut uptime = TargetUptime::default();
        (uptime.day, uptime.week, uptime.month, uptime.quarter) =
            (over(1), over(7), over(30), over(90));
        uptime
    }

    fn incident(&self, line: &IncidentLine, target: &Target) -> FleetIncident {
        let key = (line.agent.clone(), line.timestamp);
        let kinds = |has: &dyn Fn(&ChannelReport) -> bool| {
            let channels = self.channels.iter().filter(|channel| has(channel));
            let mut kinds: Vec<_> = channels.map(|it| it.summary.kind.clone()).collect();
            kinds.sort();
            kinds.dedup();
            kinds
        };
        let mut it = FleetIncident::default();
        it.id.clone_from(&line.incident_id);
        (it.started_at, it.ended_at) = (line.timestamp, line.ended_at);
        it.down_seconds = line.down_seconds;
        it.cause = words::cause(line, target);
        it.death = line.death_kind;
        it.faults.clone_from(&line.faults);
        it.action = line.recovery_action.as_deref().map(words::remedy);
        let has_acted = it.action.is_some_and(|action| action != Remedy::Waited);
        it.attempts = line.attempts.unwrap_or(has_acted.into()).into();
        it.obstacle = line.obstacle;
        it.outcome = match &*line.recovery_result {
            _ if line.is_open() => IncidentOutcome::Open,
            "success" => IncidentOutcome::Recovered,
            "stopped" => IncidentOutcome::Stopped,
            _ => IncidentOutcome::Unknown,
        };
        it.told = kinds(&|channel| channel.told.contains(&key));
        it.not_yet_told =
            kinds(&|channel| channel.to_tell.contains(&key) && !channel.told.contains(&key));
        it
    }
}
