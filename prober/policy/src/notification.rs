//! What a person is notified of, and when they are reminded.

use jiff::Timestamp;
use readiness_api::meaning::{Command, Severity};
use serde::{Deserialize, Serialize};

use crate::Topic;
use crate::context::Context;
use crate::deadlines::Deadline;
use crate::messages::Text;
use crate::time::Tick;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Priority {
    Low,
    Normal,
    High,
    Urgent,
}

impl From<Severity> for Priority {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Passing => Self::Low,
            Severity::Intended | Severity::Unknown | Severity::Minor => Self::Normal,
            Severity::Major => Self::High,
            Severity::Grave => Self::Urgent,
        }
    }
}

/// When a person who has been notified is reminded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reminders {
    /// After the threshold `remind_after`, and then at doubling intervals.
    Doubling,
    Daily,
    Never,
}

/// A command that follows a notification's advice, with what it takes beside the target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offer {
    pub command: Command,
    pub argument: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NotificationKind {
    Opened,
    Worse,
    Reminder,
    /// Ends what `Opened` began.
    Resolved,
    /// Stands alone: nothing follows it.
    Event,
}

/// One message about one target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notification {
    /// Unique for its target, so that handing a notification over twice sends it once.
    pub id: String,
    pub at: Timestamp,
    pub kind: NotificationKind,
    pub priority: Priority,
    /// Follows the target's name: `is dead`, `is back online after 4 min`.
    pub headline: String,
    /// Why, and what was tried. A line each.
    pub details: Vec<String>,
    /// What the person should do.
    pub advice: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offers: Vec<Offer>,
    #[serde(flatten)]
    pub topic: Topic,
}

/// A notification that has no id yet.
pub(crate) struct Draft {
    pub kind: NotificationKind,
    pub priority: Priority,
    pub text: Text,
    pub topic: Topic,
}

/// The last notification about a problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LastNotified {
    pub priority: Priority,
    at: Tick,
    reminders: u32,
}

impl LastNotified {
    /// With this in its place, the next notification is due at once, as a turn for the worse.
    pub(crate) fn outdated(self) -> Self {
        Self { priority: Priority::Low, ..self }
    }

    /// The notification that a problem of this priority is due, if any. It is recorded in `last` as
    /// sent. `is_news` says that the problem has changed in a way that the person does not know of.
    pub(crate) fn take_due(
        last: &mut Option<Self>,
        priority: Priority,
        is_news: bool,
        reminders: Reminders,
        cx: &Context,
    ) -> Option<NotificationKind> {
        let fresh = Self { priority, at: cx.tick, reminders: 0 };
        let (kind, next) = match *last {
            None => (NotificationKind::Opened, fresh),
            Some(last) if priority > last.priority || (is_news && priority == last.priority) => {
                (NotificationKind::Worse, fresh)
            }
            Some(last) if cx.has_passed(Deadline::Reminder(reminders, last.reminders), last.at) => {
                (
                    NotificationKind::Reminder,
                    Self { at: cx.tick, reminders: last.reminders.saturating_add(1), ..last },
                )
            }
            Some(_) => return None,
        };
        *last = Some(next);
        Some(kind)
    }
}
