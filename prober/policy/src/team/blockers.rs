//! Blockers: work that waits for a decision. Nothing has failed, so nothing is restarted.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::answers::{AnswerWait, FollowUp};
use super::{
    AgentDraft, BlockerReport, Mail, MailContent, Reply, Roles, SideEffect, Team, TeamView,
};
use crate::context::Context;
use crate::messages::{Text, agents, log, team_pages};
use crate::{MessageType, NotificationKind, Priority};

/// Past this many open ones, new reports stay unread until there is room.
const MAX_OPEN: usize = 50;
const RESOLVED_KEPT: usize = 50;
const BY_RULE: &str = "rule";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Blocker {
    pub id: String,
    pub report: BlockerReport,
    pub decision: Option<BlockerDecision>,
    pub acknowledged: Option<Timestamp>,
    wait: AnswerWait,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlockerDecision {
    pub text: String,
    pub by: String,
    pub at: Timestamp,
}

impl Blocker {
    fn is_meant_by(&self, mail: &Mail) -> bool {
        let names_another = mail.mentions.iter().any(|id| id.starts_with("blk-"));
        mail.names(&self.id) || (!names_another && self.has_issue_of(mail))
    }

    fn has_issue_of(&self, mail: &Mail) -> bool {
        mail.issue.is_some() && mail.issue == self.report.blocker_issue_number
    }

    /// Another sender needs the decision too, and so has a blocker of its own.
    fn is_repeated_by(&self, mail: &Mail) -> bool {
        self.has_issue_of(mail) && mail.is_from(&self.report.escalated_from)
    }

    /// Settles a new blocker by rule, or else escalates it to the manager.
    fn open(
        report: &BlockerReport,
        last: Option<&Self>,
        view: &TeamView,
        roles: &Roles,
        cx: &mut Context,
    ) -> Self {
        let day = format!("blk-{}-", cx.now.wall.strftime("%Y%m%d"));
        let before = last.and_then(|last| last.id.strip_prefix(&day)?.parse::<u32>().ok());
        let mut blocker = Self {
            id: format!("{day}{:03}", before.unwrap_or(0).saturating_add(1)),
            report: report.clone(),
            decision: None,
            acknowledged: None,
            wait: AnswerWait::new(cx.tick),
        };
        let has_rule =
            view.reassigns.iter().any(|it| it.eq_ignore_ascii_case(&report.blocker_type));
        let is_other = |agent: &&String| {
            Some(*agent) != report.agent.as_ref() && **agent != report.escalated_from
        };
        match view.available.iter().find(is_other).filter(|_| has_rule) {
            Some(agent) => blocker.decide(&agents::reassign_to(agent), BY_RULE, roles, cx),
            None => cx.send(blocker.message(roles)),
        }
        blocker
    }

    fn decide(&mut self, text: &str, by: &str, roles: &Roles, cx: &mut Context) {
        self.decision = Some(BlockerDecision { text: text.into(), by: by.into(), at: cx.now.wall });
        self.wait = AnswerWait::new(cx.tick);
        cx.send(self.message(roles));
    }

    fn was_decided_by_a_person(&self, roles: &Roles) -> bool {
        self.decision.as_ref().is_some_and(|it| it.by != BY_RULE && it.by != roles.manager)
    }

    /// Anyone can write in the manager's name, so it is for a person to pass the decision on.
    fn propose(&mut self, decision: &str, team: &Team, roles: &Roles, cx: &mut Context) {
        if self.decision.is_none() {
            self.wait = AnswerWait::paged(cx.tick);
        }
        self.page(team_pages::decision_proposed(self, &roles.manager, decision), team, cx);
    }

    fn page(&self, text: Text, team: &Team, cx: &mut Context) {
        let topic = team.record.topic(MessageType::Escalation, json!({"blocker_id": self.id}));
        cx.notify_about(topic, Priority::High, text);
    }

    /// The message that awaits an answer: the request to the manager, and later the decision.
    fn message(&self, roles: &Roles) -> AgentDraft {
        let Self { id, report, .. } = self;
        let Some(BlockerDecision { text, by, .. }) = &self.decision else {
            let mut context = json!(report);
            context["blocker_id"] = json!(id);
            let kind = (MessageType::BlockerEscalation, Priority::High);
            return AgentDraft::new(&roles.manager, kind, agents::blocker(self), context);
        };
        let context = json!({
            "blocker_id": id,
            "blocker_issue_number": report.blocker_issue_number,
            "task_uuid": report.task_uuid,
            "resolution": text,
            "resolved_by": by,
        });
        let kind = (MessageType::BlockerResolution, Priority::High);
        AgentDraft::new(&report.escalated_from, kind, agents::blocker_decided(id, text), context)
    }

    fn follow_up(&mut self, team: &Team, roles: &Roles, cx: &mut Context) {
        match self.wait.take_due(cx) {
            None => {}
            Some(FollowUp::Remind) => cx.send(self.message(roles).into_reminder()),
            Some(FollowUp::Page) => self.page(team_pages::blocker_overdue(self), team, cx),
        }
    }
}

/// Reads the prober's mail and the answers of people, and follows up what is still open.
pub(super) fn update(blockers: &mut Vec<Blocker>, team: &mut Team, cx: &mut Context) {
    let Some(roles) = &team.view.roles else { return };
    for mail in &team.view.mail {
        let open = blockers.iter().filter(|it| it.acknowledged.is_none()).count();
        if matches!(mail.content, MailContent::Blocker(_)) && open >= MAX_OPEN {
            continue;
        }
        if team.handled.insert(&mail.id) {
            read_mail(mail, blockers, team, roles, cx);
        }
        cx.run(SideEffect::MarkRead(mail.id.clone()));
    }
    for blocker in blockers.iter_mut().filter(|it| it.acknowledged.is_none()) {
        match team.handled.take_answer(&blocker.id, cx).map(|answer| (&answer.reply, &answer.by)) {
            Some((Reply::Decide(text), by)) => blocker.decide(text, by, roles, cx),
            Some((Reply::Acknowledge, _)) => blocker.acknowledged = Some(cx.now.wall),
            _ => blocker.follow_up(team, roles, cx),
        }
    }
    let resolved = blockers.iter().filter(|it| it.acknowledged.is_some()).count();
    blockers
        .extract_if(.., |it| it.acknowledged.is_some())
        .take(resolved.saturating_sub(RESOLVED_KEPT))
        .for_each(drop);
}

fn read_mail(
    mail: &Mail,
    blockers: &mut Vec<Blocker>,
    team: &Team,
    roles: &Roles,
    cx: &mut Context,
) {
    let mut open = blockers.iter_mut().filter(|it| it.acknowledged.is_none());
    match &mail.content {
        MailContent::Blocker(report) => {
            match open.find(|it| it.is_repeated_by(mail)) {
                Some(same) if same.decision.is_none() => return,
                // A report after the decision asks for another in its place.
                Some(decided) => decided.acknowledged = Some(cx.now.wall),
                None => {}
            }
            let blocker = Blocker::open(report, blockers.last(), team.view, roles, cx);
            blockers.push(blocker);
        }
        MailContent::Decision { .. } if !mail.is_from(&roles.manager) => {
            skip_mail(mail, &team_pages::only_manager_decides(&roles.manager), cx);
        }
        MailContent::Decision { text, shown } => {
            let may_be_decided = |it: &&mut Blocker| !it.was_decided_by_a_person(roles);
            let mut meant: Vec<_> =
                open.filter(|it| it.is_meant_by(mail)).filter(may_be_decided).collect();
            if meant.iter().any(|it| it.decision.is_none()) {
                meant.retain(|it| it.decision.is_none());
            }
            if meant.is_empty() {
                skip_mail(mail, team_pages::NO_OPEN_BLOCKER, cx);
            }
            for blocker in meant {
                match roles.approves_by_message {
                    true => blocker.decide(text, &roles.manager, roles, cx),
                    false => blocker.propose(shown, team, roles, cx),
                }
            }
        }
        MailContent::Acknowledgement { accepted: true } => {
            let names_nothing = mail.mentions.is_empty() && mail.issue.is_none();
            let awaited = open.find(|it| {
                mail.is_from(&it.report.escalated_from)
                    && it.decision.as_ref().is_some_and(|decision| {
                        it.is_meant_by(mail) || (names_nothing && mail.at >= decision.at)
                    })
            });
            if let Some(blocker) = awaited {
                blocker.acknowledged = Some(cx.now.wall);
                cx.log(log::blocker_resolved(&blocker.id));
            }
        }
        MailContent::Approval { .. } if !roles.approves_by_message => {
            skip_mail(mail, team_pages::APPROVAL_BY_MESSAGE_OFF, cx);
        }
        MailContent::Approval { .. } if !mail.mentions.iter().any(|id| id.starts_with("inc-")) => {
            skip_mail(mail, team_pages::NO_INCIDENT_NAMED, cx);
        }
        MailContent::Malformed(why) => skip_mail(mail, why, cx),
        MailContent::Approval { .. }
        | MailContent::Acknowledgement { .. }
        | MailContent::Nothing => {}
    }
}

fn skip_mail(mail: &Mail, why: &str, cx: &mut Context) {
    cx.notify(NotificationKind::Event, Priority::Normal, team_pages::mail_skipped(mail, why));
}
