//! The program in an agent's session, which Maestro takes no notice of. Maestro types its command into the session's
//! shell, with the agent's id in a variable, so it can be found among this machine's processes.

use readiness_probes::process::{Identity, Liveness, liveness};
use serde::{Deserialize, Serialize};

use crate::sys::process_table::{ProcessEntry, ProcessTable, variable_of};
use crate::sys::{clock, processes, shell};

const ID_VARIABLE: &str = "AIM_AGENT_ID";

/// Where an agent's program was last seen.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Program {
    agent_id: String,
    process: Identity,
    shell: Identity,
    /// A process of another boot may have the same identity.
    boot: String,
}

/// What is wrong with the program, if that is certain. One that has never been seen may be out of sight.
pub(super) fn trouble(agent_id: &str, last: &mut Option<Program>) -> Option<&'static str> {
    let boot = clock::now().boot;
    last.take_if(|it| it.agent_id != agent_id || it.boot != boot || !processes::exists(it.shell));
    if last.as_ref().is_some_and(|it| liveness(it.process) == Liveness::Running) {
        return None;
    }
    let table = ProcessTable::take().ok()?;
    let has_id = |it: &ProcessEntry| {
        variable_of(it.identity.pid, ID_VARIABLE).is_some_and(|id| id == agent_id)
    };
    let shells = table.0.iter().filter(|it| shell::is_interactive(it));
    let jobs =
        shells.flat_map(|shell| table.children(shell.identity.pid).map(move |it| (shell, it)));
    let jobs: Vec<_> = jobs.filter(|(_, job)| has_id(job)).collect();
    // A window that is opened later has the variable from its start. What runs there may be the agent started by
    // hand, but its end shows nothing.
    if let Some((shell, job)) = jobs.iter().find(|(shell, _)| !has_id(shell)) {
        let (agent_id, process, shell) = (agent_id.into(), job.identity, shell.identity);
        *last = Some(Program { agent_id, process, shell, boot });
    }
    let is_suspended =
        |(_, job): &(_, &ProcessEntry)| liveness(job.identity) == Liveness::Suspended;
    match liveness(last.as_ref()?.process) {
        _ if !jobs.iter().all(is_suspended) => None,
        Liveness::Suspended => Some("its program is suspended"),
        Liveness::Gone => Some("its program has exited"),
        _ => None,
    }
}
