//! What in a home of OpenClaw's need not be kept, what it keeps elsewhere, and what is watched for a loss.

use std::path::PathBuf;

use readiness_probes::openclaw::{Config, SHARED_DATABASE, agent_databases};
use readiness_probes::{Home, query_database};

use crate::sys::account::own_home;
use crate::target::{Contents, Derived, HistoryQueries, Measure};

/// It lists the databases that OpenClaw has found damaged, and refuses to open.
const QUARANTINE: &str = "state/openclaw-quarantine.sqlite";
const AGENT_DATABASES: &str = "agents/*/agent/openclaw-agent.sqlite";

const DERIVED: &[(Derived, &[&str])] = &[
    (Derived::Program, &["dev", "git", "npm", "npm-runtime", "tools"]),
    (Derived::Cache, &[".cache", "cache", "plugin-skills", "sandbox/skills-workspaces"]),
    (Derived::Log, &["logs"]),
    (
        Derived::Runtime,
        &[
            "tmp",
            "*.lock",
            "*.pid",
            "state/*.lock",
            "state/*.lock.sqlite",
            "agents/*/*/*.lock",
            "agents/*/*/*.lock.sqlite",
            "agents/*/agent/tmp",
            "agents/*/agent/.tmp",
            "browser/*/user-data/Singleton*",
            "delivery-queue",
            "session-delivery-queue",
            "telegram/ingress-spool-*",
            "guardian-angel-restart.flag",
            QUARANTINE,
        ],
    ),
    (Derived::Backup, &["backups/snapshots", "guardian-backups"]),
];

const SESSIONS: &[&str] = &["credentials/whatsapp", "matrix"];
const LOGINS: &[&str] = &["credentials/oauth.json", "agents/*/agent/auth*.json"];

/// Patterns for the files in which OpenClaw keeps secrets, beside its config.
pub(super) const WITH_SECRETS: &[&str] = &[
    ".env",
    "*.key",
    "secrets.json",
    "credentials/*.json",
    "credentials/*/*.json",
    "identity/*.json",
    "agents/*/agent/*.json",
];
/// Each gives the text of a JSON document with secrets in it.
const STORED_SECRETS: [&str; 3] = [
    "SELECT store_json FROM auth_profile_store",
    "SELECT store_json FROM auth_profile_stores",
    "SELECT json_object('secret', value) FROM secret_store_entries WHERE kind = 'secret'",
];

/// OpenClaw deletes the sessions of jobs and subagents within days, so those do not count.
const EVENTS: &str = "FROM transcript_events AS event JOIN session_windows USING (session_id)
    WHERE session_key NOT GLOB '*:cron:*' AND session_key NOT GLOB '*:subagent:*'";
/// By default, OpenClaw may prune a session that has been idle for 30 days.
const SAFE_DAYS: u32 = 23;
/// OpenClaw removes a job that runs once, and makes its own jobs again.
pub(super) const JOBS: &str = "SELECT job_id, substr(name, 1, 80) FROM cron_jobs
    WHERE declaration_key IS NULL AND job_json ->> '$.schedule.kind' IS NOT 'at'";

pub(super) fn list(home: &Home) -> Contents {
    let owned = |all: &[&str]| all.iter().map(|it| (*it).to_owned()).collect::<Vec<_>>();
    let config = Config::read(home);
    let expand = |path: &str| {
        path.strip_prefix("~/").map_or_else(|| home.join(path), |it| own_home().join(it))
    };
    let named = |setting| config.of_agents(setting).map(expand).collect::<Vec<PathBuf>>();
    let entries = std::fs::read_dir(home.path()).into_iter().flatten().flatten();
    let usual = entries.filter(|it| it.file_name().to_string_lossy().starts_with("workspace"));
    let mut workspaces: Vec<_> = usual.map(|it| it.path()).chain(named("workspace")).collect();
    workspaces.sort();
    workspaces.dedup();

    let parts = [
        ("AGENTS.md", Measure::File),
        ("SOUL.md", Measure::File),
        ("MEMORY.md", Measure::Memories),
        ("memory", Measure::Memories),
        ("skills", Measure::Skills),
    ];
    let of_workspaces = workspaces.iter().flat_map(|folder| {
        parts.clone().map(|(name, it)| (folder.join(name).to_string_lossy().into_owned(), it))
    });
    let shared = [
        (".env".into(), Measure::File),
        ("skills".into(), Measure::Skills),
        (SHARED_DATABASE.into(), Measure::JobsInDatabase(JOBS.into())),
    ];
    let moved = named("agentDir");
    let of_moved = moved
        .iter()
        .map(|it| glob::Pattern::escape(&it.join("openclaw-agent.sqlite").to_string_lossy()));
    let databases: Vec<_> = of_moved.chain([AGENT_DATABASES.into()]).collect();
    // An agent has no database until its first turn.
    let first = agent_databases(home).into_iter().find(|name| home.join(name).exists());
    Contents {
        derived: DERIVED.iter().flat_map(|(why, all)| all.iter().map(|it| ((*it).into(), *why))).collect(),
        config: "openclaw.json".into(),
        database: first.unwrap_or(SHARED_DATABASE.into()),
        core: databases.iter().cloned().chain([SHARED_DATABASE.into()]).collect(),
        verdicts: vec![QUARANTINE.into()],
        logins: owned(&[LOGINS, SESSIONS].concat()),
        between_memories: "\n\n".into(),
        kept_in_memory: owned(SESSIONS),
        watched: of_workspaces.chain(shared).collect(),
        history: HistoryQueries {
            databases,
            count: format!(
                "SELECT count(DISTINCT session_key), count(*), max(event.created_at) / 1000.0,
                count(*) FILTER (WHERE event.created_at / 1000 > unixepoch() - {SAFE_DAYS} * 86400) {EVENTS}"
            ),
            survivors: format!("SELECT count(*) {EVENTS} AND event.created_at / 1000.0 <= ?1"),
        },
        outside: config.files().map(Into::into).chain(workspaces).chain(moved).collect(),
        ..Contents::default()
    }
}

/// The text of its config's files, and of the secrets in its databases.
pub(super) fn texts_with_secrets(home: &Home) -> Vec<String> {
    let config = Config::read(home);
    let mut texts: Vec<_> =
        config.files().flat_map(|it| readiness_probes::files::read_text(it, 1 << 20)).collect();
    for database in agent_databases(home).into_iter().chain([SHARED_DATABASE.into()]) {
        let _ = query_database(&home.join(database), |connection| {
            for mut query in STORED_SECRETS.into_iter().flat_map(|it| connection.prepare(it)) {
                texts.extend(query.query_map([], |row| row.get::<_, String>(0))?.flatten());
            }
            Ok(())
        });
    }
    texts
}
