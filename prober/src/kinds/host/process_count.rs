//! Too many processes of one program, and which of them may be ended.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result, ensure};
use readiness_probes::process::{Identity, listeners_on};

use super::Host;
use super::check::{CheckOutcome, Failed};
use super::repair::Repair;
use crate::kinds::is_gateway_command;
use crate::sys::http::is_this_machine;
use crate::sys::process_table::ProcessTable;
use crate::target::TargetContext;

pub(super) fn count(program: &str, most: u32) -> CheckOutcome {
    let count = ProcessTable::take()?.0.iter().filter(|process| process.name == program).count();
    let summary = format!("{count} processes of {program} are running, which is over {most}");
    Ok((count > most as usize).then(|| Failed::new(summary, "End those that are left over.")))
}

pub(super) async fn with_repair(
    fault: Failed,
    program: &str,
    most: u32,
    cx: TargetContext<'_>,
    host: &Host,
) -> Failed {
    match find_surplus(program, most, cx, host).await {
        Ok(processes) => fault.repaired_by(Repair::End { program: program.into(), processes }),
        Err(reason) => Failed { advice: format!("The prober ends none: {reason:#}."), ..fault },
    }
}

async fn find_surplus(
    program: &str,
    most: u32,
    cx: TargetContext<'_>,
    host: &Host,
) -> Result<Vec<Identity>> {
    // Taken first, so that a target that starts meanwhile is not in it.
    let table = ProcessTable::take()?;
    let mut watched = BTreeSet::new();
    for target in &host.watched {
        let found = processes_of(TargetContext { target, ..cx }, &table).await;
        watched
            .extend(found.with_context(|| format!("it cannot tell which are {}'s", target.name))?);
    }
    let surplus = surplus(&table, program, most, watched);
    ensure!(!surplus.is_empty(), "the rest are other users', or a watched target's");
    Ok(surplus)
}

/// The oldest of this user's, until `most` of theirs are left. A watched process is spared with all
/// that descends from it and all that it descends from. So is a gateway, and the prober itself.
fn surplus(
    table: &ProcessTable,
    program: &str,
    most: u32,
    mut watched: BTreeSet<u32>,
) -> Vec<Identity> {
    watched
        .extend(table.0.iter().filter(|it| is_gateway_command(&it.argv)).map(|it| it.identity.pid));
    watched.insert(std::process::id());
    let lineage = |pid| table.lineage(pid).map(|process| process.identity.pid);
    let ancestors: BTreeSet<_> = watched.iter().copied().flat_map(lineage).collect();
    let is_spared = |pid| ancestors.contains(&pid) || lineage(pid).any(|it| watched.contains(&it));
    let ours = table.0.iter().filter(|process| process.is_ours && process.name == program);
    let excess = ours.clone().count().saturating_sub(most as usize);
    ours.map(|process| process.identity).filter(|it| !is_spared(it.pid)).take(excess).collect()
}

/// The pids that are a target's own, on this host.
async fn processes_of(cx: TargetContext<'_>, table: &ProcessTable) -> Result<Vec<u32>> {
    let notes = cx.target.stored(cx.store).notes;
    let mut pids = cx.target.kind.pids(cx).await?;
    pids.extend([notes.started, notes.launched].iter().flatten().map(|it| it.pid));
    let url = cx.target.kind.url();
    if let Some((url, port)) = url.and_then(|url| Some((url, url.port_or_known_default()?))) {
        // Any name may be this host's own, so whatever listens on the port here is spared.
        match listeners_on(port) {
            Some(listeners) if listeners.is_empty() && is_this_machine(url) => {
                pids.extend(opaque(table))
            }
            Some(listeners) => pids.extend(listeners),
            None => {
                ensure!(!is_this_machine(url), "this system does not say what listens on a port")
            }
        }
    }
    Ok(pids)
}

/// This user's processes whose sockets Linux hides, as it does once a program has been given a capability.
fn opaque(table: &ProcessTable) -> impl Iterator<Item = u32> {
    let ours = table.0.iter().filter(|process| process.is_ours).map(|it| it.identity.pid);
    ours.filter(|pid| std::fs::read_dir(format!("/proc/{pid}/fd")).is_err())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::process_table::ProcessEntry;

    #[test]
    fn no_process_of_another_user_or_of_a_watched_family_is_surplus() {
        // Above any real pid, and so apart from this process's own.
        const BASE: u32 = 1 << 30;
        let entry = |(pid, parent, is_ours): (u32, u32, bool)| ProcessEntry {
            identity: Identity { pid: BASE + pid, start_time: 0 },
            parent: Some(BASE + parent),
            name: "node".into(),
            argv: Vec::new(),
            age: std::time::Duration::ZERO,
            is_ours,
        };
        let family = [(1, 0, true), (2, 1, true), (3, 2, true)];
        let others = [(4, 0, false), (5, 1, true), (6, 0, true)];
        let table = ProcessTable(family.into_iter().chain(others).map(entry).collect());
        let ended = |most| {
            let surplus = surplus(&table, "node", most, [BASE + 2].into());
            surplus.iter().map(|process| process.pid - BASE).collect::<Vec<_>>()
        };
        assert_eq!([ended(0), ended(4), ended(5)], [vec![5, 6], vec![5], vec![]]);
    }
}
