//! Asking for approval of a replacement, and reading the answer.

use serde_json::json;

use super::{Replacement, Stage, record};
use crate::context::Context;
use crate::messages::{log, records, team_pages};
use crate::record::AttemptResult;
use crate::team::answers::{AnswerWait, FollowUp};
use crate::team::{MailContent, Reply, Team};
use crate::{MessageType, Priority};

impl Replacement {
    /// An approval can be taken back until it is acted on.
    pub(in crate::team) fn accepts(&self, reply: &Reply) -> bool {
        match self.stage {
            Stage::Asking { .. } | Stage::Waiting { .. } | Stage::Rejected { .. } => true,
            Stage::Approved => *reply == Reply::Reject,
            Stage::Preserving | Stage::Creating { .. } | Stage::HandingOver(_) => false,
        }
    }

    /// Sends the request, or a follow-up if one is due.
    pub(super) fn seek_approval(&mut self, team: &mut Team, cx: &mut Context) {
        // A manager who cannot approve could only pass the request on, so a person has it at once.
        let manager_first = team.view.has_channel
            && team.view.roles.as_ref().is_some_and(|roles| roles.approves_by_message);
        match &mut self.stage {
            Stage::Asking { why } => {
                let headline = team_pages::should_be_replaced(why);
                self.request(&headline, manager_first, team, cx);
                record(AttemptResult::Pending, records::ASKED_FOR_APPROVAL, cx);
                self.stage =
                    Stage::Waiting { requested_at: cx.now.wall, wait: AnswerWait::new(cx.tick) };
            }
            Stage::Waiting { wait, .. } => match wait.take_due(cx) {
                Some(FollowUp::Remind) => {
                    self.request(team_pages::STILL_WAITS_FOR_APPROVAL, manager_first, team, cx)
                }
                Some(FollowUp::Page) => self.request(team_pages::NOBODY_ANSWERED, false, team, cx),
                None => {}
            },
            _ => {}
        }
    }

    fn request(&self, headline: &str, manager_only: bool, team: &mut Team, cx: &mut Context) {
        let extra =
            json!({"recoverable_artifacts": self.spec.artifacts, "awaiting_approval": true});
        let topic = team.record.topic(MessageType::ReplacementRequest, extra);
        let text = team_pages::approval_request(headline, &self.spec, manager_only);
        cx.notify_about(topic.with_manager_only(manager_only), Priority::Urgent, text);
        if !manager_only {
            team.record.mark_escalated();
        }
    }

    pub(super) fn withdraw_request(&self, team: &Team, cx: &mut Context) {
        if matches!(self.stage, Stage::Waiting { .. } | Stage::Approved) {
            record(AttemptResult::Failed, records::REQUEST_WITHDRAWN, cx);
            let topic =
                team.record.topic(MessageType::Notification, json!({"awaiting_approval": false}));
            cx.notify_about(topic, Priority::Normal, team_pages::request_withdrawn());
        }
    }

    pub(super) fn apply_answer(&mut self, team: &mut Team, cx: &mut Context) {
        let Some((stage, by)) = self.take_answer(team, cx) else { return };
        let (result, answer) = match stage {
            Stage::Approved => (AttemptResult::Pending, records::approved_by(&by)),
            _ => (AttemptResult::Failed, records::rejected_by(&by)),
        };
        cx.log(log::replacement_answered(&answer));
        record(result, answer, cx);
        self.stage = stage;
    }

    /// The stage that a new answer leads to, and who gave it. A person goes before a message.
    fn take_answer(&self, team: &mut Team, cx: &Context) -> Option<(Stage, String)> {
        let stage = |approved, requested_at| {
            if approved { Stage::Approved } else { Stage::Rejected { requested_at } }
        };
        if let Some(answer) = team.handled.take_answer(&self.spec.incident, cx) {
            return self
                .accepts(&answer.reply)
                .then(|| (stage(answer.reply == Reply::Approve, None), answer.by.clone()));
        }
        let (Stage::Waiting { requested_at, .. }
        | Stage::Rejected { requested_at: Some(requested_at) }) = self.stage
        else {
            return None;
        };
        let roles = team.view.roles.as_ref().filter(|roles| roles.approves_by_message)?;
        team.view.mail.iter().find_map(|mail| {
            let MailContent::Approval { approved } = mail.content else { return None };
            let fits = mail.is_from(&roles.manager)
                && mail.names(&self.spec.incident)
                && mail.at >= requested_at;
            (fits && team.handled.insert(&mail.id)).then(|| {
                (stage(approved, Some(requested_at)), records::a_message_from(&roles.manager))
            })
        })
    }
}
