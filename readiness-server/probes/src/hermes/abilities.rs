//! What Hermes has lost and goes on without, as its logs tell it: its hearing, its first model and its MCP servers.

mod fallback;
mod mcp;
mod notes;
mod telegram;
#[cfg(test)]
mod tests;

use std::path::Path;

use jiff::Timestamp;
use readiness_api::{Check, Detail};

use self::fallback::FallbackNotes;
use self::mcp::McpNotes;
use self::notes::Followed;
use self::telegram::TelegramNotes;
pub use self::telegram::drops_waiting_messages;
use super::layout::{CONFIG, ERROR_LOG, GATEWAY_LOG};
use crate::cached::Cached;
use crate::draft::Draft;
use crate::files::ReadError;
use crate::presence::Gateway;
use crate::probe::abilities::{self, Conflicts, FallbackStreak, Lost, McpServers};
use crate::probe::{CheckProbe, Finding, Probe, Setup};
use crate::process;
use crate::yaml::{self, Node};

const AGENT_LOG: &str = "logs/agent.log";
/// Without its package for MCP, Hermes passes over the servers in silence.
const NEVER_STARTED: &str = "the log has no attempt to start it. Install the Python package `mcp` beside Hermes and restart it, or send /reload-mcp if the server is new";

pub(super) struct AbilitiesProbe {
    config: Cached<Option<Configured>>,
    /// A config that does not parse is not in force, so this is of the last one that did.
    configured: Option<Configured>,
    /// A restart mends no provider, so this outlasts a process.
    fallback: Followed<FallbackNotes>,
    process: ProcessLogs,
}

/// What the logs say of one process.
struct ProcessLogs {
    instance: Option<String>,
    began: Timestamp,
    telegram_faults: Followed<TelegramNotes>,
    telegram_news: Followed<TelegramNotes>,
    /// `agent.log` has every line, and `errors.log` reaches further back.
    mcp: [Followed<McpNotes>; 2],
}

/// What the config names.
#[derive(Clone)]
struct Configured {
    model: String,
    has_fallback: bool,
    /// The MCP servers that are turned on.
    servers: Vec<String>,
}

#[derive(Clone)]
pub(super) struct AbilitiesReading {
    deafness: Option<(Detail, Lost)>,
    fallback: Result<Vec<FallbackStreak>, Finding>,
    mcp: Result<McpServers, Finding>,
}

impl Probe for AbilitiesProbe {
    const NAME: &'static str = "mcp";
    type Reading = AbilitiesReading;

    fn new(setup: &Setup) -> Self {
        Self {
            config: Cached::new(setup.home.join(CONFIG), Configured::load),
            configured: None,
            fallback: Followed::new(&setup.home, AGENT_LOG, Timestamp::MIN),
            process: ProcessLogs::new(setup, &Gateway::default()),
        }
    }

    fn read(&mut self, setup: &Setup, gateway: &Gateway) -> AbilitiesReading {
        if !gateway.presence.exists() {
            return AbilitiesReading::unmade(Check::noted(Detail::NotRunning).into());
        }
        if self.process.instance != gateway.presence.instance {
            self.process = ProcessLogs::new(setup, gateway);
        }
        let deafness = self.process.deafness(gateway);
        match self.config.get() {
            Ok(Some(configured)) => self.configured = Some(configured.clone()),
            Err(ReadError::Missing) => self.configured = Some(Configured::of(&Node::Empty)),
            Ok(None) | Err(_) => {}
        }
        let Some(configured) = &self.configured else {
            // The check `config` tells of that.
            let unmade = AbilitiesReading::unmade(Check::noted(Detail::ModelUnknown).into());
            return AbilitiesReading { deafness, ..unmade };
        };
        let fallback = match configured.has_fallback {
            true => self.fallback.get().and_then(|notes| notes.streaks(&configured.model)),
            false => Ok(Vec::new()),
        };
        AbilitiesReading { deafness, fallback, mcp: self.process.mcp(configured) }
    }
}

impl ProcessLogs {
    fn new(setup: &Setup, gateway: &Gateway) -> Self {
        // A gateway may start its MCP servers before it takes its lock.
        let visible = gateway.presence.identity.filter(|_| gateway.presence.visible);
        let starts = [gateway.started_at, visible.and_then(process::started_at)];
        let began = starts.into_iter().flatten().min().unwrap_or_else(Timestamp::now);
        // A rival outlasts a restart.
        let earlier = began.checked_sub(Conflicts::MAX_GAP).unwrap_or(began);
        Self {
            instance: gateway.presence.instance.clone(),
            began,
            telegram_faults: Followed::new(&setup.home, ERROR_LOG, earlier),
            telegram_news: Followed::new(&setup.home, GATEWAY_LOG, began),
            mcp: [AGENT_LOG, ERROR_LOG].map(|log| Followed::new(&setup.home, log, began)),
        }
    }

    /// The check `error_log` tells of a log that cannot be read.
    fn deafness(&mut self, gateway: &Gateway) -> Option<(Detail, Lost)> {
        let mut platforms = gateway.platforms.iter().flat_map(|all| all.keys());
        platforms.find(|name| name.rsplit(':').next() == Some(telegram::PLATFORM))?;
        let heard = || self.telegram_news.get().ok()?.heard;
        self.telegram_faults.get().ok()?.deafness(self.began, heard, Timestamp::now())
    }

    fn mcp(&mut self, configured: &Configured) -> Result<McpServers, Finding> {
        if configured.servers.is_empty() {
            return Ok(McpServers::default());
        }
        let [all, warnings] = &mut self.mcp;
        let (all, warnings) = (all.get()?, warnings.get()?);
        let failure = |name: &String| {
            if all.has_start_without_servers() {
                return Some(Lost::new(name, NEVER_STARTED));
            }
            let why =
                all.server(name).or_else(|| warnings.server(name))?.failure(Timestamp::now())?;
            Some(Lost::new(name, why))
        };
        let failed = configured.servers.iter().filter_map(failure).collect();
        Ok(McpServers { count: configured.servers.len(), failed })
    }
}

impl Configured {
    fn load(path: &Path) -> Result<Option<Self>, ReadError> {
        Ok(yaml::load(path)?.ok().map(|config| Self::of(&config)))
    }

    fn of(config: &Node) -> Self {
        let servers = match config.get(&["mcp_servers"]) {
            Some(Node::Map(all)) => all
                .iter()
                .filter(|(_, it)| !is_off(it.get(&["enabled"])))
                .map(|(name, _)| name.to_string())
                .collect(),
            _ => Vec::new(),
        };
        let is_set = |key| config.get(&[key]).is_some_and(|it| !it.is_nothing());
        Self {
            model: super::config::model(config).unwrap_or_default().into(),
            has_fallback: is_set("fallback_providers") || is_set("fallback_model"),
            servers,
        }
    }
}

/// Whether a setting that is on by default has been turned off.
fn is_off(setting: Option<&Node>) -> bool {
    let is_no = |word: &str| {
        ["false", "no", "off", "0"].iter().any(|it| word.trim().eq_ignore_ascii_case(it))
    };
    setting == Some(&Node::Bool(false)) || setting.and_then(Node::scalar).is_some_and(is_no)
}

impl AbilitiesReading {
    fn unmade(why: Finding) -> Self {
        Self { deafness: None, fallback: Err(why.clone()), mcp: Err(why) }
    }
}

impl CheckProbe for AbilitiesProbe {
    fn report(reading: AbilitiesReading, draft: &mut Draft<'_>) {
        if let Some((detail, platform)) = reading.deafness {
            platform.quote(draft, "platforms", detail);
        }
        abilities::report_fallback(draft, reading.fallback);
        abilities::report_mcp(draft, reading.mcp);
    }

    fn report_fault(fault: Detail, draft: &mut Draft<'_>) {
        draft.checks.mcp = Some(Check::degraded(fault).into());
        draft.checks.fallback = Some(Check::degraded(Detail::NotChecked).into());
    }
}
