//! A shell that runs a target in the foreground may do so in a loop, and is then a supervisor of sorts.

use readiness_probes::process::Identity;

use super::definition::QUERY_LIMIT;
use crate::sys::owner::blocking;
use crate::sys::process_table::ProcessTable;
use crate::sys::processes;

const SHELLS: &[&str] = &["sh", "ash", "bash", "dash", "fish", "ksh", "zsh"];

/// The nearest shell above a living process, if that shell does nothing but wait for it.
pub(super) async fn waiting_for(process: Identity) -> Option<Identity> {
    let table = blocking(QUERY_LIMIT, ProcessTable::take).await.ok()?.ok()?;
    // A shell above the prober waits for the prober, and not for what that has started.
    let above = table.lineage(process.pid).skip(1);
    let mut above = above.take_while(|it| it.identity.pid != std::process::id());
    let shell = above.find(|it| SHELLS.contains(&&*it.name))?;
    // The first process adopts every orphan, and so waits for none of them in particular.
    (shell.identity.pid != 1 && table.children(shell.identity.pid).count() == 1)
        .then_some(shell.identity)
}

/// Whether the shell has gone on to another command since `dead` ended, such as the `sleep` of a loop.
pub(super) async fn has_gone_on(shell: Identity, dead: Identity) -> bool {
    if !processes::exists(shell) {
        return false;
    }
    let Ok(Ok(table)) = blocking(QUERY_LIMIT, ProcessTable::take).await else { return true };
    let mut children = table.children(shell.pid).map(|child| child.identity);
    children.any(|it| it != dead && !it.is_older_than(dead) && !processes::is_own_ancestor(it.pid))
}
