//! What a refresh costs on a database of five million messages, beside an empty one.
//!
//! The goal is that the large database costs at most 1.2 times the CPU time of the empty one. The one round begins when
//! the sidecar has fallen quiet after its full check. On a busy machine that check can pass for quiet, and is then
//! counted too.

use std::time::{Duration, Instant};

use readiness_tests::Home;
use rusqlite::Connection;

use crate::figures::{at_most, section};
use crate::fill;
use crate::load::settled_sidecar;
use crate::usage::{cpu_seconds, megabytes};

const MESSAGES: u32 = 5_000_000;
const WINDOW: Duration = Duration::from_secs(60);
/// More often than the sidecar refreshes, so that each refresh has to read the database.
const WRITE_EVERY: Duration = Duration::from_millis(500);
const ONE_CALL: &str = "INSERT INTO session_model_usage (session_id, model, api_call_count, input_tokens, first_seen, last_seen)
    VALUES ('chat', 'model', 1, 1000, unixepoch(), unixepoch()) ON CONFLICT DO UPDATE
    SET api_call_count = api_call_count + 1, input_tokens = input_tokens + 1000, last_seen = unixepoch()";

#[test]
#[ignore = "run tests/bench"]
fn measure() {
    section("many_messages", |lab| {
        let sides = [0, MESSAGES].map(|count| {
            let home = fill::used_home(lab, &format!("messages-{count}"));
            let database = chat_database(&home);
            home.start_gateway();
            // The full-text indexes would take many minutes to fill, and the sidecar does not read them.
            let triggers = "SELECT group_concat('DROP TRIGGER ' || name, ';') FROM sqlite_master WHERE type = 'trigger'";
            let drops: String = database.query_row(triggers, [], |row| row.get(0)).unwrap();
            database.execute_batch(&drops).unwrap();
            add_turns(&database, count, "n");
            add_job_runs(&database, count / 50);
            database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
            (database, settled_sidecar(&home), home)
        });
        let at_start = sides.each_ref().map(|(_, sidecar, _)| cpu_seconds(sidecar.process()));
        let began = Instant::now();
        while began.elapsed() < WINDOW {
            for (database, _, home) in &sides {
                add_turns(database, 2, "strftime('%s') + 0.0");
                database.execute_batch(ONE_CALL).unwrap();
                log_turn(home);
            }
            std::thread::sleep(WRITE_EVERY);
        }

        println!("{:<28}resident MB  % of a core", "over 60 s of turns");
        let [empty, large] = std::array::from_fn(|index| {
            let (name, sidecar) = (["empty", "5 million messages"][index], &sides[index].1);
            let used = cpu_seconds(sidecar.process()) - at_start[index];
            let percent = 100.0 * used / began.elapsed().as_secs_f64();
            println!("{name:<28}{:<13.1}{percent:.2}", megabytes(sidecar.process(), "VmRSS"));
            let checks = &sidecar.report()["readiness"]["checks"];
            assert!(checks["turns"]["answered"].as_u64() > Some(50));
            assert!(checks["usage"]["calls_last_hour"].as_u64() > Some(50));
            percent
        });
        at_most("CPU time, large over empty", large / empty, 1.2);
    });
}

fn chat_database(home: &Home) -> Connection {
    let database = Connection::open(home.join("state.db")).unwrap();
    let session = "INSERT INTO sessions (id, source, session_key, started_at) VALUES ('chat', 'telegram', 'chat', 0)";
    database.execute_batch(&format!("PRAGMA synchronous = OFF; {session}")).unwrap();
    database
}

/// The sidecar checks the database against this log.
fn log_turn(home: &Home) {
    let now = jiff::ZonedDateTime::now().strftime("%F %T,%3f");
    for message in [
        "inbound message: platform=telegram user=user chat=1 msg='Words'",
        "response ready: platform=telegram chat=1 time=0.1s api_calls=1 response=5 chars",
    ] {
        home.append("logs/gateway.log", &format!("{now} INFO gateway.run: {message}\n"));
    }
}

/// Adds the usage of a job that ran every minute until two hours ago.
fn add_job_runs(database: &Connection, count: u32) {
    let sql = "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT ?1),
        times(at) AS (SELECT unixepoch() - 7200 - 60 * (?1 - n) FROM numbers)
        INSERT INTO session_model_usage (session_id, model, api_call_count, input_tokens, first_seen, last_seen)
        SELECT 'cron_job_0_' || at, 'model', 1, 1000, at, at FROM times";
    database.execute_batch("PRAGMA foreign_keys = OFF").unwrap();
    database.execute(sql, [count]).unwrap();
}

/// Adds `count` messages, as questions and answers. `time` is SQL, in which `n` is the message's number.
fn add_turns(database: &Connection, count: u32, time: &str) {
    let sql = format!(
        "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT ?1)
        INSERT INTO messages (session_id, role, content, finish_reason, timestamp)
        SELECT 'chat', iif(n % 2, 'user', 'assistant'), 'Words', iif(n % 2, NULL, 'stop'), {time} FROM numbers"
    );
    database.execute(&sql, [count]).unwrap();
}
