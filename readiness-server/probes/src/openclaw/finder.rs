//! Weighs the lock, the process table and the record of starts against each other.
//!
//! OpenClaw can restart within one process. An instance is therefore one start, and not one process.

use std::time::Duration;

use jiff::Timestamp;
use readiness_api::{Detail, GatewayState, ProcessState};

use super::boots::{Boot, History, Outcome, Update};
use super::lock::{self, Hold, Lock, LockError, Role};
use super::{COMMAND_LOG, SHARED_DATABASE};
use crate::cached::Freshness;
use crate::clock::{self, AgeTracker};
use crate::files::{self, Stamp};
use crate::presence::{Finder, Gateway, Presence};
use crate::probe::database::session::SessionError;
use crate::process::{self, Identity, Liveness};
use crate::{Home, home};

/// No gateway is up this soon after it has taken its lock. From then on, its API tells.
const CERTAINLY_STARTING_FOR: Duration = Duration::from_secs(2);
/// A gateway that is not listening this long after it took its lock never will.
const LONGEST_START: Duration = Duration::from_mins(5);
/// A restart within the process takes the lock again within a second or two.
const RESTART_GAP: Duration = Duration::from_mins(5);
/// OpenClaw's own limit for the silence of an owner in another PID namespace.
const OWNER_GONE_AFTER: Duration = Duration::from_secs(90);
/// The error in comparing a process's start with a recorded time.
const CLOCK_SLACK: Duration = Duration::from_secs(2);

const ODD_LOCK: &str = "gateway.state.lock has another form";
const ODD_COMMAND: &str = "the last line of logs/gateway-restart.log has another form";

enum Existence {
    Visible(Identity, Liveness),
    Invisible,
    Gone,
    Unknown(Detail, String),
}

pub(super) struct ProcessFinder {
    home: Home,
    history: History,
    /// Why the history cannot be read, if the fault is ours or another process is keeping us out.
    unreadable: Option<String>,
    freshness: Freshness<[Option<Stamp>; 2]>,
    /// The last process that was seen to hold the lock in our namespace.
    seen_here: Option<Identity>,
    /// When the last lock was taken that its owner was seen to have let go.
    let_go: Option<Timestamp>,
    heartbeat_clock: AgeTracker,
    renewal_clock: AgeTracker,
}

impl Finder for ProcessFinder {
    fn find(&mut self) -> Gateway {
        let first = self.read();
        // A process that exits while it is looked for has recorded how it ended since.
        if first.presence.state == ProcessState::Dead { self.read() } else { first }
    }
}

impl ProcessFinder {
    pub(super) fn new(home: &Home) -> Self {
        Self {
            home: home.clone(),
            history: History::default(),
            unreadable: None,
            freshness: Freshness::new(),
            seen_here: None,
            let_go: None,
            heartbeat_clock: AgeTracker::default(),
            renewal_clock: AgeTracker::default(),
        }
    }

    fn read(&mut self) -> Gateway {
        let (lock, lock_fault) = match Lock::read(&self.home) {
            Ok(lock) => (lock, None),
            Err(error) => (None, Some(error)),
        };
        let holder = lock.as_ref().map_or(Existence::Gone, |lock| self.holder_of(lock));
        let is_held = matches!(holder, Existence::Visible(..) | Existence::Invisible);
        let is_maintained = is_held && lock.as_ref().is_some_and(|it| it.role == Role::Maintenance);
        let lock = lock.filter(|lock| lock.role == Role::Gateway);
        // The start of a living gateway is looked up once.
        let is_known = is_held && lock.as_ref().is_some_and(|lock| self.boot_of(lock).is_some());
        if !is_known || !self.history.not_understood.is_empty() {
            self.refresh_history();
        }
        let boot = lock.as_ref().map_or(self.history.boots.last(), |it| self.boot_of(it)).cloned();
        let mut not_understood = self.history.not_understood.clone();
        let visible = boot.as_ref().filter(|_| lock.is_none()).and_then(without_lock);
        let existence = match (lock_fault, &lock, visible) {
            (None, Some(_), _) => holder,
            (Some(LockError::Unreadable(error)), ..) => {
                Existence::Unknown(Detail::CannotTell, format!("its lock {error}"))
            }
            (Some(LockError::NotUnderstood(path)), _, visible) => {
                not_understood.push(ODD_LOCK.into());
                visible.unwrap_or_else(|| match lock::hold(&path) {
                    Hold::Held => Existence::Invisible,
                    Hold::Free => Existence::Gone,
                    _ => Existence::Unknown(Detail::NotUnderstood, ODD_LOCK.into()),
                })
            }
            (None, None, Some(visible)) => visible,
            (None, None, None) => {
                let is_unended = boot.as_ref().is_some_and(|boot| boot.end.is_none());
                let is_there = is_unended && !is_held && lock::is_any_held(&self.home);
                if is_there { Existence::Invisible } else { Existence::Gone }
            }
        };

        let recorded = boot.as_ref().map(|boot| {
            let seen = self.seen_here.filter(|seen| seen.pid == boot.pid);
            seen.unwrap_or(Identity { pid: boot.pid, start_time: 0 })
        });
        let name = boot.as_ref().map(|boot| &boot.id).or(lock.as_ref().map(|it| &it.owner_id));
        let started_at = lock.as_ref().map(|it| it.taken).or(boot.as_ref().map(|it| it.began));
        let mut presence = Presence {
            identity: lock.as_ref().map(|lock| lock.identity).or(recorded),
            instance: name.map(|name| instance(&self.home, name)),
            port: lock.as_ref().and_then(|lock| lock.port),
            ..Presence::default()
        };
        if let Existence::Visible(identity, _) = existence {
            (presence.identity, presence.visible) = (Some(identity), true);
        }
        let end = boot.as_ref().and_then(|boot| boot.end);
        presence.restart_requested = matches!(end, Some((_, Outcome::Restarted)));
        (presence.state, presence.gateway_state, presence.detail) = match &existence {
            Existence::Unknown(detail, _) => unknown(*detail),
            Existence::Gone => self.judge_gone(started_at, end, is_maintained),
            Existence::Visible(_, Liveness::Suspended) => {
                (ProcessState::Hung, GatewayState::Running, Some(Detail::Suspended))
            }
            _ => judge_living(started_at, end),
        };
        let is_recent = |boot: &&Boot| clock::age(boot.began) < Duration::from_hours(1);
        let boots = &self.history.boots;
        Gateway {
            cause: match existence {
                Existence::Unknown(_, why) => Some(why),
                _ if presence.detail == Some(Detail::NotUnderstood) => {
                    Some(not_understood.first().map_or(ODD_COMMAND.into(), String::clone))
                }
                _ => self.unreadable.clone().filter(|_| !presence.exists()),
            },
            not_understood: not_understood.into_iter().map(|cause| ("gateway", cause)).collect(),
            version: self.history.version.clone(),
            started_at,
            may_be_starting: presence.gateway_state == GatewayState::Running
                && started_at.is_some_and(|at| clock::age(at) < LONGEST_START),
            outer_pid: lock.as_ref().filter(|_| !presence.visible).and_then(Lock::holder),
            user: lock.as_ref().and_then(|lock| lock.user),
            updated_at: end.map(|(at, _)| at).or(started_at),
            recent_starts: boots.last().map(|_| boots.iter().filter(is_recent).count() as u64),
            heartbeat_age: presence
                .exists()
                .then(|| self.heartbeat_age())
                .flatten()
                .map(|age| lock.as_ref().map_or(age, |lock| age.min(clock::age(lock.renewed)))),
            presence,
            ..Gateway::default()
        }
    }

    fn holder_of(&mut self, lock: &Lock) -> Existence {
        let liveness = process::liveness(lock.identity);
        let is_known = self.seen_here == Some(lock.identity);
        // Start times count from boot, so after a reboot another process may have both numbers.
        if matches!(liveness, Liveness::Running | Liveness::Suspended)
            && (is_known || began_by(lock.identity, lock.taken) || lock.hold() == Hold::Held)
        {
            self.seen_here = Some(lock.identity);
            return Existence::Visible(lock.identity, liveness);
        }
        match (lock.hold(), liveness) {
            // A process keeps its locks until the last of its threads has gone.
            (_, Liveness::Gone) if is_known || process::is_listed(lock.identity) => Existence::Gone,
            // A successor takes hold before it writes a lock of its own.
            (Hold::Held, _) if self.let_go == Some(lock.taken) => Existence::Gone,
            (Hold::Held, _) => Existence::Invisible,
            (Hold::Free, _) => {
                self.let_go = Some(lock.taken);
                Existence::Gone
            }
            // Without a start time, no process matches the lock.
            (Hold::Absent, Liveness::Gone) if lock.is_from_here && lock.identity.start_time > 0 => {
                Existence::Gone
            }
            (Hold::Absent, _) => {
                let quiet = self.renewal_clock.age(lock.renewed, || clock::age(lock.renewed));
                let quiet = quiet.min(self.heartbeat_age().unwrap_or(quiet));
                if quiet < OWNER_GONE_AFTER { Existence::Invisible } else { Existence::Gone }
            }
            (Hold::Untestable, Liveness::Gone) if cfg!(not(unix)) => Existence::Gone,
            (Hold::Untestable, _) => {
                Existence::Unknown(Detail::CannotTell, "its lock cannot be tested".into())
            }
        }
    }

    /// The start that took this lock.
    fn boot_of(&self, lock: &Lock) -> Option<&Boot> {
        let last = self.history.boots.last();
        last.filter(|boot| boot.pid == lock.identity.pid && boot.began >= lock.taken)
    }

    fn refresh_history(&mut self) {
        let stamp = |ending| Stamp::at(&self.home.join(format!("{SHARED_DATABASE}{ending}")));
        if !self.freshness.is_due(["", "-wal"].map(stamp)) {
            return;
        }
        self.unreadable = None;
        match History::read(&self.home) {
            Ok(history) => self.history = history,
            Err(SessionError::Fault(fault))
                if fault.check.detail.is_some_and(Detail::is_data_loss) => {}
            Err(_) if stamp("").is_none() => {}
            Err(error) => {
                self.freshness.expire();
                if let SessionError::Fault(fault) = error
                    && fault
                        .check
                        .detail
                        .is_some_and(|it| it.is_own_fault() || it == Detail::DbLocked)
                {
                    self.unreadable = fault.cause;
                }
            }
        }
    }

    fn judge_gone(
        &self,
        started_at: Option<Timestamp>,
        end: Option<(Timestamp, Outcome)>,
        is_maintained: bool,
    ) -> Verdict {
        let dead = |detail| (ProcessState::Dead, GatewayState::Stopped, Some(detail));
        let stopped =
            (ProcessState::Stopped, GatewayState::Stopped, Some(Detail::StoppedOnPurpose));
        let told_to_stop = started_at.map_or(Some(false), |at| was_told_to_stop(&self.home, at));
        match end.map(|(_, outcome)| outcome) {
            // What we cannot read may say that it was stopped on purpose.
            _ if self.unreadable.is_some() && !is_maintained => unknown(Detail::CannotTell),
            _ if !self.history.not_understood.is_empty() && !is_maintained => {
                unknown(Detail::NotUnderstood)
            }
            _ if started_at.is_none() && !self.has_had_a_gateway() => unknown(Detail::NoGateway),
            _ if is_maintained || self.history.update.as_ref().is_some_and(Update::is_running) => {
                dead(Detail::UpdateInProgress)
            }
            Some(Outcome::Failed) => {
                (ProcessState::Dead, GatewayState::StartupFailed, Some(Detail::StartupFailed))
            }
            Some(Outcome::Dismissed) => stopped,
            _ if told_to_stop == Some(true) => stopped,
            Some(Outcome::Terminated) if told_to_stop.is_none() => unknown(Detail::NotUnderstood),
            Some(Outcome::Restarted) => dead(Detail::AwaitingRestart),
            _ => dead(Detail::Died),
        }
    }

    /// For a home whose record of starts is lost. OpenClaw writes this script at each start.
    fn has_had_a_gateway(&self) -> bool {
        self.home.join("tmp/agent-cli").exists()
    }

    /// A gateway renews its lease in the shared database every 30 s.
    fn heartbeat_age(&mut self) -> Option<Duration> {
        let log = self.home.join(format!("{SHARED_DATABASE}-wal")).metadata().ok()?;
        let beat = clock::modified(&log);
        Some(self.heartbeat_clock.age(beat, || clock::age(beat)))
    }
}

type Verdict = (ProcessState, GatewayState, Option<Detail>);

fn unknown(why: Detail) -> Verdict {
    (ProcessState::Unknown, GatewayState::Unknown, Some(why))
}

fn judge_living(started_at: Option<Timestamp>, end: Option<(Timestamp, Outcome)>) -> Verdict {
    let starting = (ProcessState::Starting, GatewayState::Starting, Some(Detail::Starting));
    match end {
        None if started_at.is_some_and(|at| clock::age(at) < CERTAINLY_STARTING_FOR) => starting,
        None => (ProcessState::Alive, GatewayState::Running, None),
        Some((at, Outcome::Restarted)) if clock::age(at) < RESTART_GAP => starting,
        // A restart within the process has failed, and the process stays with nothing to do.
        Some((_, Outcome::Restarted | Outcome::Failed)) => {
            (ProcessState::Hung, GatewayState::StartupFailed, Some(Detail::ApiNotAnswering))
        }
        Some(_) => (ProcessState::Alive, GatewayState::Draining, None),
    }
}

/// A gateway lets go of its lock for a moment when it restarts, and the file may also have been deleted.
/// A start records only a pid, which in a container is one that something else has out here.
fn without_lock(boot: &Boot) -> Option<Existence> {
    let is_it = |it: &Identity| {
        began_by(*it, boot.began) && process::name_of(it.pid).is_some_and(|it| is_gateway(&it))
    };
    let found = process::identify(boot.pid).filter(is_it);
    found.map(|it| Existence::Visible(it, process::liveness(it)))
}

/// Only on Linux does the process's name follow the title that it sets.
fn is_gateway(name: &str) -> bool {
    name.starts_with("openclaw") || (!process::HAS_PROCFS && name.starts_with("node"))
}

fn began_by(process: Identity, time: Timestamp) -> bool {
    process::started_at(process).is_none_or(|started| started - CLOCK_SLACK <= time)
}

/// Whether the last command that OpenClaw has noted since then is a stop. `None` if that note is not understood.
/// The scripts that restart a service write other lines to the same file.
fn was_told_to_stop(home: &Home, since: Timestamp) -> Option<bool> {
    let log = files::tail(&home.join(COMMAND_LOG), 16 * 1024, 100).unwrap_or_default();
    let is_note = |line: &&str| line.contains(" lifecycle ") || line.contains(" action=");
    let Some(note) = log.lines().rfind(is_note) else { return Some(false) };
    let (at, fields) = note.strip_prefix('[')?.split_once("] ")?;
    if at.parse::<Timestamp>().ok()? < since {
        return Some(false);
    }
    match fields.split(' ').find_map(|field| field.strip_prefix("action="))? {
        "stop" => Some(true),
        "start" | "restart" | "uninstall" => Some(false),
        _ => None,
    }
}

/// The opaque name of one start.
pub(super) fn instance(home: &Home, start: &str) -> String {
    home::opaque(format!("{} {start}", home.id()).as_bytes())
}
