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
    /// The folder of theirs that the work is on.
    pub folder: PathBuf,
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
        Account::with_ids((owned.uid(), owned.gid()), path)
    }

    /// If we are root, the first other user who has a say in where `path` leads: the owner of a folder or
    /// a link on the way, or of a file that they could replace.
    pub(crate) fn steering(path: &Path) -> Option<Account> {
        use std::os::unix::fs::MetadataExt;
        const MAX_LINKS: usize = 64;
        if own_uid() != 0 {
            return None;
        }
        // In a user namespace, the real root has another number.
        let roots = [0, Path::new("/").metadata().ok()?.uid()];
        let mut path = path.to_owned();
        'links: for _ in 0..MAX_LINKS {
            let (mut step, mut rest, mut is_shared) = (PathBuf::new(), path.components(), false);
            while let Some(name) = rest.next() {
                step.push(name);
                let file = step.symlink_metadata().ok()?;
                if !roots.contains(&file.uid()) && (is_shared || !file.is_file()) {
                    return Account::with_ids((file.uid(), file.gid()), Path::new("/"));
                }
                if file.is_symlink() {
                    path = step.parent()?.join(step.read_link().ok()?).join(rest);
                    continue 'links;
                }
                is_shared = file.mode() & 0o022 != 0;
            }
            break;
        }
        None
    }

    /// The user and group with these ids, if we are root. `folder` is the home of one whom the system does not list.
    pub(crate) fn with_ids((uid, gid): (u32, u32), folder: &Path) -> Option<Account> {
        let folder = folder.to_owned();
        (own_uid() == 0).then(|| match nix::unistd::User::from_uid(uid.into()) {
            Ok(Some(user)) => Account {
                uid,
                gid: user.gid.as_raw(),
                name: Some(user.name),
                home: user.dir,
                folder,
            },
            _ => Account { uid, gid, name: None, home: folder.clone(), folder },
        })
    }

    /// Makes a folder for this user alone, in one that only root can write in.
    pub(crate) fn give_folder(&self, folder: &Path) -> std::io::Result<()> {
        use std::os::unix::fs::PermissionsExt;
        if let Some(above) = folder.parent().filter(|it| !it.exists()) {
            std::fs::create_dir_all(above)?;
            std::fs::set_permissions(above, PermissionsExt::from_mode(0o711))?;
        }
        super::fs::make_private_dir(folder)?;
        std::os::unix::fs::lchown(folder, Some(self.uid), Some(self.gid))
    }
}

#[cfg(not(unix))]
impl Account {
    pub(crate) fn owning(_: &Path) -> Option<Account> {
        None
    }

    pub(crate) fn steering(_: &Path) -> Option<Account> {
        None
    }

    pub(crate) fn with_ids(_: (u32, u32), _: &Path) -> Option<Account> {
        None
    }

    pub(crate) fn give_folder(&self, folder: &Path) -> std::io::Result<()> {
        super::fs::make_private_dir(folder)
    }
}

pub(crate) fn own_uid() -> u32 {
    #[cfg(unix)]
    return rustix::process::geteuid().as_raw();
    #[cfg(not(unix))]
    return u32::MAX;
}

pub(crate) fn user_name(uid: u32) -> Option<String> {
    #[cfg(unix)]
    return Some(nix::unistd::User::from_uid(uid.into()).ok()??.name);
    #[cfg(not(unix))]
    return std::env::var("USERNAME").ok().filter(|_| uid == own_uid());
}

pub(crate) fn own_home() -> PathBuf {
    std::env::home_dir().unwrap_or_else(|| "/".into())
}

/// Takes a user's groups in place of root's.
#[cfg(unix)]
pub(super) fn take_groups(uid: u32, gid: u32) -> std::io::Result<()> {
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
    #[cfg(not(target_os = "linux"))]
    let _ = uid;
    Ok(nix::unistd::setgid(gid.into())?)
}
