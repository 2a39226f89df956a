//! The sidecar: where it listens, how it is started, and asking it (or a gateway's own API) for a report.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use readiness_api::{History, Report};
use readiness_probes::{GatewayKind, Home, secret, token};
use reqwest::{Method, StatusCode, Url};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;

use super::{Gateway, Product};
use crate::settings::parse_url;
use crate::sys::command::{Launch, executable, find_program};
use crate::sys::http::{Http, ProbeError, read_body, with_segments};
use crate::target::{DEFAULT_TIMEOUT, Target};

const DEFAULT_PORT: u16 = 8641;
const TOKEN_LIFE: Duration = Duration::from_secs(60);
const MAX_REPORT_BYTES: usize = 256 * 1024;
const MAX_HISTORY_BYTES: usize = 4 << 20;

impl<P: Product> Gateway<P> {
    pub(super) async fn fetch_report(
        &self,
        http: &Http,
        state_dir: &Path,
    ) -> Result<Report, ProbeError> {
        self.fetch(&["health", "detailed"], MAX_REPORT_BYTES, http, state_dir).await
    }

    /// The target's `sidecar_command`, as the home's owner.
    pub(super) fn sidecar_launch(&self, target: &Target) -> Option<Result<Launch>> {
        let (argv, owner) = (self.sidecar_command.as_ref()?, self.home.as_ref()?.owner());
        Some(target.commands.launch(argv).map(|it| Launch { account: owner.account, ..it }))
    }

    /// Of the last day.
    pub(super) async fn fetch_history(
        &self,
        http: &Http,
        state_dir: &Path,
    ) -> Result<History, ProbeError> {
        self.fetch(&["health", "history"], MAX_HISTORY_BYTES, http, state_dir).await
    }

    async fn fetch<T: DeserializeOwned>(
        &self,
        route: &[&str],
        most_bytes: usize,
        http: &Http,
        state_dir: &Path,
    ) -> Result<T, ProbeError> {
        let url = with_segments(&sidecar_url(self)?, route);
        let bearer = bearer(self, state_dir).map_err(ProbeError::unusable_token)?;
        let mut request = http.probe(Method::GET, url, self.timeout.unwrap_or(DEFAULT_TIMEOUT))?;
        if let Some(bearer) = &bearer {
            request = request.bearer_auth(bearer.expose_secret());
        } else if self.url.is_none() {
            // A sidecar makes its secret at its first start, so there has never been one here.
            return Err(ProbeError::NotListening);
        }
        let reply = request.send().await?;
        let status = reply.status();
        if status != StatusCode::OK {
            let code = format!("HTTP {}", status.as_u16());
            return Err(ProbeError::refusal(status, bearer.is_some()).unwrap_or(
                match status.is_server_error() {
                    true => ProbeError::NoAnswer(code),
                    false => ProbeError::OwnFault(format!("{code}: check its `url`")),
                },
            ));
        }
        serde_json::from_slice(&read_body(reply, most_bytes).await?).map_err(|_| {
            ProbeError::OwnFault("its answer is no readiness report: check its `url`".into())
        })
    }
}

/// The command line of a sidecar for `home`, if the program is installed.
pub(super) fn argv(home: &Home, listen: SocketAddr, state_dir: &Path) -> Option<Vec<String>> {
    let beside = |prober: &Path| executable(&prober.with_file_name("readiness-server"));
    let program = (readiness_probes::program::path().and_then(beside))
        .or_else(|| beside(&std::env::current_exe().ok()?))
        .or_else(|| find_program("readiness-server", None))?;
    let words =
        [program.as_path(), "--home".as_ref(), home.path(), "--state-dir".as_ref(), state_dir];
    let words = words.iter().map(|word: &&Path| word.display().to_string());
    // After a reboot or a restore, the home may not show its kind yet.
    let kind = (home.kind() != GatewayKind::default())
        .then(|| ["--gateway".into(), home.kind().name().into()]);
    Some(
        words
            .chain(["--listen".into(), listen.to_string()])
            .chain(kind.into_iter().flatten())
            .collect(),
    )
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

fn sidecar_url<P: Product>(gateway: &Gateway<P>) -> Result<Url, ProbeError> {
    let url = match &gateway.url {
        Some(url) => url.clone(),
        None => {
            let url = default_sidecar_address()
                .and_then(|address| parse_url(&format!("http://{address}")));
            url.map_err(|cause| ProbeError::OwnFault(cause.to_string()))?
        }
    };
    Ok(base_url(&url))
}

/// A target's `url` may be the server's address or the route's.
pub(crate) fn base_url(url: &Url) -> Url {
    let path = url.path().trim_end_matches('/');
    let mut base = url.clone();
    base.set_path(path.trim_end_matches("/detailed").trim_end_matches("/health"));
    base
}

fn bearer<P: Product>(
    gateway: &Gateway<P>,
    state_dir: &Path,
) -> anyhow::Result<Option<SecretString>> {
    if let Some(configured) = &gateway.token {
        return configured.resolve().map(Some);
    }
    if let Some(token) = secret::from_env("READINESS_TOKEN")? {
        return Ok(Some(token));
    }
    let signed =
        token::signing_secret(state_dir)?.map(|secret| token::mint(&secret, "prober", TOKEN_LIFE));
    Ok(signed.transpose()?.map(Into::into))
}
