//! Follows the summary that the prober leaves in the state folder.

use std::path::{Path, PathBuf};

use readiness_api::internal::{FLEET_FILE, MAX_PLATFORMS, is_target_name, plain_name};
use readiness_api::{Fault, Fleet, ProberState};
use readiness_probes::files::{self, ReadError, Stamp};
use readiness_probes::spare;
use serde::Deserialize;

use crate::publish::fleet::{LatestFleet, without_summary};

const VERSION: u64 = 1;
/// Enough for 5,000 gateways.
const MAX_BYTES: u64 = 16 << 20;

pub(super) struct FleetFile {
    path: PathBuf,
    spare_folder: PathBuf,
    stamp: Option<Stamp>,
    /// Why the last reading failed.
    fault: Option<String>,
}

impl FleetFile {
    pub(super) fn new(state_dir: &Path) -> Self {
        let state_dir = std::path::absolute(state_dir).unwrap_or_else(|_| state_dir.into());
        let state_dir: PathBuf = state_dir.components().collect();
        let spare_folder = spare::folder_for(&state_dir);
        Self { path: state_dir.join(FLEET_FILE), spare_folder, stamp: None, fault: None }
    }

    /// Publishes the summary if it has changed. The prober replaces it whole, so each has a new stamp.
    pub(super) fn refresh(&mut self, latest: &LatestFleet) {
        let spilled = self.spare_folder.join(FLEET_FILE);
        let is_spilled = spilled.exists() && spare::is_private(&self.spare_folder);
        let path = if is_spilled { &spilled } else { &self.path };
        let stamp = Stamp::at(path);
        if stamp == self.stamp {
            return;
        }
        let read = files::read_limited(path, MAX_BYTES);
        // A lack of descriptors passes with no change to the file.
        if !matches!(read, Err(ReadError::Unreadable(_))) {
            self.stamp = stamp;
        }
        let fleet = match read {
            Ok(bytes) => parse(&bytes),
            Err(ReadError::Missing) => Ok(without_summary(ProberState::NotSeen)),
            Err(error) => Err(error.to_string()),
        };
        let fault = fleet.as_ref().err().cloned();
        if let Some(fault) = fault.as_ref().filter(|_| fault != self.fault) {
            tracing::warn!("/fleet lists nothing, since {} {fault}", path.display());
        }
        self.fault = fault;
        latest.publish(fleet.unwrap_or_else(|_| without_summary(ProberState::Unreadable)));
    }
}

fn parse(bytes: &[u8]) -> Result<Fleet, String> {
    #[derive(Deserialize)]
    struct Head {
        version: u64,
    }
    let damaged = |error: serde_json::Error| format!("is damaged at line {}", error.line());
    if serde_json::from_slice::<Head>(bytes).map_err(damaged)?.version > VERSION {
        return Err("was written by a newer prober; upgrade the sidecar".into());
    }
    let mut fleet = serde_json::from_slice(bytes).map_err(damaged)?;
    withhold_odd_text(&mut fleet);
    Ok(fleet)
}

/// The sidecar keeps its promise to leak nothing, whoever wrote the file.
fn withhold_odd_text(fleet: &mut Fleet) {
    fn word(text: &mut String) {
        if plain_name(text).is_none() {
            *text = "unknown".into();
        }
    }
    fn fault(fault: &mut Fault) {
        word(&mut fault.check);
        fault.platforms.truncate(MAX_PLATFORMS);
        fault.platforms.iter_mut().for_each(word);
    }
    fleet.channels.iter_mut().for_each(|channel| word(&mut channel.kind));
    for (index, target) in fleet.targets.iter_mut().enumerate() {
        if !is_target_name(&target.name) {
            target.name = format!("unnamed-{}", index + 1);
        }
        word(&mut target.kind);
        target.home_id.iter_mut().for_each(word);
        target.faults.iter_mut().for_each(fault);
        target.checks.retain(|name, _| plain_name(name).is_some());
        for episode in &mut target.episodes {
            episode.fault.iter_mut().for_each(fault);
            episode.told.iter_mut().chain(&mut episode.not_yet_told).for_each(word);
        }
        for incident in &mut target.incidents {
            word(&mut incident.id);
            incident.faults.iter_mut().for_each(fault);
            incident.told.iter_mut().chain(&mut incident.not_yet_told).for_each(word);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Puts a path in place of every string that is not a time.
    fn spoil(value: &mut Value) {
        match value {
            Value::String(text) if !text.ends_with('Z') => *text = "/home/me/.env".into(),
            Value::Array(items) => items.iter_mut().for_each(spoil),
            Value::Object(fields) => fields.values_mut().for_each(spoil),
            _ => {}
        }
    }

    #[test]
    fn no_text_but_a_plain_name_gets_through() {
        let faults = json!([{"check": "", "detail": "", "platforms": [""]}]);
        let mut summary = json!({
            "version": 1,
            "prober": {"state": "", "faults": 0},
            "channels": [{"kind": "", "state": "", "waiting": 0}],
            "targets": [{
                "name": "", "kind": "", "home_id": "", "state": "", "faults": faults, "problems": [""],
                "obstacle": "", "uptime": {}, "extra": "", "usage": {"extra": ""},
                "checks": {"disk": {"status": "", "detail": ""}, "/home/me": {"status": ""}},
                "incidents": [{
                    "id": "", "started_at": "2026-01-02T03:04:05Z", "down_seconds": 1, "cause": "",
                    "death": "", "faults": faults, "action": "", "attempts": 1, "obstacle": "",
                    "outcome": "", "told": [""], "not_yet_told": [""],
                }],
            }],
        });
        spoil(&mut summary);
        let fleet = parse(summary.to_string().as_bytes()).unwrap();
        assert_eq!((&*fleet.targets[0].name, fleet.targets[0].incidents.len()), ("unnamed-1", 1));
        assert!(!json!(fleet).to_string().contains("home/me"), "{fleet:?}");
    }
}
