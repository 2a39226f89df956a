//! A `[[channel]]`: what every kind has. Each kind reads its own settings, in `services/`.

use std::sync::Arc;

use anyhow::{Result, ensure};
use prober_policy::Priority;

use super::inbox::Inbox;
use super::mention::Mentions;
use super::services::{SERVICES, Service};
use crate::settings::Fields;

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
    pub kind: &'static str,
    pub min_priority: Priority,
    /// The ids of those whose commands are obeyed.
    pub allow_users: Vec<String>,
    pub mentions: Mentions,
    pub service: Arc<dyn Service>,
}

impl Channel {
    /// One with no `name` is called after its kind: `discord`, `discord-2`.
    pub(crate) fn read_all(tables: Vec<Fields>) -> Result<Vec<Channel>> {
        let mut channels: Vec<Channel> = Vec::new();
        for fields in tables {
            let is_free = |name: &str| channels.iter().all(|channel| channel.name != name);
            let channel = Channel::read(fields, is_free)?;
            ensure!(
                is_free(&channel.name),
                "the channel name {} is taken; give each [[channel]] a `name` of its own",
                channel.name
            );
            channels.push(channel);
        }
        Ok(channels)
    }

    fn read(mut fields: Fields, is_free: impl Fn(&str) -> bool) -> Result<Channel> {
        let kinds: Vec<_> = SERVICES.iter().map(|kind| (kind.0, kind)).collect();
        let (kind, read_service) =
            fields.choice("kind", &kinds)?.ok_or_else(|| fields.error("`kind` is missing"))?;
        let numbered = (2..).map(|number| format!("{kind}-{number}"));
        let name = fields.optional::<String>("name")?.map(|name| name.to_ascii_lowercase());
        let name = name
            .or_else(|| [kind.to_string()].into_iter().chain(numbered).find(|name| is_free(name)))
            .unwrap_or_default();
        let is_safe = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        if !(1..=64).contains(&name.len()) || !name.chars().all(is_safe) {
            return Err(
                fields.error("`name` must be 1 to 64 letters, digits, dashes or underscores")
            );
        }
        let service = read_service(&mut fields)?;
        let channel = Channel {
            name,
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

    /// Where its commands are read, if anyone may give them.
    pub(crate) fn inbox(&self) -> Option<&dyn Inbox> {
        self.service.inbox().ok().filter(|_| !self.allow_users.is_empty())
    }
}
