//! Whether replies reach their chats.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use readiness_api::DeliveriesCheck;

use super::gateway_log::{Entries, Entry};
use super::records::Id;
use super::replies::{Reply, ReplyState};
use super::{HORIZON, WINDOW, count};
use crate::probe::work::judge_deliveries;
use crate::sleep::between;
use crate::sleep::waited;

/// A platform is failing after this many failures with no delivery since.
const FAILURES: usize = 2;
/// Refusals by single chats are a platform's failure once they come from this many, or no other chat is served.
const REFUSING_CHATS: usize = 3;

/// The replies that were delivered as they were written, and so have no row.
pub(super) fn streamed(log: Entries<'_>) -> impl Iterator<Item = Reply> {
    log.iter().filter_map(|&(at, entry)| {
        let Entry::Streamed { conversation, platform, chat } = entry else { return None };
        let (state, is_of_profile) = (ReplyState::Delivered, false);
        Some(Reply { conversation, platform, chat, created: at, updated: at, state, is_of_profile })
    })
}

/// `names` are the platforms that the report lists.
pub(super) fn judge<'a>(
    replies: &[Reply],
    names: impl Iterator<Item = &'a String>,
    now: Timestamp,
    limit: Duration,
) -> DeliveriesCheck {
    let mut last_delivery = BTreeMap::new();
    for reply in replies.iter().filter(|it| it.state == ReplyState::Delivered) {
        let last = last_delivery.entry(reply.platform).or_insert(reply.updated);
        *last = reply.updated.max(*last);
    }
    let recent = |state| {
        replies.iter().filter(move |it| it.state == state && between(it.updated, now) < WINDOW)
    };
    let is_failing = |platform| {
        let standing = |state| {
            let last = last_delivery.get(&platform);
            replies.iter().filter(move |it| {
                it.state == state && it.platform == platform && Some(&it.updated) > last
            })
        };
        let chats: BTreeSet<_> = standing(ReplyState::RefusedByChat).map(|it| it.chat).collect();
        let last_refusal = standing(ReplyState::RefusedByChat).map(|it| it.updated).max();
        let serves_others = replies.iter().any(|it| {
            (it.state, it.platform) == (ReplyState::Delivered, platform)
                && !chats.contains(&it.chat)
                && last_refusal.is_some_and(|at| between(it.updated, at) < HORIZON)
        });
        let refusals = if serves_others { 0 } else { standing(ReplyState::RefusedByChat).count() };
        standing(ReplyState::Failed).count() + refusals >= FAILURES || chats.len() >= REFUSING_CHATS
    };
    // A send that was cancelled keeps its state for good. It is over once later replies get through.
    let waits = replies.iter().filter(|it| it.state == ReplyState::Unsent).filter_map(|reply| {
        let wait = waited(reply.updated, now);
        let is_overtaken = last_delivery.get(&reply.platform) > Some(&reply.updated);
        (!is_overtaken && wait < limit.saturating_add(WINDOW)).then_some(wait)
    });
    let platforms: BTreeSet<_> = replies.iter().map(|it| it.platform).collect();

    let mut deliveries = DeliveriesCheck::default();
    deliveries.window_seconds = Some(WINDOW.as_secs());
    deliveries.delivered = count(recent(ReplyState::Delivered));
    deliveries.failed = count(recent(ReplyState::Failed).chain(recent(ReplyState::RefusedByChat)));
    deliveries.stuck = count(waits.clone().filter(|wait| *wait >= limit));
    deliveries.oldest_wait_seconds = Some(waits.max().unwrap_or_default().as_secs());
    deliveries.failing_platforms = names.filter(|name| is_failing(Id::of(name))).cloned().collect();
    deliveries.check = judge_deliveries(&deliveries, platforms.into_iter().any(is_failing));
    deliveries
}

#[cfg(test)]
mod tests {
    use readiness_api::Detail;

    use super::*;

    /// Each reply is `MINUTES_AGO PLATFORM CHAT STATE`.
    fn detail(story: &str) -> Option<Detail> {
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        let reply = |text: &str| {
            let words: Vec<_> = text.split_whitespace().collect();
            let at = now - Duration::from_mins(words[0].parse().unwrap());
            let (platform, chat) = (Id::of(words[1]), Id::of(words[2]));
            let state = match words[3] {
                "unsent" => ReplyState::Unsent,
                "delivered" => ReplyState::Delivered,
                "failed" => ReplyState::Failed,
                _ => ReplyState::RefusedByChat,
            };
            let (conversation, is_of_profile) = (chat, false);
            Reply { conversation, platform, chat, created: at, updated: at, state, is_of_profile }
        };
        let replies: Vec<_> = story.split(',').map(reply).collect();
        let names = ["s".to_owned(), "t".to_owned()];
        let found = judge(&replies, names.iter(), now, Duration::from_mins(10));
        let is_failing = found.check.detail == Some(Detail::RepliesFailing);
        assert_eq!(found.failing_platforms, Vec::from_iter(is_failing.then_some("t")), "{story}");
        found.check.detail
    }

    #[test]
    fn only_a_platforms_own_standing_failures_are_an_outage() {
        let (failing, stuck) = (Some(Detail::RepliesFailing), Some(Detail::RepliesStuck));
        for (story, expected) in [
            ("2 t a failed", None),
            ("2 t a failed, 1 t a failed", failing),
            ("3 t a failed, 2 t a failed, 1 t b delivered", None),
            ("3 t a failed, 2 t a failed, 1 s b delivered", failing),
            ("300 t a failed, 61 t a failed", failing),
            ("4 t b delivered, 3 t a blocked, 2 t a blocked, 1 t a blocked", None),
            ("3 t a delivered, 2 t a blocked", None),
            ("3 t a delivered, 2 t a blocked, 1 t a blocked", failing),
            ("2000 t b delivered, 2 t a blocked, 1 t a blocked", failing),
            ("4 t d delivered, 3 t a blocked, 2 t b blocked, 1 t c blocked", failing),
            ("9 t a unsent", None),
            ("10 t a unsent", stuck),
            ("10 t a unsent, 1 t b delivered", None),
            ("70 t a unsent", None),
        ] {
            assert_eq!(detail(story), expected, "{story}");
        }
    }
}
