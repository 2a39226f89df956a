//! The canary, against a gateway's API that each test scripts.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use readiness_tests::http::{Request, Response, Server};
use readiness_tests::{API_KEY, Sandbox, Signal, wait_for};
use serde_json::{Value, json};

use super::{Printed, check, configure, run, watched};

const TURNS: &str = "/v1/chat/completions";
const SESSION: &str = "/api/sessions/api-1";

/// A remote gateway.
struct Gateway {
    server: Server,
    turn: Arc<Mutex<Response>>,
    is_failing: Arc<AtomicBool>,
    stored: Arc<Mutex<Value>>,
}

impl Gateway {
    fn start(sandbox: &Sandbox, thresholds: &str, settings: &str) -> Gateway {
        sandbox.home().enable_api().start_gateway();
        let report =
            Request::get(&sandbox.home().api_url("/health/detailed")).bearer(API_KEY).send();
        let turn = Arc::new(Mutex::new(stream("OK", "stop")));
        let (is_failing, stored) = <(Arc<AtomicBool>, Arc<Mutex<Value>>)>::default();
        let shared = (turn.clone(), is_failing.clone(), stored.clone());
        let server = Server::start(move |request| match request.path.as_str() {
            _ if shared.1.load(Ordering::SeqCst) => Response::new(500),
            "/health/detailed" => Response::new(200).with_json(&report.json()),
            TURNS => shared.0.lock().unwrap().clone(),
            _ => Response::new(200).with_json(&json!({"data": [*shared.2.lock().unwrap()]})),
        });
        let target = format!("[[target]]\nurl = '{}'\ntoken = '{API_KEY}'", server.url(""));
        configure(sandbox, thresholds, &format!("{target}\n{settings}"));
        Gateway { server, turn, is_failing, stored }
    }

    fn answers(&self, response: Response) {
        *self.turn.lock().unwrap() = response;
    }

    fn count(&self, method: &str, path: &str) -> usize {
        self.server.requests().iter().filter(|it| it.method == method && it.path == path).count()
    }
}

fn stream(text: &str, finish_reason: &str) -> Response {
    let said = json!({"choices": [{"delta": {"content": text}}]});
    let end =
        json!({"choices": [{"finish_reason": finish_reason}], "error": {"message": "HTTP 503"}});
    Response::new(200)
        .with_header("x-hermes-session-id", "api-1")
        .with_body(format!("data: {said}\n\ndata: {end}\n\ndata: [DONE]\n\n"))
}

#[test]
fn only_a_real_answer_passes_and_its_session_is_deleted() {
    let sandbox = Sandbox::new();
    let gateway = Gateway::start(&sandbox, "", "");
    let refusal = |status, code| {
        Response::new(status).with_json(&json!({"error": {"code": code, "message": API_KEY}}))
    };
    for (response, code, words) in [
        (stream("OK", "stop"), 0, "hermes: its canary was answered in"),
        (stream("", "stop"), 1, "the model's answer was empty"),
        (stream("Sorry.", "error"), 1, "the turn failed (HTTP 503)"),
        (Response::new(200).with_body("<html>"), 1, "the answer was cut short"),
        (Response::new(200).with_body("x".repeat(2 << 20)), 1, "the reply is larger than"),
        (refusal(502, "agent_incomplete"), 1, "HTTP 502 ([redacted])"),
        (refusal(503, "gateway_draining"), 2, "it takes no turns, since it is draining"),
        (refusal(401, "invalid_api_key"), 3, "the gateway refuses the key"),
    ] {
        gateway.answers(response);
        run(&sandbox, &["canary"], code).says(words);
    }
    assert_eq!(gateway.count("DELETE", SESSION), 3);

    // A provider that cannot stream leaves its answer only in the session.
    gateway.answers(stream("", "stop"));
    *gateway.stored.lock().unwrap() =
        json!({"role": "assistant", "content": "OK", "finish_reason": "stop"});
    assert_eq!(run(&sandbox, &["canary", "--json"], 0).json()["targets"][0]["verdict"], "well");

    let sent = gateway.count("POST", TURNS);
    check(&sandbox, 0).is_silent();
    assert_eq!(gateway.count("POST", TURNS), sent, "no run sends one unless `canary_every` is set");
}

#[test]
fn no_session_is_used_twice_and_none_is_added_to_three_that_still_run() {
    let sandbox = Sandbox::new();
    sandbox.home().enable_api().start_gateway();
    let report = Request::get(&sandbox.home().api_url("/health/detailed")).bearer(API_KEY).send();
    let is_running = Arc::new(AtomicBool::new(true));
    let refuses = is_running.clone();
    let ids =
        ["api-readiness-canary-1", "api-readiness-canary-2", "api-readiness-canary-3", "api-9"];
    let server = Server::start(move |request| match request.path.as_str() {
        "/health/detailed" => Response::new(200).with_json(&report.json()),
        TURNS => stream("OK", "stop"),
        _ if request.method == "DELETE" && refuses.load(Ordering::SeqCst) => {
            Response::new(409).with_json(&json!({"error": {"code": "session_active_turn"}}))
        }
        _ => Response::new(200).with_json(&json!({"data": ids.map(|id| json!({"id": id}))})),
    });
    configure(
        &sandbox,
        "",
        &format!("[[target]]\nurl = '{}'\ntoken = '{API_KEY}'", server.url("")),
    );
    run(&sandbox, &["canary"], 1).says("the last few are still waiting for the model");

    is_running.store(false, Ordering::SeqCst);
    run(&sandbox, &["canary"], 0);
    run(&sandbox, &["canary"], 0);
    let requests = server.requests();
    let turns = requests.iter().filter(|it| it.path == TURNS);
    let sessions: Vec<_> = turns.map(|it| it.header("x-hermes-session-id").unwrap()).collect();
    assert!(sessions.len() == 2 && sessions[0] != sessions[1], "{sessions:?}");
    assert!(!requests.iter().any(|it| it.path.contains("api-9")), "that is someone else's");
}

#[test]
fn a_failure_is_paged_lasts_until_a_canary_passes_and_restarts_nothing() {
    let sandbox = Sandbox::new();
    let settings = "canary_every = '1d'\nrestart_command = ['touch', 'restarted']";
    let gateway = Gateway::start(&sandbox, "degraded_restart_after_seconds = 0.001", settings);
    gateway.answers(stream("", "error"));
    run(&sandbox, &["status"], 0);
    run(&sandbox, &["--dry-run"], 0);
    assert_eq!(gateway.count("POST", TURNS), 0);

    check(&sandbox, 1)
        .says("needs attention: its canary failed")
        .says("check the model's provider");
    gateway.answers(stream("OK", "stop"));
    for arguments in [&["check"], &["check"], &["status"]] {
        run(&sandbox, arguments, 1).says("its canary failed");
    }
    assert_eq!(gateway.count("POST", TURNS), 1);
    assert!(!sandbox.path("restarted").exists());

    run(&sandbox, &["canary"], 0);
    check(&sandbox, 0).says("no longer has this trouble: its canary failed");
    assert_eq!(gateway.count("POST", TURNS), 2);
}

#[test]
fn one_that_gets_no_answer_fails_and_the_next_is_sent_when_due() {
    let sandbox = Sandbox::new();
    let gateway = Gateway::start(&sandbox, "", "canary_every = 0.001\ncanary_timeout = 1");
    gateway.answers(Response::hang());
    check(&sandbox, 1).says("there was no answer within 1 s");
    gateway.answers(stream("OK", "stop"));
    wait_for("the all-clear", || sandbox.prober(&[]).run().stdout.contains("no longer"));
}

#[test]
fn one_that_waits_holds_up_no_recovery_and_is_not_sent_twice() {
    for driver in ["check", "daemon"] {
        let sandbox = Sandbox::new();
        let thresholds =
            "hung_after_seconds = 0\ncheck_interval_seconds = 1\nmissed_checks_before_action = 1";
        let settings =
            "canary_every = 0.001\ncanary_timeout = '1h'\nrestart_command = ['touch', 'restarted']";
        let gateway = Gateway::start(&sandbox, thresholds, settings);
        gateway.answers(Response::hang());
        let waiting = sandbox.prober(&[driver]).start();
        wait_for("the canary", || gateway.count("POST", TURNS) == 1);
        check(&sandbox, 0).is_silent();

        gateway.is_failing.store(true, Ordering::SeqCst);
        let _next_run = (driver == "check").then(|| sandbox.prober(&[]).start());
        wait_for("the restart", || sandbox.path("restarted").exists());
        assert!(waiting.is_alive());
        assert_eq!(gateway.count("POST", TURNS), 1);
        waiting.end_with(Signal::KILL);
    }
}

#[test]
fn a_gateway_with_no_api_is_named_and_its_key_goes_to_no_other_listener() {
    let sandbox = watched("", "");
    run(&sandbox, &["canary"], 3).says("the gateway has no API").says("Put an API_SERVER_KEY");
    configure(&sandbox, "", "[[target]]\ncanary_every = '1h'");
    run(&sandbox, &["doctor", "--here"], 1).says("FAIL  hermes canary: the gateway has no API");
    check(&sandbox, 1).says("needs attention: its canary cannot be sent");

    let stranger = Server::start(|_| stream("OK", "stop"));
    let port = stranger.address().port();
    sandbox.home().append(".env", &format!("API_SERVER_KEY={API_KEY}\nAPI_SERVER_PORT={port}\n"));
    run(&sandbox, &["canary"], 3).says("does not listen where its settings say");
    // Now it has an API, and its settings are then changed under it.
    sandbox.home().enable_api();
    sandbox.prober(&["restart"]).run();
    run(&sandbox, &["canary"], 3).says("its address takes no turns (HTTP 404)");
    sandbox.home().append(".env", &format!("API_SERVER_PORT={port}\n"));
    run(&sandbox, &["canary"], 3).says("does not listen where its settings say");
    assert!(stranger.requests().is_empty());

    super::kill_gateway(sandbox.home());
    run(&sandbox, &["canary"], 2).says("it takes no turns, since it is dead");
}
