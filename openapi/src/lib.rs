//! Wire types and OpenAPI description of the readiness sidecar.
//!
//! A [`Report`] holds states and counts only: every phrase in it comes from a closed enum. Reading is
//! lenient, so the same types take a newer sidecar's report and Hermes's own `/health/detailed`.

mod checks;
mod detail;
mod lenient;
mod report;
mod states;
mod vocabulary;

pub use checks::{
    Check, Checks, DiskCheck, ErrorLogCheck, GatewayCheck, ProcessCheck, QueuesCheck,
};
pub use detail::Detail;
pub use lenient::Withheld;
pub use report::{Health, Platform, Readiness, Report};
pub use states::{GatewayState, PlatformState, ProcessState, Status};
