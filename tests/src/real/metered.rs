//! A model provider that reports the usage of each call, and keeps its own account of what it has served.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::http::{Request, Response, Server};

const INPUT_TOKENS: u64 = 1000;
const OUTPUT_TOKENS: u64 = 10;
const CACHED_TOKENS: u64 = 100;

/// What has been served.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bill {
    /// Completions.
    pub calls: u64,
    /// Their input and output, apart from cached reads.
    pub tokens: u64,
    /// Their cached reads.
    pub cached_tokens: u64,
    /// The part of their cost that the gateway does not record.
    pub unrecorded_usd: f64,
}

impl Bill {
    /// At [`MeteredModel::USD_PER_MILLION`].
    pub fn usd(self) -> f64 {
        (self.tokens + self.cached_tokens) as f64 * MeteredModel::USD_PER_MILLION / 1e6
            - self.unrecorded_usd
    }
}

/// It answers `Done.` unless it has been given a plan.
pub struct MeteredModel {
    server: Server,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    next_input_tokens: Option<u64>,
    /// The words by which a conversation is known, and the tools to call in it.
    plan: (String, VecDeque<(String, Value)>),
    /// Each call, with whether it was offered tools.
    served: Vec<(bool, u64)>,
}

impl MeteredModel {
    /// The price of every kind of token, as its list of models has it.
    pub const USD_PER_MILLION: f64 = 10.0;

    /// It answers this with the same, which shows that all earlier messages have been dealt with.
    pub const FAREWELL: &str = "Goodnight";

    /// Starts it on loopback.
    pub fn start() -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = Arc::clone(&state);
        let server = Server::start(move |request| match &*request.path {
            "/v1/chat/completions" => shared.lock().unwrap().answer(request),
            "/v1/models" => {
                let price = (Self::USD_PER_MILLION / 1e6).to_string();
                let pricing =
                    json!({"prompt": price, "completion": price, "input_cache_read": price});
                Response::new(200)
                    .with_json(&json!({"data": [{"id": "test-model", "pricing": pricing}]}))
            }
            _ => Response::new(404),
        });
        Self { server, state }
    }

    /// Its `base_url`.
    pub fn url(&self) -> String {
        self.server.url("/v1")
    }

    /// The next call of a turn has about this many tokens of input. No two calls have the same number.
    pub fn set_next_input_tokens(&self, tokens: u64) {
        self.state.lock().unwrap().next_input_tokens = Some(tokens);
    }

    /// Calls these tools, one at a time, in the conversation that has these words.
    pub fn plan<'a>(&self, words: &str, calls: impl IntoIterator<Item = (&'a str, Value)>) {
        let calls = calls.into_iter().map(|(tool, arguments)| (tool.into(), arguments));
        self.state.lock().unwrap().plan = (words.into(), calls.collect());
    }

    /// All that it has served.
    pub fn bill(&self) -> Bill {
        self.bill_of(|_| true)
    }

    /// The same without the calls that were offered no tools, such as those for a title or a summary.
    pub fn bill_of_turns(&self) -> Bill {
        self.bill_of(|has_tools| has_tools)
    }

    /// Whether it has been asked anything with these words.
    pub fn was_asked(&self, words: &str) -> bool {
        self.server.requests().iter().any(|it| it.body.contains(words))
    }

    fn bill_of(&self, counts: fn(bool) -> bool) -> Bill {
        let served = &self.state.lock().unwrap().served;
        let tokens: Vec<_> =
            served.iter().filter(|(it, _)| counts(*it)).map(|(_, it)| *it).collect();
        let calls = tokens.len() as u64;
        Bill {
            calls,
            tokens: tokens.iter().sum(),
            cached_tokens: calls * CACHED_TOKENS,
            unrecorded_usd: 0.0,
        }
    }
}

impl State {
    fn answer(&mut self, request: &Request) -> Response {
        let (asked, number) = (request.json(), self.served.len() as u64);
        let has_tools = asked["tools"][0].is_object();
        let input = self.next_input_tokens.take_if(|_| has_tools).unwrap_or(INPUT_TOKENS) + number;
        self.served.push((has_tools, input + OUTPUT_TOKENS));
        let id = format!("call-{number}");
        let is_planned = has_tools && request.body.contains(&self.plan.0);
        let (message, reason) = match self.plan.1.pop_front_if(|_| is_planned) {
            Some((name, arguments)) => {
                let function = json!({"name": name, "arguments": arguments.to_string()});
                let calls =
                    json!([{"index": 0, "id": id, "type": "function", "function": function}]);
                (json!({"role": "assistant", "tool_calls": calls}), "tool_calls")
            }
            None => {
                let last = asked["messages"].as_array().and_then(|it| it.last());
                let is_farewell =
                    last.is_some_and(|it| it.to_string().contains(MeteredModel::FAREWELL));
                let words = if is_farewell { MeteredModel::FAREWELL } else { "Done." };
                (json!({"role": "assistant", "content": words}), "stop")
            }
        };
        let prompt = input + CACHED_TOKENS;
        let body = json!({
            "id": id, "created": 0, "model": "test-model",
            "choices": [{"index": 0, "delta": message, "message": message, "finish_reason": reason}],
            "usage": {
                "prompt_tokens": prompt, "completion_tokens": OUTPUT_TOKENS, "total_tokens": prompt + OUTPUT_TOKENS,
                "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
            },
        });
        if asked["stream"] != true {
            return Response::new(200).with_json(&body);
        }
        let stream = Response::new(200).with_header("content-type", "text/event-stream");
        stream.with_body(format!("data: {body}\n\ndata: [DONE]\n\n"))
    }
}
