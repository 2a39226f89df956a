//! A stand-in for an OpenAI-compatible model provider.

use std::sync::{Arc, Condvar, Mutex};

use serde_json::{Value, json};

use crate::http::{Request, Response, Server};
use crate::wait_for;

/// What the [`Model`] does with a completion.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Answers at once.
    #[default]
    Answer,
    /// Keeps it waiting until the mode changes, which holds a run in flight.
    Hold,
    /// Has the agent delegate a task, and then turns to [`Mode::Hold`], which keeps that in flight.
    Delegate,
    /// Calls this tool with these arguments, so many times in a row in each turn, and then answers. `{n}` in
    /// them stands for the number of the call, since Hermes ends a turn that repeats itself.
    Tool(&'static str, &'static str, usize),
    /// Answers with no content.
    Empty,
    /// Fails it with this status, such as 401 for a bad key or 402 for an empty account.
    Reject(u16),
    /// Fails it with 400 if its conversation has these words anywhere, and else answers.
    RejectWords(&'static str),
}

/// The provider that every home in a [`Lab`](super::Lab) is configured with.
pub struct Model {
    server: Server,
    mode: Arc<(Mutex<Mode>, Condvar)>,
}

impl Model {
    /// Starts another provider, such as a fallback.
    pub fn start() -> Self {
        let mode = Arc::<(Mutex<Mode>, Condvar)>::default();
        let shared = Arc::clone(&mode);
        let server = Server::start(move |request| {
            if !is_completion(request) {
                return Response::new(404);
            }
            let (mode, changed) = &*shared;
            let mut mode =
                changed.wait_while(mode.lock().unwrap(), |mode| *mode == Mode::Hold).unwrap();
            let streamed = request.json()["stream"] == true;
            match *mode {
                Mode::Reject(status) => {
                    Response::new(status).with_json(&json!({"error": {"message": "Rejected"}}))
                }
                Mode::RejectWords(words) if request.body.contains(words) => {
                    Response::new(400).with_json(&json!({"error": {"message": "Rejected"}}))
                }
                Mode::Delegate => {
                    *mode = Mode::Hold;
                    tool_call(streamed, "delegate_task", r#"{"goal": "Say hello."}"#)
                }
                Mode::Tool(name, arguments, times) if tool_results(request) < times => tool_call(
                    streamed,
                    name,
                    &arguments.replace("{n}", &tool_results(request).to_string()),
                ),
                Mode::Empty => {
                    completion(streamed, &json!({"role": "assistant", "content": ""}), "stop")
                }
                Mode::Answer | Mode::Hold | Mode::Tool(..) | Mode::RejectWords(_) => {
                    completion(streamed, &json!({"role": "assistant", "content": "Done."}), "stop")
                }
            }
        });
        Self { server, mode }
    }

    /// Its `base_url`.
    pub fn url(&self) -> String {
        self.server.url("/v1")
    }

    /// Applies to completions that are being held, and to later ones.
    pub fn set(&self, mode: Mode) {
        *self.mode.0.lock().unwrap() = mode;
        self.mode.1.notify_all();
    }

    /// Waits until it has been asked for a completion that has these words.
    #[track_caller]
    pub fn wait_for_question(&self, words: &str) {
        wait_for(&format!("the model to be asked `{words}`"), || {
            self.server.requests().iter().any(|it| is_completion(it) && it.body.contains(words))
        });
    }

    /// The whole of the first completion that it was asked for with these words.
    #[track_caller]
    pub fn question_with(&self, words: &str) -> String {
        let asked = self.server.requests().into_iter().filter(is_completion);
        asked.map(|it| it.body).find(|it| it.contains(words)).expect("such a question")
    }

    /// Waits until it has been asked for at least `count` completions.
    #[track_caller]
    pub fn wait_for_completions(&self, count: usize) {
        wait_for("the model to be asked", || {
            self.server.requests().into_iter().filter(is_completion).count() >= count
        });
    }
}

fn is_completion(request: &Request) -> bool {
    request.method == "POST" && request.path == "/v1/chat/completions"
}

/// How many tools have returned since the person's last message.
fn tool_results(request: &Request) -> usize {
    let messages = request.json()["messages"].as_array().cloned().unwrap_or_default();
    let turn = messages.iter().rev().take_while(|message| message["role"] != "user");
    turn.filter(|message| message["role"] == "tool").count()
}

fn tool_call(streamed: bool, name: &str, arguments: &str) -> Response {
    let id = jiff::Timestamp::now().as_nanosecond().to_string();
    let function = json!({"name": name, "arguments": arguments});
    let call = json!({"index": 0, "id": id, "type": "function", "function": function});
    completion(streamed, &json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
}

fn completion(streamed: bool, message: &Value, reason: &str) -> Response {
    let (object, field) =
        if streamed { ("chat.completion.chunk", "delta") } else { ("chat.completion", "message") };
    let choice = json!({"index": 0, field: message, "finish_reason": reason});
    let usage = json!({"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10});
    let body = json!({"id": "1", "object": object, "created": 0, "model": "test-model", "choices": [choice], "usage": usage});
    if streamed {
        let events = format!("data: {body}\n\ndata: [DONE]\n\n");
        Response::new(200).with_header("content-type", "text/event-stream").with_body(events)
    } else {
        Response::new(200).with_json(&body)
    }
}
