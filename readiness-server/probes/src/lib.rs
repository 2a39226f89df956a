//! Reads a Hermes gateway into a readiness report, and changes nothing in its home.
//!
//! [`presence`] looks at the process alone, [`look`] makes one report, and a [`Sampler`] keeps one fresh.
//! Internal to `readiness-server` and `prober`: any release may change this API.

pub mod dotenv;
pub mod duration;
pub mod exit_log;
pub mod files;
#[cfg(feature = "program")]
pub mod generate;
pub mod http;
pub mod log_line;
pub mod path;
pub mod process;
pub mod secret;
pub mod settings;
pub mod spare;
pub mod token;
pub mod yaml;

mod api_settings;
mod cached;
mod clock;
mod draft;
mod home;
mod install;
mod options;
mod own_api;
mod presence;
mod probe;
mod sampler;
#[cfg(test)]
mod testing;

pub use api_settings::ApiSettings;
pub use home::{Home, default_state_dir};
pub use options::Options;
pub use own_api::{NoApi, OwnApi};
pub use presence::{Presence, instance_of, presence, served_profiles, starts};
pub use probe::disk::disk;
pub use probe::jobs::{Job, JobState, RunOutcome, jobs_at_fault, parse_time, read_jobs};
pub use sampler::{Sampler, look};
