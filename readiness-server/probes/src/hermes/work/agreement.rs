//! Checks the database and the log against each other. Each shows what the other should hold, so a change of
//! either's form is noticed, and does not pass for a gateway with nothing to do.

use std::time::Duration;

use jiff::Timestamp;

use super::GATEWAY_LOG;
use super::gateway_log::Entry;
use super::records::{Message, MessageKind, Unread};
use super::turns::Context;
use crate::sleep::between;

/// By this long after one of them has a turn, so has the other.
const SETTLED_AFTER: Duration = Duration::from_secs(5);

/// What is amiss with the records of turns, if anything is.
pub(super) fn of_turns(messages: &[Message], cx: &Context<'_>) -> Option<String> {
    let is_arrival =
        |it| matches!(it, Entry::Arrived { .. } | Entry::Ended { .. } | Entry::Stopped { .. });
    let is_end = |it| matches!(it, Entry::Ended { .. });
    let asked_model = |it| matches!(it, Entry::Ended { asked_model: true, .. });
    if has_row(messages, MessageKind::Question, cx) && !has_line(cx, is_arrival) {
        Some(format!("{GATEWAY_LOG} does not show the messages that have arrived"))
    } else if cx.in_hand == 0 && has_row(messages, MessageKind::Answer, cx) && !has_line(cx, is_end)
    {
        Some(format!("{GATEWAY_LOG} does not show the ends of turns"))
    } else if messages.iter().all(|it| it.written < cx.started_at)
        && cx.log.iter().any(|(at, entry)| asked_model(*entry) && is_settled(*at, cx))
    {
        Some(format!("state.db has none of the turns that {GATEWAY_LOG} shows"))
    } else {
        None
    }
}

/// What is amiss with the table of replies, if anything is. Hermes makes it for the first answer that it sends whole.
pub(super) fn of_replies(
    unread: &Unread,
    messages: &[Message],
    cx: &Context<'_>,
) -> Option<String> {
    match unread {
        Unread::OtherForm(why) => {
            Some(format!("the table delivery_obligations of state.db: {why}"))
        }
        Unread::NoTable => {
            let was_sent_whole = cx.in_hand == 0
                && has_row(messages, MessageKind::Answer, cx)
                && has_line(cx, |it| it == Entry::Sending)
                && !has_line(cx, |it| matches!(it, Entry::Streamed { .. }));
            (was_sent_whole && cx.settings.records_replies)
                .then(|| "state.db has no table delivery_obligations".into())
        }
    }
}

/// Whether the present process has written such a row, at a time that the log reaches back to.
fn has_row(messages: &[Message], kind: MessageKind, cx: &Context<'_>) -> bool {
    messages
        .iter()
        .any(|it| it.kind == kind && it.dated >= cx.log_began && is_settled(it.written, cx))
}

fn has_line(cx: &Context<'_>, is_wanted: impl Fn(Entry) -> bool) -> bool {
    cx.log.iter().any(|(_, entry)| is_wanted(*entry))
}

fn is_settled(at: Timestamp, cx: &Context<'_>) -> bool {
    between(at, cx.now) >= SETTLED_AFTER
}
