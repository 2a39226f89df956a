//! An agent on AI Maestro.

mod actions;
mod place;
mod probe;
mod program;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::future::BoxFuture;
use prober_policy::Thresholds;

use super::kind::{Kind, ReadResult, Reader};
use crate::settings::{Commands, Fields, name_from};
use crate::target::{ProbeContext, ProbeResult, TargetContext, TargetKind};
use crate::team::{Team, agent_name, is_agent_name, require_local};

pub(super) const KIND: Kind = Kind::new("maestro", Reader::TeamAgent(read));

struct MaestroAgent {
    agent: String,
    heartbeat_interval: Option<Duration>,
    missed_heartbeats: Option<u32>,
    /// A successor may be created through Maestro.
    replace: bool,
    team: Arc<Team>,
}

fn read(fields: &mut Fields, team: &Arc<Team>) -> ReadResult {
    // With no `agent`, the target's name is the agent's.
    let name = fields.peek("name").map(str::to_ascii_lowercase).filter(|it| is_agent_name(it));
    let settings = MaestroAgent {
        agent: agent_name(fields, "agent")?
            .or(name)
            .ok_or_else(|| fields.error("`agent` is missing"))?,
        heartbeat_interval: fields.optional("heartbeat_interval")?,
        missed_heartbeats: fields.optional("missed_heartbeats")?,
        replace: fields.or("replace", false)?,
        team: team.clone(),
    };
    require_local(fields, "agent", &settings.agent)?;
    if settings.missed_heartbeats == Some(0) {
        return Err(fields.error("`missed_heartbeats` must be more than 0"));
    }
    Ok(Arc::new(settings))
}

impl TargetKind for MaestroAgent {
    fn probe<'a>(&'a self, cx: ProbeContext<'a>) -> BoxFuture<'a, Result<ProbeResult>> {
        Box::pin(async { Ok(probe::probe(self, cx).await) })
    }

    fn default_name(&self) -> Option<String> {
        Some(name_from(&self.agent))
    }

    fn default_thresholds(&self) -> Thresholds {
        Thresholds {
            // The waits of 30, 60 and 120 s between heartbeats to a silent agent.
            hung_after: Duration::from_secs(210),
            restart_grace_period: Duration::from_secs(120),
            resolve_after: Duration::ZERO,
            ..Thresholds::default()
        }
    }

    fn unique_setting(&self, _: &Commands) -> Option<(&'static str, String)> {
        Some(("agent", self.agent.clone()))
    }

    fn needs_no_command(&self) -> bool {
        true
    }

    fn pids<'a>(&'a self, _: TargetContext<'a>) -> BoxFuture<'a, Result<Vec<u32>>> {
        Box::pin(async { bail!("AI Maestro does not say") })
    }
}
