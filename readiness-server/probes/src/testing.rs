//! What the unit tests share.

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run.
pub(crate) fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// Waits for a condition, with time to spare for a loaded machine.
#[track_caller]
pub(crate) fn eventually(mut condition: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !condition() {
        assert!(start.elapsed().as_secs() < 60, "the condition never held");
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}
