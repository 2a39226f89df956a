//! The canary: one tiny turn through the gateway's own API, which the model must answer in time.

mod reply;
mod turn;

use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::future::BoxFuture;
use readiness_probes::{Home, OwnApi};
use serde::{Deserialize, Serialize};

use self::turn::{Api, cannot_send};
use super::Hermes;
use crate::gateway::{Gateway, GatewayNotes, base_url};
use crate::settings::{Fields, parse_url};
use crate::sys::http::Http;
use crate::sys::owner::Job;
use crate::target::{DoctorReport, TargetContext, WorkCheck, WorkResult};

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(2);
const ENABLE_API: &str = "Put an API_SERVER_KEY of 16 characters or more in the home's .env, and restart the \
                          gateway. For a gateway with a network of its own, use a `work_command` instead.";

#[derive(Clone, Copy)]
pub(super) struct CanarySettings {
    every: Option<Duration>,
    timeout: Duration,
}

impl Default for CanarySettings {
    fn default() -> Self {
        Self { every: None, timeout: DEFAULT_TIMEOUT }
    }
}

impl CanarySettings {
    pub(super) fn read(fields: &mut Fields) -> Result<Self> {
        let every = fields.positive("canary_every")?;
        Ok(Self { every, timeout: fields.positive_or("canary_timeout", DEFAULT_TIMEOUT)? })
    }
}

impl WorkCheck for Gateway<Hermes> {
    fn name(&self) -> &'static str {
        "canary"
    }

    fn interval(&self) -> Option<Duration> {
        self.product.canary.every
    }

    fn timeout(&self) -> Duration {
        self.product.canary.timeout
    }

    fn run<'a>(&'a self, cx: TargetContext<'a>) -> BoxFuture<'a, WorkResult> {
        Box::pin(async move {
            let result = match &self.home {
                Some(home) => {
                    home.owner()
                        .run(SendCanary { home: home.0.clone(), timeout: self.timeout() })
                        .await
                }
                None => send_to_url(self, cx).await,
            };
            result.unwrap_or_else(|cause| cannot_send(format!("{cause:#}"), "Run `prober doctor`."))
        })
    }
}

async fn send_to_url(hermes: &Gateway<Hermes>, cx: TargetContext<'_>) -> Result<WorkResult> {
    let advice = "Give the target the address of the gateway's own API as its `url`, and the API's key as its \
                  `token`. Or send the canary from a prober on the gateway's host.";
    let (Some(url), Some(token)) = (&hermes.url, &hermes.token) else {
        return Ok(cannot_send("the target has no `token`", advice));
    };
    if cx.target.stored(cx.store).notes.load::<GatewayNotes>().url_is_sidecar == Some(true) {
        return Ok(cannot_send("its `url` is a sidecar's", advice));
    }
    let locate = || Ok((base_url(url), token.resolve()?));
    Ok(turn::take(&Api { http: cx.http, locate: &locate, advice }, hermes.timeout()).await)
}

/// Sends the canary as the home's owner, so that the key stays with that user.
#[derive(Serialize, Deserialize)]
pub(crate) struct SendCanary {
    home: Home,
    timeout: Duration,
}

impl Job for SendCanary {
    type Reply = WorkResult;

    fn run(self) -> Result<WorkResult> {
        let locate = || {
            let OwnApi { address, key } = OwnApi::find(&self.home)?;
            Ok((parse_url(&format!("http://{address}")).map_err(|it| anyhow!("{it}"))?, key))
        };
        let api = Api { http: &Http::default(), locate: &locate, advice: ENABLE_API };
        let result = tokio::runtime::Handle::current().block_on(turn::take(&api, self.timeout));
        remove_dumps(&self.home);
        Ok(result)
    }

    fn extra_time(&self) -> Duration {
        self.timeout
    }
}

/// Hermes keeps a copy of each request that its model refuses, and its API does not delete those.
fn remove_dumps(home: &Home) {
    let prefix = format!("request_dump_{}", turn::SESSION_PREFIX);
    for entry in std::fs::read_dir(home.join("sessions")).into_iter().flatten().flatten() {
        if entry.file_name().to_str().is_some_and(|name| name.starts_with(&prefix)) {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

/// Finds the gateway's API, and sends it nothing. The reply is its address.
#[derive(Serialize, Deserialize)]
pub(crate) struct FindApi(Home);

impl Job for FindApi {
    type Reply = String;

    fn run(self) -> Result<String> {
        Ok(OwnApi::find(&self.0)?.address.to_string())
    }
}

/// Says whether a scheduled canary could be sent to a local gateway.
pub(super) async fn doctor(
    hermes: &Gateway<Hermes>,
    cx: TargetContext<'_>,
    doctor: &mut DoctorReport,
) {
    let (Some(home), Some(_)) = (&hermes.home, hermes.product.canary.every) else { return };
    let subject = format!("{} canary", cx.target.name);
    match home.owner().run(FindApi(home.0.clone())).await {
        Ok(address) => {
            doctor.ok(&subject, format!("it goes to {address}; `prober canary` sends one"))
        }
        Err(cause) => doctor.fail(&subject, format!("{cause:#}"), ENABLE_API),
    }
}
