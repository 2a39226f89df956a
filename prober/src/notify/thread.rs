//! Which message began the thread of each incident and each finding, as it is stored with the outbox.

use std::collections::VecDeque;

use prober_policy::{Notification, NotificationKind};
use serde::{Deserialize, Serialize};

use super::message::Message;

const KEYS_KEPT: usize = 300;

/// The first message of a thread.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Thread {
    pub id: String,
    pub title: String,
}

/// By the key of what each is about, with the latest used last.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Threads(VecDeque<(String, Thread)>);

impl Threads {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The thread that `message` belongs in. A finding that comes back begins a new one.
    pub(super) fn find(&self, message: &Message) -> Option<Thread> {
        let [(target, notification)] = &message.notifications[..] else { return None };
        let (incident, mut findings) = keys(target, notification);
        findings.retain(|_| notification.kind != NotificationKind::Opened);
        let known = |key: &String| self.0.iter().find(|(known, _)| known == key);
        incident.iter().chain(&findings).find_map(known).map(|(_, thread)| thread.clone())
    }

    /// Notes a message that has been sent.
    pub(super) fn record(&mut self, message: &Message) {
        let [(target, notification)] = &message.notifications[..] else { return };
        let own = || Thread { id: message.id.clone(), title: message.title.clone() };
        let thread = message.thread.clone().unwrap_or_else(own);
        let (incident, findings) = keys(target, notification);
        for key in incident.into_iter().chain(findings) {
            let earlier = self.0.iter().position(|(known, _)| *known == key);
            let earlier = earlier.and_then(|index| self.0.remove(index));
            // One reminder may cover findings of several threads, and each keeps its own.
            let kept = earlier.filter(|_| notification.kind != NotificationKind::Opened);
            self.0.push_back(kept.unwrap_or_else(|| (key, thread.clone())));
        }
        self.0.drain(..self.0.len().saturating_sub(KEYS_KEPT));
    }
}

/// The keys of its incident and its findings. Later news of a finding stays with that finding, whatever
/// incident is open by then.
fn keys(target: &str, notification: &Notification) -> (Option<String>, Vec<String>) {
    let topic = &notification.topic;
    let incident = topic.context["incident_id"].as_str();
    let incident = incident
        .filter(|_| topic.faults.is_empty() || notification.kind == NotificationKind::Opened);
    (
        incident.map(|id| format!("{target} incident {id}")),
        topic.faults.iter().map(|key| format!("{target} finding {key}")).collect(),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_message_follows_the_first_about_its_incident_or_finding() {
        let mut threads = Threads::default();
        let rows = [
            ("a", "opened", None, &["disk"][..], None),
            ("a", "opened", None, &["model", "jobs"], None),
            ("b", "reminder", None, &["disk"], None),
            ("a", "reminder", Some("i1"), &["disk", "jobs"], Some(0)),
            ("a", "opened", Some("i1"), &[], None),
            ("a", "opened", Some("i1"), &["config"], Some(4)),
            ("a", "resolved", Some("i1"), &[], Some(4)),
            ("a", "resolved", None, &["config"], Some(4)),
            ("a", "resolved", None, &["jobs"], Some(1)),
            ("a", "opened", None, &["jobs"], None),
            ("a", "resolved", None, &["jobs"], Some(9)),
            ("a", "event", Some("i2"), &[], None),
            ("a", "event", None, &[], None),
        ];
        for (row, (target, kind, incident, findings, first)) in rows.into_iter().enumerate() {
            let notification: Notification = serde_json::from_value(json!({
                "id": "", "at": "2020-01-01T00:00:00Z", "kind": kind, "priority": "high", "headline": "",
                "details": [], "context": {"incident_id": incident}, "findings": findings,
            }))
            .unwrap();
            let mut message = Message {
                id: row.to_string(),
                host: String::new(),
                at: notification.at,
                priority: notification.priority,
                title: String::new(),
                lines: Vec::new(),
                notifications: vec![(target.into(), notification)],
                mentions: Vec::new(),
                thread: None,
            };
            message.thread = threads.find(&message);
            threads.record(&message);
            assert_eq!(message.thread.map(|it| it.id.parse().unwrap()), first, "row {row}");
        }
    }
}
