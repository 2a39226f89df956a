//! Problems that a probe finds beside the target's condition.

use crate::Priority;

/// Something wrong beside the condition: a degraded check, or a fault of the prober's own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// The key stays the same for as long as the problem does.
    pub key: String,
    pub summary: String,
    pub advice: String,
    pub priority: Priority,
    pub pending_for: PendingFor,
    pub effect: FindingEffect,
    pub reminders: Reminders,
}

impl Finding {
    /// A finding that is paged at normal priority once it has lasted.
    pub fn new(
        key: impl Into<String>,
        summary: impl Into<String>,
        advice: impl Into<String>,
    ) -> Self {
        Self {
            key: key.into(),
            summary: summary.into(),
            advice: advice.into(),
            priority: Priority::Normal,
            pending_for: PendingFor::DegradedAfter,
            effect: FindingEffect::None,
            reminders: Reminders::Doubling,
        }
    }

    pub fn paged(self, priority: Priority, pending_for: PendingFor) -> Self {
        Self { priority, pending_for, ..self }
    }

    pub fn with_effect(self, effect: FindingEffect) -> Self {
        Self { effect, ..self }
    }

    /// Whether it can lead to the restart of a target that is up.
    pub fn may_restart(&self) -> bool {
        matches!(self.effect, FindingEffect::RestartMayHelp | FindingEffect::NeedsRestart)
    }

    /// Whether a person wants it so. It is told, and is no fault.
    pub fn is_intended(&self) -> bool {
        self.effect == FindingEffect::Intended
    }

    /// Whether it is about something else, so that the target's condition neither hides nor
    /// explains it.
    pub(crate) fn is_independent(&self) -> bool {
        matches!(
            self.effect,
            FindingEffect::Independent | FindingEffect::Repairable | FindingEffect::OwnFault
        )
    }
}

/// How long a finding must last before it is paged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PendingFor {
    Zero,
    /// As long as the threshold `hung_after`.
    HungAfter,
    /// As long as the threshold `degraded_after`.
    DegradedAfter,
    /// Another target pages it.
    Forever,
}

/// When a person who has been notified is reminded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reminders {
    /// After the threshold `remind_after`, and then at doubling intervals.
    Doubling,
    Daily,
    Never,
}

/// What a finding means for action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FindingEffect {
    None,
    /// A person wants it so, and it leaves the target well. Its summary can follow "is".
    Intended,
    BlocksRestart,
    RestartMayHelp,
    /// It stops work, or soon will, and a restart is the remedy. It gets one sooner than
    /// `RestartMayHelp`, but never while healthy work is in flight. If it comes back, it is escalated.
    NeedsRestart,
    /// It is about something beside the target, so it is paged whatever the target's condition.
    Independent,
    /// As `Independent`, with a repair of its own.
    Repairable,
    /// As `Independent`, and the prober cannot do part of its job: the run exits 3.
    OwnFault,
}
