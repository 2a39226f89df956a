//! Empties one channel's outbox, in order. Each channel has a worker of its own, so none waits for another.
//!
//! So has each recipient of an email. A page that the server refuses for one of them moves to that one's outbox, and
//! later pages follow it there until it is empty.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::batch::Batch;
use super::channel::Channel;
use super::message::{Formatter, Message};
use super::outbox::Outbox;
use super::queue::{Content, Page, Queue};
use super::services::Refusals;
use crate::store::{Line, Store};
use crate::sys::http::{Http, ServiceError};
use crate::sys::uncancellable;

/// How soon what another run left behind is noticed.
const POLL_INTERVAL: Duration = Duration::from_secs(2);
const BUSY_INTERVAL: Duration = Duration::from_millis(200);
const LONGEST_BACKOFF: Duration = Duration::from_mins(1);
/// For how long after its work a run still begins a send. The rest is for the next run.
const LINGER: Duration = Duration::from_secs(15);
/// A digest is sent when no more has come for this long, or at the latest after the second.
const GATHER_QUIET: Duration = Duration::from_secs(3);
const GATHER_LIMIT: Duration = Duration::from_secs(10);

pub(super) struct DeliveryWorker {
    pub channel: Channel,
    /// Where its files are, within the channels' folder.
    pub folder: String,
    /// The one person whom it sends to, if it is not the channel's own worker.
    pub recipient: Option<String>,
    /// The workers of the channel's recipients.
    pub personal: Vec<Arc<DeliveryWorker>>,
    pub formatter: Formatter,
    pub outbox: Outbox,
    pub batch: Batch<Page>,
    pub http: Http,
    pub store: Store,
    /// There are enough targets for a digest, so a notification waits briefly for others.
    pub gathers: bool,
    pub queued: Notify,
}

/// How one attempt at the next message ended.
enum SendResult {
    Empty,
    Sent,
    /// Another run is sending. It reads the outbox again when it has let go, so nothing is left behind.
    Busy,
    Wait(Duration),
    Failed(ServiceError),
}

impl DeliveryWorker {
    /// This worker, and those of its recipients.
    pub(super) fn and_personal(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        [self].into_iter().chain(&self.personal)
    }

    /// Sends what comes, until `done` and for a little longer.
    pub(super) async fn serve(self: &Arc<Self>, mut done: watch::Receiver<Option<Instant>>) {
        let (mut backoff, mut idle) = (Duration::from_secs(1), true);
        loop {
            if idle && self.gathers && self.holds_only_notifications() {
                tokio::select! { () = self.gather() => {}, () = finished(&mut done) => {} }
            }
            let last_call = done.borrow().map(|at| at + LINGER);
            let result = match last_call {
                Some(last_call) if Instant::now() > last_call => return,
                _ if self.outbox.peek().is_empty() => SendResult::Empty,
                _ => {
                    let worker = self.clone();
                    let result = uncancellable::run(async move { worker.send_next().await }).await;
                    result.unwrap_or(SendResult::Failed(ServiceError::Transient(
                        "a bug in the prober".into(),
                    )))
                }
            };
            idle = matches!(result, SendResult::Empty);
            let pause = match (result, last_call) {
                (SendResult::Sent, _) => {
                    backoff = Duration::from_secs(1);
                    continue;
                }
                (SendResult::Wait(wait), Some(last_call)) if Instant::now() + wait < last_call => {
                    sleep(wait).await;
                    continue;
                }
                (_, Some(_)) => return,
                (SendResult::Empty, None) => POLL_INTERVAL,
                (SendResult::Busy, None) => BUSY_INTERVAL,
                (SendResult::Wait(wait), None) => wait,
                (SendResult::Failed(failure), None) => {
                    backoff =
                        (backoff * if failure.is_permanent() { 4 } else { 2 }).min(LONGEST_BACKOFF);
                    tokio::select! { () = sleep(backoff) => continue, () = finished(&mut done) => return }
                }
            };
            tokio::select! {
                () = sleep(pause) => {}
                () = self.queued.notified() => {}
                () = finished(&mut done) => {}
            }
        }
    }

    fn holds_only_notifications(&self) -> bool {
        let is_notification = |page: &Page| matches!(page.content, Content::Notification { .. });
        let pages = self.outbox.peek().pages;
        !pages.is_empty() && pages.iter().all(is_notification)
    }

    async fn gather(&self) {
        let quiet = async {
            while timeout(GATHER_QUIET, self.queued.notified()).await.is_ok()
                && self.holds_only_notifications()
            {}
        };
        tokio::select! { () = quiet => {}, () = sleep(GATHER_LIMIT) => {} }
    }

    async fn send_next(&self) -> SendResult {
        // Where no lock can be made, a page that goes twice is better than none.
        let lock = self.store.channel_file(&self.folder, "sending.lock").try_lock();
        if matches!(lock, Ok(None)) {
            return SendResult::Busy;
        }
        let before = self.outbox.peek();
        if let Some(wait) = before.health.wait() {
            return SendResult::Wait(wait);
        }
        // Only a send or a wait is followed by another read, so this counts as one.
        let Some((mut message, count)) = self.formatter.next(&before, Timestamp::now()) else {
            return SendResult::Wait(Duration::ZERO);
        };
        message.mentions = self.channel.mentions.due(&message);
        message.thread = before.threads.find(&message);
        let (behind, level): (Vec<_>, Vec<_>) =
            self.personal.iter().partition(|it| !it.outbox.peek().is_empty());
        let to = level.iter().map(|it| &it.recipient).chain([&self.recipient]).flatten();
        let to: Vec<_> = to.cloned().collect();
        let result = match to.is_empty() && !behind.is_empty() {
            true => Err(ServiceError::Transient("earlier pages wait for every recipient".into())),
            false => self.send(&message, &to).await,
        };
        let name = &self.channel.name;
        let result = result.map(|refusals| {
            behind.iter().for_each(|worker| worker.take_over(&before, count, None));
            for worker in level {
                if let Some(refusal) = worker.recipient.as_ref().and_then(|it| refusals.get(it)) {
                    warn!("not yet sent to {}: {refusal}", worker.channel.name);
                    worker.take_over(&before, count, Some(refusal));
                }
            }
        });
        // What cannot be saved is kept in memory, and the storage is reported in its own right.
        let _ = self.outbox.update(true, |queue| match &result {
            Ok(()) => {
                queue.sent(&before, count);
                if self.channel.service.has_threads() {
                    queue.threads.record(&message);
                }
            }
            Err(failure) => queue.health.note(failure),
        });
        match result {
            Ok(()) => {
                for (key, entries) in before.pages.iter().take(count).filter_map(Page::entries) {
                    let told =
                        Line::Told { kind: self.channel.kind.into(), entries: entries.into() };
                    // The target's own run reports a folder that cannot be written.
                    let _ = self.store.target_folder(key).record().add([told]);
                }
                let title = message.title.lines().next().unwrap_or_default();
                info!("sent to {name}: {title}");
                SendResult::Sent
            }
            Err(failure) => {
                if before.health.cause != failure.to_string() {
                    warn!("not yet sent to {name}: {failure}");
                }
                match failure {
                    // The next attempt finds the wait that has just been noted.
                    ServiceError::RateLimited { .. } => SendResult::Wait(Duration::ZERO),
                    failure => SendResult::Failed(failure),
                }
            }
        }
    }

    /// Keeps for its recipient what the others have just been sent: the first `count` pages of the channel's queue.
    fn take_over(&self, channels: &Queue, count: usize, refusal: Option<&ServiceError>) {
        // What cannot be saved is sent from memory.
        let _ = self.outbox.update(true, |queue| {
            if queue.is_empty() {
                queue.threads.clone_from(&channels.threads);
            }
            // The target's record already says that this channel was told.
            let pages = channels.pages.iter().take(count);
            queue.add(&pages.map(|it| Page { folder: None, ..it.clone() }).collect::<Vec<_>>());
            queue.dropped = queue.dropped.take().or(channels.dropped.clone());
            refusal.into_iter().for_each(|refusal| queue.health.note(refusal));
        });
        self.queued.notify_one();
    }

    /// One message that the service objects to must not hold up all that follow it.
    async fn send(&self, message: &Message, to: &[String]) -> Result<Refusals, ServiceError> {
        let service = &self.channel.service;
        let mut result = service.send_to(&self.http, message, to).await;
        for lesser in message.fallbacks() {
            if matches!(result, Err(ServiceError::Rejected(_))) {
                result = service.send_to(&self.http, &lesser, to).await;
            }
        }
        result
    }
}

async fn finished(done: &mut watch::Receiver<Option<Instant>>) {
    let _ = done.wait_for(Option::is_some).await;
}
