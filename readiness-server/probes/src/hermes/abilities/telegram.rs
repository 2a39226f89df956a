//! Whether messages from Telegram can arrive. Hermes goes on calling it `connected` while they cannot.

use std::time::Duration;

use jiff::Timestamp;
use readiness_api::Detail;

use super::is_off;
use super::notes::{Notes, between};
use crate::hermes::layout::CONFIG;
use crate::log_line::LogLine;
use crate::probe::abilities::{Conflicts, Lost};
use crate::{Home, yaml};

pub(super) const PLATFORM: &str = "telegram";
/// Hermes's longest wait after a conflict.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Why a start fails with a token that Telegram does not accept.
const REFUSALS: [&str; 2] = ["was rejected by the server", "Unauthorized"];
/// The adapter's words for a poll that has worked.
const POLLS: [&str; 4] = [
    "Connected to Telegram",
    "Telegram polling confirmed healthy",
    "Telegram polling recovered",
    "Telegram polling resumed",
];

/// Whether a start has Telegram drop the messages that wait for this home's bot, as it does by default.
pub fn drops_waiting_messages(home: &Home) -> bool {
    let Ok(Ok(config)) = yaml::load(&home.join(CONFIG)) else { return true };
    !is_off(config.get(&["platforms", PLATFORM, "extra", "drop_pending_on_cold_boot"]))
}

#[derive(Default)]
pub(super) struct TelegramNotes {
    conflicts: Conflicts,
    /// When it stopped polling for good, and why.
    gave_up: Option<(Timestamp, Detail)>,
    /// When it last began to hear.
    pub(super) heard: Option<Timestamp>,
}

impl Notes for TelegramNotes {
    const KEYWORDS: &'static [&'static str] = &["elegram"];

    fn take(&mut self, at: Timestamp, line: &LogLine<'_>) {
        if line.logger.starts_with("telegram.") && line.message.contains("Invalid token") {
            self.gave_up = Some((at, Detail::BotRefused));
        }
        let own =
            line.message.strip_prefix("[Telegram] ").filter(|_| line.logger.contains(PLATFORM));
        let Some(message) = own else { return };
        if message.starts_with("Telegram polling conflict") {
            let seconds = between(message, "Waiting ", "s").and_then(|it| it.parse().ok());
            let words = message.split_once("Error: ").map_or(message, |(_, words)| words);
            self.conflicts.note(at, seconds.map_or(LONGEST_PAUSE, Duration::from_secs), words);
        } else if message.starts_with("Telegram polling could not recover") {
            self.gave_up = Some((at, Detail::SecondPoller));
        } else if message.starts_with("Failed to connect")
            && REFUSALS.iter().any(|it| message.contains(it))
        {
            self.gave_up = Some((at, Detail::BotRefused));
        } else if message.starts_with("Connecting to Telegram") {
            self.conflicts.note_start(at);
        } else if POLLS.iter().any(|words| message.starts_with(words)) {
            self.heard = Some(at);
        }
    }
}

impl TelegramNotes {
    /// Why the process that `began` then cannot hear. `heard` has it from a log with more than warnings.
    pub(super) fn deafness(
        &self,
        began: Timestamp,
        heard: impl FnOnce() -> Option<Timestamp>,
        now: Timestamp,
    ) -> Option<(Detail, Lost)> {
        let gave_up = self.gave_up.filter(|(at, _)| *at >= began && self.heard < Some(*at));
        let (detail, why) = match gave_up.filter(|(at, _)| heard() < Some(*at)) {
            Some((_, Detail::BotRefused)) => {
                (Detail::BotRefused, "Telegram calls TELEGRAM_BOT_TOKEN invalid")
            }
            Some((_, detail)) => (detail, "the gateway has given up after repeated conflicts"),
            None => (Detail::SecondPoller, self.conflicts.standing(now)?),
        };
        Some((detail, Lost::new(PLATFORM, why)))
    }
}
