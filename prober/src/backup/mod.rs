//! Verified snapshots of an agent's data, noticing a loss of that data, and putting it back.
//!
//! All work on the files is a [`Job`](crate::sys::owner::Job), which runs as the home's owner. A job that opens a
//! database has a process to itself, because closing any descriptor of a file drops a process's SQLite locks on it.
//! The watch for a loss is the exception: it opens a database as the probes do.

mod archive;
mod catalog;
mod choose;
mod create;
mod database;
mod derived;
mod diff;
mod draft;
mod heal;
mod holders;
mod holdings;
mod index;
mod integrity;
mod judge;
mod list;
mod manifest;
mod measure;
mod merge;
mod mounts;
mod names;
mod pieces;
mod place;
mod relocate;
mod retention;
mod scrub;
mod sources;
mod space;
mod stage;
mod stamp;
mod status;
mod swap;
mod variables;
mod version_1;

use std::time::Duration;

pub(crate) use self::catalog::Summary;
pub(crate) use self::choose::{Request, Scope};
pub(crate) use self::create::{Baseline, Create, Outcome};
pub(crate) use self::diff::{Diff, Differences};
pub(crate) use self::holders::AwaitRelease;
pub(crate) use self::holdings::{Holding, Recount, Watch};
pub(crate) use self::list::{FindNewestGood, LeftOut, List, ListLeftOut, ListSetAside, Listed};
pub(crate) use self::place::Place;
pub(crate) use self::space::SetAside;
pub(crate) use self::stage::{Stage, Staged};
pub(crate) use self::status::Status;
pub(crate) use self::swap::{Commit, Conclude, ReadProgress};
use crate::sys::owner::jobs;

/// How long a job that reads a whole snapshot may take.
const LONGEST_JOB: Duration = Duration::from_hours(6);

jobs!(BackupJob: AwaitRelease, Commit, Conclude, Create, Diff, FindNewestGood, List, ListLeftOut,
    ListSetAside, ReadProgress, Recount, Stage, Watch);
