//! The second half of a restore: exchanging the live files for the staged ones, by renames alone.
//!
//! Until the file `committed` exists, nothing live has been touched, and the staged files can be thrown away.
//! From then on, each file that is still staged is one that has yet to be put in place.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use filetime::FileTime;
use jiff::Timestamp;
use prober_policy::RestoreProgress;
use readiness_probes::files::{ReadError, read_limited, read_text};
use readiness_probes::path::below;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::catalog::is_id;
use super::database::{SIDE_FILES, beside, has_header};
use super::holders::AwaitRelease;
use super::index::Entry;
use super::names::{is_behind_link, real_path};
use crate::sys::fs::{make_private_dir, replace_file, sync_folder};
use crate::sys::owner::Job;

pub(super) const STAGING: &str = ".restore";
/// The staging folder on another mount, or outside the home.
pub(super) const STAGING_ELSEWHERE: &str = ".prober-restore";
/// Begins the name of the folder that gets the files which a restore replaces.
const ASIDE_PREFIX: &str = "before-restore-";

pub(super) fn is_set_aside(name: &str) -> bool {
    name.strip_prefix(ASIDE_PREFIX).is_some_and(is_id)
}

/// What a restore does beside moving the staged files of the home's own mount.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Plan {
    /// The folders that have staged files.
    pub tops: BTreeSet<PathBuf>,
    pub folders: Vec<(PathBuf, Attributes)>,
    /// The databases that go aside with nothing in their place, each by a top and its path below that.
    pub removals: Vec<(PathBuf, PathBuf)>,
}

#[derive(Serialize, Deserialize)]
struct StoredPlan<T> {
    version: u32,
    plan: T,
}

impl Plan {
    pub(super) fn save(&self, home: &Path) -> Result<()> {
        make_private_dir(&home.join(STAGING))?;
        let stored = serde_json::to_vec(&StoredPlan { version: 1, plan: self })?;
        replace_file(&plan_file(home), &stored, true).context("cannot record the restore")
    }

    fn load(home: &Path) -> Result<Plan> {
        let mut plan = match read_limited(&plan_file(home), 256 << 20) {
            Err(ReadError::Missing) => Plan::default(),
            stored => serde_json::from_slice::<StoredPlan<Plan>>(&stored?)?.plan,
        };
        plan.tops.insert(real_path(home));
        Ok(plan)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Attributes {
    mode: u32,
    modified: Option<Timestamp>,
}

impl Attributes {
    pub(super) fn of(entry: &Entry) -> Attributes {
        Attributes { mode: entry.mode, modified: entry.modified }
    }

    pub(super) fn apply(&self, path: &Path) -> io::Result<()> {
        if let Some(time) = self.modified.map(file_time) {
            filetime::set_symlink_file_times(path, time, time)?;
        }
        #[cfg(unix)]
        if !path.is_symlink() {
            // A program that ran as one owner must not come back to run as another.
            let mode = self.mode & if path.is_dir() { 0o3777 } else { 0o777 };
            fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode))?;
        }
        Ok(())
    }
}

fn file_time(time: Timestamp) -> FileTime {
    FileTime::from_unix_time(time.as_second(), time.subsec_nanosecond().unsigned_abs())
}

fn staging(home: &Path, top: &Path) -> PathBuf {
    top.join(if top == real_path(home) { STAGING } else { STAGING_ELSEWHERE })
}

pub(super) fn staged_files(home: &Path, top: &Path) -> PathBuf {
    staging(home, top).join("files")
}

fn plan_file(home: &Path) -> PathBuf {
    below(home, format!("{STAGING}/plan.json"))
}

fn commit_file(home: &Path) -> PathBuf {
    below(home, format!("{STAGING}/committed"))
}

pub(super) fn discard(home: &Path) -> Result<()> {
    let tops = Plan::load(home).unwrap_or_default().tops;
    // The home's own folder goes last, since it says where the others are.
    let mut folders = tops.iter().map(|it| it.join(STAGING_ELSEWHERE)).chain([home.join(STAGING)]);
    let removed = unless_gone(fs::remove_file(commit_file(home)))
        .and_then(|()| folders.try_for_each(|it| unless_gone(fs::remove_dir_all(it))));
    removed.with_context(|| format!("cannot remove {}", home.join(STAGING).display()))
}

fn unless_gone(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|it| if it.kind() == ErrorKind::NotFound { Ok(()) } else { Err(it) })
}

#[derive(Serialize, Deserialize)]
struct Committed {
    version: u32,
    time: Timestamp,
}

/// Puts the staged files in place. After an error, it has put back what it had moved, if it could.
#[derive(Serialize, Deserialize)]
pub(crate) struct Commit {
    pub home: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ReadProgress {
    pub home: PathBuf,
}

/// Finishes a restore that was committed, and throws away one that was not.
#[derive(Serialize, Deserialize)]
pub(crate) struct Conclude {
    pub home: PathBuf,
}

impl Job for Commit {
    /// The folders that have the files that were replaced.
    type Reply = Vec<PathBuf>;
    const NEEDS_OWN_PROCESS: bool = true;

    fn run(self) -> Result<Self::Reply> {
        let (home, time, mut moves) = (&self.home, Timestamp::now(), Moves::default());
        await_release(home)?;
        let record = serde_json::to_vec(&Committed { version: 1, time })?;
        replace_file(&commit_file(home), &record, true).context("cannot record the restore")?;
        exchange(home, time, &mut moves).inspect_err(|_| {
            if moves.undo().is_ok() {
                // If this fails, the next run tries to finish instead.
                let _ = fs::remove_file(commit_file(home));
            }
        })
    }
}

impl Job for ReadProgress {
    type Reply = RestoreProgress;

    fn run(self) -> Result<RestoreProgress> {
        Ok(match commit_file(&self.home).exists() {
            true => RestoreProgress::Committed,
            false if waiting(&self.home)?.is_empty() => RestoreProgress::NothingWaits,
            false => RestoreProgress::Staged,
        })
    }
}

impl Job for Conclude {
    type Reply = Vec<PathBuf>;
    const NEEDS_OWN_PROCESS: bool = true;

    fn run(self) -> Result<Self::Reply> {
        let home = &self.home;
        if !commit_file(home).exists() {
            return discard(home).map(|()| Vec::new());
        }
        await_release(home)?;
        let record =
            read_text(&commit_file(home), 4096).ok().and_then(|it| serde_json::from_str(&it).ok());
        exchange(
            home,
            record.map_or_else(Timestamp::now, |it: Committed| it.time),
            &mut Moves::default(),
        )
    }
}

/// Each staged file, folder and link, and the place that it is for.
fn waiting(home: &Path) -> Result<Vec<(PathBuf, PathBuf)>> {
    let mut all = Vec::new();
    for top in Plan::load(home)?.tops {
        let staged = staged_files(home, &top);
        for entry in WalkDir::new(&staged).min_depth(1).into_iter().filter(|_| staged.exists()) {
            let entry = entry?;
            all.push((top.join(entry.path().strip_prefix(&staged)?), entry.into_path()));
        }
    }
    Ok(all)
}

fn is_database(staged: &Path) -> bool {
    !staged.is_symlink() && has_header(staged)
}

fn await_release(home: &Path) -> Result<()> {
    let databases = waiting(home)?.into_iter().filter(|(_, staged)| is_database(staged));
    AwaitRelease { databases: databases.map(|(live, _)| live).collect(), agent: None }.run()
}

fn exchange(home: &Path, time: Timestamp, moves: &mut Moves) -> Result<Vec<PathBuf>> {
    let plan = Plan::load(home)?;
    let aside = |top: &Path| top.join(format!("{ASIDE_PREFIX}{}", time.strftime("%Y%m%d-%H%M%S")));
    for (top, name) in &plan.removals {
        moves.set_aside(&top.join(name), &aside(top).join(name), true)?;
    }
    for top in plan.tops.iter().filter(|it| staged_files(home, it).exists()) {
        moves.merge(&staged_files(home, top), top, &aside(top))?;
    }
    let folders: BTreeSet<_> = moves.0.iter().filter_map(|(_, to)| to.parent()).collect();
    folders.into_iter().for_each(sync_folder);
    // The files are in place, so nothing from here on is a reason to take them back.
    for top in &plan.tops {
        let _ = fs::remove_dir_all(staged_files(home, top));
    }
    for (folder, attributes) in plan.folders.iter().rev().filter(|it| !is_behind_link(&it.0)) {
        let _ = attributes.apply(folder);
    }
    let _ = discard(home);
    Ok(plan.tops.iter().map(|it| aside(it)).filter(|it| it.exists()).collect())
}

/// An agent that was started in the middle of a restore has made the file anew.
fn unused(path: PathBuf) -> PathBuf {
    let numbered = (1..u32::MAX).map(|number| beside(&path, &format!(".{number}")));
    std::iter::once(path.clone())
        .chain(numbered)
        .find(|it| it.symlink_metadata().is_err())
        .unwrap_or(path.clone())
}

#[derive(Default)]
struct Moves(Vec<(PathBuf, PathBuf)>);

impl Moves {
    /// Moves all that is in `staged` into `live`. A folder that is not there yet is moved whole.
    fn merge(&mut self, staged: &Path, live: &Path, aside: &Path) -> Result<()> {
        let names = fs::read_dir(staged)?.map(|it| Ok(it?.file_name()));
        for name in names.collect::<io::Result<BTreeSet<_>>>()? {
            let [staged, live, aside] = [staged, live, aside].map(|it| it.join(&name));
            if staged.symlink_metadata()?.is_dir() && live.is_dir() && !live.is_symlink() {
                self.merge(&staged, &live, &aside)?;
            } else {
                self.set_aside(&live, &aside, is_database(&staged))?;
                self.rename(&staged, &live)?;
            }
        }
        Ok(())
    }

    fn set_aside(&mut self, live: &Path, aside: &Path, is_database: bool) -> Result<()> {
        // The side files go first. SQLite deletes a WAL that it finds with no database.
        let endings = SIDE_FILES.into_iter().filter(|_| is_database).chain([""]);
        let mut present = endings.filter(|it| beside(live, it).symlink_metadata().is_ok());
        present.try_for_each(|it| self.rename(&beside(live, it), &unused(beside(aside, it))))
    }

    fn rename(&mut self, from: &Path, to: &Path) -> Result<()> {
        ensure!(!is_behind_link(to), "{} lies behind a link", to.display());
        let moved =
            to.parent().map_or(Ok(()), make_private_dir).and_then(|()| fs::rename(from, to));
        moved.with_context(|| format!("cannot move {} to {}", from.display(), to.display()))?;
        self.0.push((from.into(), to.into()));
        Ok(())
    }

    fn undo(&self) -> io::Result<()> {
        self.0.iter().rev().try_for_each(|(from, to)| fs::rename(to, from))
    }
}
