//! The real run loop and the real policy on a fake clock, against a model of a target under seeded faults.
//! See docs/architecture.md.
//!
//! The files, the processes and the outbox are models too, and the end-to-end tests cover the real ones.
//!
//! - A new fault goes in `scenario.rs`, and its effect in `faults.rs` or `view.rs`. It changes what every seed means,
//!   so when a seed finds a bug, keep the case as a table in `prober/policy/src/tests/`.
//! - A new action's effect goes in `effects.rs`, and when it is allowed in `checker/actions.rs`.
//! - An outcome that must be reached goes in `trace.rs`, and a planted bug in `bugs.rs`.

mod bugs;
mod checker;
mod driver;
mod effects;
mod faults;
mod runner;
mod scenario;
mod team;
mod trace;
mod view;
mod world;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::panic::catch_unwind;

use self::bugs::{Bug, PLANTED};
use self::checker::Violation;
use self::driver::Driver;
use self::scenario::{FAULTS, Scenario};
use self::trace::{OUTCOMES, Reached, Trace};
use self::world::World;

const SEEDS: Range<u64> = 0..10_000;
/// The seeds that must reach every fault and outcome between them, and catch every planted bug.
const FIRST_SEEDS: Range<u64> = 0..2_000;

fn simulate(seed: u64, bug: Option<Bug>, mut trace: Trace) -> (Result<(), Violation>, Trace) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let scenario = Scenario::draw(&mut rng);
    trace.note(0, || format!("{scenario:?}"));
    let mut driver = Driver::new(World::new(&scenario, rng, trace), bug);
    (driver.play(), driver.world.trace)
}

fn story(seed: u64) -> String {
    let trace = Trace { lines: Some(Vec::new()), ..Trace::default() };
    simulate(seed, None, trace).1.lines.unwrap().join("\n")
}

/// `SIMULATION_SEEDS` is one seed, or a range such as `0..1000000`.
fn chosen_seeds(default: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("SIMULATION_SEEDS") else { return default };
    let number = |text: &str| text.parse::<u64>().expect("SIMULATION_SEEDS is N or N..M");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

#[test]
fn no_seed_breaks_a_rule() {
    let seeds = chosen_seeds(SEEDS);
    assert!(!seeds.is_empty(), "SIMULATION_SEEDS names no seed");
    let mut failures = BTreeMap::<_, Vec<_>>::new();
    for seed in seeds.clone() {
        let Ok((result, _)) = catch_unwind(|| simulate(seed, None, Trace::default())) else {
            panic!("seed {seed} panicked")
        };
        if let Err(Violation { rule, what }) = result {
            failures.entry(format!("{rule:?}: {what}")).or_default().push(seed);
        }
    }
    let first = failures.values().map(|seeds| seeds[0]).min();
    if let Some(seed) = first.or((seeds.end - seeds.start == 1).then_some(seeds.start)) {
        println!("seed {seed}:\n{}", story(seed));
    }
    let summary: Vec<_> = failures
        .iter()
        .map(|(what, seeds)| {
            format!("{what}: {} seeds, first {:?}", seeds.len(), &seeds[..seeds.len().min(5)])
        })
        .collect();
    assert!(summary.is_empty(), "{}\nReplay one with SIMULATION_SEEDS=N.", summary.join("\n"));
}

#[test]
fn the_seeds_reach_every_fault_and_outcome() {
    let faults = FAULTS.iter().map(|fault| Reached::Fault(*fault));
    let mut missing: Vec<_> =
        faults.chain(OUTCOMES.iter().map(|words| Reached::Outcome(words))).collect();
    for seed in FIRST_SEEDS {
        let (_, trace) = simulate(seed, None, Trace { seeks_outcomes: true, ..Trace::default() });
        missing.retain(|wanted| !trace.reached.contains(wanted));
        if missing.is_empty() {
            return;
        }
    }
    panic!("never reached: {missing:?}");
}

#[test]
fn the_checker_catches_every_planted_bug() {
    let is_caught = |&(bug, rule): &(Bug, _)| {
        FIRST_SEEDS.into_iter().any(|seed| {
            simulate(seed, Some(bug), Trace::default()).0.is_err_and(|broken| broken.rule == rule)
                && simulate(seed, None, Trace::default()).0.is_ok()
        })
    };
    let broken = |bug| {
        let each =
            FIRST_SEEDS.filter_map(|seed| simulate(seed, Some(bug), Trace::default()).0.err());
        each.map(|it| format!("{:?}", it.rule)).collect::<BTreeSet<_>>()
    };
    let missed = PLANTED.iter().filter(|planted| !is_caught(planted));
    let missed: Vec<_> = missed.map(|&(bug, rule)| (bug, rule, broken(bug))).collect();
    assert!(missed.is_empty(), "not caught by their rules, but by these: {missed:?}");
}

#[test]
fn a_seed_always_tells_the_same_story() {
    assert!(story(1).lines().count() > 50);
    assert_eq!(story(1), story(1));
    assert_ne!(story(1), story(2));
}
