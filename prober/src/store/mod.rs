//! The state folder: small versioned files, each replaced in one step.

mod controls;
mod file;
mod incidents;
mod journal;
mod record;

use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

pub(crate) use controls::{ControlFiles, Hold, Maintenance};
pub(crate) use file::{
    Format, LoadError, Lock, StoredFile, create_file, make_private_dir, replace_file,
    try_writing_in,
};
pub(crate) use incidents::{IncidentLine, IncidentLogs, word};
pub(crate) use journal::Output;
pub(crate) use record::{Notes, Record, RecordFile, Saved};

use crate::config::Target;

#[derive(Clone, Debug)]
pub(crate) struct Store {
    dir: PathBuf,
    /// Takes what the state folder cannot, as when its disk is the one that is full.
    spare: PathBuf,
    /// Show each line of the log on standard error too.
    pub echo: bool,
}

impl Store {
    pub(crate) fn new(dir: PathBuf) -> Store {
        let digest = Sha256::digest(dir.as_os_str().as_encoded_bytes());
        let name: String = digest[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        // Fixed places, since cron and a shell may disagree about TMPDIR.
        let memory = ["/dev/shm", "/tmp"]
            .into_iter()
            .map(PathBuf::from)
            .find(|dir| cfg!(unix) && dir.is_dir());
        let spare = memory.unwrap_or_else(std::env::temp_dir).join(format!("readiness-{name}"));
        Store { dir, spare, echo: false }
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    /// The file at this path within the state folder.
    pub(crate) fn file(&self, path: impl AsRef<Path>) -> StoredFile {
        StoredFile::new(&self.dir, &self.spare, path.as_ref())
    }

    /// One of a channel's files.
    pub(crate) fn channel_file(&self, channel: &str, name: &str) -> StoredFile {
        self.file(Path::new("channels").join(channel).join(name))
    }

    /// One of a target's files.
    pub(crate) fn file_of(&self, target: &Target, name: &str) -> StoredFile {
        self.file(Path::new("targets").join(target.key()).join(name))
    }
}
