//! A team's manager, on AI Maestro. Notifications go as ECOS's messages.

use std::sync::Arc;

use prober_policy::{AgentMessage, MessageType, Priority};
use serde_json::json;

use super::{Call, Service};
use crate::notify::message::Message;
use crate::settings::{Fields, Secret};
use crate::sys::http::{Http, ServiceError};
use crate::team::{MaestroClient, MaestroError, Mailbox, agent_name};

#[derive(Debug)]
struct Maestro {
    mailbox: Mailbox,
    to: String,
}

/// What the table leaves out has been filled in from `[team]`.
pub(super) fn read(fields: &mut Fields) -> anyhow::Result<Arc<dyn Service>> {
    let mailbox = Mailbox {
        url: fields.required("url")?,
        from: agent_name(fields, "from")?.unwrap_or_default(),
        fallback_dir: fields.required("fallback_dir")?,
    };
    Ok(Arc::new(Maestro { mailbox, to: agent_name(fields, "to")?.unwrap_or_default() }))
}

impl Service for Maestro {
    fn secrets(&self) -> Vec<(&'static str, &Secret)> {
        Vec::new()
    }

    fn digests_from(&self) -> Option<usize> {
        None
    }

    fn is_manager(&self) -> bool {
        true
    }

    fn destination(&self) -> Vec<String> {
        vec![self.to.clone()]
    }

    fn send<'a>(&'a self, http: &'a Http, message: &'a Message) -> Call<'a, ()> {
        Box::pin(async move {
            let first = message.notifications.first();
            let mut topic =
                first.map(|(_, notification)| notification.topic.clone()).unwrap_or_default();
            if !topic.context.is_object() {
                topic.context = json!({});
            }
            topic.context["agent"] = json!(first.map(|(target, _)| target));
            topic.context["host"] = json!(message.host);
            let message_type = topic.message_type.unwrap_or(MessageType::Notification);
            let message = AgentMessage {
                id: message.id.clone(),
                to: self.to.clone(),
                message_type,
                // ECOS keeps `urgent` for what the manager must decide or act on.
                priority: match message_type {
                    MessageType::FailureReport => message.priority.min(Priority::High),
                    _ => message.priority,
                },
                subject: message.title.clone(),
                message: message.text(),
                context: topic.context,
            };
            let client = MaestroClient { http, mailbox: &self.mailbox };
            client.send(&message).await.map_err(|error| match error.downcast() {
                Ok(MaestroError::Status(_, failure)) => failure,
                Ok(other) => ServiceError::Refused(other.to_string()),
                Err(error) => ServiceError::Transient(format!("{error:#}")),
            })
        })
    }
}
