//! What the prober reads in a home at every probe, beside the report.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use prober_policy::PlannedRestart;
use readiness_api::{Detail, ProcessState};
use readiness_probes::process::Identity;
use readiness_probes::{Home, Look, Options};
use serde::{Deserialize, Serialize};

use super::log::NewErrors;
use super::{HomeJob, LogCursor};
use crate::gateway::{Effort, Product};
use crate::supervisor::Ending;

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
    /// The start that is under way, where its progress can be measured.
    pub start: Option<Effort>,
    pub ending: Ending,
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

/// Makes a report with the sidecar's own probes.
#[derive(Serialize, Deserialize)]
pub(crate) struct RunProbes {
    pub options: Options,
}

impl HomeJob for RunProbes {
    type Reply = Look;

    fn run<P: Product>(self, home: &Home) -> Result<Self::Reply> {
        Ok(tokio::runtime::Handle::current().block_on(readiness_probes::look(home, &self.options)))
    }

    fn extra_time(&self) -> Duration {
        self.options.api_timeout
    }
}

/// Replies with the reason why the home has no gateway of its own, if it has none.
#[derive(Serialize, Deserialize)]
pub(crate) struct ReadRole;

impl HomeJob for ReadRole {
    type Reply = Option<String>;

    fn run<P: Product>(self, home: &Home) -> Result<Self::Reply> {
        Ok(match readiness_probes::presence(home).detail {
            Some(Detail::ServedElsewhere) => Some("another gateway serves it".into()),
            Some(Detail::NoGateway) => Some("no gateway has run there".into()),
            _ => None,
        })
    }
}
