//! Where reports come from: the probes of a gateway's home, or a status file.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use readiness_api::Report;
use readiness_probes::usage::{LedgerFile, Meter};
use readiness_probes::{Home, Options, disk, look_with};

use super::Failure;
use super::args::Common;
use super::status_file::StatusFile;
use super::usage_file::UsageFile;
use crate::auth::Authenticator;
use crate::gateway::self_report::finish;
use crate::routes::Shared;

const STATUS_FILE_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Source {
    /// With a status file, its path.
    home: Home,
    is_status_file: bool,
    options: Options,
}

impl Source {
    pub(super) fn new(common: &Common) -> Self {
        let options = common.checks.0.clone();
        let home = common.status_file.as_ref().map_or_else(|| common.home(), Home::new);
        Self { home, is_status_file: common.status_file.is_some(), options }
    }

    pub(super) fn path(&self) -> &Path {
        self.home.path()
    }

    /// A status file has no usage to keep.
    pub(super) fn open_usage(&self, state_dir: &Path) -> Option<UsageFile> {
        (!self.is_status_file).then(|| UsageFile::open(state_dir, &self.home))
    }

    pub(super) async fn look(&self, state_dir: &Path) -> Report {
        if !self.is_status_file {
            let stored = LedgerFile::new(state_dir, &self.home).peek();
            let meter = Meter::new(stored.ok().flatten().unwrap_or_default());
            return look_with(&self.home, &self.options, meter).await.report;
        }
        let mut report = self.read(&mut StatusFile::new(self.path().into()));
        report.checked_at = Some(Timestamp::now());
        report.sum_up();
        report
    }

    /// Returns with a first report, and keeps it fresh from then on.
    pub(super) async fn watch(
        self,
        meter: Meter,
        auth: Authenticator,
    ) -> Result<Arc<Shared>, Failure> {
        tracing::info!("watching {}", self.path().display());
        if !self.is_status_file {
            return Ok(crate::hermes::watch(self.home, self.options, meter, auth));
        }
        let mut file = StatusFile::new(self.path().into());
        let shared = Shared::new(finish(self.read(&mut file), &Report::default()), auth);
        let published = Arc::clone(&shared);
        // If the file's volume stalls, so does this thread alone, and the snapshot goes stale.
        let thread = std::thread::Builder::new().name("status-file".into()).spawn(move || {
            loop {
                std::thread::sleep(STATUS_FILE_INTERVAL);
                let report = finish(self.read(&mut file), &published.publisher.latest().report);
                published.publisher.publish(report, Instant::now());
            }
        });
        thread.map_err(Failure::to("start a thread"))?;
        Ok(shared)
    }

    /// A disk fault that the gateway itself reports outranks the measurement's verdict.
    fn read(&self, file: &mut StatusFile) -> Report {
        let mut report = file.report(Instant::now());
        let (measured, _) = disk(self.path(), &self.options);
        let reported = std::mem::replace(&mut report.readiness.checks.disk, measured).check;
        if !reported.is_ok() {
            report.readiness.checks.disk.check = reported;
        }
        report
    }
}
