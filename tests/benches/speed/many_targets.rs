//! One run of the prober over 1,000 targets, which is a program of its own.

use std::process::Command;

use crate::figures::section;

#[test]
#[ignore = "run tests/bench"]
fn measure() {
    section("many_targets", |_| {
        assert!(Command::new(env!("CARGO_BIN_EXE_bench-targets")).status().unwrap().success());
    });
}
