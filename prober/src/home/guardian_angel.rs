//! What is taken over from Guardian Angel's state file, which is read and never written.

use std::collections::BTreeMap;

use jiff::Timestamp;
use readiness_probes::Home;
use serde::{Deserialize, Serialize};

/// The ones that had an effect there.
const THRESHOLDS: [&str; 6] = [
    "missed_checks_before_action",
    "restart_grace_period_seconds",
    "max_restarts_per_hour",
    "restart_cooldown_seconds",
    "error_burst_threshold",
    "error_burst_window_seconds",
];

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Legacy {
    pub thresholds: BTreeMap<String, u32>,
    pub restarts: Vec<Timestamp>,
}

pub(super) fn read(home: &Home) -> Legacy {
    let state = super::read_json(home, "guardian-angel-state.json");
    let threshold =
        |name: &str| Some((name.to_owned(), state["config"][name].as_u64()?.try_into().ok()?));
    let history = state["gateway"]["restart_history"].as_array().into_iter().flatten();
    Legacy {
        thresholds: THRESHOLDS.into_iter().filter_map(threshold).collect(),
        restarts: history
            .rev()
            .take(100)
            .filter_map(|restart| restart["time"].as_str()?.parse().ok())
            .collect(),
    }
}
