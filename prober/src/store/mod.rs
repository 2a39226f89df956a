//! The state folder: small versioned files, each replaced in one step.

mod controls;
mod file;
mod incident_index;
mod incidents;
pub(crate) mod log;
mod memory;
mod migration;
mod output;
mod record;
mod schedule;
mod sidecar;
mod state;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use readiness_probes::spare::is_private;
use tokio::sync::watch;

pub(crate) use self::controls::{ControlFiles, Hold, Maintenance, RestoreOrder, StopOrder};
pub(crate) use self::file::{Format, LoadError, Lock, StoredFile};
use self::incident_index::IncidentIndex;
pub(crate) use self::incidents::{
    IncidentLine, IncidentLogs, Outcome as LoggedOutcome, RecoveryLine, Word, checks_of, word,
};
pub(crate) use self::memory::PrivateVariables;
pub(crate) use self::migration::last_sent_in_version_1;
pub(crate) use self::output::Output;
pub(crate) use self::record::{Line, RecordFile, Story};
pub(crate) use self::schedule::Schedule;
#[cfg(test)]
pub(crate) use self::state::assert_notes_are_read;
pub(crate) use self::state::{LOCK_FILE, Notes, STATE_FILE, Saved, SeenAlive, StateFile, Stored};

#[derive(Clone, Debug)]
pub(crate) struct Store {
    dir: PathBuf,
    /// Takes what the state folder cannot, as when its disk is the one that is full.
    spare: PathBuf,
    changed: watch::Sender<()>,
    incident_index: Arc<Mutex<Option<IncidentIndex>>>,
}

impl Store {
    pub(crate) fn new(dir: PathBuf) -> Store {
        let spare = readiness_probes::spare::folder_for(&dir);
        Store { dir, spare, changed: watch::Sender::default(), incident_index: Arc::default() }
    }

    /// Tells of each file that is saved or removed through this store or a clone of it.
    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    /// Has what must outlast an agent's home. It has secrets, so it lies apart from a state folder that is in the
    /// usual place.
    pub(crate) fn data_dir(&self) -> PathBuf {
        match self.dir.ancestors().nth(2).filter(|_| self.dir.ends_with(".local/state/readiness")) {
            Some(local) => local.join("share").join("readiness"),
            None => self.dir.clone(),
        }
    }

    /// The file at this path within the state folder.
    pub(crate) fn file(&self, path: impl AsRef<Path>) -> StoredFile {
        StoredFile::new(self, path.as_ref())
    }

    /// One of a channel's files.
    pub(crate) fn channel_file(&self, channel: &str, name: &str) -> StoredFile {
        self.file(Path::new("channels").join(channel).join(name))
    }

    /// The keys of the targets that have a folder.
    pub(crate) fn target_keys(&self) -> Vec<String> {
        let roots = [&self.dir].into_iter().chain(is_private(&self.spare).then_some(&self.spare));
        let folders = roots.filter_map(|root| root.join("targets").read_dir().ok()).flatten();
        folders.filter_map(|it| it.ok()?.file_name().into_string().ok()).collect()
    }

    /// The folder of the target with this key.
    pub(crate) fn target_folder(&self, key: &str) -> TargetFolder {
        TargetFolder { store: self.clone(), path: Path::new("targets").join(key) }
    }
}

/// Where one target's state, controls and output are kept.
#[derive(Clone, Debug)]
pub(crate) struct TargetFolder {
    store: Store,
    path: PathBuf,
}

impl TargetFolder {
    pub(crate) fn file(&self, name: &str) -> StoredFile {
        self.store.file(self.path.join(name))
    }

    pub(crate) fn remove(&self) -> std::io::Result<()> {
        let Store { dir, spare, .. } = &self.store;
        let roots = [dir].into_iter().chain(is_private(spare).then_some(spare));
        let folders = roots.map(|root| root.join(&self.path));
        folders.filter(|it| it.exists()).try_for_each(std::fs::remove_dir_all)
    }
}
