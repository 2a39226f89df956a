//! How a process ended. Only its parent is told, so the prober waits for each command that it leaves running.

use std::collections::VecDeque;
use std::process::ExitStatus;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use readiness_probes::process::{Identity, identify};
use tokio::process::Child;
use tokio::sync::watch;

/// Of the children that have ended, only this many are remembered.
const ENDED_KEPT: usize = 256;
/// A process is seen to be gone a moment before its parent is told.
const NEWS_LIMIT: Duration = Duration::from_secs(1);

static CHILDREN: Mutex<VecDeque<Watched>> = Mutex::new(VecDeque::new());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Code(i32),
    Signal(i32),
}

/// A child that is waited for as long as this process lives. Dropping it leaves the child running.
#[derive(Clone)]
pub(crate) struct Watched {
    pub identity: Option<Identity>,
    status: watch::Receiver<Option<ExitStatus>>,
}

impl Watched {
    pub(crate) fn new(mut child: Child) -> Watched {
        let (watched, sender) = Watched::register(child.id().and_then(identify));
        tokio::spawn(async move { sender.send_replace(child.wait().await.ok()) });
        watched
    }

    fn register(identity: Option<Identity>) -> (Watched, watch::Sender<Option<ExitStatus>>) {
        let (sender, status) = watch::channel(None);
        let watched = Watched { identity, status };
        let mut children = CHILDREN.lock().unwrap_or_else(PoisonError::into_inner);
        let ended = children.iter().filter(|it| it.status().is_some()).count();
        if ended >= ENDED_KEPT
            && let Some(oldest) = children.iter().position(|it| it.status().is_some())
        {
            children.remove(oldest);
        }
        children.push_back(watched.clone());
        (watched, sender)
    }

    /// How it ended, once it has.
    pub(crate) fn status(&self) -> Option<ExitStatus> {
        *self.status.borrow()
    }
}

/// Waits for the children that this process had as an earlier program. Each would else stay as a zombie, which a
/// gateway may take for a living rival.
pub(crate) fn adopt_children() {
    #[cfg(unix)]
    {
        use std::os::unix::process::ExitStatusExt;

        use rustix::process::{Pid, WaitOptions, wait, waitpid};
        let living = identify(std::process::id()).map(super::children::all_of).unwrap_or_default();
        while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
        for child in living {
            let Some(pid) = i32::try_from(child.pid).ok().and_then(Pid::from_raw) else { continue };
            // This fails for a child's child.
            if !matches!(waitpid(Some(pid), WaitOptions::NOHANG), Ok(None)) {
                continue;
            }
            let (_, sender) = Watched::register(Some(child));
            let _ = std::thread::Builder::new().spawn(move || {
                let ended = rustix::io::retry_on_intr(|| waitpid(Some(pid), WaitOptions::empty()));
                let status = ended.ok().flatten().map(|(_, it)| ExitStatus::from_raw(it.as_raw()));
                sender.send_replace(status);
            });
        }
    }
}

impl Exit {
    /// How a process that has gone ended, if this very prober started it.
    pub(crate) async fn of_child(process: Identity) -> Option<Exit> {
        let mut status = {
            let children = CHILDREN.lock().unwrap_or_else(PoisonError::into_inner);
            children.iter().find(|it| it.identity == Some(process))?.status.clone()
        };
        let told = tokio::time::timeout(NEWS_LIMIT, status.wait_for(Option::is_some)).await;
        Exit::of((*told.ok()?.ok()?)?)
    }

    fn of(status: ExitStatus) -> Option<Exit> {
        #[cfg(unix)]
        if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
            return Some(Exit::Signal(signal));
        }
        status.code().map(Exit::Code)
    }
}

/// The name of a signal of this system, such as `SIGKILL`.
pub(crate) fn signal_name(number: i32) -> String {
    const BUS: i32 = if cfg!(target_os = "linux") { 7 } else { 10 };
    let name = match number {
        1 => "HUP",
        2 => "INT",
        3 => "QUIT",
        4 => "ILL",
        5 => "TRAP",
        6 => "ABRT",
        BUS => "BUS",
        8 => "FPE",
        9 => "KILL",
        11 => "SEGV",
        13 => "PIPE",
        14 => "ALRM",
        15 => "TERM",
        _ => return format!("signal {number}"),
    };
    format!("SIG{name}")
}
