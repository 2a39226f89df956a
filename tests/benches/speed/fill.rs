//! Giving a home the bulk of long use.

use readiness_tests::Home;
use readiness_tests::real::Lab;
use rusqlite::Connection;

/// A home with the files of a gateway that has run once, but none running.
pub(crate) fn used_home(lab: &Lab, name: &str) -> Home {
    let home = lab.add_home(name);
    home.start_gateway().kill();
    home
}

/// Adds messages to Hermes's own tables until `state.db` has this size.
pub(crate) fn database(home: &Home, megabytes: u64) {
    add_messages(home, megabytes, || "Thinking it over".repeat(1000));
}

/// As [`database`], with text that compresses about as well as prose.
pub(crate) fn conversations(home: &Home, megabytes: u64) {
    add_messages(home, megabytes, prose(2500));
}

/// Adds this many files of about 4 KB, ten to a skill.
pub(crate) fn files(home: &Home, count: usize) {
    let mut text = prose(700);
    for number in 0..count {
        let name = if number % 10 == 0 { "SKILL.md".into() } else { format!("notes/{number}.md") };
        home.write(&format!("skills/skill-{}/{name}", number / 10), text());
    }
    rustix::fs::syncfs(std::fs::File::open(home.path()).unwrap()).unwrap();
}

/// Makes texts of so many random words.
fn prose(length: usize) -> impl FnMut() -> String {
    let words: Vec<_> = include_str!("../../../docs/reference.md").split_whitespace().collect();
    let mut random = fastrand::Rng::with_seed(1);
    move || (0..length).map(|_| words[random.usize(..words.len())]).collect::<Vec<_>>().join(" ")
}

fn add_messages(home: &Home, megabytes: u64, mut reasoning: impl FnMut() -> String) {
    // The bulk goes in a column that the full-text indexes leave out, or this would take many minutes.
    const MESSAGE: &str = "INSERT INTO messages (session_id, role, content, reasoning, timestamp)
        VALUES ('bulk', 'assistant', 'Step ' || ?1, ?2, ?1)";
    let path = home.join("state.db");
    let database = Connection::open(&path).unwrap();
    let session = "INSERT INTO sessions (id, source, started_at) VALUES ('bulk', 'cli', 0)";
    database.execute_batch(&format!("PRAGMA synchronous = OFF; {session}")).unwrap();
    while path.metadata().unwrap().len() < megabytes * 1_000_000 {
        let batch = database.unchecked_transaction().unwrap();
        let mut insert = database.prepare(MESSAGE).unwrap();
        for step in 1..=625 {
            insert.execute((step, reasoning())).unwrap();
        }
        batch.commit().unwrap();
    }
    drop(database);
    // Or the kernel would write it out in the middle of a measurement.
    std::fs::File::open(path).unwrap().sync_all().unwrap();
}

/// Adds the usage of ten jobs, each of which has run five times a day for 90 days.
pub(crate) fn usage(home: &Home) {
    let sql = "PRAGMA foreign_keys = OFF;
        WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT 4500)
        INSERT INTO session_model_usage (session_id, model, api_call_count, input_tokens, first_seen, last_seen)
        SELECT printf('cron_%d_0_%d', n % 10, n), 'model', 1, 1000, unixepoch() - 1728 * n, unixepoch() - 1728 * n FROM numbers";
    Connection::open(home.join("state.db")).unwrap().execute_batch(sql).unwrap();
}

/// Adds this many lines of about 100 bytes to `logs/errors.log`.
pub(crate) fn error_log(home: &Home, lines: usize) {
    let now = jiff::ZonedDateTime::now().strftime("%F %T,%3f");
    let line = format!(
        "{now} WARNING gateway.run: a message took longer than usual, and was delivered late\n"
    );
    home.append("logs/errors.log", &line.repeat(lines));
}

/// Puts this many starts, a day apart, before those in `gateway-starts.log`.
pub(crate) fn starts(home: &Home, count: i64) {
    let now = jiff::Timestamp::now().as_second();
    let earlier: String =
        (1..=count).rev().map(|days| format!("{}.0\n", now - days * 86_400)).collect();
    home.write("gateway-starts.log", earlier + &home.read("gateway-starts.log"));
}
