//! The gateway's optional HTTP API. Its checks always pass: only the state and the counts are live.

use std::io;
use std::net::Ipv4Addr;

use readiness_tests::http::{Request, Response, Server};
use readiness_tests::{Fault, script};
use serde_json::{Value, json};

use crate::home::{Home, STATE};

/// Listens if the home has a usable key. An error means that the port is taken.
pub(crate) fn start(home: &Home) -> io::Result<Option<Server>> {
    let Some(key) = home.setting("API_SERVER_KEY").filter(|key| key.len() >= 16) else {
        return Ok(None);
    };
    let port = home.setting("API_SERVER_PORT").and_then(|port| port.parse().ok()).unwrap_or(8642);
    let home = home.clone();
    Server::start_on((Ipv4Addr::LOCALHOST, port).into(), move |request| {
        answer(&home, &key, request)
    })
    .map(Some)
}

fn answer(home: &Home, key: &str, request: &Request) -> Response {
    home.record(script::REQUESTS, request);
    if home.has(&Fault::ApiHangs) {
        return Response::hang();
    }
    let bearer = request.header("authorization").and_then(|value| value.strip_prefix("Bearer "));
    match request.path.as_str() {
        "/health" | "/v1/health" | "/health/detailed" if request.method != "GET" => {
            Response::new(405).with_header("allow", "GET")
        }
        "/health" | "/v1/health" => Response::new(200)
            .with_json(&json!({"status": "ok", "platform": "hermes-agent", "version": "0.19.0"})),
        "/health/detailed" if bearer.map(str::trim) == Some(key) => {
            Response::new(200).with_json(&detailed(home))
        }
        "/health/detailed" => {
            home.warn("gateway.platforms.api_server", "API server rejected invalid API key");
            let error = json!({"message": "Invalid API key", "type": "invalid_request_error", "code": "invalid_api_key"});
            Response::new(401).with_json(&json!({"error": error}))
        }
        _ => Response::new(404),
    }
}

fn detailed(home: &Home) -> Value {
    let state = home.json(STATE);
    let platforms = state["platforms"].as_object().cloned().unwrap_or_default();
    let connected = platforms.values().filter(|platform| platform["state"] == "connected").count();
    let running = state["gateway_state"] == "running";
    let status = if running || state["gateway_state"] == "draining" { "ok" } else { "degraded" };
    let agents = state["active_agents"].as_u64().unwrap_or(0);
    json!({
        "status": status,
        "readiness": {"status": status, "checks": {
            "state_db": {"status": "ok"},
            "config": {"status": "ok"},
            "model": {"status": "ok"},
            "disk": {"status": "ok", "used_percent": 10.0, "free_bytes": 90_000_000_000_u64},
            "gateway": {
                "status": status, "state": state["gateway_state"], "connected_platforms": connected, "platforms": platforms.len(),
            },
            "background_queues": {
                "status": "ok", "active_api_runs": agents, "process_completions": 0, "active_delegations": 0,
            },
        }},
        "platform": "hermes-agent",
        "version": "0.19.0",
        "gateway_state": state["gateway_state"],
        "platforms": platforms,
        "active_agents": agents,
        "gateway_busy": running && agents > 0,
        "gateway_drainable": running,
        "exit_reason": state["exit_reason"],
        "updated_at": state["updated_at"],
        "pid": std::process::id(),
    })
}
