//! What a seed stands for: a kind of target, its settings, and the faults that befall it.

use std::time::Duration;

use fastrand::Rng;
use prober_policy::Thresholds;

/// Time in which programs could run, from the start of a scenario.
pub(super) type Seconds = u64;

/// Faults are injected during this many checks.
const STORMY_CHECKS: u64 = 50;

macro_rules! faults {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Something that happens to the target, the host or the prober. Most last for a while.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(super) enum Fault { $($(#[$doc])* $name,)* }

        pub(super) const FAULTS: &[Fault] = &[$(Fault::$name,)*];
    };
}

faults! {
    Crash,
    /// Each new process dies soon after it starts.
    CrashLoop,
    Hang,
    HungDrain,
    /// It fails every other check.
    Flapping,
    SlowStart,
    HungStart,
    Unkillable,
    FailedRestart,
    /// The restart command succeeds and does nothing.
    EmptyRestart,
    /// The restart command ends the old process, then fails.
    HalfRestart,
    FailedStart,
    /// A supervisor that the prober knows nothing of.
    Rival,
    /// It is killed, and at once started by hand. The new process takes a while to show itself.
    StartByHand,
    /// Nothing shows that a death is certain, as when a child still holds the lock.
    Doubt,
    DeliberateStop,
    /// `prober stop`. The fault ends with a start by hand.
    OrderedStop,
    /// A restore has stopped it, and owes it a start.
    Restore,
    /// The same, with the files half exchanged until the fault ends.
    StuckRestore,
    /// Its supervisor starts it no more, and shows a failure.
    SupervisorGivesUp,
    SilentSupervisor,
    BrokenConfig,
    StuckPlatform,
    /// A second platform has failed for good.
    DeadPlatform,
    StuckTurn,
    FailedJob,
    SecondFailedJob,
    Busy,
    /// A check is degraded at every other probe.
    Hovering,
    ErrorBurst,
    /// A host check finds a port closed, and asks for a restart.
    ClosedPort,
    PlannedRestart,
    /// The flag is raised and the gateway stopped, and the job goes no further.
    FailedPlan,
    /// The flag is raised and forgotten.
    StuckFlag,
    /// The flag is raised anew before every probe.
    NaggingFlag,
    /// A restart by hand, which leaves Hermes's marker.
    Takeover,
    Maintenance,
    Pause,
    Mute,
    Reset,
    AskedRestart,
    ForcedRestart,
    NoView,
    DeadSidecar,
    ClockStep,
    Suspend,
    Reboot,
    LostState,
    KilledProber,
    /// The prober is not run at all.
    Absence,
    FailedDelivery,
    /// The state cannot be saved anywhere.
    FailedSave,
    /// One save in three fails.
    FlakySave,
    /// An operator asks for a restart while a probe is under way.
    LateRequest,
    /// Each run is on another host, as those of a CronJob are.
    NodeMove,
}

/// No mixture of these is a reason to act, or to say anything.
const HARMLESS: &[Fault] = {
    use Fault::*;
    &[
        PlannedRestart,
        Takeover,
        Maintenance,
        Pause,
        Mute,
        Reset,
        Busy,
        ClockStep,
        Suspend,
        KilledProber,
        NodeMove,
    ]
};

/// How much the prober can see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Visibility {
    /// A home on this host: identities, announcements and a record of starts.
    Local,
    /// A gateway known by its address, which names its process only while it answers.
    Remote,
    /// A service that answers or does not.
    Nameless,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Injection {
    pub at: Seconds,
    pub fault: Fault,
    pub lasts: Seconds,
}

#[derive(Debug)]
pub(super) struct Scenario {
    pub visibility: Visibility,
    pub supervised: bool,
    /// A sidecar tells when it fell and rose.
    pub has_witness: bool,
    pub has_restart: bool,
    pub has_start: bool,
    /// The daemon probes as soon as a local process exits. Cron waits for its turn.
    pub daemon: bool,
    pub period: Seconds,
    pub limits: Thresholds,
    pub harmless: bool,
    /// Latest first.
    pub injections: Vec<Injection>,
    /// No fault begins after this.
    pub calm_at: Seconds,
}

pub(super) fn pick<T: Copy>(rng: &mut Rng, among: &[T]) -> T {
    among[rng.u32(..among.len() as u32) as usize]
}

impl Scenario {
    /// Each seed mixes only a few kinds of fault, so that those meet each other often.
    pub(super) fn draw(rng: &mut Rng) -> Self {
        use Visibility::{Local, Nameless, Remote};
        let visibility = pick(rng, &[Local, Local, Local, Local, Remote, Nameless]);
        let daemon = rng.u8(..3) == 0;
        let period = pick(rng, if daemon { &[10, 30, 60] } else { &[60, 60, 300] });
        let harmless = rng.u8(..12) == 0;
        let among = if harmless { HARMLESS } else { FAULTS };
        let mut kinds: Vec<_> = (0..rng.u8(1..=5)).map(|_| pick(rng, among)).collect();
        if !harmless && rng.u8(..5) > 0 {
            kinds.push(pick(rng, &[Fault::Crash, Fault::Crash, Fault::Hang]));
        }
        if !harmless && rng.u8(..6) == 0 {
            kinds.extend([
                Fault::FailedJob,
                Fault::SecondFailedJob,
                Fault::DeadPlatform,
                Fault::StuckPlatform,
            ]);
        }
        let (calm_at, mut at) = (period * STORMY_CHECKS, period);
        let mut injections: Vec<_> = (0..rng.u8(3..=12))
            .map(|_| {
                at = if rng.bool() { at + rng.u64(..2 * period) } else { rng.u64(period..calm_at) };
                let longest = pick(rng, &[3 * period, 20 * period, 20 * period, 1 << 30]);
                Injection {
                    at: at.min(calm_at),
                    fault: pick(rng, &kinds),
                    lasts: rng.u64(1..longest),
                }
            })
            .collect();
        injections.sort_by_key(|injection| std::cmp::Reverse(injection.at));
        Self {
            visibility,
            supervised: rng.u8(..if visibility == Remote { 2 } else { 4 }) == 0,
            has_witness: visibility == Local && rng.bool(),
            has_restart: rng.u8(..10) > 0,
            has_start: rng.u8(..10) > 0,
            daemon,
            period,
            limits: if rng.u8(..3) == 0 { Thresholds::default() } else { thresholds(rng) },
            harmless,
            injections,
            calm_at,
        }
    }

    /// Whether the prober has a way to end the process: a signal, or a supervisor.
    pub(super) fn can_stop(&self) -> bool {
        self.visibility == Visibility::Local || self.supervised
    }

    pub(super) fn grace(&self) -> Seconds {
        self.limits.restart_grace_period.as_secs()
    }
}

fn thresholds(rng: &mut Rng) -> Thresholds {
    let mut span = |among: &[u64]| Duration::from_secs(pick(rng, among));
    let spans = Thresholds {
        restart_grace_period: span(&[60, 120, 300]),
        restart_window: span(&[900, 1800, 3600]),
        restart_cooldown: span(&[0, 60, 600]),
        recheck_interval: span(&[0, 5, 5]),
        hung_after: span(&[30, 120, 300]),
        stop_timeout: span(&[20, 90]),
        stable_after: span(&[0, 2, 20]),
        degraded_after: span(&[0, 120, 600]),
        degraded_restart_after: span(&[0, 300, 900]),
        busy_wait: span(&[0, 300]),
        resolve_after: span(&[120, 300]),
        remind_after: span(&[300, 1800]),
        ..Thresholds::default()
    };
    Thresholds {
        missed_checks_before_action: rng.u32(2..=4),
        confirms_quickly: !spans.recheck_interval.is_zero() && rng.bool(),
        backs_off: spans.restart_cooldown == Thresholds::default().restart_cooldown && rng.bool(),
        max_restarts_per_hour: pick(rng, &[0, 1, 2, 2, 3, 3, 3, 5]),
        ..spans
    }
}
