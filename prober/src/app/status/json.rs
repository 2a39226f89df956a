//! `prober status --json`. Its times are in UTC.

use serde_json::{Value, json};

use super::Entry;
use crate::notify::ChannelReport;

pub(super) fn target(entry: &Entry) -> Value {
    let Entry { target, now, summary } = entry;
    let status = &now.result.status;
    let number = |value: f64| if value.fract() == 0.0 { json!(value as u64) } else { json!(value) };
    let thresholds = now.probe.thresholds.listed().map(|(name, value, source)| {
        (name.to_owned(), json!({"value": number(value), "source": source}))
    });
    json!({
        "name": target.name,
        "kind": target.kind_name,
        "home": target.home().map(|home| home.path().to_string_lossy()),
        "verdict": status.verdict,
        "condition": now.probe.seen().condition,
        "state": summary.state,
        "sees": status.sees,
        "since": status.since,
        "next": status.next,
        "findings": now.result.findings,
        "paused_seconds": now.controls.paused.map(|span| span.as_secs()),
        "muted_seconds": now.controls.muted.map(|span| span.as_secs()),
        "restarts": now.restarts,
        "restarts_left": entry.restarts_left(),
        "restart_command": entry.restart_path().ok(),
        "last_check": now.last_run,
        "uptime": summary.uptime,
        "watched_seconds": summary.watched_seconds,
        "newest_snapshot": summary.newest_snapshot,
        "incidents": summary.incidents,
        "episodes": summary.episodes,
        "restart_at": summary.restart_at,
        "thresholds": thresholds.collect::<serde_json::Map<_, _>>(),
        "report": now.probe.facts.report(),
    })
}

pub(super) fn channel(ChannelReport { name, summary, .. }: &ChannelReport) -> Value {
    let mut channel = json!(summary);
    channel["name"] = json!(name);
    channel
}
