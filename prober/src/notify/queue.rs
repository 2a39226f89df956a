//! What waits for one channel, as it is stored.

use std::collections::VecDeque;

use jiff::Timestamp;
use prober_policy::{EntryId, Notification, Priority};
use serde::{Deserialize, Serialize};

use super::health::ChannelHealth;
use super::thread::Threads;
use crate::store::Format;

const MOST_PAGES: usize = 500;
/// With JSON's escapes, still within what a stored file may hold.
const MOST_BYTES: usize = 2 << 20;
const KEYS_KEPT: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Queue {
    /// Oldest first.
    pub pages: Vec<Page>,
    /// A loss that the channel has yet to hear of.
    pub dropped: Option<Dropped>,
    #[serde(rename = "standing")]
    pub health: ChannelHealth,
    #[serde(skip_serializing_if = "Threads::is_empty")]
    pub threads: Threads,
    /// When the channel last accepted a page.
    pub last_sent: Option<Timestamp>,
    /// The keys of the latest pages, sent or not.
    seen: VecDeque<String>,
}

impl Format for Queue {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Page {
    pub key: String,
    pub at: Timestamp,
    /// The key of the target whose record must say who was told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Content {
    #[serde(rename = "notice")]
    Notification {
        target: String,
        #[serde(rename = "notice")]
        notification: Box<Notification>,
    },
    /// The answer to a command.
    Reply { text: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Dropped {
    /// 0 if it is not known.
    pub count: u32,
    pub from: Timestamp,
    pub to: Timestamp,
}

impl Queue {
    /// What is left of a damaged one.
    pub(super) fn lost(now: Timestamp) -> Queue {
        Queue { dropped: Some(Dropped { count: 0, from: now, to: now }), ..Queue::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pages.is_empty() && self.dropped.is_none()
    }

    /// Adds those of `pages` that it has not had before. Past its bounds it drops the oldest of the
    /// least urgent, but never the newest, and returns those.
    pub(super) fn add(&mut self, pages: &[Page]) -> Vec<Page> {
        for page in pages {
            if !self.seen.contains(&page.key) && self.pages.iter().all(|it| it.key != page.key) {
                self.seen.push_back(page.key.clone());
                self.pages.push(page.clone());
            }
        }
        self.seen.drain(..self.seen.len().saturating_sub(KEYS_KEPT));
        let (mut bytes, mut gone) = (self.pages.iter().map(Page::bytes).sum::<usize>(), Vec::new());
        while self.pages.len() > MOST_PAGES || bytes > MOST_BYTES {
            let older = 0..self.pages.len() - 1;
            let Some(index) = older.min_by_key(|index| self.pages[*index].priority()) else {
                break;
            };
            let page = self.pages.remove(index);
            bytes -= page.bytes();
            let Dropped { count, from, to } =
                self.dropped.get_or_insert(Dropped { count: 0, from: page.at, to: page.at });
            (*count, *from, *to) = (count.saturating_add(1), page.at.min(*from), page.at.max(*to));
            gone.push(page);
        }
        gone
    }

    /// Takes out what a message said of `before`, which is how it stood when that was made.
    pub(super) fn sent(&mut self, before: &Queue, count: usize) {
        self.pages.retain(|page| before.pages.iter().take(count).all(|sent| sent.key != page.key));
        if let Some((told, dropped)) = before.dropped.as_ref().zip(self.dropped.as_mut()) {
            dropped.count = dropped.count.saturating_sub(told.count);
            self.dropped.take_if(|dropped| dropped.count == 0);
        }
        (self.health, self.last_sent) = (ChannelHealth::default(), Some(Timestamp::now()));
    }
}

impl Page {
    /// The key of its target, and what it tells of in that target's record.
    pub(super) fn entries(&self) -> Option<(&str, &[EntryId])> {
        let Content::Notification { notification, .. } = &self.content else { return None };
        Some((self.folder.as_deref()?, &*notification.topic.entries)).filter(|it| !it.1.is_empty())
    }

    fn priority(&self) -> Priority {
        match &self.content {
            Content::Notification { notification, .. } => notification.priority,
            Content::Reply { .. } => Priority::Low,
        }
    }

    fn bytes(&self) -> usize {
        serde_json::to_string(self).map_or(0, |json| json.len())
    }
}
