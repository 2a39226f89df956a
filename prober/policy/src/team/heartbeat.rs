//! Heartbeats. An agent that stays silent after them counts as hung, and so may be restarted.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{AgentDraft, Heartbeat, TeamView};
use crate::context::Context;
use crate::deadlines::{Deadline, HEARTBEAT_RETRIES};
use crate::messages::{agents, records};
use crate::record::{AttemptResult, Strategy};
use crate::recovery::RecoveryAttempt;
use crate::time::Tick;
use crate::{MessageType, Priority};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct HeartbeatState {
    last_activity: Option<Timestamp>,
    /// The time of that activity, on the target's own clock.
    active_at: Option<Tick>,
    /// When the last heartbeat since then was sent.
    sent_at: Option<Tick>,
    retries: u32,
    silent: bool,
    /// When the agent came back from a restart, and was sent a heartbeat.
    restarted_at: Option<Tick>,
}

impl HeartbeatState {
    pub(super) fn is_blank(&self) -> bool {
        self.active_at.is_none() && !self.silent
    }

    pub(super) fn is_silent(&self) -> bool {
        self.silent
    }

    /// A session may start with a broken program in it, or with none. An agent that is being restarted
    /// is therefore silent until it answers.
    pub(super) fn record_death(&mut self, is_restarting: bool) {
        *self = Self { silent: is_restarting, ..Self::default() };
    }

    /// Records the activity of an agent that is up, and sends a heartbeat if one is due.
    pub(super) fn update(
        &mut self,
        view: &TeamView,
        attempt: Option<&RecoveryAttempt>,
        cx: &mut Context,
    ) {
        let Some(heartbeat) = view.heartbeat else {
            *self = Self::default();
            return;
        };
        let just_restarted = self.silent && self.active_at.is_none();
        if just_restarted {
            // The start itself counts as activity, so only later activity will do.
            self.last_activity = heartbeat.last_sign;
            (self.active_at, self.restarted_at) = (Some(cx.tick), Some(cx.tick));
        } else if self.active_at.is_none() || heartbeat.last_sign > self.last_activity {
            let age = heartbeat.last_sign.map(|at| cx.age_of(at)).unwrap_or_default();
            let active_at = Some(cx.tick.minus(age));
            *self = Self { last_activity: heartbeat.last_sign, active_at, ..Self::default() };
        }
        // However slow the cron, the agent has been sent a heartbeat and has had the time to answer.
        self.silent |= cx
            .has_passed(Deadline::Silence(heartbeat), self.active_at.unwrap_or(cx.tick))
            && self
                .sent_at
                .is_some_and(|at| cx.has_passed(Deadline::HeartbeatInterval(heartbeat), at));
        // A program that was still starting may have missed the first heartbeat of its session.
        let may_ask = !cx.is_paused() && (attempt.is_none() || self.restarted_at.is_some());
        if just_restarted {
            self.send(&view.agent, cx);
        } else if self.is_due(heartbeat, cx) && may_ask {
            self.retries += u32::from(self.silent);
            self.send(&view.agent, cx);
        }
    }

    fn is_due(&self, heartbeat: Heartbeat, cx: &Context) -> bool {
        let Some(sent_at) = self.sent_at else {
            let active_at = self.active_at.unwrap_or(cx.tick);
            return cx.has_passed(Deadline::HeartbeatInterval(heartbeat), active_at);
        };
        self.silent
            && self.retries < HEARTBEAT_RETRIES
            && cx.has_passed(Deadline::HeartbeatRetry { sent: self.retries }, sent_at)
    }

    fn send(&mut self, agent: &str, cx: &mut Context) {
        self.sent_at = Some(cx.tick);
        let retries = self.retries;
        if retries > 0 && self.restarted_at.is_none() {
            let result = if retries == 1 { AttemptResult::Started } else { AttemptResult::Pending };
            let details = records::asked_again(retries, HEARTBEAT_RETRIES);
            cx.record(Strategy::WaitAndRetry, result, details);
        }
        let context = json!({"timestamp": cx.now.wall, "sequence": retries + 1});
        let kind = (MessageType::Heartbeat, Priority::Low);
        cx.send(AgentDraft::new(agent, kind, agents::heartbeat(), context));
    }

    /// Whether it was restarted too lately to have answered.
    pub(super) fn may_still_answer(&self, view: &TeamView, cx: &Context) -> bool {
        let asked = self.restarted_at.zip(view.heartbeat);
        asked.is_some_and(|(at, heartbeat)| {
            !cx.has_passed(Deadline::HeartbeatInterval(heartbeat), at)
        })
    }
}
