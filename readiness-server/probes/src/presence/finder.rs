//! Weighs the records, the process table, the lock and the heartbeat against each other.

use std::time::Duration;

use jiff::Timestamp;
use readiness_api::{Detail, GatewayState, ProcessState};

use super::leftovers::Leftovers;
use super::lock::{Lock, LockWatch};
use super::papers::{PaperFiles, Papers};
use super::records::{Heartbeat, Record};
use super::{Gateway, Presence, instance_of, update};
use crate::Home;
use crate::clock::{self, Pulse};
use crate::files;
use crate::process::{self, Identity, Liveness};

/// Three of Hermes's beats.
const HEARTBEAT_PROVES_LIFE_FOR: Duration = Duration::from_secs(90);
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
    files: PaperFiles,
    lock: LockWatch,
    pulse: Pulse,
    leftovers: Leftovers,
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
            files: PaperFiles::new(home),
            lock: LockWatch::new(home.join("gateway.lock")),
            pulse: Pulse::default(),
            leftovers: Leftovers::default(),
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
        let papers = self.files.read();
        let (found, visible) =
            papers.records().find_map(|it| Some((it, self.look_for(it)?))).unzip();
        let record = found.or(papers.records().next());
        let identity = record.map(|record| record.identity);
        let state = papers.state_of(identity);
        let phase = state.map_or(GatewayState::Unknown, |state| state.state);
        let heartbeat = papers.heartbeat_of(identity);
        let heartbeat_age = heartbeat.map(|beat| self.heartbeat_age(beat));
        let life = visible.unwrap_or_else(|| {
            let has_ended = matches!(phase, GatewayState::Stopped | GatewayState::StartupFailed);
            let is_fresh = !has_ended && heartbeat_age < Some(HEARTBEAT_PROVES_LIFE_FOR);
            self.infer(record, heartbeat.filter(|_| is_fresh), &papers)
        });

        let mut presence = Presence {
            identity,
            visible: found.is_some(),
            gateway_state: phase,
            // The previous process's request lasts into the next start.
            restart_requested: phase != GatewayState::Starting
                && state.is_some_and(|it| it.restart_requested),
            instance: identity.map(|identity| instance_of(&self.home, identity)),
            argv: record.map(|record| record.argv.clone()).unwrap_or_default(),
            ..Presence::default()
        };
        self.judge(&mut presence, &life, &papers);
        let born = self.born(&presence, &papers);
        let platforms = state.map(|state| self.leftovers.drop_from(state, identity, born));
        let doubt = if let Life::Unknown(why) = life { Some(why.to_owned()) } else { None };
        Gateway {
            cause: papers.unreadable.clone().or(doubt),
            born,
            user: record.and_then(|record| record.owner),
            platforms,
            active_agents: state.and_then(|state| state.active_agents),
            updated_at: state.and_then(|state| state.updated_at),
            session_store_ok: state.and_then(|state| state.session_store_ok),
            drain_requested: phase == GatewayState::Draining
                && !presence.restart_requested
                && self.is_drain_requested(),
            heartbeat_age,
            recent_starts: papers.recent_starts,
            presence,
        }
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
        if is_new
            && !could_have_written(record.identity, record)
            && self.lock.read(Some(record.identity)) == Lock::Free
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
        papers: &Papers,
    ) -> Life {
        let identity = record.map(|record| record.identity);
        let liveness = identity.map(process::liveness);
        if liveness == Some(Liveness::Gone)
            && (self.seen_here == identity || identity.is_some_and(process::is_listed))
        {
            // A child may still hold the lock.
            return Life::Gone;
        }
        match (self.lock.read(identity), record, fresh_beat) {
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
            (_, None, _) if papers.any_file => Life::Unknown("no file in the home names a process"),
            _ => Life::Gone,
        }
    }

    fn judge(&self, presence: &mut Presence, life: &Life, papers: &Papers) {
        use ProcessState::{Alive, Dead, Hung, Starting, Stopped, Unknown};
        if matches!(life, Life::Gone) && papers.any_file {
            presence.update_marker = update::marker(&self.home, &presence.argv);
        }
        let is_updating = presence.update_marker.as_deref().is_some_and(update::is_running);
        (presence.state, presence.detail) = match (life, presence.gateway_state) {
            (Life::Visible { suspended: true }, _) => (Hung, Some(Detail::Suspended)),
            (Life::Visible { .. } | Life::Invisible, _)
                if papers.is_starting(presence.identity) =>
            {
                (Starting, Some(Detail::Starting))
            }
            (Life::Visible { .. } | Life::Invisible, _) => (Alive, None),
            (Life::Unknown(_), _) => (Unknown, Some(Detail::CannotTell)),
            // The file that we cannot read may say that it was stopped on purpose.
            _ if papers.unreadable.is_some() => (Unknown, Some(Detail::CannotTell)),
            _ if !papers.any_file => (Unknown, Some(Detail::NoGateway)),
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

    fn born(&mut self, presence: &Presence, papers: &Papers) -> Option<Timestamp> {
        let identity = presence.identity?;
        self.born.take_if(|(known, _)| *known != identity);
        if self.born.is_none() {
            let recorded = papers
                .claimed_at(Some(identity))
                .or_else(|| papers.heartbeat_of(Some(identity))?.process_started);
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

fn could_have_written(process: Identity, record: &Record) -> bool {
    process::started_at(process).is_none_or(|started| started - CLOCK_SLACK <= record.written)
}
