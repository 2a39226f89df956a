//! Where reports come from: the probes of a Hermes home, or a status file.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use readiness_api::{DiskCheck, Report};
use readiness_probes::{Home, Options, look};

use super::Failure;
use super::args::Common;
use super::status_file::StatusFile;
use crate::auth::Gate;
use crate::gateway::account::finish;
use crate::routes::Shared;

const STATUS_FILE_INTERVAL: Duration = Duration::from_secs(1);
const DISK_INTERVAL: Duration = Duration::from_secs(4);

pub(super) struct Source {
    home: Home,
    status_file: Option<PathBuf>,
    options: Options,
}

impl Source {
    pub(super) fn new(common: &Common) -> Self {
        let mut options = Options::default();
        options.disk_degraded_percent = common.disk_percent;
        // Taken for a home, a file holds nothing to probe but its volume.
        let home = common.status_file.as_ref().map_or_else(|| common.home(), Home::new);
        let status_file = common.status_file.is_some().then(|| home.path().into());
        Self { home, status_file, options }
    }

    pub(super) fn path(&self) -> &Path {
        self.home.path()
    }

    pub(super) async fn look(&self) -> Report {
        let probed = look(&self.home, &self.options).await;
        let Some(path) = &self.status_file else { return probed };
        let said = StatusFile::new(path.clone()).report(Instant::now());
        let mut report = with_disk(said, &probed.readiness.checks.disk);
        report.checked_at = probed.checked_at;
        report.sum_up();
        report
    }

    /// Returns with a first report, and keeps it fresh from then on.
    pub(super) async fn watch(self, gate: Gate) -> Result<Arc<Shared>, Failure> {
        tracing::info!("watching {}", self.path().display());
        let Some(path) = self.status_file.clone() else {
            return Ok(crate::hermes::watch(self.home, self.options, gate));
        };
        let mut disk = (self.disk().await, Instant::now());
        let mut file = StatusFile::new(path);
        let first = with_disk(file.report(Instant::now()), &disk.0);
        let shared = Shared::new(finish(first, &Report::default()), gate);
        let (published, runtime) = (Arc::clone(&shared), tokio::runtime::Handle::current());
        // If the file stalls, so does this thread alone, and the snapshot goes stale.
        let thread = std::thread::Builder::new().name("status-file".into()).spawn(move || {
            loop {
                std::thread::sleep(STATUS_FILE_INTERVAL);
                let said = file.report(Instant::now());
                if disk.1.elapsed() >= DISK_INTERVAL {
                    disk = (runtime.block_on(self.disk()), Instant::now());
                }
                let report = finish(with_disk(said, &disk.0), &published.publisher.latest().report);
                published.publisher.publish(report, Instant::now());
            }
        });
        thread.map_err(Failure::to("start a thread"))?;
        Ok(shared)
    }

    async fn disk(&self) -> DiskCheck {
        look(&self.home, &self.options).await.readiness.checks.disk
    }
}

/// A disk fault that the gateway itself reports outranks the measurement's verdict.
fn with_disk(mut report: Report, measured: &DiskCheck) -> Report {
    let said = std::mem::replace(&mut report.readiness.checks.disk, measured.clone()).check;
    if !said.is_ok() {
        report.readiness.checks.disk.check = said;
    }
    report
}
