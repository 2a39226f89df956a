//! Weighs the records, the process table, the lock and the heartbeat against each other.

use std::cell::LazyCell;
use std::time::Duration;

use jiff::Timestamp;
use readiness_api::{Detail, GatewayState, ProcessState};

use super::lock::{Lock, LockWatch};
use super::platform_filter::PlatformFilter;
use super::records::{Heartbeat, Record};
use super::runtime_files::{RuntimeFileReader, RuntimeFiles};
use super::{expected, pause, profiles, update};
use crate::Home;
use crate::clock::{self, AgeTracker};
use crate::exit_log::{self, AcceptedStops, Run};
use crate::files;
use crate::hermes::layout::LOCK_FILE;
use crate::hermes::{event_loop, install};
use crate::presence::{Finder, Gateway, Presence, instance_of};
use crate::process::{self, Identity, Liveness};

/// Three of Hermes's beats.
const HEARTBEAT_FRESH_FOR: Duration = Duration::from_secs(90);
/// The error in comparing a process's start with a file's time.
const CLOCK_SLACK: Duration = Duration::from_secs(2);
/// How the reason begins with which a gateway exits that a command had started for itself.
const IDLE_EXIT: &str = "auto-started gateway idle";

enum Existence {
    Visible { suspended: bool },
    Invisible,
    Gone,
    Unknown(&'static str),
}

/// Finds the gateway of one home, again and again.
pub(crate) struct ProcessFinder {
    home: Home,
    reader: RuntimeFileReader,
    lock: LockWatch,
    heartbeat_clock: AgeTracker,
    platform_filter: PlatformFilter,
    accepted_stops: AcceptedStops,
    /// The last process seen in our namespace.
    seen_here: Option<Identity>,
    started_at: Option<(Identity, Timestamp)>,
    installed_version: Option<(Identity, Option<String>)>,
    /// The last process that was seen to beat with no lock to show.
    seen_beating: Option<Identity>,
}

impl Finder for ProcessFinder {
    fn find(&mut self) -> Gateway {
        let first = self.read();
        // The files are read before the process is looked for. A process that exits in between has
        // written its final state since, so the files are read again.
        let may_be_outdated = first.presence.state == ProcessState::Dead;
        if may_be_outdated { self.read() } else { first }
    }
}

impl ProcessFinder {
    pub(crate) fn new(home: &Home) -> Self {
        Self {
            home: home.clone(),
            reader: RuntimeFileReader::new(home),
            lock: LockWatch::new(home.join(LOCK_FILE)),
            heartbeat_clock: AgeTracker::default(),
            platform_filter: PlatformFilter::default(),
            accepted_stops: AcceptedStops::new(home),
            seen_here: None,
            started_at: None,
            installed_version: None,
            seen_beating: None,
        }
    }

    fn read(&mut self) -> Gateway {
        let runtime = self.reader.read();
        let (found, visible) =
            runtime.records().find_map(|it| Some((it, self.look_for(it)?))).unzip();
        let record = found.or(runtime.records().next());
        let identity = record.map(|record| record.identity);
        let state = runtime.state_of(identity);
        let phase = state.map_or(GatewayState::Unknown, |state| state.state);
        let heartbeat = runtime.heartbeat_of(identity);
        let heartbeat_age = heartbeat.map(|beat| self.heartbeat_age(beat));
        let existence = visible.unwrap_or_else(|| {
            let has_ended = matches!(phase, GatewayState::Stopped | GatewayState::StartupFailed);
            let is_fresh = !has_ended && heartbeat_age < Some(HEARTBEAT_FRESH_FOR);
            self.infer(record, heartbeat.filter(|_| is_fresh), &runtime)
        });

        let home = self.home.clone();
        let run = LazyCell::new(|| exit_log::run_of(&home, identity));
        let has_crashed = || run.as_ref().is_some_and(|it| !it.is_orderly());
        let phase = match existence {
            _ if !runtime.may_have_inherited(&self.home, identity) => phase,
            Existence::Visible { .. } | Existence::Invisible => GatewayState::Starting,
            // The `stopped` of a takeover must not make a successor's crash a person's stop.
            _ if phase == GatewayState::Stopped && has_crashed() => GatewayState::Starting,
            _ => phase,
        };
        let is_in_doubt = match existence {
            _ if phase == GatewayState::Stopped || state.is_some_and(|it| it.restart_requested) => {
                false
            }
            Existence::Visible { suspended: false } | Existence::Invisible => {
                phase == GatewayState::Draining || heartbeat_age >= Some(HEARTBEAT_FRESH_FOR)
            }
            _ => true,
        };
        let has_accepted_stop =
            is_in_doubt && run.as_ref().is_some_and(|it| self.accepted_stops.has_one_of(it, &home));
        let (existence, phase) = match existence {
            Existence::Gone if has_accepted_stop => (Existence::Gone, GatewayState::Stopped),
            Existence::Unknown(_)
                if has_accepted_stop && run.as_ref().is_some_and(|it| it.ended) =>
            {
                (Existence::Gone, GatewayState::Stopped)
            }
            _ => (existence, phase),
        };
        let exit_reason = state.and_then(|state| state.exit_reason.clone());
        // Its own watchdogs record this as they end it, and ask for a restart. That is a crash all the same.
        let was_ended_by_watchdog = phase == GatewayState::Degraded && exit_reason.is_some();
        let mut presence = Presence {
            identity,
            visible: found.is_some(),
            gateway_state: phase,
            // The previous process's request lasts into the next start.
            restart_requested: phase != GatewayState::Starting
                && !was_ended_by_watchdog
                && state.is_some_and(|it| it.restart_requested),
            has_accepted_stop,
            instance: identity.map(|identity| instance_of(&self.home, identity)),
            argv: record.map(|record| record.argv.clone()).unwrap_or_default(),
            in_maintenance: runtime.is_lock_borrowed
                && matches!(existence, Existence::Gone)
                && self.lock.read(identity) == Lock::Held,
            ..Presence::default()
        };
        let ended_unannounced = || run.as_ref().is_some_and(Run::ended_unannounced);
        self.judge(&mut presence, &existence, &runtime, ended_unannounced);
        let started_at = self.started_at(&presence, &runtime);
        let listing = state.filter(|state| state.platforms.is_some());
        let platforms =
            listing.map(|state| self.platform_filter.own_platforms(state, identity, started_at));
        let unknown_cause =
            if let Existence::Unknown(why) = existence { Some(why.to_owned()) } else { None };
        let profiles = state.map(|state| profiles::served(&self.home, state)).unwrap_or_default();
        let profiles = profiles::with_scheduled(&self.home, profiles);
        let has_given_up =
            matches!(presence.detail, Some(Detail::StartupFailed | Detail::StoppedItself));
        let mut gateway = Gateway {
            exit_reason: exit_reason.filter(|_| has_given_up),
            loop_port: heartbeat.and_then(|beat| beat.loop_port),
            cause: runtime.unreadable.clone().or(unknown_cause),
            started_at,
            user: record.and_then(|record| record.owner),
            platforms,
            active_agents: state.and_then(|state| state.active_agents),
            updated_at: state.and_then(|state| state.updated_at),
            session_store_ok: state.and_then(|state| state.session_store_ok),
            drain_requested: phase == GatewayState::Draining
                && !presence.restart_requested
                && self.is_drain_requested(),
            heartbeat_age,
            recent_starts: runtime.recent_starts,
            version: state
                .and_then(|it| it.version.clone())
                .or_else(|| self.installed_version(&presence)),
            pauses: pause::find(&self.home, &profiles),
            unserved_profiles: (state.iter().flat_map(|it| profiles::set_aside(&self.home, it)))
                .map(|(name, reason)| format!("{name} ({reason})"))
                .collect(),
            profiles,
            presence,
            ..Gateway::default()
        };
        gateway.life_signs = expected::life_signs(&gateway, heartbeat);
        let gaps = state.map(|it| expected::gaps(&gateway, it)).unwrap_or_default();
        gateway.not_understood =
            gaps.into_iter().map(|(check, cause)| (check, cause.into())).collect();
        gateway
    }

    /// The recorded process, if it is in our namespace.
    fn look_for(&mut self, record: &Record) -> Option<Existence> {
        let suspended = match process::liveness(record.identity) {
            Liveness::Running => false,
            Liveness::Suspended => true,
            Liveness::Gone | Liveness::Unknown => return None,
        };
        // Start times count from boot, so after a reboot another process may have both numbers.
        let is_new = self.seen_here != Some(record.identity);
        if is_new
            && !could_have_written(record.identity, record)
            && self.lock.read(Some(record.identity)) == Lock::Free
        {
            return None;
        }
        self.seen_here = Some(record.identity);
        Some(Existence::Visible { suspended })
    }

    /// What is left to go by when the recorded process is not to be seen.
    fn infer(
        &mut self,
        record: Option<&Record>,
        fresh_beat: Option<Heartbeat>,
        runtime: &RuntimeFiles,
    ) -> Existence {
        let identity = record.map(|record| record.identity);
        let liveness = identity.map(process::liveness);
        if liveness == Some(Liveness::Gone)
            && (self.seen_here == identity || identity.is_some_and(process::is_listed))
        {
            // A child may still hold the lock.
            return Existence::Gone;
        }
        let lock = self.lock.read(identity);
        // A dashboard in another container deletes the lock, since it cannot see the process.
        if lock == Lock::Missing
            && let Some(is_open) =
                identity.and_then(|it| event_loop::has_socket_open(&self.home, it))
        {
            return if is_open { Existence::Invisible } else { Existence::Gone };
        }
        match (lock, record, fresh_beat) {
            (Lock::Held, ..) if runtime.is_lock_borrowed => Existence::Gone,
            (Lock::Held, ..) => Existence::Invisible,
            (Lock::Free, ..) => Existence::Gone,
            (Lock::Unknown, ..) => Existence::Unknown("gateway.lock cannot be tested"),
            _ if liveness == Some(Liveness::Unknown) => {
                Existence::Unknown("the process table cannot be read")
            }
            (_, Some(record), _) if record.identity.start_time == 0 => {
                let holder = process::identify(record.identity.pid);
                let is_plausible = holder.is_some_and(|holder| could_have_written(holder, record));
                if is_plausible { Existence::Invisible } else { Existence::Gone }
            }
            (_, Some(_), Some(beat)) => {
                // Deleting the lock changed the folder. A beat since then came from a live process.
                let folder = self.home.path().metadata();
                if folder.is_ok_and(|folder| clock::modified(&folder) < beat.written) {
                    self.seen_beating = identity;
                }
                if self.seen_beating == identity {
                    Existence::Invisible
                } else {
                    Existence::Unknown("gateway.lock is missing and the heartbeat is recent")
                }
            }
            (_, None, _) if runtime.any_file => {
                Existence::Unknown("no file in the home names a process")
            }
            _ => Existence::Gone,
        }
    }

    fn judge(
        &self,
        presence: &mut Presence,
        existence: &Existence,
        runtime: &RuntimeFiles,
        ended_unannounced: impl Fn() -> bool,
    ) {
        use ProcessState::{Alive, Dead, Hung, Starting, Stopped, Unknown};
        if matches!(existence, Existence::Gone) && runtime.any_file {
            presence.update_marker = update::marker(&self.home, &presence.argv);
        }
        let is_updating = presence.update_marker.as_deref().is_some_and(update::is_running);
        let state = runtime.state_of(presence.identity);
        let reason = state.and_then(|state| state.exit_reason.as_deref());
        (presence.state, presence.detail) = match (existence, presence.gateway_state) {
            (Existence::Visible { suspended: true }, _) => (Hung, Some(Detail::Suspended)),
            (Existence::Visible { .. } | Existence::Invisible, _)
                if presence.gateway_state == GatewayState::Starting
                    || runtime.is_starting(presence.identity) =>
            {
                (Starting, Some(Detail::Starting))
            }
            (Existence::Visible { .. } | Existence::Invisible, _) => (Alive, None),
            (Existence::Unknown(_), _) => (Unknown, Some(Detail::CannotTell)),
            // The file that we cannot read may say that it was stopped on purpose.
            _ if runtime.unreadable.is_some() => (Unknown, Some(Detail::CannotTell)),
            // What is left here is from before that, and a gateway of its own would refuse to start.
            _ if profiles::is_served(&self.home) => (Unknown, Some(Detail::ServedElsewhere)),
            _ if !runtime.any_file => (Unknown, Some(Detail::NoGateway)),
            _ if is_updating => (Dead, Some(Detail::UpdateInProgress)),
            (_, GatewayState::StartupFailed) => (Dead, Some(Detail::StartupFailed)),
            _ if presence.restart_requested => (Dead, Some(Detail::AwaitingRestart)),
            // It left in good order, with a word that may mean that a person stopped it.
            (_, GatewayState::Unknown) if state.is_some() && !runtime.has_pid_file => {
                (Unknown, Some(Detail::NotUnderstood))
            }
            (_, GatewayState::Stopped) if reason.is_some_and(|it| it.starts_with(IDLE_EXIT)) => {
                (Stopped, Some(Detail::Idle))
            }
            // The watchdog that ends a shutdown gives a reason, but the stop was still a person's.
            _ if presence.has_accepted_stop => (Stopped, Some(Detail::StoppedOnPurpose)),
            (_, GatewayState::Stopped) if reason.is_some() => (Dead, Some(Detail::StoppedItself)),
            // Older versions record `stopped` after any SIGTERM, as at a reboot.
            (_, GatewayState::Stopped) if ended_unannounced() => (Dead, Some(Detail::Died)),
            (_, GatewayState::Stopped) => (Stopped, Some(Detail::StoppedOnPurpose)),
            _ => (Dead, Some(Detail::Died)),
        };
    }

    /// The lesser age by two clocks: the wall clock may step, and the monotonic one may be another machine's.
    fn heartbeat_age(&mut self, beat: Heartbeat) -> Duration {
        self.heartbeat_clock.age(beat.at, || {
            let monotonic = beat.monotonic.and_then(clock::monotonic_age);
            clock::age(beat.at).min(monotonic.unwrap_or(Duration::MAX))
        })
    }

    fn started_at(&mut self, presence: &Presence, runtime: &RuntimeFiles) -> Option<Timestamp> {
        let identity = presence.identity?;
        self.started_at.take_if(|(known, _)| *known != identity);
        if self.started_at.is_none() {
            let recorded = runtime
                .locked_at(Some(identity))
                .or_else(|| runtime.heartbeat_of(Some(identity))?.process_started);
            let measured = presence.visible.then(|| process::started_at(identity)).flatten();
            self.started_at = recorded.or(measured).map(|at| (identity, at));
        }
        self.started_at.map(|(_, at)| at)
    }

    /// For a version that does not record its own. It is read once for each process, since an update changes it.
    fn installed_version(&mut self, presence: &Presence) -> Option<String> {
        let identity = presence.identity?;
        self.installed_version.take_if(|(known, _)| *known != identity);
        let read = || (identity, install::version(&self.home, &presence.argv));
        self.installed_version.get_or_insert_with(read).1.clone()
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

fn could_have_written(process: Identity, record: &Record) -> bool {
    process::started_at(process).is_none_or(|started| started - CLOCK_SLACK <= record.written)
}
