//! Gets notifications to people: at least once, and in order.
//!
//! Each channel has an `outbox` on disk and a `worker` that empties it. `message` words what is sent,
//! and `services` has a file for each kind of channel.

mod batch;
mod channel;
mod health;
mod inbox;
mod mention;
mod message;
mod names;
mod outbox;
mod ping;
mod queue;
pub(crate) mod services;
mod text;
mod thread;
mod worker;

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::join_all;
use jiff::Timestamp;
use prober_policy::{EntryId, Fault, Notification, NotificationKind, Topic};
use readiness_api::{ChannelState, FleetChannel, Problem};
use sha2::{Digest, Sha256};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use tracing::warn;

use self::batch::Batch;
pub(crate) use self::channel::Channel;
pub(crate) use self::health::ChannelHealth;
pub(crate) use self::inbox::{Inbox, InboxState, Incoming};
use self::message::Formatter;
pub(crate) use self::message::{ChatCommandFor, render};
use self::names::Names;
use self::outbox::Outbox;
pub(crate) use self::ping::ping;
use self::queue::{Content, Page};
use self::worker::DeliveryWorker;
use crate::settings::OWN_NAME;
use crate::store::{Store, last_sent_in_version_1};
use crate::sys::console::one_line;
use crate::sys::http::{Http, ServiceError};

const MAX_LINE_CHARS: usize = 500;
const MAX_DETAILS: usize = 30;
/// A longer reply is sent in parts. With its escapes, each is within every service's limit.
const REPLY_PART_WEIGHT: usize = 1550;

pub(crate) struct Pager {
    /// One for each channel.
    workers: Vec<Arc<DeliveryWorker>>,
    store: Store,
}

/// What the wording of pages depends on, beside their channel.
pub(crate) struct PageStyle {
    /// What pages call this machine.
    pub host: String,
    /// How many targets this run has. With several, their notifications may go as one digest.
    pub targets: usize,
    /// Advice must say which target a command is for.
    pub names_targets: bool,
    pub chat_command: ChatCommandFor,
}

/// What waits for one channel.
#[derive(serde::Serialize)]
pub(crate) struct Backlog {
    pub channel: String,
    pub waiting: usize,
    /// Why the last attempt failed.
    pub cause: String,
}

/// How one channel stands.
pub(crate) struct ChannelReport {
    pub name: String,
    pub summary: FleetChannel,
    /// The entries of which a page waits, each with its target's key.
    pub to_tell: HashSet<(String, EntryId)>,
}

impl std::fmt::Display for Backlog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} page(s) wait for the channel {}", self.waiting, self.channel)?;
        if self.cause.is_empty() { Ok(()) } else { write!(f, " ({})", self.cause) }
    }
}

impl Pager {
    pub(crate) fn new(channels: &[Channel], style: &PageStyle, store: &Store, http: &Http) -> Self {
        let worker = |channel: Channel, folder: String, recipient, personal| {
            let formatter = Formatter {
                host: style.host.clone(),
                digests_from: channel.service.digests_from(),
                command_prefix: channel.inbox().map(|inbox| inbox.prefix()),
                names_targets: style.names_targets,
                chat_command: style.chat_command,
            };
            Arc::new(DeliveryWorker {
                channel,
                recipient,
                personal,
                gathers: formatter.digests_from.is_some_and(|least| style.targets >= least),
                formatter,
                outbox: Outbox::new(store, &folder),
                folder,
                http: http.clone(),
                store: store.clone(),
                batch: Batch::default(),
                queued: Notify::new(),
            })
        };
        let of_channel = |channel: &Channel| {
            channel.service.keep_notes_in(store.channel_file(&channel.name, "service.json"));
            let personal = channel.service.recipients().into_iter().map(|recipient| {
                let folder = format!("{}.{:.16x}", channel.name, Sha256::digest(&recipient));
                let mut own = channel.clone();
                own.name = format!("{} to {recipient}", channel.name);
                worker(own, folder, Some(recipient), Vec::new())
            });
            worker(channel.clone(), channel.name.clone(), None, personal.collect())
        };
        Self { workers: channels.iter().map(of_channel).collect(), store: store.clone() }
    }

    fn all_workers(&self) -> impl Iterator<Item = &Arc<DeliveryWorker>> {
        self.workers.iter().flat_map(DeliveryWorker::and_personal)
    }

    /// Takes a target's notifications, each once however often it is given. On success they are on disk, and
    /// the caller may forget them. On failure they are still sent, from memory. `key` names the target's folder.
    pub(crate) async fn enqueue(
        &self,
        target: &str,
        key: &str,
        notifications: &[Notification],
    ) -> Result<()> {
        let notifications: Vec<_> = notifications.iter().map(tidied).collect();
        let each = self.workers.iter().map(|worker| {
            // A channel that cannot be reached is not told so.
            let own_fault = (target == OWN_NAME).then(|| fault(worker)).flatten();
            let is_moot = |notification: &Notification| {
                notification.kind != NotificationKind::Resolved
                    && own_fault
                        .as_ref()
                        .is_some_and(|it| notification.topic.faults == [it.id.to_string()])
            };
            let wanted = notifications.iter().filter(|notification| {
                notification.topic.follows.unwrap_or(notification.priority)
                    >= worker.channel.min_priority
                    && !is_moot(notification)
                    && (!notification.topic.manager_only || worker.channel.service.is_manager())
            });
            let pages = wanted.map(|notification| Page {
                key: format!("{target} {}", notification.id),
                at: notification.at,
                folder: Some(key.into()),
                content: Content::Notification {
                    target: target.into(),
                    notification: notification.clone().into(),
                },
            });
            worker.batch.join(pages.collect(), move |all| post(worker, all))
        });
        join_all(each.collect::<Vec<_>>()).await.into_iter().collect()
    }

    /// Answers a command in its channel, whatever the priorities and mutes.
    pub(crate) fn reply(&self, channel: &Channel, key: &str, text: &str) {
        // Any punctuation may need an escape.
        let weight =
            |text: &str| text.len() + text.bytes().filter(u8::is_ascii_punctuation).count();
        let mut parts: Vec<String> = Vec::new();
        for line in text.lines().map(|line| one_line(line, 300)) {
            match parts.last_mut().filter(|part| weight(part) + weight(&line) < REPLY_PART_WEIGHT) {
                Some(part) => part.extend(["\n", &line]),
                None => parts.push(line),
            }
        }
        let at = Timestamp::now();
        let pages = parts.into_iter().enumerate().map(|(index, text)| Page {
            key: format!("reply {key} {} {index}", at.as_millisecond()),
            at,
            folder: None,
            content: Content::Reply { text },
        });
        let pages: Vec<_> = pages.collect();
        for worker in self.workers.iter().filter(|it| it.channel.name == channel.name) {
            // It is sent from memory then.
            let _ = post(worker, &pages);
        }
    }

    /// What keeps pages from arriving: at most one fault for each channel, and for each recipient.
    pub(crate) fn faults(&self) -> Vec<Fault> {
        self.all_workers().filter_map(|worker| fault(worker)).collect()
    }

    /// Whether it has channels, and each is faulty.
    pub(crate) fn is_cut_off(&self) -> bool {
        !self.workers.is_empty() && self.workers.iter().all(|worker| fault(worker).is_some())
    }

    /// The channels for which pages wait.
    pub(crate) fn backlogs(&self) -> Vec<Backlog> {
        let each = self.all_workers().map(|worker| {
            let (channel, queue) = (worker.channel.name.clone(), worker.outbox.peek());
            Backlog { channel, waiting: queue.pages.len(), cause: queue.health.cause }
        });
        each.filter(|backlog| backlog.waiting > 0).collect()
    }

    pub(crate) fn reports(&self) -> Vec<ChannelReport> {
        let each = self.workers.iter().map(|worker| {
            let (name, queue) = (worker.channel.name.clone(), worker.outbox.peek());
            let last_sent =
                queue.last_sent.or_else(|| last_sent_in_version_1(&worker.store, &name));
            let mut summary = FleetChannel::default();
            summary.kind = worker.channel.kind.into();
            let owed = worker.personal.iter().map(|it| it.outbox.peek().pages.len()).max();
            let owed = owed.unwrap_or_default();
            summary.state = match worker.and_personal().find_map(|it| fault(it)) {
                Some(_) => ChannelState::Failing,
                None if queue.health.cause.is_empty() && owed == 0 => ChannelState::Ok,
                None => ChannelState::Delayed,
            };
            (summary.waiting, summary.last_sent) = ((queue.pages.len() + owed) as u64, last_sent);
            let to_tell = queue.pages.iter().filter_map(Page::entries);
            let to_tell =
                to_tell.flat_map(|(key, all)| all.iter().map(|it| (key.to_owned(), it.clone())));
            ChannelReport { name, summary, to_tell: to_tell.collect() }
        });
        each.collect()
    }

    /// Runs `work`, sending what it queues as it goes, and then sends the rest.
    pub(crate) async fn delivering<T>(&self, work: impl Future<Output = T>) -> T {
        Names::keep(&self.store, self.workers.iter().map(|worker| &worker.channel));
        let (finish, done) = watch::channel(None);
        let work = async {
            let result = work.await;
            finish.send_replace(Some(Instant::now()));
            result
        };
        let deliver = join_all(self.all_workers().map(|worker| worker.serve(done.clone())));
        tokio::join!(work, deliver).0
    }

    /// Sends each channel a test page, past its outbox and any wait. It has the channel's mentions, to
    /// show whom they wake.
    pub(crate) async fn test(&self) -> Vec<(&Channel, Result<(), ServiceError>)> {
        let each = self.workers.iter().map(|worker| async {
            let DeliveryWorker { channel, formatter, http, .. } = &**worker;
            let mut message = formatter.test(&channel.name, Timestamp::now());
            message.mentions = channel.mentions.all();
            let result = channel.service.send(http, &message).await;
            for outbox in worker.and_personal().map(|it| &it.outbox) {
                if result.is_ok() && outbox.peek().health.wait().is_some() {
                    // It is ended in memory then.
                    let _ = outbox.update(false, |queue| queue.health.end_wait());
                }
            }
            (channel, result)
        });
        join_all(each).await
    }
}

fn post(worker: &DeliveryWorker, pages: &[Page]) -> Result<()> {
    if pages.is_empty() {
        return Ok(());
    }
    let (name, mut dropped) = (&worker.channel.name, Vec::new());
    let saved = worker.outbox.update(true, |queue| dropped = queue.add(pages));
    worker.queued.notify_one();
    for page in dropped {
        if let Content::Notification { target, notification } = page.content {
            warn!(subject = target, "dropped from {name}'s outbox: {}", notification.headline);
        }
    }
    saved.inspect_err(|cause| warn!("pages for {name} wait in memory: {cause:#}"))
}

fn fault(worker: &DeliveryWorker) -> Option<Fault> {
    let name = &worker.channel.name;
    let found = |summary, advice| Fault::new(Problem::Channel, summary).about(name).advised(advice);
    let settings_error = services::settings_error(&*worker.channel.service)
        .filter(|_| worker.recipient.is_none())
        .map(|settings_error| settings_error.to_string());
    let health = worker.outbox.peek().health;
    let advice = match health.wait().filter(|_| settings_error.is_none()) {
        Some(_) => "Its pages are kept until the limit ends. `prober notify-test` tries at once.",
        None => Problem::Channel.advice(),
    };
    match settings_error.or_else(|| health.fault().map(Into::into)) {
        Some(cause) => {
            Some(found(format!("pages do not reach the channel {name} ({cause})"), advice))
        }
        None => worker.outbox.refusal().map(|cause| {
            found(format!("the outbox {cause}"), "Upgrade the prober, or move that file away.")
        }),
    }
}

fn tidied(notification: &Notification) -> Notification {
    let details = notification.details.iter().flat_map(|detail| detail.lines()).take(MAX_DETAILS);
    let faults = notification.topic.faults.iter().map(|key| one_line(key, MAX_LINE_CHARS));
    Notification {
        topic: Topic { faults: faults.collect(), ..notification.topic.clone() },
        headline: one_line(&notification.headline, MAX_LINE_CHARS),
        details: details.map(|line| one_line(line, MAX_LINE_CHARS)).collect(),
        advice: notification.advice.as_ref().map(|advice| one_line(advice, MAX_LINE_CHARS)),
        ..notification.clone()
    }
}
