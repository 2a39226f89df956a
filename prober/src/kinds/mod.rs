//! The kinds of target. Each is one folder, and one entry of [`KINDS`]. Nothing else names a kind.

mod hermes;
mod host;
mod http;
mod kind;
mod maestro;
mod openclaw;
mod tmux;

use anyhow::{Context, Result};

use self::hermes::HermesJob;
use self::host::HostJob;
use self::kind::Kind;
pub(crate) use self::kind::Reader;
use crate::gateway::home::HomeRequest;
use crate::sys::owner::{Serve, jobs};
pub(crate) use crate::target::Discovery;

/// The first is the kind of a `[[target]]` that names none.
pub(crate) const KINDS: &[Kind] =
    &[hermes::KIND, openclaw::KIND, http::KIND, tmux::KIND, maestro::KIND, host::KIND];

jobs!(KindJob: HomeRequest, HermesJob, HostJob);

impl Serve for HomeRequest {
    fn serve(self) -> Result<serde_json::Value> {
        let serve = KINDS.iter().find(|kind| kind.name == self.kind).and_then(|kind| kind.serve);
        serve.context("there is no such kind of gateway")?(self.job, &self.home)
    }
}

/// Whether a command line may run, replace or update a gateway of any kind.
pub(crate) fn is_gateway_command(argv: &[String]) -> bool {
    KINDS.iter().any(|kind| (kind.is_gateway_command)(argv))
}
