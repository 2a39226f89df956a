//! The kinds of channel. Each is one file, with its settings, and one line of [`KINDS`].

mod command;
mod discord;
mod maestro;
mod ntfy;
mod routes;
mod slack;
mod telegram;
mod webhook;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use jiff::Timestamp;
use reqwest::Url;
use secrecy::{ExposeSecret, SecretString};

use super::{Failure, Http, Message};
use crate::config::{Fields, Secret, parse_url};

type Read = fn(&mut Fields) -> anyhow::Result<Arc<dyn Service>>;

pub(crate) const KINDS: &[(&str, Read)] = &[
    ("discord", discord::read),
    ("telegram", telegram::read),
    ("slack", slack::read),
    ("ntfy", ntfy::read),
    ("webhook", webhook::read),
    ("command", command::read),
    ("maestro", maestro::read),
];

const UNTRIED: &str = "its settings can be read; only `prober notify-test` can show more";

/// A call to a service. Each ends within a time limit.
pub(crate) type Call<'a, T> = BoxFuture<'a, Result<T, Failure>>;

pub(crate) trait Service: std::fmt::Debug + Send + Sync {
    /// Its secrets, by the names of their settings.
    fn secrets(&self) -> Vec<(&'static str, &Secret)>;

    /// Succeeds only if the service took the message.
    fn send<'a>(&'a self, http: &'a Http, message: &'a Message) -> Call<'a, ()>;

    /// Tries as much as can be tried without sending anything, and says what that showed.
    fn verify<'a>(&'a self, _: &'a Http) -> Call<'a, &'static str> {
        Box::pin(async { Ok(UNTRIED) })
    }

    /// Whether several targets' notices may come as one message.
    fn takes_digests(&self) -> bool {
        true
    }

    /// Whether it reaches a team's manager, who hears of more than a person does.
    fn is_manager(&self) -> bool {
        false
    }

    /// Where its commands are read, or why `allow_users` cannot be set.
    fn inbox(&self) -> Result<&dyn Inbox, &'static str> {
        Err("`allow_users` is for discord, telegram and slack")
    }
}

/// The side of a chat service that people write to.
pub(crate) trait Inbox: Send + Sync {
    /// What is being read. A cursor holds for one source only.
    fn source(&self) -> Result<String, Failure>;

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

/// The value of the secret that this setting holds.
pub(super) fn reveal(setting: &str, secret: &Secret) -> Result<SecretString, Failure> {
    secret.resolve().map_err(|cause| Failure::Refused(format!("`{setting}` is unusable: {cause}")))
}

pub(crate) fn reveal_url(setting: &str, secret: &Secret) -> Result<Url, Failure> {
    parse_url(reveal(setting, secret)?.expose_secret())
        .map_err(|cause| Failure::Refused(format!("`{setting}` {cause}")))
}

/// Why none of its calls could work, as far as its settings show.
pub(crate) fn flaw(service: &dyn Service) -> Option<Failure> {
    service.secrets().into_iter().find_map(|(setting, secret)| match setting.ends_with("url") {
        true => reveal_url(setting, secret).err(),
        false => reveal(setting, secret).err(),
    })
}

fn api_url(fields: &mut Fields, default: &str) -> anyhow::Result<Url> {
    fields.optional("api_url")?.map_or_else(|| parse_url(default), Ok)
}

/// Those of these settings that are set.
fn set<'a, const N: usize>(
    secrets: [(&'static str, Option<&'a Secret>); N],
) -> Vec<(&'static str, &'a Secret)> {
    secrets.into_iter().filter_map(|(name, secret)| Some((name, secret?))).collect()
}

fn is_number(text: &str) -> bool {
    text.parse::<u64>().is_ok()
}

fn garbled() -> Failure {
    Failure::Passing("its answer was not understood".into())
}
