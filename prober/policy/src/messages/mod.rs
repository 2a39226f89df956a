//! What the policy says, with one file for each place where it is read. Nothing here changes the state
//! or decides whether a message is sent.

pub(crate) mod agents;
pub(crate) mod faults;
pub(crate) mod log;
pub(crate) mod pages;
pub(crate) mod records;
pub(crate) mod status;
pub(crate) mod team_pages;
pub(crate) mod upgrades;

use std::time::Duration;

use readiness_api::meaning::Command;

use crate::{Advice, NotificationKind, Offer};

/// The words of a [`Notification`](crate::Notification).
#[derive(Default)]
pub(crate) struct Text {
    pub headline: String,
    pub details: Vec<String>,
    pub advice: Option<String>,
    pub offers: Vec<Offer>,
    pub is_good_news: bool,
}

impl Text {
    fn new(headline: impl Into<String>) -> Self {
        Self { headline: headline.into(), ..Self::default() }
    }

    fn good_news(headline: impl Into<String>) -> Self {
        Self { is_good_news: true, ..Self::new(headline) }
    }

    fn advised(self, Advice { text, commands }: &Advice) -> Self {
        commands.iter().fold(self.advice(text), |text, command| text.offer(*command, None))
    }

    fn offer(mut self, command: Command, argument: Option<&str>) -> Self {
        self.offers.push(Offer { command, argument: argument.map(Into::into) });
        self
    }

    /// A reminder says how to have no more.
    fn remind(self, kind: NotificationKind, word: &str) -> Self {
        if kind != NotificationKind::Reminder {
            return self;
        }
        let advice = self.advice.as_deref().unwrap_or_default();
        let advice = format!("{advice} `prober ack {word}` ends these reminders.");
        self.advice(advice).offer(Command::Ack, Some(word))
    }

    fn detail(self, line: impl Into<String>) -> Self {
        self.details([line.into()])
    }

    pub(crate) fn details(mut self, lines: impl IntoIterator<Item = String>) -> Self {
        self.details.extend(lines);
        self
    }

    fn advice(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }
}

/// A length of time for a person: `45 s`, `12 min`, `3 h 5 min`, `2 d 4 h`.
pub fn format_duration(span: Duration) -> String {
    let seconds = span.as_secs();
    let pair = |large, large_unit, small, small_unit| match small {
        0 => format!("{large} {large_unit}"),
        _ => format!("{large} {large_unit} {small} {small_unit}"),
    };
    match seconds {
        0..120 => format!("{seconds} s"),
        120..3600 => format!("{} min", seconds / 60),
        3600..172_800 => pair(seconds / 3600, "h", seconds % 3600 / 60, "min"),
        _ => pair(seconds / 86_400, "d", seconds % 86_400 / 3600, "h"),
    }
}
