//! The stand-in gateway looks like Hermes, so that what the quick tests show holds for Hermes too. It has what
//! every version has, and later versions have more.

use std::collections::BTreeMap;
use std::fs::File;
use std::net::TcpListener;

use readiness_tests::http::{self, Request};
use readiness_tests::real::with_hermes;
use readiness_tests::{API_KEY, Home, Running, Sandbox, Signal, wait_for};
use rusqlite::{Connection, OpenFlags};
use serde_json::{Value, json};

use super::keys;

const FILES: [&str; 7] = [
    "gateway_state.json",
    "gateway.pid",
    "gateway.lock",
    "state/gateway.heartbeat",
    ".restart_pending.json",
    ".gateway-planned-stop.json",
    ".clean_shutdown",
];

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn the_stand_in_has_the_files_answers_and_endings_of_hermes() {
    with_hermes(|lab| {
        let sandbox = Sandbox::new();
        let (real, stand_in) = (biography(lab.home()), biography(sandbox.home()));
        let differences: Vec<_> = real
            .iter()
            .zip(&stand_in)
            .filter(|(real, stand_in)| !covers(&real.1, &stand_in.1))
            .collect();
        for ((moment, real), (_, stand_in)) in &differences {
            println!("{moment}\n  Hermes:   {real}\n  stand-in: {stand_in}");
        }
        assert!(differences.is_empty());

        // Hermes makes some tables only when it first needs them.
        let (real, stand_in) = (columns(lab.home()), columns(sandbox.home()));
        assert!(
            ["sessions", "messages", "async_delegations"]
                .iter()
                .all(|table| real.contains_key(*table))
        );
        for (table, real) in &real {
            // A column of the stand-in may have no type.
            let is_real = |column: &String| real.iter().any(|it| it.starts_with(column));
            let invented: Vec<_> =
                stand_in.get(table).into_iter().flatten().filter(|c| !is_real(c)).collect();
            assert!(invented.is_empty(), "Hermes has no {invented:?} in {table}");
        }
    });
}

/// Whether Hermes has all that the stand-in has, and the same there.
fn covers(real: &Value, stand_in: &Value) -> bool {
    match (real, stand_in) {
        (Value::Object(real), Value::Object(stand_in)) => {
            stand_in.iter().all(|(key, it)| real.get(key).is_some_and(|real| covers(real, it)))
        }
        (Value::Array(real), Value::Array(stand_in)) if real.len() == stand_in.len() => {
            real.iter().zip(stand_in).all(|(real, it)| covers(real, it))
        }
        _ => real == stand_in,
    }
}

/// Takes a home's gateway through each ending, and notes what can be seen at each step.
fn biography(home: &Home) -> Vec<(&'static str, Value)> {
    let mut seen = Vec::new();
    let gateway = start(home.enable_api());
    let detailed = Request::get(&home.api_url("/health/detailed"));
    seen.push(("running", appearance(home)));
    seen.push(("/health", shape(&http::get(&home.api_url("/health")).json())));
    seen.push(("/health/detailed", shape(&detailed.clone().bearer(API_KEY).send().json())));
    seen.push(("no key", json!(detailed.send().status)));
    // Its exit code differs between versions.
    home.hermes(&["gateway", "run"]).run();
    seen.push(("a second gateway", json!(home.gateway() == Some(gateway.process()))));

    home.write(".drain_request.json", "{}");
    home.wait_for_gateway("draining");
    seen.push(("draining", appearance(home)));
    std::fs::remove_file(home.join(".drain_request.json")).unwrap();
    home.wait_for_gateway("running");

    let successor = home.hermes(&["gateway", "run", "--replace"]).start();
    seen.push(("replaced", json!(gateway.wait().code)));
    wait_until_settled(home, &successor);
    seen.push(("the successor", appearance(home)));
    home.hermes(&["gateway", "stop"]).run().expect_code(0);
    seen.push(("gateway stop", json!([successor.wait().code, appearance(home)])));

    let signals = [
        ("INT", Signal::INT),
        ("TERM", Signal::TERM),
        ("USR1", Signal::USR1),
        ("KILL", Signal::KILL),
    ];
    for (name, signal) in signals {
        seen.push((name, json!([start(home).end_with(signal).code, appearance(home)])));
    }

    let _port_taken = TcpListener::bind(home.api_url("").trim_start_matches("http://")).unwrap();
    seen.push((
        "port taken",
        json!([home.hermes(&["gateway", "run"]).run().code, appearance(home)]),
    ));
    seen.push(("starts", json!(home.starts())));
    seen
}

fn start(home: &Home) -> Running {
    // Hermes sleeps after five starts in two minutes.
    let gateway = home.hermes(&["gateway", "run"]).env("HERMES_GATEWAY_MAX_STARTS", "1000").start();
    wait_until_settled(home, &gateway);
    gateway
}

/// Hermes says `running` before its start is over, and ends differently if stopped then. The ticker comes last.
fn wait_until_settled(home: &Home, gateway: &Running) {
    wait_for("a heartbeat", || {
        home.json("state/gateway.heartbeat")["pid"] == gateway.process().pid
    });
    assert_eq!(home.wait_for_gateway("running"), gateway.process());
    let started = home.json("state/gateway.heartbeat")["start_time"].as_f64().unwrap();
    wait_for("the ticker", || {
        let record = home.read("cron/ticker_heartbeat");
        record.split_whitespace().next().is_some_and(|tick| tick.parse::<f64>().unwrap() >= started)
    });
}

/// All that an outside reader goes by, less pids and times.
fn appearance(home: &Home) -> Value {
    let state = home.state();
    let shape_of = |file| home.join(file).exists().then(|| shape(&home.json(file)));
    json!({
        "files": BTreeMap::from(FILES.map(|file| (file, shape_of(file)))),
        "locked": File::open(home.join("gateway.lock")).is_ok_and(|lock| lock.try_lock_shared().is_err()),
        "command": state["argv"].as_array().unwrap()[1..],
        "state": [state["gateway_state"], state["restart_requested"], state["platforms"]["api_server"]["state"]],
    })
}

/// Each key, with the type of its value.
fn shape(value: &Value) -> Value {
    let kind = |key: &str| match value.pointer(key).unwrap() {
        Value::Null => "null",
        Value::Bool(_) => "bool",
        Value::Number(number) if number.is_f64() => "float",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    keys(value).iter().map(|key| (key.clone(), kind(key))).collect()
}

fn columns(home: &Home) -> BTreeMap<String, Vec<String>> {
    let database =
        Connection::open_with_flags(home.join("state.db"), OpenFlags::SQLITE_OPEN_READ_ONLY)
            .unwrap();
    assert_eq!(
        database.query_row("PRAGMA journal_mode", [], |row| row.get::<_, String>(0)).unwrap(),
        "wal"
    );
    let query =
        "SELECT t.name, c.name || ' ' || c.type FROM sqlite_master t, pragma_table_info(t.name) c
                 WHERE t.type = 'table' AND t.name NOT LIKE '%fts%'";
    let mut tables = BTreeMap::<_, Vec<_>>::new();
    for row in database
        .prepare(query)
        .unwrap()
        .query_map([], |row| Ok((row.get(0)?, row.get(1)?)))
        .unwrap()
    {
        let (table, column) = row.unwrap();
        tables.entry(table).or_default().push(column);
    }
    tables
}
