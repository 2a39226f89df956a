//! Empties one channel's outbox, in order. Each channel has a courier of its own, so none waits for another.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::message::Wording;
use super::outbox::Outbox;
use super::queue::{Content, Page};
use super::{Failure, Http, Message};
use crate::config::{Channel, OWN_NAME};
use crate::store::Store;
use crate::system::errand;

/// How soon what another run left behind is noticed.
const LOOK_INTERVAL: Duration = Duration::from_secs(2);
const BUSY_INTERVAL: Duration = Duration::from_millis(200);
const LONGEST_BACKOFF: Duration = Duration::from_mins(1);
/// For how long after its work a run still begins a send. The rest is for the next run.
const LINGER: Duration = Duration::from_secs(15);
/// A digest is sent when no more has come for this long, or at the latest after the second.
const GATHER_QUIET: Duration = Duration::from_secs(3);
const GATHER_LIMIT: Duration = Duration::from_secs(10);

pub(super) struct Courier {
    pub channel: Channel,
    pub wording: Wording,
    pub outbox: Outbox,
    pub http: Arc<Http>,
    pub store: Store,
    /// There are enough targets for a digest, so a notice waits briefly for others.
    pub gathers: bool,
    pub queued: Notify,
}

/// How one turn at the outbox ended.
enum Turn {
    Empty,
    Sent,
    /// Another run is sending. It looks again when it has let go, so nothing is left behind.
    Busy,
    Wait(Duration),
    Failed(Failure),
}

impl Courier {
    /// Sends what comes, until `done` and for a little longer.
    pub(super) async fn serve(self: &Arc<Self>, mut done: watch::Receiver<Option<Instant>>) {
        let (mut backoff, mut idle) = (Duration::from_secs(1), true);
        loop {
            if idle && self.gathers && self.holds_only_notices() {
                tokio::select! { () = self.gather() => {}, () = finished(&mut done) => {} }
            }
            let last_call = done.borrow().map(|at| at + LINGER);
            let turn = match last_call {
                Some(last_call) if Instant::now() > last_call => return,
                _ if self.outbox.peek().is_empty() => Turn::Empty,
                _ => {
                    let courier = self.clone();
                    let turn = errand::run(async move { courier.take_turn().await }).await;
                    turn.unwrap_or(Turn::Failed(Failure::Passing("a bug in the prober".into())))
                }
            };
            idle = matches!(turn, Turn::Empty);
            let pause = match (turn, last_call) {
                (Turn::Sent, _) => {
                    backoff = Duration::from_secs(1);
                    continue;
                }
                (Turn::Wait(wait), Some(last_call)) if Instant::now() + wait < last_call => {
                    sleep(wait).await;
                    continue;
                }
                (_, Some(_)) => return,
                (Turn::Empty, None) => LOOK_INTERVAL,
                (Turn::Busy, None) => BUSY_INTERVAL,
                (Turn::Wait(wait), None) => wait,
                (Turn::Failed(failure), None) => {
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

    fn holds_only_notices(&self) -> bool {
        let is_notice = |page: &Page| matches!(page.content, Content::Notice { .. });
        let pages = self.outbox.peek().pages;
        !pages.is_empty() && pages.iter().all(is_notice)
    }

    async fn gather(&self) {
        let quiet = async {
            while timeout(GATHER_QUIET, self.queued.notified()).await.is_ok()
                && self.holds_only_notices()
            {}
        };
        tokio::select! { () = quiet => {}, () = sleep(GATHER_LIMIT) => {} }
    }

    async fn take_turn(&self) -> Turn {
        // Where no lock can be made, a page that goes twice is better than none.
        let lock = self.store.channel_file(&self.channel.name, "sending.lock").try_lock();
        if matches!(lock, Ok(None)) {
            return Turn::Busy;
        }
        let before = self.outbox.peek();
        if let Some(wait) = before.standing.wait() {
            return Turn::Wait(wait);
        }
        // Only a send or a wait is followed by another look, so this counts as one.
        let Some((message, count)) = self.wording.next(&before, Timestamp::now()) else {
            return Turn::Wait(Duration::ZERO);
        };
        let (name, result) = (&self.channel.name, self.send(&message).await);
        // What cannot be saved is kept in memory, and the storage is reported in its own right.
        let _ = self.outbox.update(true, |queue| match &result {
            Ok(()) => queue.sent(&before, count),
            Err(failure) => queue.standing.note(failure),
        });
        match result {
            Ok(()) => {
                let title = message.title.lines().next().unwrap_or_default();
                self.store.log(OWN_NAME, &format!("sent to {name}: {title}"));
                Turn::Sent
            }
            Err(failure) => {
                if before.standing.cause != failure.to_string() {
                    self.store.log(OWN_NAME, &format!("not yet sent to {name}: {failure}"));
                }
                match failure {
                    Failure::Limited(wait) => Turn::Wait(wait),
                    failure => Turn::Failed(failure),
                }
            }
        }
    }

    /// One message that the service objects to must not hold up all that follow it.
    async fn send(&self, message: &Message) -> Result<(), Failure> {
        let service = &self.channel.service;
        match service.send(&self.http, message).await {
            Err(Failure::Rejected(_)) => service.send(&self.http, &message.bare()).await,
            result => result,
        }
    }
}

async fn finished(done: &mut watch::Receiver<Option<Instant>>) {
    let _ = done.wait_for(Option::is_some).await;
}
