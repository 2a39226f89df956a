//! `gateway.lock`, which a gateway holds for life. It shows through a read-only mount and from another PID
//! namespace.

use std::fs::{File, TryLockError};
use std::path::PathBuf;

use crate::Home;
use crate::cached::Freshness;
use crate::files::{self, ReadError, Stamp};
use crate::hermes::layout::LOCK_FILE;
use crate::process::Identity;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lock {
    Held,
    Free,
    Missing,
    Unknown,
}

pub(super) struct LockWatch {
    path: PathBuf,
    /// The file last seen held. Hermes's own tools may delete it under a live gateway.
    held: Option<File>,
    holder: Option<Identity>,
    freshness: Freshness<Option<Stamp>>,
    last: Lock,
}

impl LockWatch {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, held: None, holder: None, freshness: Freshness::new(), last: Lock::Unknown }
    }

    /// `recorded` is the process that the home names.
    pub(super) fn read(&mut self, recorded: Option<Identity>) -> Lock {
        self.held.take_if(|file| test(file) != Lock::Held);
        if self.held.is_some() {
            return Lock::Held;
        }
        // A test at the very instant of a start would fail that start. A gateway writes to the file once it
        // has the lock, so a free lock needs no further test until then.
        if self.freshness.is_due(Stamp::at(&self.path))
            || self.last != Lock::Free
            || self.holder.is_some()
        {
            self.last = match files::open(&self.path) {
                Ok((file, _)) => {
                    let lock = test(&file);
                    // On Windows an open file would be in the gateway's way.
                    self.held = (cfg!(unix) && lock == Lock::Held).then_some(file);
                    self.holder = recorded.filter(|_| self.held.is_some());
                    lock
                }
                // We saw it let go of the file that was deleted.
                Err(ReadError::Missing) if recorded.is_some() && self.holder == recorded => {
                    Lock::Free
                }
                Err(ReadError::Missing | ReadError::NotAFile) => Lock::Missing,
                Err(_) => Lock::Unknown,
            };
        }
        self.last
    }
}

/// Whether a new gateway could lock the home now.
pub fn is_lock_free(home: &Home) -> bool {
    match files::open(&home.join(LOCK_FILE)) {
        Ok((file, _)) => test(&file) == Lock::Free,
        Err(error) => matches!(error, ReadError::Missing),
    }
}

fn test(file: &File) -> Lock {
    match file.try_lock_shared() {
        Ok(()) => {
            // Wine reports an error although it unlocks. Closing the file, which follows, unlocks it too.
            let _ = file.unlock();
            Lock::Free
        }
        Err(TryLockError::WouldBlock) => Lock::Held,
        Err(TryLockError::Error(_)) => Lock::Unknown,
    }
}
