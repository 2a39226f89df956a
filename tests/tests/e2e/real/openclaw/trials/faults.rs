//! Each fault of docs/openclaw.md, put into the real gateway. The table there is what these tests expect.

use std::cell::RefCell;
use std::fs::{self, File};
use std::time::Instant;

use readiness_tests::real::{Lab, Mode, OpenClaw, Sending, with_openclaw};
use readiness_tests::{Sidecar, Signal, binary, http, wait_for, wait_for_ok};
use rustix::fs::{FallocateFlags, fallocate, statvfs};
use serde_json::json;

use super::super::{check_of, expect_well};
use super::{AGENT_DATABASE, SHARED_DATABASE, overwrite};
use crate::real::measured;

const PAGE: &str = include_str!("../../../../../../docs/openclaw.md");
/// The parts of the table, each of which one test must confirm whole.
const PARTS: [&str; 4] = ["Config", "Storage", "Work", "Process"];

/// The rows below a heading in the section on faults.
fn rows(part: &str) -> Vec<[&'static str; 7]> {
    let section = crate::manual::section(PAGE, "Faults");
    let table = section.split("\n### ").find(|it| it.starts_with(part)).expect(part);
    let cells =
        |row: &'static str| row.trim_matches('|').split('|').map(|it| it.trim_matches([' ', '*']));
    table.lines().filter_map(|row| cells(row).collect::<Vec<_>>().try_into().ok()).skip(2).collect()
}

#[test]
fn every_fault_in_the_manual_is_in_a_part_that_is_tested() {
    let in_parts: usize = PARTS.iter().map(|part| rows(part).len()).sum();
    let lines = crate::manual::section(PAGE, "Faults").lines();
    assert_eq!(lines.filter(|line| line.starts_with('|')).count(), in_parts + 2 * PARTS.len());
    assert!(in_parts >= 15);
}

struct Trial<'a> {
    claw: &'a OpenClaw<'a>,
    sidecar: Sidecar,
    unconfirmed: RefCell<Vec<[&'static str; 7]>>,
}

fn run(part: &str, scenario: impl FnOnce(&Lab, &Trial<'_>)) {
    with_openclaw(|lab, claw| {
        let sidecar = claw.start_sidecar(&["--unanswered-after", "20s"]);
        let trial = Trial { claw, sidecar, unconfirmed: rows(part).into() };
        scenario(lab, &trial);
        assert_eq!(trial.unconfirmed.take(), [[""; 7]; 0], "never injected");
    });
}

impl Trial<'_> {
    /// Waits until both programs say what the table says of a fault that was just injected.
    #[track_caller]
    fn confirm(&self, fault: &str) {
        let (began, mut rows) = (Instant::now(), self.unconfirmed.borrow_mut());
        let place = rows.iter().position(|row| row[0] == fault).expect(fault);
        let [_, healthz, readyz, check, ours @ ..] = rows.remove(place);
        wait_for_ok(fault, || {
            let checks = &self.sidecar.report()["readiness"]["checks"];
            let status = |route| http::get(&self.sidecar.url(route)).status.to_string();
            let detail = checks[check]["detail"].as_str().unwrap_or("").to_owned();
            let said = [detail, status("/health"), status("/readyz")];
            if said == ours { Ok(()) } else { Err(format!("{said:?} in {checks}")) }
        });
        measured(&format!("to see: {fault}"), began);
        wait_for_ok(&format!("OpenClaw's word on: {fault}"), || {
            let said = ["/healthz", "/readyz"].map(|route| self.claw.says(route));
            if said == [healthz, readyz] { Ok(()) } else { Err(format!("{said:?}")) }
        });
    }

    #[track_caller]
    fn expect_well(&self) {
        expect_well(&self.sidecar);
    }
}

#[test]
#[ignore = "needs OpenClaw: run tests/openclaw"]
fn configs_that_it_would_refuse() {
    run(PARTS[0], |lab, trial| {
        let claw = trial.claw;
        claw.start_gateway();
        let edits: [(&str, &dyn Fn()); 8] = [
            ("syntax error", &|| claw.write("openclaw.json", "{gateway: {mode: 'local'}")),
            ("a list at the top", &|| claw.write("openclaw.json", "[1]")),
            ("a key that is not in the schema", &|| {
                claw.configure(|it| it["no_such_key"] = 1.into())
            }),
            ("a value of the wrong type", &|| {
                claw.configure(|it| it["update"]["checkOnStart"] = "x".into())
            }),
            ("an included file is missing", &|| {
                claw.configure(|it| it["cron"] = json!({"$include": "x"}))
            }),
            ("file deleted", &|| fs::remove_file(claw.home.join("openclaw.json")).unwrap()),
            ("no model", &|| claw.configure(|it| it["agents"]["defaults"]["model"] = json!({}))),
            ("gateway.mode removed", &|| {
                claw.configure(|it| drop(it["gateway"].as_object_mut().unwrap().remove("mode")));
            }),
        ];
        for (fault, edit) in edits {
            trial.expect_well();
            edit();
            trial.confirm(fault);
            if fault == "gateway.mode removed" {
                // The running gateway goes on to record it as good, which must not clear the fault.
                let database = rusqlite::Connection::open(claw.home.join(SHARED_DATABASE)).unwrap();
                let sql = "SELECT last_known_good_json ->> 'gatewayMode' IS NULL FROM config_health_entries";
                wait_for("its record", || database.query_row(sql, [], |it| it.get(0)) == Ok(true));
                let report =
                    lab.server(&["check", "--json"]).arg("--home").arg(&claw.home).run().json();
                assert_eq!(report["readiness"]["checks"]["config"]["detail"], "invalid config");
            }
            claw.configure(|_| {});
        }
        trial.expect_well();
    });
}

#[test]
#[ignore = "needs OpenClaw: run tests/openclaw"]
fn damage_to_the_stores_and_the_disk() {
    run(PARTS[1], |lab, trial| {
        let claw = trial.claw;
        claw.start_gateway();
        claw.telegram.ask(9, "Hello", "Done");
        trial.expect_well();

        let free = || statvfs(&claw.home).map(|it| it.f_bavail * it.f_frsize).unwrap();
        let filler = File::create(claw.home.join("filler")).unwrap();
        for (fault, left) in [("disk 92% full", 32 << 20), ("10 MiB left on the disk", 10 << 20)] {
            fallocate(&filler, FallocateFlags::empty(), 0, free() - left).unwrap();
            trial.confirm(fault);
            filler.set_len(0).unwrap();
            trial.expect_well();
        }

        let [agent, shared] = [AGENT_DATABASE, SHARED_DATABASE].map(|it| claw.home.join(it));
        let holder = lab.command(binary("hold-database")).arg(&agent);
        let holder = holder.arg("PRAGMA busy_timeout = 60000; BEGIN IMMEDIATE").start();
        trial.confirm("an agent's write lock never released");
        holder.kill();
        trial.expect_well();

        for (fault, path) in [
            ("an agent's database header overwritten", &agent),
            ("shared database header overwritten", &shared),
        ] {
            let header = overwrite(path, [0xA5; 16]);
            trial.confirm(fault);
            overwrite(path, header);
            trial.expect_well();
        }

        fs::remove_file(&agent).unwrap();
        trial.confirm("an agent's database deleted");
    });
}

#[test]
#[ignore = "needs OpenClaw: run tests/openclaw"]
fn work_that_does_not_get_done() {
    run(PARTS[2], |lab, trial| {
        let (claw, telegram) = (trial.claw, &trial.claw.telegram);
        let count = |check, field| check_of(&trial.sidecar, check)[field].as_u64();
        claw.start_gateway();
        trial.expect_well();

        lab.model.set(Mode::Hold);
        telegram.write(9, "Are you there?");
        trial.confirm("model never answers");
        lab.model.set(Mode::Answer);
        trial.expect_well();

        let job = [
            "cron",
            "add",
            "--name",
            "digest",
            "--every",
            "5s",
            "--command",
            "exit 3",
            "--no-deliver",
        ];
        let id = claw.command(&job).run().expect_code(0).json()["id"].take();
        trial.confirm("scheduled job fails");
        claw.command(&["cron", "disable", id.as_str().unwrap()]).run().expect_code(0);
        trial.expect_well();

        telegram.set(Sending::Refuse(403, "Forbidden: bot was kicked"));
        for failed in 1..=2 {
            telegram.write(9, "Hello?");
            wait_for("a reply to fail", || count("deliveries", "failed") >= Some(failed));
        }
        trial.confirm("Telegram refuses every reply");
        telegram.set(Sending::Accept);
        wait_for("a later turn to clear that", || {
            telegram.ask(9, "And now?", "Done");
            check_of(&trial.sidecar, "deliveries")["status"] == "ok"
        });

        lab.model.set(Mode::Reject(401));
        for failed in 1..=2 {
            telegram.write(9, "Hello again");
            wait_for("a turn to fail", || count("turns", "failed") >= Some(failed));
        }
        trial.confirm("model key rejected");

        telegram.set(Sending::Revoked);
        trial.confirm("Telegram token revoked");
    });
}

#[test]
#[ignore = "needs OpenClaw: run tests/openclaw"]
fn faults_of_the_process() {
    run(PARTS[3], |lab, trial| {
        let claw = trial.claw;
        // This does what a plugin with an endless loop would.
        let hook = lab.write("spin.cjs", "process.on('SIGURG', () => { for (;;); });");
        let command = claw.command(&["gateway", "run"]);
        claw.start_with(command.env("NODE_OPTIONS", format!("--require {}", hook.display())));
        let gateway = claw.gateway().unwrap();
        trial.expect_well();

        gateway.freeze();
        trial.confirm("stopped by SIGSTOP");
        gateway.signal(Signal::CONT);
        trial.expect_well();

        let limit = |files: usize| {
            let limit = lab.command("prlimit").arg(format!("--pid={}", gateway.pid));
            limit.arg(format!("--nofile={files}:")).run().expect_code(0);
        };
        wait_for("its descriptors to be near their limit", || {
            limit(fs::read_dir(format!("/proc/{}/fd", gateway.pid)).unwrap().count() + 5);
            check_of(&trial.sidecar, "resources")["status"] == "degraded"
        });
        trial.confirm("descriptors nearly used up");
        limit(1024);
        trial.expect_well();

        gateway.signal(Signal::URG);
        trial.confirm("event loop blocked");
        gateway.kill();
        trial.confirm("killed");

        let squatter =
            http::Server::start_on(claw.port.address(), |_| http::Response::new(404)).unwrap();
        claw.command(&["gateway", "run"]).start();
        trial.confirm("port taken at start");
        drop(squatter);

        wait_for("OpenClaw to fall back on its safe mode", || {
            claw.gateway().into_iter().for_each(|gateway| gateway.kill());
            claw.start_gateway();
            http::get(&claw.port.url("/readyz")).json()["suppressed"].is_array()
        });
        trial.confirm("channels held back after a crash loop");
    });
}
