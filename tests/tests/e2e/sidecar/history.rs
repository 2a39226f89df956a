//! The history that outlasts the sidecar, and what happens when it can't be stored.

use std::fs;
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use readiness_tests::{Sandbox, Sidecar, wait_for, wait_for_ok};
use serde_json::{Value, json};

const RELEASED: &str = include_str!("../../../fixtures/history-v1/history.jsonl");

fn file_of(sandbox: &Sandbox, sidecar: &Sidecar) -> PathBuf {
    let id = sidecar.report()["home_id"].as_str().unwrap().to_owned();
    sandbox.state_dir().join(format!("history/{id}.jsonl"))
}

/// Where a sidecar for the sandbox's home stores its history. None is left running.
fn place(sandbox: &Sandbox) -> PathBuf {
    let sidecar = sandbox.home().start_sidecar();
    let file = file_of(sandbox, &sidecar);
    wait_for("the history's file", || file.exists());
    sidecar.kill();
    file
}

fn wait_until_stored(file: &PathBuf, text: &str) {
    wait_for(text, || fs::read_to_string(file).is_ok_and(|stored| stored.contains(text)));
}

fn wait_for_log(sidecar: &Sidecar, text: &str) {
    wait_for(text, || sidecar.stderr().contains(text));
}

fn changes(sidecar: &Sidecar, detail: &str) -> Vec<Value> {
    let history = sidecar.get("/health/history?range=90d").json();
    let changes = history["changes"].as_array().unwrap().iter();
    changes.filter(|change| change["detail"] == detail).cloned().collect()
}

fn wait_for_change(sidecar: &Sidecar, detail: &str) -> Value {
    wait_for_ok(detail, || changes(sidecar, detail).pop().ok_or("no such change"))
}

fn time(value: &Value) -> Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

#[test]
fn a_crash_and_a_standing_fault_survive_a_killed_sidecar() {
    let sandbox = Sandbox::new();
    let gateway = sandbox.home().start_gateway();
    let sidecar = sandbox.home().start_sidecar();
    let file = file_of(&sandbox, &sidecar);
    sidecar.wait_for_status("/readyz", 200);
    let killed = Timestamp::now();
    gateway.kill();
    let crash = wait_for_change(&sidecar, "exited unexpectedly");
    assert!((killed..Timestamp::now()).contains(&time(&crash["at"])), "{crash}");
    sandbox.home().start_gateway();
    sidecar.wait_for_status("/readyz", 200);
    sandbox.home().write("config.yaml", "- a list\n");
    wait_until_stored(&file, "top level is not a mapping");
    let before = sidecar.report()["readiness"]["checks"].take();
    sidecar.kill();
    let away = Timestamp::now();

    let sidecar = sandbox.home().start_sidecar();
    sidecar.wait_for_report("the old since", |report| {
        let checks = &report["readiness"]["checks"];
        ["config", "process"].iter().all(|it| checks[it]["since"] == before[it]["since"])
    });
    assert_eq!(changes(&sidecar, "exited unexpectedly")[0]["at"], crash["at"]);
    let history = sidecar.get("/health/history").json();
    let mut periods = history["periods"].as_array().unwrap().iter();
    assert!(periods.any(|it| it["degraded"]["process"] == "exited unexpectedly"), "{history}");
    let mut gaps = history["unknown"].as_array().unwrap().iter();
    assert!(gaps.any(|it| (time(&it["from"])..time(&it["to"])).contains(&away)), "{history}");
    let uptime = ["24h", "7d", "30d", "90d"].map(|it| history["uptime"][it]["percent"].as_f64());
    assert!(uptime.iter().all(|it| it.is_some_and(|it| it < 100.0)), "{history}");
}

#[test]
fn a_history_of_version_1_opens_whole_and_damage_makes_its_time_unknown() {
    let sandbox = Sandbox::new();
    let file = place(&sandbox);
    let day = (Timestamp::now() - SignedDuration::from_hours(72)).strftime("%F").to_string();
    let whole = RELEASED.replace("2026-01-02", &day);
    let leak = json!({"change": ["platforms",
        {"at": Timestamp::now(), "status": "degraded", "platforms": ["/home/me/.env"]}]});
    let damaged = format!("{whole}{leak}\n\0\0\0\n{{\"change\":[\"pro");
    // The last good line is from 20 minutes before the end.
    for (stored, is_damaged, up) in [(&whole, false, 3286), (&damaged, true, 2086)] {
        fs::write(&file, stored).unwrap();
        let sidecar = sandbox.home().start_sidecar();
        assert_eq!(wait_for_change(&sidecar, "platform not connected")["platforms"][0], "telegram");
        let history = sidecar.get("/health/history?range=7d").json();
        let uptime = &history["uptime"]["7d"];
        assert_eq!(
            (&uptime["up_seconds"], &history["periods"][0]["active_api_runs"]),
            (&json!(up), &json!(2))
        );
        assert_eq!(history["unknown"][0]["to"], format!("{day}T03:35:00Z"));
        assert!(!history.to_string().contains("home/me"), "{history}");
        assert_eq!(sidecar.stderr().contains("is damaged"), is_damaged, "{}", sidecar.stderr());
        sidecar.kill();
    }
    assert_eq!(fs::read_to_string(file.with_extension("damaged")).unwrap(), damaged);
}

#[test]
fn a_newer_sidecars_history_is_left_alone() {
    let sandbox = Sandbox::new();
    let file = place(&sandbox);
    let newer = "{\"version\":2}\nanything\n";
    fs::write(&file, newer).unwrap();
    let sidecar = sandbox.home().start_sidecar();
    wait_for_log(&sidecar, "was written by a newer sidecar");
    sandbox.home().write("config.yaml", "- a list\n");
    wait_for_change(&sidecar, "top level is not a mapping");
    assert_eq!(fs::read_to_string(&file).unwrap(), newer);
}

#[test]
fn a_store_that_cannot_be_written_is_logged_once_and_catches_up() {
    let sandbox = Sandbox::new();
    let file = place(&sandbox);
    let draft = file.with_extension("new");
    let _ = fs::remove_file(&draft);
    fs::create_dir(&draft).unwrap();
    let sidecar = sandbox.home().start_sidecar();
    wait_for_log(&sidecar, "the history is kept in memory only");
    sandbox.home().write("config.yaml", "- a list\n");
    wait_for_change(&sidecar, "top level is not a mapping");
    fs::remove_dir(draft).unwrap();
    wait_for_log(&sidecar, "the history is being stored again");
    assert!(fs::read_to_string(&file).unwrap().contains("top level is not a mapping"));
    assert_eq!(sidecar.stderr().matches("in memory only").count(), 1);
}

#[test]
fn sidecars_share_a_state_folder_and_one_writes_each_history() {
    let sandbox = Sandbox::new();
    let other_home = sandbox.add_home("other");
    other_home.write("config.yaml", "- a list\n");
    let (first, other) = (sandbox.home().start_sidecar(), other_home.start_sidecar());
    let file = file_of(&sandbox, &first);
    wait_until_stored(&file_of(&sandbox, &other), "top level is not a mapping");
    wait_until_stored(&file, "config");
    assert!(changes(&first, "top level is not a mapping").is_empty());

    let twin = sandbox.home().start_sidecar_with(|serve| serve.args(&["--listen", "127.0.0.1:0"]));
    wait_for_log(&twin, "another sidecar is writing it");
    first.kill();
    sandbox.home().write("config.yaml", "other: 1\n");
    wait_until_stored(&file, "no model set");
}

#[test]
fn nothing_is_stored_in_the_gateways_home() {
    let sandbox = Sandbox::new();
    let inside = sandbox.home().path().join("state");
    let sidecar = sandbox.home().start_sidecar_with(|serve| {
        serve.arg("--state-dir").arg(&inside).env("READINESS_JWT_SECRET", "s".repeat(32))
    });
    wait_for_log(&sidecar, "the state folder is in the gateway's home");
    assert!(!inside.exists());
}
