//! The promises of the harness for real programs.

use std::fs;

use readiness_tests::real::{Mode, isolated, with_hermes};
use readiness_tests::{Process, Sandbox, wait_for};

#[test]
#[ignore = "needs namespaces: run tests/real-world"]
fn an_isolated_test_has_no_route_out_and_an_init_that_reaps() {
    isolated(|| {
        let routes = fs::read_to_string("/proc/net/route").unwrap();
        assert_eq!(routes.lines().skip(1).count(), 0, "{routes}");
        let orphan = Sandbox::new().command("sh").args(&["-c", "sleep 600 & echo $!"]).run().stdout;
        let orphan = orphan.trim().parse().unwrap();
        Process::with_pid(orphan).unwrap().kill();
        wait_for("the orphan to be reaped", || Process::with_pid(orphan).is_none());
    });
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn a_model_that_rejects_the_key_fails_a_turn() {
    with_hermes(|lab| {
        let webhook = lab.enable_webhook(lab.home());
        lab.home().start_gateway();
        lab.model.set(Mode::Reject(401));
        webhook.start_turn();
        let is_rejection = |line: &str| line.contains(" ERROR ") && line.contains("401");
        wait_for("the error to be logged", || {
            lab.home().read("logs/errors.log").lines().any(is_rejection)
        });
    });
}
