//! Moving snapshots out of the home, where they used to be kept.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use readiness_probes::files::FileId;
use walkdir::WalkDir;

use super::catalog::{self, DRAFT_PREFIX};
use super::{Place, manifest, space};
use crate::sys::fs::{make_private_dir, sync_folder};

/// One that cannot be moved stays where it is, is still found there, and is tried again with the next snapshot.
/// Call it with the lock held.
pub(super) fn from_former_folder(place: &Place) {
    let Some(former) = place.former_folder().filter(|it| it.is_dir() && !it.is_symlink()) else {
        return;
    };
    let Ok(_lock) = catalog::lock(&former) else { return };
    let (snapshots, mut copied) = (catalog::paths_in(&former).unwrap_or_default(), HashMap::new());
    // None is removed until all are copied, since a file's number tells which pieces they share.
    let moved = snapshots.iter().filter(|it| bring(it, &place.folder, &mut copied).is_ok());
    moved.collect::<Vec<_>>().into_iter().for_each(|it| catalog::remove(it));
    catalog::remove_drafts(&place.folder);
    if catalog::paths_in(&former).is_ok_and(|it| it.is_empty()) {
        let _ = fs::remove_file(former.join(".lock")).and_then(|()| fs::remove_dir(&former));
    }
}

fn bring(snapshot: &Path, folder: &Path, copied: &mut HashMap<FileId, PathBuf>) -> Result<()> {
    let target = folder.join(snapshot.file_name().context("it has no name")?);
    if target.exists() {
        // An earlier move was cut off just before its end.
        let [ours, theirs] = [snapshot, &target].map(|it| fs::read(it.join(manifest::FILE)));
        ensure!(ours? == theirs?, "another snapshot has its id");
        return Ok(());
    }
    match fs::rename(snapshot, &target) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            let draft = folder.join(format!("{DRAFT_PREFIX}moved"));
            catalog::remove_drafts(folder);
            let new = copy(snapshot, &draft, copied)?;
            fs::rename(&draft, &target)?;
            copied.extend(new.into_iter().map(|(id, name)| (id, target.join(name))));
        }
        other => other?,
    }
    sync_folder(folder);
    Ok(())
}

/// Returns the files that it has written, as against linked.
fn copy(
    from: &Path,
    to: &Path,
    copied: &HashMap<FileId, PathBuf>,
) -> Result<Vec<(FileId, PathBuf)>> {
    let mut new = Vec::new();
    for entry in WalkDir::new(from) {
        let entry = entry?;
        let (name, metadata) = (entry.path().strip_prefix(from)?, entry.path().symlink_metadata()?);
        let (id, target) = (FileId::of(&metadata), to.join(name));
        if metadata.is_dir() {
            make_private_dir(&target)?;
        } else if !cfg!(unix)
            || copied.get(&id).is_none_or(|it| fs::hard_link(it, &target).is_err())
        {
            ensure!(metadata.is_file(), "it has something that is no file");
            space::ensure_room(to, metadata.len())?;
            fs::copy(entry.path(), &target)?;
            File::options().write(true).open(&target)?.sync_all()?;
            ensure!(
                fs::read(&target)? == fs::read(entry.path())?,
                "the disk gives back something else"
            );
            new.push((id, name.into()));
        }
    }
    Ok(new)
}
