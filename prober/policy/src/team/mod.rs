//! What a target in a team needs beyond restarts. None of it runs for a target whose observation has
//! no [`TeamView`].

mod answers;
mod blockers;
mod emergency;
mod handoff;
mod heartbeat;
mod inquiries;
mod outbox;
mod replacement;
mod state;
mod view;

use serde_json::json;

use self::answers::HandledIds;
pub use self::blockers::Blocker;
pub use self::handoff::HandoffSpec;
pub(crate) use self::outbox::AgentDraft;
pub use self::outbox::AgentMessage;
use self::replacement::Progress;
pub use self::state::TeamProbeHints;
pub(crate) use self::state::TeamState;
pub use self::view::{
    Answer, BlockerReport, Heartbeat, Mail, MailContent, ReplacementOption, Reply, Roles, Task,
    TeamView, Unread,
};
use crate::context::Context;
use crate::escalation::EscalationReason;
use crate::incident::IncidentChange;
use crate::messages::{pages, team_pages};
use crate::record::Record;
use crate::{MessageType, Observation, Priority, Resource, TargetState, planned, recovery};

/// The [`TeamView::agent`] of the prober itself, which takes the team's blockers. No agent can have this name.
pub const PROBER_AGENT: &str = "(the prober)";

/// Work with a result that the policy waits for. Each but `FreeResource` is safe to do twice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SideEffect {
    FreeResource(Resource),
    /// Copy the artifacts. It yields a line on what was kept.
    Preserve {
        agent: String,
        incident: String,
    },
    /// Write and validate a handoff document. It yields its path, or what is missing.
    Draft(Box<HandoffSpec>),
    Post(Box<AgentMessage>),
    MarkRead(String),
}

/// Whether a successor has taken over from the target at this step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Takeover {
    None,
    Complete,
}

/// What replacements, emergency handoffs and blockers all work with.
struct Team<'a> {
    view: &'a TeamView,
    handled: &'a mut HandledIds,
    record: &'a mut Record,
}

/// How the target stands, once recovery has done what it can at this step.
#[derive(Clone, Copy)]
struct Target<'a> {
    probe: &'a Observation<'a>,
    has_outage: bool,
    is_recovering: bool,
    is_escalated: bool,
    has_planned_restart: bool,
    left_stopped: bool,
}

/// The team's part of the main path.
pub(crate) fn update(
    state: &mut TargetState,
    probe: &Observation,
    change: &IncidentChange,
    escalation: Option<&EscalationReason>,
    cx: &mut Context,
) -> Takeover {
    let Some(view) = &probe.facts.team else {
        // The settings have been taken out, and a replacement must not keep its incident open.
        state.team.replacement = None;
        return Takeover::None;
    };
    let target = Target {
        probe,
        has_outage: state.outage.is_some(),
        is_recovering: state.attempt.is_some(),
        is_escalated: escalation.is_some(),
        has_planned_restart: planned::announcement(state, probe).is_some(),
        left_stopped: state.left_stopped,
    };
    if view.has_channel {
        notify_manager(state, view, target, change, cx);
    }
    if change.opened && change.confirmed {
        // The log gives the incident its id after this step, and handoffs need that id.
        cx.probe_again_now();
    }

    let TeamState { replacement, emergencies, missed_deadlines, handled, .. } = &mut state.team;
    let team = &mut Team { view, handled, record: &mut state.record };
    emergency::update(emergencies, missed_deadlines, replacement.is_some(), target, team, cx);
    let takeover = match replacement::update(replacement, emergencies, target, team, cx) {
        Progress::None => Takeover::None,
        Progress::Create(spec) => {
            recovery::begin_replacement(state, spec, probe, cx);
            Takeover::None
        }
        Progress::Complete => Takeover::Complete,
    };
    if let Some(replacement) = &state.team.replacement {
        replacement.describe(&mut state.status);
    }
    if view.agent == PROBER_AGENT {
        let team = &mut Team { view, handled: &mut state.team.handled, record: &mut state.record };
        blockers::update(&mut state.team.blockers, team, cx);
    }
    state.team.post_messages(cx);
    takeover
}

/// A team's manager is notified of a failure at once, while a person learns only how it went.
fn notify_manager(
    state: &TargetState,
    view: &TeamView,
    target: Target,
    change: &IncidentChange,
    cx: &mut Context,
) {
    let action = pages::the_prober(&state.status.next);
    let (message_type, priority, text) = match &change.terminal {
        Some(why) if view.replacing.is_none() => {
            (MessageType::Escalation, Priority::Urgent, team_pages::failed_for_good(why, &action))
        }
        None if change.confirmed && !target.is_escalated => {
            let text = team_pages::failure_confirmed(&target.probe.summary, &action);
            (MessageType::FailureReport, Priority::High, text)
        }
        _ => return,
    };
    let extra = json!({"planned_action": action, "awaiting_approval": false});
    let topic = state.record.topic(message_type, extra).with_manager_only(true);
    cx.notify_about(topic, priority, text);
}
