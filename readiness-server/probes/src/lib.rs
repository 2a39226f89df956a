//! Reads a Hermes gateway into a readiness report, and changes nothing in its home.
//!
//! Internal to `readiness-server` and `prober`: any release may change this API.

pub mod dotenv;
pub mod duration;
pub mod files;
pub mod http;
pub mod log_line;
pub mod process;
pub mod secret;
pub mod token;
pub mod yaml;

mod api_settings;
mod home;
#[cfg(test)]
mod testing;

pub use api_settings::ApiSettings;
pub use home::{Home, default_state_dir};
