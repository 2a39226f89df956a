//! The probes, on homes that are written here. They cover what takes a real gateway too long, and the records of
//! versions that cannot be installed.

mod config;
mod locks;
mod usage;
mod work;

use std::fs;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use rusqlite::Connection;
use serde_json::{Value, json};

use super::SHARED_DATABASE;
use crate::{GatewayKind, Home, Look, Options};

const SHARED_TABLES: &str = "
    CREATE TABLE audit_events (sequence INTEGER PRIMARY KEY, occurred_at, kind, action, status, run_id, agent_id,
        session_key, session_id);
    CREATE TABLE delivery_queue_entries (queue_name, id, status, enqueued_at, failed_at, last_attempt_at, last_error);
    CREATE TABLE cron_jobs (store_key, name, agent_id, enabled, payload_kind, job_json, state_json, updated_at,
        runtime_updated_at_ms);
    CREATE TABLE diagnostic_events (sequence INTEGER PRIMARY KEY, scope, payload_json, created_at);
    CREATE TABLE config_health_entries (config_path, last_known_good_json, updated_at_ms);
    CREATE TABLE gateway_boot_lifecycle (boot_id, pid, started_at_ms, completed_at_ms, outcome, reason);
    CREATE TABLE channel_ingress_events (queue_name, event_id, channel_id, status, received_at, updated_at, last_error,
        failed_reason);
    CREATE TABLE config_machine_state (state_key PRIMARY KEY, value_json);
    CREATE TABLE agent_databases (agent_id, path, last_seen_at);
    CREATE TABLE schema_meta (app_version, updated_at)";
const AGENT_TABLES: &str = "
    CREATE TABLE session_nodes (session_key PRIMARY KEY, current_session_id, entry_json, updated_at, status,
        last_interaction_at, label, spawned_by);
    CREATE TABLE session_transcript_archives (session_id, generation, session_key, encoding, archive_blob, created_at);
    CREATE TABLE session_windows (session_id PRIMARY KEY, session_key);
    CREATE TABLE transcript_events (session_id, seq INTEGER PRIMARY KEY, event_json, created_at, event_zstd,
        navigation_json);
    CREATE TABLE trajectory_runtime_events (session_id, seq INTEGER PRIMARY KEY, run_id, event_json, created_at)";
const LOCK: &str = "tmp/openclaw-0/gateway.state.lock";
/// No process has this id.
const NO_PID: u32 = 0x7fff_fff0;

/// A home with the agents `main` and `work`, whose gateway started 100 minutes ago in another PID namespace.
struct Written {
    folder: tempfile::TempDir,
    home: Home,
}

fn ago(minutes: u64) -> Timestamp {
    Timestamp::now() - Duration::from_mins(minutes)
}

impl Written {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let written = Self { home: GatewayKind::OpenClaw.home(folder.path().join("home")), folder };
        let agents = json!({"defaults": {"model": "a/b", "timeoutSeconds": 1800}, "entries": {"main": {}, "work": {}}});
        written.write(
            "openclaw.json",
            &json!({"agents": agents, "channels": {"slack": {}, "telegram": {}}}),
        );
        written.age("openclaw.json", 200);
        written.lock(json!({}));
        written.shared().execute_batch(SHARED_TABLES).unwrap();
        for agent in ["main", "work"] {
            written.agent(agent).execute_batch(AGENT_TABLES).unwrap();
        }
        written
    }

    fn write(&self, name: &str, value: &Value) {
        let path = self.home.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, value.to_string()).unwrap();
    }

    fn age(&self, name: &str, minutes: u64) {
        let file = fs::File::options().write(true).open(self.home.join(name)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_mins(minutes)).unwrap();
    }

    fn lock(&self, mut fields: Value) {
        for (key, usual) in [
            ("pid", json!(NO_PID)),
            ("startTime", json!(5)),
            ("port", json!(0)),
            ("createdAt", json!(ago(100))),
        ] {
            fields.as_object_mut().unwrap().entry(key).or_insert(usual);
        }
        self.write(LOCK, &fields);
    }

    fn open(&self, name: &str) -> Connection {
        fs::create_dir_all(self.home.join(name).parent().unwrap()).unwrap();
        let database = Connection::open(self.home.join(name)).unwrap();
        database.execute_batch("PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL").unwrap();
        database
    }

    fn shared(&self) -> Connection {
        self.open(SHARED_DATABASE)
    }

    fn agent(&self, name: &str) -> Connection {
        self.open(&format!("agents/{name}/agent/openclaw-agent.sqlite"))
    }

    /// On a loaded machine a check may run out of time, and is then made again.
    fn look(&self) -> Look {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let is_whole = |look: &Look| {
            look.report.checks().all(|(_, it)| it.detail != Some(readiness_api::Detail::ProbeStuck))
        };
        let mut looks =
            (0..30).map(|_| runtime.block_on(crate::look(&self.home, &Options::default())));
        looks.find(is_whole).unwrap()
    }
}

/// The detail of a degraded check with its causes, or else `ok`.
fn verdict(look: &Look, name: &str) -> String {
    let (_, check) = look.report.checks().find(|(of, _)| *of == name).unwrap();
    let causes =
        look.causes.iter().filter(|it| it.check == name).map(|it| format!(": {}", it.text));
    match check.detail.filter(|_| !check.is_ok()) {
        Some(detail) => format!("{detail}{}", causes.collect::<String>()),
        None => "ok".into(),
    }
}

#[test]
fn the_version_is_that_of_the_last_program_to_migrate_the_database() {
    let written = Written::new();
    let rows = "INSERT INTO schema_meta VALUES ('2026.9.6', 1), ('2026.12.22' || char(10) || '3', 2), (NULL, 3)";
    written.shared().execute_batch(rows).unwrap();
    assert_eq!(written.look().version.unwrap(), "2026.12.22");
}
