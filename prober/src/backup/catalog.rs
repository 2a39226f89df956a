//! The snapshots in a folder.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, ensure};
use jiff::{SignedDuration, Timestamp};
use readiness_probes::files::read_text;
use serde::{Deserialize, Serialize};

use super::Place;
use super::index::{self, Groups};
use super::manifest::{FlawKind, Manifest};
use super::space::DiskUse;
use crate::sys::console::one_line;
use crate::sys::fs::{make_private_dir, open_lock_file, replace_file};

/// Begins the name of whatever is half made or half deleted.
pub(super) const DRAFT_PREFIX: &str = ".draft-";
/// A snapshot that has failed a later test has this file, which says how.
const DAMAGE_FILE: &str = "damaged.json";
/// One that is dated further ahead was made by a wrong clock, and is not taken for the newest.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_mins(1);
const MAX_NAMED: usize = 5;

pub(super) struct Snapshot {
    pub path: PathBuf,
    pub manifest: Manifest,
    /// What is wrong with its copy of each file that has failed a later test. The empty name stands for them all.
    pub damage: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct DamageRecord {
    version: u32,
    files: BTreeMap<String, String>,
}

/// Its fields are those of a snapshot in `prober backups --json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub id: String,
    pub path: PathBuf,
    pub made: Timestamp,
    pub reason: String,
    pub gateway_version: Option<String>,
    pub good: bool,
    pub has_good_database: bool,
    pub before_restore: bool,
    pub has_lost_history: bool,
    pub has_loss: bool,
    pub faults: Vec<String>,
    pub skipped: Vec<String>,
    pub notes: Vec<String>,
    pub files: usize,
    pub bytes: u64,
    pub stored_bytes: u64,
    pub conversations: Option<u64>,
    pub messages: Option<u64>,
    pub last_message: Option<Timestamp>,
}

impl Summary {
    /// It is good, or only incomplete.
    pub(crate) fn is_sound(&self) -> bool {
        self.faults.is_empty()
    }
}

/// The snapshots that have failed a later test.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Spoiled {
    pub count: usize,
    /// The id of the newest, and what is wrong with it.
    pub newest: (String, String),
}

impl Spoiled {
    pub(super) fn among(all: &[(String, Result<Snapshot>)], place: &Place) -> Option<Spoiled> {
        let mut spoiled = all.iter().filter_map(|(id, snapshot)| {
            let how = match snapshot {
                Ok(it) if it.manifest.home == place.home => it.damage.values().next()?.clone(),
                // One from a newer prober is unreadable too, and no fault.
                Err(cause) if cause.is::<serde_json::Error>() => format!("it is {cause}"),
                _ => return None,
            };
            Some((id.clone(), one_line(&how, 300)))
        });
        Some(Spoiled { newest: spoiled.next()?, count: 1 + spoiled.count() })
    }
}

impl Snapshot {
    /// An error follows the words "it is".
    pub(super) fn read(path: &Path) -> Result<Snapshot> {
        let record = read_text(&path.join(DAMAGE_FILE), 16 << 20).unwrap_or_default();
        let damage =
            serde_json::from_str(&record).map(|it: DamageRecord| it.files).unwrap_or_default();
        Ok(Snapshot { path: path.into(), manifest: Manifest::read(path)?, damage })
    }

    /// The one that a person means by an id or a whole path.
    pub(super) fn named(place: &Place, name: &Path) -> Result<Snapshot> {
        let former = place.former_folder().map(|it| it.join(name)).filter(|it| it.exists());
        let usual = place.folder.join(name);
        let path = former.filter(|_| !usual.exists()).unwrap_or(usual);
        let shown = path.display();
        ensure!(path.exists(), "there is no snapshot {shown}. `prober backups` lists them");
        ensure!(path.is_dir(), "{shown} is no snapshot: it is a file, and a snapshot is a folder");
        Snapshot::read(&path).map_err(|cause| anyhow!("{shown} is {cause:#}"))
    }

    /// An error follows the words "it is".
    pub(super) fn groups(&self) -> Result<Groups> {
        index::read(&self.path, &self.manifest)
    }

    pub(super) fn id(&self) -> String {
        id_of(&self.path)
    }

    pub(super) fn is_from_the_future(&self) -> bool {
        self.manifest.made > Timestamp::now() + CLOCK_SLACK
    }

    pub(super) fn is_good(&self) -> bool {
        self.damage.is_empty() && self.manifest.flaws.is_empty()
    }

    /// It may lack files that could not be read, but nothing else is against it.
    pub(super) fn is_sound(&self) -> bool {
        self.damage.is_empty()
            && self.manifest.flaws.iter().all(|it| it.kind == FlawKind::Unverified)
    }

    /// Whether anything is known against what it has under this name.
    pub(super) fn has_flaw_at(&self, name: &str) -> bool {
        self.manifest.flaws_at(name).next().is_some()
            || [name, ""].iter().any(|it| self.damage.contains_key(*it))
    }

    pub(super) fn has_good_database(&self) -> bool {
        self.manifest.history.is_some() && !self.has_flaw_at(&self.manifest.database)
    }

    /// Whether a restore may choose it by itself for its database.
    pub(super) fn is_baseline(&self) -> bool {
        self.has_good_database() && !self.manifest.before_restore
    }

    pub(super) fn summary(&self) -> Summary {
        self.summary_with(&mut DiskUse::default())
    }

    /// Adds what it takes up to `all`.
    pub(super) fn summary_with(&self, all: &mut DiskUse) -> Summary {
        let Manifest { made, reason, history, database, flaws, notes, .. } = &self.manifest;
        let lines = |all: &mut dyn Iterator<Item = &String>| {
            all.take(MAX_NAMED).map(|it| one_line(it, 300)).collect::<Vec<_>>()
        };
        let texts = |is_unverified: bool| {
            let chosen =
                flaws.iter().filter(move |it| (it.kind == FlawKind::Unverified) == is_unverified);
            chosen.map(|it| &it.text)
        };
        let last_message =
            history.and_then(|it| it.last_message).map(|it| Timestamp::from_second(it as i64));
        Summary {
            id: self.id(),
            path: self.path.clone(),
            made: *made,
            reason: one_line(reason, 40),
            gateway_version: self.manifest.gateway_version.as_ref().map(|it| one_line(it, 20)),
            good: self.is_good(),
            has_good_database: self.has_good_database(),
            before_restore: self.manifest.before_restore,
            has_lost_history: self.manifest.flaws_at(database).any(|it| it.kind == FlawKind::Lost),
            has_loss: self.manifest.has_loss(),
            faults: lines(&mut self.damage.values().chain(texts(false))),
            skipped: lines(&mut texts(true)),
            notes: lines(&mut notes.iter()),
            files: self.manifest.files,
            bytes: self.manifest.bytes,
            stored_bytes: all.add(&self.path),
            conversations: history.map(|it| it.conversations),
            messages: history.map(|it| it.messages),
            last_message: last_message.and_then(Result::ok),
        }
    }

    pub(super) fn record_damage(&self, files: BTreeMap<String, String>) -> Result<()> {
        let record = DamageRecord { version: 1, files };
        Ok(replace_file(&self.path.join(DAMAGE_FILE), &serde_json::to_vec_pretty(&record)?, false)?)
    }
}

fn id_of(path: &Path) -> String {
    one_line(&path.file_name().unwrap_or_default().to_string_lossy(), 60)
}

pub(super) fn is_id(name: &str) -> bool {
    name.len() == 15
        && name.char_indices().all(|(at, c)| if at == 8 { c == '-' } else { c.is_ascii_digit() })
}

/// Nothing in the folder that has another sort of name is ever touched.
pub(super) fn paths_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Vec::new());
        }
        entries => entries.with_context(|| format!("cannot read {}", folder.display()))?,
    };
    let named = entries.flatten().filter(|it| it.file_name().to_str().is_some_and(is_id));
    Ok(named.map(|it| it.path()).collect())
}

/// Each with its id, newest first.
pub(super) fn read_all(place: &Place) -> Result<Vec<(String, Result<Snapshot>)>> {
    let mut paths = paths_in(&place.folder)?;
    paths.extend(place.former_folder().and_then(|it| paths_in(&it).ok()).unwrap_or_default());
    let mut all: Vec<_> = paths.iter().map(|path| (id_of(path), Snapshot::read(path))).collect();
    all.sort_by_cached_key(|(id, it)| {
        let it = it.as_ref().ok();
        let made = it.map(|it| it.manifest.made);
        (it.is_some_and(Snapshot::is_from_the_future), Reverse((made, id.clone())))
    });
    Ok(all)
}

/// Newest first. Another home's snapshots are neither compared with nor pruned.
pub(super) fn of_home(place: &Place) -> Result<Vec<Snapshot>> {
    let all = read_all(place)?.into_iter().flat_map(|it| it.1);
    Ok(all.filter(|it| it.manifest.home == place.home).collect())
}

/// Makes the folder if need be, and waits until no other job is writing in it.
pub(super) fn lock(folder: &Path) -> Result<File> {
    let open = || open_lock_file(&folder.join(".lock"));
    let locked =
        make_private_dir(folder).and_then(|()| open()).and_then(|file| file.lock().map(|()| file));
    locked.with_context(|| format!("cannot write in {}", folder.display()))
}

/// Call it with the lock held.
pub(super) fn remove(snapshot: &Path) {
    // The rename makes it vanish whole.
    let _ =
        fs::rename(snapshot, snapshot.with_file_name(format!("{DRAFT_PREFIX}{}", id_of(snapshot))));
    snapshot.parent().inspect(|folder| remove_drafts(folder));
}

/// Call it with the lock held.
pub(super) fn remove_drafts(folder: &Path) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    for draft in entries.filter(|it| it.file_name().to_string_lossy().starts_with(DRAFT_PREFIX)) {
        // What will not go now is tried again with the next snapshot.
        let _ = fs::remove_dir_all(draft.path());
    }
}
