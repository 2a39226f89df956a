//! The files by which a restart or a stop is announced: Guardian Angel's flag, and Hermes's own markers.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use prober_policy::{DRAIN_REWRITTEN_WITHIN, PlannedRestart, PlannedRestartKind};
use readiness_api::{Detail, GatewayState, ProcessState};
use readiness_probes::hermes_layout::STATE_FILE;
use readiness_probes::{Home, Presence};
use serde_json::json;

use crate::gateway::home::flag::{self, id_of, is_other_pid};
use crate::gateway::home::{modified, read_json};
use crate::sys::fs::replace_file;

const STOP_MARKER: &str = ".gateway-planned-stop.json";
const MARKERS: &[(&str, &str)] = &[
    (".gateway-takeover.json", "a new gateway is taking over"),
    (".restart_pending.json", "the gateway was asked to restart"),
    (".restart_notify.json", "a restart was asked for in chat"),
];
/// As long as Hermes itself believes a marker.
const MARKER_LIFE: Duration = Duration::from_secs(60);
const UPDATE_LIMIT: Duration = Duration::from_hours(1);
/// Hermes waits half an hour for its turns by default, and can be set to wait longer.
const DRAIN_LIMIT: Duration = Duration::from_hours(6);

pub(super) fn read(home: &Home, presence: &Presence) -> Option<PlannedRestart> {
    update(presence)
        .or_else(|| drain(home, presence))
        .or_else(|| PlannedRestart::foremost([flag::read(home, presence), marker(home, presence)]))
}

/// A gateway that works removes this marker, so one that is left was never read.
pub(super) fn is_stop_requested(home: &Home, presence: &Presence) -> bool {
    let marker = read_json(home, STOP_MARKER);
    presence.identity.is_some_and(|gateway| {
        marker["target_pid"] == gateway.pid && marker["target_start_time"] == gateway.start_time
    })
}

fn update(presence: &Presence) -> Option<PlannedRestart> {
    (presence.detail == Some(Detail::UpdateInProgress)).then(|| PlannedRestart {
        id: format!("update after {}", presence.instance.as_deref().unwrap_or_default()),
        kind: PlannedRestartKind::Work(UPDATE_LIMIT),
        reason: "an update is in progress".into(),
        superseded: false,
    })
}

/// A gateway that was asked to restart first finishes its turns, and rewrites its state as it waits.
fn drain(home: &Home, presence: &Presence) -> Option<PlannedRestart> {
    let is_waiting = presence.state == ProcessState::Alive
        && presence.gateway_state == GatewayState::Draining
        && presence.restart_requested
        && is_newer_than(home, STATE_FILE, DRAIN_REWRITTEN_WITHIN);
    is_waiting.then(|| PlannedRestart {
        id: format!("drain of {}", presence.instance.as_deref().unwrap_or_default()),
        kind: PlannedRestartKind::Work(DRAIN_LIMIT),
        reason: "it is finishing its turns before a restart".into(),
        superseded: false,
    })
}

fn marker(home: &Home, presence: &Presence) -> Option<PlannedRestart> {
    let (name, reason) = MARKERS.iter().find(|(name, _)| is_newer_than(home, name, MARKER_LIFE))?;
    let superseded = is_other_pid(read_json(home, name)["target_pid"].as_u64(), presence);
    Some(PlannedRestart {
        id: id_of(home, name)?,
        kind: PlannedRestartKind::Marker,
        reason: (*reason).into(),
        superseded,
    })
}

fn is_newer_than(home: &Home, name: &str, age: Duration) -> bool {
    modified(home, name)
        .is_some_and(|at| at.elapsed().unwrap_or_else(|ahead| ahead.duration()) < age)
}

/// Writes the marker that `hermes gateway stop` would. That command may stop another home's gateway too.
pub(super) fn announce_stop(home: &Home) -> Result<()> {
    let gateway = readiness_probes::presence(home).identity.context("it has no process")?;
    let content = json!({
        "target_pid": gateway.pid,
        "target_start_time": gateway.start_time,
        "stopper_pid": std::process::id(),
        "written_at": Timestamp::now().strftime("%FT%T%.6f+00:00").to_string(),
    });
    // On a full disk the stop goes ahead unannounced, and the prober's own record has to do.
    let _ = replace_file(&home.join(STOP_MARKER), content.to_string().as_bytes(), false);
    Ok(())
}
