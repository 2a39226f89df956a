//! The user that work is done as.

use std::path::{Path, PathBuf};

/// A user other than ourselves. Only root has one: an agent can write the files in its home, so root
/// never reads them, or runs or signals what they name, with its own rights.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Account {
    pub uid: u32,
    pub gid: u32,
    pub name: Option<String>,
    pub home: PathBuf,
}

#[cfg(unix)]
impl Account {
    /// The owner of `path`, if we are root and they are not.
    pub(crate) fn owning(path: &Path) -> Option<Account> {
        use std::os::unix::fs::MetadataExt;
        if own_uid() != 0 {
            return None;
        }
        // A link that a user owns can be pointed anywhere, so it counts before what it points to.
        let owned = [path.symlink_metadata(), path.metadata()]
            .into_iter()
            .flatten()
            .find(|file| file.uid() != 0)?;
        Some(match nix::unistd::User::from_uid(owned.uid().into()) {
            Ok(Some(user)) => Account {
                uid: owned.uid(),
                gid: user.gid.as_raw(),
                name: Some(user.name),
                home: user.dir,
            },
            _ => Account { uid: owned.uid(), gid: owned.gid(), name: None, home: path.to_owned() },
        })
    }
}

#[cfg(not(unix))]
impl Account {
    pub(crate) fn owning(_: &Path) -> Option<Account> {
        None
    }
}

pub(crate) fn own_uid() -> u32 {
    #[cfg(unix)]
    return rustix::process::geteuid().as_raw();
    #[cfg(not(unix))]
    return u32::MAX;
}

pub(crate) fn own_home() -> PathBuf {
    std::env::home_dir().unwrap_or_else(|| "/".into())
}

/// Gives up root for good.
#[cfg(unix)]
pub(super) fn become_user(uid: u32, gid: u32) -> std::io::Result<()> {
    use nix::unistd::{setgid, setuid};
    // Elsewhere the standard library has dropped root's groups already, or nix has no call for it.
    #[cfg(target_os = "linux")]
    match nix::unistd::User::from_uid(uid.into())
        .ok()
        .flatten()
        .and_then(|user| std::ffi::CString::new(user.name).ok())
    {
        Some(name) => nix::unistd::initgroups(&name, gid.into())?,
        None => nix::unistd::setgroups(&[])?,
    }
    setgid(gid.into())?;
    Ok(setuid(uid.into())?)
}
