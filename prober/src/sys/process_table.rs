//! The processes of the host at one moment, with their names and families.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use readiness_probes::process::{Identity, identify};
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

/// Linux keeps this many bytes of a name.
const NAME_BYTES: usize = 15;
const MAX_DEPTH: usize = 64;

/// The one way in which processes are read. Each call reads only the processes and the fields that it names.
pub(crate) struct ProcessReader(System);

impl ProcessReader {
    pub(crate) fn new() -> Option<Self> {
        System::new().ok().map(Self)
    }

    pub(crate) fn one(
        &mut self,
        pid: u32,
        fields: impl FnOnce(ProcessRefreshKind) -> ProcessRefreshKind,
    ) -> Option<&Process> {
        self.many(Some(&[pid]), fields).get(&Pid::from_u32(pid))
    }

    /// With no `pids`, it walks the whole table.
    pub(super) fn many(
        &mut self,
        pids: Option<&[u32]>,
        fields: impl FnOnce(ProcessRefreshKind) -> ProcessRefreshKind,
    ) -> &HashMap<Pid, Process> {
        let pids: Option<Vec<_>> = pids.map(|it| it.iter().copied().map(Pid::from_u32).collect());
        let which = pids.as_deref().map_or(ProcessesToUpdate::All, ProcessesToUpdate::Some);
        let fields = fields(ProcessRefreshKind::nothing().without_tasks());
        self.0.refresh_processes_specifics(which, true, fields);
        self.0.processes()
    }
}

pub(crate) fn argv_of(process: &Process) -> Vec<String> {
    process.cmd().iter().map(|word| word.to_string_lossy().into()).collect()
}

pub(crate) fn variable_in<'a>(environment: &'a [OsString], name: &str) -> Option<&'a str> {
    environment.iter().find_map(|it| it.to_str()?.strip_prefix(name)?.strip_prefix('='))
}

#[derive(Clone, Debug)]
pub(crate) struct ProcessEntry {
    pub identity: Identity,
    pub parent: Option<u32>,
    pub name: String,
    pub argv: Vec<String>,
    pub age: Duration,
    /// It is this user's.
    pub is_ours: bool,
}

/// Oldest first. Zombies and threads are left out.
pub(crate) struct ProcessTable(pub Vec<ProcessEntry>);

impl ProcessTable {
    pub(crate) fn take() -> Result<ProcessTable> {
        let mut reader = ProcessReader::new().context("processes cannot be listed")?;
        let always = UpdateKind::Always;
        let all = reader.many(None, |it| it.with_cmd(always).with_exe(always).with_user(always));
        let own = all.values().find(|process| process.pid().as_u32() == std::process::id());
        let own_user = own.context("processes cannot be listed")?.user_id();
        let entry = |process: &Process| {
            Some(ProcessEntry {
                identity: identify(process.pid().as_u32())?,
                parent: process.parent().map(|parent| parent.as_u32()),
                name: whole_name(process),
                argv: argv_of(process),
                age: Duration::from_secs(process.run_time()),
                is_ours: own_user.is_some() && process.user_id() == own_user,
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
    let mut reader = ProcessReader::new()?;
    let process = reader.one(pid, |it| it.with_environ(UpdateKind::Always))?;
    variable_in(process.environ(), name).map(Into::into)
}

/// A name that may have been cut is completed from the program's path, or from a script's.
fn whole_name(process: &Process) -> String {
    let name = process.name().to_string_lossy();
    let paths = process.cmd().iter().take(2).map(Path::new).chain(process.exe());
    let mut files = paths.filter_map(|path| Some(path.file_name()?.to_string_lossy()));
    files.find(|file| name.len() == NAME_BYTES && file.starts_with(&*name)).unwrap_or(name).into()
}
