//! What a service answered, and what its failures mean.

use std::time::Duration;

use anyhow::Result;
use reqwest::RequestBuilder;
use serde_json::Value;

use super::{SERVICE_TIMEOUT, read_body, root_cause};
use crate::sys::console::one_line;

const MAX_REPLY_BYTES: usize = 8 << 20;
const QUOTA_WAIT: Duration = Duration::from_mins(30);
/// No service is left alone for longer, whatever it asks.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_hours(1);

/// Why a service did not do what was asked. No text holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ServiceError {
    /// It may work the next time.
    #[error("{0}")]
    Transient(String),
    /// It wants to be left alone, for `wait` if it says how long.
    #[error("{cause}")]
    RateLimited { cause: String, wait: Option<Duration> },
    /// It will not work until a person mends something.
    #[error("{0}")]
    Refused(String),
    /// As `Refused`, unless it is only this message that the service objects to.
    #[error("{0}")]
    Rejected(String),
}

impl ServiceError {
    /// A quota for the day is used up. Services hold repeated errors against the caller, and do not
    /// say when their day ends.
    pub(crate) fn over_quota(cause: String) -> ServiceError {
        ServiceError::RateLimited { cause, wait: Some(QUOTA_WAIT) }
    }

    pub(crate) fn is_permanent(&self) -> bool {
        matches!(self, ServiceError::Refused(_) | ServiceError::Rejected(_))
    }
}

/// What a service answered.
pub(crate) struct ServiceReply {
    pub status: u16,
    pub text: String,
    /// Null if it is not JSON.
    pub json: Value,
    retry_after: Option<f64>,
}

impl ServiceReply {
    pub(crate) async fn to(request: RequestBuilder) -> Result<ServiceReply, ServiceError> {
        let reply = request.send().await.map_err(|error| match error.is_builder() {
            true => ServiceError::Refused(format!(
                "its token or address is malformed: {}",
                cause(&error)
            )),
            false => ServiceError::Transient(cause(&error)),
        })?;
        let status = reply.status().as_u16();
        let retry_after =
            reply.headers().get("retry-after").and_then(|value| seconds(value.to_str().ok()?));
        // The status stands without the body: a page that was taken must not be sent again.
        let body = read_body(reply, MAX_REPLY_BYTES).await.unwrap_or_default();
        let json = serde_json::from_slice(&body).unwrap_or_default();
        Ok(ServiceReply { status, text: String::from_utf8_lossy(&body).into(), json, retry_after })
    }

    /// Judges it by its status. `reason` and `wait_seconds` are what the service says in its body.
    pub(crate) fn error_for_status(
        self,
        reason: Option<String>,
        wait_seconds: Option<f64>,
    ) -> Result<ServiceReply, ServiceError> {
        let mut cause = format!("HTTP {}", self.status);
        cause.extend(reason.map(|reason| format!(", {}", one_line(&reason, 160))));
        match self.status {
            200..300 => Ok(self),
            429 => Err(self.limited(wait_seconds)),
            503 if self.retry_after.is_some() => Err(self.limited(wait_seconds)),
            400 | 413 | 422 => Err(ServiceError::Rejected(cause)),
            408 | 425 | 500.. => Err(ServiceError::Transient(cause)),
            300..400 => {
                Err(ServiceError::Refused(format!("{cause}, a redirect: set the new address")))
            }
            _ => Err(ServiceError::Refused(cause)),
        }
    }

    pub(crate) fn limited(&self, wait_seconds: Option<f64>) -> ServiceError {
        let stated = wait_seconds.into_iter().chain(self.retry_after).reduce(f64::max);
        let bounded = stated.map(|seconds| seconds.clamp(0.0, LONGEST_WAIT.as_secs_f64()));
        let wait = bounded.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let mut cause = String::from("rate limited");
        cause.extend(wait.map(|wait| format!(" for {} s", wait.as_secs_f64().ceil())));
        ServiceError::RateLimited { cause, wait }
    }

    /// The text at this JSON pointer.
    pub(crate) fn text_at(&self, pointer: &str) -> Option<String> {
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

fn cause(error: &reqwest::Error) -> String {
    match error.is_timeout() {
        true => format!("no answer within {} s", SERVICE_TIMEOUT.as_secs()),
        false => one_line(&root_cause(error), 160),
    }
}
