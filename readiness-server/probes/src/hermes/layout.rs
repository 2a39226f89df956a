//! Where Hermes keeps things in a home.

use std::path::{Path, PathBuf};

pub use super::install::code_folder;
pub use super::presence::is_lock_free;

/// The settings.
pub const CONFIG: &str = "config.yaml";
/// Warnings and errors.
pub const ERROR_LOG: &str = "logs/errors.log";
/// The error log before its last rotation.
pub const ROTATED_ERROR_LOG: &str = "logs/errors.log.1";
/// What the gateway itself logs, at every level.
pub(super) const GATEWAY_LOG: &str = "logs/gateway.log";
/// Written once, as a gateway starts.
pub const PID_FILE: &str = "gateway.pid";
/// The gateway's phase and platforms.
pub const STATE_FILE: &str = "gateway_state.json";
/// The gateway rewrites it for as long as its event loop runs.
pub const HEARTBEAT: &str = "state/gateway.heartbeat";
/// `hermes -p NAME gateway stop` leaves this in the profile's home.
pub const STOPPED_MARKER: &str = "gateway.parked";
pub(super) const LOCK_FILE: &str = "gateway.lock";
const PROFILES: &str = "profiles";

/// The home that `home` is a profile of.
pub fn root_of(home: &Path) -> Option<&Path> {
    home.parent().filter(|parent| parent.ends_with(PROFILES))?.parent()
}

/// The home of the profile `name`.
pub fn profile_home(root: &Path, name: &str) -> PathBuf {
    root.join(PROFILES).join(name)
}

/// The entries of the folder that holds a home's profiles, in no order.
pub fn profile_entries(root: &Path) -> impl Iterator<Item = std::fs::DirEntry> + use<> {
    std::fs::read_dir(root.join(PROFILES)).into_iter().flatten().flatten()
}

/// `hermes pause` makes this file in the home.
pub const PAUSE_FILE: &str = "ESTOP";
