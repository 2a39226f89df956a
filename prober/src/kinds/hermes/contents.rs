//! What in a home of Hermes's need not be kept, and what is watched for a loss.

use readiness_probes::hermes_layout::{CONFIG, STATE_FILE, profile_entries};
use readiness_probes::{Home, yaml};

use crate::target::{Contents, Derived, HistoryQueries, Measure};

/// Each of these is at the top of the home or of a profile. The same name further down is somebody's own.
const DERIVED: &[(Derived, &[&str])] = &[
    (
        Derived::Program,
        &[
            "hermes-agent",
            "installs",
            "lsp",
            "models",
            "node",
            "runtimes",
            "tools",
            "bin/tirith",
            "bin/uv",
            "bin/uvx",
        ],
    ),
    (
        Derived::Cache,
        &[
            ".cache",
            ".npm",
            "cache",
            "checkpoints",
            "browser-profile",
            "browser-profiles",
            "browser_profiles",
            "chrome-debug",
            "*_cache.json",
            "*_cache.yaml",
            ".skills_prompt_snapshot.json",
            "skills/.hub/index-cache",
        ],
    ),
    (Derived::Log, &["logs", "gateway-starts.log"]),
    // A marker that came back would pause, drain or stop the gateway.
    (
        Derived::Runtime,
        &[
            "*.lock",
            "*.pid",
            "cron/*.lock",
            "kanban/*.lock",
            "memories/*.lock",
            "skills/.locks",
            // The drafts of files that are being saved.
            ".*.tmp",
            "cron/.*.tmp",
            "memories/.*.tmp",
            "state/.*.tmp",
            "cron/ticker_*",
            "runtime",
            "state/gateway.*",
            "gateway/restart_loop.json",
            STATE_FILE,
            "processes.json",
            "ESTOP",
            ".clean_shutdown",
            ".drain_request.json",
            ".gateway-*",
            ".restart_*",
            ".update_*",
            ".update-*",
            "guardian-angel-restart.flag",
        ],
    ),
    (
        Derived::Backup,
        &[
            "backups/snapshots",
            "backups/pre-update-*",
            "backups/pre-migration-*",
            "guardian-backups",
            "state-snapshots",
            "state.db.*.bak",
            "state.db.retired-wal-*",
        ],
    ),
];

/// What users have sent and been sent lies among the caches, and cannot be made again.
const MEDIA: &[&str] = &[
    "cache/audio",
    "cache/citations",
    "cache/documents",
    "cache/generated",
    "cache/images",
    "cache/screenshots",
    "cache/videos",
];

/// The keys of these sessions move on with each message.
const SESSIONS: &[&str] =
    &["whatsapp/session", "platforms/whatsapp/session", "matrix/store", "platforms/matrix/store"];
const LOGINS: &[&str] = &["auth.json", ".anthropic_oauth.json", "shared/*auth.json", "mcp-tokens"];

const QUEUES: &[&str] = &[
    "*queue.db",
    "cron/deliveries.db",
    "cron/executions.db",
    "response_store.db",
    "runs_idempotency.db",
];

/// Patterns for the files in which Hermes keeps secrets.
pub(super) const WITH_SECRETS: &[&str] = &[
    "*.env",
    CONFIG,
    "gateway.json",
    "*auth*.json",
    "*token*.json",
    "*secret*.json",
    "*tokens/*.json",
    "honcho.json",
    "mem0.json",
    "webhook_subscriptions.json",
    "shared/*.json",
    "auth/*.json",
    "vault/vault.key",
    "profiles/*/*.env",
    "profiles/*/config.yaml",
    "profiles/*/gateway.json",
    "profiles/*/*auth*.json",
    "profiles/*/*token*.json",
    "profiles/*/*tokens/*.json",
    "profiles/*/webhook_subscriptions.json",
];

/// A job that runs once, or so many times, is removed by Hermes when it is done.
const JOBS: &str = "SELECT format('%s', value ->> 'id'), format('%.80s', coalesce(value ->> 'name', value ->> 'id'))
    FROM json_each(?1, iif(json_type(?1) = 'array', '$', '$.jobs'))
    WHERE type = 'object' AND value ->> '$.schedule.kind' IS NOT 'once' AND value ->> '$.repeat.times' IS NULL";

const SURVIVORS: &str = "SELECT count(*) FROM messages WHERE coalesce(timestamp, 0) <= ?1";
/// Hermes prunes a session that has ended, once it has been idle for so many days.
const USUAL_RETENTION_DAYS: u32 = 90;
/// What is due for pruning within so many days is not counted on either.
const SLACK_DAYS: u32 = 7;

pub(super) fn list(home: &Home) -> Contents {
    let everywhere = |patterns: &[&str]| -> Vec<String> {
        patterns.iter().flat_map(|it| [(*it).into(), format!("profiles/*/{it}")]).collect()
    };
    let derived =
        DERIVED.iter().flat_map(|(why, all)| everywhere(all).into_iter().map(|it| (it, *why)));
    let profiles = profile_entries(home.path())
        .filter_map(|it| Some(format!("profiles/{}/", it.file_name().to_str()?)));
    let prefixes: Vec<_> = std::iter::once(String::new()).chain(profiles).collect();
    let watched = [
        (".env", Measure::File),
        ("auth.json", Measure::File),
        ("SOUL.md", Measure::File),
        ("memories", Measure::Memories),
        ("memories/MEMORY.md", Measure::Memories),
        ("memories/USER.md", Measure::Memories),
        ("skills", Measure::Skills),
        ("cron/jobs.json", Measure::JobsInFile(JOBS.into())),
    ];
    let watched = prefixes
        .iter()
        .flat_map(|prefix| watched.clone().map(|(name, it)| (format!("{prefix}{name}"), it)));
    let retention = |prefix| {
        let set = yaml::scalar(
            &home.join(format!("{prefix}config.yaml")),
            &["sessions", "retention_days"],
        );
        set.and_then(|it| it.parse().ok()).unwrap_or(USUAL_RETENTION_DAYS)
    };
    let days = prefixes.iter().map(retention).min().unwrap_or(USUAL_RETENTION_DAYS);
    let safe_days = days - SLACK_DAYS.min(days / 2);
    let count = format!(
        "SELECT (SELECT count(*) FROM sessions), count(*), max(timestamp),
        count(*) FILTER (WHERE timestamp > unixepoch() - {safe_days} * 86400
            OR session_id NOT IN (SELECT id FROM sessions WHERE ended_at IS NOT NULL)) FROM messages"
    );
    Contents {
        derived: derived.collect(),
        include: everywhere(MEDIA),
        config: CONFIG.into(),
        database: "state.db".into(),
        core: vec!["state.db".into()],
        logins: everywhere(&[LOGINS, SESSIONS].concat()),
        between_memories: "\n§\n".into(),
        kept_in_memory: everywhere(&[SESSIONS, &["sessions/sessions.json"]].concat()),
        queues: everywhere(QUEUES),
        watched: watched.collect(),
        history: HistoryQueries {
            databases: everywhere(&["state.db"]),
            count,
            survivors: SURVIVORS.into(),
        },
        ..Contents::default()
    }
}
