//! A stand-in for Telegram's Bot API, as a gateway uses it.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::http::{Request, Response, Server};
use crate::{Home, wait_for};

/// The one group that the bot is in. It answers there only when it is mentioned.
pub const GROUP: i64 = -5;
const BOT: i64 = 1;
const LONG_POLL: Duration = Duration::from_secs(2);

/// What [`Telegram`] does with the gateway's messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sending {
    /// Takes them.
    #[default]
    Accept,
    /// Once it has taken so many in all, leaves the next unanswered until this is changed.
    HoldAfter(usize),
    /// Fails them with this status and description.
    Refuse(u16, &'static str),
    /// Refuses the bot's token, in every request.
    Revoked,
}

/// The people who write to one home's gateway.
pub struct Telegram {
    server: Server,
    shared: Arc<(Mutex<State>, Condvar)>,
}

#[derive(Default)]
struct State {
    sending: Sending,
    /// How many more polls another poller displaces.
    conflicts: u32,
    updates: Vec<Value>,
    /// Each message that was taken, after its chat.
    sent: Vec<(i64, String)>,
}

impl Telegram {
    pub(super) fn serve() -> Self {
        let shared = Arc::<(Mutex<State>, Condvar)>::default();
        let for_server = Arc::clone(&shared);
        let server = Server::start(move |request| answer(request, &for_server));
        Self { server, shared }
    }

    pub(super) fn url(&self) -> String {
        self.server.url("")
    }

    /// Gives the Hermes gateways that are started from now on a `telegram` platform.
    pub fn start(home: &Home) -> Self {
        let telegram = Self::serve();
        let extra = json!({
            "base_url": telegram.server.url("/bot"),
            "require_mention": true,
            "observe_unmentioned_group_messages": true,
            "allowed_chats": GROUP.to_string(),
            "group_allowed_chats": GROUP.to_string(),
        });
        let platforms = json!({"telegram": {"enabled": true, "extra": extra}});
        home.append("config.yaml", &format!("platforms: {platforms}\n"));
        home.append(
            ".env",
            // Hermes lets no two profiles share a token.
            &format!("TELEGRAM_BOT_TOKEN={BOT}:made-up-for-{}\nTELEGRAM_ALLOW_ALL_USERS=true\nTELEGRAM_HOME_CHANNEL=9\n", home.path().file_name().unwrap().display()),
        );
        telegram
    }

    /// Applies to later messages.
    pub fn set(&self, sending: Sending) {
        self.shared.0.lock().unwrap().sending = sending;
        self.shared.1.notify_all();
    }

    /// Answers the next `count` polls with 409, as when something else polls with the same token.
    pub fn displace_polls(&self, count: u32) {
        self.shared.0.lock().unwrap().conflicts = count;
    }

    /// Whether it has given every 409 that it was told to.
    pub fn has_displaced_all(&self) -> bool {
        self.shared.0.lock().unwrap().conflicts == 0
    }

    /// Writes to the bot, in [`GROUP`] or else in the private chat of the person with this id.
    pub fn write(&self, chat: i64, text: &str) {
        let mut state = self.shared.0.lock().unwrap();
        let id = state.updates.len() + 1;
        let mut message = message(id, chat, text);
        message["from"] = json!({"id": chat.abs(), "is_bot": false, "first_name": "Person"});
        if text.starts_with('/') {
            message["entities"] =
                json!([{"type": "bot_command", "offset": 0, "length": text.len()}]);
        }
        state.updates.push(json!({"update_id": id, "message": message}));
        self.shared.1.notify_all();
    }

    /// Writes to the bot, and waits for a new message in that chat that has the word `expected`.
    #[track_caller]
    pub fn ask(&self, chat: i64, text: &str, expected: &str) {
        let earlier = self.shared.0.lock().unwrap().sent.len();
        self.write(chat, text);
        wait_for(&format!("`{expected}` in answer to `{text}`"), || {
            let sent = &self.shared.0.lock().unwrap().sent[earlier..];
            sent.iter().any(|(to, text)| *to == chat && text.contains(expected))
        });
    }
}

fn answer(request: &Request, (state, changed): &(Mutex<State>, Condvar)) -> Response {
    let form = fields(&request.body);
    let number = |name| form.get(name).and_then(|it| it.parse::<i64>().ok()).unwrap_or(0);
    let mut state = state.lock().unwrap();
    let method = request.path.rsplit('/').next().unwrap_or_default();
    if method == "sendMessage" {
        state = changed
            .wait_while(state, |it| it.sending == Sending::HoldAfter(it.sent.len()))
            .unwrap();
    }
    let result = match method {
        _ if state.sending == Sending::Revoked => return refusal(401, "Unauthorized"),
        "getMe" => json!({"id": BOT, "is_bot": true, "first_name": "Bot", "username": "test_bot"}),
        "getWebhookInfo" => {
            json!({"url": "", "has_custom_certificate": false, "pending_update_count": 0})
        }
        "deleteWebhook" if form.get("drop_pending_updates").is_some_and(|it| it == "true") => {
            state.updates.fill(Value::Null);
            true.into()
        }
        "getUpdates" if state.conflicts > 0 => {
            state.conflicts -= 1;
            return refusal(409, "Conflict: terminated by other getUpdates request");
        }
        "getUpdates" => {
            // An offset confirms the updates before it, for good.
            let confirmed = usize::try_from(number("offset") - 1).unwrap_or(0);
            state.updates.iter_mut().take(confirmed).for_each(|update| *update = Value::Null);
            let is_idle = |state: &mut State| state.updates.iter().all(Value::is_null);
            let state = changed.wait_timeout_while(state, LONG_POLL, is_idle).unwrap().0;
            state.updates.iter().filter(|update| !update.is_null()).cloned().collect()
        }
        // Hermes takes a draft that was accepted for a delivered reply.
        "sendMessageDraft" if state.sending == Sending::Accept => true.into(),
        "sendMessage" | "editMessageText" | "sendMessageDraft" => match state.sending {
            Sending::Refuse(status, description) => return refusal(status, description),
            Sending::Accept | Sending::HoldAfter(_) | Sending::Revoked => {
                state.sent.push((number("chat_id"), form.get("text").cloned().unwrap_or_default()));
                message(1000 + state.sent.len(), number("chat_id"), "")
            }
        },
        _ => true.into(),
    };
    Response::new(200).with_json(&json!({"ok": true, "result": result}))
}

/// Hermes sends a form, and OpenClaw sends JSON.
fn fields(body: &str) -> BTreeMap<String, String> {
    let Ok(Value::Object(members)) = serde_json::from_str(body) else {
        let pairs = body.split('&').filter_map(|it| it.split_once('='));
        return pairs.map(|(name, value)| (name.into(), value.into())).collect();
    };
    let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    members.into_iter().map(|(name, value)| (name, text(value))).collect()
}

fn refusal(status: u16, description: &str) -> Response {
    let body = json!({"ok": false, "error_code": status, "description": description});
    Response::new(status).with_json(&body)
}

fn message(id: usize, chat: i64, text: &str) -> Value {
    let chat = json!({"id": chat, "type": if chat == GROUP { "group" } else { "private" }});
    json!({"message_id": id, "date": Timestamp::now().as_second(), "chat": chat, "text": text})
}
