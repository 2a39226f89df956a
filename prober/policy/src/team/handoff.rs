//! One handoff, from its document to its acknowledgement. Nothing is sent until the document is valid.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::answers::AnswerWait;
use super::{AgentDraft, MailContent, Reply, SideEffect, Task, Team, TeamView};
use crate::context::Context;
use crate::deadlines::Deadline;
use crate::messages::{agents, records, team_pages};
use crate::time::Tick;
use crate::{MessageType, Priority};

const MAX_TASKS: usize = 50;

/// All that a handoff document is made from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HandoffSpec {
    pub id: String,
    pub emergency: bool,
    pub to: String,
    /// The recipient is an agent on Maestro.
    pub by_message: bool,
    pub failed_agent: String,
    pub failure_reason: String,
    pub incident: String,
    pub opened: Timestamp,
    pub symptoms: Vec<String>,
    pub tasks: Vec<Task>,
    /// The task file could not be read, which is not to say that there are none.
    pub tasks_unknown: bool,
    /// The tasks that others were given in an emergency, a line for each handoff.
    pub lent: Vec<String>,
    /// What was preserved.
    pub artifacts: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Handoff {
    pub spec: HandoffSpec,
    stage: Stage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Drafting,
    /// `notified` is the wait for a person, once one has been paged.
    Invalid {
        missing: String,
        tried: Option<Tick>,
        notified: Option<AnswerWait>,
    },
    Valid {
        path: String,
    },
    Sent {
        at: Timestamp,
        wait: AnswerWait,
    },
    Answered,
}

pub(super) enum Progress<'h> {
    None,
    JustSent(String),
    Unanswered(&'h mut AnswerWait),
    Answered { accepted: bool },
}

impl HandoffSpec {
    /// A spec for the open incident, with no recipient or tasks yet. The incident needs its id first.
    pub(super) fn new(prefix: &str, team: &Team) -> Option<Self> {
        let (incident, failed_agent) = (team.record.incident()?, &team.view.agent);
        let id = incident.id.clone()?;
        let (day, number) = id.strip_prefix("inc-")?.split_once('-')?;
        // The agent's name becomes part of a file name.
        let safe = failed_agent.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
        Some(Self {
            id: format!("{prefix}-{day}-{safe}-{number}"),
            failed_agent: failed_agent.clone(),
            failure_reason: records::failure_reason(incident),
            incident: id,
            opened: incident.opened,
            symptoms: incident.symptoms.clone(),
            ..Self::default()
        })
    }

    pub(crate) fn task_list(&self) -> String {
        self.task_ids().join(", ")
    }

    pub(super) fn has_task(&self, task: &Task) -> bool {
        self.tasks.iter().any(|own| own.id == task.id)
    }

    /// Takes all the failed agent's open tasks.
    pub(super) fn take_tasks(&mut self, team: &TeamView) {
        self.tasks = team.tasks_of(&self.failed_agent).cloned().collect();
        self.tasks_unknown = team.tasks.is_none();
    }

    pub(super) fn task_ids(&self) -> Vec<&str> {
        self.tasks.iter().map(|task| task.id.as_str()).collect()
    }
}

impl Handoff {
    pub(super) fn new(mut spec: HandoffSpec) -> Handoff {
        spec.tasks.truncate(MAX_TASKS);
        Handoff { spec, stage: Stage::Drafting }
    }

    pub(super) fn is_sent(&self) -> bool {
        matches!(self.stage, Stage::Sent { .. })
    }

    /// A person who has passed a successor its work themselves need not complete the document.
    pub(super) fn may_be_acknowledged(&self) -> bool {
        self.is_sent() || (matches!(self.stage, Stage::Invalid { .. }) && !self.spec.emergency)
    }

    pub(super) fn await_answer(&mut self, cx: &Context) {
        self.stage = Stage::Sent { at: cx.now.wall, wait: AnswerWait::new(cx.tick) };
    }

    pub(super) fn record_draft(&mut self, result: Result<String, String>) {
        match (result, &mut self.stage) {
            (Ok(path), _) => self.stage = Stage::Valid { path },
            (Err(now_missing), Stage::Invalid { missing, .. }) => *missing = now_missing,
            (Err(missing), _) => {
                self.stage = Stage::Invalid { missing, tried: None, notified: None }
            }
        }
    }

    pub(super) fn advance(&mut self, team: &mut Team, cx: &mut Context) -> Progress<'_> {
        if let Some(accepted) = self.take_answer(team, cx) {
            self.stage = Stage::Answered;
            return Progress::Answered { accepted };
        }
        let Self { spec, stage } = self;
        match stage {
            Stage::Drafting => draft(spec, team.view, cx),
            Stage::Invalid { missing, tried, notified } => {
                report_invalid(spec, missing, notified, team, cx);
                if cx.has_passed(Deadline::Redraft, *tried.get_or_insert(cx.tick)) {
                    *tried = Some(cx.tick);
                    draft(spec, team.view, cx);
                }
            }
            // Off Maestro it goes by a page, which a mute would swallow.
            Stage::Valid { path } if spec.by_message || !cx.is_muted() => {
                let path = path.clone();
                send(spec, &path, team, cx);
                *stage = Stage::Sent { at: cx.now.wall, wait: AnswerWait::new(cx.tick) };
                return Progress::JustSent(path);
            }
            Stage::Sent { wait, .. } => return Progress::Unanswered(wait),
            Stage::Valid { .. } | Stage::Answered => {}
        }
        Progress::None
    }

    /// Whether the handoff was accepted, if a person or the recipient has just answered.
    fn take_answer(&self, team: &mut Team, cx: &Context) -> Option<bool> {
        let spec = &self.spec;
        if self.may_be_acknowledged()
            && team
                .handled
                .take_answer(&spec.id, cx)
                .is_some_and(|it| it.reply == Reply::Acknowledge)
        {
            return Some(true);
        }
        let Stage::Sent { at: sent, .. } = self.stage else { return None };
        team.view.mail.iter().find_map(|mail| {
            let MailContent::Acknowledgement { accepted } = mail.content else { return None };
            // ECOS's acknowledgement names no handoff, so one that names no other will do.
            let names_no_other = mail.mentions.iter().all(|id| *id == spec.incident);
            let fits = mail.names(&spec.id) || (names_no_other && mail.at >= sent);
            (mail.is_from(&spec.to) && fits && team.handled.insert(&mail.id)).then_some(accepted)
        })
    }
}

/// The tasks are read again first, since a person may have added to them since the last draft.
fn draft(spec: &mut HandoffSpec, view: &TeamView, cx: &mut Context) {
    if spec.tasks_unknown {
        spec.take_tasks(view);
        spec.tasks.truncate(MAX_TASKS);
    }
    for task in &mut spec.tasks {
        if let Some(newer) = view.tasks.iter().flatten().find(|it| it.id == task.id) {
            task.clone_from(newer);
        }
    }
    cx.run(SideEffect::Draft(spec.clone().into()));
    cx.probe_again_now();
}

fn report_invalid(
    spec: &HandoffSpec,
    missing: &str,
    notified: &mut Option<AnswerWait>,
    team: &Team,
    cx: &mut Context,
) {
    if cx.is_muted() || notified.as_mut().is_some_and(|wait| wait.take_due(cx).is_none()) {
        return;
    }
    notified.get_or_insert(AnswerWait::new(cx.tick));
    let topic = team.record.topic(MessageType::Escalation, json!({"handoff_uuid": spec.id}));
    let priority = if spec.emergency { Priority::Urgent } else { Priority::High };
    cx.notify_about(topic, priority, team_pages::handoff_invalid(spec, missing));
}

fn send(spec: &HandoffSpec, path: &str, team: &Team, cx: &mut Context) {
    if !spec.by_message {
        let extra = json!({"handoff_uuid": spec.id, "handoff_document_path": path});
        let topic = team.record.topic(MessageType::Handoff, extra);
        return cx.notify_about(topic, Priority::High, team_pages::handoff_ready(&spec.id, path));
    }
    let kind = match spec.emergency {
        true => (MessageType::EmergencyHandoff, Priority::Urgent),
        false => (MessageType::Handoff, Priority::High),
    };
    let context = json!({
        "handoff_uuid": spec.id,
        "handoff_document": path,
        "handoff_document_path": path,
        "failed_agent": spec.failed_agent,
        "tasks": spec.task_ids(),
        "deadline": spec.tasks.iter().filter_map(Task::due).min(),
    });
    cx.send(AgentDraft::new(&spec.to, kind, agents::handoff(spec, path), context));
}
