//! The canary, through the real gateway.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use readiness_tests::http::{Response, Server};
use readiness_tests::real::with_hermes;
use readiness_tests::{Home, wait_for};
use rusqlite::{Connection, OpenFlags};
use serde_json::json;

use super::measured;
use crate::prober::{Printed, run};

fn completion(text: &str) -> Response {
    let choice = json!({"index": 0, "delta": {"role": "assistant", "content": text}, "finish_reason": "stop"});
    let chunk = json!({"id": "1", "object": "chat.completion.chunk", "created": 0, "model": "m", "choices": [choice]});
    Response::new(200)
        .with_header("content-type", "text/event-stream")
        .with_body(format!("data: {chunk}\n\ndata: [DONE]\n\n"))
}

fn rows(home: &Home, table: &str) -> u32 {
    let database =
        Connection::open_with_flags(home.join("state.db"), OpenFlags::SQLITE_OPEN_READ_ONLY);
    database
        .unwrap()
        .query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0))
        .unwrap()
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn a_canary_passes_only_when_the_model_answers_and_leaves_nothing_behind() {
    with_hermes(|lab| {
        let reply = Arc::new(Mutex::new(completion("OK")));
        let shared = Arc::clone(&reply);
        let model = Server::start(move |request| match request.path.as_str() {
            "/v1/chat/completions" => shared.lock().unwrap().clone(),
            _ => Response::new(404),
        });
        let turns = || model.requests().into_iter().filter(|it| it.path == "/v1/chat/completions");
        let home = lab.home();
        let config = home.read("config.yaml").replace(&lab.model.url(), &model.url("/v1"));
        home.write("config.yaml", config + "agent: {api_max_retries: 1}\n");
        home.enable_api().start_gateway();

        for _ in 0..3 {
            let began = Instant::now();
            run(lab, &["canary"], 0).says("was answered");
            measured("for a canary", began);
        }
        let contexts: Vec<_> =
            turns().map(|it| it.json()["messages"].as_array().unwrap().len()).collect();
        assert_eq!(contexts, [2; 3], "each is one request, with a system prompt and one message");
        println!("measured: {} bytes in a canary's request", turns().next().unwrap().body.len());

        let refusal =
            |status| Response::new(status).with_json(&json!({"error": {"message": "No."}}));
        for (response, words) in [
            (refusal(401), "the turn failed (HTTP 401"),
            (refusal(400), "the turn failed (HTTP 400"),
            (completion(""), "the model's answer was empty"),
        ] {
            *reply.lock().unwrap() = response;
            run(lab, &["canary"], 1).says(words);
        }
        assert_eq!((rows(home, "sessions"), rows(home, "messages")), (0, 0));
        let files = std::fs::read_dir(home.join("sessions")).unwrap();
        let names: Vec<_> =
            files.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
        assert!(!names.iter().any(|name| name.contains("api-")), "{names:?}");

        // The model answers only once the canary has been given up.
        let mut held = reply.lock().unwrap();
        *held = completion("OK");
        let ended = || home.read("logs/agent.log").matches("Turn ended").count();
        let before = ended();
        lab.write_config("[[target]]\ncanary_timeout = 2");
        run(lab, &["canary"], 1).says("there was no answer within 2 s");
        drop(held);
        wait_for("the turn to end", || ended() > before);
        lab.write_config("[[target]]");
        run(lab, &["canary"], 0);
        assert!(!home.read("logs/errors.log").contains("FOREIGN KEY"));
        assert_eq!((rows(home, "sessions"), rows(home, "messages")), (0, 0));

        *reply.lock().unwrap() = Response::hang();
        let before = turns().count();
        let waiting = lab.prober(&["canary"]).start();
        wait_for("the model to be asked", || turns().count() > before);
        waiting.kill();
        lab.write_config("[[target]]\ncanary_timeout = 2");
        for _ in 0..2 {
            run(lab, &["canary"], 1).says("there was no answer within 2 s");
        }
        run(lab, &["canary"], 1).says("the last few are still waiting for the model");
        assert_eq!(rows(home, "sessions"), 3);
    });
}
