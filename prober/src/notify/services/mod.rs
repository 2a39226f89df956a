//! The kinds of channel. Each is one file, with its settings, and one line of [`SERVICES`].

mod bot_or_webhook;
mod command;
mod discord;
mod email;
mod maestro;
mod ntfy;
mod slack;
mod telegram;
mod webhook;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::BoxFuture;
use reqwest::Url;
use secrecy::{ExposeSecret, SecretString};

pub(crate) use self::ntfy::{PUBLIC_NTFY, check_topic};
use super::inbox::Inbox;
use super::message::Message;
use crate::settings::{Fields, Secret, parse_url};
use crate::store::StoredFile;
use crate::sys::http::{Http, ServiceError};

/// The kind of channel that is on the team's server, and so takes settings from `[team]`.
pub(crate) const TEAM_CHANNEL: &str = "maestro";

type Read = fn(&mut Fields) -> anyhow::Result<Arc<dyn Service>>;

pub(crate) const SERVICES: &[(&str, Read)] = &[
    ("discord", discord::read),
    ("telegram", telegram::read),
    ("slack", slack::read),
    ("ntfy", ntfy::read),
    ("email", email::read),
    ("webhook", webhook::read),
    ("command", command::read),
    (TEAM_CHANNEL, maestro::read),
];

const UNTRIED: &str = "its settings can be read; only `prober notify-test` can show more";

/// A call to a service. Each ends within a time limit.
pub(crate) type Call<'a, T> = BoxFuture<'a, Result<T, ServiceError>>;

/// The recipients for whom a service did not take a message, and what it said of each.
pub(crate) type Refusals = BTreeMap<String, ServiceError>;

pub(crate) trait Service: std::fmt::Debug + Send + Sync {
    /// Its secrets, by the names of their settings.
    fn secrets(&self) -> Vec<(&'static str, &Secret)>;

    /// The settings that say where its pages go. They tell it from the others of its kind, in any release.
    fn destination(&self) -> Vec<String>;

    /// Succeeds only if the service took the message.
    fn send<'a>(&'a self, http: &'a Http, message: &'a Message) -> Call<'a, ()>;

    /// Those whom the service can refuse one by one.
    fn recipients(&self) -> Vec<String> {
        Vec::new()
    }

    /// Sends to these of its `recipients`, and succeeds if the service took the message for any.
    fn send_to<'a>(
        &'a self,
        http: &'a Http,
        message: &'a Message,
        _: &'a [String],
    ) -> Call<'a, Refusals> {
        Box::pin(async { self.send(http, message).await.map(|()| Refusals::new()) })
    }

    /// Tries as much as can be tried without sending anything, and says what that showed.
    fn verify<'a>(&'a self, _: &'a Http) -> Call<'a, &'static str> {
        Box::pin(async { Ok(UNTRIED) })
    }

    /// From how many targets with news at once their notifications come as one message, if they ever do.
    fn digests_from(&self) -> Option<usize> {
        Some(3)
    }

    /// Whether it uses a message's `thread`.
    fn has_threads(&self) -> bool {
        false
    }

    /// An item of `mention` as the service writes it, or the rule that the item breaks.
    fn mention(&self, _: &str) -> Result<String, &'static str> {
        Err("is for discord, telegram and slack")
    }

    /// Whether people are commonly notified only of the messages that mention them.
    fn needs_mention(&self) -> bool {
        false
    }

    /// Gives it a file for what it learns from the service. This comes before any call.
    fn keep_notes_in(&self, _: StoredFile) {}

    /// A setting that the service has overtaken, and what to set instead.
    fn outdated_setting(&self) -> Option<(String, String)> {
        None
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

/// The value of the secret that this setting holds.
pub(super) fn resolve_secret(setting: &str, secret: &Secret) -> Result<SecretString, ServiceError> {
    secret
        .resolve()
        .map_err(|cause| ServiceError::Refused(format!("`{setting}` is unusable: {cause}")))
}

pub(crate) fn resolve_url(setting: &str, secret: &Secret) -> Result<Url, ServiceError> {
    parse_url(resolve_secret(setting, secret)?.expose_secret())
        .map_err(|cause| ServiceError::Refused(format!("`{setting}` {cause}")))
}

/// Why none of its calls could work, as far as its settings show.
pub(crate) fn settings_error(service: &dyn Service) -> Option<ServiceError> {
    service.secrets().into_iter().find_map(|(setting, secret)| match setting.ends_with("url") {
        true => resolve_url(setting, secret).err(),
        false => resolve_secret(setting, secret).err(),
    })
}

/// A secret as the config has it, which stays the same when its file or variable gets a new value.
fn as_written(secret: &Secret) -> String {
    match secret {
        Secret::Text(text) => text.expose_secret().into(),
        Secret::Env(name) => name.clone(),
        Secret::File(path) => path.display().to_string(),
        Secret::EnvFile { path, key } => format!("{} {key}", path.display()),
    }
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

pub(crate) fn is_number(text: &str) -> bool {
    text.parse::<u64>().is_ok()
}

fn not_understood() -> ServiceError {
    ServiceError::Transient("its answer was not understood".into())
}
