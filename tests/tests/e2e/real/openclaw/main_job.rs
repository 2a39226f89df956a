//! The main job from end to end, on a machine that has both gateways.

use std::fs;

use readiness_tests::real::{OPENCLAW_TOKEN, with_openclaw};
use readiness_tests::{Process, wait_for};

use super::{BRISK, check_of, expect_detail, expect_well, until_it_says};
use crate::prober::origin::Memory;
use crate::prober::{Printed, check, configure, journal, run};

#[test]
#[ignore = "needs OpenClaw: run tests/real-world"]
fn a_gateway_is_found_seen_recovered_and_left_stopped() {
    with_openclaw(|lab, claw| {
        let sidecar = claw.start_sidecar(&[]);
        let hermes = lab.home().start_gateway();
        let first = claw.start_gateway();
        expect_well(&sidecar);
        claw.telegram.ask(9, "Hello", "Done");
        wait_for("the turn to be counted", || check_of(&sidecar, "turns")["answered"] == 1);
        let report = sidecar.report();
        assert_eq!(report["platform"], "openclaw");
        assert_eq!(report["pid"], first.pid);
        assert!(report["version"].as_str().unwrap().starts_with("20"), "{report}");
        assert_eq!(check_of(&sidecar, "scheduler")["detail"], "not reported");
        for route in ["/health", "/health/detailed", "/health/history", "/metrics"] {
            let body = sidecar.get(route).body;
            for private in [OPENCLAW_TOKEN, "made-up", "test-model", ".openclaw", "Hello"] {
                assert!(!body.contains(private), "{private} in {body}");
            }
        }

        run(lab, &["init"], 0).says(".hermes as hermes").says(".openclaw as openclaw");
        let config = fs::read_to_string(lab.path(".config/readiness/prober.toml")).unwrap();
        let urls: Vec<_> = config.lines().filter(|line| line.starts_with("url =")).collect();
        assert!(urls.len() == 2 && urls[0] != urls[1], "{config}");
        lab.prober(&[]).under_cron().run();
        until_it_says(lab, &["doctor"], "ok    openclaw sidecar");
        run(lab, &["doctor"], 0)
            .says("ok    hermes sidecar")
            .says("openclaw version")
            .says("ok    openclaw program")
            .says("openclaw access: anyone may talk to it on telegram")
            .says("OpenClaw 20");
        hermes.kill();

        configure(lab, BRISK, "[[target]]\nkind = 'openclaw'");
        check(lab, 0);
        run(lab, &["restart"], 0).says("back online");
        assert_eq!(claw.gateway(), Some(first), "the restart stays within the process");
        // While that command lasts, the prober leaves a dead gateway to it.
        let log = journal(lab);
        let (_, after) = log.split_once("gateway restart as process ").unwrap();
        let command = Process::with_pid(after.lines().next().unwrap().parse().unwrap());
        wait_for("`gateway restart` to end", || !command.is_some_and(Process::is_alive));
        let instance = |report: &serde_json::Value| {
            report["readiness"]["checks"]["process"]["instance"].clone()
        };
        assert_ne!(instance(&expect_well(&sidecar)), instance(&report));

        claw.configure(|config| config["no_such_key"] = 1.into());
        expect_detail(&sidecar, "config", "invalid config");
        first.kill();
        sidecar.wait_for_status("/health", 503);
        check(lab, 2).says("invalid config");
        assert_eq!(claw.gateway(), None);
        run(lab, &["restore"], 0);
        until_it_says(lab, &[], "back online");
        expect_well(&sidecar);

        let hung = claw.gateway().unwrap();
        hung.freeze();
        until_it_says(lab, &[], "back online");
        hung.expect_gone();

        claw.gateway().unwrap().kill();
        check(lab, 0).says("was dead").says("back online");

        let old = claw.gateway();
        run(lab, &["maintain", "--", "true"], 0).says("as before").says("Nothing differs");
        assert_ne!(claw.gateway(), old, "only a new process loads new code");
        claw.configure(|config| config["channels"]["telegram"]["groupPolicy"] = "open".into());
        until_it_says(lab, &[], "anyone may now talk to it on telegram, in groups");
        run(lab, &["accept"], 0);

        let stopped = claw.gateway().unwrap();
        claw.command(&["gateway", "stop", "--force"]).run().expect_code(0);
        wait_for("the gateway to exit", || !stopped.is_alive());
        expect_detail(&sidecar, "process", "stopped on purpose");
        check(lab, 0).says("stopped on purpose");
        check(lab, 0).is_silent();
        assert_eq!(claw.gateway(), None);
    });
}

#[test]
#[ignore = "needs OpenClaw: run tests/real-world"]
fn a_gateway_that_needs_its_flags_and_its_shells_token_gets_them_again() {
    with_openclaw(|lab, claw| {
        let (mut port, _memory) = (String::new(), Memory::of(lab));
        claw.configure(|config| {
            let gateway = config["gateway"].as_object_mut().unwrap();
            port = gateway.remove("port").unwrap().to_string();
            gateway.remove("mode");
            config["channels"]["telegram"]["botToken"] = "${OF_THE_BOT}".into();
        });
        let by_hand = claw.command(&["gateway", "run", "--port", &port, "--allow-unconfigured"]);
        claw.start_with(by_hand.env("OF_THE_BOT", "1:made-up-for-a-test"));
        configure(lab, BRISK, "[[target]]\nkind = 'openclaw'");
        until_it_says(lab, &["status"], "openclaw: up");
        lab.prober(&[]).under_cron().run();

        claw.gateway().unwrap().kill();
        lab.prober(&[]).under_cron().run().says("back online");
        assert!(journal(lab).contains(&format!("gateway run --port {port} --allow-unconfigured")));
        claw.telegram.ask(9, "Hello", "Done");
    });
}

#[test]
#[ignore = "needs OpenClaw: run tests/real-world"]
fn flags_come_back_from_its_records_and_an_open_port_only_with_a_token() {
    with_openclaw(|lab, claw| {
        let _memory = Memory::of(lab);
        claw.configure(|config| drop(config["gateway"].as_object_mut().unwrap().remove("auth")));
        let flags = ["--verbose", "--bind", "lan", "--token", OPENCLAW_TOKEN];
        claw.start_with(claw.command(&["gateway", "run"]).args(&flags));
        configure(lab, BRISK, "[[target]]\nkind = 'openclaw'");
        until_it_says(lab, &["status"], "openclaw: up");
        lab.prober(&[]).under_cron().run();
        claw.telegram.ask(9, "Hello", "Done");
        until_it_says(lab, &["doctor"], "only its command line has OPENCLAW_GATEWAY_TOKEN");

        claw.gateway().unwrap().kill();
        until_it_says(lab, &[], "it was started without OPENCLAW_GATEWAY_TOKEN");
        assert!(journal(lab).contains("gateway run --verbose as process"), "{}", journal(lab));

        // This gateway has had no turn.
        claw.write(".env", &format!("OPENCLAW_GATEWAY_TOKEN={OPENCLAW_TOKEN}\n"));
        run(lab, &["restart"], 0).says("back online");
        assert!(journal(lab).contains("gateway run --verbose --bind lan as"), "{}", journal(lab));
        assert_eq!(claw.says("/readyz"), "200");
    });
}
