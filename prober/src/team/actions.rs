//! Does what the policy decides for a team: replacements, handoffs and messages.

use std::ffi::OsString;

use anyhow::Result;
use prober_policy::HandoffSpec;
use serde_json::{Value, json};
use tracing::warn;

use super::maestro::succession_mark;
use super::{Member, artifacts, handoff};
use crate::settings::Argv;
use crate::sys::command::Launch;
use crate::target::ProbeResult;

/// What a successor takes from the record of the agent that it replaces.
const INHERITED: [&str; 6] =
    ["program", "programArgs", "model", "permissionMode", "workingDirectory", "tags"];

impl Member<'_> {
    /// Creates the successor of a failed agent on the team's server. If the target has a
    /// `replace_command`, that is returned instead, for the caller to start.
    pub(crate) async fn replace(
        &self,
        spec: &HandoffSpec,
        probe: &ProbeResult,
    ) -> Result<Option<Launch>> {
        let client = self.client();
        let is_old = probe.facts.team.as_ref().is_some_and(|team| team.agent != spec.to);
        let old_id = probe.agent_id.as_deref().filter(|_| is_old);
        // The old agent is kept, so that a person can look into it. A broken one must not bar its successor.
        if let Some(old_id) = old_id.filter(|_| probe.actions.stop.is_some())
            && let Err(error) = client.hibernate(old_id).await
        {
            warn!(subject = self.target.name, "{error}");
        }
        if let Some(command) = &self.target.escalation.replace_command {
            return self.replace_command(command, spec).map(Some);
        }
        let id = match client.id_of(&spec.to).await? {
            Some(id) => id,
            None => client.create(&self.definition(spec, old_id).await?).await?,
        };
        client.wake(&id).await?;
        Ok(None)
    }

    fn replace_command(&self, command: &Argv, spec: &HandoffSpec) -> Result<Launch> {
        let mut launch = self.target.commands.launch(command)?;
        let artifacts = artifacts::folder(self.team, &spec.failed_agent, &spec.incident);
        let variables: [(&str, OsString); 6] = [
            ("PROBER_TARGET", (&self.target.name).into()),
            ("PROBER_INCIDENT", (&spec.incident).into()),
            ("PROBER_FAILED_AGENT", (&spec.failed_agent).into()),
            ("PROBER_REPLACEMENT", (&spec.to).into()),
            ("PROBER_HANDOFF", handoff::path(self.team, spec).into()),
            ("PROBER_ARTIFACTS", artifacts.into()),
        ];
        launch.env.extend(variables.map(|(name, value)| (name.into(), value)));
        Ok(launch)
    }

    async fn definition(&self, spec: &HandoffSpec, old_id: Option<&str>) -> Result<Value> {
        let mark = succession_mark(&spec.failed_agent);
        let mut definition = json!({
            "name": spec.to,
            "program": "claude",
            "taskDescription": format!("{mark}. Its handoff follows by message."),
        });
        if let Some(cwd) = &self.target.commands.cwd {
            definition["workingDirectory"] = json!(cwd.to_string_lossy());
        }
        let record = match old_id {
            Some(id) => self.client().record(id).await?.unwrap_or_default(),
            None => Value::Null,
        };
        for name in INHERITED.into_iter().filter(|name| !record[name].is_null()) {
            definition[name] = record[name].clone();
        }
        Ok(definition)
    }

    /// Copies the target's artifacts, and returns a line on what was kept.
    pub(crate) async fn preserve_artifacts(&self, agent: &str, incident: &str) -> Result<String> {
        let folder = artifacts::folder(self.team, agent, incident);
        let paths = self.target.escalation.artifacts.clone();
        tokio::task::spawn_blocking(move || artifacts::preserve(&paths, &folder)).await?
    }

    /// Returns the path of a valid handoff document.
    pub(crate) async fn draft_handoff(&self, spec: &HandoffSpec) -> Result<String> {
        Ok(handoff::draft(self.team, self.client(), spec).await?.display().to_string())
    }
}
