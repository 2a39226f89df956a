//! The lock that the owner of a home holds: a JSON file that names the owner.
//!
//! Two signs show that owner from another PID namespace too. Up to 2026.9 it keeps SQLite's exclusive lock on an
//! empty database beside the file. Later versions have no such database, and touch the file every 15 s.

use std::path::{Path, PathBuf};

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
    /// The config and the home, by the paths that the owner has for them.
    pub(super) config_path: Option<String>,
    pub(super) home: Option<PathBuf>,
    /// When the file was last touched.
    pub(super) renewed: Timestamp,
    /// It names our own PID namespace, so the process table shows whether its owner lives.
    pub(super) is_from_here: bool,
    path: PathBuf,
}

/// Why there is no [`Lock`].
pub(super) enum LockError {
    Unreadable(ReadError),
    /// The file at this path names no process, or an unknown role.
    NotUnderstood(PathBuf),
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
    pub(super) fn read(home: &Home) -> Result<Option<Self>, LockError> {
        let locks = paths(home)?.into_iter().map(Self::load).collect::<Result<Vec<_>, _>>()?;
        let mut newest = locks.into_iter().flatten().max_by_key(|lock| lock.taken);
        if let Some(lock) =
            newest.as_mut().filter(|it| it.role == Role::Other && it.is_maintenance())
        {
            lock.role = Role::Maintenance;
        }
        Ok(newest)
    }

    fn load(path: PathBuf) -> Result<Option<Self>, LockError> {
        let (bytes, metadata) = match files::read_with_metadata(&path, 64 * 1024) {
            Ok((bytes, _)) if bytes.is_empty() => return Ok(None),
            Ok(read) => read,
            Err(ReadError::Missing) => return Ok(None),
            Err(error @ ReadError::Unreadable(_)) => return Err(LockError::Unreadable(error)),
            Err(_) => return Err(LockError::NotUnderstood(path)),
        };
        let lock: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let pid = lock["pid"].as_u64().and_then(|pid| pid.try_into().ok());
        let role = match lock["role"].as_str() {
            None | Some("gateway") => Some(Role::Gateway),
            Some("sqlite-maintenance") => Some(Role::Maintenance),
            Some("agent-embedded" | "skill-workshop-apply") => Some(Role::Other),
            Some(_) => None,
        };
        let Some((pid, role)) = pid.zip(role) else { return Err(LockError::NotUnderstood(path)) };
        let (taken, renewed) = (lock["createdAt"].as_str(), clock::modified(&metadata));
        Ok(Some(Self {
            identity: identity(pid, lock["startTime"].as_u64().unwrap_or(0)),
            owner_id: lock["ownerId"].as_str().unwrap_or_default().into(),
            taken: taken.and_then(|at| at.parse().ok()).unwrap_or(renewed),
            port: lock["port"].as_u64().and_then(|port| port.try_into().ok()),
            role,
            user: files::owner(&metadata),
            config_path: lock["configPath"].as_str().map(Into::into),
            home: lock["stateDir"].as_str().map(Into::into),
            renewed,
            is_from_here: is_our_namespace(&lock["processNamespace"]),
            path,
        }))
    }

    /// In later versions maintenance calls itself an embedded agent here, and has its true role in a second lock.
    fn is_maintenance(&self) -> bool {
        let beside = self.path.parent().and_then(|folder| std::fs::read_dir(folder).ok());
        let is_second = |name: &str| name.starts_with("state.") && name.ends_with(".lock");
        (beside.into_iter().flatten().flatten().take(MAX_FOLDERS))
            .filter(|file| file.file_name().to_str().is_some_and(is_second))
            .filter_map(|file| Self::load(file.path()).ok().flatten())
            .any(|it| it.role == Role::Maintenance && it.identity.pid == self.identity.pid)
    }

    pub(super) fn hold(&self) -> Hold {
        hold(&self.path)
    }

    /// The id that its owner has in our PID namespace, if it has one. A container's processes do on its host.
    pub(super) fn holder(&self) -> Option<u32> {
        locks::exclusive_holder(&files::open(&self.path.with_added_extension("sqlite")).ok()?.0)
    }
}

/// What a test of the database beside a lock shows. The test takes no lock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Hold {
    Held,
    Free,
    /// This version has no such database.
    Absent,
    Untestable,
}

pub(super) fn hold(lock: &Path) -> Hold {
    match files::open(&lock.with_added_extension("sqlite")).map(|(it, _)| locks::is_exclusive(&it))
    {
        Ok(Some(true)) => Hold::Held,
        Ok(Some(false)) => Hold::Free,
        Err(ReadError::Missing) => Hold::Absent,
        Ok(None) | Err(_) => Hold::Untestable,
    }
}

/// Whether someone holds the home, although no lock may name them.
pub(super) fn is_any_held(home: &Home) -> bool {
    paths(home).is_ok_and(|all| all.iter().any(|path| hold(path) == Hold::Held))
}

/// Where each user's lock would be.
fn paths(home: &Home) -> Result<Vec<PathBuf>, LockError> {
    let folders = match std::fs::read_dir(home.join("tmp")).map_err(ReadError::from) {
        Err(ReadError::Missing) => return Ok(Vec::new()),
        folders => folders.map_err(LockError::Unreadable)?.flatten().take(MAX_FOLDERS),
    };
    let folders = folders.filter(|it| is_lock_folder(&it.file_name().to_string_lossy()));
    Ok(folders.map(|folder| folder.path().join(NAME)).collect())
}

/// Only Linux has PID namespaces. Every machine's first one has the same number, so the boot must match too.
fn is_our_namespace(recorded: &Value) -> bool {
    match (recorded["platform"].as_str(), std::env::consts::OS) {
        (Some("linux"), "linux") => {
            let named =
                recorded["pidNsInode"].as_str().map(|it| PathBuf::from(format!("pid:[{it}]")));
            let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
            named.is_some_and(|it| {
                std::fs::read_link("/proc/self/ns/pid").is_ok_and(|own| own == it)
            }) && boot.is_ok_and(|boot| recorded["identity"] == boot.trim())
        }
        (Some("darwin"), "macos") | (Some("win32"), "windows") => true,
        _ => false,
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
