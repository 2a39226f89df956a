//! Which pane of a session is the agent's. When its pane closes, a person's own may become the first, and
//! that one must be neither read nor restarted.

use readiness_probes::process::Identity;
use serde::{Deserialize, Serialize};

use super::client::Pane;
use super::shell::is_shell;
use crate::system::census::Census;

/// Where the agent was last seen.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Seat {
    server_pid: u32,
    pane: String,
    program: String,
    /// The panes that were beside it.
    others: Vec<String>,
    /// The process of its pane, unless that was at a prompt.
    #[serde(default)]
    pub(super) process: Option<Identity>,
}

impl Seat {
    /// The pid of its server, if the agent still runs under it. A session that tmux cannot find may only
    /// have been renamed, or have lost its socket to a cleaner of /tmp.
    pub(super) fn live_server(&self) -> anyhow::Result<Option<u32>> {
        let Some(process) = self.process else { return Ok(None) };
        let census = Census::take()?;
        let now = census.get(process.pid).filter(|now| now.identity == process);
        Ok(now.and_then(|now| now.parent).filter(|parent| *parent == self.server_pid))
    }
}

/// The pane that it had, else a new first pane, else one in which its program has been started by hand.
pub(super) fn find<'a>(panes: &'a [Pane], seat: &mut Option<Seat>) -> Option<&'a Pane> {
    let first = panes.first()?;
    // Another server gives the same ids to other panes.
    let found = match seat.as_ref().filter(|seat| seat.server_pid == first.server_pid) {
        None => first,
        Some(seat) => (panes.iter().find(|pane| pane.id == seat.pane))
            .or(Some(first).filter(|pane| !seat.others.contains(&pane.id)))
            .or(panes.iter().find(|it| it.program == seat.program && !is_shell(&it.program)))?,
    };
    *seat = Some(Seat {
        server_pid: found.server_pid,
        pane: found.id.clone(),
        program: found.program.clone(),
        others: panes.iter().map(|pane| pane.id.clone()).filter(|id| *id != found.id).collect(),
        process: None,
    });
    Some(found)
}
