//! The first half of a restore: unpacking and testing the files beside the live ones, which stay as they are.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use readiness_probes::path::below;
use serde::{Deserialize, Serialize};

use super::LONGEST_JOB;
use super::catalog::Snapshot;
use super::manifest::Entry;
use super::pieces::{self, Damage};
use super::swap::{self, staged_files};
use crate::sys::console::one_line;
use crate::sys::fs::make_private_dir;
use crate::sys::owner::Job;

const MAX_NAMED: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Scope {
    /// Only the database that has the conversations, and its companions.
    Database,
    All,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Stage {
    pub home: PathBuf,
    pub snapshot: PathBuf,
    pub scope: Scope,
    /// Only say what would be staged.
    pub dry_run: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Staged {
    /// The files that are to be put in place.
    pub files: Names,
    pub databases: Vec<PathBuf>,
    /// Those that differ, and lie behind a link that leads out of the home.
    pub outside: Names,
    /// Those that differ, and whose copy is known to be damaged.
    pub damaged: Names,
}

/// Some files, of which the first few are named.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Names {
    pub count: usize,
    first: Vec<String>,
}

impl Names {
    fn add(&mut self, name: &str) {
        self.count += 1;
        self.first.extend((self.count <= MAX_NAMED).then(|| one_line(name, 80)));
    }
}

impl std::fmt::Display for Names {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.count.saturating_sub(self.first.len()) {
            _ if self.count == 0 => write!(f, "no files, since none differs"),
            0 => write!(f, "{}", self.first.join(", ")),
            more => write!(f, "{} and {more} more files", self.first.join(", ")),
        }
    }
}

impl Job for Stage {
    type Reply = Staged;

    fn run(self) -> Result<Staged> {
        let mut snapshot = Snapshot::read(&self.snapshot)?;
        let (id, manifest) = (snapshot.id(), snapshot.manifest.clone());
        let wanted = manifest.files.iter().filter(|it| {
            self.scope == Scope::All
                || it.path == manifest.database
                || manifest.companions.contains(&it.path)
        });
        ensure!(
            wanted.clone().next().is_some(),
            "the snapshot {id} has no {}",
            one_line(&manifest.database, 80)
        );
        if !self.dry_run {
            make_private_dir(&self.home)
                .with_context(|| format!("cannot make {}", self.home.display()))?;
            swap::discard(&self.home)?;
        }
        let mut staged = Staged::default();
        for entry in
            wanted.filter(|it| it.is_database || !pieces::is_same(it, &below(&self.home, &it.path)))
        {
            let live = below(&self.home, &entry.path);
            if !is_inside(&self.home, &live) {
                staged.outside.add(&entry.path);
                continue;
            }
            // Every snapshot may share the one bad piece, which must not keep all the rest from coming back.
            if snapshot.damage.contains_key(&entry.path) && entry.path != manifest.database {
                staged.damaged.add(&entry.path);
                continue;
            }
            staged.files.add(&entry.path);
            staged.databases.extend(entry.is_database.then_some(live));
            if !self.dry_run {
                self.unpack(&mut snapshot, entry).map_err(|error| match error.downcast::<Damage>() {
                    Ok(how) => anyhow!("the snapshot {id} is damaged: {how}. Run `prober backups --verify`, and try again"),
                    Err(error) => error.context(format!("cannot unpack {}", one_line(&entry.path, 80))),
                })?;
            }
        }
        Ok(staged)
    }

    fn extra_time(&self) -> Duration {
        LONGEST_JOB
    }

    const NEEDS_OWN_PROCESS: bool = true;
}

impl Stage {
    fn unpack(&self, snapshot: &mut Snapshot, entry: &Entry) -> Result<()> {
        let staged = below(&staged_files(&self.home), &entry.path);
        snapshot.extract(entry, Some(&staged))?;
        #[cfg(unix)]
        fs::set_permissions(
            &staged,
            std::os::unix::fs::PermissionsExt::from_mode(entry.mode & 0o775 | 0o600),
        )?;
        Ok(File::options().write(true).open(&staged)?.sync_all()?)
    }
}

/// Whether the nearest folder above `file` that exists is in the home. A home that is yet to be made has no links.
fn is_inside(home: &Path, file: &Path) -> bool {
    let Ok(home) = fs::canonicalize(home) else { return true };
    let nearest = file.ancestors().skip(1).find(|it| it.symlink_metadata().is_ok());
    nearest.and_then(|it| it.canonicalize().ok()).is_some_and(|it| it.starts_with(home))
}
