//! The check `deliveries`. The queue keeps each reply that has not arrived, and forgets most of those that have.
//! A chat that owes its person nothing shows that the last reply to it arrived.

use std::time::Duration;

use jiff::Timestamp;
use readiness_api::internal::{MAX_PLATFORMS, platform_name};
use readiness_api::{DeliveriesCheck, Detail};

use super::records::{Read, rows, time};
use super::sessions::Chat;
use crate::probe::database::session::Session;
use crate::probe::work::{WINDOW, count, judge_deliveries};
use crate::sleep::between;
use crate::sleep::waited;

/// Replies are failing after this many failures within [`RELATED_WITHIN`], until one arrives.
const FAILURES: usize = 2;
const RELATED_WITHIN: Duration = Duration::from_hours(24);
/// OpenClaw records a reply as lost before it sends it, and takes that back when the platform answers.
const SENT_WITHIN: Duration = Duration::from_mins(1);

/// The other queues hold events for agents and files for replies.
const QUEUE: &str = "SELECT status, coalesce(failed_at, last_attempt_at, enqueued_at), enqueued_at, last_error,
    id GLOB 'main-session-restart-recovery:pending-final:*' FROM delivery_queue_entries
    WHERE queue_name NOT IN ('session', 'outbound-media-staging') ORDER BY enqueued_at DESC LIMIT 1000";

#[derive(Clone, Default)]
pub(super) struct Reply {
    has_arrived: bool,
    /// When it last failed.
    failed: Option<Timestamp>,
    queued: Timestamp,
    is_pending: bool,
    /// It tells a chat that a reply was lost.
    is_notice: bool,
    /// OpenClaw erases this when it gives the reply up.
    error: Option<String>,
}

pub(super) fn read(session: &Session) -> Read<Vec<Reply>> {
    rows(session, "delivery_queue_entries", QUEUE, [], |row| {
        let (status, error): (String, Option<String>) = (row.get(0)?, row.get(3)?);
        let (has_arrived, is_pending) = (status == "completed", status == "pending");
        let has_failed = !has_arrived && (!is_pending || error.is_some());
        let (queued, is_notice) = (time(row, 2)?, row.get(4)?);
        // A notice is sent as soon as it is queued, and may be given up after a later reply has arrived.
        let failed = has_failed.then_some(if is_notice { queued } else { time(row, 1)? });
        Ok(Reply { has_arrived, failed, queued, is_pending, is_notice, error })
    })
}

pub(super) struct Replies<'a> {
    /// Newest first.
    pub(super) queue: &'a [Reply],
    pub(super) chats: Vec<&'a Chat>,
    /// The channels that are turned on.
    pub(super) channels: &'a [String],
    /// When the present gateway started.
    pub(super) since: Timestamp,
    pub(super) now: Timestamp,
    pub(super) unanswered_after: Duration,
    /// The verdict of the last look that had one.
    pub(super) before: &'a DeliveriesCheck,
}

impl Replies<'_> {
    pub(super) fn judge(&self) -> DeliveriesCheck {
        let failures = self.queue.iter().filter_map(|reply| reply.failed);
        let last_failure = failures.clone().max();
        let is_related =
            |at: &Timestamp| last_failure.is_some_and(|it| between(*at, it) < RELATED_WITHIN);
        let has_recurred = failures.clone().filter(is_related).count() >= FAILURES;
        let receipts = self.queue.iter().filter(|it| it.has_arrived).map(|it| it.queued);
        let last_arrival = receipts.max().max(self.last_answered(None));
        // The queue drops some failures, so a chat's loss stands by itself where the queue has none or it has lasted.
        let is_queued = self.queue.iter().any(|it| it.failed.is_some() && !it.is_notice);
        let stands = |lost| has_recurred || !is_queued || between(lost, self.now) >= RELATED_WITHIN;
        let cut_off = self.channels.iter().filter(|name| self.last_loss(name).is_some_and(stands));
        let pending = self.queue.iter().filter(|it| it.is_pending && it.queued >= self.since);
        let waits = pending.map(|reply| waited(reply.queued, self.now));

        let mut deliveries = DeliveriesCheck::default();
        deliveries.window_seconds = Some(WINDOW.as_secs());
        deliveries.failed = count(failures.filter(|at| between(*at, self.now) < WINDOW));
        deliveries.stuck = count(waits.clone().filter(|wait| *wait >= self.unanswered_after));
        deliveries.oldest_wait_seconds = Some(waits.max().unwrap_or_default().as_secs());
        deliveries.failing_platforms =
            cut_off.take(MAX_PLATFORMS).enumerate().map(|(at, it)| platform_name(it, at)).collect();
        let mut is_failing = has_recurred && last_failure > last_arrival;
        // A reply on its way overwrites its chat's record of the one before, and proves nothing yet.
        if self.before.check.detail == Some(Detail::RepliesFailing)
            && self.chats.iter().any(|chat| self.sending_since(chat).is_some())
        {
            is_failing = true;
            deliveries.failing_platforms.clone_from(&self.before.failing_platforms);
        }
        let is_failing = is_failing || !deliveries.failing_platforms.is_empty();
        deliveries.check = judge_deliveries(&deliveries, is_failing);
        deliveries
    }

    /// When the queue or a chat last recorded a failure.
    pub(super) fn last_trouble(&self) -> Option<Timestamp> {
        let losses = self.chats.iter().filter_map(|chat| Some(self.loss(chat)?.0));
        losses.chain(self.queue.iter().filter_map(|reply| reply.failed)).max()
    }

    /// The platform's refusal, while the queue still has it.
    pub(super) fn refusal(&self) -> Option<String> {
        let mut unsent = self.queue.iter().filter(|reply| !reply.has_arrived && !reply.is_notice);
        unsent.find_map(|reply| reply.error.clone())
    }

    /// When a reply was ready that may still be on its way.
    fn sending_since(&self, chat: &Chat) -> Option<Timestamp> {
        let has_failed = |since| self.queue.iter().any(|reply| reply.failed >= Some(since));
        chat.unsent_since
            .filter(|since| waited(*since, self.now) < SENT_WITHIN && !has_failed(*since))
    }

    /// A chat's lost reply, unless that is still on its way.
    fn loss<'c>(&self, chat: &'c Chat) -> Option<&'c (Timestamp, Option<String>)> {
        chat.lost_reply.as_ref().filter(|(at, _)| self.sending_since(chat) != Some(*at))
    }

    /// When a person last wrote who has had an answer since, on this channel or on any.
    fn last_answered(&self, channel: Option<&str>) -> Option<Timestamp> {
        let owes_nothing = |chat: &&&Chat| {
            self.loss(chat).is_none()
                && (!chat.has_unsent_reply || self.sending_since(chat).is_some())
        };
        let on_channel = |chat: &&&Chat| channel.is_none() || chat.channel.as_deref() == channel;
        self.chats.iter().filter(owes_nothing).filter(on_channel).filter_map(|it| it.asked).max()
    }

    /// When a reply on this channel was last lost, if none has arrived there since.
    fn last_loss(&self, channel: &str) -> Option<Timestamp> {
        let losses = self.chats.iter().filter_map(|chat| self.loss(chat));
        let lost = losses.filter(|(_, on)| on.as_deref() == Some(channel)).map(|(at, _)| *at).max();
        lost.filter(|_| lost > self.last_answered(Some(channel)))
    }
}
