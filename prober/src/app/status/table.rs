//! Several targets in one table, worst first. What is wrong with each follows below it.

use jiff::Timestamp;
use prober_policy::{Verdict, format_duration};
use readiness_api::TargetState;

use super::{Entry, story};
use crate::engine::age_of;
use crate::sys::clock::local;

const HEADINGS: [&str; 8] = [
    "TARGET",
    "KIND",
    "STATE",
    "SINCE",
    "UPTIME 24H",
    "RESTARTS LEFT",
    "SNAPSHOT",
    "LAST INCIDENT",
];
const NOTHING: &str = "-";

pub(super) fn render(entries: &mut [Entry]) -> String {
    entries.sort_by_key(|entry| rank(entry.summary.state));
    let rows: Vec<_> =
        [HEADINGS.map(String::from)].into_iter().chain(entries.iter().map(row)).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let widths: [usize; HEADINGS.len()] = std::array::from_fn(width);
    let mut lines: Vec<_> = rows
        .iter()
        .map(|row| {
            let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
            cells.collect::<String>().trim_end().to_owned()
        })
        .collect();
    lines.push(String::new());
    lines.extend(entries.iter().flat_map(notes));
    lines.push(match entries.iter().filter_map(|entry| entry.now.last_run).max() {
        Some(at) => format!("Last check: {}.", story::moment(at)),
        None => "Last check: never. `prober init` sets up cron.".into(),
    });
    lines.push("`prober status --target NAME` tells all about one target.\n".into());
    lines.join("\n")
}

fn rank(state: TargetState) -> usize {
    use TargetState::*;
    let worst_first = [Down, Hung, Unknown, Restarting, Degraded, Starting, Stopped, Up];
    worst_first.iter().position(|it| *it == state).unwrap_or(0)
}

fn row(entry: &Entry) -> [String; HEADINGS.len()] {
    let Entry { target, now, summary } = entry;
    let ago = |at: Timestamp| format!("{} ago", age_of(at));
    let cells = [
        Some(target.name.clone()),
        Some(target.kind_name.into()),
        Some(summary.state.to_string()),
        summary.since.filter(|_| now.last_run.is_some()).map(local),
        summary.uptime.day.map(|percent| format!("{percent}%")),
        summary.restarts_allowed.map(|most| format!("{} of {most}", entry.restarts_left())),
        summary.newest_snapshot.map(ago),
        summary.incidents.first().map(|incident| ago(incident.started_at)),
    ];
    cells.map(|cell| cell.unwrap_or_else(|| NOTHING.into()))
}

fn notes(Entry { target, now, summary }: &Entry) -> Vec<String> {
    let (name, status, mut notes) = (&target.name, &now.result.status, Vec::new());
    if summary.state != TargetState::Up || status.verdict != Verdict::Well {
        let findings: String = now.result.findings.iter().map(|it| format!("; {it}")).collect();
        notes.push(format!("{name} is {}{findings}. The prober {}.", status.sees, status.next));
    }
    for (hold, left) in [("paused", now.controls.paused), ("muted", now.controls.muted)] {
        notes.extend(
            left.map(|left| format!("{name} is {hold} for {} more.", format_duration(left))),
        );
    }
    notes
}
