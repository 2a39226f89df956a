//! The processes of the host at one moment, with their names and families.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use readiness_probes::process::{Identity, identify};
use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

/// Linux keeps this many bytes of a name.
const NAME_BYTES: usize = 15;
const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug)]
pub(crate) struct ProcessEntry {
    pub identity: Identity,
    pub parent: Option<u32>,
    pub name: String,
    pub argv: Vec<String>,
    pub age: Duration,
    /// It is this user's.
    pub is_ours: bool,
    pub is_gateway: bool,
}

/// Oldest first. Zombies and threads are left out.
pub(crate) struct ProcessTable(pub Vec<ProcessEntry>);

impl ProcessTable {
    pub(crate) fn take() -> Result<ProcessTable> {
        let mut system = System::new().context("processes cannot be listed")?;
        let wanted = ProcessRefreshKind::nothing()
            .without_tasks()
            .with_cmd(UpdateKind::Always)
            .with_exe(UpdateKind::Always)
            .with_user(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
        let all = system.processes();
        let own = all.values().find(|process| process.pid().as_u32() == std::process::id());
        let own_user = own.context("processes cannot be listed")?.user_id();
        let entry = |process: &Process| {
            Some(ProcessEntry {
                identity: identify(process.pid().as_u32())?,
                parent: process.parent().map(|parent| parent.as_u32()),
                name: whole_name(process),
                argv: process.cmd().iter().map(|word| word.to_string_lossy().into()).collect(),
                age: Duration::from_secs(process.run_time()),
                is_ours: own_user.is_some() && process.user_id() == own_user,
                is_gateway: super::processes::is_gateway(process),
            })
        };
        let mut entries: Vec<_> = all.values().filter_map(entry).collect();
        entries.sort_by_key(|entry| (entry.identity.start_time, entry.identity.pid));
        Ok(ProcessTable(entries))
    }

    pub(crate) fn get(&self, pid: u32) -> Option<&ProcessEntry> {
        self.0.iter().find(|entry| entry.identity.pid == pid)
    }

    pub(crate) fn children(&self, pid: u32) -> impl Iterator<Item = &ProcessEntry> {
        self.0.iter().filter(move |entry| entry.parent == Some(pid))
    }

    /// A process and all its descendants, oldest first.
    pub(crate) fn tree(&self, pid: u32) -> impl Iterator<Item = &ProcessEntry> {
        self.0
            .iter()
            .filter(move |it| self.lineage(it.identity.pid).any(|it| it.identity.pid == pid))
    }

    /// A process, its parent, and so on up.
    pub(crate) fn lineage(&self, pid: u32) -> impl Iterator<Item = &ProcessEntry> {
        std::iter::successors(self.get(pid), |entry| self.get(entry.parent?)).take(MAX_DEPTH)
    }
}

/// A variable that a process was started with.
pub(crate) fn variable_of(pid: u32, name: &str) -> Option<String> {
    let (mut system, only) = (System::new().ok()?, [sysinfo::Pid::from_u32(pid)]);
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&only), false, wanted);
    let mut all = system.process(only[0])?.environ().iter();
    all.find_map(|it| Some(it.to_str()?.strip_prefix(name)?.strip_prefix('=')?.into()))
}

/// The other processes that have one of these files open, by its real path. Only
/// Linux shows that, and only root sees other users' processes.
pub(crate) fn holders_of(files: &[PathBuf]) -> Vec<u32> {
    let entries = |folder: &Path| std::fs::read_dir(folder).into_iter().flatten().flatten();
    let holder = |process: std::fs::DirEntry| {
        let pid =
            process.file_name().to_str()?.parse().ok().filter(|it| *it != std::process::id())?;
        let mut open = entries(&process.path().join("fd")).flat_map(|it| it.path().read_link());
        open.any(|it| files.contains(&it)).then_some(pid)
    };
    entries(Path::new("/proc")).filter_map(holder).collect()
}

/// A name that may have been cut is completed from the program's path, or from a script's.
fn whole_name(process: &Process) -> String {
    let name = process.name().to_string_lossy();
    let paths = process.cmd().iter().take(2).map(Path::new).chain(process.exe());
    let mut files = paths.filter_map(|path| Some(path.file_name()?.to_string_lossy()));
    files.find(|file| name.len() == NAME_BYTES && file.starts_with(&*name)).unwrap_or(name).into()
}
