//! All about one target, in labelled rows.

use std::time::Duration;

use prober_policy::{Fault, format_duration};
use readiness_api::meaning::Effect;
use readiness_api::{Detail, Report};

use super::{Entry, story};
use crate::settings::ThresholdSource;
use crate::sys::console::one_line;

const INCIDENTS_SHOWN: usize = 5;

type Rows = Vec<(&'static str, String)>;

pub(super) fn render(entry: &Entry) -> String {
    let mut text = format!("{}: {}\n", entry.target.name, entry.now.result.status.sees);
    for (label, row) in [present(entry), past(entry), settings(entry)].concat() {
        text += &format!("  {label:<11} {row}\n");
    }
    text
}

fn present(Entry { now, .. }: &Entry) -> Rows {
    let left = |span: Duration| format!("for {} more", format_duration(span));
    let (status, mut rows) = (&now.result.status, Rows::new());
    let since = status.since.filter(|_| now.last_run.is_some());
    rows.extend(since.map(|since| ("since", story::moment(since))));
    rows.extend(now.result.findings.iter().map(|finding| ("trouble", finding.clone())));
    rows.push(("next", format!("the prober {}", status.next)));
    rows.extend(now.controls.paused.map(|span| ("paused", left(span))));
    rows.extend(now.controls.muted.map(|span| ("muted", left(span))));
    let acknowledged = now.state.open_episodes().filter(|it| it.is_acknowledged);
    rows.extend(acknowledged.filter_map(|it| Some(("acked", it.fault?.to_string()))));
    rows.extend((now.state.paged_outage() == Some(true)).then(|| ("acked", "outage".into())));
    rows.extend(
        now.probe.facts.report().into_iter().flat_map(|it| checks(it, &now.probe.seen().faults)),
    );
    rows.extend(now.work.as_ref().and_then(story::work).map(|work| ("turns", work)));
    rows
}

/// A row for each degraded check that is not among the troubles, one for those that pass, and one for those with
/// nothing to judge.
fn checks(report: &Report, faults: &[Fault]) -> Rows {
    let (mut rows, mut ok, mut unjudged) = (Rows::new(), Vec::new(), Vec::new());
    for (name, check) in report.readiness.checks.named() {
        let is_told = faults.iter().any(|it| it.id.is_of(name) && it.effect != Effect::Explains);
        let name = name.as_str();
        match (check.is_ok(), check.detail) {
            (_, Some(Detail::NotRunning))
            | (true, Some(Detail::NotReported | Detail::NotChecked)) => unjudged.push(name),
            (false, detail) => {
                let fault = detail.map_or(name.into(), |detail| format!("{name}: {detail}"));
                rows.extend((!is_told).then_some(("degraded", fault)));
            }
            (true, _) => ok.push(name),
        }
    }
    for (label, names) in [("checks ok", ok), ("not judged", unjudged)] {
        rows.extend((!names.is_empty()).then(|| (label, names.join(", "))));
    }
    rows
}

fn past(Entry { target, summary, .. }: &Entry) -> Rows {
    let mut rows = Rows::new();
    let watched = Duration::from_secs(summary.watched_seconds.unwrap_or(0));
    rows.extend(story::uptime(&summary.uptime, watched).map(|uptime| ("uptime", uptime)));
    // Another program may have written the log.
    let incidents = summary.incidents.iter().map(|it| one_line(&story::incident(it), 700));
    rows.extend(incidents.take(INCIDENTS_SHOWN).map(|story| ("incident", story)));
    if summary.incidents.len() > INCIDENTS_SHOWN {
        rows.push(("incidents", "`prober incidents` lists the earlier ones".into()));
    }
    let ended = summary.episodes.iter().filter(|it| it.ended_at.is_some());
    rows.extend(ended.take(INCIDENTS_SHOWN).map(|it| ("earlier", story::episode(it))));
    if target.home().is_some() {
        let none = || "none yet: `prober backup` makes one".into();
        rows.push(("snapshot", summary.newest_snapshot.map_or_else(none, story::moment)));
    }
    rows
}

fn settings(entry: &Entry) -> Rows {
    let (probe, mut rows) = (&entry.now.probe, Rows::new());
    let thresholds = &probe.thresholds;
    let (left, most) = (entry.restarts_left(), thresholds.values.max_restarts_per_hour);
    let window = format_duration(thresholds.values.restart_window);
    rows.push(("budget", format!("{left} of {most} restarts left in {window}")));
    rows.push((
        "restart by",
        match entry.restart_path() {
            Ok(path) if probe.seen().why_no_restart().is_some() => {
                format!("{path}, once it is gone; a hang is only paged")
            }
            Ok(path) => path,
            Err(reason) => format!("nothing: {reason}"),
        },
    ));
    rows.extend(entry.target.home().map(|home| ("home", home.path().display().to_string())));
    rows.extend(probe.source.map(|source| ("seen by", source.into())));
    let never = || "never: `prober init` sets up cron".into();
    rows.push(("last check", entry.now.last_run.map_or_else(never, story::moment)));
    let set = thresholds.listed().filter(|(.., source)| *source != ThresholdSource::Default);
    let set: Rows = set
        .map(|(name, value, source)| {
            ("threshold", format!("{name} = {value}, from {}", source.described()))
        })
        .collect();
    let rest = if set.is_empty() { "all are the defaults" } else { "the others are the defaults" };
    rows.extend(set);
    rows.push(("thresholds", format!("{rest} (--json lists them)")));
    rows
}
