//! One file of the state folder.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use readiness_probes::files::{self, ReadError};
use readiness_probes::path::below;
use readiness_probes::spare::is_private;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::Store;
use crate::sys::fs::{make_private_dir, open_lock_file, private_file, replace_file};

const MAX_BYTES: u64 = 16 << 20;

/// A stored format.
pub(crate) trait Format: Serialize + DeserializeOwned {
    /// Raised when an older prober could not use what a newer one wrote.
    const VERSION: u32 = 1;
    /// It grows with the number of targets, and is written with no spaces.
    const IS_LARGE: bool = false;

    /// Turns what an earlier version wrote into what this one would have.
    fn migrate(_: &mut serde_json::Value) {}
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum LoadError {
    #[error("was written by a newer prober")]
    Newer,
    #[error("is damaged")]
    Damaged,
    /// It may be whole, so it must not be written over.
    #[error("cannot be read: {0}")]
    Unreadable(io::Error),
}

/// A file that is kept in the spare folder for as long as it cannot be written in its own place.
#[derive(Clone, Debug)]
pub(crate) struct StoredFile {
    path: PathBuf,
    spare_root: PathBuf,
    spare: PathBuf,
    changed: watch::Sender<()>,
}

/// Released on drop, and by the system if the process dies.
pub(crate) struct Lock(File);

impl Lock {
    /// Shows that its holder is still at work.
    pub(crate) fn touch(&self) {
        let _ = self.0.set_modified(std::time::SystemTime::now());
    }
}

impl Drop for Lock {
    /// A child that is between fork and exec shares the descriptor, so closing it is not enough.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl StoredFile {
    pub(super) fn new(store: &Store, name: &Path) -> Self {
        Self {
            path: below(&store.dir, name),
            spare_root: store.spare.clone(),
            spare: below(&store.spare, name),
            changed: store.changed.clone(),
        }
    }

    /// Where it is now.
    pub(crate) fn path(&self) -> &Path {
        if self.spare.exists() && is_private(&self.spare_root) { &self.spare } else { &self.path }
    }

    pub(crate) fn load<T: Format>(&self) -> Result<Option<T>, LoadError> {
        #[derive(Deserialize)]
        struct Head {
            version: u64,
        }
        let text = match files::read_text(self.path(), MAX_BYTES) {
            Ok(text) => text,
            Err(ReadError::Missing) => return Ok(None),
            Err(ReadError::Unreadable(error)) => return Err(LoadError::Unreadable(error)),
            Err(_) => return Err(LoadError::Damaged),
        };
        match serde_json::from_str::<Head>(&text) {
            Ok(head) if head.version > T::VERSION.into() => Err(LoadError::Newer),
            Ok(head) if head.version < T::VERSION.into() => {
                let mut old = serde_json::from_str(&text).map_err(|_| LoadError::Damaged)?;
                T::migrate(&mut old);
                serde_json::from_value(old).map(Some).map_err(|_| LoadError::Damaged)
            }
            Ok(_) => serde_json::from_str(&text).map(Some).map_err(|_| LoadError::Damaged),
            Err(_) => Err(LoadError::Damaged),
        }
    }

    /// Saves `value`; with `durable`, so that it survives a power cut. If it went to the spare folder,
    /// returns why.
    pub(crate) fn save<T: Format>(
        &self,
        value: &T,
        durable: bool,
    ) -> io::Result<Option<io::Error>> {
        #[derive(Serialize)]
        struct Versioned<'a, T> {
            version: u32,
            #[serde(flatten)]
            value: &'a T,
        }
        let encode = if T::IS_LARGE { serde_json::to_vec } else { serde_json::to_vec_pretty };
        let bytes = encode(&Versioned { version: T::VERSION, value })?;
        let ((), spilled) = self.in_either_place(|path| replace_file(path, &bytes, durable))?;
        self.changed.send_replace(());
        if spilled.is_none() && is_private(&self.spare_root) {
            remove_if_present(&self.spare)?;
        }
        Ok(spilled)
    }

    pub(crate) fn remove(&self) -> io::Result<()> {
        self.changed.send_replace(());
        remove_if_present(self.path())?;
        remove_if_present(&self.path)
    }

    /// Opens it to add to its end.
    pub(crate) fn append(&self) -> io::Result<(File, PathBuf)> {
        let open = |path: &Path| {
            Ok((private_file().append(true).create(true).open(path)?, path.to_owned()))
        };
        self.in_either_place(open).map(|(opened, _)| opened)
    }

    /// Takes it as a lock, unless another holds it.
    pub(crate) fn try_lock(&self) -> io::Result<Option<Lock>> {
        let open = |path: &Path| File::open(path).or_else(|_| open_lock_file(path));
        let (file, _) = self.in_either_place(open)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Takes it as a lock that other runs hold for one write at a time. This blocks.
    pub(crate) fn lock(&self, timeout: Duration) -> anyhow::Result<Lock> {
        let began = std::time::Instant::now();
        while began.elapsed() < timeout {
            let failed = || format!("cannot lock {}", self.path().display());
            match self.try_lock().with_context(failed)? {
                Some(lock) => return Ok(lock),
                None => std::thread::sleep(Duration::from_millis(2)),
            }
        }
        bail!("another run keeps {} locked", self.path().display())
    }

    /// Whether it is held as a lock by a process that has not touched it for `limit`.
    pub(crate) fn is_held_idle(&self, limit: Duration) -> bool {
        let touched = self.path().metadata().and_then(|file| file.modified());
        let is_old =
            touched.is_ok_and(|at| at.elapsed().unwrap_or_else(|ahead| ahead.duration()) > limit);
        is_old && self.try_lock().is_ok_and(|lock| lock.is_none())
    }

    /// Whether it is in the spare folder.
    pub(crate) fn is_spilled(&self) -> bool {
        self.path() == self.spare
    }

    fn in_either_place<T>(
        &self,
        work: impl Fn(&Path) -> io::Result<T>,
    ) -> io::Result<(T, Option<io::Error>)> {
        let attempt = |path: &Path| {
            work(path).or_else(|_| {
                path.parent().map_or(Ok(()), make_private_dir).and_then(|()| work(path))
            })
        };
        let error = match attempt(&self.path) {
            Ok(value) => return Ok((value, None)),
            Err(error) => error,
        };
        let usable = make_private_dir(&self.spare_root).is_ok() && is_private(&self.spare_root);
        match usable.then(|| attempt(&self.spare)) {
            Some(Ok(value)) => Ok((value, Some(error))),
            _ => Err(error),
        }
    }
}

fn remove_if_present(path: &Path) -> io::Result<()> {
    if path.symlink_metadata().is_ok() { fs::remove_file(path) } else { Ok(()) }
}
