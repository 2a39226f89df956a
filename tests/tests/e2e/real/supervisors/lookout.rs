//! Watches the process table for gateways, including those that never get as far as writing a file.

use std::fs;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use readiness_tests::Process;

use super::Rig;

/// Python takes several times as long to load Hermes, so no gateway that could do harm is missed.
const INTERVAL: Duration = Duration::from_millis(200);

/// A gateway, as it was first seen.
#[derive(Clone, Debug)]
pub(super) struct Sighting {
    pub process: Process,
    pub parent: u32,
    pub cgroup: String,
    /// It is in a PID namespace below ours.
    pub is_contained: bool,
}

impl Sighting {
    /// Its parent must still be alive.
    pub(super) fn is_grandchild_of(&self, pid: u32) -> bool {
        parent_of(self.parent) == Some(pid)
    }
}

/// Watches until it is dropped.
pub(super) struct Lookout(Arc<Mutex<Seen>>);

#[derive(Default)]
struct Seen {
    gateways: Vec<Sighting>,
    together: Option<Vec<Sighting>>,
}

impl Lookout {
    pub(super) fn start() -> Self {
        let seen = Arc::<Mutex<Seen>>::default();
        let shared = Arc::downgrade(&seen);
        thread::spawn(move || {
            while let Some(seen) = shared.upgrade() {
                look(&seen);
                thread::sleep(INTERVAL);
            }
        });
        Self(seen)
    }

    /// Every gateway so far, oldest first.
    pub(super) fn gateways(&self) -> Vec<Sighting> {
        look(&self.0);
        self.0.lock().unwrap().gateways.clone()
    }

    /// Our name for a gateway that has recorded itself in another PID namespace.
    pub(super) fn translate(&self, recorded: Process) -> Option<Process> {
        let seen = self.0.lock().unwrap();
        seen.gateways.iter().map(|it| it.process).find(|it| it.start_time == recorded.start_time)
    }

    /// Asserts that there have never been two gateways at once, nor one that `rig` did not start.
    #[track_caller]
    pub(super) fn assert_only_those_of(&self, rig: &dyn Rig) {
        let gateways = self.gateways();
        assert!(!gateways.is_empty(), "the lookout has seen no gateway at all");
        let strays: Vec<_> = gateways.iter().filter(|gateway| !rig.runs(gateway)).collect();
        assert!(strays.is_empty(), "gateways ran outside the supervisor: {strays:?}");
        let together = self.0.lock().unwrap().together.clone();
        assert!(together.is_none(), "gateways ran at the same time: {together:?}");
    }
}

fn look(seen: &Mutex<Seen>) {
    let names = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name());
    let mut now: Vec<_> = names.filter_map(|name| sight(name.to_str()?.parse().ok()?)).collect();
    // A gateway's child looks like a gateway until it has loaded its own program.
    let pids: Vec<_> = now.iter().map(|gateway| gateway.process.pid).collect();
    // One may also have succeeded another while the table was being read.
    now.retain(|gateway| !pids.contains(&gateway.parent) && gateway.process.is_alive());

    let mut seen = seen.lock().unwrap();
    if now.len() > 1 {
        seen.together.get_or_insert(now.clone());
    }
    now.retain(|gateway| seen.gateways.iter().all(|known| known.process != gateway.process));
    seen.gateways.extend(now);
}

fn sight(pid: u32) -> Option<Sighting> {
    let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).ok();
    let line = read("cmdline")?;
    let is_gateway = line.split('\0').next()?.contains("python")
        && ["\0gateway\0run\0", "\0gateway\0restart\0"].iter().any(|words| line.contains(words));
    if !is_gateway {
        return None;
    }
    let (process, parent) = (Process::with_pid(pid)?, parent_of(pid)?);
    // In Hermes's image, the container's command only asks s6 for a gateway.
    if fs::read_to_string(format!("/proc/{parent}/comm")).is_ok_and(|name| name == "rc.init\n") {
        return None;
    }
    let pids = read("status")?.lines().find(|it| it.starts_with("NSpid:"))?.matches('\t').count();
    Some(Sighting { process, parent, cgroup: read("cgroup")?, is_contained: pids > 1 })
}

fn parent_of(pid: u32) -> Option<u32> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
}
