//! A gateway with no API, whose event loop a hook really blocks.

use std::time::Instant;

use readiness_tests::real::{Blocked, Blocker, with_hermes};
use readiness_tests::wait_for;

use super::measured;
use crate::prober::{Printed, check, configure, journal};

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn a_blocked_loop_shows_and_is_restarted_when_it_lasts() {
    with_hermes(|lab| {
        let home = lab.home();
        let blocker = Blocker::install(home);
        let old = home.start_gateway().process();
        let sidecar = home.start_sidecar();
        sidecar.wait_for_report("no fault", |it| it["status"] == "ok");

        blocker.block(Blocked::Asleep);
        let blocked = Instant::now();
        sidecar.wait_for_report("the blocked loop", |it| {
            it["readiness"]["checks"]["process"]["detail"] == "event loop blocked"
        });
        measured("from a blocked loop to its report", blocked);
        sidecar.wait_for_status("/health", 503);
        blocker.unblock();
        sidecar.wait_for_status("/readyz", 200);

        blocker.block(Blocked::Asleep);
        let thresholds = "hung_after_seconds = 0\nmissed_checks_before_action = 1";
        configure(lab, thresholds, "[[target]]\ntimeout = 2");
        wait_for("the restart", || {
            lab.prober(&[]).run().stdout.contains("hung (event loop blocked), was restarted")
        });
        old.expect_gone();
    });
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn a_loop_that_does_nothing_is_ended_early_and_one_that_works_is_not() {
    with_hermes(|lab| {
        let home = lab.home();
        let blocker = Blocker::install(home);
        home.append("config.yaml", "gateway: {loop_watchdog: false}\n");
        lab.write_config("[[target]]\ntimeout = 2\nbackup_every = 0");
        let old = home.start_unsupervised_gateway();
        wait_for("all to be well", || lab.prober(&[]).run().code == 0);

        blocker.block(Blocked::Spinning);
        let blocked = Instant::now();
        wait_for("more time than a proof takes", || {
            check(lab, 1).says("hung (event loop blocked)");
            blocked.elapsed().as_secs() > 20
        });
        blocker.unblock();
        wait_for("all to be well", || lab.prober(&[]).run().code == 0);
        assert_eq!(home.gateway(), Some(old));

        blocker.block(Blocked::Asleep);
        let blocked = Instant::now();
        wait_for("the restart", || lab.prober(&[]).run().stdout.contains("was restarted"));
        measured("from a silent loop to a healthy successor", blocked);
        // Only a proved hang is ended with no request.
        assert!(!old.is_alive() && !journal(lab).contains("--replace"), "{}", journal(lab));
    });
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn an_exit_that_its_own_watchdog_forces_is_a_crash() {
    with_hermes(|lab| {
        let home = lab.home();
        let blocker = Blocker::install(home);
        let watchdog = "loop_watchdog_probe_interval_s: 1, loop_watchdog_probe_timeout_s: 2";
        home.append("config.yaml", &format!("gateway: {{{watchdog}}}\n"));
        configure(lab, "recheck_interval_seconds = 0.5", "");
        let why = "Why it died: its own watchdog ended it, since its event loop was blocked";
        let die = || {
            let gateway = home.gateway().unwrap();
            blocker.block(Blocked::Asleep);
            wait_for("the watchdog", || !gateway.is_alive());
            blocker.unblock();
            assert_eq!(home.json("state/gateway.lifecycle.json")["exit_code"], 75);
        };
        home.start_gateway();
        check(lab, 0);
        die();
        check(lab, 0).says("was dead, was restarted").says(why);

        // As under a supervisor, the successor takes the lifecycle file over before the prober looks.
        die();
        home.start_gateway();
        check(lab, 0);
        let incident = &crate::prober::incidents::incidents(lab)[0];
        assert_eq!(crate::prober::incidents::incidents(lab).len(), 2);
        assert!(why.ends_with(incident["cause_of_death"].as_str().unwrap()), "{incident}");
    });
}

/// The gateway takes the request for a stop, and then gets no further with it.
const STALLED_SHUTDOWN: &str = "
import logging, time
class Stall(logging.Handler):
    def emit(self, record):
        if record.getMessage().startswith('Stopping gateway'): time.sleep(9999)
async def handle(event, context): logging.getLogger('gateway.run').addHandler(Stall())
";

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn a_stop_that_the_state_file_does_not_show_is_not_undone() {
    with_hermes(|lab| {
        let home = lab.home();
        Blocker::install_hook(home, STALLED_SHUTDOWN);
        configure(lab, "recheck_interval_seconds = 0.1", "");
        let wait_until_well = || wait_for("all to be well", || lab.prober(&[]).run().code == 0);
        let gateway = home.start_gateway().process();
        wait_for("the end of its start", || {
            home.read("logs/gateway.log").contains("Press Ctrl+C to stop")
        });
        wait_until_well();
        let stop = home.hermes(&["gateway", "stop"]).start();
        wait_for("the gateway to take the request", || {
            home.read("logs/gateway.log").contains("as a planned gateway stop")
        });
        gateway.kill();
        stop.wait();
        assert_ne!(home.json("gateway_state.json")["gateway_state"], "stopped");
        // With its lock deleted and no exit recorded, it is out of sight until its heartbeat is old.
        wait_for("a run that can tell", || {
            let run = lab.prober(&[]).run();
            assert_eq!(home.starts(), 1, "{}", run.stdout);
            run.stdout.contains("stopped on purpose")
        });
        check(lab, 0).is_silent();
        assert_eq!(home.gateway(), None);

        // A start that was still finishing leaves this after an orderly exit.
        Blocker::install_hook(home, "async def handle(event, context): pass\n");
        let stopped = home.start_gateway().process();
        wait_until_well();
        let running = home.read("gateway_state.json");
        home.hermes(&["gateway", "stop"]).run().expect_code(0);
        wait_for("its exit", || !stopped.is_alive());
        home.write("gateway_state.json", running);
        check(lab, 0).says("stopped on purpose");

        // The watchdog that ends a shutdown leaves this.
        let mut state = home.json("gateway_state.json");
        (state["gateway_state"], state["exit_reason"]) =
            ("degraded".into(), "shutdown_watchdog".into());
        home.write("gateway_state.json", state.to_string());
        let report = lab.server(&["check", "--json"]).run().json();
        assert_eq!(report["readiness"]["checks"]["process"]["state"], "stopped", "{report}");

        // Neither stop covers a later process.
        let next = home.start_gateway().process();
        wait_until_well();
        next.kill();
        check(lab, 0).says("was restarted");
    });
}
