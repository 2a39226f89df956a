//! One SQLite database of a gateway's.

mod exclusion;
mod layout;
pub(crate) mod locks;
pub(crate) mod query;
mod scan;
pub(crate) mod session;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use readiness_api::{Check, Detail, ProcessState};

use super::{Finding, Setup};
use crate::cached::Freshness;
use crate::files::{FileId, ReadError};
use crate::presence::Gateway;
use crate::process::{self, Identity};
use exclusion::Exclusion;
use layout::{Layout, Progress};
use locks::WriteLockWatch;
use scan::Scan;
use session::{Session, SessionError};

/// How long a lock that keeps readers out is waited for.
const BUSY_LIMIT: Duration = Duration::from_secs(1);
/// The wait between an error and the second attempt that confirms it.
const RECHECK_AFTER: Duration = Duration::from_millis(50);

pub(crate) struct DatabaseWatch {
    path: PathBuf,
    /// The file that the live process works with; `None` for one that was lost before we first looked.
    pinned: Option<(Identity, Option<FileId>)>,
    had_content: bool,
    freshness: Freshness<(Progress, Option<Identity>)>,
    /// The verdict of the cheap queries.
    content: Finding,
    /// Whether the last reading found nothing that rules out opening the database.
    may_open: bool,
    write_lock: WriteLockWatch,
    scan: Scan,
}

impl DatabaseWatch {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self {
            path,
            pinned: None,
            had_content: false,
            freshness: Freshness::new(),
            content: Check::ok().into(),
            may_open: false,
            write_lock: WriteLockWatch::default(),
            scan: Scan::default(),
        }
    }

    /// The verdict. `query` is called if the database or the process has changed since the last reading.
    pub(crate) fn read(
        &mut self,
        setup: &Setup,
        gateway: &Gateway,
        query: impl FnMut(&Session),
    ) -> Finding {
        self.may_open = false;
        let layout = match self.layout(gateway) {
            Ok(layout) => layout,
            Err(finding) => return finding,
        };
        let owner = gateway.presence.identity.filter(|_| gateway.presence.exists());
        if self.freshness.is_due((layout.progress(), owner)) {
            self.read_content(setup, query);
        }
        self.scan.notice(&layout);
        self.may_open = self.content.check.is_ok();
        let deeper = || {
            self.scan.damage().or_else(|| {
                let _alone = Exclusion::take(&self.path)?;
                self.write_lock.read(setup, &layout)
            })
        };
        self.may_open.then(deeper).flatten().unwrap_or_else(|| self.content.clone())
    }

    /// Runs more queries, if the last reading could.
    pub(crate) fn query(&self, setup: &Setup, query: impl FnOnce(&Session)) {
        if self.may_open {
            // The next reading tells of any fault.
            let _ = Session::run(&self.path, &setup.options, BUSY_LIMIT / 2, |session| {
                query(session);
                Ok(())
            });
        }
    }

    /// Makes the next reading call its query, although nothing has changed.
    pub(crate) fn read_again(&mut self) {
        self.freshness.expire();
    }

    /// Whether the last reading could query it, so that what the queries gave still holds.
    pub(crate) fn is_readable(&self) -> bool {
        self.may_open
    }

    /// Does the next part of the full check.
    pub(crate) fn scan(&mut self, setup: &Setup) {
        if self.may_open && !setup.once {
            self.scan.step(&self.path, &setup.options);
        }
    }

    /// Everything that `stat` can tell. An error means that the files must not be opened.
    fn layout(&mut self, gateway: &Gateway) -> Result<Layout, Finding> {
        let layout = Layout::of(&self.path);
        let id = layout.as_ref().ok().map(Layout::id);
        let is_lost = self.is_lost(gateway, id);
        let layout = match layout {
            Ok(_) if is_lost => return Err(Check::degraded(Detail::DbReplaced).into()),
            Ok(layout) => layout,
            Err(ReadError::Missing) => {
                self.had_content = false;
                let was_in_use =
                    gateway.presence.exists() && layout::beside(&self.path, "-shm").exists();
                return Err(if is_lost || was_in_use {
                    Check::degraded(Detail::DbDeleted).into()
                } else {
                    Check::noted(Detail::NotInitialized).into()
                });
            }
            Err(error) => return Err(Finding::unread(&layout::name(&self.path), &error)),
        };
        // SQLite would delete the -wal of an empty database.
        if layout.length() == 0 {
            return Err(if self.had_content || layout.has_shm() {
                Check::degraded(Detail::DbEmptied).into()
            } else {
                Check::noted(Detail::NotInitialized).into()
            });
        }
        self.had_content = true;
        let modes_bind = || {
            gateway.user != Some(0) || gateway.visible_pid().is_some_and(process::is_bound_by_modes)
        };
        layout.unwritable_by(gateway.user).filter(|_| modes_bind()).map_or(Ok(layout), Err)
    }

    /// Whether the live process works with another file than the one now at the path.
    fn is_lost(&mut self, gateway: &Gateway, present: Option<FileId>) -> bool {
        let presence = &gateway.presence;
        let has_ended = matches!(presence.state, ProcessState::Dead | ProcessState::Stopped);
        self.pinned.take_if(|(process, _)| has_ended || presence.identity != Some(*process));
        // While it starts, a gateway may mend its database by replacing it.
        if self.pinned.is_none() && presence.exists() && presence.state != ProcessState::Starting {
            let lost =
                gateway.visible_pid().is_some_and(|pid| process::has_lost_file(pid, &self.path));
            let file = if lost { Some(None) } else { present.map(Some) };
            self.pinned = presence.identity.zip(file);
        }
        self.pinned.is_some_and(|(_, file)| file.is_none() || file != present)
    }

    /// Runs the cheap queries. An error counts only if it recurs on a new connection.
    fn read_content(&mut self, setup: &Setup, mut query: impl FnMut(&Session)) {
        let known = self.content.check.detail;
        let started = Instant::now();
        let mut suspected = None;
        loop {
            let inspected = Session::run(&self.path, &setup.options, BUSY_LIMIT / 2, |session| {
                session.touch_every_tree()?;
                query(session);
                Ok(())
            });
            let error = match inspected {
                Ok(()) => {
                    self.content = Check::ok().into();
                    return;
                }
                Err(error) => error,
            };
            let SessionError::Fault(finding) = error else {
                // Every other fault would have shown before this point.
                if known.is_some_and(|known| known != Detail::DbCorrupt) {
                    self.content = Check::ok().into();
                }
                return self.freshness.expire();
            };
            let detail = finding.check.detail;
            let is_confirmed = match detail {
                _ if detail == known => true,
                Some(Detail::DbLocked) => started.elapsed() >= BUSY_LIMIT,
                _ => detail == suspected,
            };
            // A lock or a fault of ours can pass with no change to the files.
            if !detail.is_some_and(Detail::is_data_loss) || !is_confirmed {
                self.freshness.expire();
            }
            if is_confirmed {
                self.content = finding;
            }
            if is_confirmed || started.elapsed() >= 2 * BUSY_LIMIT {
                return;
            }
            suspected = detail;
            std::thread::sleep(RECHECK_AFTER);
        }
    }
}
