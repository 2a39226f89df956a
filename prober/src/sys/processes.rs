//! Whether processes exist, and the only place where a signal is sent.

use std::time::{Duration, Instant};

use readiness_probes::process::{Identity, Liveness, liveness, own_lineage};
use serde::{Deserialize, Serialize};

use super::owner::Job;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A process that outlasts this after KILL is stuck in the kernel.
const KILL_WAIT: Duration = Duration::from_secs(10);

pub(crate) fn exists(process: Identity) -> bool {
    liveness(process) != Liveness::Gone
}

/// Resolves when the process has gone.
pub(crate) async fn exited(process: Identity) {
    #[cfg(target_os = "linux")]
    if readiness_probes::process::HAS_PROCFS
        && told_of_exit(process).await.is_some()
        && !exists(process)
    {
        return;
    }
    // The first wait keeps a caller from spinning on a process that had gone already.
    tokio::time::sleep(EXIT_POLL_INTERVAL).await;
    while exists(process) {
        tokio::time::sleep(EXIT_POLL_INTERVAL).await;
    }
}

/// `None` if the process has gone already, or the kernel cannot tell of its exit.
#[cfg(target_os = "linux")]
async fn told_of_exit(process: Identity) -> Option<()> {
    use rustix::process::{Pid, PidfdFlags, pidfd_open};
    let pid = Pid::from_raw(process.pid.try_into().ok()?)?;
    let handle = pidfd_open(pid, PidfdFlags::empty()).ok().filter(|_| exists(process))?;
    // It is never read. This is tokio's one way to wait on any descriptor without `unsafe`.
    tokio::net::unix::pipe::Receiver::from_owned_fd_unchecked(handle).ok()?.readable().await.ok()
}

/// Whether `pid` is this process, or one that it descends from.
pub(crate) fn is_own_ancestor(pid: u32) -> bool {
    own_lineage().any(|it| it == pid)
}

/// A job that outlived a killed prober would work beside the next run.
#[cfg(target_os = "linux")]
pub(super) fn end_with_parent() {
    let _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL));
}

/// Sends TERM to each, and KILL to those still there after `timeout`. Blocks until they have gone.
fn end(processes: &[Identity], timeout: Duration) -> anyhow::Result<()> {
    if let Some(own) =
        processes.iter().find(|process| exists(**process) && is_own_ancestor(process.pid))
    {
        anyhow::bail!("process {} started this prober, so it is not signalled", own.pid);
    }
    for (force, wait) in [(false, timeout), (true, KILL_WAIT)] {
        let refusals: Vec<_> =
            processes.iter().filter_map(|process| signal(*process, force).err()).collect();
        if let Some(refusal) = refusals.first() {
            anyhow::bail!("cannot signal the process: {refusal}");
        }
        let began = Instant::now();
        while began.elapsed() < wait {
            if !processes.iter().copied().any(exists) {
                return Ok(());
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }
    anyhow::bail!("the process outlived SIGKILL, so it is probably stuck on a disk")
}

/// Signals the process only if it is still the same one.
#[cfg(unix)]
fn signal(process: Identity, force: bool) -> std::io::Result<()> {
    use rustix::process::{Pid, Signal, kill_process};
    let pid = i32::try_from(process.pid).ok().and_then(Pid::from_raw);
    // A suspended process acts on TERM only once it runs again.
    for signal in if force { &[Signal::KILL][..] } else { &[Signal::TERM, Signal::CONT] } {
        let Some(pid) =
            pid.filter(|_| matches!(liveness(process), Liveness::Running | Liveness::Suspended))
        else {
            break;
        };
        match kill_process(pid, *signal) {
            Ok(()) | Err(rustix::io::Errno::SRCH) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// Windows has no gentle signal for a detached process.
#[cfg(not(unix))]
fn signal(process: Identity, _force: bool) -> std::io::Result<()> {
    let mut reader =
        super::process_table::ProcessReader::new().ok_or(std::io::ErrorKind::Unsupported)?;
    match reader.one(process.pid, |it| it).filter(|_| liveness(process) == Liveness::Running) {
        // A console's host ends by itself, just after its program.
        Some(found) if !found.kill() && exists(process) => {
            Err(std::io::ErrorKind::PermissionDenied.into())
        }
        _ => Ok(()),
    }
}

/// [`end`], as the user whose processes they are.
#[derive(Serialize, Deserialize)]
pub(crate) struct EndProcesses {
    pub processes: Vec<Identity>,
    pub timeout: Duration,
}

impl Job for EndProcesses {
    type Reply = ();

    fn run(self) -> anyhow::Result<()> {
        end(&self.processes, self.timeout)
    }

    fn extra_time(&self) -> Duration {
        self.timeout
    }
}
