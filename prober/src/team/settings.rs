//! The table `[team]`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use readiness_probes::path::below;
use reqwest::Url;

use super::maestro::MaestroClient;
use crate::settings::{Fields, OneOrMore, parse_url};
use crate::sys::http::Http;
use crate::target::Escalation;

const DEFAULT_URL: &str = "http://127.0.0.1:23000";

/// Where the prober's messages go, and whom they are from.
#[derive(Clone, Debug)]
pub(crate) struct Mailbox {
    pub url: Url,
    pub from: String,
    pub fallback_dir: PathBuf,
}

#[derive(Clone, Debug)]
pub(crate) struct Team {
    pub mailbox: Mailbox,
    /// There is a `url`, or a target or channel that is on the server.
    pub uses_maestro: bool,
    pub has_channel: bool,
    pub manager: String,
    pub orchestrator: String,
    pub project_dir: PathBuf,
    pub approve_by_message: bool,
    pub emergency_handoff: bool,
    /// Who may be given another's work. With none, any agent may.
    pub stand_ins: Vec<String>,
    /// For a task that has none of its own.
    pub acceptance_criteria: Vec<String>,
    pub reassign_blockers: Vec<String>,
}

/// Whether Maestro could know an agent by this name.
pub(crate) fn is_agent_name(name: &str) -> bool {
    name.len() <= 100
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "/_.-@".contains(c))
}

pub(crate) fn agent_name(fields: &mut Fields, setting: &'static str) -> Result<Option<String>> {
    match fields.optional::<String>(setting)?.map(|name| name.trim().to_ascii_lowercase()) {
        Some(name) if !is_agent_name(&name) => Err(fields.error(format!(
            "`{setting}` must be an agent's name: letters, digits and any of / _ . -"
        ))),
        name => Ok(name),
    }
}

/// Of another host's agent, Maestro shows neither the state nor the inbox.
pub(crate) fn require_local(fields: &Fields, setting: &str, name: &str) -> Result<()> {
    match name.contains('@') {
        true => Err(fields.error(format!("`{setting}` cannot be on another host: take out the @"))),
        false => Ok(()),
    }
}

impl Team {
    /// A team has one server, so its `url` may stand here, or in the table of any of the `agents` and
    /// `channels` that are on that server. Those channels are given the team's settings.
    pub(crate) fn read(
        mut fields: Fields,
        agents: Vec<&mut Fields>,
        mut channels: Vec<&mut Fields>,
        state_dir: &Path,
    ) -> Result<Team> {
        let mut url: Option<Url> = fields.optional("url")?;
        let mut uses_maestro = url.is_some();
        for table in agents.into_iter().chain(channels.iter_mut().map(|it| &mut **it)) {
            uses_maestro = true;
            if let Some(own) = table.optional::<Url>("url")?
                && *url.get_or_insert(own.clone()) != own
            {
                return Err(
                    table.error("`url` differs from another; a prober works with one Maestro")
                );
            }
        }
        let project_dir: PathBuf =
            fields.optional("project_dir")?.unwrap_or_else(|| state_dir.join("team"));
        let mut name = |setting, default: &str| {
            agent_name(&mut fields, setting)
                .map(|name| name.unwrap_or(fields.default_of(setting, default.into())))
        };
        let from = name("from", "ecos-chief-of-staff")?;
        let manager = name("manager", "eama-assistant-manager")?;
        let orchestrator = name("orchestrator", "eoa-orchestrator")?;
        let mut list = |setting| {
            fields.optional::<OneOrMore<String>>(setting).map(|list| list.unwrap_or_default().0)
        };
        let stand_ins: Vec<_> =
            list("stand_ins")?.iter().map(|name| name.to_ascii_lowercase()).collect();
        let acceptance_criteria = list("acceptance_criteria")?;
        let reassign_blockers = list("reassign_blockers")?;
        require_local(&fields, "from", &from)?;
        stand_ins.iter().try_for_each(|name| require_local(&fields, "stand_ins", name))?;
        let mailbox = Mailbox {
            url: url
                .map_or_else(|| parse_url(&fields.default_of("url", DEFAULT_URL.to_owned())), Ok)?,
            from,
            fallback_dir: fields
                .optional("fallback_dir")?
                .unwrap_or(below(&project_dir, ".ecos/messages")),
        };
        let has_channel = !channels.is_empty();
        for channel in channels {
            channel.inherit("url", mailbox.url.as_str());
            channel.inherit("from", &mailbox.from);
            channel.inherit("to", &manager);
            channel.inherit("fallback_dir", &mailbox.fallback_dir.to_string_lossy());
        }
        let team = Team {
            mailbox,
            uses_maestro,
            has_channel,
            manager,
            orchestrator,
            project_dir,
            approve_by_message: fields.or("approve_by_message", false)?,
            emergency_handoff: fields.or("emergency_handoff", true)?,
            stand_ins,
            acceptance_criteria,
            reassign_blockers,
        };
        fields.finish().map(|()| team)
    }

    /// Whether a target with these settings has any use for the team.
    pub(crate) fn includes(&self, escalation: &Escalation) -> bool {
        self.uses_maestro || escalation.replace_command.is_some()
    }

    pub(crate) fn client<'a>(&'a self, http: &'a Http) -> MaestroClient<'a> {
        MaestroClient { http, mailbox: &self.mailbox }
    }

    pub(crate) fn health_file(&self, name: &str) -> PathBuf {
        below(&self.project_dir, ".ecos/agent-health").join(name)
    }

    pub(crate) fn handoffs(&self) -> PathBuf {
        below(&self.project_dir, "thoughts/shared/handoffs")
    }
}
