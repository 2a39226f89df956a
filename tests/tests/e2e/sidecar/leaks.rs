//! A marker is planted in everything that the sidecar reads, and looked for in all that it says.

use readiness_tests::http::Request;
use readiness_tests::{Fault, Sandbox, Sidecar, http};
use serde_json::{Value, json};

const MARKER: &str = "zq7marker";

/// Every route in the spec and one that is not, by each method, with and without a good token.
fn assert_no_leak(sidecar: &Sidecar) {
    let spec = http::get(&sidecar.url("/openapi.json")).json();
    let mut paths: Vec<_> = spec["paths"].as_object().unwrap().keys().cloned().collect();
    assert!(paths.len() >= 9);
    paths.push(format!("/{MARKER}"));
    for path in paths {
        for method in ["GET", "OPTIONS", "POST"] {
            for bearer in [sidecar.token(), MARKER] {
                let url = sidecar.url(&format!("{path}?{MARKER}"));
                let request =
                    Request::new(method, &url).bearer(bearer).with_header("origin", MARKER);
                let reply = format!("{:?}", request.send()).to_lowercase();
                assert!(!reply.contains(MARKER), "{method} {path}: {reply}");
            }
        }
    }
}

fn check<'a>(report: &'a Value, name: &str) -> &'a Value {
    &report["readiness"]["checks"][name]
}

#[test]
fn no_reply_holds_a_value_secret_path_log_line_or_error_message() {
    let sandbox = Sandbox::new();
    let home = sandbox.add_home(&format!("{MARKER}-home"));
    let secret = format!("{MARKER}-secret-0123456789abcdef0123456789");
    home.enable_api().append(".env", &format!("API_SERVER_KEY={secret}\nBOT_TOKEN={MARKER}\n"));
    let model = format!("default: {MARKER}, provider: {MARKER}, api_key: {MARKER}");
    home.write("config.yaml", format!("model: {{{model}}}\n{MARKER}: {MARKER}\n"));
    home.set_faults(&[Fault::PlatformRetrying("slack".into())]);
    let gateway = home.start_gateway();
    let sidecar = home.start_sidecar_with(|serve| serve.env("READINESS_TOKEN", &secret));
    sidecar.wait_for_report("the API's answer", |report| report["version"].is_string());
    assert_no_leak(&sidecar);

    let mut state = home.state();
    let failed = json!({
        "state": MARKER, "error_code": MARKER, "error_message": MARKER, MARKER: MARKER,
        "updated_at": state["platforms"]["slack"]["updated_at"],
    });
    state["platforms"]["slack"] = failed.clone();
    state["platforms"][format!("/srv/{MARKER} is down")] = failed;
    for key in
        ["exit_reason", "gateway_state", "updated_at", "active_agents", "session_store", MARKER]
    {
        state[key] = json!(MARKER);
    }
    state["argv"].as_array_mut().unwrap().insert(0, json!(MARKER));
    home.write("gateway_state.json", state.to_string());
    home.write("config.yaml", format!("{MARKER}: [{MARKER}\n"));
    home.write("state.db", MARKER.repeat(1000));
    home.write("cron/ticker_heartbeat", MARKER);
    home.append("gateway-starts.log", MARKER);
    home.log(&format!("ERROR {MARKER}: Error code: 401 - invalid api key {MARKER}"));
    home.log(&format!("WARNING run_agent: Session DB append_message failed: {MARKER}"));
    sidecar.wait_for_report("every fault", |report| {
        ["config", "state_db"].iter().all(|name| check(report, name)["status"] == "degraded")
            && check(report, "error_log")["errors"].as_u64() > Some(0)
            && report["platforms"]["slack"]["state"] == "unknown"
    });
    assert_no_leak(&sidecar);

    gateway.kill();
    sidecar.wait_for_status("/health", 503);
    assert_no_leak(&sidecar);
    assert!(!sidecar.stderr().contains(&secret), "{}", sidecar.stderr());
}
