//! Hermes's exit log, which says when each process began, and how it ended if it had a say in that.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::process::Identity;
use crate::{Home, files};

/// Its path in the home.
pub const EXIT_LOG: &str = "logs/gateway-exit-diag.log";
const EXIT_LOG_BYTES: u64 = 64 * 1024;
/// The exit code with which a gateway asks to be started again.
const RESTART_CODE: i32 = 75;

#[derive(Deserialize)]
struct Entry {
    ts: Timestamp,
    tag: String,
    pid: u32,
    #[serde(default)]
    code: Value,
    #[serde(default)]
    exc_type: Value,
}

/// One process.
pub struct Run {
    /// When it began.
    pub began: Timestamp,
    /// Its id.
    pub pid: u32,
    /// It wrote something on its way out.
    pub ended: bool,
    /// The exit code that it chose.
    pub code: Option<i32>,
    /// The type of an exception that nothing caught.
    pub exception: Option<String>,
}

impl Run {
    /// Whether it was asked to stop or to restart.
    pub fn is_orderly(&self) -> bool {
        matches!(self.code, Some(0 | RESTART_CODE))
    }
}

/// The latest runs, oldest first.
pub fn runs(home: &Home) -> Vec<Run> {
    let log = files::tail(&home.join(EXIT_LOG), EXIT_LOG_BYTES, usize::MAX).unwrap_or_default();
    let mut runs = Vec::new();
    for entry in log.lines().filter_map(|line| serde_json::from_str::<Entry>(line).ok()) {
        let Entry { ts, tag, pid, code, exc_type } = entry;
        if tag == "gateway.start" {
            runs.push(Run { began: ts, pid, ended: false, code: None, exception: None });
        } else if let Some(run) = runs.iter_mut().rfind(|run| run.pid == pid) {
            run.ended = true;
            run.exception = exc_type.as_str().map(Into::into).or(run.exception.take());
            run.code = run.code.or(match tag.as_str() {
                "gateway.exit_clean" => Some(0),
                "gateway.exit_nonzero" => Some(1),
                _ => code.as_i64().and_then(|code| code.try_into().ok()),
            });
        }
    }
    runs
}

/// Whether this process chose the exit code 1. Hermes does that after a signal
/// that nobody announced, so that a supervisor starts it again.
pub fn ended_unannounced(home: &Home, process: Option<Identity>) -> bool {
    let runs = runs(home);
    let run = runs.iter().rfind(|run| process.is_some_and(|process| process.pid == run.pid));
    run.is_some_and(|run| run.code == Some(1) && run.exception.is_none())
}
