//! What a test and the stand-in gateway tell each other, through files in `HERMES_HOME/stand-in/`.
//!
//! Files carry it because the prober scrubs the environment of a gateway that it starts.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Process;

/// The one folder in a home that Hermes would not have.
pub const FOLDER: &str = "stand-in";
/// The faults of every gateway.
pub const FAULTS: &str = "stand-in/faults.json";
/// The faults of the next gateway to start, which renames the file to [`faults_of`] itself.
pub const NEXT_FAULTS: &str = "stand-in/faults.next.json";
/// An [`Invocation`] a line.
pub const INVOCATIONS: &str = "stand-in/invocations.jsonl";
/// A [`Process`] a line, for each child that a gateway spawned.
pub const CHILDREN: &str = "stand-in/children.jsonl";
/// A [`Request`](crate::http::Request) a line, for each that the API received.
pub const REQUESTS: &str = "stand-in/requests.jsonl";
/// Locked by the test while it lives, so that a stand-in can tell when it was killed.
pub const OWNER_LOCK: &str = "stand-in/owner.lock";

/// The faults of one gateway process.
pub fn faults_of(process: Process) -> String {
    format!("stand-in/faults.{}.json", process.pid)
}

/// A way for the stand-in gateway to misbehave.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    /// Writes nothing for this many milliseconds, as Hermes does while Python loads it.
    SlowLaunch(u64),
    /// Stays `starting` for this many milliseconds.
    SlowStart(u64),
    /// Stays `starting` until the fault is lifted.
    HangWhileStarting,
    /// Exits 1 before it has stopped or written anything.
    CrashAtStart,
    /// Exits 1, leaving its files as they are, once it has been `running` for this many milliseconds.
    CrashAfter(u64),
    /// Records `startup_failed` and exits 78.
    FatalStartup,
    /// `run --replace` and `restart` stop the old gateway, and then exit 1. A plain `run` works.
    DieAfterTakeover,
    /// `run --replace` and `restart` never stop the old gateway, and never exit. A plain `run` works.
    HangBeforeTakeover,
    /// Waits 300 ms for the old gateway to go, where Hermes waits 10 s.
    Impatient,
    /// Ignores SIGTERM, and the planned-stop marker.
    IgnoreSigterm,
    /// Asked to stop, it stays `draining` until the fault is lifted.
    HangWhileDraining,
    /// The API accepts connections and answers none.
    ApiHangs,
    /// The heartbeat is not written.
    NoHeartbeat,
    /// The cron ticker is not written.
    NoTicker,
    /// Has a platform of this name that is `retrying`. It connects when the fault is lifted.
    PlatformRetrying(String),
    /// Has a platform of this name that is `connected`.
    PlatformConnected(String),
    /// Has this many agents at work, and as many API runs.
    Busy(u32),
    /// At its start, spawns a child that outlives it.
    Child,
    /// As [`Fault::Child`], in a process session of its own.
    ChildInOwnSession,
}

/// One run of the stand-in `hermes`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Invocation {
    /// Who it was.
    pub process: Process,
    /// The id of its process session.
    pub session: u32,
    /// Its arguments, without the program's name.
    pub args: Vec<String>,
    /// Its whole environment.
    pub env: BTreeMap<String, String>,
    /// Its working directory.
    pub cwd: PathBuf,
    /// What each descriptor that it inherited was open on, such as `/dev/null` or `pipe:[42]`.
    pub descriptors: BTreeMap<u32, PathBuf>,
}
