//! Hermes Agent's gateway: its files, its API and its checks.

pub mod exit_log;
pub mod layout;
pub mod log_line;

mod abilities;
mod api;
mod api_settings;
mod config;
mod database;
mod error_log;
mod event_loop;
mod install;
mod jobs;
mod own_api;
mod presence;
mod scheduler;
mod usage;
mod work;

use std::path::PathBuf;

pub use self::abilities::drops_waiting_messages;
pub use self::api_settings::ApiSettings;
pub use self::jobs::{Job, JobState, RunOutcome, parse_time, read_jobs};
pub use self::own_api::{NoApi, OwnApi};
pub use self::presence::can_pause;
pub use self::presence::{served_profiles, starts};
use crate::Version;
use crate::home::{user_dir, variable};
use crate::kind::Definition;
use crate::probe::profiles::EachProfile;
use crate::probe::resources::ResourcesProbe;
use crate::sampler::Listed;

/// From this version on, Hermes keeps every record that a check reads. An older one is not missed for lacking some.
const OLDEST_WITH_RECORDS: Version = Version([0, 19, 0]);

pub(crate) const DEFINITION: Definition = Definition {
    name: "hermes",
    title: "Hermes",
    platform: "hermes-agent",
    home_variable: "HERMES_HOME",
    usual_home,
    config_file: layout::CONFIG,
    marks: &[layout::CONFIG, layout::STATE_FILE, layout::PID_FILE, "state.db"],
    finder: |home| Box::new(presence::ProcessFinder::new(home)),
    api: || Box::new(api::HermesApi::new()),
    checks: &[
        Listed::of::<EachProfile<database::DatabaseProbe>>(),
        Listed::of::<EachProfile<config::ConfigProbe>>(),
        Listed::of::<EachProfile<scheduler::SchedulerProbe>>(),
        Listed::of::<EachProfile<error_log::ErrorLogProbe>>(),
        Listed::of::<EachProfile<jobs::JobsProbe>>(),
        Listed::of::<EachProfile<abilities::AbilitiesProbe>>(),
        Listed::of::<ResourcesProbe>(),
    ],
    read_usage: crate::probe::read_once::<EachProfile<database::DatabaseProbe>>,
    newest_tested: "0.22.2",
};

fn usual_home() -> PathBuf {
    if cfg!(windows) {
        let local = variable("LOCALAPPDATA").map(PathBuf::from);
        local.unwrap_or_else(|| user_dir().join("AppData").join("Local")).join("hermes")
    } else {
        user_dir().join(".hermes")
    }
}
