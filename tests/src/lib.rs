//! The harness of the end-to-end tests, which live in `tests/e2e`, a module a topic.
//!
//! A test makes a [`Sandbox`], runs the workspace's real binaries in it, and waits on conditions:
//!
//! ```no_run
//! use readiness_tests::{Sandbox, http, wait_for};
//!
//! let sandbox = Sandbox::new();
//! let home = sandbox.home();
//! let gateway = home.start_gateway();
//! let sidecar = home.start_sidecar();
//!
//! gateway.kill();
//! wait_for("the sidecar to notice", || http::get(&sidecar.url("/health")).status == 503);
//! sandbox.prober(&["check"]).run().expect_code(0);
//! assert_ne!(home.gateway(), Some(gateway.process()));
//! ```
//!
//! The `hermes` on a sandbox's `PATH` is the stand-in gateway (`src/bin/stand-in`), which a test
//! steers with [`Fault`]s; [`real`] has Hermes itself. The harness reads `/proc`, so it is built on Linux only.
#![cfg(target_os = "linux")]
#![allow(
    clippy::expect_used,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a panic is how a harness fails a test"
)]

mod binaries;
mod command;
mod home;
pub mod http;
pub mod maestro;
mod port;
mod process;
pub mod real;
mod sandbox;
pub mod script;
mod sidecar;
mod wait;

pub use binaries::binary;
pub use command::{Cmd, Output, Running};
pub use home::{API_KEY, Home, recorded};
pub use port::Port;
pub use process::{Process, Signal};
pub use sandbox::Sandbox;
pub use script::{Fault, Invocation};
pub use sidecar::Sidecar;
pub use wait::{wait_for, wait_for_ok, wait_for_some};
