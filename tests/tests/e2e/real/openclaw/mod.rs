//! Both programs against OpenClaw itself. `tests/real-world` runs the main job, the mutations and the
//! snapshots, and `tests/openclaw` the trials too.

mod main_job;
mod mutations;
mod snapshots;
mod trials;

use readiness_tests::real::Lab;
use readiness_tests::{Sidecar, wait_for_ok};
use serde_json::Value;

const AGENT_DATABASE: &str = "agents/main/agent/openclaw-agent.sqlite";
const SHARED_DATABASE: &str = "state/openclaw.sqlite";
const BRISK: &str =
    "recheck_interval_seconds = 1\nhung_after_seconds = 0\nmax_restarts_per_hour = 9";
/// Under these, any finding that can lead to a restart does so at once.
const EAGER: &str =
    "hung_after_seconds = 0\ndegraded_after_seconds = 0\ndegraded_restart_after_seconds = 0
    missed_checks_before_action = 1\nbusy_wait_seconds = 0\nmax_restarts_per_hour = 99";

fn check_of(sidecar: &Sidecar, name: &str) -> Value {
    sidecar.report()["readiness"]["checks"][name].take()
}

#[track_caller]
fn expect_detail(sidecar: &Sidecar, name: &str, detail: &str) {
    sidecar
        .wait_for_report(detail, |report| report["readiness"]["checks"][name]["detail"] == detail);
}

#[track_caller]
fn expect_well(sidecar: &Sidecar) -> Value {
    sidecar.wait_for_report("all to be well", |report| {
        report["status"] == "ok" && report["platforms"]["telegram"]["state"] == "connected"
    })
}

/// Runs the prober as cron would, until it prints `text`.
#[track_caller]
fn until_it_says(lab: &Lab, args: &[&str], text: &str) -> String {
    wait_for_ok(text, || {
        let printed = lab.prober(args).under_cron().run().stdout;
        if printed.contains(text) { Ok(printed) } else { Err(printed) }
    })
}
