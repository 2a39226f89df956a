//! The library, as a gateway uses it.
#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking too")]

use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::Request;
use readiness_server::{Builder, Detail, GatewayState, Handle, PlatformState, RunState, Subsystem};
use serde_json::Value;
use tower::{Service, ServiceExt};

#[expect(dead_code, reason = "its `main` is not called here")]
#[path = "../examples/embedded.rs"]
mod example;

const TOKEN: &str = "0123456789abcdef";

fn start() -> (Router, Handle) {
    let (routes, gateway) = Builder::new().token(TOKEN).unwrap().start("my-gateway", "1.4.0");
    (Router::new().fallback(async || "\"the app's own\"").merge(routes), gateway)
}

async fn get(app: &Router, path: &str) -> (u16, Value) {
    let request = Request::get(path).header("authorization", format!("Bearer {TOKEN}"));
    let response = app.clone().oneshot(request.body(Body::empty()).unwrap()).await.unwrap();
    let status = response.status().as_u16();
    let body = to_bytes(response.into_body(), usize::MAX).await.unwrap();
    (status, serde_json::from_slice(&body).unwrap())
}

async fn probes(app: &Router) -> (u16, u16) {
    (get(app, "/health").await.0, get(app, "/readyz").await.0)
}

async fn checks(app: &Router) -> Value {
    get(app, "/health/detailed").await.1["readiness"]["checks"].take()
}

#[tokio::test]
async fn the_probes_follow_what_the_gateway_says_at_once() {
    let (app, gateway) = start();
    assert_eq!(probes(&app).await, (200, 503));
    gateway.set_state(GatewayState::Running);
    assert_eq!(probes(&app).await, (200, 200));
    assert_eq!(get(&app, "/health/detailed").await.1["status"], "ok");

    gateway.set_platform("slack", PlatformState::Retrying);
    assert_eq!(probes(&app).await, (200, 503));
    gateway.set_platform("irc", PlatformState::Connected);
    assert_eq!(probes(&app).await, (200, 200));
    assert_eq!(checks(&app).await["platforms"]["detail"], "platform not connected");
    gateway.set_platform("slack", PlatformState::Disabled);
    assert_eq!(checks(&app).await["platforms"]["status"], "ok");

    assert_eq!(checks(&app).await["state_db"]["detail"], "not reported");
    gateway.set_fault(Subsystem::StateDb, Some(Detail::DbCorrupt));
    assert_eq!(probes(&app).await, (200, 503));
    gateway.set_fault(Subsystem::StateDb, None);
    assert_eq!(probes(&app).await, (200, 200));

    for (subsystem, name, detail) in [
        (Subsystem::Turns, "turns", Detail::TurnStuck),
        (Subsystem::Deliveries, "deliveries", Detail::RepliesFailing),
        (Subsystem::Jobs, "jobs", Detail::JobFailed),
        (Subsystem::Resources, "resources", Detail::MemoryNearLimit),
    ] {
        assert!(checks(&app).await[name].is_null());
        gateway.set_fault(subsystem, Some(detail));
        assert_eq!(checks(&app).await[name]["detail"], detail.as_str());
        assert_eq!(probes(&app).await, (200, 200));
    }

    gateway.set_state(GatewayState::Draining);
    assert_eq!(probes(&app).await, (200, 503));
    gateway.set_state(GatewayState::Stopped);
    assert_eq!(probes(&app).await, (503, 503));
}

#[tokio::test]
async fn a_finished_run_is_not_active_while_its_output_waits() {
    let (app, gateway) = start();
    let active = async |count: u64| {
        while checks(&app).await["background_queues"]["active_api_runs"] != count {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let story = async {
        let mut runs = [(); 3].map(|()| gateway.track_run());
        runs[0].set_state(RunState::Running);
        active(3).await;
        runs[0].set_state(RunState::Finished);
        runs[0].set_state(RunState::Finished);
        active(2).await;
        drop(runs);
        active(0).await;
    };
    tokio::time::timeout(Duration::from_secs(120), story).await.unwrap();
}

#[tokio::test]
async fn since_moves_only_for_the_check_that_changed() {
    let (app, gateway) = start();
    let before = checks(&app).await;
    gateway.set_fault(Subsystem::Model, Some(Detail::NoModel));
    let after = checks(&app).await;
    assert!(before["config"]["since"].is_string());
    assert_eq!(after["config"]["since"], before["config"]["since"]);
    assert_ne!(after["model"]["since"], before["model"]["since"]);
}

#[tokio::test]
async fn the_app_keeps_its_fallback_and_may_nest_the_routes() {
    let (app, _gateway) = start();
    assert_eq!(get(&app, "/elsewhere").await.1, "the app's own");
    let (routes, _gateway) = Builder::new().start("my-gateway", "1.4.0");
    let nested = Router::new().nest_service("/ops", routes);
    assert_eq!(get(&nested, "/ops/health").await.1["platform"], "my-gateway");
    assert_eq!(get(&nested, "/ops/health/detailed").await.0, 401);
}

#[tokio::test]
async fn the_routes_take_any_body_and_may_cross_threads() {
    fn shareable<T: Clone + Send + Sync + Unpin>(routes: T) -> T {
        routes
    }
    let (routes, _gateway) = Builder::new().start("my-gateway", "1.4.0");
    // An `Rc` is not an HTTP body, and cannot leave this thread.
    let request = Request::get("/elsewhere").body(std::rc::Rc::new(())).unwrap();
    let response = tokio::spawn(shareable(routes).call(request)).await.unwrap().unwrap();
    assert_eq!(response.status(), 404);
}

#[tokio::test]
async fn the_example_serves_its_own_route_beside_ours() {
    let app = example::app(TOKEN).unwrap();
    let run = Request::post("/runs").body(Body::from("hi")).unwrap();
    let output = app.clone().oneshot(run).await.unwrap().into_body();
    assert_eq!(to_bytes(output, 16).await.unwrap(), "HI");
    assert_eq!(probes(&app).await, (200, 200));
    assert_eq!(checks(&app).await["gateway"]["connected_platforms"], 1);
}

#[cfg(feature = "hermes")]
#[tokio::test]
async fn hermes_routes_probe_a_home() {
    let home = tempfile::tempdir().unwrap();
    let app = Router::new().merge(Builder::new().token(TOKEN).unwrap().start_hermes(home.path()));
    std::fs::write(home.path().join("config.yaml"), "- a list\n").unwrap();
    let noticed = async {
        while checks(&app).await["config"]["detail"] != "top level is not a mapping" {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), noticed).await.unwrap();
    assert_eq!(probes(&app).await, (503, 503));
}

#[cfg(feature = "jwt")]
#[tokio::test]
async fn a_jwt_for_the_chosen_audience_is_admitted() {
    use jsonwebtoken::{EncodingKey, Header};

    let secret = [7; 32];
    let builder = Builder::new().jwt_secret(&secret).unwrap().jwt_audience("ops");
    let (routes, _gateway) = builder.start("my-gateway", "1.4.0");
    for (audience, expected) in [("ops", 200), ("other", 401)] {
        let claims = serde_json::json!({"aud": audience, "exp": u32::MAX});
        let key = EncodingKey::from_secret(&secret).unwrap();
        let token = jsonwebtoken::encode(&Header::default(), &claims, &key).unwrap();
        let request = Request::get("/metrics").header("authorization", format!("Bearer {token}"));
        let response = routes.clone().oneshot(request.body(Body::empty()).unwrap()).await.unwrap();
        assert_eq!(response.status(), expected);
    }
}

#[tokio::test]
async fn a_count_is_null_until_it_is_set() {
    let (app, gateway) = start();
    let counts = async || {
        let queues = &checks(&app).await["background_queues"];
        ["process_completions", "active_delegations"].map(|name| queues[name].as_u64())
    };
    assert_eq!(counts().await, [None, None]);
    gateway.set_process_completions(2);
    gateway.set_active_delegations(3);
    gateway.set_state(GatewayState::Running);
    assert_eq!(counts().await, [Some(2), Some(3)]);
}

#[cfg(feature = "jwt")]
#[tokio::test]
async fn a_jwt_is_admitted_by_its_public_key() {
    let keys = r#"{"keys": [{"kty": "OKP", "crv": "Ed25519", "x": "f1gq-2U_YIH5ky6y2oy-UPx9vODLNwGVzHS6aveaxk4"}]}"#;
    // It expires in 2100.
    let bearer = "Bearer eyJhbGciOiJFZERTQSJ9.eyJhdWQiOiJyZWFkaW5lc3MiLCJleHAiOjQxMDI0NDQ4MDB9.\
                  0DPqtdpa6Ufz2XDVkn0H52hsJCeNg_FflhrrL_YNBDSD58qOwy7l6ruTgjXt-93ly7fkBVFZ0w2mbwy9ImrxBg";
    let with = |keys: &str| Builder::new().jwt_public_keys(keys).unwrap();
    for (builder, status) in
        [(with(keys), 200), (with(&format!("\u{feff}{keys}")), 200), (Builder::new(), 401)]
    {
        let (routes, _gateway) = builder.start("my-gateway", "1.4.0");
        let request = Request::get("/health/detailed").header("authorization", bearer);
        assert_eq!(routes.oneshot(request.body(()).unwrap()).await.unwrap().status(), status);
    }
}
