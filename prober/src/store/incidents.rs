//! incident-log.jsonl and recovery-log.jsonl, which all targets share, for other programs to read. The fields are ECOS's, and a few more.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::PoisonError;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use prober_policy::{Class, FaultId, Incident, IncidentEntry, Strategy, What, format_length};
use readiness_api::{Bound, CauseOfDeath, CheckName, Fault, IncidentCause, Obstacle};
use readiness_probes::files::{self, Stamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::{IncidentIndex, Line, RecordFile, Store};
use crate::sys::console::one_line;
use crate::sys::fs::{make_private_dir, private_file};

const INCIDENTS: &str = "incident-log.jsonl";
const RECOVERIES: &str = "recovery-log.jsonl";
/// A full log is moved to `NAME.1`, in place of the one before.
const MAX_BYTES: u64 = 1 << 20;
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

/// An incident as it stood when the line was written. The last line with its id is the one that holds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct IncidentLine {
    pub version: u32,
    pub incident_id: String,
    pub timestamp: Timestamp,
    pub agent: String,
    pub failure_type: Class,
    pub failure_cause: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause_of_death: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub later_cause_of_death: Option<String>,
    pub detection_method: String,
    pub symptoms: Vec<String>,
    pub classification_reasoning: String,
    pub recovery_action: Option<Word<Strategy>>,
    pub recovery_result: Word<Outcome>,
    pub time_to_recovery: Option<String>,
    pub escalated_to: Option<String>,
    pub notes: Option<String>,
    pub entry: u32,
    pub logged_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    pub recovery_seconds: Option<u64>,
    pub down_seconds: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub down_bound: Option<Bound>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub began_at: Option<Timestamp>,
    /// This field and the rest hold only counts and the fixed phrases of `/fleet`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause_kind: Option<IncidentCause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub death_kind: Option<CauseOfDeath>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<Fault>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<Obstacle>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub acknowledged: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RecoveryLine {
    pub version: u32,
    pub incident_id: String,
    pub timestamp: Timestamp,
    pub agent: String,
    pub attempt: u32,
    pub strategy: String,
    pub result: String,
    pub details: String,
    pub entry: u32,
}

/// A word of ours, or one that another program has put in its place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Word<T> {
    Own(T),
    Other(String),
}

impl<T> Default for Word<T> {
    fn default() -> Self {
        Self::Other(String::new())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Pending,
    Success,
    Stopped,
    /// The state that would have closed it was lost.
    Unknown,
}

/// What could be read of one log, oldest first.
pub(crate) struct Lines<T> {
    pub lines: Vec<T>,
    pub unreadable: usize,
}

pub(crate) struct IncidentLogs<'a> {
    pub store: &'a Store,
    /// The folder that is set. The state folder takes what it cannot, and both are read.
    pub folder: Option<&'a Path>,
}

/// The name that a value has in JSON.
pub(crate) fn word(value: impl Serialize) -> String {
    serde_json::to_value(value)
        .ok()
        .and_then(|it| Some(it.as_str()?.to_owned()))
        .unwrap_or_default()
}

impl IncidentLogs<'_> {
    pub(crate) fn incidents(&self) -> Lines<IncidentLine> {
        let mut read = self.read::<IncidentLine>(INCIDENTS);
        let all = read.lines.len();
        read.lines.retain(|line| !line.incident_id.is_empty());
        Lines { unreadable: read.unreadable + all - read.lines.len(), ..read }
    }

    pub(crate) fn recoveries(&self) -> Lines<RecoveryLine> {
        self.read(RECOVERIES)
    }

    pub(super) fn has_been_rotated(&self) -> bool {
        self.paths(INCIDENTS).iter().any(|path| path.with_added_extension("1").exists())
    }

    fn paths(&self, name: &str) -> Vec<PathBuf> {
        let mut paths = vec![self.store.dir().join(name), self.store.file(name).path().to_owned()];
        paths.extend(self.folder.map(|folder| folder.join(name)));
        paths.dedup();
        paths
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Lines<T> {
        let paths = self.paths(name);
        let mut read = Lines { lines: Vec::new(), unreadable: 0 };
        for path in paths.into_iter().flat_map(|path| [path.with_added_extension("1"), path]) {
            let text = files::tail(&path, 4 * MAX_BYTES, usize::MAX).unwrap_or_default();
            for line in text.lines().filter(|line| !line.trim().is_empty()) {
                match serde_json::from_str(line) {
                    Ok(line) => read.lines.push(line),
                    Err(_) => read.unreadable += 1,
                }
            }
        }
        read
    }

    /// Adds a target's entries to its record, and to these logs, wherever they are lacking. Returns the id of the last
    /// one's incident.
    pub(crate) fn add(
        &self,
        agent: &str,
        record: &RecordFile,
        entries: &[IncidentEntry],
    ) -> Result<Option<String>> {
        if entries.is_empty() {
            return Ok(None);
        }
        let _lock = self.store.file("incident-log.lock").lock(LOCK_TIMEOUT)?;
        let mut kept = self.store.incident_index.lock().unwrap_or_else(PoisonError::into_inner);
        let current = kept.take().filter(|it| it.stamps == self.stamps());
        let mut known = current.unwrap_or_else(|| self.index());
        let mut id = String::new();
        for IncidentEntry { at, incident, recovery } in entries {
            id = incident.id.clone().unwrap_or_else(|| known.id_for(agent, incident.opened));
            if known.has(&id, incident.entries) {
                continue;
            }
            // The record comes first. After a kill it may get a line twice, and its reader takes that once.
            let Some(recovery) = recovery else {
                let line = IncidentLine::of(&id, agent, incident, *at);
                record.add([Line::Incident(line.clone().into())])?;
                self.append(INCIDENTS, &line)?;
                known.add_incident(&line);
                continue;
            };
            let line = RecoveryLine {
                version: 1,
                incident_id: id.clone(),
                timestamp: *at,
                agent: agent.into(),
                attempt: incident.attempts,
                strategy: word(recovery.strategy),
                result: word(recovery.result),
                details: one_line(&recovery.details, 500),
                entry: incident.entries,
            };
            record.add([Line::Step(line.clone())])?;
            self.append(RECOVERIES, &line)?;
            known.add_recovery(&line);
        }
        // A rotation drops lines, and the index must not grow without end.
        let stamps = self.stamps();
        let is_rotated = stamps.iter().zip(&known.stamps).skip(1).step_by(2).any(|(a, b)| a != b);
        known.stamps = stamps;
        *kept = Some(known).filter(|_| !is_rotated);
        Ok(Some(id))
    }

    /// Of each log, and then of the one before it.
    fn stamps(&self) -> Vec<Option<Stamp>> {
        let paths = [INCIDENTS, RECOVERIES].into_iter().flat_map(|name| self.paths(name));
        paths.flat_map(|it| [Stamp::at(&it), Stamp::at(&it.with_added_extension("1"))]).collect()
    }

    fn index(&self) -> IncidentIndex {
        let mut index = IncidentIndex::default();
        index.stamps = self.stamps();
        self.incidents().lines.iter().for_each(|line| index.add_incident(line));
        self.recoveries().lines.iter().for_each(|line| index.add_recovery(line));
        index
    }

    fn append(&self, name: &str, line: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(line)?;
        if let Some(folder) = self.folder {
            let path = folder.join(name);
            let opened = make_private_dir(folder)
                .and_then(|()| private_file().append(true).create(true).open(&path));
            match opened.and_then(|file| add_line((file, path), &line)) {
                Ok(()) => return Ok(()),
                Err(cause) => warn!("cannot write in {}: {cause}", folder.display()),
            }
        }
        self.store
            .file(name)
            .append()
            .and_then(|opened| add_line(opened, &line))
            .with_context(|| format!("cannot write {name}"))
    }
}

/// After a torn write, the new line begins a line of its own.
pub(super) fn add_line((mut file, path): (File, PathBuf), line: &str) -> io::Result<()> {
    let mut last = [b'\n'];
    if file.metadata()?.len() > 0 {
        let mut reader = File::open(&path)?;
        reader.seek(SeekFrom::End(-1))?;
        reader.read_exact(&mut last)?;
    }
    let gap = if last == [b'\n'] { "" } else { "\n" };
    file.write_all(format!("{gap}{line}\n").as_bytes())?;
    if file.metadata()?.len() > MAX_BYTES {
        fs::rename(&path, path.with_added_extension("1"))?;
    }
    Ok(())
}

impl IncidentLine {
    pub(crate) fn of(id: &str, agent: &str, incident: &Incident, at: Timestamp) -> IncidentLine {
        let line = |text: &str| one_line(text, 300);
        let recovered_after = incident.ending.and_then(|ending| ending.recovered_after);
        let result = match incident.ending {
            None => Outcome::Pending,
            Some(ending) if ending.stopped => Outcome::Stopped,
            Some(_) => Outcome::Success,
        };
        let detection = match incident.trigger {
            IncidentCause::RestartedByAnother => "start-record",
            IncidentCause::Silent => "heartbeat-timeout",
            _ => "health-check",
        };
        // With no time up in between, the time to recover is the time down, and is as well known.
        let (down, bound) = (incident.downtime.length(), incident.downtime.bound());
        let in_words = |it: Duration| {
            format_length(it.as_secs(), if it == down { bound } else { Bound::Exact })
        };
        IncidentLine {
            version: 1,
            incident_id: id.into(),
            timestamp: incident.opened,
            agent: agent.into(),
            failure_type: incident.class,
            failure_cause: line(&incident.cause),
            cause_of_death: incident.deaths.first_cause().map(line),
            later_cause_of_death: incident.deaths.later_cause().map(line),
            detection_method: detection.into(),
            symptoms: incident.symptoms.iter().map(|it| line(it)).collect(),
            classification_reasoning: line(&incident.reasoning),
            recovery_action: incident.action.map(Word::Own),
            recovery_result: Word::Own(result),
            time_to_recovery: recovered_after.map(in_words),
            escalated_to: incident.escalated_to.clone(),
            notes: (incident.trigger == IncidentCause::RestartedByAnother && bound != Bound::Exact)
                .then(|| "It began and ended between two checks.".into()),
            entry: incident.entries,
            logged_at: Some(at),
            ended_at: incident.ending.map(|ending| ending.at),
            recovery_seconds: recovered_after.map(|span| span.as_secs()),
            down_seconds: down.as_secs(),
            down_bound: Some(bound),
            began_at: Some(incident.began),
            cause_kind: Some(incident.trigger),
            death_kind: incident.deaths.first_manner(),
            faults: checks_of(&incident.faults),
            obstacle: incident.obstacle,
            attempts: Some(incident.attempts),
            acknowledged: incident.is_acknowledged,
        }
    }

    /// Nobody closes an incident that another program has left pending.
    pub(crate) fn is_open(&self) -> bool {
        self.recovery_result == Word::Own(Outcome::Pending) && self.version > 0
    }
}

/// The degraded checks among `faults`, as `/fleet` lists them. It names no subject but a platform.
pub(crate) fn checks_of<'a>(faults: impl IntoIterator<Item = &'a FaultId>) -> Vec<Fault> {
    let mut checks: Vec<Fault> = Vec::new();
    for id in faults {
        let What::Check(name, detail) = id.what else { continue };
        let mut fault = Fault::default();
        (fault.check, fault.detail) = (name.as_str().into(), Some(detail));
        let is_same = |it: &Fault| (&it.check, it.detail) == (&fault.check, fault.detail);
        let index = checks.iter().position(is_same).unwrap_or(checks.len());
        checks.extend((index == checks.len()).then_some(fault));
        if matches!(name, CheckName::Platforms | CheckName::Deliveries) {
            checks[index].platforms.extend(id.subject.clone());
        }
    }
    checks
}
