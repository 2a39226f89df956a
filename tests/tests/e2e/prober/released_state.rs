//! The state folders that releases wrote open whole. Never regenerate these fixtures.
//!
//! `state-v1` was written by commit `29194d4`. In it, `hermes` has recovered from a crash and is paused, `api` is
//! down and muted, and the pages for both wait for a webhook.
//!
//! In `state-eb96573`, `hermes` has recovered from a crash and has a broken config, `second` was stopped with
//! `prober stop`, and `api` has been down for ten minutes. A webhook has been told of all that.

use std::fs;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use readiness_tests::Sandbox;
use readiness_tests::http::{Response, Server};
use serde_json::{Value, json};

use super::{Printed, configure, fields, kill_gateway, run, summary};
use crate::pages::services::{Kind, Service};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/state-v1");
const WRITTEN_IN_MINUTE: &str = "2026-12-26T20:40";
const WRITTEN_IN_BOOT: &str = "0b1a1756-592e-4b79-ba17-7946742dc2ca";
const WRITTEN_FOR_HOME: &str = "75a3263329938d45";

/// Copies the folder with `changes` made to its names and text.
fn copy(from: &Path, to: &Path, changes: &[(&str, &str)]) {
    let changed = |text: &str| {
        changes.iter().fold(text.to_owned(), |text, (old, new)| text.replace(old, new))
    };
    fs::create_dir_all(to).unwrap();
    for path in fs::read_dir(from).unwrap().map(|entry| entry.unwrap().path()) {
        let to = to.join(changed(path.file_name().unwrap().to_str().unwrap()));
        match path.is_dir() {
            true => copy(&path, &to, changes),
            false => fs::write(to, changed(&fs::read_to_string(&path).unwrap())).unwrap(),
        }
    }
}

fn column(rows: &Value, name: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

#[test]
fn its_incidents_pause_budget_and_waiting_pages_all_carry_on() {
    let sandbox = Sandbox::new();
    sandbox.home().start_gateway();
    // A pause ends, so the folder is made to look as if it had been written just before a reboot.
    let lately =
        (Timestamp::now() - SignedDuration::from_mins(2)).strftime("%Y-%m-%dT%H:%M").to_string();
    let home = readiness_probes::Home::new(sandbox.home().path());
    let changes = [
        (WRITTEN_IN_MINUTE, &*lately),
        (WRITTEN_IN_BOOT, "earlier"),
        (WRITTEN_FOR_HOME, home.id()),
    ];
    copy(FIXTURE.as_ref(), &sandbox.state_dir(), &changes);
    let (api, webhook) =
        (Server::start(|_| Response::new(200)), Server::start(|_| Response::new(200)));
    let tables = format!(
        "[[target]]\n[[target]]\nname = 'api'\nkind = 'http'\nurl = '{}'\n\
         [[channel]]\nkind = 'webhook'\nurl = '{}'",
        api.url("/"),
        webhook.url("/")
    );
    configure(&sandbox, "", &tables);

    let status = run(&sandbox, &["status", "--json"], 0).json();
    let [hermes, muted] = [0, 1].map(|index| &status["targets"][index]);
    assert!(hermes["paused_seconds"].as_u64().unwrap() > 29 * 86_400);
    assert!(muted["muted_seconds"].as_u64().unwrap() > 0);
    assert_eq!((&hermes["restarts"], &status["backlogs"][0]["waiting"]), (&json!(1), &json!(2)));
    let incidents = || run(&sandbox, &["incidents", "--json"], 0).json();
    let before = incidents();
    assert_eq!(
        column(&before["incidents"], "incident_id"),
        json!(["inc-20261226-002", "inc-20261226-001"])
    );
    assert_eq!(column(&before["incidents"], "recovery_result"), json!(["pending", "success"]));
    assert_eq!(before["unreadable_lines"], 0);
    run(&sandbox, &["incidents", "inc-20261226-001"], 0).says("graceful restart: worked");

    run(&sandbox, &["resume", "--target", "api"], 0);
    run(&sandbox, &[], 0);
    let sent: Value = webhook.requests().iter().map(|request| request.json()).collect();
    assert_eq!(column(&sent, "target"), json!(["hermes", "api", "api"]));
    assert_eq!(column(&sent, "kind"), json!(["event", "opened", "resolved"]));
    assert_eq!(column(&incidents()["incidents"], "recovery_result"), json!(["success", "success"]));

    kill_gateway(sandbox.home());
    run(&sandbox, &[], 0).says("the prober is paused");
    assert_eq!(sandbox.home().starts(), 1);
}

#[test]
fn its_past_goes_into_the_record_and_nothing_that_was_told_is_told_again() {
    let sandbox = Sandbox::new();
    let second = sandbox.add_home("second");
    sandbox.home().start_gateway();
    let good = sandbox.home().read("config.yaml");
    sandbox.home().write("config.yaml", "- a list");
    second.start_gateway().kill();
    let instance = sandbox.server(&["check", "--json", "--home"]).arg(second.path()).run().json();
    let instance = instance["readiness"]["checks"]["process"]["instance"].as_str().unwrap();
    let homes = [sandbox.home(), &second].map(|it| readiness_probes::Home::new(it.path()));
    let lately = (Timestamp::now() - SignedDuration::from_mins(2)).strftime("%Y-%m-%dT%H:%M");
    let changes = [
        ("2026-12-31T20:37", &*lately.to_string()),
        ("8c470a1f-de4c-41ad-8174-768fe78fe9a3", "earlier"),
        ("c90ce301a152d515", homes[0].id()),
        ("d1a8e60e1fa677f6", homes[1].id()),
        ("0be3b5f2e0278b6c", instance),
    ];
    copy(&Path::new(FIXTURE).with_file_name("state-eb96573"), &sandbox.state_dir(), &changes);
    let (api, hook) = (Server::start(|_| Response::new(200)), Service::start(Kind::Webhook));
    let tables = format!(
        "[[target]]\nhome = '~/.hermes'\nbackup_every = 0\n\
         [[target]]\nname = 'second'\nhome = '~/second'\nbackup_every = 0\n\
         [[target]]\nname = 'api'\nkind = 'http'\nurl = '{}'\n{}",
        api.url("/"),
        hook.table()
    );
    configure(&sandbox, "", &tables);

    let history = || run(&sandbox, &["incidents", "--json"], 0).json();
    let before = history();
    assert_eq!(column(&before["incidents"], "recovery_result"), json!(["pending", "success"]));
    assert_eq!(fields(&before["targets"][0], "watched_seconds incidents"), json!([3601, 1]));
    assert_eq!(before["targets"][2]["down_seconds"], 600);

    run(&sandbox, &[], 1);
    hook.got(&["api is back online after"]);
    assert!(history()["incidents"][0]["down_seconds"].as_u64() >= Some(600));
    assert_eq!(second.starts(), 1);
    // The shared logs are no longer needed for it.
    fs::remove_file(sandbox.state_dir().join("incident-log.jsonl")).unwrap();
    fs::remove_file(sandbox.state_dir().join("recovery-log.jsonl")).unwrap();
    sandbox.home().write("config.yaml", good);
    run(&sandbox, &[], 0);
    hook.got(&["hermes no longer has this trouble: config: top level is not a mapping"]);
    let fleet = summary(&sandbox);
    assert_eq!(column(&fleet["targets"], "state"), json!(["up", "stopped", "up"]));
    for target in [&fleet["targets"][0], &fleet["targets"][2]] {
        assert_eq!(
            fields(&target["incidents"][0], "outcome told"),
            json!(["recovered", ["webhook"]])
        );
    }
    run(&sandbox, &["incidents", "inc-20261231-001"], 0).says("graceful restart: worked");
}
