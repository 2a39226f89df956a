//! The lock that the owner of a home holds: a JSON file that names the owner, and beside it an empty database on
//! which that owner keeps SQLite's exclusive lock. The second shows from another PID namespace too.

use std::path::PathBuf;

use jiff::Timestamp;
use serde_json::Value;

use crate::files::{self, ReadError};
use crate::probe::database::locks;
use crate::process::Identity;
use crate::{Home, clock};

const NAME: &str = "gateway.state.lock";
const MAX_FOLDERS: usize = 256;

#[derive(Clone, Debug)]
pub(super) struct Lock {
    pub(super) identity: Identity,
    /// It is new at each start, even one within the same process.
    pub(super) owner_id: String,
    pub(super) taken: Timestamp,
    pub(super) port: Option<u16>,
    pub(super) role: Role,
    pub(super) user: Option<u32>,
    path: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Gateway,
    /// `openclaw doctor` is migrating or repairing the databases.
    Maintenance,
    /// A command that runs an agent by itself, or changes skills.
    Other,
}

impl Lock {
    /// The newest lock of any user. `None` if there is none, or it is yet to be written.
    pub(super) fn read(home: &Home) -> Result<Option<Self>, ReadError> {
        let folders = match std::fs::read_dir(home.join("tmp")).map_err(ReadError::from) {
            Err(ReadError::Missing) => return Ok(None),
            folders => folders?.flatten().take(MAX_FOLDERS),
        };
        let mut locks = Vec::new();
        for folder in folders.filter(|it| is_lock_folder(&it.file_name().to_string_lossy())) {
            match Self::load(folder.path().join(NAME)) {
                Err(error @ ReadError::Unreadable(_)) => return Err(error),
                loaded => locks.extend(loaded.ok().flatten()),
            }
        }
        Ok(locks.into_iter().max_by_key(|lock| lock.taken))
    }

    fn load(path: PathBuf) -> Result<Option<Self>, ReadError> {
        let (bytes, metadata) = files::read_with_metadata(&path, 64 * 1024)?;
        let lock: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let pid = lock["pid"].as_u64().and_then(|pid| pid.try_into().ok());
        let taken = lock["createdAt"].as_str().and_then(|at| at.parse().ok());
        Ok(pid.map(|pid| Self {
            identity: identity(pid, lock["startTime"].as_u64().unwrap_or(0)),
            owner_id: lock["ownerId"].as_str().unwrap_or_default().into(),
            taken: taken.unwrap_or_else(|| clock::modified(&metadata)),
            port: lock["port"].as_u64().and_then(|port| port.try_into().ok()),
            role: match lock["role"].as_str() {
                None | Some("gateway") => Role::Gateway,
                Some("sqlite-maintenance") => Role::Maintenance,
                Some(_) => Role::Other,
            },
            user: files::owner(&metadata),
            path,
        }))
    }

    /// `None` if that cannot be tested. The test takes no lock.
    pub(super) fn is_held(&self) -> Option<bool> {
        match files::open(&self.path.with_added_extension("sqlite")) {
            Ok((file, _)) => locks::is_exclusive(&file),
            Err(ReadError::Missing) => Some(false),
            Err(_) => None,
        }
    }
}

/// `openclaw-UID`, or `openclaw` where users have no number.
fn is_lock_folder(name: &str) -> bool {
    name.strip_prefix("openclaw")
        .is_some_and(|it| it.bytes().all(|b| b == b'-' || b.is_ascii_digit()))
}

/// OpenClaw writes a start in clock ticks on Linux, in milliseconds on Windows, and otherwise in seconds.
pub(super) fn identity(pid: u32, start: u64) -> Identity {
    let start_time = match std::env::consts::OS {
        "linux" => start,
        "windows" => start / 10,
        _ => start.saturating_mul(100),
    };
    Identity { pid, start_time }
}
