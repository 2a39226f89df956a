//! Process identity, read apart from the product's own code so that it can check that code.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use serde::{Deserialize, Serialize};

use crate::wait_for;

/// One process, never confused with a later one that has the same pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Process {
    /// Its id.
    pub pid: u32,
    /// Clock ticks from boot to its start, as Hermes records them.
    pub start_time: u64,
}

impl Process {
    /// The process that has `pid` now.
    pub fn with_pid(pid: u32) -> Option<Self> {
        stat(pid).map(|stat| Self { pid, start_time: stat.start_time })
    }

    /// The calling process.
    pub fn current() -> Self {
        Self::with_pid(std::process::id()).expect("/proc describes this process")
    }

    /// Whether it has yet to exit. One that is frozen is alive; a zombie is not.
    pub fn is_alive(self) -> bool {
        // The main thread can be a zombie while others still hold the process's locks and ports.
        self.stat().is_some_and(|stat| !matches!(stat.state, 'Z' | 'X') || stat.threads > 1)
    }

    /// Whether it runs the very file that is at `program` now.
    pub fn runs(self, program: &Path) -> bool {
        let id = |path: &Path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
        let running = id(Path::new(&format!("/proc/{}/exe", self.pid)));
        self.is_alive() && running.is_some() && running == id(program)
    }

    /// The id of its process session.
    pub fn session(self) -> Option<u32> {
        self.stat().map(|stat| stat.session)
    }

    /// Sends `signal`, unless the process has gone.
    pub fn signal(self, signal: Signal) {
        if let Some(pid) = i32::try_from(self.pid).ok().and_then(Pid::from_raw)
            && self.is_alive()
        {
            let _ = kill_process(pid, signal);
        }
    }

    /// Sends SIGKILL and waits for it to die.
    pub fn kill(self) {
        self.signal(Signal::KILL);
        self.expect_gone();
    }

    /// Waits for it to have exited. Its last threads may outlast the command that ended it.
    #[track_caller]
    pub fn expect_gone(self) {
        wait_for(&format!("process {} to go", self.pid), || !self.is_alive());
    }

    /// Sends SIGSTOP and waits for it to take effect. [`Signal::CONT`] undoes it.
    pub fn freeze(self) {
        self.signal(Signal::STOP);
        wait_for("a process to freeze", || self.stat().is_some_and(|stat| stat.state == 'T'));
    }

    fn stat(self) -> Option<Stat> {
        stat(self.pid).filter(|stat| stat.start_time == self.start_time)
    }
}

struct Stat {
    state: char,
    session: u32,
    threads: u32,
    start_time: u64,
}

fn stat(pid: u32) -> Option<Stat> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let after_name: Vec<&str> = text.rsplit_once(')')?.1.split_whitespace().collect();
    // Numbered as in proc(5).
    let field = |number: usize| after_name.get(number - 3);
    Some(Stat {
        state: field(3)?.chars().next()?,
        session: field(6)?.parse().ok()?,
        threads: field(20)?.parse().ok()?,
        start_time: field(22)?.parse().ok()?,
    })
}
