use std::time::Duration;

use axum::body::Body;
use axum::http::StatusCode;
use readiness_api::{Detail, GatewayState, OPENAPI_JSON, Platform, ProcessState};
use serde_json::Value;
use tower::ServiceExt;

use super::*;
use crate::auth::Credentials;
use crate::gateway::self_report::{SelfReport, finish};

const TOKEN: &str = "0123456789abcdef";

fn healthy() -> Report {
    let self_report = SelfReport { state: GatewayState::Running, ..SelfReport::default() };
    finish(self_report.report(None), &Report::default())
}

fn start() -> (Arc<Shared>, Routes) {
    let mut credentials = Credentials::default();
    credentials.add_token(TOKEN).unwrap();
    let shared = Shared::new(healthy(), Authenticator::new(credentials));
    (Arc::clone(&shared), Routes::new(shared))
}

async fn ask(routes: &Routes, method: &str, path: &str, token: &str) -> (u16, String) {
    let request = Request::builder().method(method).uri(path);
    let request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
    let response = routes.clone().oneshot(request.body(Body::empty()).unwrap()).await.unwrap();
    let status = response.status().as_u16();
    let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap();
    (status, String::from_utf8(body.into()).unwrap())
}

#[tokio::test]
async fn a_stale_snapshot_fails_every_probe_and_claims_nothing() {
    let (shared, routes) = start();
    shared.publisher.publish(healthy(), Instant::now() - Duration::from_secs(11));
    for path in ["/health", "/v1/health", "/readyz", "/livez"] {
        assert_eq!(ask(&routes, "GET", path, "").await.0, 503, "{path}");
    }
    let (status, body) = ask(&routes, "GET", "/health/detailed", TOKEN).await;
    let report: Report = serde_json::from_str(&body).unwrap();
    assert_eq!((status, report.process_state()), (200, ProcessState::Unknown));
    assert!(report.has(Detail::ReportStale) && !report.status.is_ok());
    assert!(
        ask(&routes, "GET", "/metrics", TOKEN).await.1.contains("\nreadiness_report_fresh 0\n")
    );

    shared.publisher.publish(healthy(), Instant::now());
    for path in ["/health", "/v1/health", "/readyz", "/livez"] {
        assert_eq!(ask(&routes, "GET", path, "").await.0, 200, "{path}");
    }
}

#[tokio::test]
async fn a_polled_route_gets_the_reply_that_the_router_would_give() {
    let (shared, routes) = start();
    let whole = async |response: Response| {
        let (mut head, body) = response.into_parts();
        // Where it is left out, the server takes it from the body.
        head.headers.remove(header::CONTENT_LENGTH);
        (head.status, head.headers, axum::body::to_bytes(body, usize::MAX).await.unwrap())
    };
    let mut compared = 0;
    for report in [healthy(), Report::default()] {
        shared.publisher.publish(report, Instant::now());
        for ((path, _), token) in endpoints().iter().flat_map(|it| [(it, TOKEN), (it, "wrong")]) {
            let request =
                Request::get(*path).header(header::AUTHORIZATION, format!("Bearer {token}"));
            let request = request.body(()).unwrap();
            if let Some(direct) = polled::answer(&shared, &request) {
                let routed = routes.route(request).await.unwrap();
                assert_eq!(whole(direct).await, whole(routed).await, "{path} {token}");
                compared += 1;
            }
        }
    }
    assert_eq!(compared, 20);
}

#[tokio::test]
async fn the_routes_methods_and_auth_are_those_of_the_spec() {
    let (_, routes) = start();
    let spec: Value = serde_json::from_str(OPENAPI_JSON).unwrap();
    assert_eq!(spec["paths"].as_object().unwrap().len(), endpoints().len());
    for (path, _) in endpoints() {
        for method in ["GET", "HEAD", "OPTIONS", "POST", "DELETE"] {
            let operation = &spec["paths"][path][method.to_lowercase()];
            let expected = match operation {
                Value::Null => (405, 405),
                _ if operation.get("security").is_some() => (401, 200),
                _ => (200, 200),
            };
            let without = ask(&routes, method, path, "").await.0;
            let with = ask(&routes, method, path, TOKEN).await.0;
            assert_eq!((without, with), expected, "{method} {path}");
        }
    }
}

#[tokio::test]
async fn no_header_of_a_request_comes_back() {
    let (_, routes) = start();
    for (path, _) in endpoints() {
        let request = Request::get(path).header(header::AUTHORIZATION, format!("Bearer {TOKEN}"));
        let response =
            routes.respond(request.header("x-mine", "1").body(()).unwrap()).await.unwrap();
        assert_eq!(response.status(), 200, "{path}");
        let has = |name| response.headers().contains_key(name);
        assert!(!has("authorization") && !has("x-mine"), "{response:?}");
    }
}

#[tokio::test]
async fn head_has_the_length_of_get_and_no_body() {
    let (_, routes) = start();
    let length = ask(&routes, "GET", "/health?from=balancer", "").await.1.len();
    let head = routes.respond(Request::head("/health").body(()).unwrap()).await.unwrap();
    assert_eq!(head.headers()[header::CONTENT_LENGTH], length.to_string());
    assert_eq!(ask(&routes, "HEAD", "/health", "").await, (200, String::new()));
}

#[tokio::test]
async fn a_wrong_method_is_told_the_right_ones() {
    let (_, routes) = start();
    for (path, allowed) in [("/health", "GET,HEAD,OPTIONS"), ("/metrics", "GET,HEAD")] {
        let response = routes.respond(Request::post(path).body(()).unwrap()).await.unwrap();
        assert_eq!(response.headers()[header::ALLOW], allowed);
    }
}

#[tokio::test]
async fn a_large_body_is_refused_first_whether_alone_or_merged() {
    let (_, routes) = start();
    let merged: Router = Router::new().merge(routes.clone());
    for (method, path, otherwise) in
        [("GET", "/health", 200), ("POST", "/metrics", 405), ("GET", "/metrics", 401)]
    {
        for (length, expected) in [(1024, otherwise), (1025, 413)] {
            let request = || {
                let request = Request::builder().method(method).uri(path);
                request.header(header::CONTENT_LENGTH, length).body(Body::empty()).unwrap()
            };
            let alone = routes.clone().oneshot(request()).await.unwrap();
            for response in [alone, merged.clone().oneshot(request()).await.unwrap()] {
                let headers = response.headers();
                assert_eq!(response.status(), expected, "{method} {path} {length}");
                assert_eq!(headers[header::CONTENT_TYPE], "application/json; charset=utf-8");
                assert_eq!(headers[header::CACHE_CONTROL], "no-store");
                assert_eq!(headers.contains_key(header::ALLOW), expected == 405);
            }
        }
    }
}

#[tokio::test]
async fn the_root_leads_to_the_page_only_when_serving_alone() {
    let (_, routes) = start();
    let merged: Router = Router::new().merge(routes.clone());
    for (path, target) in [("/", "status"), ("/status/", "../status")] {
        let request = || Request::get(path).body(Body::empty()).unwrap();
        let alone = routes.clone().oneshot(request()).await.unwrap();
        assert_eq!(alone.status(), 307);
        assert_eq!(alone.headers()[header::LOCATION], target);
        assert_eq!(merged.clone().oneshot(request()).await.unwrap().status(), 404);
    }
}

#[tokio::test]
async fn the_history_has_a_choice_of_range() {
    let (_, routes) = start();
    for (query, expected) in [
        ("", (200, r#""period_seconds":300,"#)),
        ("?other=1&range=7D", (200, r#""period_seconds":3600,"#)),
        ("?range=90d", (200, r#""period_seconds":43200,"#)),
        ("?range=1y", (400, "must be 24h, 7d, 30d or 90d")),
    ] {
        let (status, body) = ask(&routes, "GET", &format!("/health/history{query}"), TOKEN).await;
        assert!(status == expected.0 && body.contains(expected.1), "{query}: {status} {body}");
    }
}

#[tokio::test]
async fn a_panic_is_answered_with_a_fixed_phrase() {
    async fn broken() -> StatusCode {
        panic!("private")
    }
    let routes = Routes { router: Router::new().route("/metrics", get(broken)), shared: start().0 };
    let (status, body) = ask(&routes, "GET", "/metrics", "").await;
    let error = &serde_json::from_str::<Value>(&body).unwrap()["error"];
    assert_eq!((status, &error["code"]), (500, &"internal_error".into()));
    assert!(!body.contains("private"), "{body}");
}

#[tokio::test]
async fn trends_reach_the_report_and_the_metrics() {
    let (shared, routes) = start();
    let start = Instant::now();
    for step in 1..=93 {
        let mut report = healthy();
        report.readiness.checks.disk.free_bytes = Some(2_000_000 - step * 10_000);
        report.readiness.checks.background_queues.active_api_runs = Some(step);
        shared.publisher.publish(report, start + Duration::from_secs(step * 20));
    }
    let body = ask(&routes, "GET", "/health/detailed", TOKEN).await.1;
    let trends = &serde_json::from_str::<Value>(&body).unwrap()["trends"];
    assert_eq!(trends["disk"]["growth_bytes_per_hour"], 1_800_000);
    assert_eq!(trends["active_api_runs"]["direction"], "rising");
    let metrics = ask(&routes, "GET", "/metrics", TOKEN).await.1;
    assert!(metrics.contains("\nreadiness_disk_time_to_full_seconds 2140\n"), "{metrics}");
}

#[test]
fn metrics_leave_out_unknown_counts_and_escape_names() {
    let (shared, _) = start();
    let mut report = healthy();
    report.readiness.checks.background_queues.active_delegations = Some(0);
    report.platforms.insert("a\"b\\c\nd".into(), Platform::default());
    shared.publisher.publish(report, Instant::now());
    let text = metrics::render(&shared.snapshot(), 0);
    assert!(text.contains("readiness_queue_items{queue=\"active_delegations\"} 0\n"), "{text}");
    assert!(!text.contains("active_api_runs"), "{text}");
    assert!(text.contains(r#"{platform="a\"b\\c\nd"} 0"#), "{text}");
}
