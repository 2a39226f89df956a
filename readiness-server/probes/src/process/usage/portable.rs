//! Measures a process tree where there is no `/proc`. Threads and another process's rlimits are not shown here.

use std::time::{Duration, Instant};

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System};

use super::{Limit, MAX_PROCESSES, Resource, Usage};

/// Finding the descendants takes a scan of every process. Between scans, only the known ones are measured.
const SCAN_INTERVAL: Duration = Duration::from_secs(60);

/// Measures one process tree, again and again.
pub(crate) struct Meter {
    root: Pid,
    tree: Vec<Pid>,
    scanned: Option<Instant>,
}

impl Meter {
    pub(crate) fn new(pid: u32) -> Self {
        Self { root: Pid::from_u32(pid), tree: Vec::new(), scanned: None }
    }

    pub(crate) fn measure(&mut self) -> Usage {
        let Ok(mut system) = System::new() else { return Usage::default() };
        self.scanned.take_if(|at| at.elapsed() >= SCAN_INTERVAL);
        let wanted =
            self.scanned.map_or(ProcessesToUpdate::All, |_| ProcessesToUpdate::Some(&self.tree));
        system.refresh_processes_specifics(
            wanted,
            true,
            ProcessRefreshKind::nothing().without_tasks().with_memory(),
        );
        system.refresh_memory();
        let Some(root) = system.process(self.root) else { return Usage::default() };
        let tree = tree_of(root, &system);
        self.tree = tree.iter().map(|process| process.pid()).collect();
        self.scanned.get_or_insert_with(Instant::now);

        // sysinfo gives 0 for what it may not read.
        let held = (root.memory() > 0).then(|| tree.iter().map(|process| process.memory()).sum());
        let (total, available) = (system.total_memory(), system.available_memory());
        let host = (available > 0).then(|| Limit::shared(total, total.saturating_sub(available)));
        let descriptors = root.open_files().filter(|count| *count > 0).map(|count| count as u64);
        Usage {
            memory_bytes: Resource { held, limits: host.into_iter().collect() },
            descriptors: Resource { held: descriptors, limits: Vec::new() },
            threads: Resource::default(),
            children: Some(tree.len() as u64 - 1),
        }
    }
}

/// `root` and its descendants.
fn tree_of<'a>(root: &'a Process, system: &'a System) -> Vec<&'a Process> {
    let (mut tree, mut visited) = (vec![root], 0);
    while let Some(&parent) = tree.get(visited) {
        // On Windows an orphan keeps its parent's pid, which a later process may take.
        let children = system.processes().values().filter(|it| {
            it.parent() == Some(parent.pid())
                && it.pid() != root.pid()
                && it.start_time() >= parent.start_time()
        });
        tree.extend(children.take(MAX_PROCESSES.saturating_sub(tree.len())));
        visited += 1;
    }
    tree
}
