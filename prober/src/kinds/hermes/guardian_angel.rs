//! What is taken over from Guardian Angel's state file, which is read and never written.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use readiness_probes::Home;
use serde::{Deserialize, Serialize};

use crate::gateway::home::read_json;
use crate::sys::owner::Job;

/// The ones that had an effect there.
const THRESHOLDS: [&str; 6] = [
    "missed_checks_before_action",
    "restart_grace_period_seconds",
    "max_restarts_per_hour",
    "restart_cooldown_seconds",
    "error_burst_threshold",
    "error_burst_window_seconds",
];

const STATE_FILE: &str = "guardian-angel-state.json";

/// Reads Guardian Angel's thresholds, by name.
#[derive(Serialize, Deserialize)]
pub(crate) struct ReadThresholds(pub Home);

impl Job for ReadThresholds {
    type Reply = BTreeMap<String, u32>;

    fn run(self) -> Result<Self::Reply> {
        let state = read_json(&self.0, STATE_FILE);
        let threshold =
            |name: &str| Some((name.to_owned(), state["config"][name].as_u64()?.try_into().ok()?));
        Ok(THRESHOLDS.into_iter().filter_map(threshold).collect())
    }
}

/// When Guardian Angel last restarted the gateway, latest first.
pub(super) fn restarts(home: &Home) -> Vec<Timestamp> {
    let state = read_json(home, STATE_FILE);
    let history = state["gateway"]["restart_history"].as_array().into_iter().flatten();
    history.rev().take(100).filter_map(|restart| restart["time"].as_str()?.parse().ok()).collect()
}
