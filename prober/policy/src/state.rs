//! All that carries over from one step to the next. It is stored, so a new field needs a default,
//! and a new name needs a migration.

use jiff::Timestamp;
use readiness_api::Problem;
use serde::{Deserialize, Serialize};

use crate::alerts::{Alerts, ErrorCounts};
use crate::bounded::keep_last;
use crate::budget::Budget;
use crate::context::Context;
use crate::messages::{Text, log};
use crate::notification::Draft;
use crate::outage::Outage;
use crate::planned::PlanState;
use crate::probe_history::ProbeHistory;
use crate::record::Record;
use crate::recovery::RecoveryAttempt;
use crate::team::TeamState;
use crate::time::{Interval, Tick};
use crate::{
    Baseline, Condition, Downtime, Episode, Instance, Notification, Now, Observation, Standing,
};

/// Notifications wait in the state only while the outbox cannot be written or pages are muted.
const UNSENT_KEPT: usize = 32;
const RESTARTING_KEPT: usize = 8;

/// What the policy remembers about one target.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TargetState {
    /// The host's clocks at the last step. `None` before the first.
    pub last_step: Option<Now>,
    pub(crate) tick: Tick,
    /// The host has rebooted, and the target has not been seen up since.
    pub(crate) rebooted: bool,
    /// The last process that a probe named.
    pub(crate) instance: Option<Instance>,
    /// Processes that a restart, ours or a planned one, was to end. Their stop is not on purpose.
    pub(crate) restarting: Vec<Instance>,
    /// When the step began that was last called off, for as long as its command may be at work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) called_off: Option<Tick>,
    /// It is known to have been stopped on purpose, and no announcement made since changes that.
    pub(crate) left_stopped: bool,
    pub(crate) stop_reported: bool,
    pub(crate) probes: ProbeHistory,
    pub budget: Budget,
    pub(crate) planned: PlanState,
    pub(crate) attempt: Option<RecoveryAttempt>,
    pub(crate) outage: Option<Outage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) failed_start: Option<String>,
    pub record: Record,
    #[serde(skip_serializing_if = "TeamState::is_blank")]
    pub team: TeamState,
    #[serde(skip_serializing_if = "Baseline::is_blank")]
    pub baseline: Baseline,
    pub(crate) alerts: Alerts,
    pub(crate) errors: ErrorCounts,
    notifications_made: u64,
    /// Saved with the decision that made them, and removed once the outbox has them.
    pub unsent: Vec<Notification>,
    pub status: TargetStatus,
    pub standing: Standing,
}

impl TargetState {
    /// A person has brought this fault about, so its past must neither page it nor delay its repair.
    pub fn expect_fault(&mut self, problem: Problem) {
        self.alerts.start_afresh(problem);
    }

    /// Whether an action was decided on, and its outcome has not been reported.
    pub fn awaits_outcome(&self) -> bool {
        self.attempt.as_ref().is_some_and(RecoveryAttempt::awaits_outcome)
    }

    /// The faults that are not resolved, and a deliberate stop that goes on.
    pub fn open_episodes(&self) -> impl Iterator<Item = Episode> {
        self.alerts.episodes(self.tick).chain(self.record.open_stop(self.tick))
    }

    /// Whether a person has been paged about an outage that goes on, and if so whether they have acknowledged it.
    pub fn paged_outage(&self) -> Option<bool> {
        self.outage.as_ref().filter(|it| it.was_notified()).map(|it| it.acknowledged)
    }

    /// The length that a message gives the present outage. If that is an incident, it is the record's.
    pub(crate) fn downtime(&self, cx: &Context) -> Downtime {
        match (self.record.incident(), &self.outage) {
            (Some(incident), _) => incident.downtime,
            (None, Some(outage)) => {
                Downtime { certain: cx.since(outage.since), ..Downtime::default() }
            }
            (None, None) => cx.elapsed.down,
        }
    }

    /// How the last start for maintenance failed, if it did.
    pub fn failed_step(&self) -> Option<&str> {
        self.failed_start.as_deref()
    }

    pub fn is_recovering(&self) -> bool {
        self.attempt.is_some()
    }

    /// Moves the target's own clock on, and returns the time since the last step.
    pub(crate) fn advance_clock(&mut self, now: &Now) -> Interval {
        let Some(last) = self.last_step.replace(now.clone()) else { return Interval::default() };
        let awake = now.awake_since(&last);
        self.tick = self.tick.plus(awake);
        if last.boot != now.boot {
            self.record_reboot();
        }
        Interval { awake, suspended: now.elapsed_since(&last).saturating_sub(awake) }
    }

    /// Probes from before a reboot say nothing of what comes after, but a page must still be resolved.
    fn record_reboot(&mut self) {
        self.rebooted = true;
        self.budget.start_expected = true;
        self.attempt = None;
        self.probes = ProbeHistory::default();
        self.outage.take_if(|outage| !outage.was_notified());
    }

    /// The present outage. If there is none, one begins with this problem.
    pub(crate) fn open_outage(&mut self, problem: &str, cx: &Context) -> &mut Outage {
        self.outage.get_or_insert_with(|| Outage::new(problem, cx.tick))
    }

    pub(crate) fn mark_restarting(&mut self, probe: &Observation) {
        if !self.is_marked_restarting(probe) {
            self.restarting.insert(0, self.instance_of(probe).into());
            self.restarting.truncate(RESTARTING_KEPT);
        }
    }

    fn is_marked_restarting(&self, probe: &Observation) -> bool {
        self.restarting.iter().any(|instance| instance == self.instance_of(probe))
    }

    /// A probe that names no process is taken to be about the last one that was named.
    fn instance_of<'a>(&'a self, probe: &'a Observation) -> &'a str {
        probe.facts.instance.as_deref().or(self.instance.as_deref()).unwrap_or_default()
    }

    pub(crate) fn forget_stop(&mut self, cx: &Context) {
        self.record.end_stop(cx);
        (self.left_stopped, self.stop_reported) = (false, false);
    }

    pub(crate) fn queue_notifications(&mut self, drafts: Vec<Draft>, now: &Now) {
        for Draft { kind, priority, text: Text { headline, details, advice, offers, .. }, topic } in
            drafts
        {
            self.notifications_made = self.notifications_made.wrapping_add(1);
            let (id, at) =
                (format!("{}-{}", now.wall.as_millisecond(), self.notifications_made), now.wall);
            self.unsent.push(Notification {
                id,
                at,
                kind,
                priority,
                headline,
                details,
                advice,
                offers,
                topic,
            });
            keep_last(&mut self.unsent, UNSENT_KEPT);
        }
    }
}

/// How things stand after a step, for a person.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TargetStatus {
    pub verdict: Verdict,
    pub sees: String,
    /// When `sees` last changed.
    pub since: Option<Timestamp>,
    /// What the prober does next, and why.
    pub next: String,
}

impl TargetStatus {
    pub(crate) fn describe(&mut self, probe: &Observation, cx: &mut Context) {
        if self.sees != probe.summary {
            self.sees.clone_from(&probe.summary);
            let is_failing = matches!(probe.condition, Condition::Dead | Condition::Hung);
            self.since =
                Some(if is_failing { cx.wall_before(cx.elapsed.fell) } else { cx.now.wall });
            cx.log(log::condition(&probe.summary));
        }
    }

    pub(crate) fn set(&mut self, verdict: Verdict, next: impl Into<String>) {
        (self.verdict, self.next) = (verdict, next.into());
    }

    pub(crate) fn worsen_to(&mut self, verdict: Verdict) {
        self.verdict = self.verdict.max(verdict);
    }
}

/// In order of how much it matters, when several targets share one exit code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    #[default]
    Well,
    Degraded,
    Unknown,
    Down,
}

impl Verdict {
    pub fn exit_code(self) -> u8 {
        match self {
            Verdict::Well => 0,
            Verdict::Degraded => 1,
            Verdict::Down => 2,
            Verdict::Unknown => 3,
        }
    }
}
