//! Empties one channel's outbox, in order. Each channel has a worker of its own, so none waits for another.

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
use super::queue::{Content, Page};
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
        let lock = self.store.channel_file(&self.channel.name, "sending.lock").try_lock();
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
        let (name, result) = (&self.channel.name, self.send(&message).await);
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

    /// One message that the service objects to must not hold up all that follow it.
    async fn send(&self, message: &Message) -> Result<(), ServiceError> {
        let service = &self.channel.service;
        let mut result = service.send(&self.http, message).await;
        for lesser in message.fallbacks() {
            if matches!(result, Err(ServiceError::Rejected(_))) {
                result = service.send(&self.http, &lesser).await;
            }
        }
        result
    }
}

async fn finished(done: &mut watch::Receiver<Option<Instant>>) {
    let _ = done.wait_for(Option::is_some).await;
}
