//! Ports and MCP servers.

use std::io::ErrorKind::{ConnectionRefused, HostUnreachable, TimedOut};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Method, Response};
use serde_json::{Value, json};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use super::check::{CheckOutcome, Failed};
use crate::sys::http::{Http, ProbeError};
use crate::target::Endpoint;

const SESSION_HEADER: &str = "mcp-session-id";
const EVENT_STREAM: &str = "text/event-stream";
const MAX_REPLY_BYTES: usize = 256 << 10;

/// A name may stand for an IPv4 and an IPv6 address. A listener at either will do.
pub(super) async fn port(host: &str, port: u16, limit: Duration) -> CheckOutcome {
    let bare = host.trim_matches(['[', ']']);
    let addresses = timeout(limit, lookup_host((bare, port))).await.ok().and_then(Result::ok);
    let (mut is_closed, mut own_fault) = (false, None);
    for address in addresses.with_context(|| format!("{host} has no address"))? {
        match timeout(limit, TcpStream::connect(address)).await {
            Ok(Ok(_)) => return Ok(None),
            Ok(Err(error))
                if !matches!(error.kind(), ConnectionRefused | HostUnreachable | TimedOut) =>
            {
                own_fault = Some(error);
            }
            _ => is_closed = true,
        }
    }
    if let Some(error) = own_fault.filter(|_| !is_closed) {
        return Err(error.into());
    }
    let summary = format!("nothing listens on port {port} of {host}");
    Ok(Some(Failed::new(summary, "Start what should listen there.")))
}

pub(super) async fn mcp(http: &Http, endpoint: &Endpoint) -> CheckOutcome {
    match greet(http, endpoint).await {
        Ok(()) => Ok(None),
        Err(ProbeError::OwnFault(cause)) => bail!(cause),
        Err(error) => {
            let server = endpoint.url.origin().ascii_serialization();
            let summary = format!("the MCP server at {server} does not answer: {error}");
            Ok(Some(Failed::new(summary, "Restart it, or mend the check's `url`.")))
        }
    }
}

/// Opens a session as a client would, and closes it again.
async fn greet(http: &Http, endpoint: &Endpoint) -> Result<(), ProbeError> {
    let client = json!({"name": "prober", "version": env!("CARGO_PKG_VERSION")});
    let params = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    let greeting = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params});
    let request = endpoint.request(http, Method::POST)?.json(&greeting);
    let request = request.header(ACCEPT, format!("application/json, {EVENT_STREAM}"));
    let reply = request.send().await?;
    let (status, session) = (reply.status(), reply.headers().get(SESSION_HEADER).cloned());
    if status.is_redirection() {
        let cause = format!("it redirects (HTTP {}): set `url` to where it leads", status.as_u16());
        return Err(ProbeError::OwnFault(cause));
    }
    if matches!(status.as_u16(), 400 | 404 | 405) {
        // The older transport begins with a stream of events.
        let request = endpoint.request(http, Method::GET)?.header(ACCEPT, EVENT_STREAM);
        let reply = request.send().await?;
        let kind = reply.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        if reply.status().is_success() && kind.is_some_and(|kind| kind.starts_with(EVENT_STREAM)) {
            return Ok(());
        }
    }
    if !status.is_success() {
        let failure = ProbeError::NoAnswer(format!("HTTP {}", status.as_u16()));
        return Err(ProbeError::refusal(status, endpoint.token.is_some()).unwrap_or(failure));
    }
    let result = await_result(reply).await;
    if let Some(session) = session {
        // A server need not let its clients close sessions.
        let _ =
            endpoint.request(http, Method::DELETE)?.header(SESSION_HEADER, session).send().await;
    }
    result
}

/// The result comes as JSON, or as an event on a stream that may stay open.
async fn await_result(mut reply: Response) -> Result<(), ProbeError> {
    let is_result = |text: &str| {
        serde_json::from_str(text).is_ok_and(|message: Value| message["result"].is_object())
    };
    let mut body = Vec::new();
    while body.len() < MAX_REPLY_BYTES
        && let Some(chunk) = reply.chunk().await?
    {
        body.extend_from_slice(&chunk);
        let text = String::from_utf8_lossy(&body);
        if is_result(&text) || text.lines().filter_map(|it| it.strip_prefix("data:")).any(is_result)
        {
            return Ok(());
        }
    }
    Err(ProbeError::NoAnswer("its reply is no result for `initialize`".into()))
}
