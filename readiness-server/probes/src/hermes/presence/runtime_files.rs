//! The gateway's pid, lock, state, heartbeat and start files, as they were at one moment.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use readiness_api::GatewayState;

use super::records::{self, Heartbeat, Record, StateFile};
use crate::cached::Cached;
use crate::files::ReadError;
use crate::hermes::event_loop;
use crate::hermes::layout::{LOCK_FILE, PID_FILE, STATE_FILE};
use crate::process::Identity;
use crate::sleep::between;
use crate::{Home, clock};

const RECENT_STARTS_WINDOW: Duration = Duration::from_secs(3600);
/// A process that has recorded no phase for this long has lost its state file, and is not starting.
const FIRST_STATE_WITHIN: Duration = Duration::from_secs(60);
/// A process that still writes its state file this long after it took the lock has recorded a phase of its own.
const OWN_PHASE_WITHIN: SignedDuration = SignedDuration::from_secs(60);

pub(super) struct RuntimeFileReader {
    pid: Cached<Option<Record>>,
    lock: Cached<Option<Record>>,
    state: Cached<StateFile>,
    heartbeat: Cached<Heartbeat>,
    starts: Cached<Vec<Timestamp>>,
}

#[derive(Default)]
pub(super) struct RuntimeFiles {
    /// The pid file's record and the lock file's, each written once as a process locks the home.
    owner_records: Vec<Record>,
    /// The pid file is still there. A gateway removes it on any orderly exit.
    pub(super) has_pid_file: bool,
    /// The lock file names a command that is no gateway.
    pub(super) is_lock_borrowed: bool,
    state: StateFile,
    heartbeat: Option<Heartbeat>,
    pub(super) recent_starts: Option<u64>,
    /// Whether there ever was a gateway here.
    pub(super) any_file: bool,
    /// Why we were kept from reading one of the files.
    pub(super) unreadable: Option<String>,
}

impl RuntimeFileReader {
    pub(super) fn new(home: &Home) -> Self {
        Self {
            pid: Cached::new(home.join(PID_FILE), records::load_record),
            lock: Cached::new(home.join(LOCK_FILE), records::load_record),
            state: Cached::new(home.join(STATE_FILE), records::load_state),
            heartbeat: Cached::new(
                home.join(crate::hermes_layout::HEARTBEAT),
                records::load_heartbeat,
            ),
            starts: Cached::new(home.join("gateway-starts.log"), records::load_starts),
        }
    }

    pub(super) fn read(&mut self) -> RuntimeFiles {
        let mut runtime = RuntimeFiles::default();
        let claimant = runtime.note(PID_FILE, self.pid.get()).cloned().flatten();
        runtime.has_pid_file = claimant.is_some();
        runtime.owner_records.extend(claimant);
        let lock = self.lock.get();
        runtime.state = runtime.note(STATE_FILE, self.state.get()).cloned().unwrap_or_default();
        runtime.is_lock_borrowed = matches!(lock, Ok(Some(holder)) if !runtime.is_gateway(holder));
        if !runtime.is_lock_borrowed {
            let holder = runtime.note(LOCK_FILE, lock).cloned().flatten();
            runtime.owner_records.extend(holder);
        }
        runtime.heartbeat = self.heartbeat.get().ok().copied();
        if let Ok(starts) = self.starts.get() {
            let recent =
                starts.iter().filter(|&&at| between(at, Timestamp::now()) < RECENT_STARTS_WINDOW);
            runtime.recent_starts = Some(recent.count() as u64);
        }
        runtime
    }
}

impl RuntimeFiles {
    fn note<T>(&mut self, name: &str, read: Result<T, &ReadError>) -> Option<T> {
        self.any_file |= !matches!(read, Err(ReadError::Missing));
        if let Err(error @ ReadError::Unreadable(_)) = read {
            self.unreadable = Some(format!("{name} {error}"));
        }
        read.ok()
    }

    /// Hermes's maintenance takes the gateway's lock too, and does not always name a purpose.
    fn is_gateway(&self, holder: &Record) -> bool {
        let may_be_one = holder.argv.is_empty()
            || holder.argv.iter().any(|word| word.contains("gateway"))
            || self.records().any(|record| record.names(holder.identity));
        may_be_one && !holder.has_purpose
    }

    /// Every process named, the likeliest to be the latest first.
    pub(super) fn records(&self) -> impl Iterator<Item = &Record> {
        self.owner_records.iter().chain(&self.state.record)
    }

    /// When a process locked the home.
    pub(super) fn locked_at(&self, process: Option<Identity>) -> Option<Timestamp> {
        self.owner_records
            .iter()
            .find(|record| Some(record.identity) == process)
            .map(|record| record.written)
    }

    /// The state file, unless it still describes an earlier process.
    pub(super) fn state_of(&self, process: Option<Identity>) -> Option<&StateFile> {
        let is_own = match (&self.state.record, process) {
            (Some(writer), Some(process)) => writer.names(process),
            _ => self.state.state != GatewayState::Unknown,
        };
        is_own.then_some(&self.state)
    }

    /// The heartbeat, unless an earlier process left it. In a container, that one had the same pid.
    pub(super) fn heartbeat_of(&self, process: Option<Identity>) -> Option<Heartbeat> {
        self.heartbeat.filter(|beat| {
            beat.pid.is_some_and(|pid| process.is_none_or(|process| process.pid == pid))
                && self.locked_at(process) <= Some(beat.written)
        })
    }

    /// Whether the phase under this process's name may be that of the one before. The versions that record their
    /// number or their session store first put their name on the old file, and say `starting` only
    /// after work that can take minutes.
    pub(super) fn may_have_inherited(&self, home: &Home, process: Option<Identity>) -> bool {
        let (Some(state), Some(Identity { pid, .. })) = (self.state_of(process), process) else {
            return false;
        };
        let locked_at = self.locked_at(process);
        let has_loop_socket = || {
            let socket = event_loop::tick_socket(home, pid).symlink_metadata();
            socket.is_ok_and(|socket| Some(clock::modified(&socket)) >= locked_at)
        };
        let has_written_since = (locked_at.zip(state.updated_at))
            .is_some_and(|(locked, written)| written.duration_since(locked) >= OWN_PHASE_WITHIN);
        // With the clock set back, no file's time shows whose it is.
        (state.version.is_some() || state.has_session_store)
            && locked_at <= Some(Timestamp::now())
            && self.heartbeat_of(process).is_none()
            && !has_written_since
            && !has_loop_socket()
    }

    /// Whether a process, if it lives, has yet to reach `running`.
    pub(super) fn is_starting(&self, process: Option<Identity>) -> bool {
        if let Some(own) = self.state_of(process) {
            return own.state == GatewayState::Starting;
        }
        let is_young =
            self.locked_at(process).is_some_and(|at| clock::age(at) < FIRST_STATE_WITHIN);
        self.heartbeat_of(process).is_none() && (self.state.record.is_some() || is_young)
    }
}
