//! What a living process shows of who started it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use readiness_probes::process::{Identity, identify};
use sysinfo::{Pid, UpdateKind};

use super::definition::Address;
use crate::sys::process_table::{ProcessReader, argv_of, variable_in};
use crate::sys::shell::SHELLS;

/// Programs that a service's command may go through on its way to the target, beside a shell or any launcher that
/// keeps its child in its own process group. Anything else in between, such as tmux, cron or a dashboard,
/// makes the service that program's and not the target's.
pub(super) const LAUNCHERS: &[&str] =
    &["uv", "uvx", "pipx", "poetry", "su", "sudo", "runuser", "tini", "dumb-init", "flock"];
const MAX_WRAPPERS: usize = 6;

/// A process, the wrappers above it, and the first parent that is no wrapper.
pub(super) struct Lineage {
    pub process: Member,
    /// The process and its wrappers. A supervisor that runs the target names one of these.
    pub pids: Vec<u32>,
    pub parent: Member,
    /// The content of `/proc/PID/cgroup`.
    pub cgroups: String,
}

#[derive(Default)]
pub(super) struct Member {
    pub identity: Option<Identity>,
    pub name: String,
    pub argv: Vec<String>,
    pub uid: Option<u32>,
    pub cwd: Option<PathBuf>,
    pub program: Option<PathBuf>,
    pub environment: Vec<OsString>,
    parent: Option<u32>,
}

impl Lineage {
    /// `None` if the process has gone, or has no parent in sight. `is_supervised` ends the search early,
    /// since a supervisor too may share its process group.
    pub(super) fn of(target: Identity, is_supervised: fn(&Lineage) -> bool) -> Option<Lineage> {
        let mut reader = ProcessReader::new()?;
        let process = Member::read(&mut reader, target.pid).filter(|it| it.identity.is_some())?;
        let (mut child, mut parent) = (target.pid, process.parent?);
        let mut lineage = Lineage {
            process,
            pids: vec![child],
            parent: Member::read(&mut reader, parent)?,
            cgroups: std::fs::read_to_string(format!("/proc/{child}/cgroup")).unwrap_or_default(),
        };
        while let Some(above) = lineage.parent.parent
            && (lineage.parent.is_wrapper() || share_group(child, parent))
            && lineage.pids.len() <= MAX_WRAPPERS
            && !is_supervised(&lineage)
        {
            lineage.pids.push(parent);
            (child, parent) = (parent, above);
            lineage.parent = Member::read(&mut reader, parent)?;
        }
        Some(lineage)
    }

    /// The service of this name, whose supervisor's commands lie beside the parent or on its `PATH`.
    pub(super) fn address(&self, name: impl Into<String>, server: Option<String>) -> Address {
        let Member { argv, program, .. } = &self.parent;
        let files = argv.iter().take(2).map(Path::new).chain(program.as_deref());
        let beside = files.filter_map(Path::parent).map(Path::to_owned);
        let path = self.parent.variable("PATH").unwrap_or_default();
        let mut folders = Vec::new();
        for folder in beside.chain(std::env::split_paths(path)).filter(|it| it.is_absolute()) {
            if !folders.contains(&folder) {
                folders.push(folder);
            }
        }
        Address { name: name.into(), server, folders }
    }

    /// The service folder of a parent that is run as `PROGRAM FOLDER` and changes into that folder. Only its
    /// own user and root can see where that is, so for others it is taken to be in `usual`.
    pub(super) fn service_folder(&self, program: &str, usual: &str) -> Option<Address> {
        let named = self.parent.argv.get(1).filter(|_| self.parent.name == program)?;
        let folder = self.parent.cwd.clone().unwrap_or_else(|| Path::new(usual).join(named));
        Some(self.address(folder.to_str()?, None))
    }
}

#[cfg(unix)]
fn share_group(one: u32, other: u32) -> bool {
    use nix::unistd::{Pid, getpgid};
    let group = |pid: u32| getpgid(Some(Pid::from_raw(pid.try_into().ok()?))).ok();
    group(one).is_some_and(|it| Some(it) == group(other))
}

#[cfg(not(unix))]
fn share_group(_: u32, _: u32) -> bool {
    false
}

impl Member {
    fn read(reader: &mut ProcessReader, pid: u32) -> Option<Member> {
        let process = reader.one(pid, |it| {
            let always = UpdateKind::Always;
            it.with_cmd(always)
                .with_cwd(always)
                .with_environ(always)
                .with_exe(always)
                .with_user(always)
        })?;
        Some(Member {
            identity: identify(pid),
            name: process.name().to_string_lossy().into(),
            argv: argv_of(process),
            uid: process.user_id().and_then(|user| user.to_string().parse().ok()),
            cwd: process.cwd().map(Into::into),
            program: process.exe().map(Into::into),
            environment: process.environ().to_vec(),
            parent: process.parent().map(Pid::as_u32),
        })
    }

    /// A script has its own name, and its interpreter's as the first word of its command.
    fn is_wrapper(&self) -> bool {
        let first = self.argv.first().and_then(|word| Path::new(word).file_name()?.to_str());
        first.is_some_and(|name| LAUNCHERS.contains(&name) || SHELLS.contains(&name))
    }

    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        variable_in(&self.environment, name)
    }

    /// Whether it is this program, or an interpreter that runs it.
    pub(super) fn runs(&self, program: &str) -> bool {
        self.name == program
            || self.argv.iter().take(3).any(|word| Path::new(word).ends_with(program))
    }
}
