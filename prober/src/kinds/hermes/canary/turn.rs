//! The requests of one canary.
//!
//! - The turn is a chat completion in a new session, so the model gets no history. An id is never used twice,
//!   since Hermes may retire the id of a session that was deleted.
//! - That session is deleted afterwards, unless its turn may still write to it. A later canary then deletes it.
//! - It is streamed, because only then does Hermes interrupt a turn whose client has given up.

use std::fmt::Display;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use prober_policy::format_duration;
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::reply::{self, Reply};
use crate::sys::console::one_line;
use crate::sys::http::{BodyError, Http, ProbeError, read_body, with_segments};
use crate::target::{Failure, WorkResult};

/// Hermes asks the model for a title of each new session, unless the session opens as a note of the system does.
const PROMPT: &str = "[System note: this is an automatic health check from the prober.] Use no tools, and \
                      save nothing. Reply with the one word OK.";
const SESSION_HEADER: &str = "x-hermes-session-id";
/// The time in milliseconds follows this in the id of a canary's session.
pub(super) const SESSION_PREFIX: &str = "api-readiness-canary-";
/// No canary is sent while this many earlier ones may still be running.
const MAX_RUNNING: usize = 3;
const MAX_REPLY_BYTES: usize = 1 << 20;
/// For the requests that involve no model.
const SHORT_TIMEOUT: Duration = Duration::from_secs(10);
/// Hermes looks every 30 s for a client that has given up, and then interrupts the turn.
const INTERRUPTED_WITHIN: Duration = Duration::from_mins(1);
const CHECK_THE_MODEL: &str = "Read `prober logs`, and check the model's provider, key and credit. Then run \
                               `prober canary`. The prober restarts nothing for this.";

pub(super) struct Api<'a> {
    pub http: &'a Http,
    /// Gives the API's address and key. It is called for each request, since the key can run the agent.
    pub locate: &'a (dyn Fn() -> Result<(Url, SecretString)> + Sync),
    /// What to do if there is no such API.
    pub advice: &'a str,
}

pub(super) async fn take(api: &Api<'_>, timeout: Duration) -> WorkResult {
    if sweep(api, timeout).await >= MAX_RUNNING {
        return failed("the last few are still waiting for the model");
    }
    let response = match start(api, timeout).await {
        Ok(response) => response,
        Err(result) => return result,
    };
    let session = session_of(&response);
    let reply = match read_body(response, MAX_REPLY_BYTES).await {
        Ok(stream) => reply::read(&String::from_utf8_lossy(&stream)),
        Err(BodyError::Cut(error)) if error.is_timeout() => {
            return timed_out(timeout);
        }
        Err(error) => return failed(error),
    };
    let mut stored = Value::Null;
    if let Some(session) = session.as_ref().filter(|_| !matches!(reply, Reply::Unfinished)) {
        stored = api.messages(session).await;
        // If this fails, the next canary deletes it.
        api.delete(session).await;
    }
    // The session outweighs the stream. With a provider that cannot stream, the answer reaches only the
    // session, and a later Hermes streams an apology in place of an empty answer.
    let last = stored.as_array().and_then(|all| all.last());
    let is_stored = last.filter(|it| it["role"].is_string()).map(reply::is_stored_answer);
    match reply {
        Reply::Answered | Reply::Empty if is_stored == Some(true) => WorkResult::Passed,
        Reply::Answered if is_stored.is_none() => WorkResult::Passed,
        Reply::Answered | Reply::Empty => failed("the model's answer was empty"),
        Reply::Failed(cause) => failed(format!("the turn failed ({})", one_line(&cause, 160))),
        Reply::Unfinished => failed("the answer was cut short"),
    }
}

/// The response, if the gateway has taken the turn.
async fn start(api: &Api<'_>, timeout: Duration) -> Result<Response, WorkResult> {
    let body = json!({"messages": [{"role": "user", "content": PROMPT}], "stream": true});
    let request = api
        .request(Method::POST, &["v1", "chat", "completions"], timeout)
        .map_err(|cause| cannot_send(format!("{cause:#}"), api.advice))?;
    let session = format!("{SESSION_PREFIX}{}", Timestamp::now().as_millisecond());
    let request = request.header(SESSION_HEADER, session);
    let response = request.json(&body).send().await.map_err(|error| match error.is_timeout() {
        true => timed_out(timeout),
        false => failed(ProbeError::from(error)),
    })?;
    let code = response.status().as_u16();
    Err(match response.status() {
        StatusCode::OK => return Ok(response),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            cannot_send("the gateway refuses the key", api.advice)
        }
        StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED => {
            cannot_send(format!("its address takes no turns (HTTP {code})"), api.advice)
        }
        StatusCode::TOO_MANY_REQUESTS => {
            failed("the gateway is running as many API turns as it allows")
        }
        _ => {
            let error = json_of(response).await["error"].take();
            if error["code"] == "gateway_draining" {
                return Err(WorkResult::Postponed("it is draining".into()));
            }
            let message = error["message"].as_str().map(|it| format!(" ({})", one_line(it, 160)));
            failed(format!("HTTP {code}{}", message.unwrap_or_default()))
        }
    })
}

/// The id goes into a path, so it must be plain.
fn session_of(response: &Response) -> Option<String> {
    let id = response.headers().get(SESSION_HEADER)?.to_str().ok()?;
    let is_plain = id.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-');
    (is_plain && (1..=64).contains(&id.len())).then(|| id.into())
}

/// Deletes the sessions of earlier canaries that were given up, and counts those whose turns may still run.
/// Hermes would log such a turn's writes to a deleted session as lost.
async fn sweep(api: &Api<'_>, timeout: Duration) -> usize {
    let request =
        api.request(Method::GET, &["api", "sessions"], SHORT_TIMEOUT).and_then(|request| {
            let (client, request) = request.build_split();
            let mut request = request?;
            request.url_mut().set_query(Some("source=api_server&limit=200"));
            Ok(RequestBuilder::from_parts(client, request))
        });
    let listed = json_or_null(request).await;
    let ids = listed["data"].as_array().into_iter().flatten().filter_map(|it| it["id"].as_str());
    let mut running = 0;
    for (id, sent) in ids.filter_map(|id| Some((id, sent_at(id)?))).take(2 * MAX_RUNNING) {
        let age = Timestamp::now().duration_since(sent).unsigned_abs();
        let may_go =
            age >= timeout.saturating_add(INTERRUPTED_WITHIN) || has_ended(&api.messages(id).await);
        // A version whose turns outlive their clients refuses while the turn runs.
        let is_deleted = may_go && api.delete(id).await;
        running += usize::from(!is_deleted);
    }
    running
}

/// When a canary was sent, if this is the id of a canary's session.
fn sent_at(session: &str) -> Option<Timestamp> {
    Timestamp::from_millisecond(session.strip_prefix(SESSION_PREFIX)?.parse().ok()?).ok()
}

fn has_ended(messages: &Value) -> bool {
    let last = messages.as_array().and_then(|all| all.last());
    last.is_some_and(|last| last["role"] == "assistant" && last["finish_reason"] != "tool_calls")
}

impl Api<'_> {
    fn request(&self, method: Method, path: &[&str], timeout: Duration) -> Result<RequestBuilder> {
        let (base, key) = (self.locate)()?;
        let request = self.http.probe(method, with_segments(&base, path), timeout)?;
        Ok(request.bearer_auth(key.expose_secret()))
    }

    async fn messages(&self, session: &str) -> Value {
        let path = ["api", "sessions", session, "messages"];
        json_or_null(self.request(Method::GET, &path, SHORT_TIMEOUT)).await["data"].clone()
    }

    /// False only if the gateway says that a turn still runs in the session.
    async fn delete(&self, session: &str) -> bool {
        let request = self.request(Method::DELETE, &["api", "sessions", session], SHORT_TIMEOUT);
        json_or_null(request).await["error"]["code"] != "session_active_turn"
    }
}

async fn json_or_null(request: Result<RequestBuilder>) -> Value {
    let Ok(request) = request else { return Value::Null };
    match request.send().await {
        Ok(response) => json_of(response).await,
        Err(_) => Value::Null,
    }
}

async fn json_of(response: Response) -> Value {
    let body = read_body(response, MAX_REPLY_BYTES).await.unwrap_or_default();
    serde_json::from_slice(&body).unwrap_or_default()
}

pub(super) fn cannot_send(cause: impl Display, advice: &str) -> WorkResult {
    WorkResult::Impossible(Failure::new(format!("its canary cannot be sent: {cause}"), advice))
}

fn failed(cause: impl Display) -> WorkResult {
    WorkResult::Failed(Failure::new(format!("its canary failed: {cause}"), CHECK_THE_MODEL))
}

fn timed_out(timeout: Duration) -> WorkResult {
    failed(format!("there was no answer within {}", format_duration(timeout)))
}
