//! A Telegram bot in one chat.

mod chat;

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use reqwest::{Method, Url};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use self::chat::Chat;
use super::{Call, Service, api_url, as_written, is_number, not_understood, resolve_secret};
use crate::notify::inbox::{Batch, Inbox, Incoming};
use crate::notify::mention::Whom;
use crate::notify::message::Message;
use crate::notify::text::fit_above;
use crate::settings::{Fields, Secret};
use crate::store::StoredFile;
use crate::sys::http::{Http, ServiceError, ServiceReply, with_segments};

const LIMIT: usize = 4096;
const PAGE_SIZE: usize = 100;
const TAKEN: &str = "another program gets this bot's messages: make a second bot";

#[derive(Debug)]
struct Telegram {
    api_url: Url,
    token: Secret,
    chat: Chat,
    /// The topic, in a group that has them.
    thread_id: Option<u32>,
}

pub(super) fn read(fields: &mut Fields) -> anyhow::Result<Arc<dyn Service>> {
    let telegram = Telegram {
        api_url: api_url(fields, "https://api.telegram.org")?,
        token: fields.required("token")?,
        chat: Chat::new(fields.required::<String>("chat_id")?.trim()),
        thread_id: fields.optional("thread_id")?,
    };
    let id = &telegram.chat.configured;
    if id.parse::<i64>().is_err() && !id.starts_with('@') {
        return Err(fields.error("`chat_id` must be the chat's number, or a public @name"));
    }
    Ok(Arc::new(telegram))
}

impl Telegram {
    async fn call(&self, http: &Http, method: &str, body: Value) -> Result<Value, ServiceError> {
        let bot = format!("bot{}", resolve_secret("token", &self.token)?.expose_secret());
        let request = http.request(Method::POST, with_segments(&self.api_url, &[&bot, method]))?;
        let answer = ServiceReply::to(request.json(&body)).await?;
        let parameters = &answer.json["parameters"];
        if let Some(id) = parameters["migrate_to_chat_id"].as_i64() {
            self.chat.note_move(id);
            return Err(ServiceError::Transient(format!("the group has moved to {id}")));
        }
        let (reason, wait) = (answer.text_at("/description"), parameters["retry_after"].as_f64());
        if answer.status == 409 {
            return Err(ServiceError::Refused(format!("HTTP 409, {TAKEN}")));
        }
        let mut reply = answer.error_for_status(reason, wait)?.json;
        if reply["ok"] == true { Ok(reply["result"].take()) } else { Err(not_understood()) }
    }

    /// A call about the chat. If it shows that the chat has moved, it is made again at the new id.
    async fn call_chat(&self, http: &Http, method: &str, body: Value) -> Result<(), ServiceError> {
        let call = |id: &str| {
            let mut body = body.clone();
            body["chat_id"] = id.into();
            self.call(http, method, body)
        };
        let asked = self.chat.id();
        match call(&asked).await {
            Err(_) if self.chat.id() != asked => call(&self.chat.id()).await.map(drop),
            result => result.map(drop),
        }
    }

    fn incoming(&self, next: i64, message: &Value) -> Option<Incoming> {
        let is_here = self.chat.is(&message["chat"]);
        let is_on_topic = self.thread_id.is_none_or(|id| message["message_thread_id"] == id);
        // With `sender_chat` the user is a stand-in, and a forwarded text is someone else's.
        let is_own = message["sender_chat"].is_null() && message["forward_origin"].is_null();
        if !is_here || !is_on_topic || !is_own || message["from"]["is_bot"] == true {
            return None;
        }
        Some(Incoming {
            cursor: next.to_string(),
            user: message["from"]["id"].as_i64()?.to_string(),
            at: Timestamp::from_second(message["date"].as_i64()?).ok()?,
            text: message["text"].as_str()?.into(),
        })
    }
}

impl Service for Telegram {
    fn secrets(&self) -> Vec<(&'static str, &Secret)> {
        vec![("token", &self.token)]
    }

    fn destination(&self) -> Vec<String> {
        let topic = self.thread_id.unwrap_or_default().to_string();
        vec![self.chat.configured.clone(), topic, as_written(&self.token)]
    }

    fn send<'a>(&'a self, http: &'a Http, message: &'a Message) -> Call<'a, ()> {
        let text = fit_above(&message.text(), &message.mentions, LIMIT, escape);
        let mut body = json!({"text": text, "link_preview_options": {"is_disabled": true}});
        if !message.mentions.is_empty() {
            body["entities"] = entities(&text, &message.mentions);
        }
        if let Some(thread) = self.thread_id {
            body["message_thread_id"] = thread.into();
        }
        Box::pin(self.call_chat(http, "sendMessage", body))
    }

    fn verify<'a>(&'a self, http: &'a Http) -> Call<'a, &'static str> {
        Box::pin(async move {
            self.call_chat(http, "getChat", json!({})).await?;
            Ok("the bot sees its chat")
        })
    }

    fn mention(&self, written: &str) -> Result<String, &'static str> {
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        match Whom::parse(written) {
            Whom::User(id) if is_number(id) => Ok(id.into()),
            Whom::User(name) if written.starts_with('@') && is_name(name) => Ok(written.into()),
            _ => Err("must hold user ids or @names, since Telegram cannot mention a group"),
        }
    }

    fn keep_notes_in(&self, file: StoredFile) {
        self.chat.keep_in(file);
    }

    fn outdated_setting(&self) -> Option<(String, String)> {
        let found = "the group has become a supergroup, and the prober has followed it";
        let mend = format!("Set `chat_id` to {}.", self.chat.moved_to()?);
        Some((found.into(), mend))
    }

    fn inbox(&self) -> Result<&dyn Inbox, &'static str> {
        Ok(self)
    }
}

impl Inbox for Telegram {
    fn source(&self) -> Result<String, ServiceError> {
        let token = resolve_secret("token", &self.token)?;
        let bot = token.expose_secret().split_once(':').map_or("", |(id, _)| id);
        Ok(format!("telegram {bot} {}", self.chat.configured))
    }

    /// The cursor is the offset, which confirms all before it. Once that is done it is dropped: after a
    /// quiet week the ids begin anew, perhaps lower.
    fn read<'a>(&'a self, http: &'a Http, cursor: Option<&'a str>) -> Call<'a, Batch> {
        Box::pin(async move {
            let mut body = json!({"limit": PAGE_SIZE, "timeout": 0});
            if let Some(offset) = cursor.and_then(|cursor| cursor.parse::<u64>().ok()) {
                body["offset"] = offset.into();
            }
            let updates = self.call(http, "getUpdates", body).await?;
            let updates = updates.as_array().ok_or_else(not_understood)?;
            updates.iter().for_each(|update| self.chat.note_if_moved(&update["message"]));
            let next = |update: &Value| update["update_id"].as_i64()?.checked_add(1);
            let messages = updates
                .iter()
                .filter_map(|update| self.incoming(next(update)?, &update["message"]));
            Ok(Batch {
                messages: messages.collect(),
                cursor: updates.iter().filter_map(next).max().map(|next| next.to_string()),
                more: updates.len() >= PAGE_SIZE,
            })
        })
    }

    /// Even a read that confirms nothing would cut off another reader's.
    fn diagnose<'a>(&'a self, http: &'a Http) -> Call<'a, Option<(&'static str, &'static str)>> {
        Box::pin(async move {
            match self.call(http, "getWebhookInfo", json!({})).await?["url"].as_str() {
                None | Some("") => Ok(None),
                Some(_) => Err(ServiceError::Refused(format!("it has a webhook, so {TAKEN}"))),
            }
        })
    }

    fn own_name<'a>(&'a self, http: &'a Http) -> Call<'a, String> {
        Box::pin(async move {
            let bot = self.call(http, "getMe", json!({})).await?;
            bot["username"].as_str().map(Into::into).ok_or_else(not_understood)
        })
    }

    fn prefix(&self) -> &'static str {
        "/"
    }

    fn exclusive_token(&self) -> Option<&Secret> {
        Some(&self.token)
    }
}

/// Marks the mentions that `text` ends with. Without that, a user's id would be only a number.
fn entities(text: &str, mentions: &[String]) -> Value {
    let mut offset = text.encode_utf16().count().saturating_sub(mentions.join(" ").len());
    let each = mentions.iter().map(|mention| {
        let mut entity = json!({"type": "mention", "offset": offset, "length": mention.len()});
        if let Ok(id) = mention.parse::<u64>() {
            entity["type"] = "text_mention".into();
            entity["user"] = json!({"id": id, "is_bot": false, "first_name": mention});
        }
        offset += mention.len() + 1;
        entity
    });
    each.collect()
}

/// Even plain text mentions whoever it names, unless something unseen follows the `@`.
fn escape(_: &str, c: char, _: &str) -> Option<String> {
    (c == '@').then(|| "@\u{200b}".into())
}
