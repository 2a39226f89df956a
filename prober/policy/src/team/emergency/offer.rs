//! Offering urgent work to one agent after another, until one takes it and keeps it.

use serde_json::json;

use super::{Emergency, Stage, record};
use crate::context::Context;
use crate::deadlines::Deadline;
use crate::messages::{agents, records, team_pages};
use crate::record::AttemptResult;
use crate::team::handoff::{Handoff, HandoffSpec, Progress};
use crate::team::{AgentDraft, MailContent, Task, Team, TeamView};
use crate::time::Tick;
use crate::{MessageType, Priority};

impl Emergency {
    pub(super) fn offer(&mut self, team: &mut Team, cx: &mut Context) {
        let view = team.view;
        if let Some((why, from)) = self.check_recipient(team, cx) {
            self.withdraw(agents::OFFERED_AGAIN, cx);
            self.notified = false;
            return self.seek_another(&why, from, team, cx);
        }
        // An agent that was chosen, and has gone before it was written to, is not waited for.
        let is_unsent = self.stage == Stage::Offered && !self.handoff.is_sent();
        if is_unsent && !view.available.contains(&self.handoff.spec.to) {
            self.stage = Stage::Seeking { from: cx.tick };
        }
        let is_due = matches!(self.stage, Stage::Seeking { from } if cx.tick >= from);
        if (is_due || is_unsent) && self.is_outdated(view) {
            self.reconciled = true;
            record(AttemptResult::Pending, records::EMERGENCY_CALLED_OFF, cx);
            // What is left of the work gets a handoff of its own.
            return cx.probe_again_now();
        }
        if is_due {
            let turn = |agent: &&String| self.declined.iter().position(|it| it == *agent);
            let Some(to) = view.available.iter().min_by_key(turn) else {
                return self.report_not_taken(records::NO_AGENT_AVAILABLE, team, cx);
            };
            self.handoff =
                Handoff::new(HandoffSpec { to: to.clone(), ..self.handoff.spec.clone() });
            self.stage = Stage::Offered;
        }
        if self.stage == Stage::Offered {
            self.await_answer(team, cx);
        }
    }

    fn await_answer(&mut self, team: &mut Team, cx: &mut Context) {
        let to = self.handoff.spec.to.clone();
        match self.handoff.advance(team, cx) {
            Progress::JustSent(path) => self.announce(&path, team, cx),
            Progress::Answered { accepted: true } => {
                self.stage = Stage::Taken { offline_since: None };
                record(AttemptResult::Success, records::offer_taken(&to), cx);
            }
            Progress::Answered { accepted: false } => {
                let from = cx.tick.plus(cx.length(Deadline::Reoffer));
                self.seek_another(&records::offer_refused(&to), from, team, cx);
            }
            Progress::Unanswered(wait) if cx.has_passed(Deadline::Reoffer, wait.since) => {
                // With no one else to ask, the offer stands.
                if team.view.available.iter().all(|it| *it == to || self.declined.contains(it)) {
                    return self.report_not_taken(&records::offer_unanswered(&to), team, cx);
                }
                self.withdraw(agents::GOES_TO_ANOTHER, cx);
                self.seek_another(&records::offer_expired(&to), cx.tick, team, cx);
            }
            Progress::Unanswered(_) | Progress::None => {}
        }
    }

    /// If work that was taken has been dropped, returns why, and when to offer it again.
    fn check_recipient(&mut self, team: &mut Team, cx: &Context) -> Option<(String, Tick)> {
        let Stage::Taken { offline_since } = &mut self.stage else { return None };
        let (spec, view) = (&self.handoff.spec, team.view);
        view.tasks_of(&spec.failed_agent).find(|task| spec.has_task(task))?;
        let gave_back = view.mail.iter().any(|mail| {
            matches!(mail.content, MailContent::Acknowledgement { accepted: false })
                && mail.is_from(&spec.to)
                && mail.names(&spec.id)
                && team.handled.insert(&mail.id)
        });
        if gave_back {
            let from = cx.tick.plus(cx.length(Deadline::Reoffer));
            return Some((records::work_given_back(&spec.to), from));
        }
        // An offline recipient is given time, since it may be restarted and carry on.
        let is_offline = view.agents_known && !view.available.contains(&spec.to);
        *offline_since = is_offline.then(|| offline_since.unwrap_or(cx.tick));
        cx.has_passed(Deadline::Reoffer, (*offline_since)?)
            .then(|| (records::recipient_offline(&spec.to), cx.tick))
    }

    /// Whether one of its tasks is done, or is no longer the failed agent's.
    fn is_outdated(&self, view: &TeamView) -> bool {
        let spec = &self.handoff.spec;
        let is_current = |task: &Task| view.tasks_of(&spec.failed_agent).any(|it| it.id == task.id);
        view.tasks.is_some() && !spec.tasks.iter().all(is_current)
    }

    fn seek_another(&mut self, why: &str, from: Tick, team: &Team, cx: &mut Context) {
        let to = &self.handoff.spec.to;
        self.declined.retain(|agent| agent != to);
        self.declined.push(to.clone());
        self.stage = Stage::Seeking { from };
        record(AttemptResult::Failed, why, cx);
        self.report_not_taken(why, team, cx);
    }

    fn announce(&self, path: &str, team: &Team, cx: &mut Context) {
        let spec = &self.handoff.spec;
        record(AttemptResult::Pending, records::offer_sent(spec), cx);
        let context = json!({
            "failed_agent": spec.failed_agent,
            "receiving_agent": spec.to,
            "handoff_uuid": spec.id,
            "handoff_document": path,
            "critical_tasks": spec.task_ids(),
            "deadlines": spec.tasks.iter().map(Task::due).collect::<Vec<_>>(),
        });
        if let Some(roles) = &team.view.roles {
            let kind = (MessageType::EmergencyHandoffRequest, Priority::Urgent);
            let text = agents::emergency_handoff(spec);
            cx.send(AgentDraft::new(&roles.orchestrator, kind, text, context.clone()));
        }
        let topic = team.record.topic(MessageType::EmergencyHandoffNotification, context);
        cx.notify_about(topic, Priority::Urgent, team_pages::emergency_handoff(spec, path));
    }

    fn report_not_taken(&mut self, why: &str, team: &Team, cx: &mut Context) {
        if cx.is_muted() || self.notified {
            return;
        }
        self.notified = true;
        let spec = &self.handoff.spec;
        let topic = team.record.topic(MessageType::Escalation, json!({"handoff_uuid": spec.id}));
        let text = team_pages::work_not_taken(spec, why, cx.length(Deadline::Reoffer));
        cx.notify_about(topic, Priority::Urgent, text);
    }

    fn withdraw(&self, why: &str, cx: &mut Context) {
        let HandoffSpec { id, to, .. } = &self.handoff.spec;
        let kind = (MessageType::HandoffWithdrawal, Priority::High);
        let text = agents::handoff_withdrawn(id, why);
        cx.send(AgentDraft::new(to, kind, text, json!({"handoff_uuid": id})));
    }
}
