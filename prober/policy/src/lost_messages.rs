//! When people wrote to a gateway in vain. The message that ends a fault says so, since they must write again.

use std::time::Duration;

use jiff::Timestamp;
use readiness_api::{CheckName, Detail};

use crate::messages::pages;
use crate::{Facts, FaultId, What};

/// It takes three conflicts, and then a probe, to find a second poller. That may take this long.
const RIVAL_FOUND_WITHIN: Duration = Duration::from_mins(3);

/// The line for an outage that `began` then, if a start since has dropped the messages that were waiting.
pub(crate) fn in_outage(began: Timestamp, facts: &Facts, now: Timestamp) -> Option<String> {
    // The record of starts is kept to the second.
    let has_dropped = facts.dropped_messages_at?.as_second() >= began.as_second();
    has_dropped.then(|| pages::write_again(began, now))
}

/// The line for a fault that `began` then, and has `ended`.
pub(crate) fn in_fault(
    fault: &FaultId,
    (began, ended): (Timestamp, Timestamp),
    facts: &Facts,
) -> Option<String> {
    let is_of_telegram = fault.subject.as_ref().is_some_and(|name| is_telegram(name));
    match fault.what {
        What::Check(_, Detail::SecondPoller) => {
            Some(pages::write_again(began.checked_sub(RIVAL_FOUND_WITHIN).ok()?, ended))
        }
        What::Check(CheckName::Platforms, _) if is_of_telegram => in_outage(began, facts, ended),
        _ => None,
    }
}

/// Whether a platform of a report is a Telegram bot, of whatever profile.
pub fn is_telegram(platform: &str) -> bool {
    platform.rsplit(':').next() == Some("telegram")
}
