//! What one probe found, whatever the kind of target. Whoever knows a fact fills it in, and nobody changes it
//! afterwards. `judge/` alone says what the facts add up to.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use readiness_api::internal::Cause;
use readiness_api::{Checks, ProcessState, Report};
use serde::{Deserialize, Serialize};

use crate::messages::status;
use crate::{Advice, Death, Fault, Inventory, Resource, TeamView};

/// Names one run of a process, and changes with each start.
pub type Instance = String;

#[derive(Clone, Debug)]
pub struct Facts {
    // From the target's kind.
    pub seen: Seen,
    /// The process that was seen, alive or not.
    pub instance: Option<Instance>,
    /// Whether its process is gone, if the kind has a better test of that than `seen`.
    pub gone: Option<bool>,
    /// It is known only by its answers, so nobody would call its failure a hang.
    pub only_answers: bool,
    /// A person has removed it from where it ran.
    pub is_removed: bool,
    /// Nobody expects it to stay, so its removal is no news.
    pub may_leave: bool,
    /// Why it is out of sight is another target's fault, and is paged there.
    pub is_told_by_another: bool,
    /// This process was asked to stop with this command of its own program, and has not taken that in.
    pub stop_command: Option<String>,
    /// Someone has changed its settings since its last word.
    pub settings_changed: bool,
    /// It is not up yet, and its start is getting on, as a migration does. This is for how long it has been watched.
    pub progressing_for: Option<Duration>,
    /// It is hung, and its process is known to be doing nothing.
    pub stillness: Option<Stillness>,
    /// Whatever ran its process may start it again, and cannot be asked.
    pub has_unknown_supervisor: bool,
    /// A kind that can say `None` should start a dead target with a command that cannot replace a living one.
    pub other_starter: OtherStarter,
    /// Those that are in no report.
    pub faults: Vec<Fault>,
    pub capability: RestartCapability,
    pub announcement: Option<PlannedRestart>,
    /// Why it must be left alone for now, such as a person at work in it.
    pub hold: Option<String>,
    /// Work is in flight that a restart would cut off.
    pub busy: bool,
    /// The target's own record of starts, oldest first. Without one, changes of `instance` are counted.
    pub starts: Option<Vec<Start>>,
    /// Restarts by the watchdog that this one replaces.
    pub inherited_restarts: Vec<Timestamp>,
    /// Errors logged since the last probe.
    pub new_errors: u32,
    /// The last of them, redacted and on one line.
    pub last_error: Option<String>,
    /// What it has lost that no restart brings back.
    pub lost_data: Option<String>,
    /// When it was not up, oldest first, by a witness that has watched it ever since the last probe.
    pub witnessed: Vec<Stretch>,
    /// The latest moment at which it is known to have been up.
    pub up_at: Option<Timestamp>,
    /// When it last started, if a start makes Telegram drop the messages that were waiting for it.
    pub dropped_messages_at: Option<Timestamp>,
    /// What a gateway has, while it is up.
    pub inventory: Option<Arc<Inventory>>,
    pub code: Code,

    pub supervisor: Option<SupervisorView>,

    // From the engine.
    pub orders: Orders,
    /// This probe was made because of what had been seen, so it is no fair sample of how often the target fails.
    pub is_prompted: bool,
    /// The process was found in the process table. One whose terminal has closed can outlast its kind's verdict.
    pub process_exists: bool,
    /// The state cannot be saved, so restarts could not be counted.
    pub is_unrecorded: bool,
    /// How to bring its own database back, where the snapshots show better than the declared advice.
    pub restore_advice: Option<Advice>,
    /// The names of its children that a restart would end.
    pub leftovers: Option<String>,
    /// Why this process died, or the one that it has just replaced, if anything is known of that.
    pub death: Option<Death>,
    /// What has run out, if there is a command that could free some.
    pub exhausted: Option<Resource>,
    pub team: Option<Box<TeamView>>,
}

#[derive(Clone, Debug)]
pub enum Seen {
    /// With a few words that can follow "is": `dead`, `stuck (3 errors in a row)`.
    Process(ProcessState, String),
    Report(Arc<Reported>),
}

/// A gateway's report, and what was found beside it. Its texts are redacted.
#[derive(Clone, Debug, Default)]
pub struct Reported {
    pub report: Report,
    pub causes: Vec<Cause>,
    /// The checks of each other profile, by its name.
    pub profiles: BTreeMap<String, Checks>,
}

/// How a gateway's process stands to the code that is installed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Code {
    /// The code has changed since the process started.
    pub has_changed: bool,
    /// Maintenance is under way, which may have changed it unseen.
    pub is_maintained: bool,
    pub imports: Imports,
}

/// Whether a gateway's turns fail because it loads parts of newer code than its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Imports {
    #[default]
    Fine,
    Failing,
    /// They did in an earlier process, and none has failed since.
    Mended,
}

/// The time for which a hung process has done nothing.
#[derive(Clone, Copy, Debug)]
pub struct Stillness {
    pub lasted: Duration,
    /// A signal or a debugger has stopped it.
    pub is_suspended: bool,
}

/// A time for which the target was not up.
#[derive(Clone, Copy, Debug)]
pub struct Stretch {
    pub from: Timestamp,
    /// `None` if it goes on.
    pub to: Option<Timestamp>,
}

/// Whether anyone else is about to start a target that has gone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum OtherStarter {
    /// Its lock is free, and a search has found no command or loop that is at work on it.
    None,
    Found,
    #[default]
    Unknown,
}

/// What the target's supervisor says.
#[derive(Clone, Copy, Debug)]
pub struct SupervisorView {
    /// `None` if it cannot be asked.
    pub state: Option<UnitState>,
    pub past: Past,
    /// The service is a container, so the target lives only while the service runs.
    pub is_container: bool,
    /// It has a newer process than the target has recorded, or the host is booting.
    pub is_starting: bool,
    /// The target's own records say that it gave up, whatever its exit code.
    pub target_gave_up: bool,
}

impl SupervisorView {
    /// Whether it is a container that has ended unasked, and that nothing will start again.
    pub fn has_exited(&self) -> bool {
        self.is_container && matches!(self.state, Some(UnitState::Idle | UnitState::Failed))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnitState {
    /// The supervisor has a process for the service, or is about to start one.
    Running,
    /// It shows that a person asked for a stop, and the stop is complete.
    StopRequested,
    /// It is not running the service, and shows neither a request nor a failure.
    Idle,
    /// It has given the service up.
    Failed,
    /// It does not have the service, and could be given it.
    Unloaded,
    /// It does not have the service and cannot be given it now, so it will start nothing.
    Absent,
}

/// How the target's last process stood to the supervisor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Past {
    /// The process was never seen alive.
    Unknown,
    /// It was never seen alive either, and came after a stop that the supervisor may still be showing.
    AfterStop,
    Unsupervised,
    Supervised,
    /// The supervisor that ran it has itself exited since, as at a logout or a reboot. A supervisor stops
    /// its services then, exactly as it does when a person asks.
    SupervisorExited,
}

/// What the operator has ordered, and has not been carried out or taken back.
#[derive(Clone, Debug, Default)]
pub struct Orders {
    pub stop: Option<StopOrder>,
    pub restore: Option<RestoreStage>,
    /// A `prober maintain` that is at work.
    pub maintenance: Option<PlannedRestart>,
    /// The times within which a start was announced.
    pub start_windows: Vec<(Timestamp, Timestamp)>,
    /// The target is to be started after any stop but `prober stop`.
    pub overrides_stops: bool,
}

/// A `prober stop`.
#[derive(Clone, Debug, Default)]
pub struct StopOrder {
    /// The command is still at work.
    pub is_under_way: bool,
    /// The process that it stopped.
    pub instance: Option<Instance>,
    /// Its supervisor showed a failure already, which therefore is no sign of a later start.
    pub had_failed: bool,
    /// The command found that it had crashed.
    pub had_crashed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RestoreStage {
    Exchanging,
    /// Its files are half exchanged, and the last run could not go on for this reason.
    Blocked(String),
    /// It is over, and the target is owed a start.
    AwaitsStart,
}

/// What the prober can do to the target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RestartCapability {
    /// Nothing, for this reason.
    None(String),
    Available {
        /// Level 1 exists.
        restart: bool,
        /// There is a way to end its process.
        stop: bool,
        /// There is a way to start it. Nothing is stopped without one.
        start: bool,
        /// Something else restarts it too, and goes first.
        supervised: bool,
    },
}

/// An announcement that the target is going down on purpose and will be back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlannedRestart {
    /// Tells this announcement from the next.
    pub id: String,
    pub kind: PlannedRestartKind,
    pub reason: String,
    /// The process that it was announced for is known to be gone.
    pub superseded: bool,
}

impl PlannedRestart {
    /// The first that is still to be fulfilled, else the first. A flag that was left behind must hide no other.
    pub fn foremost(all: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        all.into_iter().flatten().min_by_key(|it| it.superseded)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PlannedRestartKind {
    /// The restart flag, which is ours to remove.
    Flag,
    /// The target's own marker. Our restarts leave these too.
    Marker,
    /// A command at work, which may restart the target any number of times within this limit.
    Work(Duration),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Start {
    pub at: Timestamp,
    pub planned: bool,
}

impl Facts {
    pub fn new(state: ProcessState, words: impl Into<String>) -> Self {
        Self::of(Seen::Process(state, words.into()))
    }

    pub fn of(seen: Seen) -> Self {
        Self {
            seen,
            instance: None,
            gone: None,
            only_answers: false,
            is_removed: false,
            may_leave: false,
            is_told_by_another: false,
            stop_command: None,
            settings_changed: false,
            progressing_for: None,
            stillness: None,
            has_unknown_supervisor: false,
            other_starter: OtherStarter::Unknown,
            faults: Vec::new(),
            capability: RestartCapability::None(status::NO_RESTART_COMMAND.into()),
            announcement: None,
            hold: None,
            busy: false,
            starts: None,
            inherited_restarts: Vec::new(),
            new_errors: 0,
            last_error: None,
            lost_data: None,
            witnessed: Vec::new(),
            up_at: None,
            dropped_messages_at: None,
            inventory: None,
            code: Code::default(),
            supervisor: None,
            orders: Orders::default(),
            is_prompted: false,
            process_exists: false,
            is_unrecorded: false,
            restore_advice: None,
            leftovers: None,
            death: None,
            exhausted: None,
            team: None,
        }
    }

    pub fn report(&self) -> Option<&Report> {
        self.reported().map(|it| &it.report)
    }

    pub(crate) fn reported(&self) -> Option<&Reported> {
        match &self.seen {
            Seen::Report(reported) => Some(reported),
            Seen::Process(..) => None,
        }
    }

    /// Nothing shows that a gateway has ever run in its home.
    pub fn has_never_run(&self) -> bool {
        self.report().is_some_and(|it| it.has(readiness_api::Detail::NoGateway))
    }

    /// What its supervisor says of its service, if it has one that can be asked.
    pub fn unit_state(&self) -> Option<UnitState> {
        self.supervisor?.state
    }

    /// The operator's own work goes before whatever the target announces.
    pub fn planned_restart(&self) -> Option<&PlannedRestart> {
        self.orders.maintenance.as_ref().or(self.announcement.as_ref())
    }

    /// Hands over all the outside text that the policy may store or repeat, and that is not yet redacted.
    pub fn redact(&mut self, hide: impl Fn(&str) -> String) {
        let faults = self.faults.iter_mut().flat_map(|it| {
            [&mut it.summary, &mut it.advice.text].into_iter().chain(&mut it.id.subject)
        });
        let words = if let Seen::Process(_, words) = &mut self.seen { Some(words) } else { None };
        let why = match &mut self.capability {
            RestartCapability::None(why) if why != status::NO_RESTART_COMMAND => Some(why),
            _ => None,
        };
        let plans = self.announcement.iter_mut().chain(&mut self.orders.maintenance);
        let texts = faults.chain(words).chain(why).chain(plans.map(|plan| &mut plan.reason));
        texts.chain(&mut self.hold).chain(&mut self.leftovers).for_each(|text| *text = hide(text));
    }
}
