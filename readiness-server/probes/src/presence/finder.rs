//! Weighs the records, the process table, the lock and the heartbeat against each other.

use std::time::Duration;

use jiff::Timestamp;
use readiness_api::{Detail, GatewayState, ProcessState};

use super::lock::{Lock, LockWatch};
use super::records::{self, Heartbeat, PlatformEntry, Record, StateFile};
use super::{Gateway, Presence, instance_of, update};
use crate::Home;
use crate::cached::Cached;
use crate::clock::{self, Pulse};
use crate::files::{self, ReadError};
use crate::process::{self, Identity, Liveness};

/// Three of Hermes's beats.
const HEARTBEAT_PROVES_LIFE_FOR: Duration = Duration::from_secs(90);
/// A process that has recorded no phase for this long has lost its state file, and is not starting.
const FIRST_STATE_WITHIN: Duration = Duration::from_secs(60);
const RECENT_STARTS_WINDOW: Duration = Duration::from_secs(3600);
/// The error in comparing a process's start with a file's time.
const CLOCK_SLACK: Duration = Duration::from_secs(2);

enum Life {
    Visible { suspended: bool },
    Invisible,
    Gone,
    Unknown(&'static str),
}

/// Finds the gateway of one home, again and again.
pub(crate) struct Finder {
    home: Home,
    pid_file: Cached<Option<Record>>,
    lock_file: Cached<Option<Record>>,
    state_file: Cached<StateFile>,
    heartbeat: Cached<Heartbeat>,
    starts: Cached<Vec<Timestamp>>,
    lock: LockWatch,
    pulse: Pulse,
    /// The last process seen in our namespace.
    seen_here: Option<Identity>,
    born: Option<(Identity, Timestamp)>,
    /// The last process that was seen to beat with no lock to show.
    seen_beating: Option<Identity>,
}

impl Finder {
    pub(crate) fn new(home: &Home) -> Self {
        Self {
            home: home.clone(),
            pid_file: Cached::new(home.join("gateway.pid"), records::load_record),
            lock_file: Cached::new(home.join("gateway.lock"), records::load_record),
            state_file: Cached::new(home.join("gateway_state.json"), records::load_state),
            heartbeat: Cached::new(home.join("state/gateway.heartbeat"), records::load_heartbeat),
            starts: Cached::new(home.join("gateway-starts.log"), records::load_starts),
            lock: LockWatch::new(home.join("gateway.lock")),
            pulse: Pulse::default(),
            seen_here: None,
            born: None,
            seen_beating: None,
        }
    }

    pub(crate) fn find(&mut self) -> Gateway {
        let first = self.read();
        // The files are read before the process is looked for. One that ends in between leaves a last word.
        let is_news = first.presence.state == ProcessState::Dead;
        if is_news { self.read() } else { first }
    }

    fn read(&mut self) -> Gateway {
        let mut trace = Trace::default();
        let claims: Vec<Record> =
            [("gateway.pid", &mut self.pid_file), ("gateway.lock", &mut self.lock_file)]
                .into_iter()
                .filter_map(|(name, file)| trace.note(name, file.get())?.clone())
                .collect();
        let state =
            trace.note("gateway_state.json", self.state_file.get()).cloned().unwrap_or_default();
        let starts = self.starts.get().ok();
        trace.any_file |= starts.is_some();
        let is_recent = |&&at: &&Timestamp| clock::age(at) < RECENT_STARTS_WINDOW;
        let recent_starts = starts.map(|starts| starts.iter().filter(is_recent).count() as u64);

        let records = || claims.iter().chain(&state.record);
        let visible = records().find_map(|record| Some((record, self.look_for(record)?)));
        let record = visible.as_ref().map(|(record, _)| *record).or(records().next()).cloned();
        let visible = visible.map(|(_, life)| life);
        let identity = record.as_ref().map(|record| record.identity);

        let claimed = claims.iter().find(|claim| Some(claim.identity) == identity);
        let heartbeat = self.heartbeat.get().ok().copied().filter(|beat| {
            // In a container every start has the same pid.
            beat.pid.is_some_and(|pid| identity.is_none_or(|identity| identity.pid == pid))
                && claimed.is_none_or(|claim| claim.written <= beat.written)
        });
        let heartbeat_age = heartbeat.map(|beat| self.heartbeat_age(beat));
        let is_own_state = match (&state.record, identity) {
            (Some(writer), Some(identity)) => writer.names(identity),
            _ => state.state != GatewayState::Unknown,
        };
        let awaits_first_state = heartbeat.is_none()
            && (state.record.is_some()
                || claimed.is_some_and(|it| clock::age(it.written) < FIRST_STATE_WITHIN));
        let own = is_own_state.then_some(state);
        let phase = own.as_ref().map_or(GatewayState::Unknown, |own| own.state);
        let restart_requested = phase != GatewayState::Starting
            && own.as_ref().is_some_and(|own| own.restart_requested);

        let life = visible.unwrap_or_else(|| {
            let fresh_beat = heartbeat.filter(|_| heartbeat_age < Some(HEARTBEAT_PROVES_LIFE_FOR));
            let has_ended = matches!(phase, GatewayState::Stopped | GatewayState::StartupFailed);
            self.infer(record.as_ref(), fresh_beat.filter(|_| !has_ended), &trace)
        });
        let mut presence = Presence {
            identity,
            visible: matches!(life, Life::Visible { .. }),
            gateway_state: phase,
            restart_requested,
            instance: identity.map(|identity| instance_of(&self.home, identity)),
            argv: record.as_ref().map(|record| record.argv.clone()).unwrap_or_default(),
            ..Presence::default()
        };
        let is_starting = phase == GatewayState::Starting || (own.is_none() && awaits_first_state);
        self.judge(&mut presence, &life, is_starting, &trace);

        let born = self.born(&presence, claimed, heartbeat);
        let mut gateway = Gateway {
            cause: match life {
                Life::Unknown(why) => trace.unreadable.or(Some(why.to_owned())),
                _ => trace.unreadable,
            },
            born,
            user: record.and_then(|record| record.owner),
            drain_requested: phase == GatewayState::Draining
                && !restart_requested
                && self.is_drain_requested(),
            heartbeat_age,
            recent_starts,
            presence,
            ..Gateway::default()
        };
        if let Some(mut own) = own {
            own.platforms.retain(|_, entry| !is_leftover(entry, identity, born));
            gateway.platforms = Some(own.platforms);
            gateway.active_agents = own.active_agents;
            gateway.updated_at = own.updated_at;
            gateway.session_store_ok = own.session_store_ok;
        }
        gateway
    }

    /// The recorded process, if it is in our namespace.
    fn look_for(&mut self, record: &Record) -> Option<Life> {
        let suspended = match process::liveness(record.identity) {
            Liveness::Running => false,
            Liveness::Suspended => true,
            Liveness::Gone | Liveness::Unknown => return None,
        };
        // Start times count from boot, so after a reboot another process may have both numbers.
        let is_new = self.seen_here != Some(record.identity);
        if is_new && !could_have_written(record.identity, record) && self.lock.read() == Lock::Free
        {
            return None;
        }
        self.seen_here = Some(record.identity);
        Some(Life::Visible { suspended })
    }

    /// What is left to go by when the recorded process is not to be seen.
    fn infer(
        &mut self,
        record: Option<&Record>,
        fresh_beat: Option<Heartbeat>,
        trace: &Trace,
    ) -> Life {
        let identity = record.map(|record| record.identity);
        let liveness = identity.map(process::liveness);
        if liveness == Some(Liveness::Gone)
            && (self.seen_here == identity || identity.is_some_and(process::is_listed))
        {
            // A child may still hold the lock.
            return Life::Gone;
        }
        match (self.lock.read(), record, fresh_beat) {
            (Lock::Held, ..) => Life::Invisible,
            (Lock::Free, ..) => Life::Gone,
            (Lock::Unknown, ..) => Life::Unknown("gateway.lock cannot be tested"),
            _ if liveness == Some(Liveness::Unknown) => {
                Life::Unknown("the process table cannot be read")
            }
            (_, Some(record), _) if record.identity.start_time == 0 => {
                let holder = process::identify(record.identity.pid);
                let is_plausible = holder.is_some_and(|holder| could_have_written(holder, record));
                if is_plausible { Life::Invisible } else { Life::Gone }
            }
            (_, Some(_), Some(beat)) => {
                // Deleting the lock changed the folder. A beat since then came from a live process.
                let folder = self.home.path().metadata();
                if folder.is_ok_and(|folder| clock::modified(&folder) < beat.written) {
                    self.seen_beating = identity;
                }
                if self.seen_beating == identity {
                    Life::Invisible
                } else {
                    Life::Unknown("gateway.lock is missing and the heartbeat is recent")
                }
            }
            (_, None, _) if trace.any_file => Life::Unknown("no file in the home names a process"),
            _ => Life::Gone,
        }
    }

    fn judge(&self, presence: &mut Presence, life: &Life, is_starting: bool, trace: &Trace) {
        use ProcessState::{Alive, Dead, Hung, Starting, Stopped, Unknown};
        if matches!(life, Life::Gone) && trace.any_file {
            presence.update_marker = update::marker(&self.home, &presence.argv);
        }
        let is_updating = presence.update_marker.as_deref().is_some_and(update::is_running);
        (presence.state, presence.detail) = match (life, presence.gateway_state) {
            (Life::Visible { suspended: true }, _) => (Hung, Some(Detail::Suspended)),
            (Life::Visible { .. } | Life::Invisible, _) if is_starting => {
                (Starting, Some(Detail::Starting))
            }
            (Life::Visible { .. } | Life::Invisible, _) => (Alive, None),
            (Life::Unknown(_), _) => (Unknown, Some(Detail::CannotTell)),
            // The file that we cannot read may say that it was stopped on purpose.
            _ if trace.unreadable.is_some() => (Unknown, Some(Detail::CannotTell)),
            _ if !trace.any_file => (Unknown, Some(Detail::NoGateway)),
            _ if is_updating => (Dead, Some(Detail::UpdateInProgress)),
            (_, GatewayState::StartupFailed) => (Dead, Some(Detail::StartupFailed)),
            _ if presence.restart_requested => (Dead, Some(Detail::AwaitingRestart)),
            (_, GatewayState::Stopped) => (Stopped, Some(Detail::StoppedOnPurpose)),
            _ => (Dead, Some(Detail::Died)),
        };
    }

    /// The lesser age by two clocks: the wall clock may step, and the monotonic one may be another machine's.
    fn heartbeat_age(&mut self, beat: Heartbeat) -> Duration {
        self.pulse.age(beat.at, || {
            let monotonic = beat.monotonic.and_then(clock::monotonic_age);
            clock::age(beat.at).min(monotonic.unwrap_or(Duration::MAX))
        })
    }

    fn born(
        &mut self,
        presence: &Presence,
        claim: Option<&Record>,
        beat: Option<Heartbeat>,
    ) -> Option<Timestamp> {
        let identity = presence.identity?;
        self.born.take_if(|(known, _)| *known != identity);
        if self.born.is_none() {
            let recorded = claim.map(|claim| claim.written).or_else(|| beat?.process_started);
            let measured = presence.visible.then(|| process::started_at(identity)).flatten();
            self.born = recorded.or(measured).map(|at| (identity, at));
        }
        self.born.map(|(_, at)| at)
    }

    /// Hermes ignores a request from an earlier boot.
    fn is_drain_requested(&self) -> bool {
        let Ok(text) = files::read_text(&self.home.join(".drain_request.json"), 64 * 1024) else {
            return false;
        };
        let request: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        request["epoch"]
            .as_str()
            .is_none_or(|epoch| epoch.is_empty() || epoch.starts_with(boot.trim()))
    }
}

/// Whether there ever was a gateway here, and whether we were kept from reading about it.
#[derive(Default)]
struct Trace {
    any_file: bool,
    unreadable: Option<String>,
}

impl Trace {
    fn note<T>(&mut self, name: &str, read: Result<T, &ReadError>) -> Option<T> {
        self.any_file |= !matches!(read, Err(ReadError::Missing));
        if let Err(error @ ReadError::Unreadable(_)) = read {
            self.unreadable = Some(format!("{name} {error}"));
        }
        read.ok()
    }
}

fn could_have_written(process: Identity, record: &Record) -> bool {
    process::started_at(process).is_none_or(|started| started - CLOCK_SLACK <= record.written)
}

/// Each write merges into the old state file, so a platform that was since removed stays listed.
fn is_leftover(entry: &PlatformEntry, process: Option<Identity>, born: Option<Timestamp>) -> bool {
    match (entry.writer, process) {
        (Some(writer), Some(process)) if writer.start_time != 0 => !writer.is_same(process),
        _ => entry.updated_at.zip(born).is_some_and(|(updated, born)| updated < born),
    }
}
