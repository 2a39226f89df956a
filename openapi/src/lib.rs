//! Wire types and OpenAPI description of the readiness sidecar.
//!
//! A [`Report`] holds states and counts only: every phrase in it comes from a closed enum. Reading is
//! lenient, so the same types take a newer sidecar's report and Hermes's own `/health/detailed`.

mod api_server;
mod check;
mod checks;
mod detail;
mod error;
mod fleet;
mod history;
#[cfg(feature = "internal")]
#[doc(hidden)]
pub mod internal;
mod lenient;
#[doc(hidden)]
pub mod meaning;
mod report;
mod states;
mod trends;
mod usage;
mod vocabulary;

pub use api_server::{ApiMetrics, ApiServer};
pub use check::Check;
pub use checks::*;
pub use error::{ErrorBody, ErrorCause};
pub use fleet::*;
pub use history::{Change, Gap, History, Period, Uptime};
pub use lenient::Withheld;
pub use report::{Health, Platform, Readiness, Report};
pub use states::{GatewayState, PlatformState, ProcessState, Status};
pub use trends::{Direction, DiskTrend, QueueTrend, Trends};
pub use usage::UsageDay;

/// The OpenAPI 3.1 description of the sidecar's routes, as `/openapi.json` serves it.
pub const OPENAPI_JSON: &str = include_str!("../openapi.json");
