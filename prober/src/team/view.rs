//! What is seen of a target's team: its tasks, the other agents, and the prober's mail.

use std::cmp::Reverse;

use prober_policy::{
    Condition, Facts, Fault, Mail, PROBER_AGENT, ReplacementOption, Roles, Task, TeamProbeHints,
    TeamView,
};
use readiness_api::Problem;

use super::maestro::{Agent, MaestroClient, MaestroError, MessageSummary};
use super::mail::MailKind;
use super::settings::Team;
use super::{Member, files, mail};

/// How many messages are opened at one probe.
const MOST_OPENED: usize = 30;
pub(crate) const LATEST: [(&str, &str); 1] = [("limit", "200")];

impl Member<'_> {
    /// What the settings alone tell of the team of `agent`.
    pub(crate) fn outline(&self, agent: &str) -> TeamView {
        let Member { team, target, .. } = self;
        let replacing = ReplacementOption { successor: agent.into(), repeatable: false };
        TeamView {
            agent: agent.into(),
            roles: team.uses_maestro.then(|| Roles {
                manager: team.manager.clone(),
                orchestrator: team.orchestrator.clone(),
                approves_by_message: team.approve_by_message,
            }),
            has_channel: team.has_channel,
            emergency_handoff: team.uses_maestro && team.emergency_handoff,
            reassigns: team.reassign_blockers.clone(),
            replacing: target.escalation.replace_command.as_ref().map(|_| replacing),
            ..TeamView::default()
        }
    }

    /// Adds the team to the probe of a target that is not on the team's server itself. While the target is
    /// well, nothing is read.
    pub(crate) async fn add_team(&self, expecting: &TeamProbeHints, facts: &mut Facts) {
        let (team, client) = (self.team, self.client());
        let mut view = self.outline(&self.target.name.to_ascii_lowercase());
        if facts.judge().condition != Condition::Up || expecting.mail {
            let tasks = files::tasks(team);
            // With Maestro in use, the prober's own run reports them, once for all targets.
            facts
                .faults
                .extend(malformed(files::TASKS, &tasks.faults).filter(|_| !team.uses_maestro));
            view.tasks = tasks.items;
            if team.uses_maestro {
                let agents = client.agents().await.unwrap_or_default();
                note_available(team, &mut view, &agents);
                let inbox = client.inbox(&team.mailbox.from, &LATEST).await;
                let inbox = with_known_senders(inbox.unwrap_or_default(), &agents, team);
                view.mail = open_answers(client, &inbox).await;
            }
        }
        facts.team = Some(view.into());
    }

    /// Adds the prober's own share of the team to its probe of itself: the blockers in its inbox, and what
    /// is wrong for the whole team.
    pub(crate) async fn add_own_inbox(&self, facts: &mut Facts) {
        let (team, client) = (self.team, self.client());
        let tasks = files::tasks(team);
        facts.faults.extend(malformed(files::TASKS, &tasks.faults));
        facts.faults.extend(malformed(files::HEARTBEATS, &files::heartbeats(team).faults));
        let mut view = TeamView { tasks: tasks.items, ..self.outline(PROBER_AGENT) };
        let from = &team.mailbox.from;
        let read = async {
            let agents = client.agents().await?;
            if agents.iter().all(|agent| agent.name != *from) {
                return Err(MaestroError::NoAgent(from.clone()));
            }
            let unread = client.inbox(from, &[("status", "unread"), ("limit", "0")]).await?;
            Ok((with_known_senders(unread, &agents, team), agents))
        };
        match read.await {
            Ok((unread, agents)) => {
                note_available(team, &mut view, &agents);
                let mut ours: Vec<_> =
                    unread.iter().rev().filter_map(|row| Some((row, MailKind::of(row)?))).collect();
                // Blockers may be left unread for want of room, and must not keep out what would make some.
                ours.sort_by_key(|(_, kind)| *kind == MailKind::Blocker);
                for (row, kind) in ours.into_iter().take(MOST_OPENED * 4) {
                    view.mail.extend(mail::open(client, row, kind).await);
                }
                view.mail.sort_by_key(|mail| mail.at);
            }
            Err(cause) => facts.faults.push(unreadable_inbox(&cause, team)),
        }
        facts.team = Some(view.into());
    }
}

fn unreadable_inbox(cause: &MaestroError, team: &Team) -> Fault {
    let advice = match cause {
        MaestroError::NoAgent(_) => {
            "Register an agent of that name, or set `from` in [team].".into()
        }
        _ => format!(
            "Start it. Until then messages wait in {}.",
            team.mailbox.fallback_dir.display()
        ),
    };
    Fault::new(Problem::TeamInbox, format!("it can read no messages ({cause})")).advised(advice)
}

/// A file that is being written is malformed for a moment, so this waits before it pages.
fn malformed(name: &str, faults: &[String]) -> Option<Fault> {
    let (first, rest) = faults.split_first()?;
    let more = if rest.is_empty() { String::new() } else { format!(" (and {} more)", rest.len()) };
    Some(Fault::new(Problem::TeamFile, format!("{first}{more}")).about(name))
}

/// With each sender called as the config calls it. Maestro may give an id, or leave out a host.
pub(crate) fn with_known_senders(
    mut inbox: Vec<MessageSummary>,
    agents: &[Agent],
    settings: &Team,
) -> Vec<MessageSummary> {
    for row in &mut inbox {
        let is_it = |it: &&Agent| it.id.eq_ignore_ascii_case(&row.from) || it.name == row.from;
        let elsewhere = [&settings.manager, &settings.orchestrator]
            .into_iter()
            .find(|role| role.split_once('@').is_some_and(|(name, _)| name == row.from));
        if let Some(name) = agents.iter().find(is_it).map(|agent| &agent.name).or(elsewhere) {
            row.from.clone_from(name);
        }
    }
    inbox
}

/// The latest approvals and acknowledgements, oldest first.
pub(crate) async fn open_answers(client: MaestroClient<'_>, inbox: &[MessageSummary]) -> Vec<Mail> {
    let sorted = inbox.iter().filter_map(|row| Some((row, MailKind::of(row)?)));
    let wanted = sorted.filter(|(_, kind)| {
        matches!(kind, MailKind::Approval | MailKind::Acknowledgement | MailKind::Refusal)
    });
    let mut mail = Vec::new();
    for (row, kind) in wanted.take(MOST_OPENED).collect::<Vec<_>>().into_iter().rev() {
        mail.extend(mail::open(client, row, kind).await);
    }
    mail
}

/// Lists the agents that could take on work, the least busy first.
pub(crate) fn note_available(settings: &Team, team: &mut TeamView, agents: &[Agent]) {
    team.agents_known = !agents.is_empty();
    let reserved = [&settings.mailbox.from, &settings.manager, &settings.orchestrator];
    let may_stand_in = |name: &String| match &settings.stand_ins[..] {
        [] => !reserved.contains(&name),
        listed => listed.contains(name),
    };
    let mut agents: Vec<_> = agents
        .iter()
        .filter(|it| it.is_online() && it.name != team.agent && may_stand_in(&it.name))
        .collect();
    let load =
        |name: &str| team.tasks.iter().flatten().filter(|task: &&Task| task.agent == name).count();
    agents.sort_by_cached_key(|agent| {
        (load(&agent.name), Reverse(agent.status == "idle"), agent.name.clone())
    });
    team.available = agents.into_iter().map(|agent| agent.name.clone()).collect();
}
