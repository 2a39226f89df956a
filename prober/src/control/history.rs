//! The targets' records, for a person or a program, wherever they ask for it.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use prober_policy::{Episode, Now, SpanKind, TargetState, Totals, format_duration, format_length};
use readiness_api::{Bound, EpisodeKind};
use serde::Serialize;
use serde_json::{Value, json};

use crate::engine::Context;
use crate::store::{IncidentLine, Line, LoggedOutcome, Stored, Story, Word, word};
use crate::sys::clock::{self, local};
use crate::sys::console::one_line;
use crate::target::Target;

pub(crate) const DEFAULT_PERIOD: Duration = Duration::from_hours(30 * 24);

#[derive(Default, Serialize)]
pub(crate) struct History {
    version: u32,
    period_seconds: u64,
    targets: Vec<Figures>,
    /// Newest first.
    incidents: Vec<IncidentLine>,
    episodes: Vec<NamedEpisode>,
    unreadable_lines: usize,
}

#[derive(Serialize)]
struct NamedEpisode {
    target: String,
    kind: EpisodeKind,
    key: Option<String>,
    summary: String,
    started_at: Timestamp,
    ended_at: Option<Timestamp>,
    seconds: u64,
    bound: Bound,
    acknowledged: bool,
    told: Vec<String>,
}

#[derive(Serialize)]
struct Figures {
    name: String,
    watched_seconds: u64,
    down_seconds: u64,
    stopped_seconds: u64,
    unwatched_seconds: u64,
    uptime_percent: Option<f64>,
    incidents: usize,
    mean_seconds_to_recover: Option<u64>,
}

#[derive(Serialize)]
pub(crate) struct Timeline {
    version: u32,
    incident: IncidentLine,
    timeline: Vec<Moment>,
}

#[derive(Serialize)]
struct Moment {
    at: Timestamp,
    /// `opened`, `classed`, `closed`, or a strategy.
    event: String,
    result: Option<String>,
    details: String,
    #[serde(skip)]
    entry: u32,
}

impl Context {
    /// A target's record, or its `latest` incidents with the episodes of that time.
    pub(super) fn story(
        &self,
        target: &Target,
        stored: &mut Stored,
        latest: Option<usize>,
    ) -> Story {
        let (mut text, is_cut) = target.folder(&self.store).record().text(latest.is_none());
        text.extend(self.import(target, stored).iter().map(|line| line.to_text() + "\n"));
        Story::read(&(text, is_cut), &target.name, &stored.state, latest.unwrap_or(usize::MAX))
    }

    /// Each incident as it last stood, newest first. The shared logs add those that no record has: another
    /// program's, and those of a target that has left the config.
    fn with_logged(
        mut incidents: Vec<IncidentLine>,
        mut logged: Vec<IncidentLine>,
    ) -> Vec<IncidentLine> {
        let mut ids: HashSet<_> = incidents.iter().map(|it| it.incident_id.clone()).collect();
        logged.sort_by_key(|line| line.entry);
        incidents.extend(logged.into_iter().rev().filter(|it| ids.insert(it.incident_id.clone())));
        incidents.sort_by_key(|line| Reverse(line.timestamp));
        incidents
    }

    /// The targets that have a record, each once.
    fn recorded(&self) -> impl Iterator<Item = &Arc<Target>> {
        let mut keys = HashSet::new();
        self.config
            .targets
            .iter()
            .chain(&self.config.listed)
            .chain([&self.own])
            .filter(move |it| keys.insert(it.key()))
    }

    /// What has happened in the last `period`: to one target, or to all.
    pub(crate) fn history(&self, only: Option<&Target>, period: Duration) -> History {
        let (logged, now) = (self.incident_logs().incidents(), clock::now());
        let from = now.wall.checked_sub(period).unwrap_or(Timestamp::MIN);
        let is_chosen =
            |name: &str| only.is_none_or(|target| target.name.eq_ignore_ascii_case(name));
        let is_within =
            |it: &IncidentLine| it.is_open() || it.ended_at.unwrap_or(it.timestamp) >= from;
        let mut all = History {
            version: 1,
            period_seconds: period.as_secs(),
            unreadable_lines: logged.unreadable,
            ..History::default()
        };
        for target in self.recorded().filter(|it| is_chosen(&it.name)) {
            let mut stored = target.stored(&self.store);
            let Story { incidents, episodes, told, unreadable, .. } =
                self.story(target, &mut stored, None);
            if target.kind.is_service() {
                let own: Vec<_> = incidents.iter().filter(|it| is_within(it)).collect();
                let totals = totals(&stored.state, period, &now);
                let mut figures = Figures::of(&target.name, &own, totals);
                // The record goes back further than a state that was lost.
                let times = incidents
                    .iter()
                    .map(|it| it.timestamp)
                    .chain(episodes.iter().map(|it| it.began));
                let checked = stored.state.last_step.as_ref().map_or(now.wall, |it| it.wall);
                let recorded = times
                    .min()
                    .map_or(0, |first| checked.duration_since(first.max(from)).as_secs());
                let lost = u64::try_from(recorded)
                    .unwrap_or(0)
                    .saturating_sub(totals.length().as_secs() + 2);
                figures.unwatched_seconds += lost;
                all.targets.push(figures);
            }
            // Each target has the prober's absences already.
            let is_own_absence =
                |it: &Episode| !target.kind.is_service() && it.kind == EpisodeKind::Unwatched;
            let episodes = episodes
                .into_iter()
                .filter(|it| it.ended.is_none_or(|ended| ended >= from) && !is_own_absence(it));
            all.episodes.extend(episodes.map(|episode| NamedEpisode {
                target: target.name.clone(),
                kind: episode.kind,
                key: episode.fault.as_ref().map(ToString::to_string),
                started_at: episode.began,
                ended_at: episode.ended,
                seconds: episode.seconds,
                bound: episode.bound(),
                acknowledged: episode.is_acknowledged,
                told: told.get(&episode.id()).into_iter().flatten().cloned().collect(),
                summary: episode.summary,
            }));
            all.incidents.extend(incidents);
            all.unreadable_lines += unreadable;
        }
        all.incidents = Self::with_logged(all.incidents, logged.lines);
        all.incidents.retain(|it| is_within(it) && is_chosen(&it.agent));
        all.episodes.sort_by_key(|it| Reverse(it.started_at));
        all
    }

    pub(crate) fn timeline(&self, id: &str) -> Result<Timeline> {
        let incidents = self.history(None, Duration::MAX).incidents;
        let incident =
            incidents.into_iter().find(|it| it.incident_id.eq_ignore_ascii_case(id.trim()));
        let incident =
            incident.context("there is no such incident; `prober incidents` lists them")?;
        let logs = self.incident_logs();
        let (mut lines, mut steps) = (logs.incidents().lines, logs.recoveries().lines);
        for target in self.recorded().filter(|it| it.name == incident.agent) {
            for line in
                target.folder(&self.store).record().text(true).0.lines().filter_map(Line::parse)
            {
                match line {
                    Line::Incident(line) => lines.push(*line),
                    Line::Step(step) => steps.push(step),
                    Line::Episode(_) | Line::Told { .. } => {}
                }
            }
        }
        lines.retain(|line| line.incident_id == incident.incident_id);
        steps.retain(|step| step.incident_id == incident.incident_id);
        let classed = lines.iter().enumerate().map(|(index, line)| {
            let class =
                format!("{}, since {}", word(line.failure_type), line.classification_reasoning);
            let (event, details) = match line.ended_at {
                Some(_) => ("closed", outcome(line)),
                None if index == 0 => ("opened", format!("{}; {class}", line.failure_cause)),
                None => ("classed", class),
            };
            let at = line.logged_at.unwrap_or(line.timestamp);
            Moment { at, event: event.into(), result: None, details, entry: line.entry }
        });
        let mut timeline: Vec<_> = classed.collect();
        timeline.extend(steps.into_iter().map(|it| Moment {
            at: it.timestamp,
            event: it.strategy,
            result: Some(it.result),
            details: it.details,
            entry: it.entry,
        }));
        timeline.sort_by_key(|moment| moment.entry);
        timeline.dedup_by(|a, b| a.entry == b.entry && a.entry > 0);
        Ok(Timeline { version: 1, incident, timeline })
    }
}

/// How a target has spent the last `period`. Nothing is known of the time since its last check.
pub(super) fn totals(state: &TargetState, period: Duration, now: &Now) -> Totals {
    let since_check = state.last_step.as_ref().map_or(period, |last| now.elapsed_since(last));
    state.record.spans.within(period.saturating_sub(since_check))
}

impl Figures {
    fn of(name: &str, incidents: &[&IncidentLine], totals: Totals) -> Figures {
        let known = incidents.iter().filter(|it| it.down_bound != Some(Bound::AtLeast));
        let recoveries: Vec<_> = known.filter_map(|it| it.recovery_seconds).collect();
        let total = recoveries.iter().copied().fold(0, u64::saturating_add);
        Figures {
            name: name.into(),
            watched_seconds: totals.watched().as_secs(),
            down_seconds: totals.of(SpanKind::Down).as_secs(),
            stopped_seconds: totals.of(SpanKind::Stopped).as_secs(),
            unwatched_seconds: totals.of(SpanKind::Unwatched).as_secs(),
            uptime_percent: totals.uptime_percent(),
            incidents: incidents.len(),
            mean_seconds_to_recover: total.checked_div(recoveries.len() as u64),
        }
    }

    fn line(&self) -> String {
        let span = |seconds| format_duration(Duration::from_secs(seconds));
        let mut parts = vec![format!("{} incident(s)", self.incidents)];
        parts.extend(
            self.uptime_percent
                .map(|it| format!("uptime {it}% over {}", span(self.watched_seconds))),
        );
        let unwatched = Some(self.unwatched_seconds).filter(|it| *it > 0);
        parts.extend(unwatched.map(|it| format!("unknown for {}", span(it))));
        parts.extend(
            self.mean_seconds_to_recover.map(|it| format!("mean time to recover {}", span(it))),
        );
        format!("{}: {}", self.name, parts.join(", "))
    }
}

fn outcome(line: &IncidentLine) -> String {
    let by = line.recovery_action.as_ref().map(|it| format!(" ({})", word(it))).unwrap_or_default();
    let down = format_length(line.down_seconds, line.down_bound.unwrap_or_default());
    let is_told = line.down_seconds == 0 || line.recovery_seconds == Some(line.down_seconds);
    let down = if is_told { String::new() } else { format!(", down {down}") };
    match (&line.recovery_result, &line.time_to_recovery) {
        (Word::Own(LoggedOutcome::Success), Some(time)) => format!("recovered in {time}{down}{by}"),
        (Word::Own(LoggedOutcome::Success), None) => format!("recovered{by}"),
        (Word::Own(LoggedOutcome::Pending), _) => format!("open{down}{by}"),
        (Word::Own(LoggedOutcome::Stopped), _) => format!("stopped on purpose{down}"),
        _ => "its end is unknown".into(),
    }
}

impl NamedEpisode {
    fn line(&self) -> String {
        let lasted = format_length(self.seconds, self.bound);
        let so_far = if self.ended_at.is_none() { " so far" } else { "" };
        let told =
            Some(self.told.join(", ")).filter(|it| !it.is_empty()).map(|it| format!(", {it} told"));
        let (at, told) = (local(self.started_at), told.unwrap_or_default());
        format!("{at}  {}  for {lasted}{so_far}{told}: {}", self.target, self.summary)
    }
}

/// Another program may have written the log, so each line is made safe here.
fn printable(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| one_line(&line, 700)).collect::<Vec<_>>().join("\n")
}

impl History {
    pub(crate) fn json(&self) -> Value {
        json!(self)
    }

    pub(crate) fn text(&self, most: usize) -> String {
        let shown = || self.incidents.iter().take(most);
        let width = shown().map(|it| it.agent.len().min(64)).max().unwrap_or(0);
        let rows = shown().map(|it| {
            let (id, at, class) = (
                &it.incident_id,
                local(it.began_at.unwrap_or(it.timestamp)),
                word(it.failure_type),
            );
            format!(
                "{id}  {at}  {:width$}  {class:11}  {}: {}",
                it.agent,
                it.failure_cause,
                outcome(it)
            )
        });
        let mut lines: Vec<_> = rows.collect();
        match self.incidents.len() {
            0 => lines.push(format!(
                "No incidents in the last {}.",
                format_duration(Duration::from_secs(self.period_seconds))
            )),
            all if all > most => lines.push(format!("and {} older ones", all - most)),
            _ => {}
        }
        if !self.episodes.is_empty() {
            lines.extend([String::new(), "Faults, stops and unwatched times:".into()]);
            lines.extend(self.episodes.iter().take(most).map(NamedEpisode::line));
            let older = self.episodes.len().checked_sub(most).filter(|it| *it > 0);
            lines.extend(older.map(|it| format!("and {it} older ones")));
        }
        lines.push(String::new());
        lines.extend(self.targets.iter().map(Figures::line));
        if self.unreadable_lines > 0 {
            lines.push(format!("{} line(s) of the log could not be read.", self.unreadable_lines));
        }
        printable(lines)
    }
}

impl Timeline {
    pub(crate) fn text(&self) -> String {
        let it = &self.incident;
        let mut lines = vec![
            format!("{}: {}, {}, {}", it.incident_id, it.agent, word(it.failure_type), outcome(it)),
            format!("Why {}: {}", word(it.failure_type), it.classification_reasoning),
        ];
        lines.extend(it.cause_of_death.iter().map(|cause| format!("Why it died: {cause}")));
        lines.extend(it.later_cause_of_death.iter().map(|it| format!("Why it died again: {it}")));
        lines.extend(it.symptoms.iter().map(|symptom| format!("Seen: {symptom}")));
        lines.push(String::new());
        lines.extend(self.timeline.iter().map(|Moment { at, event, result, details, .. }| {
            let result = result.as_ref().filter(|it| *it != "pending").map(|it| format!(" {it}"));
            format!("{}  {event}{}: {details}", local(*at), result.unwrap_or_default())
        }));
        printable(lines)
    }
}
