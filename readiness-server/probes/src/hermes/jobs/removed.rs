//! Jobs that run once, and that Hermes has taken out of its list: one that it missed, one that a crash cut off,
//! and in older versions any that has run. Each leaves its folder of output, which a person's removal deletes.

use std::path::Path;

use jiff::Timestamp;

use super::Job;
use super::ledger::FailedRun;
use super::verdict::RETIRED_FAULT_STANDS;
use crate::{Home, clock, files};

const MAX_FOLDERS: usize = 2000;
const MAX_FOUND: usize = 64;
/// How the note begins that Hermes leaves in place of the output of a job that never ran to its end.
const NOTE: &str = "# Cron job removed";

/// The recent output of a job that is not listed.
pub(super) struct Leftover {
    id: String,
    at: Timestamp,
    name: Option<String>,
    /// The heading of Hermes's note, if it left one.
    note: Option<String>,
}

pub(super) fn find(home: &Home, listed: &[Job]) -> Vec<Leftover> {
    let folders = std::fs::read_dir(home.join("cron/output")).into_iter().flatten().flatten();
    let leftover = |folder: std::fs::DirEntry| {
        let id = folder.file_name().into_string().ok()?;
        let at = clock::modified(&folder.metadata().ok()?);
        let is_listed = || listed.iter().any(|job| job.id.as_ref() == Some(&id));
        if clock::age(at) >= RETIRED_FAULT_STANDS || is_listed() {
            return None;
        }
        let text = last_output(&folder.path()).unwrap_or_default();
        let named = |line: &str| {
            Some(line.strip_prefix("- name: ").or(line.strip_prefix("# Cron Job: "))?.into())
        };
        let note = text.lines().next().filter(|it| it.starts_with(NOTE)).map(|it| it[2..].into());
        Some(Leftover { name: text.lines().take(5).find_map(named), id, at, note })
    };
    folders.take(MAX_FOLDERS).filter_map(leftover).take(MAX_FOUND).collect()
}

/// The files are named by their times.
fn last_output(folder: &Path) -> Option<String> {
    let files = std::fs::read_dir(folder).ok()?.flatten().take(MAX_FOLDERS);
    files::read_text(&files.map(|it| it.path()).max()?, 1 << 20).ok()
}

impl Leftover {
    /// `None` if nothing shows that it failed.
    pub(super) fn failed_job(&self, failed: &[FailedRun]) -> Option<Job> {
        let run = failed.iter().find(|run| run.job_id == self.id && run.is_latest);
        let error = self.note.clone().or(run.map(|run| run.error.clone()))?;
        Some(Job::removed(self.name.clone().unwrap_or(self.id.clone()), self.at, error))
    }
}
