//! Slack, by incoming webhook or as a bot.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::bot_or_webhook::{BotOrWebhook, NEEDS_BOT};
use super::{Call, Service, UNTRIED, not_understood, resolve_secret, resolve_url};
use crate::notify::inbox::{Batch, Inbox, Incoming};
use crate::notify::mention::Whom;
use crate::notify::message::Message;
use crate::notify::text::{Limit, fit, fit_above};
use crate::settings::{Fields, Secret};
use crate::sys::console::one_line;
use crate::sys::http::{Http, ServiceError, ServiceReply, with_segments};

const LIMIT: usize = 4000;
const BLOCK_LIMIT: Limit = Limit::Utf16(3000);
const PAGE_SIZE: &str = "200";
const MOST_PAGES: usize = 25;
const PASSING_ERRORS: &[&str] =
    &["internal_error", "fatal_error", "service_unavailable", "request_timeout"];

#[derive(Debug)]
struct Slack(BotOrWebhook);

pub(super) fn read(fields: &mut Fields) -> anyhow::Result<Arc<dyn Service>> {
    Ok(Arc::new(Slack(BotOrWebhook::read(fields, "https://slack.com/api")?)))
}

impl Slack {
    fn as_bot(
        &self,
        http: &Http,
        method: Method,
        name: &str,
    ) -> Result<RequestBuilder, ServiceError> {
        let bot = self.0.bot()?;
        let request = http.request(method, with_segments(&bot.api_url, &[name]))?;
        Ok(request.bearer_auth(resolve_secret("token", &bot.token)?.expose_secret()))
    }
}

/// Most failures come with HTTP 200.
async fn call(request: RequestBuilder) -> Result<Value, ServiceError> {
    let answer = ServiceReply::to(request).await?;
    let error = answer.text_at("/error");
    let answer = answer.error_for_status(error.clone(), None)?;
    match error.as_deref() {
        _ if answer.json["ok"] == true => Ok(answer.json),
        None => Err(not_understood()),
        Some("ratelimited" | "rate_limited") => Err(answer.limited(None)),
        Some(error @ ("msg_too_long" | "no_text" | "invalid_blocks")) => {
            Err(ServiceError::Rejected(error.into()))
        }
        Some(error) if PASSING_ERRORS.contains(&error) => {
            Err(ServiceError::Transient(error.into()))
        }
        Some("not_in_channel") => {
            Err(ServiceError::Refused("not_in_channel: /invite the bot".into()))
        }
        Some(error) => {
            let needed = answer.text_at("/needed").map(|scope| format!(": add {scope}"));
            Err(ServiceError::Refused(one_line(
                &format!("{error}{}", needed.unwrap_or_default()),
                160,
            )))
        }
    }
}

impl Service for Slack {
    fn secrets(&self) -> Vec<(&'static str, &Secret)> {
        self.0.secrets()
    }

    fn destination(&self) -> Vec<String> {
        self.0.destination()
    }

    fn send<'a>(&'a self, http: &'a Http, message: &'a Message) -> Call<'a, ()> {
        Box::pin(async move {
            let mut body = json!({
                "text": fit_above(&message.text(), &message.mentions, LIMIT, escape),
                "mrkdwn": false,
                "unfurl_links": false,
                "unfurl_media": false,
            });
            if !message.mentions.is_empty() {
                // A mention is markup, so it gets a block of its own and the page stays plain text.
                let page = fit(&message.text(), BLOCK_LIMIT, escape);
                body["blocks"] = json!([
                    {"type": "section", "text": {"type": "plain_text", "text": page, "emoji": false}},
                    {"type": "section", "text": {"type": "mrkdwn", "text": message.mentions.join(" ")}},
                ]);
            }
            if let Some(url) = &self.0.webhook_url {
                let request = http.request(Method::POST, resolve_url("webhook_url", url)?)?;
                let answer = ServiceReply::to(request.json(&body)).await?;
                let reason = Some(answer.text.clone()).filter(|word| (1..60).contains(&word.len()));
                return answer.error_for_status(reason, None).map(drop);
            }
            body["channel"] = json!(self.0.bot()?.channel_id);
            let request = self.as_bot(http, Method::POST, "chat.postMessage")?;
            let request = request.header(CONTENT_TYPE, "application/json; charset=utf-8");
            call(request.json(&body)).await.map(drop)
        })
    }

    fn verify<'a>(&'a self, http: &'a Http) -> Call<'a, &'static str> {
        Box::pin(async move {
            if self.0.webhook_url.is_some() {
                return Ok(UNTRIED);
            }
            self.own_name(http).await.map(|_| "Slack takes the token")
        })
    }

    fn mention(&self, written: &str) -> Result<String, &'static str> {
        let is_id = |id: &str, starts: &[char]| {
            id.starts_with(starts)
                && id.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit())
        };
        match Whom::parse(written) {
            Whom::User(id) if is_id(id, &['U', 'W']) => Ok(format!("<@{id}>")),
            Whom::Role(id) if is_id(id, &['S']) => Ok(format!("<!subteam^{id}>")),
            Whom::Here => Ok("<!here>".into()),
            Whom::Everyone => Ok("<!channel>".into()),
            _ => Err(
                "must hold ids such as \"U012AB\" or \"role:S012AB\", \"here\" or \"everyone\", and no names",
            ),
        }
    }

    /// A direct message notifies by itself.
    fn needs_mention(&self) -> bool {
        let bot = self.0.bot.as_ref().filter(|_| self.0.webhook_url.is_none());
        !bot.is_some_and(|bot| bot.channel_id.starts_with(['D', 'U', 'W']))
    }

    fn inbox(&self) -> Result<&dyn Inbox, &'static str> {
        if self.0.bot.is_some() { Ok(self) } else { Err(NEEDS_BOT) }
    }
}

impl Inbox for Slack {
    fn source(&self) -> Result<String, ServiceError> {
        Ok(format!("slack {}", self.0.bot()?.channel_id))
    }

    /// Every page is fetched before any is used, so it does not matter from which end they come.
    fn read<'a>(&'a self, http: &'a Http, cursor: Option<&'a str>) -> Call<'a, Batch> {
        Box::pin(async move {
            let (mut all, mut next) = (Vec::new(), None);
            for _ in 0..MOST_PAGES {
                let request = self.as_bot(http, Method::GET, "conversations.history")?.query(&[
                    ("channel", Some(self.0.bot()?.channel_id.as_str())),
                    ("limit", Some(PAGE_SIZE)),
                    ("oldest", cursor),
                    ("cursor", next.as_deref()),
                ]);
                let page = call(request).await?;
                all.extend(page["messages"].as_array().ok_or_else(not_understood)?.iter().cloned());
                let more = page["response_metadata"]["next_cursor"].as_str();
                next = more.filter(|next| !next.is_empty() && cursor.is_some()).map(str::to_owned);
                if next.is_none() {
                    break;
                }
            }
            let after = cursor.and_then(moment);
            let timed = all.iter().filter_map(|it| Some((moment(it["ts"].as_str()?)?, it)));
            let mut new: Vec<_> = timed.filter(|(at, _)| Some(*at) > after).collect();
            new.sort_by_key(|(at, _)| *at);
            new.dedup_by_key(|(at, _)| *at);
            let last = new.last().and_then(|(_, message)| message["ts"].as_str());
            Ok(Batch {
                messages: new.iter().filter_map(|(at, message)| incoming(*at, message)).collect(),
                cursor: Some(last.or(cursor).unwrap_or("0").into()),
                more: false,
            })
        })
    }

    fn own_name<'a>(&'a self, http: &'a Http) -> Call<'a, String> {
        Box::pin(async move {
            let bot = call(self.as_bot(http, Method::POST, "auth.test")?).await?;
            bot["user_id"].as_str().map(Into::into).ok_or_else(not_understood)
        })
    }

    fn is_user_id(&self, text: &str) -> bool {
        text.starts_with(['U', 'W', 'u', 'w']) && text.chars().all(|c| c.is_ascii_alphanumeric())
    }
}

/// A message's `ts`, such as `1700000000.000200`.
fn moment(ts: &str) -> Option<Timestamp> {
    let (seconds, micros) = ts.split_once('.').unwrap_or((ts, "0"));
    let whole = seconds.parse::<i64>().ok()?.checked_mul(1_000_000)?;
    Timestamp::from_microsecond(whole.checked_add(micros.parse().ok()?)?).ok()
}

fn incoming(at: Timestamp, message: &Value) -> Option<Incoming> {
    if !message["bot_id"].is_null() || !message["subtype"].is_null() {
        return None;
    }
    Some(Incoming {
        cursor: message["ts"].as_str()?.into(),
        user: message["user"].as_str()?.into(),
        at,
        text: message["text"].as_str()?.into(),
    })
}

fn escape(_: &str, c: char, _: &str) -> Option<String> {
    match c {
        '&' => Some("&amp;".into()),
        '<' => Some("&lt;".into()),
        '>' => Some("&gt;".into()),
        _ => None,
    }
}
