//! A stand-in for the `hermes` command. From outside, its gateway looks like Hermes Agent 0.19.0's,
//! but it starts in milliseconds and misbehaves on request (see `readiness_tests::Fault`).
//!
//! Unlike Hermes, it never looks for gateways by scanning processes, and it exits when its home
//! disappears or the test that made the home dies.

#[cfg(target_os = "linux")]
mod api;
#[cfg(target_os = "linux")]
mod cli;
#[cfg(target_os = "linux")]
mod database;
#[cfg(target_os = "linux")]
mod gateway;
#[cfg(target_os = "linux")]
mod home;

#[cfg(target_os = "linux")]
fn main() -> std::io::Result<std::process::ExitCode> {
    cli::run().map(Into::into)
}

#[cfg(not(target_os = "linux"))]
fn main() -> Result<(), &'static str> {
    Err("the stand-in gateway runs on Linux only")
}
