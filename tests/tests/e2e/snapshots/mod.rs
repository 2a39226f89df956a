//! Snapshots and restores, against the stand-in gateway.

pub(crate) mod archives;
mod contents;
mod losses;
mod making;
mod restoring;
mod rot;

use std::fs;
use std::path::{Path, PathBuf};

use readiness_tests::{Home, Sandbox};
use rusqlite::{Connection, OpenFlags};
use serde_json::Value;

use crate::prober::{check, configure, run};
use crate::probes::damage::hold;

/// A running gateway with 10 messages, a memory and a skill, and the snapshot of them that the first run makes.
pub(crate) fn with_data(settings: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    configure(&sandbox, "", &format!("[[target]]\n{settings}"));
    fill(&sandbox, sandbox.home());
    check(&sandbox, 0);
    sandbox
}

pub(crate) fn fill(sandbox: &Sandbox, home: &Home) {
    home.start_gateway();
    home.write("SOUL.md", "Be kind.");
    home.write("memories/MEMORY.md", "The word is quince.");
    home.write("skills/greet/SKILL.md", "Say hello.");
    add_messages(sandbox, home, 10, 20);
}

/// Each has so many bytes that do not compress, and is later than all before it.
pub(crate) fn add_messages(sandbox: &Sandbox, home: &Home, count: u32, bytes: u32) {
    let sql = format!(
        "INSERT OR IGNORE INTO sessions (id, source, started_at) VALUES ('a', 'cli', 0);
         WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
         INSERT INTO messages (session_id, role, content, timestamp)
         SELECT 'a', 'user', randomblob({bytes}), unixepoch('subsec') FROM n"
    );
    hold(sandbox, home, &sql).kill();
}

pub(crate) fn messages_in(database: &Path) -> u32 {
    let database = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_ONLY).unwrap();
    let verdict: String =
        database.query_row("PRAGMA integrity_check", [], |row| row.get(0)).unwrap();
    assert_eq!(verdict, "ok");
    database.query_row("SELECT count(*) FROM messages", [], |row| row.get(0)).unwrap()
}

/// Newest first, as `prober backups --json` has them.
pub(crate) fn listed(sandbox: &Sandbox) -> Vec<Value> {
    let listing = run(sandbox, &["backups", "--json"], 0).json();
    listing["targets"][0]["snapshots"].as_array().unwrap().clone()
}

/// The folder that has the snapshots.
pub(crate) fn folder(sandbox: &Sandbox) -> PathBuf {
    run(sandbox, &["backups", "--json"], 0).json()["targets"][0]["folder"].as_str().unwrap().into()
}

/// The lines of a snapshot's index.
pub(crate) fn index(snapshot: &Path) -> Vec<Value> {
    let text = zstd::decode_all(fs::File::open(snapshot.join("index.jsonl.zst")).unwrap()).unwrap();
    serde_json::Deserializer::from_slice(&text).into_iter().map(Result::unwrap).collect()
}

/// The files and links in the newest snapshot.
pub(crate) fn names(sandbox: &Sandbox) -> Vec<String> {
    let groups = index(&newest(sandbox));
    let entries = groups.iter().flat_map(|it| it["entries"].as_array().unwrap());
    entries
        .filter(|it| it["kind"] != "folder")
        .map(|it| it["path"].as_str().unwrap().into())
        .collect()
}

/// The pieces that a file lies in. The first of a database's has none of its content.
pub(crate) fn pieces_of(snapshot: &Path, name: &str) -> Vec<PathBuf> {
    let (groups, count) =
        (index(snapshot), |group: &Value| group["pieces"].as_array().unwrap().len());
    let has_it =
        |group: &Value| group["entries"].as_array().unwrap().iter().any(|it| it["path"] == name);
    let at = groups.iter().position(has_it).unwrap();
    let first: usize = groups[..at].iter().map(count).sum();
    (first..first + count(&groups[at]))
        .map(|it| snapshot.join(format!("pieces/{it:08}.zst")))
        .collect()
}

/// Runs SQL in a database other than the gateway's own, which it makes if need be.
pub(crate) fn in_database(home: &Home, name: &str, sql: &str) {
    fs::create_dir_all(home.join(name).parent().unwrap()).unwrap();
    Connection::open(home.join(name)).unwrap().execute_batch(sql).unwrap();
}

pub(crate) fn newest(sandbox: &Sandbox) -> PathBuf {
    listed(sandbox)[0]["path"].as_str().unwrap().into()
}

/// The folders that restores have moved files to, oldest first.
pub(crate) fn set_aside(home: &Home) -> Vec<PathBuf> {
    let entries = fs::read_dir(home.path()).unwrap().map(|it| it.unwrap().path());
    let mut folders: Vec<_> =
        entries.filter(|it| it.to_str().unwrap().contains("before-restore-")).collect();
    folders.sort();
    folders
}

/// Changes what the state folder has on the snapshots.
pub(crate) fn edit_status(sandbox: &Sandbox, edit: impl FnOnce(&mut Value)) {
    let file = crate::prober::state_files(sandbox)[0].with_file_name("snapshots.json");
    crate::pages::edit_json(file, edit);
}

pub(crate) fn make_due(sandbox: &Sandbox) {
    edit_status(sandbox, |status| status["began"] = Value::Null);
}
