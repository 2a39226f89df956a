//! Counts the errors in OpenClaw's log, and shows its last lines.

use readiness_probes::Home;
use readiness_probes::openclaw::{Config, log_files};
use serde_json::Value;

use crate::gateway::home::LogCursor;
use crate::gateway::home::log::{self, NewErrors};
use crate::target::LogTail;

/// With no cursor, what is there is old news.
pub(super) fn count_new(
    home: &Home,
    config: &Config,
    cursor: Option<LogCursor>,
) -> (NewErrors, LogCursor) {
    let Some([file, earlier]) = log_files(home, config) else {
        return (NewErrors::default(), LogCursor::default());
    };
    let Some(cursor) = cursor else { return (NewErrors::default(), LogCursor::at_end_of(&file)) };
    let (text, cursor) = log::read_new(&file, &earlier, cursor);
    let is_error = |record: &Value| matches!(level(record), Some("ERROR" | "FATAL"));
    let errors = text.lines().filter_map(|line| serde_json::from_str(line).ok()).filter(is_error);
    let message = |record: Value| record["message"].as_str().unwrap_or_default().to_owned();
    (errors.map(message).collect(), cursor)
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
