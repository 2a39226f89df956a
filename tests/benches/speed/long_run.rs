//! The memory and descriptors of a daemon and its sidecar, over 100,000 checks of a real gateway.
//!
//! The checks are 1 ms apart, and each stage is the median of readings taken twice a second. The goal is that the last
//! stage has at most 2% more memory than the second, and at most one more descriptor. The run takes only minutes, so it
//! shows what grows with the number of checks, and not what grows over days.

use std::time::Duration;
use std::{fs, thread};

use readiness_tests::Process;

use crate::figures::{Rounds, at_most, section};
use crate::load::settled_sidecar;
use crate::usage::megabytes;

const CHECKS: u64 = 100_000;
const STAGES: u64 = 5;

#[test]
#[ignore = "run tests/bench"]
fn measure() {
    section("long_run", |lab| {
        let home = lab.home();
        home.start_gateway();
        let sidecar = settled_sidecar(home);
        let target = format!("[[target]]\nhome = '~/.hermes'\nurl = '{}'\n", home.sidecar_url());
        lab.write_config(&format!("[thresholds]\ncheck_interval_seconds = 0.001\n{target}"));
        let (before, daemon) = (connections_accepted(), lab.prober(&["daemon"]).start());
        let programs = [daemon.process(), sidecar.process()];

        println!(
            "{:<14}{:<24}{:<18}{:<24}its descriptors",
            "checks to", "daemon, MB", "its descriptors", "sidecar, MB"
        );
        let stages = (1..=STAGES).map(|stage| {
            let (mut figures, end) = (<[Rounds; 4]>::default(), stage * CHECKS / STAGES);
            while connections_accepted() - before < end {
                assert!(daemon.is_alive(), "{daemon}");
                let now = programs.map(|it| [megabytes(it, "VmRSS"), descriptors(it)]).concat();
                figures.iter_mut().zip(now).for_each(|(rounds, value)| rounds.push(value));
                thread::sleep(Duration::from_millis(500));
            }
            let [a, b, c, d] = &figures;
            println!("{end:<14}{a:<24.2}{b:<18.0}{c:<24.2}{d:.0}");
            figures.map(|rounds| rounds.median())
        });
        let stages: Vec<_> = stages.collect();
        assert_eq!(
            (daemon.stdout(), home.starts()),
            (String::new(), 1),
            "the gateway was not always well"
        );
        // The first stage holds the start, and the first snapshot.
        let (second, last) = (stages[1], stages[stages.len() - 1]);
        for (name, at) in [("daemon", 0), ("sidecar", 2)] {
            at_most(
                &format!("{name}, last stage's memory over the second's"),
                last[at] / second[at],
                1.02,
            );
            at_most(&format!("{name}, descriptors gained"), last[at + 1] - second[at + 1], 1.0);
        }
    });
}

/// Each check is one connection, and nothing else connects in the section's network.
fn connections_accepted() -> u64 {
    let counters = fs::read_to_string("/proc/net/snmp").unwrap();
    let mut tcp =
        counters.lines().filter(|line| line.starts_with("Tcp:")).map(str::split_whitespace);
    let mut named = tcp.next().unwrap().zip(tcp.next().unwrap());
    named.find(|(name, _)| *name == "PassiveOpens").unwrap().1.parse().unwrap()
}

fn descriptors(process: Process) -> f64 {
    fs::read_dir(format!("/proc/{}/fd", process.pid)).unwrap().count() as f64
}
