//! Creating the successor of an approved replacement, and handing the work over to it.

use serde_json::json;

use super::{Progress, Replacement, Stage, record};
use crate::context::Context;
use crate::messages::{agents, records, team_pages};
use crate::record::AttemptResult;
use crate::team::answers::FollowUp;
use crate::team::emergency::Emergency;
use crate::team::handoff::{self, Handoff, HandoffSpec};
use crate::team::{AgentDraft, ReplacementOption, Team, TeamView};
use crate::{MessageType, Priority};

/// How often a creation that is safe to repeat is taken up again after the prober was cut short.
pub(super) const MAX_RESUMPTIONS: u32 = 5;

impl Replacement {
    pub(super) fn create(
        &mut self,
        option: &ReplacementOption,
        resumed: u32,
        view: &TeamView,
    ) -> Progress {
        let spec = &mut self.spec;
        // A successor that was created and has failed too is not what a new approval is for.
        if spec.to.is_empty() || (resumed == 0 && spec.to == view.agent) {
            if !spec.to.is_empty() && spec.to != option.successor {
                // The previous successor may have a document with this id.
                spec.id += "-2";
            }
            spec.to.clone_from(&option.successor);
        }
        spec.by_message = view.on_maestro;
        self.stage = Stage::Creating { resumed, result: None };
        Progress::Create(spec.clone().into())
    }

    /// Tells the orchestrator. A handoff follows, unless there is neither work nor an agent to greet.
    pub(super) fn introduce(
        &mut self,
        emergencies: &[Emergency],
        team: &Team,
        cx: &mut Context,
    ) -> Progress {
        let spec = &mut self.spec;
        spec.take_tasks(team.view);
        spec.lent = emergencies.iter().filter_map(Emergency::lent_work).collect();
        if let Some(roles) = &team.view.roles {
            let context = json!({
                "failed_agent": spec.failed_agent,
                "replacement_agent": spec.to,
                "affected_tasks": (!spec.tasks_unknown).then(|| spec.task_ids()),
            });
            let kind = (MessageType::ReplacementNotification, Priority::High);
            cx.send(AgentDraft::new(&roles.orchestrator, kind, agents::replaced(spec), context));
            record(AttemptResult::Pending, records::told(&roles.orchestrator), cx);
        }
        cx.probe_again_now();
        let has_work = spec.tasks_unknown || !spec.tasks.is_empty();
        if !spec.by_message && !has_work {
            return complete(spec, team, cx);
        }
        self.stage = Stage::HandingOver(Handoff::new(spec.clone()).into());
        Progress::None
    }
}

/// Advances the handoff, and completes the replacement once the successor has accepted it.
pub(super) fn hand_over(handoff: &mut Handoff, team: &mut Team, cx: &mut Context) -> Progress {
    let follow_up = match handoff.advance(team, cx) {
        handoff::Progress::Answered { accepted: true } => return complete(&handoff.spec, team, cx),
        handoff::Progress::Answered { accepted: false } => {
            record(AttemptResult::Pending, records::handoff_refused(&handoff.spec.to), cx);
            handoff.await_answer(cx);
            Some(FollowUp::Page)
        }
        handoff::Progress::JustSent(path) => {
            record(AttemptResult::Pending, records::handoff_sent(&path), cx);
            None
        }
        handoff::Progress::Unanswered(wait) => wait.take_due(cx),
        handoff::Progress::None => None,
    };
    let spec = &handoff.spec;
    let context = json!({"handoff_uuid": spec.id});
    match follow_up {
        Some(FollowUp::Remind) if spec.by_message => {
            let kind = (MessageType::StatusInquiry, Priority::High);
            cx.send(AgentDraft::new(&spec.to, kind, agents::handoff_reminder(&spec.id), context));
        }
        Some(_) => {
            let topic = team.record.topic(MessageType::Escalation, context);
            cx.notify_about(topic, Priority::High, team_pages::handoff_not_taken(spec));
        }
        None => {}
    }
    Progress::None
}

pub(super) fn complete(spec: &HandoffSpec, team: &Team, cx: &mut Context) -> Progress {
    record(AttemptResult::Success, records::took_over(&spec.to), cx);
    let extra = json!({
        "failed_agent": spec.failed_agent,
        "replacement_agent": spec.to,
        "affected_tasks": spec.task_ids(),
    });
    let topic = team.record.topic(MessageType::ReplacementComplete, extra);
    cx.notify_about(topic, Priority::Normal, team_pages::replaced(spec));
    Progress::Complete
}
