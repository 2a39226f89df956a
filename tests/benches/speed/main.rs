//! The benchmarks that `tests/bench` runs, a module a section. docs/benchmarks.md has the method.
//!
//! Each is a test only so that it gets the harness and its namespaces. It fails when what it would measure
//! is wrong, such as a reply that is not a 200. A missed target is printed and fails nothing.
//!
//! Each section has its own network and PID namespaces. A ratio to a peer is the median of the ratios of the rounds. On
//! a busy machine, trust only the CPU times and the memory figures.
#![cfg(target_os = "linux")]
#![allow(
    clippy::expect_used,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a panic is how a benchmark refuses a wrong measurement"
)]

mod figures;
mod fill;
mod load;
mod monit;
mod usage;

mod databases;
mod from_cron;
mod hangs;
mod healthy_run;
mod long_past;
mod long_run;
mod many_hosts;
mod many_messages;
mod many_targets;
mod quiet_hours;
mod recovery;
mod rest;
mod snapshots;
mod throughput;
mod time_to_page;
