//! The incident history, for a person or a program, wherever they ask for it.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use prober_policy::format_duration;
use serde::Serialize;
use serde_json::{Value, json};

use crate::engine::Context;
use crate::store::{IncidentLine, word};
use crate::sys::clock::local;
use crate::sys::console::one_line;
use crate::target::Target;

pub(crate) const DEFAULT_PERIOD: Duration = Duration::from_hours(30 * 24);

#[derive(Serialize)]
pub(crate) struct History {
    version: u32,
    period_seconds: u64,
    targets: Vec<Figures>,
    /// Newest first.
    incidents: Vec<IncidentLine>,
    unreadable_lines: usize,
}

#[derive(Serialize)]
struct Figures {
    name: String,
    watched_seconds: u64,
    down_seconds: u64,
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
    /// Each incident's last line. One that is open is as its target's state has it now.
    fn latest(&self, lines: Vec<IncidentLine>) -> Vec<IncidentLine> {
        let mut latest = BTreeMap::<String, IncidentLine>::new();
        for line in lines {
            if latest.get(&line.incident_id).is_none_or(|known| known.entry <= line.entry) {
                latest.insert(line.incident_id.clone(), line);
            }
        }
        for line in latest.values_mut().filter(|line| line.version > 0 && line.ended_at.is_none()) {
            let mut targets = self.config.targets.iter().chain(&self.config.listed);
            let Some(target) = targets.find(|target| target.name == line.agent) else { continue };
            let open = target.saved_record(&self.store).state.open_incident();
            match open.filter(|open| open.opened == line.timestamp) {
                Some(open) => {
                    *line =
                        IncidentLine::of(&line.incident_id, &target.name, &open, Timestamp::now())
                }
                // The state that would have closed it was lost.
                None => line.recovery_result = "unknown".into(),
            }
        }
        let mut latest: Vec<_> = latest.into_values().collect();
        latest.sort_by_key(|line| std::cmp::Reverse(line.timestamp));
        latest
    }

    /// Each incident that is open, or has ended within `period`, newest first.
    pub(super) fn incidents_within(
        &self,
        lines: Vec<IncidentLine>,
        period: Duration,
    ) -> Vec<IncidentLine> {
        let from = Timestamp::now().checked_sub(period).unwrap_or(Timestamp::MIN);
        let mut incidents = self.latest(lines);
        incidents.retain(|it| it.is_open() || it.ended_at.unwrap_or(it.timestamp) >= from);
        incidents
    }

    /// The incidents of the last `period`: of one target, or of all.
    pub(crate) fn history(&self, only: Option<&Target>, period: Duration) -> History {
        let (read, now) = (self.incident_logs().incidents(), Timestamp::now());
        let is_chosen =
            |name: &str| only.is_none_or(|target| target.name.eq_ignore_ascii_case(name));
        let mut incidents = self.incidents_within(read.lines, period);
        incidents.retain(|it| is_chosen(&it.agent));
        let targets =
            self.config.targets.iter().filter(|it| is_chosen(&it.name) && it.kind.is_service());
        let targets = targets.map(|target| {
            let watched = target.saved_record(&self.store).state.watched_for().min(period);
            let own: Vec<_> = incidents.iter().filter(|it| it.agent == target.name).collect();
            Figures::of(&target.name, &own, watched.as_secs(), period, now)
        });
        let targets = targets.collect();
        History {
            version: 1,
            period_seconds: period.as_secs(),
            targets,
            incidents,
            unreadable_lines: read.unreadable,
        }
    }

    pub(crate) fn timeline(&self, id: &str) -> Result<Timeline> {
        let logs = self.incident_logs();
        let mut lines = logs.incidents().lines;
        lines.retain(|line| line.incident_id.eq_ignore_ascii_case(id.trim()));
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
        let incident = self
            .latest(lines)
            .pop()
            .context("there is no such incident; `prober incidents` lists them")?;
        let steps =
            logs.recoveries().lines.into_iter().filter(|it| it.incident_id == incident.incident_id);
        timeline.extend(steps.map(|it| Moment {
            at: it.timestamp,
            event: it.strategy,
            result: Some(it.result),
            details: it.details,
            entry: it.entry,
        }));
        timeline.sort_by_key(|moment| moment.entry);
        Ok(Timeline { version: 1, incident, timeline })
    }
}

/// For how much of the last `period` these incidents had their target down.
pub(super) fn down_seconds<'a>(
    incidents: impl IntoIterator<Item = &'a IncidentLine>,
    period: Duration,
    now: Timestamp,
) -> u64 {
    let from = now.checked_sub(period).unwrap_or(Timestamp::MIN);
    let within = |it: &IncidentLine| {
        let end = it.ended_at.unwrap_or(if it.is_open() {
            now
        } else {
            it.logged_at.unwrap_or(it.timestamp)
        });
        it.down_seconds.min(end.duration_since(from).as_secs().try_into().unwrap_or(0))
    };
    incidents.into_iter().map(within).fold(0, u64::saturating_add)
}

/// Rounded down, so that only no downtime at all shows as 100.
pub(super) fn uptime_percent(watched_seconds: u64, down_seconds: u64) -> Option<f64> {
    let up = watched_seconds.saturating_sub(down_seconds);
    up.saturating_mul(10_000).checked_div(watched_seconds).map(|it| it as f64 / 100.0)
}

impl Figures {
    fn of(
        name: &str,
        incidents: &[&IncidentLine],
        watched: u64,
        period: Duration,
        now: Timestamp,
    ) -> Figures {
        let down = down_seconds(incidents.iter().copied(), period, now).min(watched);
        let recoveries: Vec<_> = incidents.iter().filter_map(|it| it.recovery_seconds).collect();
        let total = recoveries.iter().copied().fold(0, u64::saturating_add);
        Figures {
            name: name.into(),
            watched_seconds: watched,
            down_seconds: down,
            uptime_percent: uptime_percent(watched, down),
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
        parts.extend(
            self.mean_seconds_to_recover.map(|it| format!("mean time to recover {}", span(it))),
        );
        format!("{}: {}", self.name, parts.join(", "))
    }
}

fn outcome(line: &IncidentLine) -> String {
    let by = line.recovery_action.as_ref().map(|action| format!(" ({action})")).unwrap_or_default();
    match (&*line.recovery_result, &line.time_to_recovery) {
        ("success", Some(time)) => format!("recovered in {time}{by}"),
        ("success", None) => format!("recovered{by}"),
        ("pending", _) => format!("open{by}"),
        ("stopped", _) => "stopped on purpose".into(),
        _ => "its end is unknown".into(),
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
            let (id, at, class) = (&it.incident_id, local(it.timestamp), word(it.failure_type));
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
