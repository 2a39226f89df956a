//! A topic on an ntfy server.

use std::sync::Arc;

use anyhow::Result;
use prober_policy::Priority;
use reqwest::{Method, RequestBuilder, Url};
use secrecy::ExposeSecret;
use serde_json::json;

use super::{Call, Service, api_url, as_written, resolve_secret, set};
use crate::notify::message::Message;
use crate::notify::text::{Limit, fit, verbatim};
use crate::settings::{Fields, Secret};
use crate::sys::http::{Http, ServiceError, ServiceReply, with_segments};

/// The server of ntfy's makers.
pub(crate) const PUBLIC_NTFY: &str = "https://ntfy.sh";
/// Past 4,096 bytes a message turns into an attachment, and the JSON may be at most twice that.
const LIMIT: Limit = Limit::Bytes(3500);
const TITLE_LIMIT: Limit = Limit::Bytes(250);
const DAILY_QUOTA: u32 = 42908;

#[derive(Debug)]
struct Ntfy {
    api_url: Url,
    /// On a public server, whoever knows it can read the pages.
    topic: Secret,
    token: Option<Secret>,
}

pub(super) fn read(fields: &mut Fields) -> anyhow::Result<Arc<dyn Service>> {
    Ok(Arc::new(Ntfy {
        api_url: api_url(fields, PUBLIC_NTFY)?,
        topic: fields.required("topic")?,
        token: fields.optional("token")?,
    }))
}

pub(crate) fn check_topic(topic: &str) -> Result<(), &'static str> {
    let is_plain = topic.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    match is_plain && (1..=64).contains(&topic.len()) {
        true => Ok(()),
        false => Err("`topic` must be 1 to 64 letters, digits, dashes or underscores"),
    }
}

impl Ntfy {
    fn topic(&self) -> Result<String, ServiceError> {
        let topic = resolve_secret("topic", &self.topic)?.expose_secret().to_owned();
        check_topic(&topic).map_err(|rule| ServiceError::Refused(rule.into()))?;
        Ok(topic)
    }

    async fn call(&self, mut request: RequestBuilder) -> Result<(), ServiceError> {
        if let Some(token) = &self.token {
            request = request.bearer_auth(resolve_secret("token", token)?.expose_secret());
        }
        let answer = ServiceReply::to(request).await?;
        let reason = answer.text_at("/error");
        if answer.status == 429 && answer.json["code"] == DAILY_QUOTA {
            return Err(ServiceError::over_quota("its daily quota of messages is used up".into()));
        }
        answer.error_for_status(reason, None).map(drop)
    }
}

impl Service for Ntfy {
    fn secrets(&self) -> Vec<(&'static str, &Secret)> {
        set([("topic", Some(&self.topic)), ("token", self.token.as_ref())])
    }

    fn destination(&self) -> Vec<String> {
        vec![self.api_url.to_string(), as_written(&self.topic)]
    }

    fn send<'a>(&'a self, http: &'a Http, message: &'a Message) -> Call<'a, ()> {
        Box::pin(async move {
            let priority = match message.priority {
                Priority::Low => 2,
                // Good news wakes nobody.
                _ if message.is_good_news() => 3,
                Priority::Normal => 3,
                Priority::High => 4,
                Priority::Urgent => 5,
            };
            let mut body = json!({"topic": self.topic()?, "priority": priority});
            let title = fit(&message.title, TITLE_LIMIT, verbatim);
            let text = if title == message.title && !message.lines.is_empty() {
                body["title"] = title.into();
                message.lines.join("\n")
            } else {
                message.text()
            };
            body["message"] = fit(&text, LIMIT, verbatim).into();
            self.call(http.request(Method::POST, with_segments(&self.api_url, &[""]))?.json(&body))
                .await
        })
    }
}
