//! The situations that docs/openclaw.md says raise no alarm.

use std::fs;

use readiness_tests::real::{Mode, Model, Sending, with_openclaw};
use readiness_tests::{Sidecar, Signal, http, wait_for};
use serde_json::json;

use super::super::{BRISK, check_of, expect_detail, expect_well};
use super::AGENT_DATABASE;
use crate::prober::{Printed, check, configure, journal};

fn wait_for_new_looks(sidecar: &Sidecar) {
    for _ in 0..3 {
        let last = sidecar.report()["checked_at"].take();
        sidecar.wait_for_report("another look", |report| report["checked_at"] != last);
    }
}

#[test]
#[ignore = "needs OpenClaw: run tests/openclaw"]
fn a_reply_that_is_on_its_way_has_not_failed() {
    with_openclaw(|lab, claw| {
        let paid = Model::start();
        claw.configure(|config| {
            let mut provider = config["models"]["providers"]["lab"].clone();
            provider["baseUrl"] = paid.url().into();
            config["models"]["providers"]["paid"] = provider;
            config["agents"]["defaults"]["model"]["fallbacks"] = json!(["paid/test-model"]);
        });
        claw.start_gateway();
        let sidecar = claw.start_sidecar(&[]);
        configure(lab, BRISK, "[[target]]\nkind = 'openclaw'");
        claw.telegram.ask(9, "Hello", "Done");
        // The first reply of a fallback model has two parts.
        lab.model.set(Mode::Reject(404));
        claw.telegram.set(Sending::HoldAfter(2));
        claw.telegram.write(9, "Once more");
        let losses = || {
            claw.count(
                AGENT_DATABASE,
                "session_nodes WHERE entry_json LIKE '%pendingDeliveryNotice%'",
            )
        };
        wait_for("OpenClaw to record the reply as lost", || losses() == 1);
        wait_for_new_looks(&sidecar);
        assert_eq!(check_of(&sidecar, "deliveries")["status"], "ok");
        check(lab, 0).is_silent();
        claw.telegram.set(Sending::Accept);
        wait_for("OpenClaw to take that back", || losses() == 0);
    });
}

#[test]
#[ignore = "needs OpenClaw: run tests/openclaw"]
fn a_gateway_that_is_idle_busy_or_restarting_itself_is_well() {
    with_openclaw(|lab, claw| {
        let sidecar = claw.start_sidecar(&["--unanswered-after", "15s"]);
        expect_detail(&sidecar, "process", "no gateway found");
        claw.write(
            "agents.json5",
            "{defaults: {model: 'lab/test-model', heartbeat: {every: '0m'}}}",
        );
        claw.configure(|config| {
            config["agents"] = json!({"$include": "./agents.json5"});
            config["channels"]["irc"] = json!({"enabled": false});
        });
        let gateway = claw.start_gateway();
        assert_eq!(expect_well(&sidecar)["platforms"].as_object().unwrap().len(), 1);
        configure(lab, BRISK, "[[target]]\nkind = 'openclaw'");
        check(lab, 0).is_silent();

        lab.model.set(Mode::Tool("exec", r#"{"command": "sleep 40", "yieldMs": 60000}"#, 1));
        claw.telegram.write(9, "Take your time");
        sidecar.wait_for_report("a turn that outlasts the limit", |report| {
            assert_eq!(report["status"], "ok", "{report}");
            report["readiness"]["checks"]["turns"]["oldest_wait_seconds"].as_u64() > Some(25)
        });
        lab.model.set(Mode::Answer);
        wait_for("its answer", || check_of(&sidecar, "turns")["answered"] == 1);

        let first = check_of(&sidecar, "process")["instance"].take();
        gateway.signal(Signal::USR2);
        wait_for("a restart within the process", || {
            assert_eq!(http::get(&sidecar.url("/health")).status, 200, "{}", sidecar.report());
            let printed = lab.prober(&[]).run().stdout;
            assert!(!printed.contains("dead") && !printed.contains("hung"), "{printed}");
            check_of(&sidecar, "process")["instance"] != first && sidecar.report()["status"] == "ok"
        });
        check(lab, 0).is_silent();

        fs::remove_file(claw.home.join("tmp/openclaw-0/gateway.state.lock")).unwrap();
        check(lab, 0).is_silent();
        assert!(gateway.is_alive() && !journal(lab).contains("running "), "{}", journal(lab));
    });
}

#[test]
#[ignore = "needs OpenClaw: run tests/openclaw"]
fn a_gateway_in_another_pid_namespace_is_seen_and_its_home_is_never_changed() {
    with_openclaw(|lab, claw| {
        let contained = ["--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c"];
        let keeper = claw.start_with(
            lab.command("unshare").args(&contained).arg("openclaw gateway run; exit $?"),
        );
        let sidecar = claw.start_sidecar(&[]);
        claw.telegram.ask(9, "Hello", "Done");
        expect_well(&sidecar);
        sidecar.kill();

        keeper.kill();
        wait_for("the gateway to go", || claw.says("/healthz") == "refused");
        let listing = || {
            // As root, SQLite gives these two files to the owner that they have, which moves their ctime.
            let beside = ["-regex", r".*-\(wal\|shm\)", "-printf", "%p %s %T@ %u %m\n", "-o"];
            let find = lab.command("find").arg(&claw.home).args(&beside);
            let find = find.args(&["-printf", "%p %s %T@ %C@\n"]);
            find.run().expect_code(0).stdout
        };
        let before = listing();
        let sidecar = claw.start_sidecar(&[]);
        expect_detail(&sidecar, "process", "exited unexpectedly");
        assert_eq!(check_of(&sidecar, "state_db")["status"], "ok");
        lab.server(&["check", "--gateway", "openclaw"]).run().expect_code(2);
        assert_eq!(listing(), before);

        // A successor does this before it writes a lock of its own.
        let hold = claw.home.join("tmp/openclaw-0/gateway.state.lock.sqlite");
        let hold = rusqlite::Connection::open(hold).unwrap();
        hold.execute_batch("BEGIN EXCLUSIVE").unwrap();
        wait_for_new_looks(&sidecar);
        assert_eq!(check_of(&sidecar, "process")["detail"], "exited unexpectedly");
    });
}

#[test]
#[ignore = "needs OpenClaw: run tests/openclaw"]
fn the_host_of_a_gateway_with_a_network_of_its_own_sees_when_it_listens() {
    with_openclaw(|lab, claw| {
        let sidecar = claw.start_sidecar(&[]);
        let contained = ["--net", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c"];
        let script = "PATH=$PATH:/usr/sbin ip link set lo up; openclaw gateway run; exit $?";
        let keeper = lab.command("unshare").args(&contained).arg(script).start();
        let port = format!("sport = {}", claw.port.address().port());
        let listens = || {
            let inside =
                lab.command("nsenter").arg(format!("-t{}", keeper.process().pid)).arg("-n");
            !inside.args(&["ss", "-Hltn", &port]).run().expect_code(0).stdout.is_empty()
        };
        sidecar.wait_for_status("/readyz", 200);
        assert!(listens(), "the sidecar was ready before the gateway");
        // One look, too, finds it ready at once.
        let look = lab.server(&["check", "--gateway", "openclaw"]).run();
        assert!(!look.stdout.contains("starting"), "{}", look.stdout);
    });
}
