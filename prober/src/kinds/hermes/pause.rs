//! The brake, as Hermes's own pause.

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use readiness_probes::{Home, hermes_layout};
use serde_json::json;

use crate::gateway::home::read_json;
use crate::sys::fs::replace_file;

/// Hermes shows this to whoever writes to it. It also tells the prober's pause from a person's.
const REASON: &str = "by the brake on spending; `prober start` resumes";

/// Gives `false` for a Hermes that cannot be paused. A pause that is in force is left as it is.
pub(super) fn engage(home: &Home) -> Result<bool> {
    if !readiness_probes::hermes_can_pause(home) {
        return Ok(false);
    }
    let path = home.join(hermes_layout::PAUSE_FILE);
    if !path.exists() {
        let content = json!({"engaged_at": Timestamp::now(), "reason": REASON}).to_string();
        replace_file(&path, content.as_bytes(), true)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(true)
}

/// Gives whether the prober had paused it.
pub(super) fn release(home: &Home) -> Result<bool> {
    let path = home.join(hermes_layout::PAUSE_FILE);
    let is_ours = read_json(home, hermes_layout::PAUSE_FILE)["reason"] == REASON;
    if is_ours {
        std::fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
    }
    Ok(is_ours)
}
