//! The variables of a gateway that may be secret. They are kept in memory-backed storage, or not at all.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use readiness_probes::files;
use readiness_probes::process::Identity;
use readiness_probes::spare::is_private;
use serde::{Deserialize, Serialize};

use super::TargetFolder;
use crate::sys::fs::{make_private_dir, replace_file};

const VERSION: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PrivateVariables {
    /// The process that had them.
    pub process: Identity,
    pub values: BTreeMap<String, String>,
}

impl TargetFolder {
    fn in_memory(&self) -> PathBuf {
        self.store.spare.join(&self.path).join("variables.json")
    }

    pub(crate) fn private_variables(&self) -> Option<PrivateVariables> {
        let path = is_private(&self.store.spare).then(|| self.in_memory())?;
        let (version, kept): (u32, _) =
            serde_json::from_str(&files::read_text(&path, 1 << 20).ok()?).ok()?;
        (version == VERSION).then_some(kept)
    }

    /// Does nothing on a host that has no memory-backed storage.
    pub(crate) fn keep_private_variables(&self, variables: &PrivateVariables) -> io::Result<()> {
        let (root, path) = (&self.store.spare, self.in_memory());
        if variables.values.is_empty() || !root.parent().is_some_and(is_in_memory) {
            return self.forget_private_variables();
        }
        make_private_dir(root)?;
        if !is_private(root) {
            return Err(io::Error::other(format!("{} is open to others", root.display())));
        }
        path.parent().map_or(Ok(()), make_private_dir)?;
        replace_file(&path, &serde_json::to_vec(&(VERSION, variables))?, false)
    }

    pub(crate) fn forget_private_variables(&self) -> io::Result<()> {
        let path = self.in_memory();
        if is_private(&self.store.spare) && path.exists() {
            std::fs::remove_file(path)
        } else {
            Ok(())
        }
    }
}

#[cfg(target_os = "linux")]
fn is_in_memory(folder: &Path) -> bool {
    // TMPFS_MAGIC
    rustix::fs::statfs(folder).is_ok_and(|it| it.f_type == 0x0102_1994)
}

#[cfg(not(target_os = "linux"))]
fn is_in_memory(_: &Path) -> bool {
    false
}
