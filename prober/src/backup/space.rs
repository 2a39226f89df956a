//! Space on the disk. Neither a snapshot nor a restore may take what the agent needs.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use readiness_probes::Options;
use readiness_probes::files::FileId;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::Place;
use super::names::real_path;
use super::swap::is_set_aside;
use crate::settings::Size;

#[derive(Debug, thiserror::Error)]
#[error(
    "it would fill the disk: it needs {needed} more, and {free} is free, of which {reserve} must stay so"
)]
pub(super) struct NoRoom {
    needed: Size,
    free: Size,
    reserve: Size,
}

/// The reserve is a twentieth of the disk, up to 1 GB, and always more than what counts as a full disk.
pub(super) fn ensure_room(folder: &Path, bytes: u64) -> Result<()> {
    let disk = fs4::statvfs(folder)?;
    let floor = Options::default().disk_floor_bytes;
    let reserve = (disk.total_space() / 20).min(1_000_000_000).max(floor + floor / 4);
    let [needed, free, kept] = [bytes, disk.available_space(), reserve].map(|it| Size(it as f64));
    ensure!(
        disk.available_space() >= bytes.saturating_add(reserve),
        NoRoom { needed, free, reserve: kept }
    );
    Ok(())
}

/// Adds to a refusal for want of room what a person could delete.
pub(super) fn explain(error: anyhow::Error, place: &Place) -> anyhow::Error {
    match error.is::<NoRoom>().then(|| SetAside::of(place)).filter(|it| !it.0.is_empty()) {
        Some(set_aside) => anyhow!("{error:#}. {set_aside}"),
        None => error,
    }
}

/// What some folders take up together, as `du` counts it.
#[derive(Default)]
pub(super) struct DiskUse {
    seen: HashSet<FileId>,
    pub total: u64,
}

impl DiskUse {
    /// Returns what this folder would take up alone.
    pub(super) fn add(&mut self, folder: &Path) -> u64 {
        let mut alone = 0;
        for metadata in
            WalkDir::new(folder).into_iter().flatten().flat_map(|it| it.path().symlink_metadata())
        {
            let (bytes, is_shared) = blocks(&metadata);
            alone += bytes;
            if !is_shared || self.seen.insert(FileId::of(&metadata)) {
                self.total += bytes;
            }
        }
        alone
    }
}

/// The bytes in its blocks, and whether it may have another name.
#[cfg(unix)]
fn blocks(metadata: &Metadata) -> (u64, bool) {
    use std::os::unix::fs::MetadataExt;
    (metadata.blocks() * 512, metadata.is_file() && metadata.nlink() > 1)
}

#[cfg(not(unix))]
fn blocks(metadata: &Metadata) -> (u64, bool) {
    (metadata.len().next_multiple_of(4096), metadata.is_file())
}

/// The folders that have what restores have replaced, each with its size.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SetAside(pub Vec<(PathBuf, u64)>);

impl SetAside {
    pub(super) fn of(place: &Place) -> SetAside {
        let entries = fs::read_dir(real_path(&place.home)).into_iter().flatten().flatten();
        let in_home = entries.filter(|it| it.file_name().to_str().is_some_and(is_set_aside));
        let all: BTreeSet<_> = in_home.map(|it| it.path()).chain(place.set_aside.clone()).collect();
        let present = all.into_iter().filter(|it| it.is_dir());
        SetAside(present.map(|it| (it.clone(), DiskUse::default().add(&it))).collect())
    }
}

impl std::fmt::Display for SetAside {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let each = self
            .0
            .iter()
            .map(|(path, bytes)| format!("{} ({})", path.display(), Size(*bytes as f64)));
        let all = each.collect::<Vec<_>>().join(", ");
        write!(f, "What restores have replaced is kept until you delete it, in {all}")
    }
}
