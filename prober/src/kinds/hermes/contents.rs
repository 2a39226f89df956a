//! What Hermes counts as its state.

use readiness_probes::Home;

use crate::target::Contents;

/// The records of running processes are left out: they mean nothing later, or on another machine.
const STATE: &[&str] = &[
    "*.db",
    "config.yaml",
    "gateway.json",
    ".env",
    "auth.json",
    "SOUL.md",
    "memories",
    "skills",
    "scripts",
    "hooks",
    "plugins",
    "cron/jobs.json",
    "cron/*.db",
    "sessions/sessions.json",
    "channel_directory.json",
    "channel_aliases.json",
    "gateway/*.db",
    "kanban/boards",
    "pairing",
    "platforms/pairing",
    "feishu_comment_pairing.json",
];

/// What can be made or installed again.
const DERIVED: &[&str] = &[
    "__pycache__",
    "*.pyc",
    ".git",
    "node_modules",
    ".venv",
    "venv",
    "site-packages",
    ".cache",
    "**/kanban/boards/*/workspaces",
];

const HISTORY: &str = "SELECT (SELECT count(*) FROM sessions), count(*), max(timestamp),
    count(*) FILTER (WHERE coalesce(timestamp, 0) <= ?1) FROM messages";

/// A profile that this home's gateway serves has no target of its own, so its state is taken too.
pub(super) fn list(home: &Home) -> Contents {
    let profiles = readiness_probes::served_profiles(home);
    let names = profiles.iter().filter_map(|it| it.path().file_name()?.to_str());
    let prefixes = names
        .map(|name| format!("profiles/{}/", glob::Pattern::escape(name)))
        .chain([String::new()]);
    Contents {
        include: prefixes
            .flat_map(|prefix| STATE.iter().map(move |it| format!("{prefix}{it}")))
            .collect(),
        exclude: DERIVED.iter().map(|it| (*it).into()).collect(),
        database: "state.db".into(),
        companions: Vec::new(),
        history_query: HISTORY.into(),
    }
}
