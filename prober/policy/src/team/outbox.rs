//! Messages to agents. Each is stored before it is sent, and sent until Maestro has it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{SideEffect, TeamState};
use crate::bounded::keep_last;
use crate::context::Context;
use crate::deadlines::Deadline;
use crate::messages::agents::{self, AgentText};
use crate::messages::faults;
use crate::time::Tick;
use crate::{Fault, MessageType, Priority};

const MESSAGES_KEPT: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentMessage {
    /// The same at each attempt, and part of the subject, so that a second attempt can find the first.
    pub id: String,
    pub to: String,
    pub message_type: MessageType,
    pub priority: Priority,
    pub subject: String,
    pub message: String,
    pub context: Value,
}

/// A message that has no id yet.
pub(crate) struct AgentDraft {
    pub to: String,
    pub text: AgentText,
    message_type: MessageType,
    priority: Priority,
    context: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct QueuedMessage {
    message: AgentMessage,
    written: Tick,
    tried: Tick,
    /// Why the last attempt failed.
    failure: Option<String>,
}

impl AgentDraft {
    pub(super) fn new(
        to: &str,
        (message_type, priority): (MessageType, Priority),
        text: AgentText,
        context: Value,
    ) -> Self {
        Self { to: to.into(), text, message_type, priority, context }
    }

    pub(super) fn into_reminder(mut self) -> Self {
        self.text.subject = agents::reminder(&self.text.subject);
        self
    }
}

impl TeamState {
    /// Queues this step's messages, and posts all that are due.
    pub(super) fn post_messages(&mut self, cx: &mut Context) {
        for draft in std::mem::take(&mut cx.agent_messages) {
            self.queue(draft, cx);
        }
        self.outbox.retain(|queued| !cx.has_passed(Deadline::MessageExpiry, queued.written));
        for queued in &mut self.outbox {
            if queued.failure.is_none() || cx.has_passed(Deadline::MessageRetry, queued.tried) {
                queued.tried = cx.tick;
                cx.run(SideEffect::Post(queued.message.clone().into()));
            }
        }
    }

    fn queue(&mut self, draft: AgentDraft, cx: &Context) {
        let AgentDraft { to, text: AgentText { subject, body }, message_type, priority, context } =
            draft;
        self.messages_made = self.messages_made.wrapping_add(1);
        let id = format!("{}-{}", cx.now.wall.as_millisecond(), self.messages_made);
        let message =
            AgentMessage { id, to, message_type, priority, subject, message: body, context };
        if message_type == MessageType::Heartbeat {
            self.outbox.retain(|queued| queued.message.message_type != message_type);
        }
        self.outbox.push(QueuedMessage {
            message,
            written: cx.tick,
            tried: cx.tick,
            failure: None,
        });
        keep_last(&mut self.outbox, MESSAGES_KEPT);
    }

    pub(super) fn record_post(&mut self, message: &AgentMessage, failure: Option<String>) {
        self.outbox.retain_mut(|queued| {
            if queued.message.id != message.id {
                return true;
            }
            queued.failure.clone_from(&failure);
            failure.is_some()
        });
    }

    /// One fault for each recipient that messages do not reach.
    pub(super) fn failed_deliveries(&self) -> Vec<Fault> {
        let mut failed: Vec<Fault> = Vec::new();
        for QueuedMessage { message, failure, .. } in &self.outbox {
            let fault = failure.as_ref().map(|cause| faults::undelivered(&message.to, cause));
            failed.extend(fault.filter(|fault| failed.iter().all(|it| it.id != fault.id)));
        }
        failed
    }
}
