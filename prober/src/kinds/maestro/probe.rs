//! Finds the agent in Maestro's registry, and reads its session, its heartbeats and its mail.

use std::cmp::Reverse;

use anyhow::Result;
use prober_policy::{
    Facts, Heartbeat, Priority, ReplacementOption, RestartCapability, TeamView, Unread,
};
use readiness_api::ProcessState;
use serde::{Deserialize, Serialize};

use super::actions::Steps;
use super::place::Place;
use super::program::{self, Program};
use super::{MaestroAgent, actions};
use crate::sys::http::names_this_machine;
use crate::target::{ProbeContext, ProbeResult};
use crate::team::{
    Agent, LATEST, MaestroClient, MaestroError, Member, MessageSummary, Presence, files,
    note_available, open_answers, succession_mark, with_known_senders,
};

const MISSED_HEARTBEATS: u32 = 3;
const OUTSIDE: &str = "it has no session in AI Maestro, and a wake could start a second copy";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct MaestroNotes {
    watched: Option<WatchedAgent>,
    #[serde(skip_serializing_if = "Option::is_none")]
    program: Option<Program>,
}

/// The agent that a target stands for now, which after a replacement is not the one in the config.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct WatchedAgent {
    /// Another name in the config ends this.
    configured: String,
    name: String,
    id: String,
    #[serde(default)]
    predecessors: Vec<String>,
    place: Option<Place>,
    /// Maestro has said so. It forgets that when it next rewrites its registry for a new session.
    #[serde(default)]
    deleted: bool,
}

/// The team is shown to the policy even when Maestro does not answer.
pub(super) async fn probe(maestro: &MaestroAgent, cx: ProbeContext<'_>) -> ProbeResult {
    let member = Member { target: cx.target, team: &maestro.team, http: cx.http };
    let mut notes: MaestroNotes = cx.notes.load();
    notes.watched.take_if(|watched| watched.configured != maestro.agent);
    let name = notes.watched.as_ref().map_or(&maestro.agent, |watched| &watched.name);
    let mut team = TeamView { on_maestro: true, ..member.outline(name) };
    team.predecessors = notes.watched.iter().flat_map(|it| it.predecessors.clone()).collect();
    if maestro.replace && team.replacing.is_none() {
        team.replacing = Some(ReplacementOption { successor: String::new(), repeatable: true });
    }
    team.tasks = files::tasks(&maestro.team).items;
    let result =
        AgentProbe { client: member.client(), cx: &cx, maestro }.run(&mut team, &mut notes).await;
    cx.notes.store(&notes);
    let mut probe = result.unwrap_or_else(|cause| ProbeResult::unknown(&cause.into()));
    probe.facts.team = Some(team.into());
    probe
}

struct AgentProbe<'a> {
    client: MaestroClient<'a>,
    cx: &'a ProbeContext<'a>,
    maestro: &'a MaestroAgent,
}

impl AgentProbe<'_> {
    async fn run(
        &self,
        team: &mut TeamView,
        notes: &mut MaestroNotes,
    ) -> Result<ProbeResult, MaestroError> {
        let (settings, expecting) = (&*self.maestro.team, &self.cx.notes.expecting);
        let agents = self.client.agents().await?;
        let find = |name: &String| agents.iter().find(|it| it.name == *name);
        let successor = expecting.successor.as_ref().and_then(find);
        let mut agent = successor.or(find(&team.agent));
        if notes.watched.is_none() && !agent.is_some_and(Agent::is_online) {
            agent = self.last_successor(&agents).await?.or(agent);
        }
        let agent = agent.map(|agent| (agent, self.watch(agent, successor.is_some(), team, notes)));
        if let Some(replacing) = &mut team.replacing {
            // A lower number that is free may be that of one that was deleted.
            let names = agents.iter().map(|agent| &agent.name).chain([&team.agent]);
            let last = names.filter_map(|name| self.number_of(name)).fold(1, u32::max);
            replacing.successor = format!("{}-{}", self.maestro.agent, u64::from(last) + 1);
        }
        note_available(settings, team, &agents);
        let inbox = self.client.inbox(&settings.mailbox.from, &LATEST).await?;
        let inbox = with_known_senders(inbox, &agents, settings);
        team.last_message =
            inbox.iter().filter(|row| row.from == team.agent).map(|row| row.at).max();
        if expecting.mail {
            team.mail = open_answers(self.client, &inbox).await;
        }
        let Some((agent, place)) = agent else { return self.missing(&team.agent, notes).await };

        let seen = if agent.is_online() {
            team.heartbeat = self.heartbeat(agent, team).await?;
            let unread =
                self.client.inbox(&agent.name, &[("status", "unread"), ("limit", "100")]).await?;
            team.unread = self.unacknowledged(with_known_senders(unread, &agents, settings));
            match self.trouble(agent, team, notes) {
                // It is given the time of a hang, since a person may be about to start it again.
                Some(trouble) => {
                    let state = format!("in its session, but {trouble}");
                    Facts::new(ProcessState::Hung, self.summary(agent, &state))
                }
                None => Facts::new(ProcessState::Alive, self.summary(agent, "online")),
            }
        } else if place == Place::Outside {
            // That it has stopped calling does not show that it is gone.
            Facts::new(ProcessState::Hung, self.summary(agent, "offline"))
        } else {
            Facts::new(ProcessState::Dead, self.summary(agent, "offline"))
        };
        // Without a mailbox no answer could arrive, and every agent would seem silent.
        if agents.iter().all(|it| it.name != settings.mailbox.from) {
            team.heartbeat = None;
        }
        let mut probe = ProbeResult { agent_id: Some(agent.id.clone()), ..ProbeResult::new(seen) };
        let steps = Steps {
            team: self.maestro.team.clone(),
            http: self.cx.http.clone(),
            agent: agent.clone(),
            grace: self.cx.thresholds.restart_grace_period,
        };
        let obstacle = match place {
            Place::Left(_) | Place::Outside => Some(OUTSIDE.into()),
            Place::Managed => agent.lookalike(&agents).map(|other| {
                format!("AI Maestro would take the session of {} for its own", other.name)
            }),
        };
        actions::set_actions(&mut probe, steps, &self.cx.target.commands, obstacle);
        Ok(probe)
    }

    /// What this machine's processes show of an agent that heartbeats do not watch.
    fn trouble(
        &self,
        agent: &Agent,
        team: &TeamView,
        notes: &mut MaestroNotes,
    ) -> Option<&'static str> {
        let host = self.maestro.team.mailbox.url.host_str().unwrap_or_default();
        let is_here = agent.presence == Presence::Session
            && !agent.in_container
            && !agent.is_terminal
            && names_this_machine(host.trim_matches(['[', ']']));
        (is_here && team.heartbeat.is_none())
            .then(|| program::trouble(&agent.id, &mut notes.program))?
    }

    /// Makes the target stand for `agent`, and returns where that agent runs.
    fn watch(
        &self,
        agent: &Agent,
        is_successor: bool,
        team: &mut TeamView,
        notes: &mut MaestroNotes,
    ) -> Place {
        if agent.name != team.agent {
            team.predecessors.push(std::mem::replace(&mut team.agent, agent.name.clone()));
        }
        let before = notes.watched.take().filter(|it| it.id == agent.id).and_then(|it| it.place);
        let place = Place::of(agent, before.or(is_successor.then_some(Place::Managed)));
        notes.watched = Some(WatchedAgent {
            configured: self.maestro.agent.clone(),
            name: agent.name.clone(),
            id: agent.id.clone(),
            predecessors: team.predecessors.clone(),
            place: Some(place),
            deleted: false,
        });
        place
    }

    /// The N of `AGENT-N`.
    fn number_of(&self, name: &str) -> Option<u32> {
        name.strip_prefix(&self.maestro.agent)?.strip_prefix('-')?.parse().ok()
    }

    /// With no state to say so, only the registry shows that the agent was replaced, and must stay asleep.
    async fn last_successor<'g>(
        &self,
        agents: &'g [Agent],
    ) -> Result<Option<&'g Agent>, MaestroError> {
        let is_numbered = |it: &&Agent| self.number_of(&it.name).is_some();
        let mut numbered: Vec<_> = agents.iter().filter(is_numbered).collect();
        numbered.sort_by_key(|agent| Reverse(self.number_of(&agent.name)));
        let mark = succession_mark(&self.maestro.agent);
        for agent in numbered {
            let record = self.client.record(&agent.id).await?.unwrap_or_default();
            if record["taskDescription"].as_str().is_some_and(|it| it.starts_with(&mark)) {
                return Ok(Some(agent));
            }
        }
        Ok(None)
    }

    fn summary(&self, agent: &Agent, state: &str) -> String {
        match agent.name == self.maestro.agent {
            true => state.into(),
            false => format!("{state} (as {})", agent.name),
        }
    }

    /// One that was never there is a slip in the config. One that was has been deleted, or lost.
    async fn missing(
        &self,
        name: &str,
        notes: &mut MaestroNotes,
    ) -> Result<ProbeResult, MaestroError> {
        let watched = notes.watched.as_mut().ok_or_else(|| MaestroError::NoAgent(name.into()))?;
        // It has been renamed.
        if self.client.record(&watched.id).await?.is_some() {
            return Err(MaestroError::NoAgent(name.into()));
        }
        watched.deleted = watched.deleted || self.client.was_deleted(&watched.id).await?;
        let seen = if watched.deleted {
            Facts { is_removed: true, ..Facts::new(ProcessState::Stopped, "deleted") }
        } else {
            Facts {
                lost_data: Some("AI Maestro's registry no longer has it".into()),
                ..Facts::new(ProcessState::Dead, "gone from AI Maestro")
            }
        };
        let capability = RestartCapability::None("there is no agent to wake".into());
        Ok(ProbeResult::new(Facts { capability, ..seen }))
    }

    /// Heartbeats cost the agent a turn each, so there are none unless they are asked for.
    async fn heartbeat(
        &self,
        agent: &Agent,
        team: &TeamView,
    ) -> Result<Option<Heartbeat>, MaestroError> {
        let listed = files::heartbeats(&self.maestro.team).items.unwrap_or_default();
        let of = |name: &str| listed.iter().find(|it| it.agent == name);
        let entry = of(&agent.name).or_else(|| of(&self.maestro.agent));
        let interval = self.maestro.heartbeat_interval.or(entry.map(|it| it.interval));
        let Some(interval) = interval.filter(|it| !it.is_zero()) else { return Ok(None) };
        let misses = self.maestro.missed_heartbeats.or(entry.map(|it| it.misses));
        // One from the future would hide every later one.
        let limit = jiff::Timestamp::now().checked_add(interval).ok();
        let last_call = match agent.presence {
            // A container calls on a timer, however its agent is.
            Presence::Standalone(at) if !agent.in_container => at,
            _ => None,
        };
        let signs = [
            self.client.last_active(&agent.id).await?,
            last_call,
            team.last_message,
            of(&agent.name).and_then(|it| it.last),
        ];
        let last_sign = signs.into_iter().filter(|at| *at <= limit).max().flatten();
        Ok(Some(Heartbeat { last_sign, interval, misses: misses.unwrap_or(MISSED_HEARTBEATS) }))
    }

    /// The prober's own messages are followed up in their own ways.
    fn unacknowledged(&self, unread: Vec<MessageSummary>) -> Vec<Unread> {
        let others = unread.into_iter().filter(|row| row.from != self.maestro.team.mailbox.from);
        let each = others.map(|row| {
            let priority = serde_json::from_value(row.priority.into()).unwrap_or(Priority::Normal);
            Unread { id: row.id, at: row.at, priority }
        });
        each.collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn notes_of_version_1_are_read() {
        let stored = serde_json::json!({
            "watched": {"configured": "api", "name": "api-2", "id": "7", "predecessors": ["api"]},
        });
        crate::store::assert_notes_are_read::<super::MaestroNotes>(&stored);
    }
}
