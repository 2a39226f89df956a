//! Requests to the services, and what their failures mean.

use std::error::Error;
use std::net::IpAddr;
use std::sync::OnceLock;
use std::time::Duration;

use readiness_probes::http::read_body;
use reqwest::{Client, Method, RequestBuilder, Url};
use serde_json::Value;

use crate::system::console::one_line;

pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 8 << 20;
const UNSTATED_WAIT: Duration = Duration::from_secs(30);
const LONGEST_WAIT: Duration = Duration::from_hours(1);

/// Why a service did not do what was asked. No text holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Failure {
    /// It may work the next time.
    #[error("{0}")]
    Passing(String),
    #[error("rate limited for {} s", .0.as_secs_f64().ceil())]
    Limited(Duration),
    /// It will not work until a person mends something.
    #[error("{0}")]
    Refused(String),
    /// As `Refused`, unless it is only this message that the service objects to.
    #[error("{0}")]
    Rejected(String),
}

impl Failure {
    pub(crate) fn is_permanent(&self) -> bool {
        matches!(self, Failure::Refused(_) | Failure::Rejected(_))
    }
}

/// HTTP clients, each made at its first use. Only HTTPS loads root certificates, and only what leaves
/// this machine goes through a proxy. None follows a redirect, so a token goes nowhere else.
#[derive(Default)]
pub(crate) struct Http {
    clients: [[OnceLock<Result<Client, String>>; 2]; 2],
}

impl Http {
    pub(crate) fn request(&self, method: Method, url: Url) -> Result<RequestBuilder, Failure> {
        let (secure, local) = (url.scheme() == "https", is_loopback(&url));
        let client = self.clients[usize::from(secure)][usize::from(local)].get_or_init(|| {
            let builder = Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .user_agent(concat!("prober/", env!("CARGO_PKG_VERSION")))
                .pool_idle_timeout(Duration::from_secs(15))
                .timeout(TIMEOUT);
            let builder = if secure { builder } else { builder.tls_certs_only([]) };
            let builder = if local { builder.no_proxy() } else { builder };
            builder.build().map_err(|error| cause(&error))
        });
        match client {
            Ok(client) => Ok(client.request(method, url)),
            Err(cause) => Err(Failure::Refused(format!("no HTTP client: {cause}"))),
        }
    }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// `base` with these segments added to its path, each escaped.
pub(crate) fn below(base: &Url, segments: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

/// What a service answered.
pub(crate) struct Answer {
    pub status: u16,
    pub text: String,
    /// Null if it is not JSON.
    pub json: Value,
    retry_after: Option<f64>,
}

impl Answer {
    pub(crate) async fn to(request: RequestBuilder) -> Result<Answer, Failure> {
        let reply = request.send().await.map_err(|error| match error.is_builder() {
            true => {
                Failure::Refused(format!("its token or address is malformed: {}", cause(&error)))
            }
            false => Failure::Passing(cause(&error)),
        })?;
        let status = reply.status().as_u16();
        let retry_after =
            reply.headers().get("retry-after").and_then(|value| seconds(value.to_str().ok()?));
        // The status stands without the body: a page that was taken must not be sent again.
        let body = read_body(reply, MAX_REPLY_BYTES).await.unwrap_or_default();
        let json = serde_json::from_slice(&body).unwrap_or_default();
        Ok(Answer { status, text: String::from_utf8_lossy(&body).into(), json, retry_after })
    }

    /// Judges it by its status. `reason` and `wait_seconds` are what the service says in its body.
    pub(crate) fn judged(
        self,
        reason: Option<String>,
        wait_seconds: Option<f64>,
    ) -> Result<Answer, Failure> {
        let mut cause = format!("HTTP {}", self.status);
        cause.extend(reason.map(|reason| format!(", {}", one_line(&reason, 160))));
        match self.status {
            200..300 => Ok(self),
            429 => Err(self.limited(wait_seconds)),
            503 if self.retry_after.is_some() => Err(self.limited(wait_seconds)),
            400 | 413 | 422 => Err(Failure::Rejected(cause)),
            408 | 425 | 500.. => Err(Failure::Passing(cause)),
            300..400 => Err(Failure::Refused(format!("{cause}, a redirect: set the new address"))),
            _ => Err(Failure::Refused(cause)),
        }
    }

    pub(crate) fn limited(&self, wait_seconds: Option<f64>) -> Failure {
        let stated = wait_seconds.into_iter().chain(self.retry_after).reduce(f64::max);
        let bounded = stated.map(|seconds| seconds.clamp(0.25, LONGEST_WAIT.as_secs_f64()));
        let wait = bounded.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Failure::Limited(wait.unwrap_or(UNSTATED_WAIT))
    }

    /// The text at this JSON pointer.
    pub(crate) fn says(&self, pointer: &str) -> Option<String> {
        self.json.pointer(pointer)?.as_str().map(Into::into)
    }
}

/// `Retry-After` is a number of seconds or a date.
fn seconds(header: &str) -> Option<f64> {
    header.trim().parse().ok().or_else(|| {
        let at = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header).ok()?;
        Some(at.duration_since(jiff::Timestamp::now()).as_secs_f64())
    })
}

/// The error's own text holds the address, which may hold a secret. Its causes do not.
fn cause(error: &reqwest::Error) -> String {
    if error.is_timeout() {
        return format!("no answer within {} s", TIMEOUT.as_secs());
    }
    let root = std::iter::successors(error.source(), |cause| (*cause).source()).last();
    root.map_or("the request failed".into(), |cause| one_line(&cause.to_string(), 160))
}
