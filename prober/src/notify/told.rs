//! Which incidents a channel has been told of. It has a file of its own, since the outbox is read far more often.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::queue::{Content, Page};
use crate::store::{Format, Store, StoredFile};

const INCIDENTS_KEPT: usize = 2000;

/// A target's name, and when its incident opened.
pub(crate) type IncidentKey = (String, Timestamp);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Told {
    pub last_sent: Option<Timestamp>,
    /// Oldest first.
    pub incidents: Vec<IncidentKey>,
}

impl Format for Told {}

impl Told {
    fn file(store: &Store, channel: &str) -> StoredFile {
        store.channel_file(channel, "told.json")
    }

    pub(super) fn load(store: &Store, channel: &str) -> Told {
        Self::file(store, channel).load().ok().flatten().unwrap_or_default()
    }

    /// The channel has accepted these pages. Only the summary reads this, so a failure to save it is let pass.
    pub(super) fn record<'a>(store: &Store, channel: &str, pages: impl Iterator<Item = &'a Page>) {
        let mut told = Self::load(store, channel);
        told.last_sent = Some(Timestamp::now());
        for incident in pages.filter_map(incident_of) {
            if !told.incidents.contains(&incident) {
                told.incidents.push(incident);
            }
        }
        told.incidents.drain(..told.incidents.len().saturating_sub(INCIDENTS_KEPT));
        let _ = Self::file(store, channel).save(&told, false);
    }
}

pub(super) fn incident_of(page: &Page) -> Option<IncidentKey> {
    let Content::Notification { target, notification } = &page.content else { return None };
    Some((target.clone(), notification.topic.incident_opened()?))
}
