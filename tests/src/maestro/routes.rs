//! What the stand-in answers.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Agent, State};
use crate::http::Request;

type Answer = (u16, Value);

fn error(status: u16, code: &str, message: &str) -> Answer {
    (status, json!({"error": code, "message": message}))
}

fn decoded(text: &str) -> String {
    text.replace("%2F", "/").replace("%40", "@")
}

impl Agent {
    fn record(&self) -> Value {
        let mut record = self.definition.clone();
        let status = match (self.deleted, self.online) {
            (true, _) => "deleted",
            (false, true) => "idle",
            (false, false) => "offline",
        };
        (record["id"], record["name"], record["status"]) =
            (json!(self.id), json!(self.name), json!(status));
        record["lastActive"] = json!(self.last_active);
        record["session"] = json!({"status": if self.online { "online" } else { "offline" }});
        record
    }
}

impl State {
    pub(super) fn register(&mut self, name: &str, definition: Value) -> &mut Agent {
        self.agents.push(Agent {
            id: format!("00000000-0000-4000-8000-{:012}", self.agents.len() + self.changes.len()),
            name: name.to_lowercase(),
            online: false,
            broken: false,
            deleted: false,
            last_active: Timestamp::now(),
            definition,
        });
        self.agents.last_mut().unwrap()
    }

    /// By id or name, and failing that by the last segment of a name.
    fn resolve(&self, name: &str) -> Option<&Agent> {
        let live = || self.agents.iter().filter(|agent| !agent.deleted);
        let exact = live().find(|agent| agent.id == name || agent.name == name.to_lowercase());
        exact.or_else(|| live().find(|agent| agent.name.rsplit('-').next() == Some(name)))
    }

    pub(super) fn answer(&mut self, request: &Request) -> Answer {
        let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
        let query: BTreeMap<_, _> = query
            .split('&')
            .filter_map(|pair| pair.split_once('='))
            .map(|(name, it)| (name, decoded(it)))
            .collect();
        match (&*request.method, &path.split('/').skip(1).collect::<Vec<_>>()[..]) {
            ("GET", ["api", "agents"]) => {
                let agents: Vec<_> =
                    self.agents.iter().filter(|it| !it.deleted).map(Agent::record).collect();
                (200, json!({"stats": {"total": agents.len()}, "agents": agents}))
            }
            ("POST", ["api", "agents"]) => self.create(request.json()),
            ("GET", ["api", "agents", "by-name", name]) => match self.resolve(&decoded(name)) {
                Some(agent) => {
                    (200, json!({"exists": true, "agent": {"id": agent.id, "name": agent.name}}))
                }
                None => (200, json!({"exists": false})),
            },
            (method, ["api", "agents", id, rest @ ..]) => self.on_agent(method, id, rest),
            ("POST", ["api", "messages"]) => self.post(&request.json()),
            (method, ["api", "messages"]) => self.on_inbox(method, &query),
            _ => error(404, "not_found", "No such route"),
        }
    }

    fn create(&mut self, definition: Value) -> Answer {
        let name = definition["name"].as_str().unwrap_or_default().to_lowercase();
        if ["name", "program", "taskDescription"].iter().any(|field| !definition[field].is_string())
        {
            return error(400, "missing_field", "A field is missing");
        }
        if self.agents.iter().any(|agent| agent.name == name) {
            return error(400, "invalid_request", "The name is taken");
        }
        self.changes.push(format!("create {name}"));
        (201, json!({"agent": self.register(&name, definition).record()}))
    }

    fn on_agent(&mut self, method: &str, id: &str, rest: &[&str]) -> Answer {
        let Some(agent) = self.agents.iter_mut().find(|agent| agent.id == id) else {
            return error(404, "not_found", "Agent not found");
        };
        match (method, rest) {
            ("GET", []) => (200, json!({"agent": agent.record()})),
            ("GET", ["session"]) => {
                (200, json!({"success": true, "hasSession": true, "exists": agent.online}))
            }
            ("POST", ["wake"]) if agent.deleted => error(410, "gone", "Agent has been deleted"),
            ("POST", ["wake"]) if agent.broken => error(500, "operation_failed", "No session"),
            ("POST", ["wake"]) if agent.online => {
                (200, json!({"success": true, "alreadyRunning": true}))
            }
            ("POST", ["wake"]) => {
                (agent.online, agent.last_active) = (true, Timestamp::now());
                self.changes.push(format!("wake {}", agent.name));
                (200, json!({"success": true, "woken": true}))
            }
            ("POST", ["hibernate"]) => {
                if std::mem::take(&mut agent.online) {
                    self.changes.push(format!("hibernate {}", agent.name));
                }
                (200, json!({"success": true, "hibernated": true}))
            }
            _ => error(404, "not_found", "No such route"),
        }
    }

    pub(super) fn post(&mut self, sent: &Value) -> Answer {
        let content = &sent["content"];
        let required =
            [&sent["from"], &sent["to"], &sent["subject"], &content["type"], &content["message"]];
        let [Some(from), Some(to), Some(_), Some(kind), Some(_)] =
            required.map(|it| it.as_str().filter(|it| !it.is_empty()))
        else {
            return error(400, "missing_field", "A field is missing");
        };
        if to.ends_with("@unreachable") {
            return (502, json!({"error": "The other host does not answer"}));
        }
        let recipient = self.elsewhere.iter().find(|agent| agent.name == to);
        let Some(recipient) = recipient.or(self.resolve(to)).cloned() else {
            return error(500, "operation_failed", "Unknown recipient");
        };
        let sender = self.resolve(from);
        let mut message = json!({
            "id": format!("msg-{}-{}", Timestamp::now().as_millisecond(), self.messages.len()),
            "from": sender.map_or(from, |agent| &agent.id),
            "fromAlias": sender.map(|agent| &agent.name),
            "to": recipient.id,
            "toAlias": recipient.name,
            "timestamp": Timestamp::now(),
            "subject": sent["subject"],
            "priority": sent["priority"].as_str().unwrap_or("normal"),
            "status": "unread",
            "inReplyTo": sent["inReplyTo"],
            "content": {"type": kind, "message": content["message"], "context": content["context"]},
        });
        self.messages.push(message.clone());
        self.changes.push(format!("send {kind} {}", recipient.name));
        // The fields that were dropped are echoed all the same.
        message["content"] = content.clone();
        (201, json!({"message": message, "notified": recipient.online}))
    }

    fn on_inbox(&mut self, method: &str, query: &BTreeMap<&str, String>) -> Answer {
        let owner = query.get("agent").and_then(|name| self.resolve(name)).map(|it| json!(it.id));
        let mut inbox =
            self.messages.iter_mut().rev().filter(|it| Some(&it["to"]) == owner.as_ref());
        if let Some(id) = query.get("id") {
            let Some(message) = inbox.find(|message| message["id"] == id.replace('_', "-")) else {
                return error(404, "not_found", "Message not found");
            };
            if method == "PATCH" && query.get("action").is_some_and(|it| it == "read") {
                message["status"] = json!("read");
                return (200, json!({"success": true}));
            }
            return (200, message.clone());
        }
        let limit = query.get("limit").map_or(25, |limit| limit.parse().unwrap());
        let wanted =
            inbox.filter(|it| query.get("status").is_none_or(|status| it["status"] == *status));
        let rows = wanted.take(if limit == 0 { usize::MAX } else { limit }).map(|message| {
            let mut row = message.as_object().unwrap().clone();
            let content = row.remove("content").unwrap();
            row.remove("inReplyTo");
            let preview: String = content["message"].as_str().unwrap().chars().take(100).collect();
            row.extend([
                ("type".into(), content["type"].clone()),
                ("preview".into(), json!(preview)),
            ]);
            row
        });
        (200, json!({"messages": rows.collect::<Vec<_>>(), "limit": limit}))
    }
}
