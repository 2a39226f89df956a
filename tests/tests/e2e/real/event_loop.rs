//! A gateway with no API, whose event loop a hook really blocks.

use std::fs;
use std::time::Instant;

use readiness_tests::real::with_hermes;
use readiness_tests::{Home, wait_for};

use super::measured;
use crate::prober::{Printed, check, configure};

const HOOK: &str = "
import asyncio, os, pathlib, time
home = pathlib.Path(os.environ['HERMES_HOME'])
def obey():
    if (home / 'block').exists():
        (home / 'blocked').touch()
        while (home / 'block').exists(): time.sleep(0.05)
    asyncio.get_running_loop().call_later(0.05, obey)
async def handle(event, context): obey()
";

/// Lets [`block`] act on the gateways that are started from now on.
pub(super) fn install_hook(home: &Home) {
    home.write("hooks/block/HOOK.yaml", "name: block\nevents: ['gateway:startup']\n");
    home.write("hooks/block/handler.py", HOOK);
}

pub(super) fn block(home: &Home) {
    home.write("block", "");
    wait_for("the loop to be blocked", || fs::remove_file(home.join("blocked")).is_ok());
}

pub(super) fn unblock(home: &Home) {
    fs::remove_file(home.join("block")).unwrap();
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn a_blocked_loop_shows_and_is_restarted_when_it_lasts() {
    with_hermes(|lab| {
        let home = lab.home();
        install_hook(home);
        let old = home.start_gateway().process();
        let sidecar = home.start_sidecar();
        sidecar.wait_for_report("no fault", |it| it["status"] == "ok");

        block(home);
        let blocked = Instant::now();
        sidecar.wait_for_report("the blocked loop", |it| {
            it["readiness"]["checks"]["process"]["detail"] == "event loop blocked"
        });
        measured("from a blocked loop to its report", blocked);
        sidecar.wait_for_status("/health", 503);
        unblock(home);
        sidecar.wait_for_status("/readyz", 200);

        block(home);
        // The successor gets a hook that does nothing.
        home.write("hooks/block/handler.py", "async def handle(event, context): pass\n");
        let thresholds = "hung_after_seconds = 0\nmissed_checks_before_action = 1";
        configure(lab, thresholds, "[[target]]\ntimeout = 2");
        wait_for("the restart", || {
            lab.prober(&[]).run().stdout.contains("hung (event loop blocked), was restarted")
        });
        assert!(!old.is_alive());
    });
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn an_exit_that_its_own_watchdog_forces_is_a_crash() {
    with_hermes(|lab| {
        let home = lab.home();
        install_hook(home);
        let watchdog = "loop_watchdog_probe_interval_s: 1, loop_watchdog_probe_timeout_s: 2";
        home.append("config.yaml", &format!("gateway: {{{watchdog}}}\n"));
        configure(lab, "recheck_interval_seconds = 0.5", "");
        let why = "Why it died: its own watchdog ended it, since its event loop was blocked";
        let die = || {
            let gateway = home.gateway().unwrap();
            block(home);
            wait_for("the watchdog", || !gateway.is_alive());
            unblock(home);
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
