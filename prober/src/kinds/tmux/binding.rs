//! Which pane of a session is the agent's. When its pane closes, a person's own may become the first, and
//! that one must be neither read nor restarted.

use anyhow::{Result, bail, ensure};
use readiness_probes::process::Identity;
use serde::{Deserialize, Serialize};

use super::client::Pane;
use crate::sys::clock;
use crate::sys::process_table::ProcessTable;
use crate::sys::shell::is_shell;

/// Where the agent was last seen.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct PaneBinding {
    server_pid: u32,
    pane: String,
    program: String,
    /// The panes that were beside it.
    others: Vec<String>,
    /// The process of its pane, unless that was at a prompt.
    #[serde(default)]
    pub(super) process: Option<Identity>,
    /// A process of another boot may have the same identity.
    #[serde(default)]
    boot: String,
}

impl PaneBinding {
    /// For an agent whose pane is not in its session: the process that has outlived that pane, if any.
    /// It is an error if the agent may be well, and only out of sight.
    pub(super) fn leftover(&self, all: &[Pane]) -> Result<Option<Identity>> {
        let Some(process) = self.process else { return Ok(None) };
        let (table, server) = (ProcessTable::take()?, self.server_pid);
        let Some(found) = table.get(process.pid).filter(|it| it.identity == process) else {
            return Ok(None);
        };
        if found.parent != Some(server) {
            // It has outlived the tmux server too.
            return Ok(Some(process).filter(|_| self.boot == clock::now().boot));
        }
        let panes: Vec<_> = all.iter().filter(|pane| pane.server_pid == server).collect();
        ensure!(
            !panes.is_empty(),
            "it still runs, but its tmux does not answer: `kill -USR1 {server}` makes a new socket"
        );
        match panes.iter().find(|pane| pane.id == self.pane) {
            Some(pane) => bail!("it still runs, but in the session {}", pane.session),
            None => Ok(Some(process)),
        }
    }
}

/// The pane that it had, else a new first pane, else one in which its program has been started by hand.
pub(super) fn find<'a>(panes: &'a [Pane], binding: &mut Option<PaneBinding>) -> Option<&'a Pane> {
    let first = panes.first()?;
    // Another server gives the same ids to other panes.
    let found = match binding.as_ref().filter(|binding| binding.server_pid == first.server_pid) {
        None => first,
        Some(binding) => (panes.iter().find(|pane| pane.id == binding.pane))
            .or(Some(first).filter(|pane| !binding.others.contains(&pane.id)))
            .or(panes.iter().find(|it| it.program == binding.program && !is_shell(&it.program)))?,
    };
    *binding = Some(PaneBinding {
        server_pid: found.server_pid,
        pane: found.id.clone(),
        program: found.program.clone(),
        others: panes.iter().map(|pane| pane.id.clone()).filter(|id| *id != found.id).collect(),
        process: None,
        boot: clock::now().boot,
    });
    Some(found)
}
