//! Every wait in the policy, and its length.

use std::time::Duration;

use readiness_api::meaning::Wait;

use crate::notification::Reminders;
use crate::{Class, Heartbeat, PlannedRestartKind, Priority, Thresholds};

/// How many more heartbeats a silent agent is sent.
pub(crate) const HEARTBEAT_RETRIES: u32 = 3;

/// Reminders come at doubling intervals, up to this.
const LONGEST_REMINDER_INTERVAL: Duration = Duration::from_hours(24);

/// Something that the policy waits for. Each comment says what happens when the wait is over.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Deadline {
    // Confirming a failure.
    /// A dead or stopped target is probed again in the same run.
    Recheck,
    /// A target whose death is certain is probed again. That is long enough for a start that directly
    /// follows a kill to show in the process table.
    QuickRecheck,
    /// The supervisor has had its chance to start the target.
    SupervisorRestart,
    /// A target that fails, but is not provably dead, counts as hung.
    Hang,
    /// A hung process that has done nothing for this long is known not to be merely busy.
    Stillness { is_suspended: bool },
    /// Such a process is probed again in the same run.
    StillnessRecheck,
    /// A start or a drain has taken too long.
    Grace,
    /// A start has taken too long, although it makes progress.
    SlowStart,
    /// A target that keeps changing from one failing condition to another is escalated.
    Settle,
    /// An announced restart no longer holds the prober off.
    PlannedRestart(PlannedRestartKind),

    // Recovering.
    /// The target is probed again during an attempt.
    AttemptPoll,
    /// A graceful restart has failed if the old process is still there.
    OldProcessExit,
    /// A process whose hang is proved is killed, since it will finish no work.
    HungProcessExit,
    /// A forced stop has failed.
    ForcedStop,
    /// A new process that has stayed up counts as recovered.
    Stable,
    /// The next attempt may begin.
    Cooldown,
    /// The next attempt may begin if the target is certainly dead, with this many restarts in the window.
    BackOff { restarts: u32 },
    /// The target is probed again during a back-off.
    BackOffPoll,
    /// A restart no longer counts against the budget.
    RestartWindow,

    // Alerting.
    /// A fault is paged.
    Pending(Wait),
    /// The alert for a fault that has gone is resolved.
    Resolve,
    /// A person is reminded, after this many earlier reminders.
    Reminder(Reminders, u32),
    /// A fault's repair may run again.
    Repair,
    /// A fault that a restart may mend gets one. Work in flight makes the wait longer.
    DegradedRestart { busy: bool },
    /// A fault that needs a restart gets one.
    NeededRestart,
    /// Work in flight, which has not ceased since, no longer delays that restart.
    NeededRestartDespiteWork,
    /// A fault that comes back after such a restart counts as a new one.
    Relapse,
    /// Work in flight no longer delays a restart.
    Busy,
    /// A logged error no longer counts toward a burst.
    ErrorBurstWindow,

    // Classifying incidents.
    /// An incident is no longer transient.
    Transient,
    /// An incident is terminal.
    Terminal,
    /// A transient incident no longer counts toward a pattern, and a pattern is reported again.
    TransientPattern,
    /// A gap between the host's clocks counts as a suspend.
    Suspend,

    // Watching an agent in a team.
    /// A quiet agent is sent a heartbeat, or has had the time to answer one.
    HeartbeatInterval(Heartbeat),
    /// An agent that has shown no activity counts as silent.
    Silence(Heartbeat),
    /// A silent agent is sent another heartbeat, after this many retries.
    HeartbeatRetry { sent: u32 },
    /// A late task without progress counts as stalled.
    TaskStall,
    /// An agent is asked about an unread message.
    UnreadMessage(Priority),
    /// An inquiry without an answer is paged.
    InquiryAnswer,

    // Handing work over in a team.
    /// An unanswered request is followed up, after this many earlier follow-ups.
    FollowUp { sent: u32 },
    /// A handoff document that is not valid is drafted again.
    Redraft,
    /// A task that is due later than this can wait for its failed agent.
    TaskHorizon(Class),
    /// Urgent work is offered again, after a refusal, no answer, or its recipient going offline.
    Reoffer,
    /// A message to an agent is posted again after a failure.
    MessageRetry,
    /// A message that could not be posted is dropped.
    MessageExpiry,
}

impl Deadline {
    pub(crate) fn length(self, thresholds: &Thresholds) -> Duration {
        let Thresholds { restart_grace_period: grace, hung_after, stop_timeout, .. } = *thresholds;
        match self {
            Self::Recheck => thresholds.recheck_interval,
            Self::QuickRecheck => Duration::from_millis(50),
            Self::SupervisorRestart => thresholds.supervisor_wait,
            Self::Hang => hung_after,
            // A blocked loop has let several requests time out before it is first found hung.
            Self::Stillness { is_suspended: false } => Duration::from_secs(15),
            Self::Stillness { is_suspended: true } => Duration::from_secs(30),
            Self::StillnessRecheck if thresholds.confirms_quickly => Duration::from_secs(2),
            Self::StillnessRecheck => thresholds.recheck_interval,
            Self::Grace => grace,
            Self::SlowStart => grace.saturating_mul(12),
            // It is three times as long, so that a slow cron can still confirm a plain hang first.
            Self::Settle => grace.max(hung_after).saturating_mul(3),
            Self::PlannedRestart(PlannedRestartKind::Work(limit)) => limit,
            Self::PlannedRestart(PlannedRestartKind::Flag | PlannedRestartKind::Marker) => grace,

            Self::AttemptPoll => Duration::from_millis(500),
            Self::OldProcessExit => stop_timeout,
            Self::HungProcessExit => Duration::from_secs(5),
            // A stop may take its whole timeout before the grace has any meaning.
            Self::ForcedStop => grace.saturating_add(stop_timeout.saturating_mul(2)),
            Self::Stable => thresholds.stable_after,
            Self::Cooldown => thresholds.restart_cooldown,
            Self::BackOff { restarts } => {
                let seconds = [0, 10, 60][restarts.min(2) as usize];
                Duration::from_secs(seconds).min(thresholds.restart_cooldown)
            }
            Self::BackOffPoll => Duration::from_secs(1),
            Self::RestartWindow => thresholds.restart_window,

            Self::Pending(Wait::Now) => Duration::ZERO,
            Self::Pending(Wait::Short) => hung_after,
            Self::Pending(Wait::Long) => thresholds.degraded_after,
            Self::Pending(Wait::Never) => Duration::MAX,
            Self::Resolve => thresholds.resolve_after,
            Self::Reminder(Reminders::Doubling, sent) => backoff(thresholds.remind_after, sent),
            Self::Reminder(Reminders::Daily, _) => LONGEST_REMINDER_INTERVAL,
            Self::Reminder(Reminders::Never, _) => Duration::MAX,
            // The floor holds even where there is no cooldown.
            Self::Repair => thresholds.restart_cooldown.max(Duration::from_mins(1)),
            Self::DegradedRestart { busy: false } => thresholds.degraded_restart_after,
            Self::DegradedRestart { busy: true } => {
                thresholds.degraded_restart_after.saturating_add(thresholds.busy_wait)
            }
            Self::NeededRestart => hung_after.min(thresholds.degraded_restart_after),
            // By default that is an hour, which outlasts the half hour that Hermes allows a turn.
            Self::NeededRestartDespiteWork => {
                thresholds.busy_wait.saturating_mul(4).saturating_add(hung_after)
            }
            Self::Relapse => thresholds.restart_window.max(Duration::from_hours(6)),
            Self::Busy => thresholds.busy_wait,
            Self::ErrorBurstWindow => thresholds.error_burst_window,

            Self::Transient => Duration::from_mins(5),
            Self::Terminal => Duration::from_hours(2),
            Self::TransientPattern => Duration::from_hours(1),
            Self::Suspend => Duration::from_secs(1),

            Self::HeartbeatInterval(heartbeat) => heartbeat.interval,
            Self::Silence(heartbeat) => heartbeat.interval.saturating_mul(heartbeat.misses),
            // The first retry is sent at once. The waits after each double, and add up to `hung_after`.
            Self::HeartbeatRetry { sent } => (hung_after / (2u32.pow(HEARTBEAT_RETRIES) - 1))
                .saturating_mul(2u32.saturating_pow(sent) / 2),
            Self::TaskStall => Duration::from_mins(30),
            Self::UnreadMessage(Priority::Urgent) => Duration::from_mins(2),
            Self::UnreadMessage(Priority::High) => Duration::from_mins(5),
            Self::UnreadMessage(Priority::Normal) => Duration::from_mins(15),
            Self::UnreadMessage(Priority::Low) => Duration::MAX,
            Self::InquiryAnswer => Duration::from_mins(5),

            // The reminder and the first page each come after the shortest wait.
            Self::FollowUp { sent } => backoff(Duration::from_mins(15), sent.saturating_sub(1)),
            Self::Redraft => Duration::from_secs(30),
            Self::TaskHorizon(Class::Terminal) => Duration::from_hours(4),
            Self::TaskHorizon(Class::Transient | Class::Recoverable) => Duration::from_hours(2),
            Self::Reoffer => Duration::from_mins(5),
            Self::MessageRetry => Duration::from_secs(30),
            Self::MessageExpiry => Duration::from_hours(24),
        }
    }
}

impl Thresholds {
    /// The longest that an earlier restart delays the next one, within the budget.
    pub fn longest_wait_after_restart(&self, is_certainly_dead: bool) -> Duration {
        let restarts = self.max_restarts_per_hour.saturating_sub(1);
        let backs_off = is_certainly_dead && self.backs_off;
        if backs_off { Deadline::BackOff { restarts } } else { Deadline::Cooldown }.length(self)
    }
}

fn backoff(first: Duration, doublings: u32) -> Duration {
    first.saturating_mul(2u32.saturating_pow(doublings)).min(LONGEST_REMINDER_INTERVAL.max(first))
}
