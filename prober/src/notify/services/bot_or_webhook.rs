//! The settings that Discord and Slack share.

use anyhow::Result;
use reqwest::Url;

use super::{api_url, as_written, set};
use crate::settings::{Fields, Secret};
use crate::sys::http::ServiceError;

/// A webhook, a bot in one channel, or both. Pages go to the webhook if there is one.
#[derive(Debug)]
pub(super) struct BotOrWebhook {
    pub webhook_url: Option<Secret>,
    pub bot: Option<Bot>,
}

#[derive(Debug)]
pub(super) struct Bot {
    pub api_url: Url,
    pub token: Secret,
    pub channel_id: String,
}

impl BotOrWebhook {
    pub(super) fn read(fields: &mut Fields, default_api_url: &str) -> anyhow::Result<BotOrWebhook> {
        let (webhook_url, api_url) =
            (fields.optional("webhook_url")?, api_url(fields, default_api_url)?);
        let bot = match (fields.optional("token")?, fields.optional::<String>("channel_id")?) {
            (Some(token), Some(id)) => Some(Bot { api_url, token, channel_id: id.trim().into() }),
            (None, None) if webhook_url.is_some() => None,
            (None, None) => {
                let missing = fields.missing("webhook_url");
                anyhow::bail!("{missing} (a bot needs `token` and `channel_id` instead)")
            }
            (Some(_), None) => return Err(fields.missing("channel_id")),
            (None, Some(_)) => return Err(fields.missing("token")),
        };
        Ok(BotOrWebhook { webhook_url, bot })
    }

    /// The one that pages need. Commands report a flaw in the other themselves.
    pub(super) fn secrets(&self) -> Vec<(&'static str, &Secret)> {
        let token = self.bot.as_ref().map(|bot| &bot.token).filter(|_| self.webhook_url.is_none());
        set([("webhook_url", self.webhook_url.as_ref()), ("token", token)])
    }

    pub(super) fn destination(&self) -> Vec<String> {
        let channel = || Some(self.bot.as_ref()?.channel_id.clone());
        self.webhook_url.as_ref().map(as_written).or_else(channel).into_iter().collect()
    }

    pub(super) fn bot(&self) -> Result<&Bot, ServiceError> {
        self.bot.as_ref().ok_or_else(|| ServiceError::Refused(NEEDS_BOT.into()))
    }
}

pub(super) const NEEDS_BOT: &str =
    "`allow_users` needs `token` and `channel_id`: a webhook cannot read";
