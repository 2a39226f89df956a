//! The main job from end to end, by what every version of Hermes has. `tests/versions` runs it on each.

use readiness_tests::http::{Response, Server};
use readiness_tests::real::{Lab, with_hermes};
use readiness_tests::{Signal, binary, wait_for};

use crate::prober::{Printed, check, configure, kill_gateway, run};

const BRISK: &str =
    "recheck_interval_seconds = 1\nhung_after_seconds = 0\nmax_restarts_per_hour = 9";

/// GitHub's workflow runs this script on each system.
#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn the_script_for_every_system_passes() {
    with_hermes(|lab| {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/main-job.py");
        let python = lab.command("/usr/bin/python3").args(&[script, "--disposable"]);
        let (prober, hermes) = (binary("prober"), lab.bin().join("hermes"));
        python.arg(prober.parent().unwrap()).arg(hermes).run().expect_code(0).says("has passed");
    });
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn a_gateway_is_seen_recovered_and_left_stopped() {
    with_hermes(|lab| {
        println!("{}", lab.home().hermes(&["--version"]).run().stdout.lines().next().unwrap());
        let (home, pages) = (lab.home(), Server::start(|_| Response::new(200)));
        configure(
            lab,
            BRISK,
            &format!("[[channel]]\nkind = 'webhook'\nurl = '{}'", pages.url("/")),
        );
        home.start_gateway();
        let sidecar = home.start_sidecar();
        wait_for("a report with no fault", || sidecar.report()["status"] == "ok");
        check(lab, 0).is_silent();

        kill_gateway(home);
        sidecar.wait_for_status("/health", 503);
        check(lab, 0).says("was dead").says("back online");
        sidecar.wait_for_status("/readyz", 200);
        assert!(
            pages.requests().iter().any(|page| page.json().to_string().contains("back online"))
        );
        assert!(crate::snapshots::folder(lab).join("last-good/config.yaml").exists());

        let hung = home.gateway().unwrap();
        hung.freeze();
        until_it_says(lab, "back online");
        hung.expect_gone();

        let terminated = home.gateway().unwrap();
        terminated.signal(Signal::TERM);
        wait_for("the gateway to exit", || !terminated.is_alive());
        check(lab, 0).says("back online");

        let stopped = home.gateway().unwrap();
        home.hermes(&["gateway", "stop"]).run().expect_code(0);
        wait_for("the gateway to exit", || !stopped.is_alive());
        check(lab, 0).says("stopped on purpose");
        run(lab, &["start"], 0);
        sidecar.wait_for_status("/readyz", 200);

        run(lab, &["stop"], 0).says("stopped on purpose");
        let process = || sidecar.report()["readiness"]["checks"]["process"].take();
        wait_for("the sidecar to see the stop", || process()["state"] == "stopped");
        check(lab, 0).is_silent();
        assert_eq!(home.gateway(), None);
    });
}

fn until_it_says(lab: &Lab, text: &str) {
    wait_for(text, || lab.prober(&[]).run().stdout.contains(text));
}
