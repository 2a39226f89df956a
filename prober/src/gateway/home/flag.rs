//! The flag by which a person or a script announces a restart. Its name and fields are Guardian Angel's.

use std::time::UNIX_EPOCH;

use anyhow::{Context, Result};
use jiff::Timestamp;
use prober_policy::{PlannedRestart, PlannedRestartKind};
use readiness_probes::{Home, Presence};
use serde_json::json;

use super::{modified, read_json};
use crate::sys::console::one_line;
use crate::sys::fs::replace_file;

const FLAG: &str = "guardian-angel-restart.flag";

/// That the flag exists decides. What it holds only helps.
pub(crate) fn read(home: &Home, presence: &Presence) -> Option<PlannedRestart> {
    let id = id_of(home, FLAG)?;
    let content = read_json(home, FLAG);
    let superseded = match content["old_instance"].as_str() {
        Some(old) => presence.instance.as_deref() != Some(old),
        None => is_other_pid(content["old_pid"].as_u64(), presence),
    };
    let reason = one_line(content["reason"].as_str().unwrap_or("no reason given"), 120);
    Some(PlannedRestart { id, kind: PlannedRestartKind::Flag, reason, superseded })
}

pub(crate) fn id_of(home: &Home, name: &str) -> Option<String> {
    Some(format!(
        "{name} {}",
        modified(home, name)?.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos()
    ))
}

pub(crate) fn is_other_pid(pid: Option<u64>, presence: &Presence) -> bool {
    pid.zip(presence.identity).is_some_and(|(pid, present)| pid != u64::from(present.pid))
}

/// Writes the restart flag, with Guardian Angel's fields and two of ours.
pub(super) fn raise(home: &Home, reason: &str) -> Result<()> {
    let presence = readiness_probes::presence(home);
    let content = json!({
        "version": 1,
        "timestamp": Timestamp::now(),
        "reason": reason,
        "expected_downtime_seconds": 60,
        "old_pid": presence.identity.map(|old| old.pid),
        "old_instance": presence.instance,
    });
    let path = home.join(FLAG);
    replace_file(&path, format!("{content}\n").as_bytes(), false)
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Removes the restart flag, and returns whether there was one.
pub(super) fn clear(home: &Home) -> Result<bool> {
    let path = home.join(FLAG);
    match std::fs::remove_file(&path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(false),
        removed => {
            removed.map(|()| true).with_context(|| format!("cannot remove {}", path.display()))
        }
    }
}
