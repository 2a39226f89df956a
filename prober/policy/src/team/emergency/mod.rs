//! Work that cannot wait for a failed agent goes to another, for the time being and without approval.

mod offer;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::handoff::{Handoff, HandoffSpec};
use super::{AgentDraft, Target, Task, Team, TeamView};
use crate::context::Context;
use crate::deadlines::Deadline;
use crate::messages::{agents, records, team_pages};
use crate::record::{AttemptResult, Strategy};
use crate::time::Tick;
use crate::{Class, Condition, MessageType, Priority};

const MAX_EMERGENCIES: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Emergency {
    pub handoff: Handoff,
    stage: Stage,
    /// The agents that have refused it or not answered, the earliest first.
    declined: Vec<String>,
    /// A person has been paged because no one has taken it.
    notified: bool,
    /// The failed agent is back or replaced, or the work is no longer its own. Only the deadlines
    /// are still watched.
    reconciled: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Seeking {
        from: Tick,
    },
    Offered,
    Taken {
        /// When its recipient was first seen to be offline.
        offline_since: Option<Tick>,
    },
}

#[derive(PartialEq, Eq)]
enum TaskDeadlines {
    /// One is still to come or to be reported, or the tasks could not be read.
    Open,
    Over,
}

/// `missed` holds the tasks whose missed deadline needs no further report.
pub(super) fn update(
    emergencies: &mut Vec<Emergency>,
    missed: &mut Vec<String>,
    is_replacing: bool,
    target: Target,
    team: &mut Team,
    cx: &mut Context,
) {
    match &team.record.open {
        Some(open) if open.confirmed && open.is_down() => {
            // If a successor has failed too, the work that was lent is still with its recipient.
            for emergency in
                emergencies.iter_mut().filter(|it| is_replacing && it.is_with_recipient())
            {
                if open.incident.id.as_ref() == Some(&emergency.handoff.spec.incident) {
                    emergency.reconciled = false;
                }
            }
            let tasks = urgent_tasks(emergencies, open.incident.class, team.view, cx);
            if !tasks.is_empty()
                && team.view.emergency_handoff
                && emergencies.len() < MAX_EMERGENCIES
            {
                emergencies.extend(Emergency::open(tasks, missed, team, cx));
            }
        }
        None if emergencies.is_empty() => missed.clear(),
        _ => {}
    }
    let is_back = target.probe.condition == Condition::Up && !target.has_outage;
    emergencies.retain_mut(|emergency| {
        if !emergency.reconciled && is_back {
            emergency.reconcile(team.view, cx);
        } else if !emergency.reconciled && !cx.is_paused() {
            emergency.offer(team, cx);
        }
        let deadlines = emergency.watch_deadlines(missed, team, cx);
        // It is kept during a replacement, since the successor's handoff must say who has the work.
        !emergency.reconciled || is_replacing || deadlines == TaskDeadlines::Open
    });
}

/// The failed agent's tasks that are due soon, and that no present emergency holds.
fn urgent_tasks(
    emergencies: &[Emergency],
    class: Class,
    view: &TeamView,
    cx: &Context,
) -> Vec<Task> {
    let horizon = cx.now.after(cx.length(Deadline::TaskHorizon(class))).wall;
    let is_held =
        |task| emergencies.iter().any(|it| !it.reconciled && it.handoff.spec.has_task(task));
    view.tasks_of(&view.agent)
        .filter(|task| task.due().is_some_and(|due| due < horizon) && !is_held(task))
        .cloned()
        .collect()
}

impl Emergency {
    fn open(
        tasks: Vec<Task>,
        missed: &mut Vec<String>,
        team: &mut Team,
        cx: &mut Context,
    ) -> Option<Self> {
        let mut spec = HandoffSpec::new("EH", team)?;
        // A deadline that had passed already was not missed through this failure.
        let late = tasks.iter().filter(|task| task.due() < Some(spec.opened));
        missed.extend(late.map(|task| task.id.clone()));
        if let Some(open) = &mut team.record.open {
            open.emergencies += 1;
            spec.id.extend((open.emergencies > 1).then(|| format!("-{}", open.emergencies)));
        }
        let handoff =
            Handoff::new(HandoffSpec { emergency: true, by_message: true, tasks, ..spec });
        record(AttemptResult::Started, records::due_soon(&handoff.spec), cx);
        let stage = Stage::Seeking { from: cx.tick };
        Some(Self { handoff, stage, declined: Vec::new(), notified: false, reconciled: false })
    }

    fn is_with_recipient(&self) -> bool {
        matches!(self.stage, Stage::Taken { .. })
            || (self.stage == Stage::Offered && self.handoff.is_sent())
    }

    /// A line on who has which tasks, if anyone does.
    pub(super) fn lent_work(&self) -> Option<String> {
        self.is_with_recipient().then(|| records::work_lent(&self.handoff.spec))
    }

    /// Two agents may now have the same work. Both are told, as is the orchestrator, which decides.
    fn reconcile(&mut self, view: &TeamView, cx: &mut Context) {
        self.reconciled = true;
        let Some(roles) = view.roles.as_ref().filter(|_| self.is_with_recipient()) else { return };
        let (spec, returned) = (&self.handoff.spec, &view.agent);
        let context = json!({
            "handoff_uuid": spec.id,
            "returned_agent": returned,
            "receiving_agent": spec.to,
            "tasks": spec.task_ids(),
        });
        let kind = (MessageType::HandoffReconciliation, Priority::High);
        let others = [&roles.orchestrator, &spec.to];
        for agent in others.into_iter().chain(view.on_maestro.then_some(returned)) {
            let text = agents::reconcile(spec, returned, &roles.orchestrator);
            cx.send(AgentDraft::new(agent, kind, text, context.clone()));
        }
        record(AttemptResult::Success, records::reconciled_with(&spec.to), cx);
    }

    /// Reports each missed deadline once.
    fn watch_deadlines(
        &self,
        missed: &mut Vec<String>,
        team: &Team,
        cx: &mut Context,
    ) -> TaskDeadlines {
        let Some(tasks) = &team.view.tasks else { return TaskDeadlines::Open };
        let mut deadlines = TaskDeadlines::Over;
        let spec = &self.handoff.spec;
        for task in tasks.iter().filter(|task| spec.has_task(task)) {
            let Some(due) = task.due().filter(|_| !missed.contains(&task.id)) else { continue };
            if due > cx.now.wall || cx.is_muted() {
                deadlines = TaskDeadlines::Open;
                continue;
            }
            missed.push(task.id.clone());
            let text = team_pages::deadline_missed(task, due, &spec.incident);
            record(AttemptResult::Failed, &text.headline, cx);
            let extra = json!({"task_id": task.id, "deadline": due});
            cx.notify_about(
                team.record.topic(MessageType::Escalation, extra),
                Priority::Urgent,
                text,
            );
        }
        deadlines
    }
}

fn record(result: AttemptResult, details: impl Into<String>, cx: &mut Context) {
    cx.record(Strategy::EmergencyHandoff, result, details);
}
