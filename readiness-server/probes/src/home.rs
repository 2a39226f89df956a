//! The gateway's home folder, and the default folders.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::GatewayKind;
use crate::path::{below, native};

/// The folder in which one gateway keeps its files. It need not exist.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Home {
    path: PathBuf,
    id: String,
    #[serde(default)]
    kind: GatewayKind,
    /// The kind is only the default one, since the folder showed none.
    #[serde(default)]
    is_guess: bool,
}

impl Home {
    /// The home at `path`. A leading `~` is the user's folder, and a relative path is fixed now.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let path =
            path.strip_prefix("~").map_or_else(|_| path.clone(), |rest| user_dir().join(rest));
        let path = std::path::absolute(&path).unwrap_or(path);
        let id = opaque(resolved(&path).as_os_str().as_encoded_bytes());
        Self { path, id, kind: GatewayKind::default(), is_guess: false }
    }

    pub(crate) fn with_kind(self, kind: GatewayKind) -> Self {
        Self { kind, is_guess: false, ..self }
    }

    pub(crate) fn known_as(&self, id: String) -> Self {
        Self { id, ..self.clone() }
    }

    /// This home, as the kind that its files show.
    pub fn recognised(self) -> Self {
        match GatewayKind::shown_by(&self.path) {
            Some(kind) => self.with_kind(kind),
            None => Self { is_guess: true, ..self },
        }
    }

    /// The same, if it showed no kind before and shows one now.
    pub(crate) fn recognised_since(&self) -> Option<Self> {
        self.is_guess.then(|| self.clone().recognised()).filter(|home| !home.is_guess)
    }

    /// The home to watch when none is named: the first default home that a variable names or that exists.
    pub fn by_default() -> Self {
        let is_in_use =
            |home: &Self| variable(home.kind.home_variable()).is_some() || home.path.exists();
        let first = GatewayKind::ALL.iter().map(|kind| kind.default_home()).find(is_in_use);
        first.unwrap_or_else(|| GatewayKind::default().default_home()).recognised()
    }

    /// `HERMES_HOME`, else where Hermes puts its home on this system.
    pub fn default_path() -> PathBuf {
        GatewayKind::default().default_home().path
    }

    /// The kind of gateway that it is read as.
    pub fn kind(&self) -> GatewayKind {
        self.kind
    }

    /// The absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The path of a file in the home.
    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        below(&self.path, name)
    }

    /// The report's `home_id`: 16 hex digits, the same for every spelling of the path.
    pub fn id(&self) -> &str {
        &self.id
    }
}

/// `READINESS_STATE_DIR`, else `~/.local/state/readiness`. XDG variables are ignored: cron has none, and
/// must find the same files as a shell.
pub fn default_state_dir() -> PathBuf {
    let named = variable("READINESS_STATE_DIR").map(PathBuf::from);
    native(named.unwrap_or_else(|| user_dir().join(".local/state/readiness")))
}

pub(crate) fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

pub(crate) fn user_dir() -> PathBuf {
    std::env::home_dir().unwrap_or_default()
}

/// Follows links as far as the path exists, so that a home keeps its id when it is made.
fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| {
        let mut parts = path.components();
        match parts.next_back() {
            Some(Component::Normal(name)) => resolved(parts.as_path()).join(name),
            _ => path.to_owned(),
        }
    })
}

/// A short name for something that must not be shown.
pub(crate) fn opaque(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes)[..8])
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_has_one_id_before_and_after_the_home_is_made() {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path();
        std::os::unix::fs::symlink(root, root.join("link")).unwrap();
        let before = Home::new(root.join("link/home"));
        std::fs::create_dir(root.join("home")).unwrap();
        for spelling in ["home", "home/", "./home/../home", "link/home"] {
            assert_eq!(Home::new(root.join(spelling)).id(), before.id(), "{spelling}");
        }
        assert_ne!(Home::new(root.join("other")).id(), before.id());
    }
}
