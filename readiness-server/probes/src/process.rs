//! Processes, known by pid and start time together so that a reused pid is never mistaken.

#[cfg(procfs)]
#[path = "process/linux.rs"]
mod system;
#[cfg(not(procfs))]
#[path = "process/portable.rs"]
mod system;
pub(crate) mod usage;

use serde::{Deserialize, Serialize};
#[cfg(not(procfs))]
pub use system::descendants;
pub(crate) use system::{has_lost_file, is_bound_by_modes, is_port_closed, own_listener};
pub use system::{listeners_on, name_of, started_at};
#[cfg(procfs)]
pub use usage::descendants;

/// Whether `/proc` is read. Where it is not, much about a process is unknown.
pub const HAS_PROCFS: bool = cfg!(procfs);

/// Where a parent's id can be reused, a line of parents can be a circle.
const MOST_ANCESTORS: usize = 64;

/// This process, its parent, and so on.
pub fn own_lineage() -> impl Iterator<Item = u32> {
    std::iter::successors(Some(std::process::id()), |it| system::parent_of(*it))
        .take(MOST_ANCESTORS)
}

/// One process, for as long as the machine stays up.
#[derive(Clone, Copy, Debug, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// Its id.
    pub pid: u32,
    /// In Hermes's unit: on Linux, clock ticks since boot; elsewhere, hundredths of a second since 1970.
    pub start_time: u64,
}

impl Identity {
    /// Whether it certainly started before `other`.
    pub fn is_older_than(self, other: Self) -> bool {
        self.start_time.saturating_add(system::START_TOLERANCE) < other.start_time
    }
}

/// Outside Linux, two programs may read one start time a little apart.
impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.pid == other.pid && !self.is_older_than(*other) && !other.is_older_than(*self)
    }
}

impl std::hash::Hash for Identity {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.pid.hash(state);
    }
}

/// Whether a process exists in this PID namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    /// It exists.
    Running,
    /// It exists, stopped by a signal or a debugger.
    Suspended,
    /// It has ended, even if its pid now names a zombie, a thread or another process.
    Gone,
    /// There was no permission or no descriptor with which to look.
    Unknown,
}

/// The process that has this pid now, if there is one and it can be seen.
pub fn identify(pid: u32) -> Option<Identity> {
    let (identity, liveness) = system::find(pid).ok()?;
    (liveness != Liveness::Gone).then_some(identity)
}

/// Whether this very process is here, if only as a zombie. That proves it to be of our PID namespace.
pub(crate) fn is_listed(identity: Identity) -> bool {
    system::find(identity.pid).is_ok_and(|(found, _)| found == identity)
}

/// Whether this very process exists.
pub fn liveness(identity: Identity) -> Liveness {
    match system::find(identity.pid) {
        Ok((found, liveness)) if found == identity => liveness,
        Ok(_) => Liveness::Gone,
        Err(liveness) => liveness,
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::process::{Command, Stdio};

    use rustix::process::{Pid, Signal, kill_process};

    use super::*;
    use crate::testing::eventually;

    #[test]
    fn a_process_is_followed_from_start_to_zombie() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let identity = identify(child.id()).unwrap();
        assert_eq!(liveness(identity), Liveness::Running);
        let earlier_holder = Identity { start_time: identity.start_time - 1000, ..identity };
        assert_eq!(liveness(earlier_holder), Liveness::Gone);
        kill_process(Pid::from_child(&child), Signal::STOP).unwrap();
        eventually(|| liveness(identity) == Liveness::Suspended);
        child.kill().unwrap();
        eventually(|| liveness(identity) == Liveness::Gone);
        child.wait().unwrap();
        assert_eq!(liveness(identity), Liveness::Gone);
        assert_eq!((identify(0), identify(u32::MAX)), (None, None));
    }

    #[cfg(procfs)]
    #[test]
    fn a_thread_is_no_process() {
        let identify_thread = || {
            let link = std::fs::read_link("/proc/thread-self").unwrap();
            identify(link.file_name().unwrap().to_str().unwrap().parse().unwrap())
        };
        assert_eq!(std::thread::spawn(identify_thread).join().unwrap(), None);
    }
}
