//! Truthful health routes for an AI-agent gateway.
//!
//! The `readiness-server` program serves them beside a gateway. A gateway written in Rust mounts the
//! same [`Routes`] in its own app, and says how it is through a [`Handle`]:
//!
//! ```
//! use readiness_server::{Builder, GatewayState, PlatformState};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let token = "a token of sixteen characters or more";
//! let (routes, gateway) = Builder::new().token(token)?.start("my-gateway", "1.4.0");
//! let app: axum::Router = axum::Router::new().merge(routes);
//! gateway.set_platform("slack", PlatformState::Connected);
//! gateway.set_state(GatewayState::Running);
//! # Ok(())
//! # }
//! ```
//!
//! | feature | adds |
//! |---|---|
//! | `jwt` | JWTs as bearers |
//! | `hermes` | routes that report on a Hermes gateway, by probing its home |
//! | `sidecar` (default) | both, and the program |

mod auth;
mod builder;
mod gateway;
#[cfg(feature = "hermes")]
mod hermes;
mod publish;
mod routes;
#[cfg(feature = "sidecar")]
#[doc(hidden)]
pub mod sidecar;

pub use auth::CredentialError;
pub use builder::Builder;
pub use gateway::{Handle, Run, RunState, Subsystem};
pub use readiness_api::{Detail, GatewayState, PlatformState};
pub use routes::Routes;
