//! What OpenClaw counts as its state.

use readiness_probes::Home;
use readiness_probes::openclaw::{Config, SHARED_DATABASE, agent_databases};

use crate::target::Contents;

/// Locks, logs, media and caches are left out.
const STATE: &[&str] = &[
    "openclaw.json",
    ".env",
    "*.key",
    "state/*.sqlite",
    "agents/*/agent",
    "agents/*/sessions",
    "credentials",
    "identity",
    "workspace",
    "workspace-*",
    "skills",
    "hooks",
    "extensions",
];

/// What can be made or installed again.
const DERIVED: &[&str] =
    &[".git", "node_modules", ".venv", "venv", "__pycache__", ".cache", "*.lock", "*.lock.sqlite"];

/// It lists the databases that OpenClaw has found damaged, and refuses to open.
const QUARANTINE: &str = "state/openclaw-quarantine.sqlite";

/// OpenClaw deletes the sessions of jobs and subagents within days, so those do not count.
const HISTORY: &str =
    "SELECT count(DISTINCT session_key), count(*), max(event.created_at) / 1000.0,
    count(*) FILTER (WHERE event.created_at / 1000.0 <= ?1)
    FROM transcript_events AS event JOIN session_windows USING (session_id)
    WHERE session_key NOT GLOB '*:cron:*' AND session_key NOT GLOB '*:subagent:*'";

/// The databases refer to each other, so they are restored together. An agent has none until its first turn.
pub(super) fn list(home: &Home) -> Contents {
    let mut databases = agent_databases(home);
    databases.retain(|name| home.join(name).exists());
    databases.extend([SHARED_DATABASE, QUARANTINE].map(String::from));
    let config = Config::read(home);
    let included = config.files().filter_map(|file| file.strip_prefix(home.path()).ok()?.to_str());
    let included = included.filter(|name| !name.contains("..")).map(glob::Pattern::escape);
    Contents {
        include: STATE.iter().map(|it| (*it).into()).chain(included).collect(),
        exclude: DERIVED.iter().map(|it| (*it).into()).collect(),
        database: databases.remove(0),
        companions: databases,
        history_query: HISTORY.into(),
    }
}
