//! Whether a gateway's process exists, from its records and its lock alone.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use readiness_api::{Detail, GatewayState, PlatformState, ProcessState};

use crate::process::Identity;
use crate::{Home, Version};

/// What the home says of its gateway's process.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Presence {
    /// `Hung` here means suspended by a signal: the other kinds of hang take a whole report.
    pub state: ProcessState,
    /// Why the state is not `Alive`.
    pub detail: Option<Detail>,
    /// The last recorded process, alive or not. Its start time is 0 if none was recorded.
    pub identity: Option<Identity>,
    /// Whether that very process was just seen in our PID namespace, and so may be signalled. One that exists
    /// and is not visible is known only by its lock or its files: it may live in another namespace.
    pub visible: bool,
    /// The phase that this process last recorded, even if it has since died.
    pub gateway_state: GatewayState,
    /// Whether this process recorded that a restart was asked of it.
    pub restart_requested: bool,
    /// Whether this process has begun to obey a person's stop, and has not recorded the end of that.
    pub has_accepted_stop: bool,
    /// The report's `instance`.
    pub instance: Option<String>,
    /// The port that it has recorded, where it records one.
    pub port: Option<u16>,
    /// Its recorded command line.
    pub argv: Vec<String>,
    /// The marker of an unfinished update, running or abandoned. Looked for only when the process is gone.
    pub update_marker: Option<PathBuf>,
    /// A command that is no gateway holds the gateway's lock.
    pub in_maintenance: bool,
}

impl Presence {
    /// Whether the process exists, hung or not.
    pub fn exists(&self) -> bool {
        matches!(self.state, ProcessState::Alive | ProcessState::Starting | ProcessState::Hung)
    }
}

/// A [`Presence`], and what else the same files tell the probes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Gateway {
    pub(crate) presence: Presence,
    /// For the log: why the state is unknown.
    pub(crate) cause: Option<String>,
    /// When the process locked the home. Anything older was written by an earlier process.
    pub(crate) started_at: Option<Timestamp>,
    pub(crate) user: Option<u32>,
    /// `None` without a state file of this process.
    pub(crate) platforms: Option<BTreeMap<String, PlatformEntry>>,
    pub(crate) active_agents: Option<u64>,
    pub(crate) updated_at: Option<Timestamp>,
    pub(crate) session_store_ok: Option<bool>,
    pub(crate) drain_requested: bool,
    /// Only its API can tell whether its start is over, so it is starting until that has been tried.
    pub(crate) may_be_starting: bool,
    /// The id that we have for a process in a PID namespace below ours.
    pub(crate) outer_pid: Option<u32>,
    pub(crate) heartbeat_age: Option<Duration>,
    pub(crate) life_signs: LifeSigns,
    /// Where its event loop answers, on a system that has no Unix sockets.
    pub(crate) loop_port: Option<u16>,
    /// Why it gave up, in its own words.
    pub(crate) exit_reason: Option<String>,
    /// Each check whose record is not as this version should have it, with the cause.
    pub(crate) not_understood: Vec<(&'static str, String)>,
    pub(crate) recent_starts: Option<u64>,
    /// The other profiles that it serves, by name.
    pub(crate) profiles: BTreeMap<String, Home>,
    /// The profiles that it should serve and does not, each with the gateway's own reason.
    pub(crate) unserved_profiles: Vec<String>,
    pub(crate) pauses: Vec<Pause>,
    /// Its version, where its files give one.
    pub(crate) version: Option<String>,
}

/// What a version of a gateway has, beside its API, to show that it makes progress.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum LifeSigns {
    /// Nothing, as far as is known.
    #[default]
    None,
    Heartbeat,
    /// Its heartbeat is written beside the event loop, so only the loop's sockets can prove a hang.
    HeartbeatAndSockets,
}

/// A person has told the gateway to take no new work.
#[derive(Clone, Debug)]
pub(crate) struct Pause {
    /// `None` for the whole gateway.
    pub(crate) profile: Option<String>,
    /// In that person's words.
    pub(crate) reason: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct PlatformEntry {
    pub(crate) state: PlatformState,
    pub(crate) updated_at: Option<Timestamp>,
    /// Newer gateways say which process wrote the entry.
    pub(crate) writer: Option<Identity>,
    /// Why it is not connected, in the gateway's words.
    pub(crate) error: Option<String>,
    pub(crate) needs_attention: Option<bool>,
    pub(crate) retrying_since: Option<Timestamp>,
}

/// Finds the gateway of one home, again and again.
pub(crate) trait Finder {
    fn find(&mut self) -> Gateway;
}

impl Gateway {
    /// Whether it is known to be this version or a later one.
    pub(crate) fn is_at_least(&self, version: Version) -> bool {
        self.version.as_deref().and_then(Version::parse) >= Some(version)
    }

    /// Whether the work of this home, the gateway's own or a profile's, is paused.
    pub(crate) fn is_paused(&self, home: &Home) -> bool {
        let covers = |name: &String| self.profiles.get(name) == Some(home);
        self.pauses.iter().any(|pause| pause.profile.as_ref().is_none_or(covers))
    }

    pub(crate) fn visible_pid(&self) -> Option<u32> {
        self.presence.identity.filter(|_| self.presence.visible).map(|identity| identity.pid)
    }
}

/// Finds the process from a few small files, without the database or HTTP.
pub fn presence(home: &Home) -> Presence {
    (home.kind().definition().finder)(home).find().presence
}

/// The version and the instance of the last gateway to run in the home. One that records no version is given
/// that of the code which is installed now.
pub fn recorded_version(home: &Home) -> (Option<String>, Option<String>) {
    let gateway = (home.kind().definition().finder)(home).find();
    (gateway.version, gateway.presence.instance)
}

/// Our name for the start that is `instance` to a sidecar which knows the home as `home_id`, if that is the last start.
pub fn translate_instance(home: &Home, home_id: String, instance: &str) -> Option<String> {
    let (ours, theirs) = (presence(home), presence(&home.known_as(home_id)));
    let is_same = ours.identity == theirs.identity && theirs.instance.as_deref() == Some(instance);
    ours.instance.filter(|_| is_same)
}

/// The opaque name of one start of one home's gateway.
pub fn instance_of(home: &Home, identity: Identity) -> String {
    crate::home::opaque(
        format!("{} {} {}", home.id(), identity.pid, identity.start_time).as_bytes(),
    )
}
