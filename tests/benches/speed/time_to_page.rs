//! Sums up the times that `tests/time-to-page` has gathered. `tests/e2e/real/stopwatch.rs` has the method.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::figures::Rounds;

#[test]
#[ignore = "run tests/time-to-page"]
fn summarise() {
    let path = std::env::var_os("READINESS_TIMES").expect("run tests/time-to-page");
    // A round that is run again replaces its earlier times.
    let mut faults = BTreeMap::<_, BTreeMap<_, _>>::new();
    for line in std::fs::read_to_string(path).unwrap().lines() {
        let times: Value = serde_json::from_str(line).unwrap();
        let fault = ["gateway", "fault"].map(|key| times[key].as_str().unwrap().to_owned());
        faults.entry(fault).or_default().insert(times["round"].as_u64(), times);
    }
    println!("| gateway | fault | rounds | passed by itself in | daemon, s | cron, s | monit, s |");
    for ([gateway, fault], rounds) in faults {
        let [daemon, cron, monit] = ["daemon", "cron", "monit"].map(|watcher| {
            let paged: Vec<_> = rounds.values().filter_map(|it| it[watcher].as_f64()).collect();
            match (rounds.len() - paged.len(), paged.into_iter().collect::<Rounds>()) {
                (missed, _) if missed == rounds.len() => "missed".into(),
                (0, paged) => format!("{paged:.0}"),
                (missed, paged) => format!("{paged:.0}, and missed in {missed}"),
            }
        });
        let passed = rounds.values().filter(|it| it["has_passed"] == true).count();
        let rounds = rounds.len();
        println!("| {gateway} | {fault} | {rounds} | {passed} | {daemon} | {cron} | {monit} |");
    }
}
