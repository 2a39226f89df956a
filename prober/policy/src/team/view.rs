//! What the policy is told of a target's team. Every text in it is one redacted line, but for a decision.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Priority;

#[derive(Clone, Debug, Default)]
pub struct TeamView {
    /// What the team calls the target now.
    pub agent: String,
    /// The agents that it has replaced. The task file may still name them.
    pub predecessors: Vec<String>,
    /// `None` where there is no Maestro, and so no one to write to.
    pub roles: Option<Roles>,
    /// Notifications reach the manager.
    pub has_channel: bool,
    /// The target itself reads messages.
    pub on_maestro: bool,
    pub replacing: Option<ReplacementOption>,
    pub heartbeat: Option<Heartbeat>,
    /// When the target last wrote to the prober.
    pub last_message: Option<Timestamp>,
    /// What others have sent the target, and it has not read.
    pub unread: Vec<Unread>,
    /// The tasks that are not done, whoever has them. `None` if that could not be read.
    pub tasks: Option<Vec<Task>>,
    /// Who could take work on, the least busy first.
    pub available: Vec<String>,
    /// Maestro answered, so an agent that is not available is offline.
    pub agents_known: bool,
    pub emergency_handoff: bool,
    /// The types of blocker that are settled by naming another agent.
    pub reassigns: Vec<String>,
    /// Oldest first.
    pub mail: Vec<Mail>,
}

#[derive(Clone, Debug)]
pub struct Roles {
    pub manager: String,
    pub orchestrator: String,
    pub approves_by_message: bool,
}

#[derive(Clone, Debug)]
pub struct ReplacementOption {
    /// A name that no agent has yet, or the target's own if its replacement takes its place.
    pub successor: String,
    /// Creating it a second time changes nothing.
    pub repeatable: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Heartbeat {
    pub last_sign: Option<Timestamp>,
    pub interval: Duration,
    pub misses: u32,
}

#[derive(Clone, Debug)]
pub struct Unread {
    pub id: String,
    pub at: Timestamp,
    pub priority: Priority,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    pub id: String,
    pub agent: String,
    pub description: String,
    pub expected: Option<Timestamp>,
    pub deadline: Option<Timestamp>,
    pub progressed: Option<Timestamp>,
    pub percent: Option<u8>,
    /// It is waiting, and says so.
    pub explained: bool,
    pub criteria: Vec<String>,
    pub files: Vec<String>,
    pub next_steps: Vec<String>,
}

/// A message to the prober. Its sender is whoever it claims.
#[derive(Clone, Debug)]
pub struct Mail {
    pub id: String,
    pub from: String,
    pub at: Timestamp,
    /// The ids that it names or replies to, in lower case.
    pub mentions: Vec<String>,
    /// Its `blocker_issue_number`.
    pub issue: Option<String>,
    pub content: MailContent,
}

#[derive(Clone, Debug)]
pub enum MailContent {
    Approval {
        approved: bool,
    },
    Acknowledgement {
        accepted: bool,
    },
    Blocker(Box<BlockerReport>),
    Decision {
        /// Word for word.
        text: String,
        /// As one redacted line.
        shown: String,
    },
    /// Only that its sender is alive.
    Nothing,
    Malformed(String),
}

/// A blocker as it was reported, under ECOS's names.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct BlockerReport {
    pub task_uuid: Option<String>,
    pub issue_number: Option<String>,
    pub blocker_issue_number: Option<String>,
    pub blocker_type: String,
    pub blocker_description: String,
    pub impact: Option<String>,
    pub options: Vec<String>,
    /// The agent that is blocked.
    pub agent: Option<String>,
    pub escalated_from: String,
    pub original_blocker_time: Timestamp,
}

/// What a person has said, by command or in chat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    /// Tells it from every other, so that it counts once.
    pub token: String,
    /// The id of an incident, a handoff or a blocker.
    pub about: String,
    pub by: String,
    pub reply: Reply,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Approve,
    Reject,
    Acknowledge,
    Decide(String),
}

impl TeamView {
    pub(super) fn tasks_of<'a>(&'a self, agent: &'a str) -> impl Iterator<Item = &'a Task> {
        let is_this_target = move |name: &str| {
            self.predecessors.iter().chain([&self.agent]).any(|it| it.eq_ignore_ascii_case(name))
        };
        self.tasks.iter().flatten().filter(move |task| {
            task.agent.eq_ignore_ascii_case(agent)
                || (is_this_target(agent) && is_this_target(&task.agent))
        })
    }
}

impl Task {
    pub fn due(&self) -> Option<Timestamp> {
        self.deadline.or(self.expected)
    }
}

impl Mail {
    pub(super) fn names(&self, id: &str) -> bool {
        self.mentions.iter().any(|mention| mention.eq_ignore_ascii_case(id))
    }

    pub(super) fn is_from(&self, agent: &str) -> bool {
        self.from.eq_ignore_ascii_case(agent)
    }
}
