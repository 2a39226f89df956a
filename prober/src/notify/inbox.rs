//! The side of a channel that people write to, and the record of how far it has been read.

use anyhow::Result;
use jiff::Timestamp;
use prober_policy::Fault;
use readiness_api::Problem;
use serde::{Deserialize, Serialize};

use super::health::ChannelHealth;
use super::services::{Call, is_number};
use crate::settings::Secret;
use crate::store::{Format, LoadError, Store, StoredFile};
use crate::sys::http::{Http, ServiceError};

/// The side of a chat service that people write to.
pub(crate) trait Inbox: Send + Sync {
    /// What is being read. A cursor holds for one source only.
    fn source(&self) -> Result<String, ServiceError>;

    /// The next messages after `cursor`, or without one the latest.
    fn read<'a>(&'a self, http: &'a Http, cursor: Option<&'a str>) -> Call<'a, Batch>;

    /// What stands for the bot in a mention.
    fn own_name<'a>(&'a self, http: &'a Http) -> Call<'a, String>;

    /// Tries reading without using anything up. Returns what looks amiss and its remedy, if anything.
    fn diagnose<'a>(&'a self, http: &'a Http) -> Call<'a, Option<(&'static str, &'static str)>> {
        Box::pin(async { self.read(http, None).await.map(|_| None) })
    }

    fn is_user_id(&self, text: &str) -> bool {
        is_number(text)
    }

    /// What a command must start with to be sure of arriving.
    fn prefix(&self) -> &'static str {
        ""
    }

    /// The token, if reading with it takes messages from its other readers.
    fn exclusive_token(&self) -> Option<&Secret> {
        None
    }
}

pub(crate) struct Batch {
    /// What people wrote, oldest first. Nothing that a bot wrote is among it.
    pub messages: Vec<Incoming>,
    /// Where to go on from, after all of it.
    pub cursor: Option<String>,
    pub more: bool,
}

pub(crate) struct Incoming {
    /// Where to go on from, after this one.
    pub cursor: String,
    pub user: String,
    pub at: Timestamp,
    pub text: String,
}

/// How far a channel has been read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct InboxState {
    pub source: String,
    /// The first attempt to read it. What was written before is history.
    pub began: Timestamp,
    /// All of the history has been passed.
    pub caught_up: bool,
    pub cursor: Option<String>,
    #[serde(rename = "standing")]
    pub health: ChannelHealth,
}

impl Format for InboxState {}

impl InboxState {
    pub(crate) fn file(store: &Store, channel: &str) -> StoredFile {
        store.channel_file(channel, "inbox.json")
    }

    /// A damaged one is begun again, which skips what waits and repeats nothing.
    pub(crate) fn load(file: &StoredFile) -> Result<InboxState, String> {
        match file.load() {
            Ok(state) => Ok(state.unwrap_or_default()),
            Err(LoadError::Damaged) => Ok(InboxState::default()),
            Err(cause) => Err(format!("{} {cause}", file.path().display())),
        }
    }

    /// What keeps this channel's commands from being read, if anything.
    pub(crate) fn fault(store: &Store, channel: &str) -> Option<Fault> {
        let cause = match Self::load(&Self::file(store, channel)) {
            Ok(state) => state.health.fault()?.to_owned(),
            Err(cause) => cause,
        };
        let summary = format!("commands from the channel {channel} are not read ({cause})");
        Some(Fault::new(Problem::Commands, summary).about(channel))
    }
}
