//! Any address that takes a POST of JSON.

use std::sync::Arc;

use reqwest::Method;
use secrecy::ExposeSecret;

use super::{Call, Service, as_written, resolve_secret, resolve_url, set};
use crate::notify::message::Message;
use crate::settings::{Fields, Secret};
use crate::sys::http::{Http, ServiceReply};

#[derive(Debug)]
struct Webhook {
    /// The name that the config gives the address.
    setting: &'static str,
    url: Secret,
    token: Option<Secret>,
}

pub(super) fn read(fields: &mut Fields) -> anyhow::Result<Arc<dyn Service>> {
    // Discord and Slack call it `webhook_url`, so people will here too.
    let (setting, url) = match fields.optional("webhook_url")? {
        Some(url) => ("webhook_url", url),
        None => ("url", fields.required("url")?),
    };
    Ok(Arc::new(Webhook { setting, url, token: fields.optional("token")? }))
}

impl Service for Webhook {
    fn secrets(&self) -> Vec<(&'static str, &Secret)> {
        set([(self.setting, Some(&self.url)), ("token", self.token.as_ref())])
    }

    fn destination(&self) -> Vec<String> {
        [&self.url].into_iter().chain(&self.token).map(as_written).collect()
    }

    fn send<'a>(&'a self, http: &'a Http, message: &'a Message) -> Call<'a, ()> {
        Box::pin(async move {
            let mut request = http.request(Method::POST, resolve_url(self.setting, &self.url)?)?;
            if let Some(token) = &self.token {
                request = request.bearer_auth(resolve_secret("token", token)?.expose_secret());
            }
            let request = request.header("Idempotency-Key", &message.id).json(&message.event());
            ServiceReply::to(request).await?.error_for_status(None, None).map(drop)
        })
    }
}
