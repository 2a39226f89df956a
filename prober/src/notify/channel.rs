//! A `[[channel]]`: what every kind has. Each kind reads its own settings, in `services/`.

use std::sync::Arc;

use anyhow::{Result, ensure};
use prober_policy::Priority;
use sha2::{Digest, Sha256};

use super::inbox::Inbox;
use super::mention::Mentions;
use super::names::Names;
use super::services::{SERVICES, Service};
use crate::settings::Fields;
use crate::store::Store;

pub(super) const PRIORITIES: &[(&str, Priority)] = &[
    ("low", Priority::Low),
    ("normal", Priority::Normal),
    ("high", Priority::High),
    ("urgent", Priority::Urgent),
];

#[derive(Clone, Debug)]
pub(crate) struct Channel {
    /// Names its folder in the state folder too.
    pub name: String,
    /// The config gives the name.
    pub(super) is_named: bool,
    pub kind: &'static str,
    pub min_priority: Priority,
    /// The ids of those whose commands are obeyed.
    pub allow_users: Vec<String>,
    pub mentions: Mentions,
    pub service: Arc<dyn Service>,
}

impl Channel {
    /// One with no `name` is called after its kind: `discord`, `discord-2`.
    pub(crate) fn read_all(tables: Vec<Fields>, store: &Store) -> Result<Vec<Channel>> {
        let mut channels: Vec<Channel> = Vec::new();
        for fields in tables {
            let channel = Channel::read(fields)?;
            ensure!(
                !channel.is_named || channels.iter().all(|it| it.name != channel.name),
                "the channel name {} is taken; give each [[channel]] a `name` of its own",
                channel.name
            );
            channels.push(channel);
        }
        if channels.iter().any(|channel| !channel.is_named) {
            Names::load(store).give(&mut channels);
        }
        Ok(channels)
    }

    fn read(mut fields: Fields) -> Result<Channel> {
        let kinds: Vec<_> = SERVICES.iter().map(|kind| (kind.0, kind)).collect();
        let (kind, read_service) =
            fields.choice("kind", &kinds)?.ok_or_else(|| fields.error("`kind` is missing"))?;
        let name = fields.optional::<String>("name")?.map(|name| name.to_ascii_lowercase());
        let is_safe = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        if name.as_ref().is_some_and(|it| !(1..=64).contains(&it.len()) || !it.chars().all(is_safe))
        {
            return Err(
                fields.error("`name` must be 1 to 64 letters, digits, dashes or underscores")
            );
        }
        let service = read_service(&mut fields)?;
        let channel = Channel {
            is_named: name.is_some(),
            name: name.unwrap_or_default(),
            kind,
            min_priority: fields.choice_or("min_priority", PRIORITIES, Priority::Low)?,
            allow_users: fields.optional("allow_users")?.unwrap_or_default(),
            mentions: Mentions::read(&mut fields, &*service)?,
            service,
        };
        if !channel.allow_users.is_empty() {
            let inbox = channel.service.inbox().map_err(|lack| fields.error(lack))?;
            if !channel.allow_users.iter().all(|user| inbox.is_user_id(user)) {
                return Err(fields.error("`allow_users` must hold user ids, not names"));
            }
        }
        fields.finish().map(|()| channel)
    }

    /// A digest of where its pages go, which may be a secret.
    pub(super) fn destination(&self) -> String {
        format!("{:.16x}", Sha256::digest(self.service.destination().join("\n")))
    }

    /// Where its commands are read, if anyone may give them.
    pub(crate) fn inbox(&self) -> Option<&dyn Inbox> {
        self.service.inbox().ok().filter(|_| !self.allow_users.is_empty())
    }
}
