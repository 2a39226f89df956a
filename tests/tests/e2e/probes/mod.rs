//! The probes as a library, beside the stand-in gateway, with their waits cut short.

mod api;
pub(crate) mod damage;
mod database;
mod files;
mod jobs;
mod process;
pub(crate) mod resources;
mod signs_of_life;
mod sockets;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use readiness_api::{Detail, Report};
use readiness_probes::{Options, Sampler};
use readiness_tests::{Home, wait_for_ok};
use serde_json::Value;

/// Quick rounds, and no opinion on how full the test machine's disk is.
pub(crate) fn options() -> Options {
    let mut options = Options::default();
    options.refresh_interval = Duration::from_millis(20);
    options.api_interval = Duration::from_millis(100);
    options.disk_degraded_percent = 101.0;
    options
}

/// The degraded checks of a report.
pub(crate) fn faults(report: &Report) -> Vec<(&'static str, Detail)> {
    let degraded = report.checks().filter(|(_, check)| !check.is_ok());
    degraded.map(|(name, check)| (name, check.detail.unwrap())).collect()
}

/// A running sampler.
pub(crate) struct Watch(Sampler);

impl Watch {
    pub(crate) fn start(home: &Home) -> Self {
        Self::with(home, |_| ())
    }

    pub(crate) fn with(home: &Home, adjust: impl FnOnce(&mut Options)) -> Self {
        let mut options = options();
        adjust(&mut options);
        Self(Sampler::start(readiness_probes::Home::new(home.path()), options))
    }

    #[track_caller]
    pub(crate) fn until(&self, what: &str, mut holds: impl FnMut(&Report) -> bool) -> Arc<Report> {
        wait_for_ok(what, || {
            let report = self.0.subscribe().borrow().clone();
            if holds(&report) {
                Ok(report)
            } else {
                Err(format!("{:?} in {report:?}", faults(&report)))
            }
        })
    }

    /// Waits until these checks, and no others, are degraded.
    #[track_caller]
    pub(crate) fn expect(&self, expected: &[(&str, Detail)]) -> Arc<Report> {
        self.until(&format!("{expected:?}"), |report| faults(report) == expected)
    }

    /// Waits for `expected`, and asserts that no report for `period` blames the gateway for anything else.
    #[track_caller]
    fn expect_for(&self, period: Duration, expected: &[(&str, Detail)]) -> Arc<Report> {
        let end = self.expect(expected).checked_at.unwrap() + period;
        self.until("time to pass", |report| {
            let found = faults(report);
            let is_starved = found.iter().any(|(_, detail)| *detail == Detail::ProbeStuck);
            assert!(is_starved || found == expected, "{found:?}");
            !is_starved && report.checked_at > Some(end)
        })
    }

    #[track_caller]
    pub(crate) fn expect_steadily(&self, expected: &[(&str, Detail)]) -> Arc<Report> {
        self.expect_for(Duration::from_millis(400), expected)
    }
}

pub(crate) fn look_with(home: &Home, options: &Options) -> Report {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let home = readiness_probes::Home::new(home.path());
    runtime.block_on(readiness_probes::look(&home, options)).report
}

#[track_caller]
fn expect_look(home: &Home, expected: &[(&str, Detail)]) -> Report {
    wait_for_ok(&format!("a look with {expected:?}"), || {
        let report = look_with(home, &options());
        if faults(&report) == expected { Ok(report) } else { Err(format!("{:?}", faults(&report))) }
    })
}

pub(crate) fn edit(home: &Home, file: &str, change: impl FnOnce(&mut Value)) {
    let mut json = home.json(file);
    change(&mut json);
    home.write(file, json.to_string());
}

/// Everything under a folder: mode, owner, time of last write and content.
pub(crate) fn snapshot(folder: &Path) -> BTreeMap<PathBuf, (u32, u32, SystemTime, u64)> {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    use std::os::unix::fs::MetadataExt;
    let about = folder.metadata().unwrap();
    let content = BuildHasherDefault::<DefaultHasher>::new()
        .hash_one(about.is_file().then(|| std::fs::read(folder).unwrap()));
    let own = (folder.to_owned(), (about.mode(), about.uid(), about.modified().unwrap(), content));
    let inside =
        folder.read_dir().into_iter().flatten().flat_map(|it| snapshot(&it.unwrap().path()));
    inside.chain([own]).collect()
}

const DEAD: [(&str, Detail); 2] = [("process", Detail::Died), ("gateway", Detail::NotRunning)];
