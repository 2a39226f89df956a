//! SQLite's file locks, seen from outside.

use std::fs::File;
use std::time::{Duration, Instant};

use readiness_api::Detail;

use super::BUSY_LIMIT;
use super::layout::{Layout, Written};
use crate::probe::{Finding, Setup};
use crate::{clock, files};

/// Follows the WAL's write lock without ever taking it.
#[derive(Default)]
pub(super) struct WriteLockWatch {
    /// Since when it has been held at every look, with nothing written.
    held: Option<(Written, Instant)>,
}

impl WriteLockWatch {
    pub(super) fn read(&mut self, setup: &Setup, layout: &Layout) -> Option<Finding> {
        let shm = layout.shm_path().filter(|_| !setup.options.shares_database);
        let held = shm
            .and_then(|path| files::open(&path).ok())
            .and_then(|(shm, _)| Some((writer(&shm)?, shm)));
        self.held.take_if(|(written, _)| held.is_none() || *written != layout.written());
        let (pid, shm) = held?;
        let (_, since) = self.held.get_or_insert_with(|| (layout.written(), Instant::now()));
        let limit = setup.options.write_lock_stuck_after;
        let is_stuck = if setup.once {
            // One look cannot see when the lock was taken, only that it lasts and that the last write is old.
            clock::age(layout.last_write()) >= limit && stays_held(&shm, *since)
        } else {
            since.elapsed() >= limit
        };
        let holder = if pid > 0 {
            format!("process {pid}")
        } else {
            "a process in another namespace".to_owned()
        };
        is_stuck
            .then(|| Finding::degraded(Detail::DbWriteLockStuck, format_args!("held by {holder}")))
    }
}

fn stays_held(shm: &File, since: Instant) -> bool {
    while writer(shm).is_some() {
        if since.elapsed() >= BUSY_LIMIT {
            return true;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    false
}

/// The pid of whoever has the write lock, or 0 if it has none here.
#[cfg(unix)]
fn writer(shm: &File) -> Option<i32> {
    use rustix::process::{Flock, FlockType, Pid, fcntl_getlk};
    const WRITE_LOCK_BYTE: u64 = 120;
    let wanted = Flock { start: WRITE_LOCK_BYTE, length: 1, ..FlockType::ReadLock.into() };
    fcntl_getlk(shm, &wanted).ok()?.map(|lock| Pid::as_raw(lock.pid))
}

/// Here a lock cannot be seen without taking it.
#[cfg(not(unix))]
fn writer(_shm: &File) -> Option<i32> {
    None
}

/// Whether another process has a database exclusively. `None` if that cannot be seen without taking a lock.
pub(crate) fn is_exclusive(database: &File) -> Option<bool> {
    #[cfg(unix)]
    {
        use rustix::process::{FlockType, fcntl_getlk};
        Some(fcntl_getlk(database, &FlockType::ReadLock.into()).ok()?.is_some())
    }
    #[cfg(not(unix))]
    Some(database).and(None)
}

/// The process that has a database exclusively, if it is in our PID namespace or one below it.
pub(crate) fn exclusive_holder(database: &File) -> Option<u32> {
    #[cfg(unix)]
    {
        use rustix::process::{FlockType, fcntl_getlk};
        let pid = fcntl_getlk(database, &FlockType::ReadLock.into()).ok()??.pid?;
        pid.as_raw_nonzero().get().try_into().ok()
    }
    #[cfg(not(unix))]
    Some(database).and(None)
}

/// Takes a reader's lock on a WAL database ahead of SQLite, until the file is closed. A gateway that exits
/// then leaves its -wal and -shm in place, so the open that follows cannot be the one to create them.
/// False if someone has the database exclusively.
#[cfg(unix)]
pub(super) fn join_readers(database: &File) -> bool {
    use rustix::fs::{FlockOperation, fcntl_lock};
    use rustix::io::Errno;
    !matches!(
        fcntl_lock(database, FlockOperation::NonBlockingLockShared),
        Err(Errno::AGAIN | Errno::ACCESS)
    )
}

#[cfg(not(unix))]
pub(super) fn join_readers(_database: &File) -> bool {
    true
}
