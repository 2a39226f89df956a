//! Renames, rewords or takes away each source that a check reads, as a later version might. A gateway that works
//! must not be restarted for that, and one that fails must not be reported well.

use std::fs;

use readiness_tests::real::{Lab, Mode, OpenClaw, Sending, with_openclaw};
use readiness_tests::{Signal, wait_for, wait_for_ok};
use rusqlite::Connection;

use self::Change::{Column, Emptied, File, Reply, Table, Text, Words};
use super::{AGENT_DATABASE as AGENT, EAGER, SHARED_DATABASE as SHARED};
use crate::prober::{Printed, check, configure, journal};

const LOCK: &str = "tmp/openclaw-0/gateway.state.lock";
const BLIND: &str = "records not understood";
const STARTS: &str = "gateway_boot_lifecycle";
const QUEUE: &str = "delivery_queue_entries";
/// This swaps a word in the gateway's answers for the one that the file `reworded` gives.
const REWORDER: &str = "
    const [fs, { prototype }] = [require('fs'), require('http').ServerResponse], end = prototype.end;
    prototype.end = function (body, ...rest) {
        const words = fs.readFileSync(__dirname + '/reworded', 'utf8').split(' ');
        return end.call(this, typeof body == 'string' && words[1] ? body.replace(...words) : body, ...rest);
    };";

#[derive(Clone, Copy, Debug)]
enum Change {
    /// Renames a table of a database.
    Table(&'static str, &'static str),
    /// Renames a column of a table.
    Column(&'static str, &'static str, &'static str),
    /// Misspells a word wherever a column has it.
    Words(&'static str, &'static str, &'static str, &'static str),
    /// Takes away the rows of a table.
    Emptied(&'static str, &'static str),
    /// Renames a file or a folder.
    File(&'static str),
    /// Misspells a word in a file.
    Text(&'static str, &'static str),
    /// Misspells a word in the answers of the gateway's routes.
    Reply(&'static str),
}

/// Each change, with the check that reads that source, and whether the check is blind even while all is well.
const CHANGES: &[(&str, Change, bool)] = &[
    ("turns", Table(SHARED, "audit_events"), true),
    ("turns", Column(SHARED, "audit_events", "status"), true),
    ("turns", Words(SHARED, "audit_events", "action", "finished"), true),
    ("turns", Words(SHARED, "audit_events", "kind", "agent_run"), false),
    ("turns", Words(SHARED, "audit_events", "status", "blocked"), false),
    ("turns", Table(SHARED, "agent_databases"), true),
    ("turns", Table(SHARED, "channel_ingress_events"), true),
    ("turns", Table(AGENT, "session_nodes"), true),
    ("turns", Column(AGENT, "session_nodes", "status"), true),
    ("turns", Words(AGENT, "session_nodes", "entry_json", "endedAt"), false),
    ("turns", Table(AGENT, "transcript_events"), true),
    ("turns", Table(AGENT, "trajectory_runtime_events"), true),
    ("turns", Emptied(AGENT, "trajectory_runtime_events"), false),
    ("turns", File("agents"), true),
    ("turns", File("state"), true),
    ("deliveries", Table(SHARED, QUEUE), true),
    ("deliveries", Column(SHARED, QUEUE, "last_error"), true),
    ("deliveries", Words(SHARED, QUEUE, "status", "failed"), false),
    ("deliveries", Words(SHARED, QUEUE, "queue_name", "outbound"), false),
    ("deliveries", Emptied(SHARED, QUEUE), false),
    ("deliveries", Column(AGENT, "session_nodes", "last_interaction_at"), true),
    ("deliveries", Words(AGENT, "session_nodes", "entry_json", "pending"), false),
    ("jobs", Table(SHARED, "cron_jobs"), true),
    ("jobs", Column(SHARED, "cron_jobs", "state_json"), true),
    ("jobs", Words(SHARED, "cron_jobs", "state_json", "Status"), false),
    ("jobs", Words(SHARED, "cron_jobs", "state_json", "error"), false),
    ("jobs", Words(SHARED, "cron_jobs", "job_json", "schedule"), false),
    ("jobs", Table(SHARED, "diagnostic_events"), true),
    ("config", Table(SHARED, "diagnostic_events"), true),
    ("config", Table(SHARED, "config_health_entries"), true),
    ("config", Words(SHARED, "config_health_entries", "last_known_good_json", "hash"), true),
    ("config", Words(SHARED, "diagnostic_events", "payload_json", "valid"), false),
    ("gateway", Table(SHARED, STARTS), true),
    ("gateway", Column(SHARED, STARTS, "outcome"), true),
    ("gateway", Text(LOCK, "pid"), true),
    ("gateway", Text(LOCK, "startTime"), false),
    ("gateway", File(LOCK), false),
    ("gateway", File("tmp/openclaw-0/gateway.state.lock.sqlite"), false),
    ("gateway", Reply("started"), true),
    ("platforms", Reply("failing"), true),
    ("platforms", Reply("ready"), true),
];
/// These hide that a gateway was stopped on purpose.
const CHANGES_WHILE_STOPPED: [Change; 4] = [
    Table(SHARED, STARTS),
    Words(SHARED, STARTS, "outcome", "clean_stop"),
    Text("logs/gateway-restart.log", "action"),
    Text("logs/gateway-restart.log", "stop"),
];
/// The checks that the test makes fail, each with the cause that its page must quote.
const FAULTS: [(&str, &str, &str); 4] = [
    ("turns", "turns failing", "agent main: 400 Rejected"),
    ("deliveries", "replies failing", "not enough rights"),
    ("jobs", "job failed", "command exited with code 3: no such feed"),
    ("config", "invalid config", "no_such_key"),
];

impl Change {
    /// Makes the change, calls `look`, and puts all back.
    fn during(self, lab: &Lab, claw: &OpenClaw<'_>, look: impl FnOnce()) {
        let misspelt = |word: &str| format!("{}Z", &word[..word.len() - 1]);
        let (database, change, undo) = match self {
            Table(database, table) => {
                let rename = |from, to| format!("ALTER TABLE {from} RENAME TO {to}");
                (database, rename(table, "renamed"), rename("renamed", table))
            }
            Column(database, table, column) => {
                let rename = |from, to| format!("ALTER TABLE {table} RENAME {from} TO {to}");
                (database, rename(column, "renamed"), rename("renamed", column))
            }
            Words(database, table, column, word) => {
                let swap = |from: &str, to: &str| {
                    format!(
                        "UPDATE {table} SET {column} = replace({column}, '{from}', '{to}') WHERE instr({column}, '{from}')"
                    )
                };
                (database, swap(word, &misspelt(word)), swap(&misspelt(word), word))
            }
            Emptied(database, table) => (
                database,
                format!("CREATE TEMP TABLE kept AS SELECT * FROM {table}; DELETE FROM {table}"),
                format!("INSERT OR IGNORE INTO {table} SELECT * FROM kept"),
            ),
            File(name) => {
                let (path, aside) = (claw.home.join(name), claw.home.join("renamed"));
                fs::rename(&path, &aside).unwrap();
                look();
                return fs::rename(aside, path).unwrap();
            }
            Text(name, word) => {
                let path = claw.home.join(name);
                let text = fs::read_to_string(&path).unwrap();
                assert!(text.contains(word), "{self:?} changes nothing");
                fs::write(&path, text.replace(word, &misspelt(word))).unwrap();
                look();
                return fs::write(path, text).unwrap();
            }
            Reply(word) => {
                lab.write("reworded", format!("{word} {}", misspelt(word)));
                look();
                return drop(lab.write("reworded", ""));
            }
        };
        let database = Connection::open(claw.home.join(database)).unwrap();
        let settings = "PRAGMA busy_timeout = 60000; PRAGMA foreign_keys = OFF; PRAGMA legacy_alter_table = ON";
        // Renaming adds quotes to the text of the schema, which OpenClaw compares with its own.
        let keep = "CREATE TEMP TABLE texts AS SELECT name, sql FROM sqlite_master";
        let put_back = "PRAGMA writable_schema = ON; UPDATE sqlite_master AS now SET sql = texts.sql FROM texts
            WHERE texts.name = now.name AND texts.sql <> now.sql";
        database.execute_batch(&format!("{settings}; {keep}; {change}")).unwrap();
        look();
        database.execute_batch(&format!("BEGIN IMMEDIATE; {undo}; {put_back}; COMMIT")).unwrap();
    }
}

#[test]
#[ignore = "needs OpenClaw: run tests/real-world"]
fn no_changed_source_hides_a_fault_or_causes_a_restart() {
    with_openclaw(|lab, claw| {
        configure(lab, EAGER, "[[target]]\nkind = 'openclaw'\nunanswered_after = '1h'");
        lab.write("reworded", "");
        let hook = format!("--require {}", lab.write("reword.cjs", REWORDER).display());
        claw.start_with(claw.command(&["gateway", "run"]).env("NODE_OPTIONS", hook));
        let gateway = claw.gateway().unwrap();
        let checks = || {
            lab.server(&["check", "--json", "--home"]).arg(&claw.home).run().json()["readiness"]["checks"].take()
        };
        let expect = |what: &str, name: &str, fits: &dyn Fn(&serde_json::Value) -> bool| {
            wait_for_ok(what, || {
                let checks = checks();
                if fits(&checks[name]) { Ok(()) } else { Err(checks) }
            });
        };
        let expect_blind = |change: Change, name| {
            expect(&format!("{change:?}"), name, &|it| it["detail"] == BLIND)
        };
        let expect_no_start = |change: Change| {
            lab.prober(&[]).run();
            assert!(!journal(lab).contains("running "), "{change:?}: {}", journal(lab));
        };

        claw.telegram.ask(9, "Hello", "Done");
        expect("an answered turn", "turns", &|it| it["answered"] == 1);
        for &(name, change, is_blind) in CHANGES {
            expect("the check to be well", name, &|it| it["status"] == "ok");
            change.during(lab, claw, || {
                if is_blind {
                    expect_blind(change, name);
                }
                expect_no_start(change);
                assert_eq!(checks()["process"]["state"], "alive", "{change:?}");
            });
        }
        Table(SHARED, "cron_jobs").during(lab, claw, || {
            check(lab, 1).says("jobs: records not understood: the table cron_jobs");
        });

        claw.telegram.set(Sending::Refuse(400, "Bad Request: not enough rights"));
        let (answer, reject) = (Mode::Answer, Mode::Reject(400));
        for (index, mode) in [answer, answer, reject, reject].into_iter().enumerate() {
            let text = format!("Question {index}");
            lab.model.set(mode);
            claw.telegram.write(9, &text);
            lab.model.wait_for_question(&text);
            wait_for("its turn to end", || {
                claw.count(AGENT, "session_nodes WHERE status = 'running'") == 0
            });
        }
        claw.add_job(&["--at", "1s", "--command", "echo no such feed >&2; exit 3"]);
        claw.configure(|config| config["no_such_key"] = 1.into());
        for (name, detail, _) in FAULTS {
            expect(detail, name, &|it| it["detail"] == detail);
        }
        let status = lab.prober(&["status"]).run();
        for (_, detail, cause) in FAULTS {
            status.says(detail).says(cause);
        }
        // Without the queue, a lost reply has the same record as one that is on its way.
        wait_for("the last reply's minute to pass", || {
            let ready = "entry_json ->> '$.pendingFinalDelivery.createdAt'";
            claw.count(AGENT, &format!("session_nodes WHERE {ready} > (unixepoch() - 61) * 1000"))
                == 0
        });
        for &(name, change, _) in
            CHANGES.iter().filter(|it| FAULTS.iter().any(|fault| fault.0 == it.0))
        {
            change.during(lab, claw, || {
                assert_eq!(checks()[name]["status"], "degraded", "{change:?}")
            });
        }
        // A turn that the ledger lacks counts once its entries are overdue.
        let emptied = Emptied(SHARED, "audit_events");
        claw.configure(|_| {});
        emptied.during(lab, claw, || expect_blind(emptied, "turns"));
        assert_eq!(claw.gateway(), Some(gateway));

        let now = jiff::Timestamp::now();
        fs::create_dir_all(claw.home.join("logs")).unwrap();
        claw.write(
            "logs/gateway-restart.log",
            &format!("[{now}] openclaw gateway lifecycle source=cli action=stop\n"),
        );
        gateway.signal(Signal::TERM);
        wait_for("the gateway to exit", || !gateway.is_alive());
        for change in CHANGES_WHILE_STOPPED {
            change.during(lab, claw, || {
                expect_blind(change, "process");
                expect_no_start(change);
            });
        }
        expect("the stop", "process", &|it| it["detail"] == "stopped on purpose");
    });
}
