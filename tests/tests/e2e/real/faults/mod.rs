//! Each fault of docs/benchmarks.md, put into the real gateway. The table there is what these tests expect.

mod abilities;
mod gateway;
pub(super) mod jobs;
mod mutations;
mod no_alarm;
mod profiles;
mod resources;
mod storage;
mod table;
mod turns;
mod usage;

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::time::Duration;

use readiness_tests::http::Request;
use readiness_tests::real::Lab;
use readiness_tests::{API_KEY, Home, Sidecar, wait_for_ok};

use super::fault_table::{self, Row};
use super::stopwatch::{self, Subject};

const PAGE: &str = include_str!("../../../../../docs/benchmarks.md");

fn rows() -> impl Iterator<Item = Row> {
    fault_table::rows(crate::manual::section(PAGE, "Faults")).into_iter()
}

#[test]
fn every_fault_in_the_manual_is_injected() {
    let documented: BTreeSet<_> = rows().map(|row| row.fault).collect();
    let injected: BTreeSet<_> = table::FAULTS.iter().copied().collect();
    let unmatched: Vec<_> = documented.symmetric_difference(&injected).collect();
    assert!(unmatched.is_empty(), "in only one of the manual and table.rs: {unmatched:?}");
}

/// Set this to give every gateway its API, and so to check the column that has Hermes's own word.
const WITH_API: &str = "READINESS_HERMES_API";

/// A home and its sidecar.
struct Trial {
    home: Home,
    sidecar: Sidecar,
}

impl Trial {
    /// On a volume of its own, so that no verdict depends on this machine's disk.
    fn new(lab: &Lab, name: &str) -> Self {
        stopwatch::wait_for_turn();
        fs::create_dir(lab.path(name)).unwrap();
        let mount = lab.command("mount").args(&["-t", "tmpfs", "-o", "size=400m", "tmpfs"]);
        mount.arg(lab.path(name)).run().expect_code(0);
        let home = lab.add_home(&format!("{name}/home"));
        if std::env::var_os(WITH_API).is_some() {
            home.enable_api();
        }
        let trial = Self { sidecar: home.start_sidecar(), home };
        trial.arm_stopwatch();
        trial
    }

    fn arm_stopwatch(&self) {
        let (home, has_api) = (self.home.path(), self.has_api());
        stopwatch::arm(&Subject {
            kind: "hermes",
            home,
            volume: home.parent().unwrap(),
            database: "state.db",
            sidecar: &self.sidecar,
            own_route: has_api.then(|| self.home.api_url("/health")),
        });
    }

    fn has_api(&self) -> bool {
        self.home.read(".env").contains("API_SERVER_KEY")
    }

    /// Runs the prober, with no waits, until it pages with all these words. It must restart nothing.
    #[track_caller]
    fn expect_page(&self, lab: &Lab, words: &[&str]) {
        let (home, url, starts) = (self.home.path(), self.home.sidecar_url(), self.home.starts());
        lab.write_config(&format!(
            "[thresholds]\nhung_after_seconds = 0\ndegraded_after_seconds = 0\nresolve_after_seconds = 0\nerror_burst_threshold = 1000\n\
             [[target]]\nhome = {home:?}\nurl = {url:?}\nbackup_every = 0\n"
        ));
        let mut said = String::new();
        wait_for_ok("a page", || {
            said += &lab.prober(&[]).run().stdout;
            let is_page = |line: &str| words.iter().all(|it| line.contains(it));
            said.lines().any(is_page).then_some(()).ok_or_else(|| format!("{words:?} in {said}"))
        });
        lab.prober(&[]).run();
        assert_eq!(self.home.starts(), starts);
    }

    /// Waits until both programs say what the table says of a fault that was just injected.
    #[track_caller]
    fn confirm(&self, fault: &str) {
        let row = rows().find(|row| row.fault == fault).expect(fault);
        row.expect_of(&self.sidecar);
        if self.has_api() {
            row.expect_own_words(|| [self.hermes_says()]);
        }
        table::record_confirmed(row.fault);
    }

    fn hermes_says(&self) -> String {
        let request = Request::get(&self.home.api_url("/health/detailed")).bearer(API_KEY);
        match request.try_send(Duration::from_secs(3)) {
            Ok(response) => response.json()["status"].as_str().unwrap().to_owned(),
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => "refused".to_owned(),
            Err(_) => "no answer".to_owned(),
        }
    }

    /// Takes the API from a home that [`WITH_API`] gave one.
    fn without_api(self) -> Self {
        let env = self.home.read(".env");
        let kept = env.split_inclusive('\n').filter(|line| !line.starts_with("API_SERVER_"));
        self.home.write(".env", kept.collect::<String>());
        self.arm_stopwatch();
        self
    }

    /// Waits until the sidecar finds nothing wrong.
    #[track_caller]
    fn expect_well(&self) {
        expect_well(&self.sidecar);
        self.arm_stopwatch();
    }
}

#[track_caller]
fn expect_well(sidecar: &Sidecar) {
    wait_for_ok("all to be well", || {
        let report = sidecar.report();
        if report["status"] == "ok" { Ok(()) } else { Err(report) }
    });
    sidecar.wait_for_status("/readyz", 200);
}
