//! OpenClaw's gateway: its lock, its stores, its probe routes and its config.

mod abilities;
mod agents;
mod api;
mod boots;
mod config;
mod config_check;
mod config_records;
mod document;
mod finder;
mod inbox;
mod jobs;
mod ledger;
mod lock;
mod log;
mod profile;
mod records;
mod replies;
mod sessions;
mod stores;
#[cfg(test)]
mod tests;
mod turns;
mod usage;

use readiness_api::{Check, Detail, ProcessState};

pub use self::agents::agent_databases;
pub use self::boots::{Boot, History, Outcome, Update};
pub use self::config::Config;
pub use self::config_records::config_path;
pub use self::document::may_be_json5;
pub use self::log::log_files;
pub use self::profile::profile_of;
use crate::draft::Draft;
use crate::home::user_dir;
use crate::kind::Definition;
use crate::probe::Finding;
use crate::probe::resources::ResourcesProbe;
use crate::sampler::Listed;

/// The database that all the agents of a home share.
pub const SHARED_DATABASE: &str = "state/openclaw.sqlite";
/// OpenClaw's commands note each start, stop and restart here.
pub const COMMAND_LOG: &str = "logs/gateway-restart.log";
/// The port of a gateway that is given none.
pub const DEFAULT_PORT: u16 = 18789;
const CONFIG: &str = "openclaw.json";
const USUAL_HOME: &str = ".openclaw";

pub(crate) const DEFINITION: Definition = Definition {
    name: "openclaw",
    title: "OpenClaw",
    platform: "openclaw",
    home_variable: "OPENCLAW_STATE_DIR",
    usual_home: || user_dir().join(USUAL_HOME),
    config_file: CONFIG,
    marks: &[CONFIG, SHARED_DATABASE],
    finder: |home| Box::new(finder::ProcessFinder::new(home)),
    api: || Box::<api::OpenClawApi>::default(),
    checks: &[
        Listed::of::<stores::StoresProbe>(),
        Listed::of::<config_check::ConfigProbe>(),
        Listed::of::<ResourcesProbe>(),
    ],
    read_usage: crate::probe::read_once::<stores::StoresProbe>,
    newest_tested: "2026.9.6",
};

/// While a gateway starts, it makes its tables or migrates those of an older version.
fn unless_starting(finding: Finding, draft: &Draft<'_>) -> Finding {
    match (finding.check.detail, draft.process) {
        (Some(Detail::NotUnderstood), ProcessState::Starting) => {
            Check::degraded(Detail::NotChecked).into()
        }
        _ => finding,
    }
}
