//! What a process and its descendants use, and the limits that are set on them.

#[cfg(procfs)]
mod cgroup;
#[cfg(procfs)]
mod linux;
#[cfg(not(procfs))]
mod portable;
#[cfg(procfs)]
mod table;

#[cfg(procfs)]
pub(crate) use linux::Meter;
#[cfg(procfs)]
pub use linux::descendants;
#[cfg(not(procfs))]
pub(crate) use portable::Meter;

/// Any further processes of one tree are not measured.
const MAX_PROCESSES: usize = 4096;

/// One measurement of a process tree.
#[derive(Debug, Default)]
pub(crate) struct Usage {
    pub(crate) memory_bytes: Resource,
    /// Of the first process alone, since each process has a limit of its own.
    pub(crate) descriptors: Resource,
    pub(crate) threads: Resource,
    pub(crate) children: Option<u64>,
}

/// How much of one thing the tree holds, and every limit on it that could be read.
#[derive(Debug, Default)]
pub(crate) struct Resource {
    pub(crate) held: Option<u64>,
    pub(crate) limits: Vec<Limit>,
}

/// One limit, and all that counts against it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Limit {
    pub(crate) max: u64,
    pub(crate) used: u64,
    /// Whether other programs count against it too, as with a cgroup or the host.
    pub(crate) is_shared: bool,
}

impl Limit {
    pub(crate) fn shared(max: u64, used: u64) -> Self {
        Self { max, used, is_shared: true }
    }

    /// Whether 90% of it is used.
    pub(crate) fn is_near(self) -> bool {
        u128::from(self.used) * 10 >= u128::from(self.max) * 9
    }
}
