//! Asking an agent about a stalled task, an unread message or its new session. That leads at most to
//! a page, and never to a restart.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{AgentDraft, Task, TeamView, Unread};
use crate::context::Context;
use crate::deadlines::Deadline;
use crate::messages::{agents, faults};
use crate::time::Tick;
use crate::{Fault, MessageType, Priority};

const MAX_INQUIRIES: usize = 8;
const STALLED: &str = "stalled";
const UNREAD: &str = "unread";
const RESTARTED: &str = "restarted";

/// The inquiries that have been sent, by the key of their problem.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Inquiries(BTreeMap<String, Inquiry>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Inquiry {
    sent_at: Tick,
    /// The agent's last message before the question. Any later one answers it.
    last_message: Option<Timestamp>,
}

struct Problem<'a> {
    key: String,
    summary: String,
    task_id: Option<&'a str>,
}

impl Inquiries {
    /// The next session is asked anew.
    pub(super) fn record_death(&mut self) {
        self.0.remove(RESTARTED);
    }

    pub(super) fn is_restart_confirmed(&self, view: &TeamView) -> bool {
        self.0.get(RESTARTED).is_some_and(|inquiry| view.last_message > inquiry.last_message)
    }

    /// Asks once about each problem, and returns a fault for each that got no answer.
    pub(super) fn update(
        &mut self,
        view: &TeamView,
        restarted: bool,
        cx: &mut Context,
    ) -> Vec<Fault> {
        let problems = find_problems(view, restarted, cx);
        // A task file that cannot be read for a moment must not bring the same questions again.
        self.0.retain(|key, _| {
            problems.iter().any(|it| it.key == *key)
                || (view.tasks.is_none() && key.starts_with(STALLED))
        });
        let mut unanswered = Vec::new();
        for Problem { key, summary, task_id } in problems {
            if let Some(inquiry) = self.0.get(&key) {
                if view.last_message <= inquiry.last_message
                    && cx.has_passed(Deadline::InquiryAnswer, inquiry.sent_at)
                {
                    unanswered.push(faults::inquiry_unanswered(key, &summary));
                }
            } else if !cx.is_paused() {
                self.0.insert(key, Inquiry { sent_at: cx.tick, last_message: view.last_message });
                let limit = cx.length(Deadline::InquiryAnswer);
                let by = cx.now.after(limit).wall;
                cx.send(AgentDraft::new(
                    &view.agent,
                    (MessageType::StatusInquiry, Priority::High),
                    agents::inquiry(&summary, limit),
                    json!({"task_id": task_id, "expected_response_by": by}),
                ));
            }
        }
        unanswered
    }
}

fn find_problems<'a>(view: &'a TeamView, restarted: bool, cx: &Context) -> Vec<Problem<'a>> {
    let restarted = restarted.then(|| Problem {
        key: RESTARTED.into(),
        summary: faults::SESSION_RESTARTED.into(),
        task_id: None,
    });
    let is_overdue =
        |it: &&Unread| cx.age_of(it.at) >= cx.length(Deadline::UnreadMessage(it.priority));
    let oldest = view.unread.iter().filter(is_overdue).min_by_key(|unread| unread.at);
    let unread = oldest.map(|oldest| Problem {
        key: UNREAD.into(),
        summary: faults::unread_message(&oldest.id),
        task_id: None,
    });
    let is_stalled = |task: &&Task| {
        !task.explained
            && task.expected.is_some_and(|expected| expected < cx.now.wall)
            && task.progressed.is_none_or(|at| cx.age_of(at) >= cx.length(Deadline::TaskStall))
    };
    let stalled = view.tasks_of(&view.agent).filter(is_stalled).map(|task| Problem {
        key: format!("{STALLED} {} {}", task.id, task.progressed.unwrap_or_default()),
        summary: faults::stalled_task(&task.id),
        task_id: Some(&task.id),
    });
    restarted.into_iter().chain(unread).chain(stalled).take(MAX_INQUIRIES).collect()
}
