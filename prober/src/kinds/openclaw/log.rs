//! OpenClaw's log: a JSON object on each line, in a file for each day that lies outside the home.

use std::path::PathBuf;

use jiff::ZonedDateTime;
use readiness_probes::Home;
use readiness_probes::openclaw::Config;
use serde_json::Value;

use super::install::profile_of;
use crate::gateway::home::{LogCursor, log};
use crate::target::LogTail;

/// The present file and the one before it. A home that is no profile shares the default profile's files, so
/// it has none of its own unless its config names one.
fn files(home: &Home, config: &Config) -> Option<[PathBuf; 2]> {
    if let Some(named) = config.text("/logging/file") {
        let file = Home::new(named).path().to_owned();
        let rotated =
            file.with_extension("1").with_added_extension(file.extension().unwrap_or_default());
        return Some([file, rotated]);
    }
    let profile = match profile_of(home.path())? {
        "default" => String::new(),
        name => format!("-{}", name.chars().map(escaped).collect::<String>()),
    };
    let (folder, today) = (own_folder()?, ZonedDateTime::now().date());
    Some(
        [today, today.yesterday().ok()?]
            .map(|day| folder.join(format!("openclaw{profile}-{day}.log"))),
    )
}

fn escaped(letter: char) -> String {
    match letter {
        '-' => "--".into(),
        '_' => "-0".into(),
        'A'..='Z' => format!("-1{}", letter.to_ascii_lowercase()),
        _ => letter.into(),
    }
}

/// The first user to run OpenClaw gets /tmp/openclaw. Another user's folder could hold anything.
#[cfg(unix)]
fn own_folder() -> Option<PathBuf> {
    let user = crate::sys::account::own_uid();
    let is_own =
        |it: std::fs::Metadata| it.is_dir() && std::os::unix::fs::MetadataExt::uid(&it) == user;
    let folders = ["/tmp/openclaw".into(), std::env::temp_dir().join(format!("openclaw-{user}"))];
    folders.into_iter().find(|folder: &PathBuf| folder.symlink_metadata().is_ok_and(is_own))
}

#[cfg(not(unix))]
fn own_folder() -> Option<PathBuf> {
    Some(std::env::temp_dir().join("openclaw"))
}

/// With no cursor, what is there is old news.
pub(super) fn count_new(
    home: &Home,
    config: &Config,
    cursor: Option<LogCursor>,
) -> (u32, LogCursor) {
    let Some([file, earlier]) = files(home, config) else { return (0, LogCursor::default()) };
    let Some(cursor) = cursor else { return (0, LogCursor::at_end_of(&file)) };
    let (text, cursor) = log::read_new(&file, &earlier, cursor);
    let is_error = |record: &Value| matches!(level(record), Some("ERROR" | "FATAL"));
    let errors = text.lines().filter_map(|line| serde_json::from_str(line).ok()).filter(is_error);
    (errors.count().try_into().unwrap_or(u32::MAX), cursor)
}

pub(super) fn tail(home: &Home, lines: usize) -> Option<LogTail> {
    let tail = files(home, &Config::read(home))?.iter().find_map(|file| log::tail(file, lines))?;
    Some(LogTail { text: tail.text.lines().map(|line| plain(line) + "\n").collect(), ..tail })
}

fn level(record: &Value) -> Option<&str> {
    record["_meta"]["logLevelName"].as_str()
}

fn plain(line: &str) -> String {
    let record: Value = serde_json::from_str(line).unwrap_or_default();
    let parts = [record["time"].as_str(), level(&record), record["message"].as_str()];
    parts.into_iter().collect::<Option<Vec<_>>>().map_or(line.into(), |parts| parts.join(" "))
}
