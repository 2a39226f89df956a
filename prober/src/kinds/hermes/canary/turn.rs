//! The requests of one canary.
//!
//! - The turn is a chat completion that names no session. Hermes then gives the model no history, and derives
//!   the session's id from the prompt, so that every canary shares one. That session is deleted afterwards,
//!   unless a turn may still write to it. A later canary then deletes it.
//! - It is streamed, because only then does Hermes interrupt a turn whose client has given up. A stream also
//!   carries the model's words alone, and none of Hermes's apologies.

use std::fmt::Display;
use std::time::Duration;

use anyhow::Result;
use prober_policy::format_duration;
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::reply::{self, Reply};
use crate::sys::console::one_line;
use crate::sys::http::{BodyError, Http, ProbeError, read_body, with_segments};
use crate::target::{Problem, WorkResult};

const PROMPT: &str = "This is an automatic health check from the prober. Use no tools, and save nothing. \
                      Reply with the one word OK.";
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

pub(super) struct Turn {
    pub result: WorkResult,
    /// The id that the gateway gave it.
    pub session: Option<String>,
}

pub(super) async fn take(api: &Api<'_>, timeout: Duration) -> Turn {
    let response = match start(api, timeout).await {
        Ok(response) => response,
        Err(result) => return Turn { result, session: None },
    };
    let session = session_of(&response);
    let reply = match read_body(response, MAX_REPLY_BYTES).await {
        Ok(stream) => reply::read(&String::from_utf8_lossy(&stream)),
        Err(BodyError::Cut(error)) if error.is_timeout() => {
            return Turn { result: timed_out(timeout), session };
        }
        Err(error) => return Turn { result: failed(error), session },
    };
    let mut stored = Value::Null;
    if let Some(session) = session.as_ref().filter(|_| !matches!(reply, Reply::Unfinished)) {
        stored =
            api.ask(Method::GET, &["api", "sessions", session, "messages"]).await["data"].clone();
        if !may_have_earlier_turn(&stored, timeout) {
            // If this fails, the next canary's deletes the same session.
            api.ask(Method::DELETE, &["api", "sessions", session]).await;
        }
    }
    // With a provider that cannot stream, the answer reaches only the session.
    let last = stored.as_array().and_then(|all| all.last());
    let result = match reply {
        Reply::Answered => WorkResult::Passed,
        Reply::Empty if last.is_some_and(reply::is_stored_answer) => WorkResult::Passed,
        Reply::Empty => failed("the model's answer was empty"),
        Reply::Failed(cause) => failed(format!("the turn failed ({})", one_line(&cause, 160))),
        Reply::Unfinished => failed("the answer was cut short"),
    };
    Turn { result, session }
}

/// The response, if the gateway has taken the turn.
async fn start(api: &Api<'_>, timeout: Duration) -> Result<Response, WorkResult> {
    let body = json!({"messages": [{"role": "user", "content": PROMPT}], "stream": true});
    let request = api
        .request(Method::POST, &["v1", "chat", "completions"], timeout)
        .map_err(|cause| cannot_send(format!("{cause:#}"), api.advice))?;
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

/// The id goes into a path and is matched against file names, so it must be plain.
fn session_of(response: &Response) -> Option<String> {
    let id = response.headers().get("x-hermes-session-id")?.to_str().ok()?;
    let is_plain = id.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-');
    (is_plain && (1..=64).contains(&id.len())).then(|| id.into())
}

/// Whether an earlier canary, which was given up, may still be running. Hermes would log its writes to a
/// deleted session as lost. Only the gateway's own times are compared.
fn may_have_earlier_turn(messages: &Value, timeout: Duration) -> bool {
    let messages = messages.as_array().map_or(&[][..], Vec::as_slice);
    let time = |message: &Value| message["timestamp"].as_f64().unwrap_or_default();
    let now = messages.iter().map(time).fold(0.0, f64::max);
    let longest = timeout.saturating_add(INTERRUPTED_WITHIN).as_secs_f64();
    messages.windows(2).any(|pair| {
        let has_ended = pair[0]["role"] == "assistant" && pair[0]["finish_reason"] != "tool_calls";
        pair[1]["role"] == "user" && !has_ended && now - time(&pair[0]) < longest
    })
}

impl Api<'_> {
    fn request(&self, method: Method, path: &[&str], timeout: Duration) -> Result<RequestBuilder> {
        let (base, key) = (self.locate)()?;
        let request = self.http.probe(method, with_segments(&base, path), timeout)?;
        Ok(request.bearer_auth(key.expose_secret()))
    }

    /// Null if there is no answer.
    async fn ask(&self, method: Method, path: &[&str]) -> Value {
        let Ok(request) = self.request(method, path, SHORT_TIMEOUT) else { return Value::Null };
        match request.send().await {
            Ok(response) => json_of(response).await,
            Err(_) => Value::Null,
        }
    }
}

async fn json_of(response: Response) -> Value {
    let body = read_body(response, MAX_REPLY_BYTES).await.unwrap_or_default();
    serde_json::from_slice(&body).unwrap_or_default()
}

pub(super) fn cannot_send(cause: impl Display, advice: &str) -> WorkResult {
    WorkResult::Impossible(Problem::new(format!("its canary cannot be sent: {cause}"), advice))
}

fn failed(cause: impl Display) -> WorkResult {
    WorkResult::Failed(Problem::new(format!("its canary failed: {cause}"), CHECK_THE_MODEL))
}

fn timed_out(timeout: Duration) -> WorkResult {
    failed(format!("there was no answer within {}", format_duration(timeout)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_is_kept_only_while_a_turn_that_was_given_up_may_run() {
        for (rows, expected) in [
            (&[("user", 100), ("assistant", 101)][..], false),
            (&[("user", 90), ("user", 100), ("assistant", 101)], true),
            (&[("user", 90), ("assistant", 98), ("user", 100)], false),
            (&[("user", 10), ("user", 100), ("assistant", 101)], false),
        ] {
            let messages: Value =
                rows.iter().map(|(role, at)| json!({"role": role, "timestamp": at})).collect();
            assert_eq!(
                may_have_earlier_turn(&messages, Duration::from_secs(4)),
                expected,
                "{rows:?}"
            );
        }
    }
}
