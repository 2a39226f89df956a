//! A host that sleeps for a night in the middle of a turn. libfaketime moves the two programs' wall clock on, and
//! the gateway has written nothing newer, as at the moment of waking.

use readiness_tests::real::{Mode, Telegram, with_hermes};
use readiness_tests::{Cmd, wait_for};

use super::faults::jobs;
use crate::prober::{Printed, configure};

const EAGER: &str =
    "hung_after_seconds = 0\ndegraded_after_seconds = 0\nmissed_checks_before_action = 1";

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn a_host_that_wakes_is_neither_paged_nor_restarted() {
    with_hermes(|lab| {
        let (home, clock) = (lab.home(), lab.write("clock", "+0"));
        let on_laptop = |command: Cmd| {
            (command.env("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1"))
                .env("FAKETIME_TIMESTAMP_FILE", &clock)
                .env("FAKETIME_NO_CACHE", "1")
                .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
                .env("NO_FAKE_STAT", "1")
        };
        // A prober with a state folder of its own has another secret than the sidecar, and so looks for itself.
        let alone = |name: &str, arguments: &[&str]| {
            on_laptop(lab.prober(arguments).arg("--state-dir").arg(lab.path(name))).run()
        };
        configure(lab, EAGER, "[[target]]\nbackup_every = 0");
        jobs::create(home, "hourly", "true\n", "local");
        let telegram = Telegram::start(home);
        home.start_gateway();
        let sidecar = home.start_sidecar_with(on_laptop);
        lab.model.set(Mode::Hold);
        telegram.write(2, "This one is in hand.");
        let before = sidecar.wait_for_report("the turn to be in hand", |report| {
            report["status"] == "ok" && report["readiness"]["checks"]["turns"]["waiting"] == 1
        });
        wait_for("a quiet run", || alone("cron", &[]).stdout.is_empty());
        on_laptop(lab.prober(&[])).run().expect_code(0);

        lab.write("clock", "+8h");
        let time = |report: &serde_json::Value| -> jiff::Timestamp {
            report["checked_at"].as_str().unwrap().parse().unwrap()
        };
        let after = sidecar.wait_for_report("the morning", |report| {
            time(report).duration_since(time(&before)).as_hours() >= 8
        });
        let checks = &after["readiness"]["checks"];
        assert!(after["status"] == "ok" && checks["turns"]["waiting"] == 1, "{after}");
        for _ in 0..3 {
            on_laptop(lab.prober(&[])).run().expect_code(0).is_silent();
            alone("cron", &[]).expect_code(0).is_silent();
        }
        assert_eq!(home.starts(), 1);

        // To one that never saw the evening, the same records show eight hours without work.
        alone("new", &["--dry-run"]).says("turn stuck").says("overdue");
    });
}
