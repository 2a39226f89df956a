//! The prober's summary in Prometheus's text format.

use jiff::Timestamp;
use readiness_api::{ChannelState, Fleet, FleetTarget, IncidentOutcome, ProberState, TargetState};

use super::{Text, count, flag};

type Figure = fn(&FleetTarget) -> Option<f64>;

/// Name, help and value. Each has the labels `target` and `kind`.
const OF_EACH_TARGET: [(&str, &str, Figure); 11] = [
    ("target_up", "1 while a target is up, even if it is degraded.", |it| {
        use TargetState::{Degraded, Unknown, Up};
        flag(matches!(it.state, Up | Degraded)).filter(|_| it.state != Unknown)
    }),
    ("target_state_timestamp_seconds", "When it entered its state.", |it| time(it.since)),
    ("target_checked_timestamp_seconds", "When it was last checked.", |it| time(it.checked_at)),
    ("target_restarts_left", "Restarts that its budget allows.", |it| count(it.restarts_left)),
    ("target_restarts_allowed", "Its whole budget.", |it| count(it.restarts_allowed)),
    ("target_paused_until_timestamp_seconds", "When its pause ends.", |it| time(it.paused_until)),
    ("target_muted_until_timestamp_seconds", "When its mute ends.", |it| time(it.muted_until)),
    ("target_snapshot_timestamp_seconds", "When its newest good snapshot was made.", |it| {
        time(it.newest_snapshot)
    }),
    ("target_incident_open", "1 while it has an open incident.", |it| {
        flag(it.incidents.iter().any(|incident| incident.outcome == IncidentOutcome::Open))
    }),
    ("target_last_incident_timestamp_seconds", "When its latest incident began.", |it| {
        time(Some(it.incidents.first()?.started_at))
    }),
    ("target_last_incident_down_seconds", "For how long that incident had it down.", |it| {
        count(Some(it.incidents.first()?.down_seconds))
    }),
];

/// A sidecar that has never seen a prober publishes nothing, so that no alert fires where none is wanted.
pub(in crate::routes) fn render(fleet: &Fleet) -> String {
    let (mut text, prober) = (Text::default(), &fleet.prober);
    if prober.state == ProberState::NotSeen {
        return text.out;
    }
    text.family("prober_running", "1 while the prober keeps to its interval.")
        .sample(&[], flag(prober.state == ProberState::Running));
    text.family("prober_last_run_timestamp_seconds", "When the prober last ran.")
        .sample(&[], time(prober.last_run));
    text.family("prober_interval_seconds", "The usual time between its runs.")
        .sample(&[], count(prober.interval_seconds));
    text.family("prober_faults", "Faults of the prober's own.")
        .sample(&[], count(Some(prober.faults)).filter(|_| prober.last_run.is_some()));
    channels(&mut text, fleet);
    targets(&mut text, fleet);
    text.out
}

/// Two channels may be of one kind, so each also has its place in the config.
fn channels(text: &mut Text, fleet: &Fleet) {
    let each = || fleet.channels.iter().zip(1..).map(|(it, place)| (it, place.to_string()));
    text.family("channel_ok", "0 while a channel refuses pages, or has taken none for too long.");
    for (channel, place) in each() {
        let labels = [("channel", &*place), ("kind", &channel.kind)];
        text.sample(&labels, flag(channel.state != ChannelState::Failing));
    }
    text.family("channel_waiting_pages", "Pages that a channel has yet to accept.");
    for (channel, place) in each() {
        text.sample(&[("channel", &place), ("kind", &channel.kind)], count(Some(channel.waiting)));
    }
}

fn targets(text: &mut Text, fleet: &Fleet) {
    text.family("target_state_info", "The state that each target is in.");
    for FleetTarget { name, kind, state, .. } in &fleet.targets {
        text.sample(&[("target", name), ("kind", kind), ("state", state.as_str())], flag(true));
    }
    for (family, help, figure) in OF_EACH_TARGET {
        text.family(family, help);
        for target in &fleet.targets {
            text.sample(&[("target", &target.name), ("kind", &target.kind)], figure(target));
        }
    }
    text.family("target_uptime_ratio", "The share of a range for which a target was not down.");
    for FleetTarget { name, kind, uptime, .. } in &fleet.targets {
        let ranges = [
            ("24h", uptime.day),
            ("7d", uptime.week),
            ("30d", uptime.month),
            ("90d", uptime.quarter),
        ];
        for (range, percent) in ranges {
            let ratio = percent.map(|percent| (percent * 100.0).round() / 10_000.0);
            text.sample(&[("target", name), ("kind", kind), ("range", range)], ratio);
        }
    }
}

fn time(at: Option<Timestamp>) -> Option<f64> {
    at.map(|at| at.as_second() as f64)
}
