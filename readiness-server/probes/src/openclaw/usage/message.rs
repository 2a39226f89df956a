//! The parts of a transcript's message that bear on usage and loops.

use serde::Deserialize;
use serde_json::Value;

use crate::usage::Amount;
use crate::usage::loops::Step;

#[derive(Deserialize)]
pub(super) struct Event {
    pub(super) message: Option<Message>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Message {
    pub(super) role: String,
    content: Value,
    /// For the model's message, when its call began. A copy keeps this.
    pub(super) timestamp: Option<f64>,
    pub(super) model: Option<String>,
    pub(super) response_id: Option<String>,
    pub(super) stop_reason: Option<String>,
    pub(super) usage: Option<Usage>,
    provenance: Value,
    #[serde(rename = "__openclaw")]
    own: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Usage {
    input: f64,
    output: f64,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
    #[serde(default)]
    cost: Value,
}

impl Event {
    /// `None` for an event that has another form.
    pub(super) fn parse(json: &str) -> Option<Self> {
        // JavaScript writes half of a surrogate pair where it has cut a text.
        serde_json::from_str(json)
            .or_else(|_| serde_json::from_str(&json.replace("\\ud", "\\u0")))
            .ok()
    }
}

impl Message {
    pub(super) fn as_question(&self, is_chat: bool) -> Step {
        let from = self.provenance["kind"].as_str();
        if !is_chat
            || from == Some("internal_system")
            || self.own["transport"].is_null() && from != Some("inter_session")
        {
            return Step::Prompt { is_heartbeat: self.provenance["sourceTool"] == "heartbeat" };
        }
        let texts =
            self.parts().map(|part| &part["text"]).chain([&self.content]).filter_map(Value::as_str);
        Step::Question {
            length: texts.map(|text| text.chars().count() as i64).sum(),
            is_from_bot: self.own["senderIdentity"]["senderKind"] == "bot",
        }
    }

    pub(super) fn as_reply(&self) -> Step {
        let calls = self.parts().filter(|part| part["type"] == "toolCall");
        let calls: Vec<_> = calls.map(tool_and_arguments).collect();
        if calls.is_empty() { Step::Answer } else { Step::Calls(calls) }
    }

    /// OpenClaw notes what it has sent by itself as if a model had said it.
    pub(super) fn is_notice(&self) -> bool {
        matches!(self.model.as_deref(), Some("delivery-mirror" | "gateway-injected"))
    }

    fn parts(&self) -> impl Iterator<Item = &Value> {
        self.content.as_array().into_iter().flatten()
    }
}

impl Usage {
    /// A call that failed has zeros, and so has the cost of a model with no price.
    pub(super) fn amount(&self) -> Amount {
        let (tokens, cached) = (
            self.input + self.output + self.cache_write.unwrap_or(0.0),
            self.cache_read.unwrap_or(0.0),
        );
        let cost = self.cost["total"].as_f64().filter(|cost| *cost > 0.0);
        Amount::new(f64::from(tokens + cached > 0.0 || cost.is_some()), tokens, cached, cost)
    }
}

/// A tool that is not among the common ones is called through `tool_call`.
fn tool_and_arguments(call: &Value) -> (String, Value) {
    let (tool, arguments) = match (&call["name"], &call["arguments"]) {
        (name, inner) if name == "tool_call" && inner["args"].is_object() => {
            (&inner["id"], &inner["args"])
        }
        direct => direct,
    };
    (tool.as_str().unwrap_or_default().into(), arguments.clone())
}
