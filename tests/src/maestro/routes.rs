//! The stand-in's routes, and its handling of messages.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{PEER, State};
use crate::http::Request;
use crate::wait::DEADLINE;

pub(super) type Answer = (u16, Value);

pub(super) fn error(status: u16, code: &str, message: &str) -> Answer {
    (status, json!({"error": code, "message": message}))
}

fn decoded(text: &str) -> String {
    text.replace("%2F", "/").replace("%40", "@")
}

impl State {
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
                    self.agents.iter().filter(|it| !it.deleted).map(|it| it.row()).collect();
                (200, json!({"stats": {"total": agents.len()}, "agents": agents}))
            }
            ("POST", ["api", "agents"]) => self.create(request.json()),
            ("GET", ["api", "agents", "by-name", name]) => match self.resolve(&decoded(name)) {
                Some(agent) => {
                    (200, json!({"exists": true, "agent": {"id": agent.id, "name": agent.name}}))
                }
                None => (200, json!({"exists": false})),
            },
            (method, ["api", "agents", id, rest @ ..]) => self.on_agent(method, id, rest, request),
            ("POST", ["api", "messages"]) => self.post(&request.json()),
            (method, ["api", "messages"]) => self.on_inbox(method, &query),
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
        if let Some(url) = self.peer.as_ref().filter(|_| to.ends_with(&format!("@{PEER}"))) {
            let routed = json!({"subject": sent["subject"], "payload": content});
            return match Request::post(&format!("{url}/api/v1/route"), &routed).try_send(*DEADLINE)
            {
                Ok(answer) if answer.status == 200 => (201, json!({"notified": false})),
                _ => error(500, "operation_failed", "The other host does not answer"),
            };
        }
        let recipient = self.elsewhere.iter().find(|agent| agent.name == to);
        let Some(recipient) = recipient.or(self.resolve(to)).cloned() else {
            return error(500, "operation_failed", "Unknown recipient");
        };
        let sender = self.resolve(from).map_or(from, |agent| &agent.name);
        let mut message = json!({
            "id": format!("msg-{}-{}", Timestamp::now().as_millisecond(), self.messages.len()),
            "from": sender,
            "fromAlias": sender,
            "to": recipient.name,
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
        let notified = recipient.online && !["heartbeat", "system"].contains(&kind);
        if notified && recipient.responsive && kind != "response" {
            let content = json!({"type": "response", "message": "I am here."});
            self.post(&json!({"from": to, "to": from, "subject": "Here", "content": content}));
        }
        (201, json!({"message": message, "notified": notified}))
    }

    fn on_inbox(&mut self, method: &str, query: &BTreeMap<&str, String>) -> Answer {
        let owner = query.get("agent").and_then(|name| self.resolve(name)).map(|it| json!(it.name));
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
