//! Where a home's snapshots are kept, and who works on them.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use readiness_probes::path::below;
use serde::{Deserialize, Serialize};

use super::Status;
use crate::sys::account::Account;
use crate::sys::owner::{Job, OwnerExecutor};
use crate::target::TargetContext;

/// For the home of a user who has no other folder of their own.
const SYSTEM_FOLDER: &str = "/var/lib/readiness-snapshots";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Place {
    pub home: PathBuf,
    /// Has its snapshots.
    pub folder: PathBuf,
    /// Has its last good config, and its snapshots too unless `backup_dir` is set.
    pub default_folder: PathBuf,
    pub(super) own_folders: [PathBuf; 2],
    /// The folders, other than those in the home itself, to which restores have moved files.
    pub(super) set_aside: Vec<PathBuf>,
    #[serde(skip)]
    pub owner: OwnerExecutor,
}

impl Place {
    pub(crate) fn of(cx: TargetContext<'_>) -> Result<Place> {
        let (name, home) = (&cx.target.name, cx.target.home());
        let home = home.with_context(|| format!("{name} has no home on this machine"))?;
        Ok(Place::with_status(cx, home.path(), &Status::load(cx)))
    }

    pub(crate) fn with_status(cx: TargetContext<'_>, home: &Path, status: &Status) -> Place {
        let target = cx.target;
        let remembered = status.owner.filter(|_| !home.exists());
        let account =
            Account::owning(home).or_else(|| remembered.and_then(|it| Account::with_ids(it, home)));
        // Another user cannot enter root's folders.
        let all = match &account {
            None => cx.store.data_dir().join("snapshots"),
            Some(account) if account.home.is_dir() && !account.home.starts_with(home) => {
                below(&account.home, ".local/share/readiness/snapshots")
            }
            Some(_) => SYSTEM_FOLDER.into(),
        };
        let default_folder = all.join(target.key());
        Place {
            home: home.into(),
            folder: target.snapshots.folder.clone().unwrap_or(default_folder.clone()),
            default_folder,
            own_folders: [cx.store.dir().into(), cx.store.data_dir()],
            set_aside: status.set_aside.clone(),
            owner: OwnerExecutor { account },
        }
    }

    /// Makes the default folder, where only root can.
    pub(crate) fn prepare(&self) -> Result<()> {
        let folder = &self.default_folder;
        match &self.owner.account {
            Some(account) if folder.parent() == Some(Path::new(SYSTEM_FOLDER)) => account
                .give_folder(folder)
                .with_context(|| format!("cannot make {}", folder.display())),
            _ => Ok(()),
        }
    }

    /// Where the snapshots used to go by default. They are found there until they have been moved.
    pub(super) fn former_folder(&self) -> Option<PathBuf> {
        (self.folder == self.default_folder).then(|| below(&self.home, "backups/snapshots"))
    }

    pub(crate) async fn run<J: Job>(&self, job: J) -> Result<J::Reply> {
        self.owner.run(job).await
    }
}
