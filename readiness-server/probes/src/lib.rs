//! Reads a gateway into a readiness report, and changes nothing in its home.
//!
//! [`presence`] looks at the process alone, [`look`] makes one report, and a [`Sampler`] keeps one fresh.
//! Internal to `readiness-server` and `prober`: any release may change this API.

pub mod dotenv;
pub mod duration;
pub mod files;
#[cfg(feature = "program")]
pub mod generate;
pub mod http;
pub mod openclaw;
pub mod path;
pub mod process;
#[cfg(feature = "program")]
pub mod program;
pub mod secret;
pub mod settings;
pub mod spare;
pub mod token;
pub mod usage;
pub mod yaml;

mod cached;
mod clock;
mod draft;
mod follow;
mod hermes;
mod home;
mod kind;
mod mount;
mod options;
mod presence;
mod probe;
mod sampler;
mod sleep;
#[cfg(test)]
mod testing;
mod version;

pub use draft::Cause;
pub use hermes::can_pause as hermes_can_pause;
pub use hermes::{
    ApiSettings, Job, JobState, NoApi, OwnApi, RunOutcome, drops_waiting_messages, exit_log,
    layout as hermes_layout, log_line, parse_time, read_jobs, served_profiles, starts,
};
pub use home::{Home, default_state_dir};
pub use kind::GatewayKind;
pub use mount::shared_mount;
pub use openclaw::may_be_json5;
pub use options::Options;
pub use presence::{Presence, instance_of, presence, recorded_version, translate_instance};
pub use probe::database::query::{DatabaseFault, query_database};
pub use probe::disk::disk;
pub use sampler::{Look, Sampler, look, look_with};
pub use sleep::Sleeps;
pub use version::{Version, numbers_of as version_numbers};
