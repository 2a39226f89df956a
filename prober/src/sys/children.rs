//! The processes that a target has started, less those that are meant to outlive it.

use readiness_probes::process::{self, Identity, identify};
use serde::{Deserialize, Serialize};
use sysinfo::{Pid, Process, UpdateKind};

use super::console::one_line;
use super::process_table::{ProcessReader, argv_of, variable_in};
use super::processes;

const MAX_CHILDREN: usize = 1024;
const OWN_PROGRAMS: [&str; 2] = ["readiness-server", "prober"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Child {
    pub identity: Identity,
    /// The program's name alone, since its arguments may hold a secret.
    pub name: String,
}

/// How to tell an agent's own helpers from work that a user has detached on purpose.
#[derive(Clone, Debug)]
pub(crate) struct Detachment {
    /// The agent gives its helpers sessions of their own, and this variable. Any other process that has a
    /// session of its own was detached.
    pub helper_variable: &'static str,
    /// The background work that the agent keeps a list of, and takes up again after a restart.
    pub background: Vec<u32>,
}

/// What `root` has started, at any depth. A process that is spared takes all below it along.
pub(crate) fn of(
    root: Identity,
    detachment: Option<&Detachment>,
    is_gateway: fn(&[String]) -> bool,
) -> Vec<Child> {
    below(root, |child, parent, parent_is_root| {
        is_own_program(child)
            || is_gateway(&argv_of(child))
            || detachment.is_some_and(|it| it.covers(child, parent, parent_is_root))
    })
}

/// What a wrapper has started, at any depth, with nothing spared.
pub(crate) fn all_of(root: Identity) -> Vec<Identity> {
    below(root, |_, _, _| false).into_iter().map(|child| child.identity).collect()
}

/// `spares` is given a process, its parent, and whether that parent is `root`.
fn below(root: Identity, spares: impl Fn(&Process, &Process, bool) -> bool) -> Vec<Child> {
    let known = process::descendants(root.pid);
    if known.as_ref().is_some_and(|known| known.is_empty()) {
        return Vec::new();
    }
    let Some(mut reader) = ProcessReader::new() else { return Vec::new() };
    let known: Option<Vec<_>> = known.map(|known| known.into_iter().chain([root.pid]).collect());
    let all = reader.many(known.as_deref(), |it| {
        it.with_cmd(UpdateKind::Always).with_environ(UpdateKind::Always)
    });

    let (mut found, mut unvisited) = (Vec::<Child>::new(), vec![root]);
    while let Some(identity) = unvisited.pop().filter(|_| found.len() < MAX_CHILDREN) {
        let Some(parent) = all.get(&Pid::from_u32(identity.pid)) else { continue };
        for child in all.values().filter(|it| it.parent() == Some(parent.pid())) {
            let is_spared = spares(child, parent, identity == root);
            // Where a parent's id is kept after its death, an older process may seem to be a child.
            let is_new = |it: &Identity| {
                !it.is_older_than(identity) && found.iter().all(|old| old.identity != *it)
            };
            if let Some(identity) =
                identify(child.pid().as_u32()).filter(|it| !is_spared && is_new(it))
            {
                found.push(Child { identity, name: one_line(&child.name().to_string_lossy(), 40) });
                unvisited.push(identity);
            }
        }
    }
    found.sort_by_key(|child| (child.identity.start_time, child.identity.pid));
    if processes::exists(root) { found } else { Vec::new() }
}

fn is_own_program(process: &Process) -> bool {
    let program = process.cmd().first().and_then(|word| std::path::Path::new(word).file_stem());
    OWN_PROGRAMS.iter().any(|own| program == Some(own.as_ref()))
}

impl Detachment {
    fn covers(&self, child: &Process, parent: &Process, parent_is_agent: bool) -> bool {
        let is_helper =
            parent_is_agent && variable_in(child.environ(), self.helper_variable).is_some();
        self.background.contains(&child.pid().as_u32())
            || (child.session_id() != parent.session_id() && !is_helper)
            || (ignores_hangups(child) && !ignores_hangups(parent))
    }
}

/// That is what `nohup` does. Only Linux shows it.
fn ignores_hangups(process: &Process) -> bool {
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", process.pid())).unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    ignored
        .filter(|_| process::HAS_PROCFS)
        .and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok())
        .is_some_and(|mask| mask & 1 == 1)
}
