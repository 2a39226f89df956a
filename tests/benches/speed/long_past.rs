//! A run that finds all well, with 100,000 past incidents and with none.
//!
//! hyperfine times 9 rounds of 30 runs with each state folder. The goal is a ratio of 1.10.

use std::fs;
use std::path::Path;

use readiness_tests::Sandbox;
use serde_json::Value;

use crate::figures::{Rounds, at_most, section};
use crate::load::settled_sidecar;

const ROUNDS: usize = 9;
const INCIDENTS: usize = 100_000;

#[test]
#[ignore = "run tests/bench"]
fn measure() {
    section("long_past", |lab| {
        let home = lab.home();
        home.start_gateway();
        let sidecar = settled_sidecar(home);
        sidecar.wait_for_status("/readyz", 200);
        let url = home.sidecar_url();
        lab.write_config(&format!("[[target]]\nhome = '~/.hermes'\nurl = '{url}'\n"));
        let past = lab.state_dir();
        lab.prober(&[]).run().expect_code(0);
        let none = lab.path("none");
        lab.command("cp").arg("-a").arg(&past).arg(&none).run().expect_code(0);
        home.gateway().unwrap().kill();
        lab.prober(&[]).run().expect_code(0);
        sidecar.wait_for_status("/readyz", 200);
        repeat_the_incident(&past);

        let [mut with_past, mut with_none] = <[Rounds; 2]>::default();
        for _ in 0..ROUNDS {
            with_past.push(millis(lab, &past));
            with_none.push(millis(lab, &none));
        }
        let fleet: Value =
            serde_json::from_slice(&fs::read(past.join("fleet.json")).unwrap()).unwrap();
        assert_eq!(fleet["targets"][0]["incidents"].as_array().unwrap().len(), 20);
        println!("{:<24}wall ms", format!("{ROUNDS} rounds of 30 runs"));
        println!(
            "{:<24}{with_none:.1}\n{:<24}{with_past:.1}",
            "no incident",
            format!("{INCIDENTS} incidents")
        );
        println!("ratio: {}", with_past.over(&with_none));
        at_most("with a past over without", with_past.over(&with_none).median(), 1.1);
    });
}

/// Writes the lines of the one real incident again and again, each time with another id and time. Nothing is rotated away.
fn repeat_the_incident(state_dir: &Path) {
    let targets = fs::read_dir(state_dir.join("targets")).unwrap();
    let records =
        targets.map(|it| it.unwrap().path().join("record.jsonl")).filter(|it| it.exists());
    let shared = ["incident-log.jsonl", "recovery-log.jsonl"].map(|it| state_dir.join(it));
    let first = fs::read_to_string(&shared[0]).unwrap();
    let first: Value = serde_json::from_str(first.lines().next().unwrap()).unwrap();
    let [id, opened] = ["incident_id", "timestamp"].map(|it| first[it].as_str().unwrap());
    let latest: jiff::Timestamp = opened.parse().unwrap();
    for file in records.chain(shared) {
        let lines = fs::read_to_string(&file).unwrap();
        let copy = |age: usize| {
            let at = latest - jiff::SignedDuration::from_mins(age as i64);
            lines.replace(id, &format!("{id}{age}")).replace(opened, &at.to_string())
        };
        fs::write(file, (0..INCIDENTS).rev().map(copy).collect::<String>()).unwrap();
    }
}

fn millis(lab: &Sandbox, state_dir: &Path) -> f64 {
    let command = format!("{:?} --state-dir {state_dir:?}", readiness_tests::binary("prober"));
    let options = ["-N", "--warmup=3", "--runs=30", "--export-json=times.json", &command];
    lab.command("hyperfine").args(&options).run().expect_code(0);
    let times: Value = serde_json::from_slice(&fs::read(lab.path("times.json")).unwrap()).unwrap();
    times["results"][0]["median"].as_f64().unwrap() * 1e3
}
