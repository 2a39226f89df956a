//! What the prober reads in a home at every probe, beside the report.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use prober_policy::{OtherStarter, PlannedRestart};
use readiness_api::{Detail, ProcessState};
use readiness_probes::Home;
use readiness_probes::process::Identity;
use serde::{Deserialize, Serialize};

use super::LogCursor;
use super::log::NewErrors;
use crate::gateway::{Effort, Product};
use crate::supervisor::{Ending, Service};
use crate::sys::command::Launch;
use crate::sys::process_table::ProcessTable;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct HomeState {
    pub process: ProcessState,
    pub instance: Option<String>,
    /// The last recorded process, alive or not.
    pub recorded: Option<Identity>,
    /// That process was just seen in our PID namespace.
    pub visible: bool,
    pub argv0: Option<PathBuf>,
    pub plan: Option<PlannedRestart>,
    pub abandoned_update: Option<AbandonedUpdate>,
    /// Each with whether it followed an orderly exit.
    pub starts: Vec<(Timestamp, bool)>,
    /// Each start has Telegram drop the messages that were waiting.
    pub drops_messages: bool,
    /// The start that is under way, where its progress can be measured.
    pub start: Option<Effort>,
    pub ending: Ending,
    /// When a gateway last wrote its heartbeat, where it keeps one.
    pub heartbeat: Option<Timestamp>,
    /// The pids of the work that its users have put in the background.
    pub background: Vec<u32>,
    /// This process was asked to stop, and has not taken that in.
    pub stop_requested: bool,
    /// The config or `.env` is newer than the gateway's last word.
    pub settings_changed: bool,
    /// The digest of a config that no gateway is known to have loaded, for [`Product::CONFIG_TEST`].
    pub untested_config: Option<String>,
    pub new_errors: NewErrors,
    pub error_log: LogCursor,
    /// The restarts that Guardian Angel made.
    pub inherited_restarts: Vec<Timestamp>,
}

/// An update that is no longer running, and has not ended.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct AbandonedUpdate {
    pub summary: String,
    pub advice: String,
}

/// How a gateway's program is installed for a home.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Install {
    pub program: Option<PathBuf>,
    /// The name by which the program must be told of this home, lest a command go to another.
    pub profile: Option<String>,
    /// The variables without which the program would not find the config of this home.
    pub env: Vec<(String, OsString)>,
    pub user_service: Option<Service>,
    /// The program that the gateway recorded is not on this file system, so it ran in a container.
    pub ran_elsewhere: bool,
}

impl Install {
    /// Adds `option` and the profile, unless the command names a profile already, by `--profile` or by `alias`.
    pub(crate) fn name_profile(&self, launch: &mut Launch, option: &str, alias: &str) {
        let names_one =
            |word: &OsString| word == alias || word.to_string_lossy().starts_with("--profile");
        if let Some(profile) = &self.profile
            && !launch.argv.iter().any(names_one)
        {
            launch.argv.splice(1..1, [option.into(), profile.into()]);
        }
    }
}

/// A command older than `grace` is not going to start anything. Nor are the dead gateway's `children`, though
/// one that was only forked has its command line.
pub(super) fn find_other_starter<P: Product>(
    home: &Home,
    grace: Duration,
    children: &[Identity],
) -> Result<OtherStarter> {
    let ProcessTable(mut recent) = ProcessTable::take()?;
    recent.retain(|it| it.age < grace && !children.contains(&it.identity));
    Ok(P::other_starter(home, &recent))
}

/// Why the home has no gateway of its own, if it has none.
pub(super) fn why_no_gateway(home: &Home) -> Option<String> {
    match readiness_probes::presence(home).detail {
        Some(Detail::ServedElsewhere) => Some("another gateway serves it".into()),
        Some(Detail::NoGateway) => Some("no gateway has run there".into()),
        _ => None,
    }
}
