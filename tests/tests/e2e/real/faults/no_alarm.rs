//! Arrangements that are odd and healthy.

use std::fs;

use readiness_tests::real::with_hermes;
use readiness_tests::{Sidecar, Signal};

use super::{Trial, expect_well};
use crate::probes::snapshot;

/// Waits for `count` fresh reports, each of which must pass `check`.
fn watch(sidecar: &Sidecar, count: usize, check: impl Fn(&serde_json::Value) -> bool) {
    let mut seen = std::collections::BTreeSet::new();
    sidecar.wait_for_report("fresh reports", |report| {
        assert!(check(report), "{report}");
        seen.insert(report["checked_at"].to_string());
        seen.len() > count
    });
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn a_gateway_in_another_container_seen_through_a_read_only_mount() {
    with_hermes(|lab| {
        let Trial { home, sidecar } = Trial::new(lab, "volume");
        sidecar.kill();
        let view = lab.path("view");
        fs::create_dir(&view).unwrap();
        lab.command("mount")
            .args(&["--bind", "-o", "ro"])
            .arg(home.path())
            .arg(&view)
            .run()
            .expect_code(0);
        let keeper = lab.start_contained_gateway(home.enable_api());
        let sidecar = home.start_sidecar_with(|serve| serve.env("HERMES_HOME", &view));
        expect_well(&sidecar);
        sidecar.wait_for_report("counts from the API", |report| {
            report["readiness"]["checks"]["background_queues"]["active_api_runs"] == 0
        });

        // As `hermes gateway status` does when it is run out here.
        fs::remove_file(home.join("gateway.pid")).unwrap();
        fs::remove_file(home.join("gateway.lock")).unwrap();
        watch(&sidecar, 3, |report| report["status"] == "ok");
        keeper.kill();
        let report = sidecar.wait_for_report("its death", |report| {
            report["readiness"]["checks"]["process"]["state"] == "dead"
        });
        assert_eq!(report["readiness"]["checks"]["state_db"]["status"], "ok");
    });
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn the_home_of_a_live_a_killed_and_a_stopped_gateway_is_left_as_it_was() {
    with_hermes(|lab| {
        let Trial { home, sidecar } = Trial::new(lab, "volume");
        sidecar.kill();
        let assert_untouched = |state: &str| {
            let before = snapshot(home.path());
            let sidecar = home.start_sidecar();
            watch(&sidecar, 3, |report| {
                let checks = &report["readiness"]["checks"];
                checks["process"]["state"] == state
                    && checks["background_queues"]["active_delegations"] == 0
            });
            sidecar.end_with(Signal::TERM);
            assert_eq!(snapshot(home.path()), before);
        };
        let gateway = home.start_gateway();
        // Or its own writes would show.
        gateway.process().freeze();
        assert_untouched("hung");
        gateway.kill();
        assert_untouched("dead");
        home.start_gateway().end_with(Signal::INT);
        // Hermes may leave its WAL, which the last connection to close removes.
        let database = rusqlite::Connection::open(home.join("state.db")).unwrap();
        database.execute_batch("SELECT 1 FROM sessions WHERE 0").unwrap();
        drop(database);
        assert!(!home.join("state.db-wal").exists());
        assert_untouched("stopped");
    });
}
