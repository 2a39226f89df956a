//! Tests against Hermes itself, which `tests/real-world` installs.
//!
//! Hermes calls out to the internet, and its commands kill gateways that they find by scanning
//! processes. So it only ever runs in namespaces of the test's own:
//!
//! ```no_run
//! # fn test() {
//! readiness_tests::real::with_hermes(|lab| {
//!     let gateway = lab.home().enable_api().start_gateway();
//!     let sidecar = lab.home().start_sidecar();
//!     gateway.kill();
//!     sidecar.wait_for_status("/health", 503);
//! });
//! # }
//! ```

mod anthropic;
mod blocker;
mod dns;
mod lab;
mod mcp;
mod metered;
mod model;
mod namespaces;
mod openclaw;
mod telegram;

pub use anthropic::{Anthropic, Reply};
pub use blocker::{Blocked, Blocker};
pub use dns::{NameServer, start_sidecar_of_many};
pub use lab::{Lab, Webhook, with_hermes};
pub use mcp::McpServer;
pub use metered::{Bill, MeteredModel};
pub use model::{Mode, Model};
pub use namespaces::isolated;
pub use openclaw::{OPENCLAW_TOKEN, OpenClaw, with_openclaw};
pub use telegram::{GROUP, Sending, Telegram};
