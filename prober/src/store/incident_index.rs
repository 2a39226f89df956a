//! What a writer must know of the shared incident logs. When many targets fail at once, it spares each of them a
//! reading of all that the others have written.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use readiness_probes::files::Stamp;

use super::{IncidentLine, RecoveryLine};

#[derive(Debug, Default)]
pub(super) struct IncidentIndex {
    /// It holds for as long as the logs have these.
    pub stamps: Vec<Option<Stamp>>,
    /// Each line's id and number.
    entries: HashSet<(String, u32)>,
    /// By the target, and the time at which the incident was opened.
    ids: HashMap<(String, Timestamp), String>,
    /// The highest number that follows each beginning of an id.
    last_numbers: HashMap<String, u32>,
}

impl IncidentIndex {
    pub(super) fn add_incident(&mut self, line: &IncidentLine) {
        let id = &line.incident_id;
        self.entries.insert((id.clone(), line.entry));
        self.ids.insert((line.agent.clone(), line.timestamp), id.clone());
        if let Some((day, Ok(number))) = id.rsplit_once('-').map(|(day, it)| (day, it.parse())) {
            let last = self.last_numbers.entry(day.into()).or_default();
            *last = u32::max(*last, number);
        }
    }

    pub(super) fn add_recovery(&mut self, line: &RecoveryLine) {
        self.entries.insert((line.incident_id.clone(), line.entry));
    }

    pub(super) fn has(&self, id: &str, entry: u32) -> bool {
        self.entries.contains(&(id.into(), entry))
    }

    /// The id that it was given before a kill, or else the day's next.
    pub(super) fn id_for(&self, agent: &str, opened: Timestamp) -> String {
        self.ids.get(&(agent.into(), opened)).cloned().unwrap_or_else(|| {
            let day = format!("inc-{}", opened.strftime("%Y%m%d"));
            format!("{day}-{:03}", u64::from(self.last_numbers.get(&day).copied().unwrap_or(0)) + 1)
        })
    }
}
