//! Each fault of docs/openclaw.md, put into the real gateway. The table there is what these tests expect.

use std::cell::RefCell;
use std::fs::{self, File};

use readiness_tests::real::{Lab, OpenClaw, Sending, with_openclaw};
use readiness_tests::{Sidecar, Signal, binary, http, wait_for};
use rustix::fs::{FallocateFlags, fallocate, statvfs};
use serde_json::{Value, json};

use super::super::{BRISK, check_of, expect_well, until_it_says};
use super::{AGENT_DATABASE, SHARED_DATABASE, overwrite};
use crate::prober::{self, Printed, check, configure};
use crate::real::fault_table::{self, Row};
use crate::real::stopwatch::{self, Subject, fault_begins, unless_timed};

const PAGE: &str = include_str!("../../../../../../docs/openclaw.md");
/// The parts of the table, each of which one test must confirm whole.
const PARTS: [&str; 9] = [
    "Config",
    "A config outside the home",
    "Storage",
    "Turns",
    "Rate limits",
    "Usage",
    "Work",
    "Lost abilities",
    "Process",
];

/// The rows below a heading in the section on faults.
fn rows(part: &str) -> Vec<Row> {
    let section = crate::manual::section(PAGE, "Faults");
    fault_table::rows(section.split("\n### ").find(|it| it.starts_with(part)).expect(part))
}

#[test]
fn every_fault_in_the_manual_is_in_a_part_that_is_tested() {
    let in_parts: usize = PARTS.iter().map(|part| rows(part).len()).sum();
    let lines = crate::manual::section(PAGE, "Faults").lines();
    assert_eq!(lines.filter(|line| line.starts_with('|')).count(), in_parts + 2 * PARTS.len());
    assert!(in_parts >= 15);
}

pub(super) struct Trial<'a> {
    pub(super) claw: &'a OpenClaw<'a>,
    pub(super) sidecar: Sidecar,
    unconfirmed: RefCell<Vec<Row>>,
}

pub(super) fn run(part: &str, scenario: impl FnOnce(&Lab, &Trial<'_>)) {
    with_openclaw(|lab, claw| run_on(lab, claw, part, scenario));
}

fn run_on(lab: &Lab, claw: &OpenClaw<'_>, part: &str, scenario: impl FnOnce(&Lab, &Trial<'_>)) {
    stopwatch::wait_for_turn();
    let sidecar = claw.start_sidecar(unless_timed(&["--unanswered-after", "20s"], &[]));
    let trial = Trial { claw, sidecar, unconfirmed: rows(part).into() };
    trial.arm_stopwatch();
    scenario(lab, &trial);
    let left: Vec<_> = trial.unconfirmed.take().iter().map(|row| row.fault).collect();
    assert!(left.is_empty(), "never injected: {left:?}");
}

impl Trial<'_> {
    /// Waits until both programs say what the table says of a fault that was just injected.
    #[track_caller]
    pub(super) fn confirm(&self, fault: &str) {
        let mut rows = self.unconfirmed.borrow_mut();
        let place = rows.iter().position(|row| row.fault == fault).expect(fault);
        let row = rows.remove(place);
        row.expect_of(&self.sidecar);
        row.expect_own_words(|| ["/healthz", "/readyz"].map(|route| self.claw.says(route)));
    }

    #[track_caller]
    pub(super) fn expect_well(&self) -> Value {
        let report = expect_well(&self.sidecar);
        self.arm_stopwatch();
        report
    }

    fn arm_stopwatch(&self) {
        stopwatch::arm(&Subject {
            kind: "openclaw",
            home: &self.claw.home,
            volume: &self.claw.home,
            database: SHARED_DATABASE,
            sidecar: &self.sidecar,
            own_route: Some(self.claw.port.url("/readyz")),
        });
    }
}

#[test]
#[ignore = "needs OpenClaw: run tests/openclaw"]
fn configs_that_it_would_refuse() {
    run("Config", |lab, trial| {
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
fn a_config_outside_the_home_is_judged_kept_and_passed_on() {
    with_openclaw(|lab, _| {
        // The file in the usual place stays, and has no model.
        let mut claw = OpenClaw::new(lab, Some("work"));
        claw.write("openclaw.json", "{}");
        claw.config = lab.write("etc/claw.json5", "");
        let agents = "{defaults: {model: 'lab/test-model', heartbeat: {every: '0m'}}}";
        let included = lab.write("common/agents.json5", agents);
        let include = |it: &mut Value| it["agents"] = json!({"$include": included});
        claw.configure(include);
        configure(lab, BRISK, "[[target]]\nkind = 'openclaw'\nhome = '~/.openclaw-work'");

        run_on(lab, &claw, "A config outside the home", |lab, trial| {
            let start = claw.command(&["gateway", "run"]);
            claw.start_with(start.env("OPENCLAW_INCLUDE_ROOTS", lab.path("common")));
            trial.expect_well();
            check(lab, 0).is_silent();

            // A gateway that obeys a signal leaves no lock that names its config.
            for signal in [Signal::KILL, Signal::TERM] {
                let gateway = claw.gateway().unwrap();
                gateway.signal(signal);
                wait_for("the gateway to exit", || !gateway.is_alive());
                until_it_says(lab, &[], "back online");
                trial.expect_well();
                assert_eq!(claw.says("/readyz"), "200");
            }

            let good = fs::read(&claw.config).unwrap();
            lab.write("etc/claw.json5", "{\n  gateway: {token: 'private' mode: 1}}");
            trial.confirm("syntax error in that config");
            let page =
                check(lab, 1).says("claw.json5: line 2").says("gateway: {token: …").stdout.clone();
            assert!(!page.contains("private"), "{page}");
            prober::run(lab, &["restore"], 0);
            assert_eq!(fs::read(&claw.config).unwrap(), good);
            assert_eq!(fs::read(claw.home.join("openclaw.json")).unwrap(), b"{}");
            trial.expect_well();

            lab.write("common/agents.json5", "{defaults: {}}");
            trial.confirm("no model in the file that it includes");
            trial.arm_stopwatch();
            fs::remove_file(&claw.config).unwrap();
            trial.confirm("that config deleted");
        });
    });
}

#[test]
#[ignore = "needs OpenClaw: run tests/openclaw"]
fn damage_to_the_stores_and_the_disk() {
    run("Storage", |lab, trial| {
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
    run("Work", |lab, trial| {
        let (claw, telegram) = (trial.claw, &trial.claw.telegram);
        let count = |check, field| check_of(&trial.sidecar, check)[field].as_u64();
        let cron = |verb, id: &str| drop(claw.command(&["cron", verb, id]).run().expect_code(0));
        let restart = |between: &dyn Fn()| {
            let gateway = claw.gateway().unwrap();
            gateway.signal(Signal::TERM);
            wait_for("the gateway to exit", || !gateway.is_alive());
            between();
            claw.start_gateway();
        };
        configure(lab, BRISK, "[[target]]\nkind = 'openclaw'\nunanswered_after = '20s'");
        claw.start_gateway();
        trial.expect_well();

        let id = claw.add_job(&["--every", "5s", "--command", "exit 3"]);
        trial.confirm("scheduled job fails");
        cron("disable", &id);
        trial.expect_well();
        cron("rm", &id);

        let id = claw.add_job(&["--at", "1s", "--command", "exit 4"]);
        trial.confirm("one-shot job fails");
        until_it_says(lab, &[], "digest (job failed): command exited with code 4");
        cron("rm", &id);
        trial.expect_well();

        let hourly = ["--every", "1h", "--command", "true"];
        claw.add_job(&hourly);
        restart(&|| {
            let sql = "UPDATE cron_jobs SET job_json = json_set(job_json, '$.schedule', json('{}')) WHERE name = 'digest'";
            let database = rusqlite::Connection::open(claw.home.join(SHARED_DATABASE)).unwrap();
            assert_eq!(database.execute(sql, []), Ok(1));
        });
        wait_for("OpenClaw to set the job aside", || {
            claw.count(SHARED_DATABASE, "cron_jobs WHERE name = 'digest'") == 0
        });
        trial.confirm("an enabled job's schedule is unusable");
        until_it_says(lab, &["status"], "digest (job has no next run)");
        claw.add_job(&hourly);
        trial.expect_well();

        for (fault, status, reason) in [
            ("Telegram refuses every reply", 403, "Forbidden: bot was kicked"),
            ("the only chat gives the bot no rights", 400, "Bad Request: not enough rights"),
        ] {
            telegram.set(Sending::Refuse(status, reason));
            fault_begins();
            for _ in 0..2 {
                let earlier = count("turns", "answered");
                telegram.write(9, "Hello?");
                wait_for("its turn", || count("turns", "answered") > earlier);
                wait_for("its reply to be tried", || {
                    claw.count(AGENT_DATABASE, "session_nodes WHERE status = 'running'") == 0
                });
            }
            wait_for("OpenClaw to give them up", || {
                claw.count(SHARED_DATABASE, "delivery_queue_entries WHERE status = 'pending'") == 0
            });
            // A run from cron would wait for the gateway to come back, and only then page.
            if !stopwatch::is_on() {
                restart(&|| {});
            }
            trial.confirm(fault);
            until_it_says(lab, &["status"], reason);
            telegram.set(Sending::Accept);
            telegram.ask(9, "And now?", "Done");
            trial.expect_well();
        }

        let database = rusqlite::Connection::open(claw.home.join(AGENT_DATABASE)).unwrap();
        database.execute_batch("DROP TRIGGER session_nodes_entry_valid_after_insert").unwrap();
        telegram.write(9, "Hello?");
        trial.confirm("every message fails before its turn begins");
        until_it_says(lab, &["status"], "openclaw doctor --fix");
    });
}

#[test]
#[ignore = "needs OpenClaw: run tests/openclaw"]
fn faults_of_the_process() {
    run("Process", |lab, trial| {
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
        // A kill that ends a hang belongs to that hang's outage, and has no page of its own.
        let gateway = claw.start_gateway();
        trial.expect_well();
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
