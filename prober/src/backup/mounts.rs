//! Where a restore can work. A file is renamed only within its mount, so each mount has its own staging folder.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use super::names::real_path;

/// Where one file goes.
pub(super) struct Site {
    /// The highest of the agent's folders that is on the file's mount.
    pub top: PathBuf,
    /// The file's path below that.
    pub rest: PathBuf,
}

impl Site {
    /// `roots` are the real paths of the home and of what the agent has outside it. It fails if the file could not
    /// be put in place.
    pub(super) fn of(live: &Path, roots: &[PathBuf]) -> Result<Site> {
        let above = live.ancestors().skip(1).find(|it| it.is_dir()).context("it has no folder")?;
        let (folder, rest) = (real_path(above), live.strip_prefix(above)?);
        let root = roots.iter().find(|it| folder.starts_with(it)).unwrap_or(&folder);
        let mount = mount_of(&folder);
        let on_mount =
            folder.ancestors().take_while(|it| it.starts_with(root) && mount_of(it) == mount);
        let top = on_mount.last().unwrap_or(&folder).to_owned();
        let is_there = live.symlink_metadata().is_ok_and(|it| !it.is_symlink());
        ensure!(
            !is_there || mount_of(live) == mount,
            "it is a mount of its own, which cannot be replaced. Take it out of the snapshot by hand"
        );
        // A folder that is moved has its own entry for its parent written.
        for folder in
            [&*folder, &top].into_iter().chain((is_there && live.is_dir()).then_some(live))
        {
            may_write_in(folder)
                .with_context(|| format!("cannot write in {}", folder.display()))?;
        }
        Ok(Site { rest: folder.strip_prefix(&top)?.join(rest), top })
    }
}

/// Two mounts of one disk have the same device, so Linux is asked for the mount itself.
#[cfg(target_os = "linux")]
fn mount_of(path: &Path) -> Option<(u64, u32, u32)> {
    use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
    let found = statx(CWD, path, AtFlags::empty(), StatxFlags::MNT_ID).ok()?;
    // On an overlay, a file has the device of the layer that it comes from.
    let device =
        if found.stx_mnt_id == 0 { (found.stx_dev_major, found.stx_dev_minor) } else { (0, 0) };
    Some((found.stx_mnt_id, device.0, device.1))
}

#[cfg(all(unix, not(target_os = "linux")))]
fn mount_of(path: &Path) -> Option<u64> {
    path.metadata().ok().as_ref().map(std::os::unix::fs::MetadataExt::dev)
}

#[cfg(not(unix))]
fn mount_of(path: &Path) -> Option<PathBuf> {
    real_path(path).ancestors().last().map(Into::into)
}

#[cfg(unix)]
fn may_write_in(folder: &Path) -> std::io::Result<()> {
    use rustix::fs::Access;
    Ok(rustix::fs::access(folder, Access::WRITE_OK | Access::EXEC_OK)?)
}

#[cfg(not(unix))]
fn may_write_in(folder: &Path) -> std::io::Result<()> {
    folder.metadata().map(drop)
}
