//! What the prober reads in an OpenClaw home at every probe, beside the report.

use std::time::Duration;

use prober_policy::{PlannedRestart, PlannedRestartKind};
use readiness_api::Detail;
use readiness_probes::openclaw::{Config, History, Outcome};
use readiness_probes::{Home, Presence};

use super::log;
use crate::gateway::home::{AbandonedUpdate, HomeState, LogCursor, flag};
use crate::supervisor::Ending;

/// OpenClaw allows each step of an update 30 to 45 minutes.
const UPDATE_LIMIT: Duration = Duration::from_hours(2);

pub(super) fn read(home: &Home, cursor: Option<LogCursor>) -> HomeState {
    let presence = readiness_probes::presence(home);
    let (history, config) = (History::of(home), Config::read(home));
    let (new_errors, error_log) = log::count_new(home, &config, cursor);
    let last = presence.instance.as_ref().and_then(|it| history.boot_named(home, it));
    let end = last.and_then(|boot| boot.end).filter(|_| !presence.exists());
    let is_abandoned = history.update.as_ref().is_some_and(|update| !update.is_running());
    let was_orderly =
        history.boots.iter().map(|boot| boot.end.is_some_and(|(_, it)| it != Outcome::Failed));
    let starts =
        history.boots.iter().map(|boot| boot.began).zip([false].into_iter().chain(was_orderly));
    HomeState {
        plan: update(&history, &presence).or_else(|| {
            PlannedRestart::foremost([flag::read(home, &presence), restart(&presence)])
        }),
        abandoned_update: (is_abandoned && !presence.exists()).then(|| AbandonedUpdate {
            summary: "an update was interrupted".into(),
            advice: "Run `openclaw update repair`.".into(),
        }),
        starts: starts.collect(),
        ending: match end {
            Some((_, Outcome::Failed)) => Ending::GaveUp,
            Some((at, Outcome::Terminated | Outcome::Dismissed)) => Ending::Told(at),
            _ => Ending::Unknown,
        },
        settings_changed: end.is_some_and(|(at, _)| config.written() > Some(at)),
        untested_config: config.digest().filter(|_| !config.is_accepted()),
        new_errors,
        error_log,
        process: presence.state,
        recorded: presence.identity,
        visible: presence.visible,
        instance: presence.instance,
        ..HomeState::default()
    }
}

/// An update stops and starts the gateway as it needs, and may leave it unable to answer in between.
fn update(history: &History, presence: &Presence) -> Option<PlannedRestart> {
    let running = history.update.as_ref().filter(|update| update.is_running());
    let repair =
        presence.instance.as_ref().filter(|_| presence.detail == Some(Detail::UpdateInProgress));
    Some(PlannedRestart {
        id: format!("update {}", running.map(|update| &update.id).or(repair)?),
        kind: PlannedRestartKind::Work(UPDATE_LIMIT),
        reason: "an update is in progress".into(),
        superseded: false,
    })
}

/// It has recorded that it ended in order to start again, in this process or in a new one.
fn restart(presence: &Presence) -> Option<PlannedRestart> {
    Some(PlannedRestart {
        id: format!(
            "restart of {}",
            presence.instance.as_ref().filter(|_| presence.restart_requested)?
        ),
        kind: PlannedRestartKind::Marker,
        reason: "the gateway was asked to restart".into(),
        superseded: false,
    })
}
