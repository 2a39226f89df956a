//! `state.db`: Hermes's main tables, with the columns that an outside reader has a use for.

use rusqlite::Connection;

use crate::home::Home;

const SCHEMA: &str = "
    PRAGMA synchronous = OFF;
    PRAGMA journal_mode = WAL;
    BEGIN;
    CREATE TABLE IF NOT EXISTS schema_version (version INTEGER NOT NULL);
    CREATE TABLE IF NOT EXISTS sessions (
        id TEXT PRIMARY KEY, source TEXT, model TEXT, started_at REAL, ended_at REAL, message_count INTEGER);
    CREATE TABLE IF NOT EXISTS messages (
        id INTEGER PRIMARY KEY AUTOINCREMENT, session_id TEXT, role TEXT, content TEXT, timestamp REAL);
    CREATE TABLE IF NOT EXISTS state_meta (key TEXT PRIMARY KEY, value TEXT);
    CREATE TABLE IF NOT EXISTS async_delegations (
        delegation_id TEXT PRIMARY KEY, state TEXT, dispatched_at REAL, completed_at REAL, updated_at REAL,
        delivery_state TEXT, owner_pid INTEGER, owner_started_at INTEGER);
    CREATE TABLE IF NOT EXISTS delivery_obligations (
        obligation_id TEXT PRIMARY KEY, platform TEXT, content TEXT, state TEXT, attempts INTEGER,
        created_at REAL, updated_at REAL, owner_pid INTEGER, owner_started_at INTEGER);
    CREATE TABLE IF NOT EXISTS session_model_usage (
        session_id, model, billing_provider DEFAULT '', billing_base_url DEFAULT '', billing_mode DEFAULT '',
        task DEFAULT '', api_call_count, input_tokens, output_tokens DEFAULT 0, cache_read_tokens DEFAULT 0,
        cache_write_tokens DEFAULT 0, estimated_cost_usd DEFAULT 0, actual_cost_usd DEFAULT 0, cost_status,
        first_seen, last_seen);
    DELETE FROM schema_version;
    INSERT INTO schema_version VALUES (22);
    COMMIT;
";

/// Like Hermes, it adds these to a database that an earlier version made.
const LATER_COLUMNS: [(&str, [&str; 3]); 3] = [
    ("sessions", ["session_key", "chat_id", "parent_session_id"]),
    ("messages", ["tool_calls", "finish_reason", "observed"]),
    ("delivery_obligations", ["session_key", "chat_id", "last_error"]),
];

fn prepare(database: Connection) -> rusqlite::Result<Connection> {
    database.execute_batch(SCHEMA)?;
    for (table, columns) in LATER_COLUMNS {
        for column in columns {
            if database.prepare(&format!("SELECT {column} FROM {table}")).is_err() {
                database.execute_batch(&format!("ALTER TABLE {table} ADD {column}"))?;
            }
        }
    }
    Ok(database)
}

/// Opens the database for the gateway's lifetime. Like Hermes, it carries on without a broken one.
pub(crate) fn open(home: &Home) -> Option<Connection> {
    Connection::open(home.0.join("state.db"))
        .and_then(prepare)
        .inspect_err(|error| {
            home.warn("gateway.run", &format!("SQLite session store not available: {error}"))
        })
        .ok()
}
