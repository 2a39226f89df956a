//! A way for a user to a folder of their own that lies below one of root's which they cannot enter, as a Docker
//! volume does.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::seteuid;

/// For this process alone, puts in place of root's folder one that has nothing but the way to `folder`. The process
/// must be root, with the user's groups and one thread.
pub(super) fn open(folder: &Path, uid: u32) -> io::Result<()> {
    let Ok(folder) = folder.canonicalize() else { return Ok(()) };
    let mut above: Vec<_> = folder.ancestors().skip(1).collect();
    above.reverse();
    seteuid(uid.into())?;
    let closed = above.iter().position(|it| it.join(".").metadata().is_err());
    seteuid(0.into())?;
    // Nobody else may have a say in where the path leads.
    let is_roots = |path: &&Path| {
        let is_safe = |mode| mode & 0o022 == 0 || mode & 0o1000 != 0;
        path.symlink_metadata().is_ok_and(|it| it.is_dir() && it.uid() == 0 && is_safe(it.mode()))
    };
    match closed {
        // A root that may not mount leaves the work to fail, and to say where.
        Some(closed) if above.iter().all(is_roots) && unshare(CloneFlags::CLONE_NEWNS).is_ok() => {
            cover(&above[closed..], &folder, uid)
        }
        _ => Ok(()),
    }
}

fn cover(way: &[&Path], folder: &Path, uid: u32) -> io::Result<()> {
    const NONE: Option<&str> = None;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)?;
    let opened = File::open(folder)?;
    if opened.metadata()?.uid() != uid {
        return Ok(());
    }
    mount(Some("tmpfs"), way[0], Some("tmpfs"), MsFlags::empty(), Some("mode=711"))?;
    fs::create_dir_all(folder)?;
    way.iter().try_for_each(|step| fs::set_permissions(step, Permissions::from_mode(0o711)))?;
    let source = format!("/proc/self/fd/{}", opened.as_raw_fd());
    Ok(mount(Some(source.as_str()), folder, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?)
}
