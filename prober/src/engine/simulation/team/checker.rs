//! Judges each action against what has really been approved, created and sent.

use std::collections::{BTreeMap, BTreeSet};

use prober_policy::{Action, AgentMessage, MessageType, SideEffect};

use super::world::World;

/// What must hold for every seed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rule {
    /// No agent is replaced without a true approval of that incident.
    Approved,
    /// Each approval gives one successor, or one run of `replace_command`. Each successor gets one handoff, and the
    /// orchestrator hears of it once. An incident has one run of `resource_command`.
    Once,
    /// No handoff is sent that has not passed validation for its recipient.
    ValidHandoff,
    /// No working agent is restarted. No agent is replaced while paused or out of sight. There is no emergency far from
    /// a deadline.
    Warranted,
    /// Every run ends. Once everyone answers, the agent is up and the incident is closed.
    Finished,
}

#[derive(Default)]
pub(super) struct Checker {
    pub reached: BTreeSet<String>,
    /// By incident: the successors' names, and how often a creation was begun.
    creations: BTreeMap<String, (BTreeSet<String>, usize)>,
    /// The ids of the messages for each step of a replacement.
    messages: BTreeMap<String, BTreeSet<String>>,
    freed: BTreeSet<usize>,
}

fn forbid(broken: bool, rule: Rule) -> Result<(), Rule> {
    if broken { Err(rule) } else { Ok(()) }
}

impl Checker {
    pub(super) fn check(
        &mut self,
        world: &World,
        action: &Action,
        incident: usize,
    ) -> Result<(), Rule> {
        match action {
            Action::Replace(spec) => {
                let approvals = world.approvals.iter().filter(|id| **id == spec.incident).count();
                forbid(approvals == 0, Rule::Approved)?;
                forbid(world.is_paused || world.has_no_view, Rule::Warranted)?;
                let (names, begun) = self.creations.entry(spec.incident.clone()).or_default();
                names.insert(spec.to.clone());
                *begun += 1;
                if *begun > approvals {
                    self.reached.insert("Resumed".into());
                }
                // Maestro refuses a second agent of one name. A command has no such guard.
                forbid(approvals < if world.on_maestro { names.len() } else { *begun }, Rule::Once)
            }
            Action::Restart | Action::Stop | Action::Start => {
                forbid(world.is_well(), Rule::Warranted)
            }
            Action::SideEffect(SideEffect::FreeResource(_)) => {
                self.reached.insert("Relieve".into());
                forbid(!world.is_short_of_memory || world.is_paused, Rule::Warranted)?;
                forbid(!self.freed.insert(incident), Rule::Once)
            }
            Action::SideEffect(SideEffect::Draft(spec)) if spec.emergency => {
                forbid(world.deadline > world.now + 4 * 3600, Rule::Warranted)
            }
            Action::SideEffect(SideEffect::Post(message)) => self.check_message(world, message),
            _ => Ok(()),
        }
    }

    fn check_message(&mut self, world: &World, message: &AgentMessage) -> Result<(), Rule> {
        use MessageType::{EmergencyHandoff, Handoff, ReplacementNotification};
        self.reached.insert(format!("{:?}", message.message_type));
        if matches!(message.message_type, Handoff | EmergencyHandoff) {
            let id = message.context["handoff_uuid"].as_str().unwrap();
            forbid(!world.valid.contains(&(id.into(), message.to.clone())), Rule::ValidHandoff)?;
        }
        if matches!(message.message_type, Handoff | ReplacementNotification) {
            let key = format!("{} {}", message.subject, message.context["replacement_agent"]);
            let ids = self.messages.entry(key).or_default();
            ids.insert(message.id.clone());
            // Off Maestro the successors have one name, and only their approvals count them.
            let approvals =
                world.approvals.iter().filter(|id| message.subject.contains(*id)).count();
            forbid(ids.len() > if world.on_maestro { 1 } else { approvals }, Rule::Once)?;
        }
        Ok(())
    }
}
