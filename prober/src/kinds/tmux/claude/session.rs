//! `sessions/PID.json`, which Claude Code keeps while it runs. A process that is killed leaves it behind.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use readiness_probes::files::read_limited;
use readiness_probes::process::Identity;
use serde::Deserialize;

const MAX_BYTES: u64 = 64 * 1024;

pub(super) struct Session {
    pub process: Identity,
    /// The conversation's id. It is safe in a file's name and on a command line.
    pub id: String,
    pub cwd: PathBuf,
    pub started: Timestamp,
    pub status: Status,
    /// When it came to rest after a message, if it is at rest.
    pub rested: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Status {
    Idle,
    Busy,
    /// For a person, in a dialog.
    Waiting,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    session_id: String,
    cwd: PathBuf,
    started_at: i64,
    proc_start: Option<String>,
    prompted_at: Option<i64>,
    status_updated_at: Option<i64>,
    #[serde(default)]
    status: Status,
}

impl Session {
    pub(super) fn read(folder: &Path, process: Identity) -> Option<Session> {
        let file = folder.join("sessions").join(format!("{}.json", process.pid));
        let record: Record = serde_json::from_slice(&read_limited(&file, MAX_BYTES).ok()?).ok()?;
        // On Linux this is the start in clock ticks, which tells an earlier holder of the pid.
        let ticks = record.proc_start.and_then(|text| text.parse::<u64>().ok());
        let is_another = readiness_probes::process::HAS_PROCFS
            && ticks.is_some_and(|it| it != process.start_time);
        let id = record.session_id;
        let is_id = id.starts_with(|c: char| c.is_ascii_alphanumeric())
            && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        (is_id && !is_another).then_some(Session {
            process,
            id,
            cwd: record.cwd,
            started: Timestamp::from_millisecond(record.started_at).ok()?,
            status: record.status,
            rested: (record.prompted_at.and(record.status_updated_at))
                .filter(|_| record.status == Status::Idle)
                .and_then(|at| Timestamp::from_millisecond(at).ok()),
        })
    }
}
