//! Keeps the ledger of usage in the state folder.

use std::path::Path;
use std::time::{Duration, Instant};

use readiness_probes::Home;
use readiness_probes::usage::{LedgerFile, Meter};

use super::history_file::refuse_if_in_home;

/// A sidecar that is killed in between loses nothing: the next one reads the same records again.
const SAVE_EVERY: Duration = Duration::from_secs(30);

pub(super) struct UsageFile {
    pub(super) meter: Meter,
    /// `None` if it must not be written.
    file: Option<LedgerFile>,
    saved_revision: u64,
    last_attempt: Option<Instant>,
    has_failed: bool,
}

impl UsageFile {
    pub(super) fn open(state_dir: &Path, home: &Home) -> Self {
        let file = LedgerFile::new(state_dir, home);
        let loaded = refuse_if_in_home(state_dir, home)
            .and_then(|()| file.load())
            .inspect_err(|fault| warn(fault));
        let file = loaded.is_ok().then_some(file);
        let meter = Meter::new(loaded.unwrap_or_default());
        Self { meter, file, saved_revision: 0, last_attempt: None, has_failed: false }
    }

    pub(super) fn refresh(&mut self) {
        let revision = self.meter.revision();
        let is_due = revision != self.saved_revision
            && self.last_attempt.is_none_or(|at| at.elapsed() >= SAVE_EVERY);
        let Some(file) = self.file.as_ref().filter(|_| is_due) else { return };
        self.last_attempt = Some(Instant::now());
        let saved = file.save(&self.meter.ledger());
        match &saved {
            Ok(()) => self.saved_revision = revision,
            Err(fault) if !self.has_failed => warn(fault),
            Err(_) => {}
        }
        self.has_failed = saved.is_err();
    }
}

fn warn(fault: &str) {
    tracing::warn!("the usage is kept in memory only, since {fault}");
}
