//! Tests against real programs. Each is `#[ignore]`d, and run by `tests/real-world`.

mod accounts;
mod browser;
mod canary;
mod claude_code;
mod configs;
pub(crate) mod dashboard;
mod death;
mod discovery;
mod email;
mod endurance;
mod event_loop;
mod fault_table;
mod faults;
mod fidelity;
mod haproxy;
mod host_checks;
mod host_faults;
mod lab;
mod linters;
mod lost_messages;
mod main_job;
mod ntfy;
mod openclaw;
mod pager;
mod pages;
mod prober;
mod process_records;
mod profiles;
mod races;
mod recourse;
mod sidecar;
mod sleep;
mod snapshot_faults;
mod snapshot_places;
mod snapshots;
mod starts;
mod status_page;
mod stopwatch;
mod stuck_turns;
mod supervisors;
mod tmux;
mod tmux_neighbours;
mod tmux_rig;
mod units;
mod upgrades;
mod usage;

use std::collections::BTreeSet;
use std::time::Instant;

use serde_json::Value;

/// Prints a duration. No test asserts one, since all must pass on a loaded machine.
fn measured(what: &str, since: Instant) {
    println!("measured: {:.1} s {what}", since.elapsed().as_secs_f64());
}

/// Every key in `value`, at any depth, as a JSON pointer.
fn keys(value: &Value) -> BTreeSet<String> {
    let members = value.as_object().into_iter().flatten();
    let with_descendants = |(key, inner): (&String, &Value)| {
        keys(inner)
            .into_iter()
            .chain([String::new()])
            .map(|rest| format!("/{key}{rest}"))
            .collect::<Vec<_>>()
    };
    members.flat_map(with_descendants).collect()
}
