//! Only one thread at a time may have a database's files open, since closing any descriptor of one drops all of
//! the process's SQLite locks on it.

use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

/// One step of the full check keeps a database for at most two seconds.
const LONGEST_WAIT: Duration = Duration::from_millis(2500);

static IN_USE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
static RELEASED: Condvar = Condvar::new();

/// The right to open one database's files, until it is dropped.
pub(super) struct Exclusion<'a>(&'a Path);

impl<'a> Exclusion<'a> {
    /// `None` if another thread keeps it for too long.
    pub(super) fn take(database: &'a Path) -> Option<Self> {
        let in_use = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
        let is_taken = |in_use: &mut Vec<PathBuf>| in_use.iter().any(|it| it == database);
        let waited = RELEASED.wait_timeout_while(in_use, LONGEST_WAIT, is_taken);
        let (mut in_use, wait) = waited.unwrap_or_else(PoisonError::into_inner);
        (!wait.timed_out()).then(|| {
            in_use.push(database.into());
            Self(database)
        })
    }
}

impl Drop for Exclusion<'_> {
    fn drop(&mut self) {
        IN_USE.lock().unwrap_or_else(PoisonError::into_inner).retain(|it| it != self.0);
        RELEASED.notify_all();
    }
}
