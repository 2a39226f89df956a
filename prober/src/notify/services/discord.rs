//! Discord, by webhook or as a bot.

use std::sync::Arc;

use anyhow::Result;
use reqwest::header::{AUTHORIZATION, USER_AGENT};
use reqwest::{Method, RequestBuilder};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::bot_or_webhook::{BotOrWebhook, NEEDS_BOT};
use super::{Call, Service, is_number, not_understood, resolve_secret, resolve_url};
use crate::notify::inbox::{Batch, Inbox, Incoming};
use crate::notify::mention::Whom;
use crate::notify::message::Message;
use crate::notify::text::fit_above;
use crate::settings::{Fields, Secret};
use crate::sys::http::{Http, ServiceError, ServiceReply, with_segments};

const LIMIT: usize = 2000;
const PAGE_SIZE: usize = 100;
const SUPPRESS_EMBEDS: u32 = 1 << 2;
/// Discord's front door turns away any other form.
const AGENT: &str = concat!("DiscordBot (prober, ", env!("CARGO_PKG_VERSION"), ")");

#[derive(Debug)]
struct Discord(BotOrWebhook);

pub(super) fn read(fields: &mut Fields) -> anyhow::Result<Arc<dyn Service>> {
    let routes = BotOrWebhook::read(fields, "https://discord.com/api/v10")?;
    if routes.bot.as_ref().is_some_and(|bot| !is_number(&bot.channel_id)) {
        return Err(fields.error("`channel_id` must be the channel's number, not its name"));
    }
    Ok(Arc::new(Discord(routes)))
}

impl Discord {
    fn as_bot(
        &self,
        http: &Http,
        method: Method,
        path: &[&str],
    ) -> Result<RequestBuilder, ServiceError> {
        let bot = self.0.bot()?;
        let token = resolve_secret("token", &bot.token)?;
        let token = token.expose_secret().trim_start_matches("Bot ");
        let request = http.request(method, with_segments(&bot.api_url, path))?;
        Ok(request.header(AUTHORIZATION, format!("Bot {token}")))
    }

    fn messages(&self, http: &Http, method: Method) -> Result<RequestBuilder, ServiceError> {
        self.as_bot(http, method, &["channels", &self.0.bot()?.channel_id, "messages"])
    }
}

async fn call(request: RequestBuilder) -> Result<Value, ServiceError> {
    let answer = ServiceReply::to(request.header(USER_AGENT, AGENT)).await?;
    let (reason, wait) = (answer.text_at("/message"), answer.json["retry_after"].as_f64());
    Ok(answer.error_for_status(reason, wait)?.json)
}

impl Service for Discord {
    fn secrets(&self) -> Vec<(&'static str, &Secret)> {
        self.0.secrets()
    }

    fn destination(&self) -> Vec<String> {
        self.0.destination()
    }

    fn send<'a>(&'a self, http: &'a Http, message: &'a Message) -> Call<'a, ()> {
        Box::pin(async move {
            let mut body = json!({
                "content": fit_above(&message.text(), &message.mentions, LIMIT, escape),
                "allowed_mentions": allowed_mentions(&message.mentions),
                "flags": SUPPRESS_EMBEDS,
            });
            let request = match &self.0.webhook_url {
                Some(url) => {
                    // Without `wait`, a message that was not saved gives no error.
                    let mut url = resolve_url("webhook_url", url)?;
                    let query = url.query_pairs().into_owned().filter(|(name, _)| name != "wait");
                    let query: Vec<_> = query.collect();
                    url.query_pairs_mut().clear().extend_pairs(query).append_pair("wait", "true");
                    http.request(Method::POST, url)?
                }
                None => {
                    (body["nonce"], body["enforce_nonce"]) = (json!(message.id), json!(true));
                    self.messages(http, Method::POST)?
                }
            };
            call(request.json(&body)).await.map(drop)
        })
    }

    fn verify<'a>(&'a self, http: &'a Http) -> Call<'a, &'static str> {
        Box::pin(async move {
            if let Some(url) = &self.0.webhook_url {
                call(http.request(Method::GET, resolve_url("webhook_url", url)?)?).await?;
                return Ok("Discord knows the webhook");
            }
            call(self.as_bot(http, Method::GET, &["channels", &self.0.bot()?.channel_id])?).await?;
            Ok("the bot sees its channel")
        })
    }

    fn mention(&self, written: &str) -> Result<String, &'static str> {
        match Whom::parse(written) {
            Whom::User(id) if is_number(id) => Ok(format!("<@{id}>")),
            Whom::Role(id) if is_number(id) => Ok(format!("<@&{id}>")),
            Whom::Here => Ok("@here".into()),
            Whom::Everyone => Ok("@everyone".into()),
            _ => Err("must hold user ids, \"role:ID\", \"here\" or \"everyone\", and no names"),
        }
    }

    fn needs_mention(&self) -> bool {
        true
    }

    fn inbox(&self) -> Result<&dyn Inbox, &'static str> {
        if self.0.bot.is_some() { Ok(self) } else { Err(NEEDS_BOT) }
    }
}

impl Inbox for Discord {
    fn source(&self) -> Result<String, ServiceError> {
        Ok(format!("discord {}", self.0.bot()?.channel_id))
    }

    fn read<'a>(&'a self, http: &'a Http, cursor: Option<&'a str>) -> Call<'a, Batch> {
        Box::pin(async move {
            let request = self.messages(http, Method::GET)?.query(&[("limit", PAGE_SIZE)]);
            let page = call(request.query(&[("after", cursor)])).await?;
            let page = page.as_array().ok_or_else(not_understood)?;
            let after = cursor.and_then(|cursor| cursor.parse().ok()).unwrap_or(0u64);
            let numbered =
                page.iter().filter_map(|it| Some((it["id"].as_str()?.parse().ok()?, it)));
            let mut new: Vec<(u64, _)> = numbered.filter(|(id, _)| *id > after).collect();
            new.sort_by_key(|(id, _)| *id);
            Ok(Batch {
                messages: new.iter().filter_map(|(id, message)| incoming(*id, message)).collect(),
                cursor: Some(new.last().map_or(after, |(id, _)| *id).to_string()),
                more: cursor.is_some() && new.len() >= PAGE_SIZE,
            })
        })
    }

    fn diagnose<'a>(&'a self, http: &'a Http) -> Call<'a, Option<(&'static str, &'static str)>> {
        Box::pin(async move {
            let page =
                call(self.messages(http, Method::GET)?.query(&[("limit", PAGE_SIZE)])).await?;
            let page = page.as_array().ok_or_else(not_understood)?;
            // A mention of the bot is never blanked, and a notice of Discord's own has no text.
            let lacks = |message: &Value, list| message[list].as_array().is_none_or(Vec::is_empty);
            let plain =
                page.iter().filter(|it| lacks(it, "mentions") && it["type"].as_u64() <= Some(0));
            let texts: Vec<_> = plain.filter_map(|it| incoming(0, it)).map(|it| it.text).collect();
            Ok(if page.is_empty() {
                Some(("the bot sees no message", "If there are some, let it Read Message History."))
            } else if !texts.is_empty() && texts.iter().all(String::is_empty) {
                Some((
                    "people's messages arrive with empty text, since the bot lacks the Message Content Intent",
                    "Turn that on under Bot in Discord's Developer Portal, or start each command by mentioning the bot.",
                ))
            } else {
                None
            })
        })
    }

    fn own_name<'a>(&'a self, http: &'a Http) -> Call<'a, String> {
        Box::pin(async move {
            let user = call(self.as_bot(http, Method::GET, &["users", "@me"])?).await?;
            user["id"].as_str().map(Into::into).ok_or_else(not_understood)
        })
    }
}

/// Discord pings only those whom both the text and this list name.
fn allowed_mentions(mentions: &[String]) -> Value {
    let mut allowed = json!({"parse": []});
    for (list, start) in [("users", "<@"), ("roles", "<@&")] {
        let ids = mentions.iter().filter_map(|it| it.strip_prefix(start)?.strip_suffix('>'));
        let ids: Vec<_> = ids.filter(|id| is_number(id)).collect();
        if !ids.is_empty() {
            allowed[list] = json!(ids);
        }
    }
    if mentions.iter().any(|it| it.starts_with('@')) {
        allowed["parse"] = json!(["everyone"]);
    }
    allowed
}

fn incoming(id: u64, message: &Value) -> Option<Incoming> {
    if message["author"]["bot"] == true || !message["webhook_id"].is_null() {
        return None;
    }
    Some(Incoming {
        cursor: id.to_string(),
        user: message["author"]["id"].as_str()?.into(),
        at: message["timestamp"].as_str()?.parse().ok()?,
        text: message["content"].as_str()?.into(),
    })
}

/// Discord has no plain text, so each character that could begin markup gets a backslash.
fn escape(before: &str, c: char, after: &str) -> Option<String> {
    // One permission covers both words, and a backslash disarms neither.
    if c == '@' && (after.starts_with("everyone") || after.starts_with("here")) {
        return Some("@\u{200b}".into());
    }
    let opens_line = || before.trim_end_matches(' ').chars().next_back().is_none_or(|c| c == '\n');
    let is_markup = match c {
        '\\' | '*' | '~' | '`' | '|' | '<' => true,
        '_' => {
            !(before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric))
        }
        '(' => before.ends_with(']'),
        '>' | '#' | '-' => opens_line(),
        _ => false,
    };
    is_markup.then(|| format!("\\{c}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_is_escaped_and_plain_words_are_not() {
        for (text, shown) in [
            ("state_db is a-ok (90%) #1 [redacted]", "state_db is a-ok (90%) #1 [redacted]"),
            ("**a** __b__ `c` ||d||", r"\*\*a\*\* \_\_b\_\_ \`c\` \|\|d\|\|"),
            ("[a](http://b) <@1> \\", r"[a]\(http://b) \<@1> \\"),
            ("# a\n > b", "\\# a\n \\> b"),
        ] {
            assert_eq!(fit_above(text, &[], LIMIT, escape), shown);
        }
    }
}
