//! Asks a sidecar, or a gateway's own API, for its report.

use std::error::Error;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use readiness_api::Report;
use readiness_probes::{http, secret, token};
use reqwest::{Client, StatusCode, Url};
use secrecy::{ExposeSecret, SecretString};

use crate::config::{Hermes, parse_url};

const DEFAULT_PORT: u16 = 8641;
const TOKEN_LIFE: Duration = Duration::from_secs(60);
const MAX_REPORT_BYTES: usize = 256 * 1024;

/// Why there is no report.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Silence {
    #[error("nothing listens at its address")]
    NotListening,
    #[error("{0}")]
    NoAnswer(String),
    /// Something answered, or we could not ask. It says nothing about the gateway.
    #[error("{0}")]
    OwnFault(String),
}

/// HTTP clients, each made at its first use. Only HTTPS needs root certificates, which are slow to load.
#[derive(Clone, Default)]
pub(crate) struct Poller {
    plain: Arc<OnceLock<Result<Client, String>>>,
    secure: Arc<OnceLock<Result<Client, String>>>,
}

impl Poller {
    /// A client that uses no proxy, follows no redirect and keeps no connection.
    pub(crate) fn client(&self, url: &Url) -> Result<&Client, Silence> {
        let with_roots = || {
            Client::builder()
                .no_proxy()
                .redirect(reqwest::redirect::Policy::none())
                .pool_max_idle_per_host(0)
                .build()
        };
        let client = match url.scheme() {
            "https" => self.secure.get_or_init(|| with_roots().map_err(|error| root_cause(&error))),
            _ => {
                self.plain.get_or_init(|| http::probe_client().map_err(|error| root_cause(&error)))
            }
        };
        client.as_ref().map_err(|cause| Silence::OwnFault(format!("no HTTP client: {cause}")))
    }

    pub(crate) async fn report(
        &self,
        hermes: &Hermes,
        state_dir: &Path,
    ) -> Result<Report, Silence> {
        let url = detailed_url(hermes)?;
        let bearer = bearer(hermes, state_dir)
            .map_err(|cause| Silence::OwnFault(format!("its `token` is unusable: {cause:#}")))?;
        let mut request = self.client(&url)?.get(url).timeout(hermes.timeout);
        if let Some(bearer) = &bearer {
            request = request.bearer_auth(bearer.expose_secret());
        } else if hermes.url.is_none() {
            // A sidecar makes its secret at its first start, so there has never been one here.
            return Err(Silence::NotListening);
        }
        let reply = request.send().await.map_err(|error| Silence::of(&error))?;
        match reply.status() {
            StatusCode::OK => {}
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                let cause = if bearer.is_some() {
                    "it refuses the token"
                } else {
                    "it wants a `token`, and none is set"
                };
                return Err(Silence::OwnFault(cause.into()));
            }
            status if status.is_server_error() => {
                return Err(Silence::NoAnswer(format!("HTTP {}", status.as_u16())));
            }
            status => {
                return Err(Silence::OwnFault(format!(
                    "HTTP {}: check its `url`",
                    status.as_u16()
                )));
            }
        }
        let body = http::read_body(reply, MAX_REPORT_BYTES).await.map_err(|error| match error {
            http::BodyError::Cut(cut) => Silence::of(&cut),
            other => Silence::OwnFault(other.to_string()),
        })?;
        serde_json::from_slice(&body).map_err(|_| {
            Silence::OwnFault("its answer is no readiness report: check its `url`".into())
        })
    }
}

/// Runs a request on a thread that does nothing else. The main one waits for the disk as it saves each
/// target's state, and with many targets that wait would be taken for their silence.
pub(super) async fn undisturbed<T: Send + 'static>(
    request: impl Future<Output = Result<T, Silence>> + Send + 'static,
) -> Result<T, Silence> {
    static NETWORK: LazyLock<io::Result<tokio::runtime::Runtime>> = LazyLock::new(|| {
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()
    });
    let Ok(network) = &*NETWORK else { return request.await };
    network.spawn(request).await.map_err(|_| Silence::OwnFault("a bug in the prober".into()))?
}

impl Silence {
    /// Only what the other end did, or failed to do, counts against it.
    pub(crate) fn of(error: &reqwest::Error) -> Silence {
        use io::ErrorKind::{
            BrokenPipe, ConnectionAborted, ConnectionRefused, ConnectionReset, HostUnreachable,
            TimedOut, UnexpectedEof,
        };
        let kind = causes(error)
            .filter_map(|cause| cause.downcast_ref::<io::Error>())
            .last()
            .map(io::Error::kind);
        match kind {
            _ if error.is_timeout() => Silence::NoAnswer("no answer in time".into()),
            Some(ConnectionRefused) => Silence::NotListening,
            Some(
                BrokenPipe | ConnectionAborted | ConnectionReset | HostUnreachable | TimedOut
                | UnexpectedEof,
            ) => Silence::NoAnswer(root_cause(error)),
            _ if error.is_connect() || error.is_builder() => Silence::OwnFault(root_cause(error)),
            _ => Silence::NoAnswer(root_cause(error)),
        }
    }
}

fn causes<'a>(error: &'a reqwest::Error) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(error.source(), |cause| (*cause).source())
}

/// The error's own text holds the URL, which may hold a secret. Its causes do not.
fn root_cause(error: &reqwest::Error) -> String {
    causes(error).last().map_or("the request failed".into(), |cause| cause.to_string())
}

/// Where a sidecar that was started in our environment can be reached.
pub(crate) fn default_sidecar_address() -> anyhow::Result<SocketAddr> {
    let listen = std::env::var("READINESS_LISTEN").unwrap_or_default();
    let listen = listen.trim();
    let on_loopback = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let port = if listen.is_empty() {
        Ok(DEFAULT_PORT)
    } else {
        listen.trim_start_matches("localhost:").parse()
    };
    match port.map(on_loopback).or_else(|_| listen.parse()) {
        Ok(SocketAddr::V4(any)) if any.ip().is_unspecified() => Ok(on_loopback(any.port())),
        Ok(SocketAddr::V6(any)) if any.ip().is_unspecified() => {
            Ok((Ipv6Addr::LOCALHOST, any.port()).into())
        }
        Ok(address) => Ok(address),
        Err(_) => {
            anyhow::bail!("READINESS_LISTEN must be an address and a port, such as 127.0.0.1:8641")
        }
    }
}

/// `url` may be the server's address or the route's.
fn detailed_url(hermes: &Hermes) -> Result<Url, Silence> {
    let mut url = match &hermes.url {
        Some(url) => url.clone(),
        None => {
            let url = default_sidecar_address()
                .and_then(|address| parse_url(&format!("http://{address}")));
            url.map_err(|cause| Silence::OwnFault(cause.to_string()))?
        }
    };
    let base =
        url.path().trim_end_matches('/').trim_end_matches("/detailed").trim_end_matches("/health");
    url.set_path(&format!("{base}/health/detailed"));
    Ok(url)
}

fn bearer(hermes: &Hermes, state_dir: &Path) -> anyhow::Result<Option<SecretString>> {
    if let Some(configured) = &hermes.token {
        return configured.resolve().map(Some);
    }
    if let Some(token) = secret::from_env("READINESS_TOKEN")? {
        return Ok(Some(token));
    }
    let signed =
        token::signing_secret(state_dir)?.map(|secret| token::mint(&secret, "prober", TOKEN_LIFE));
    Ok(signed.transpose()?.map(Into::into))
}
