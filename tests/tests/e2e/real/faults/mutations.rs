//! Changes each record that the checks on work read, as a later Hermes might. A failing gateway must not then be
//! called well, and a working one must not be restarted.
//!
//! The gateway could not run on the changed records, so they are changed in a copy of its home. The copy still
//! names the real process.

use std::fs;
use std::time::Duration;

use readiness_api::Detail;
use readiness_tests::real::{Lab, Mode, Sending, Telegram, with_hermes};
use readiness_tests::{Home, wait_for};
use rusqlite::Connection;
use serde_json::Value;

use self::Change::{Remove, Reword, Sql};
use super::{Trial, jobs};
use crate::prober::pass_time;
use crate::probes::Watch;

const DATABASE: &str = "state.db";
const LEDGER: &str = "cron/executions.db";
const JOBS: &str = "cron/jobs.json";
const LOG: &str = "logs/gateway.log";
const ERRORS: &str = "logs/errors.log";

#[derive(Debug)]
enum Change {
    Remove,
    Reword(&'static str, &'static str),
    Sql(&'static str),
}

/// The file, its change, the check that reads it, and whether that check must say of a working gateway that it is blind.
const MUTATIONS: &[(&str, Change, &str, bool)] = &[
    (DATABASE, Remove, "state_db", true),
    (DATABASE, Sql("ALTER TABLE messages RENAME TO entries"), "turns", true),
    (DATABASE, Sql("ALTER TABLE sessions RENAME TO threads"), "turns", true),
    (DATABASE, Sql("ALTER TABLE sessions RENAME session_key TO route"), "turns", true),
    (DATABASE, Sql("ALTER TABLE messages RENAME finish_reason TO ending"), "turns", true),
    (DATABASE, Sql("ALTER TABLE messages RENAME display_metadata TO extra"), "turns", true),
    (DATABASE, Sql("UPDATE messages SET role = 'model' WHERE role = 'assistant'"), "turns", true),
    (DATABASE, Sql("UPDATE messages SET role = 'person' WHERE role = 'user'"), "turns", true),
    (
        DATABASE,
        Sql("UPDATE messages SET timestamp = datetime(timestamp, 'unixepoch')"),
        "turns",
        true,
    ),
    (DATABASE, Sql("UPDATE sessions SET source = 'chat', session_key = NULL"), "turns", true),
    (DATABASE, Sql("DELETE FROM messages"), "turns", true),
    (
        DATABASE,
        Sql("UPDATE messages SET finish_reason = replace(finish_reason, 'stop', 'done')"),
        "turns",
        false,
    ),
    (
        DATABASE,
        Sql(
            "UPDATE messages SET display_kind = NULL, display_metadata = NULL, content = 'Désolé.'",
        ),
        "turns",
        false,
    ),
    (DATABASE, Sql("DELETE FROM messages WHERE display_kind = 'failed_turn'"), "turns", false),
    (DATABASE, Sql("ALTER TABLE delivery_obligations RENAME TO outbox"), "deliveries", true),
    (DATABASE, Sql("ALTER TABLE delivery_obligations RENAME state TO phase"), "deliveries", true),
    (DATABASE, Sql("UPDATE delivery_obligations SET state = 'was ' || state"), "deliveries", true),
    (DATABASE, Sql("UPDATE delivery_obligations SET last_error = NULL"), "deliveries", false),
    (LOG, Remove, "turns", true),
    (LOG, Reword(" INFO ", " | info | "), "turns", true),
    (LOG, Reword("gateway.run", "gateway.runner"), "turns", true),
    (LOG, Reword("response ready", "turn over"), "turns", true),
    (LOG, Reword("inbound message", "received"), "turns", false),
    (LOG, Reword("Invalidated run generation", "Cancelled"), "turns", false),
    (LOG, Reword(" gateway.run", " hermes_agent.gateway.run"), "turns", false),
    (LOG, Reword(" chat=", " chat=a1f"), "turns", false),
    (ERRORS, Remove, "error_log", true),
    (ERRORS, Reword(",", "Z,"), "error_log", true),
    (ERRORS, Reword("API call failed", "Request refused"), "turns", false),
    (JOBS, Remove, "jobs", true),
    (JOBS, Reword("\"jobs\"", "\"tasks\""), "jobs", false),
    (JOBS, Reword("\"last_status\"", "\"outcome\""), "jobs", true),
    (JOBS, Reword("\"last_status\": \"", "\"last_status\": \"was "), "jobs", true),
    (JOBS, Reword("\"next_run_at\"", "\"due\""), "jobs", false),
    (LEDGER, Remove, "jobs", true),
    (LEDGER, Sql("ALTER TABLE executions RENAME TO runs"), "jobs", true),
];

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn changed_records_never_make_a_failing_gateway_well_or_restart_a_working_one() {
    with_hermes(|lab| {
        let trial = Trial::new(lab, "volume");
        let (home, telegram) = (&trial.home, Telegram::start(&trial.home));
        home.append("config.yaml", "agent: {api_max_retries: 1}\n");
        let broken = lab.path("broken");
        jobs::create(home, "digest", &format!("[ ! -e {} ]\n", broken.display()), "local");
        jobs::make_all_due(home);
        let gateway = home.start_gateway();
        telegram.ask(2, "Hello.", "Done");
        lab.model.set(Mode::Hold);
        telegram.write(3, "Never mind.");
        lab.model.wait_for_question("Never mind.");
        telegram.ask(3, "/stop", "topped");
        wait_for("the job", || home.json(JOBS)["jobs"][0]["last_status"] == "ok");
        wait_until_settled(home);
        trial.expect_well();

        for (number, (file, change, check, must_say_so)) in MUTATIONS.iter().enumerate() {
            let copy = changed_copy(lab, home, number, file, change);
            // With these settings, anything that can lead to a restart has done so by the third run.
            copy.append(".env", "HERMES_AGENT_TIMEOUT=1\nHERMES_API_TIMEOUT=1\n");
            let pages = [0, 86_400, 86_400].map(|seconds| {
                if seconds > 0 {
                    pass_time(lab, seconds);
                }
                lab.prober(&[]).run().stdout
            });
            let what = format!("{file}, {change:?}: {pages:?}");
            assert!(gateway.is_alive() && !lab.path("restarted").exists(), "{what}");
            if *must_say_so {
                let blind = format!("{check}: records not understood");
                assert_eq!(
                    pages.each_ref().map(|it| it.contains(&format!("needs attention: {blind}"))
                        || it.contains(&format!("Also: {blind}"))),
                    [true, false, false],
                    "{what}"
                );
            }
        }
        // A log that was rotated is no change of form.
        changed_copy(lab, home, 99, LOG, &Remove).write(LOG, "");
        lab.prober(&[]).run().expect_code(0);

        let copy = changed_copy(lab, home, MUTATIONS.len(), ERRORS, &Remove);
        for command in ["status", "doctor"] {
            let said = lab.prober(&[command]).run().stdout;
            assert!(
                said.contains("error_log: records not understood: logs/errors.log is missing"),
                "{said}"
            );
        }
        // `doctor` has tried Hermes's program, which makes its logs.
        fs::remove_file(copy.join(ERRORS)).unwrap();
        fs::remove_file(copy.join("cron/ticker_heartbeat")).unwrap();
        Watch::with(&copy, |it| it.scheduler_stale_after = Duration::from_secs(1))
            .expect(&[("scheduler", Detail::NotUnderstood), ("error_log", Detail::NotUnderstood)]);

        fs::write(broken, "").unwrap();
        home.hermes(&["cron", "run", "digest"]).run();
        lab.model.set(Mode::Reject(401));
        telegram.set(Sending::Refuse(400, "Bad Request: refused"));
        [4, 5].into_iter().for_each(|person| telegram.write(person, "Hello?"));
        trial.sidecar.wait_for_report("all to fail", |report| {
            let checks = &report["readiness"]["checks"];
            ["turns", "deliveries", "jobs", "error_log"]
                .iter()
                .all(|it| checks[it]["status"] != "ok")
        });
        wait_until_settled(home);
        for (number, (file, change, check, _)) in MUTATIONS.iter().enumerate() {
            changed_copy(lab, home, 100 + number, file, change);
            let status: Value = lab.prober(&["status", "--json"]).run().json();
            let found = &status["targets"][0]["report"]["readiness"]["checks"][check];
            assert_eq!(found["status"], "degraded", "{file}, {change:?}: {found}");
        }
    });
}

/// The checks give the database and the log a few seconds to agree.
fn wait_until_settled(home: &Home) {
    let age =
        || home.join(LOG).metadata().unwrap().modified().unwrap().elapsed().unwrap_or_default();
    wait_for("the gateway to be idle", || {
        home.state()["active_agents"] == 0 && age().as_secs() > 5
    });
}

/// Makes the copy, and makes it the prober's only target.
fn changed_copy(lab: &Lab, home: &Home, number: usize, file: &str, change: &Change) -> Home {
    let copy = lab.add_home(&format!("copies/{number}"));
    let script = "cp -a config.yaml .env gateway.pid gateway.lock gateway_state.json state logs cron state.db* \"$0\"";
    wait_for("a copy", || {
        let script = format!("cd {} && {script}", home.path().display());
        lab.command("sh").args(&["-c", &script]).arg(copy.path()).run().code == 0
    });
    let path = copy.join(file);
    match change {
        Remove => ["", "-wal", "-shm"]
            .into_iter()
            .for_each(|end| drop(fs::remove_file(copy.join(&format!("{file}{end}"))))),
        Reword(old, new) => {
            let (text, written) = (copy.read(file), path.metadata().unwrap().modified().unwrap());
            fs::write(&path, text.replace(old, new)).unwrap();
            fs::File::open(&path).unwrap().set_modified(written).unwrap();
        }
        Sql(sql) => {
            let database = Connection::open(&path).unwrap();
            // The search index's triggers and views would stand in the way.
            let drops = "SELECT coalesce(group_concat('DROP ' || type || ' ' || name, ';'), '') FROM sqlite_master
                WHERE type IN ('trigger', 'view')";
            let drops: String = database.query_row(drops, [], |row| row.get(0)).unwrap();
            database.execute_batch(&format!("{drops}; {sql}")).unwrap();
        }
    }
    let (touch, home) = (format!("['touch', {:?}]", lab.path("restarted")), copy.path());
    let _ = fs::remove_dir_all(lab.state_dir().join("targets"));
    lab.write_config(&format!(
        "[thresholds]\nhung_after_seconds = 0\nmissed_checks_before_action = 1\n[[target]]\nhome = {home:?}\n\
         unanswered_after = '1s'\nbackup_every = 0\nrestart_command = {touch}\nstart_command = {touch}\n"
    ));
    copy
}
