//! Making a snapshot. It is written under another name, and renamed once it has been verified.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::catalog::{self, DRAFT_PREFIX, Snapshot, Summary};
use super::draft::Draft;
use super::manifest::Manifest;
use super::{LONGEST_JOB, Place, retention, sources};
use crate::sys::fs::{make_private_dir, sync_folder};
use crate::sys::owner::Job;
use crate::target::{Contents, Retention};

/// Replies with nothing if the home has no data yet.
#[derive(Serialize, Deserialize)]
pub(crate) struct Create {
    pub place: Place,
    pub kind: String,
    pub contents: Contents,
    pub reason: String,
    pub before_restore: bool,
    pub retention: Retention,
    pub baseline: Baseline,
    /// The folder has had snapshots, so its absence means that its volume is not mounted.
    pub must_exist: bool,
}

/// What a snapshot's history is compared with.
#[derive(Serialize, Deserialize)]
pub(crate) enum Baseline {
    Newest,
    /// The snapshot in this folder, which the home has been taken back to.
    Restored(PathBuf),
    /// The history that has gone was deleted on purpose.
    None,
}

impl Job for Create {
    type Reply = Option<Summary>;
    const NEEDS_OWN_PROCESS: bool = true;

    fn run(self) -> Result<Self::Reply> {
        let folder = &self.place.folder;
        let mut skipped = Vec::new();
        let names = sources::find(&self.place, &self.contents, &mut skipped)?;
        if names.is_empty() && !folder.exists() {
            return Ok(None);
        }
        // A folder that is made above it may hide a volume that is not mounted.
        let above =
            folder.parent().filter(|it| !it.exists() && !folder.starts_with(&self.place.home));
        ensure!(above.is_none(), "the folder above {} does not exist", folder.display());
        ensure!(
            folder.exists() || !self.must_exist,
            "{} has gone, with its snapshots. Mount its volume, or make that folder again",
            folder.display()
        );
        let _lock = catalog::lock(folder)?;
        catalog::remove_drafts(folder);
        // Another home's snapshots are neither compared with nor pruned.
        let all = catalog::read_all(folder)?.into_iter().flat_map(|it| it.1);
        let earlier: Vec<_> = all.filter(|it| it.manifest.home == self.place.home).collect();

        let draft = folder.join(format!("{DRAFT_PREFIX}new"));
        let made = self
            .write(&draft, &names, skipped, &earlier)
            .and_then(|made| publish(&draft, folder, made));
        catalog::remove_drafts(folder);
        let made = made?;
        // The one that is being restored must stay.
        if !self.before_restore {
            retention::prune(&made, &earlier, self.retention);
        }
        Ok(Some(made.summary()))
    }

    fn extra_time(&self) -> Duration {
        LONGEST_JOB
    }
}

impl Create {
    fn write(
        &self,
        folder: &Path,
        names: &BTreeSet<String>,
        skipped: Vec<String>,
        earlier: &[Snapshot],
    ) -> Result<Manifest> {
        make_private_dir(folder)
            .with_context(|| format!("cannot write in {}", self.place.folder.display()))?;
        let manifest = Manifest {
            made: Timestamp::now(),
            reason: self.reason.clone(),
            before_restore: self.before_restore,
            kind: self.kind.clone(),
            home: self.place.home.clone(),
            database: self.contents.database.clone(),
            companions: self.contents.companions.clone(),
            history: None,
            has_lost_history: false,
            faults: Vec::new(),
            skipped,
            files: Vec::new(),
        };
        let restored = if let Baseline::Restored(path) = &self.baseline {
            Snapshot::read(path).ok()
        } else {
            None
        };
        let newest = earlier.iter().find(|it| it.is_baseline());
        let baseline =
            restored.as_ref().or(newest).filter(|_| !matches!(self.baseline, Baseline::None));
        let mut draft =
            Draft::new(folder, manifest, &self.contents.history_query, earlier, baseline);
        for name in names {
            draft.add(name).with_context(|| format!("cannot copy {name}"))?;
        }
        draft.finish()
    }
}

/// Gives the draft its id, which is the time in UTC.
fn publish(draft: &Path, folder: &Path, manifest: Manifest) -> Result<Snapshot> {
    let times =
        (0..).map_while(|ahead| manifest.made.checked_add(SignedDuration::from_secs(ahead)).ok());
    let mut paths = times.map(|time| folder.join(time.strftime("%Y%m%d-%H%M%S").to_string()));
    let path = paths.find(|path| !path.exists()).context("the clock is far ahead")?;
    fs::rename(draft, &path).with_context(|| format!("cannot write {}", path.display()))?;
    sync_folder(folder);
    Ok(Snapshot { path, manifest, damage: BTreeMap::new() })
}
