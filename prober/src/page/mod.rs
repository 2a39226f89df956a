//! Sends notices to people.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use secrecy::ExposeSecret;
use serde_json::json;

use crate::config::Channel;
use crate::policy::{Finding, Notice};
use crate::store::Store;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Discord takes 2,000 UTF-16 units.
const MAX_CHARS: usize = 1000;

pub(crate) struct Pager {
    channels: Vec<Channel>,
    store: Store,
    queue: Mutex<Vec<String>>,
    queued: tokio::sync::Notify,
}

impl Pager {
    pub(crate) fn new(channels: &[Channel], store: &Store) -> Self {
        Self {
            channels: channels.to_vec(),
            store: store.clone(),
            queue: Mutex::default(),
            queued: Default::default(),
        }
    }

    /// Takes a target's notices. On success the caller may forget them.
    pub(crate) fn enqueue(&self, target: &str, notices: &[Notice]) -> Result<()> {
        self.queue
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .extend(notices.iter().map(|notice| render(target, notice)));
        self.queued.notify_one();
        Ok(())
    }

    /// What keeps pages from arriving.
    pub(crate) fn faults(&self) -> Vec<Finding> {
        let unusable =
            self.channels.iter().filter_map(|channel| channel.webhook_url.resolve().err());
        unusable
            .map(|cause| {
                Finding::new(
                    "channel",
                    format!("a channel's `webhook_url` is unusable: {cause}"),
                    "Mend the config.",
                )
            })
            .collect()
    }

    /// Runs `work`, sending what it queues as it goes, and then sends the rest.
    pub(crate) async fn delivering<T>(&self, work: impl Future<Output = T>) -> T {
        let done = tokio::sync::Notify::new();
        let deliver = async {
            loop {
                let last = tokio::select! { () = self.queued.notified() => false, () = done.notified() => true };
                let texts =
                    std::mem::take(&mut *self.queue.lock().unwrap_or_else(PoisonError::into_inner));
                for (text, channel) in texts
                    .iter()
                    .flat_map(|text| self.channels.iter().map(move |channel| (text, channel)))
                {
                    if let Err(error) = send(channel, text).await {
                        self.store.log("discord", &format!("a page was not sent: {error:#}"));
                    }
                }
                if last {
                    return;
                }
            }
        };
        let work = async {
            let result = work.await;
            done.notify_one();
            result
        };
        tokio::join!(work, deliver).0
    }
}

/// A notice as plain text.
pub(crate) fn render(target: &str, notice: &Notice) -> String {
    let first = format!("{target} {}", notice.headline);
    std::iter::once(&first)
        .chain(&notice.details)
        .chain(&notice.advice)
        .cloned()
        .collect::<Vec<_>>()
        .join("\n")
}

async fn send(channel: &Channel, text: &str) -> Result<()> {
    let body = json!({"content": text.chars().take(MAX_CHARS).collect::<String>(), "allowed_mentions": {"parse": []}});
    let request =
        reqwest::Client::builder().build()?.post(channel.webhook_url.resolve()?.expose_secret());
    let reply = request.query(&[("wait", "true")]).json(&body).timeout(TIMEOUT).send().await;
    reply.and_then(|reply| reply.error_for_status()).map_err(reqwest::Error::without_url)?;
    Ok(())
}
