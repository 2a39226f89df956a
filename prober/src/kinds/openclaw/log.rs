//! Counts the errors in OpenClaw's log, and shows its last lines.

use readiness_probes::Home;
use readiness_probes::openclaw::{Config, log_files};
use serde_json::Value;

use crate::gateway::home::{LogCursor, log};
use crate::target::LogTail;

/// With no cursor, what is there is old news.
pub(super) fn count_new(
    home: &Home,
    config: &Config,
    cursor: Option<LogCursor>,
) -> (u32, LogCursor) {
    let Some([file, earlier]) = log_files(home, config) else { return (0, LogCursor::default()) };
    let Some(cursor) = cursor else { return (0, LogCursor::at_end_of(&file)) };
    let (text, cursor) = log::read_new(&file, &earlier, cursor);
    let is_error = |record: &Value| matches!(level(record), Some("ERROR" | "FATAL"));
    let errors = text.lines().filter_map(|line| serde_json::from_str(line).ok()).filter(is_error);
    (errors.count().try_into().unwrap_or(u32::MAX), cursor)
}

pub(super) fn tail(home: &Home, lines: usize) -> Option<LogTail> {
    let tail =
        log_files(home, &Config::read(home))?.iter().find_map(|file| log::tail(file, lines))?;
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
