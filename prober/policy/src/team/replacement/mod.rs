//! The last resort: a new agent in place of one that has failed for good. Each approval allows one
//! attempt to create it, and each stage is stored before anything is done in it.

mod approval;
mod successor;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::answers::AnswerWait;
use super::emergency::Emergency;
use super::handoff::{self, Handoff, HandoffSpec};
use super::{ReplacementOption, SideEffect, Target, Team};
use crate::context::Context;
use crate::messages::{records, status};
use crate::record::{AttemptResult, Strategy};
use crate::{Class, Condition, TargetStatus, Verdict};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Replacement {
    /// Its recipient is the successor, once one has been named.
    spec: HandoffSpec,
    stage: Stage,
    /// The handoff to a successor that has failed. It is taken up again if that one comes back.
    #[serde(default)]
    set_aside: Option<Box<Handoff>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Preserving,
    /// The request is due, for this reason. It waits here while pages are muted.
    Asking {
        why: String,
    },
    Waiting {
        requested_at: Timestamp,
        wait: AnswerWait,
    },
    Rejected {
        /// This is kept only if a message rejected it, since a message must not overrule a person.
        requested_at: Option<Timestamp>,
    },
    Approved,
    Creating {
        resumed: u32,
        /// How the recovery step ended, unless it was cut short.
        result: Option<Result<(), String>>,
    },
    HandingOver(Box<Handoff>),
}

/// What a replacement needs of the rest of the step.
pub(super) enum Progress {
    None,
    /// Begin the recovery attempt that creates this successor.
    Create(Box<HandoffSpec>),
    /// The successor has taken over.
    Complete,
}

/// Opens, advances or ends the replacement in `slot`.
pub(super) fn update(
    slot: &mut Option<Replacement>,
    emergencies: &[Emergency],
    target: Target,
    team: &mut Team,
    cx: &mut Context,
) -> Progress {
    let stored = slot.take();
    let Some(option) = &team.view.replacing else { return Progress::None };
    if target.left_stopped && stored.as_ref().is_some_and(Replacement::is_under_way) {
        record(AttemptResult::Failed, records::STOPPED_ON_PURPOSE, cx);
        return Progress::None;
    }
    let is_well = target.probe.condition == Condition::Up && target.probe.lost_data.is_none();
    let is_over = !target.has_outage && (is_well || target.left_stopped);
    let open = || if is_over { None } else { Replacement::open(target, team, cx) };
    let Some(mut replacement) = stored.or_else(open) else { return Progress::None };

    if let Some(spec) = replacement.take_late_acceptance(team, cx) {
        replacement.withdraw_request(team, cx);
        return successor::complete(&spec, team, cx);
    }
    if is_over && !replacement.is_under_way() {
        // Once a creation has been tried, what has come up is taken for the successor.
        if !(is_well && replacement.spec.to == team.view.agent) {
            replacement.withdraw_request(team, cx);
            return Progress::None;
        }
        let created = Stage::Creating { resumed: 0, result: Some(Ok(())) };
        replacement.stage = replacement.set_aside.take().map_or(created, Stage::HandingOver);
    }
    replacement.apply_answer(team, cx);
    let progress = replacement.advance(option, emergencies, target, team, cx);
    if !matches!(progress, Progress::Complete) {
        *slot = Some(replacement);
    }
    progress
}

impl Replacement {
    /// It takes a terminal incident, and a probe of its own that still finds the target failing.
    fn open(target: Target, team: &Team, cx: &mut Context) -> Option<Self> {
        let is_sure = target.probe.condition != Condition::Unknown && !target.is_recovering;
        if team.record.incident()?.class != Class::Terminal || !is_sure || cx.is_paused() {
            return None;
        }
        let spec = HandoffSpec::new("RH", team)?;
        record(AttemptResult::Started, records::FAILURE_CONFIRMED, cx);
        Some(Self { spec, stage: Stage::Preserving, set_aside: None })
    }

    /// Does the work of the present stage.
    fn advance(
        &mut self,
        option: &ReplacementOption,
        emergencies: &[Emergency],
        target: Target,
        team: &mut Team,
        cx: &mut Context,
    ) -> Progress {
        let may_create = !target.is_recovering
            && !cx.is_paused()
            && target.probe.condition != Condition::Unknown
            && !target.has_planned_restart;
        match &mut self.stage {
            Stage::Preserving => {
                let (agent, incident) =
                    (self.spec.failed_agent.clone(), self.spec.incident.clone());
                cx.run(SideEffect::Preserve { agent, incident });
                cx.probe_again_now();
            }
            Stage::Asking { .. } | Stage::Waiting { .. } if !cx.is_muted() => {
                self.seek_approval(team, cx)
            }
            Stage::Approved if may_create => {
                self.set_aside = None;
                return self.create(option, 0, team.view);
            }
            Stage::Creating { resumed, result } if may_create => match (result.take(), *resumed) {
                (Some(Ok(())), _) => return self.introduce(emergencies, team, cx),
                (None, resumed) if option.repeatable && resumed < successor::MAX_RESUMPTIONS => {
                    return self.create(option, resumed + 1, team.view);
                }
                (None, _) => self.ask_again(records::creation_failed(records::INTERRUPTED), cx),
                (Some(Err(cause)), _) => {
                    // Off Maestro nothing tells a successor from the old one, so a failure is believed.
                    if !team.view.on_maestro {
                        self.spec.to.clear();
                    }
                    self.ask_again(records::creation_failed(&cause), cx);
                }
            },
            Stage::HandingOver(handoff) => {
                if let Progress::Complete = successor::hand_over(handoff, team, cx) {
                    return Progress::Complete;
                }
                if target.is_escalated || target.probe.lost_data.is_some() {
                    self.set_aside = Some(handoff.clone());
                    self.ask_again(records::successor_failed(&target.probe.summary), cx);
                }
            }
            _ => {}
        }
        Progress::None
    }

    fn ask_again(&mut self, why: String, cx: &mut Context) {
        self.stage = Stage::Asking { why };
        cx.probe_again_now();
    }

    /// The spec of the handoff that was set aside, if its recipient has accepted it after all.
    fn take_late_acceptance(&mut self, team: &mut Team, cx: &mut Context) -> Option<HandoffSpec> {
        let handoff = self.set_aside.as_mut().filter(|it| it.is_sent())?;
        let handoff::Progress::Answered { accepted } = handoff.advance(team, cx) else {
            return None;
        };
        if !accepted {
            handoff.await_answer(cx);
        }
        accepted.then(|| handoff.spec.clone())
    }

    fn is_under_way(&self) -> bool {
        matches!(self.stage, Stage::Creating { .. } | Stage::HandingOver(_))
    }

    /// The successor stays expected, since a creation that seemed to fail may yet bring it about.
    pub(super) fn being_created(&self) -> Option<String> {
        Some(self.spec.to.clone()).filter(|name| !name.is_empty())
    }

    pub(super) fn handoff(&self) -> Option<&Handoff> {
        match &self.stage {
            Stage::HandingOver(handoff) => Some(handoff),
            _ => self.set_aside.as_deref().filter(|it| it.is_sent()),
        }
    }

    pub(super) fn handoff_mut(&mut self) -> Option<&mut Handoff> {
        if let Stage::HandingOver(handoff) = &mut self.stage { Some(handoff) } else { None }
    }

    /// A failure to preserve does not stop the request: whoever approves is told of it.
    pub(super) fn record_preserved(&mut self, result: Result<String, String>) {
        let kept = result.unwrap_or_else(|cause| records::nothing_preserved(&cause));
        self.spec.artifacts = Some(kept).filter(|kept| !kept.is_empty());
        self.stage = Stage::Asking { why: self.spec.failure_reason.clone() };
    }

    pub(super) fn record_creation(&mut self, outcome: Result<(), String>) {
        if let Stage::Creating { result, .. } = &mut self.stage {
            *result = Some(outcome);
        }
    }

    /// Adds what the replacement waits for to the target's status.
    pub(super) fn describe(&self, target: &mut TargetStatus) {
        match self.stage {
            Stage::Asking { .. } | Stage::Waiting { .. } => {
                target.next += &status::and_waits_for_approval(&self.spec.incident)
            }
            Stage::HandingOver(_) => {
                target.worsen_to(Verdict::Degraded);
                target.next += &status::and_waits_for_handoff(&self.spec.id);
            }
            _ => {}
        }
    }
}

fn record(result: AttemptResult, details: impl Into<String>, cx: &mut Context) {
    cx.record(Strategy::Replacement, result, details);
}
