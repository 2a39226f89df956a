//! What each route answers, and what serving logs.

use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use readiness_tests::{Sandbox, Sidecar, Signal, http, wait_for};
use serde_json::{Value, json};

use super::{connect, exchange, read_until_closed};

fn probes(sidecar: &Sidecar) -> [u16; 4] {
    ["/health", "/v1/health", "/readyz", "/livez"].map(|path| http::get(&sidecar.url(path)).status)
}

#[test]
fn with_no_hermes_it_says_so_and_answers_503() {
    let sandbox = Sandbox::new();
    let nowhere = sandbox.path("no-such-home");
    let sidecar = sandbox.home().start_sidecar_with(|serve| serve.arg("--home").arg(&nowhere));
    sidecar.wait_for_report("the verdict", |report| {
        report["readiness"]["checks"]["process"]["detail"] == "no gateway found"
    });
    assert_eq!(probes(&sidecar), [503, 503, 503, 200]);
    assert!(sidecar.stderr().contains("no gateway found"), "{}", sidecar.stderr());
    assert!(!nowhere.exists());
}

#[test]
fn the_probes_and_the_history_follow_a_gateway_that_dies() {
    let sandbox = Sandbox::new();
    let gateway = sandbox.home().enable_api().start_gateway();
    let sidecar = sandbox.home().start_sidecar();
    sidecar.wait_for_report("the version", |report| report["version"] == "0.19.0");
    sidecar.wait_for_status("/readyz", 200);
    assert_eq!(probes(&sidecar), [200; 4]);
    let health = http::get(&sidecar.url("/health"));
    assert_eq!(
        health.json(),
        json!({"status": "ok", "platform": "hermes-agent", "version": "0.19.0"})
    );
    assert_eq!(health.header("cache-control"), Some("no-store"));

    gateway.kill();
    sidecar.wait_for_status("/health", 503);
    assert_eq!(probes(&sidecar), [503, 503, 503, 200]);
    assert_eq!(http::get(&sidecar.url("/health")).json()["status"], "down");
    assert!(sidecar.get("/metrics").body.contains("\nreadiness_process_state{state=\"dead\"} 1\n"));

    sandbox.home().start_gateway();
    sidecar.wait_for_status("/readyz", 200);
    let history = sidecar.get("/health/history").json();
    let mut periods = history["periods"].as_array().unwrap().iter();
    assert!(periods.any(|period| period["degraded"]["process"].is_string()), "{history}");
}

#[test]
fn load_balancers_get_the_same_answer_however_they_ask() {
    let sandbox = Sandbox::new();
    let sidecar = sandbox.home().start_sidecar();
    for (path, status) in [("/livez", " 200 "), ("/readyz", " 503 "), ("/health?from=lb", " 503 ")]
    {
        for method in ["GET", "HEAD", "OPTIONS"] {
            for rest in ["HTTP/1.0", "HTTP/1.1\r\nConnection: close", "HTTP/1.0\r\nHost: x"] {
                let answer = exchange(&sidecar, &format!("{method} {path} {rest}\r\n\r\n"));
                let (head, body) = answer.split_once("\r\n\r\n").unwrap();
                assert!(head.lines().next().unwrap().contains(status), "{method} {path}: {answer}");
                assert_eq!(body.is_empty(), method == "HEAD", "{answer}");
            }
        }
    }
    // As `printf … | nc` does.
    let mut stream = connect(&sidecar);
    stream.write_all(b"GET /livez HTTP/1.1\r\n\r\n").unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    assert!(read_until_closed(&stream).starts_with("HTTP/1.1 200 "));
}

#[test]
fn a_wrong_route_or_method_gets_a_json_error() {
    let sandbox = Sandbox::new();
    let sidecar = sandbox.home().start_sidecar();
    let lost = http::get(&sidecar.url("/health/"));
    assert_eq!((lost.status, &lost.json()["error"]["code"]), (404, &json!("not_found")));
    let post = http::Request::post(&sidecar.url("/health"), &json!({})).send();
    assert_eq!((post.status, &post.json()["error"]["code"]), (405, &json!("method_not_allowed")));
    assert!(post.header("allow").unwrap().contains("GET"));
}

#[test]
fn the_json_log_has_a_line_for_a_change_and_none_for_a_request() {
    let sandbox = Sandbox::new();
    sandbox.home().start_gateway();
    let sidecar = sandbox.home().start_sidecar_with(|serve| {
        serve.args(&["--listen", "127.0.0.1:0", "--log-format", "json", "--log-level", "debug"])
    });
    for _ in 0..200 {
        sidecar.report();
    }
    sandbox.home().write("config.yaml", "- a list\n");
    wait_for("the change to be logged", || sidecar.stderr().contains("top level is not a mapping"));
    let log = sidecar.end_with(Signal::TERM).expect_code(0);
    assert!(log.stdout.is_empty() && log.stderr.lines().count() < 40, "{log:?}");
    for line in log.stderr.lines() {
        assert!(serde_json::from_str::<Value>(line).unwrap()["message"].is_string(), "{line}");
    }
}

#[test]
fn it_stops_cleanly_with_a_client_connected() {
    for signal in [Signal::TERM, Signal::INT] {
        let sandbox = Sandbox::new();
        let sidecar =
            sandbox.home().start_sidecar_with(|serve| serve.args(&["--idle-timeout", "1h"]));
        let _client = connect(&sidecar);
        assert!(sidecar.end_with(signal).expect_code(0).stderr.contains("stopping"));
    }
}

#[test]
fn systemd_hears_that_it_is_ready_and_then_that_it_works() {
    let sandbox = Sandbox::new();
    let systemd = UnixDatagram::bind(sandbox.path("notify")).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(180))).unwrap();
    let script = "WATCHDOG_PID=$$ WATCHDOG_USEC=300000 exec \"$0\"";
    let serve = sandbox.command("/bin/sh").args(&["-c", script]);
    let serve = serve.arg(readiness_tests::binary("readiness-server"));
    serve.env("NOTIFY_SOCKET", sandbox.path("notify")).start();
    for expected in ["READY=1\n", "WATCHDOG=1\n", "WATCHDOG=1\n"] {
        let mut message = [0; 64];
        let length = systemd.recv(&mut message).unwrap();
        assert_eq!(&message[..length], expected.as_bytes());
    }
}
