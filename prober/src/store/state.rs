//! A target's state file.

use std::collections::BTreeMap;
use std::time::Duration;

use prober_policy::{Death, TargetState, TeamProbeHints};
use readiness_api::{FleetCheck, FleetUsage, Work};
use readiness_probes::process::Identity;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::TargetFolder;
use super::file::{Format, LoadError, StoredFile};
use crate::sys::children::Child;

pub(crate) const STATE_FILE: &str = "state.json";
/// Held by the run that has the target.
pub(crate) const LOCK_FILE: &str = "lock";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Stored {
    pub state: TargetState,
    pub notes: Notes,
    /// For how long version 1 had watched it, until that version's incidents are taken into its record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watched_by_version_1: Option<Duration>,
}

impl Format for Stored {
    const VERSION: u32 = 2;

    fn migrate(old: &mut serde_json::Value) {
        super::migration::state(old);
    }
}

/// What probes and actions carry from one run to the next. The policy never sees it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Notes {
    /// The command of the present recovery step.
    pub launched: Option<Identity>,
    /// The last start command, which may have become the target itself.
    pub started: Option<Identity>,
    /// The last process that was seen alive, and those of its children that may not outlive it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub children: Option<(Identity, Vec<Child>)>,
    /// The children of earlier processes, which something else replaced before they could be ended.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub orphans: Vec<Child>,
    /// A process that is being replaced, and the children that are ended when it has gone.
    pub leftovers: Option<(Identity, Vec<Identity>)>,
    /// A linked check that calls for a restart has failed. It is made at each probe until it passes.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub linked_check_fails: bool,
    /// Copied from the policy's state after each step.
    #[serde(skip_serializing_if = "TeamProbeHints::is_nothing")]
    pub expecting: TeamProbeHints,
    /// The host's count of kills for want of memory, when the target was last up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oom_kills: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seen_alive: Option<SeenAlive>,
    /// The last command that was started, and the length of the output when it was last known to be alive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub printing: Option<(Identity, u64)>,
    /// The last death, until a process is seen alive. Its cause is empty if nothing is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub death: Option<Death>,
    /// The `home_id` of its last report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub home_id: Option<String>,
    /// The turns that the last probe's report counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work: Option<Work>,
    /// The verdicts of the last probe's report.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub verdicts: BTreeMap<String, FleetCheck>,
    /// What that report said had been spent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spent: Option<FleetUsage>,
    /// The keys of the losses of data that the last probe found.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub losses: Vec<String>,
    /// The fields that the target's kind keeps, which are stored beside those above.
    #[serde(flatten)]
    of_kind: serde_json::Map<String, serde_json::Value>,
}

/// The process that a probe last found alive.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SeenAlive {
    pub instance: String,
    pub process: Option<Identity>,
}

impl Notes {
    /// Forgets the processes and counts of an earlier boot.
    pub(crate) fn forget_boot(&mut self) {
        (self.started, self.printing, self.seen_alive, self.oom_kills) = (None, None, None, None);
        self.children = None;
    }

    /// What the kind keeps, as a struct with `#[serde(default)]`.
    pub(crate) fn load<T: DeserializeOwned + Default>(&self) -> T {
        T::deserialize(&self.of_kind).unwrap_or_default()
    }

    /// Keeps each field of the struct `value`.
    pub(crate) fn store(&mut self, value: &impl Serialize) {
        if let Ok(serde_json::Value::Object(fields)) = serde_json::to_value(value) {
            self.of_kind.extend(fields);
        }
    }
}

/// Where a record went.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Saved {
    #[default]
    InPlace,
    /// To the spare folder, for this reason.
    Spare(String),
    Nowhere(String),
}

impl Saved {
    pub(crate) fn failed(&self) -> bool {
        matches!(self, Saved::Nowhere(_))
    }
}

pub(crate) struct StateFile {
    file: StoredFile,
    /// The state file holds a budget that we cannot read, for this reason. It is left as it is, and a
    /// side file remembers who was notified.
    pub refused: Option<String>,
    /// The state file was damaged.
    pub lost: bool,
}

impl StateFile {
    pub(crate) fn open(folder: &TargetFolder) -> (StateFile, Stored) {
        let file = folder.file(STATE_FILE);
        match file.load() {
            Ok(record) => {
                (StateFile { file, refused: None, lost: false }, record.unwrap_or_default())
            }
            Err(LoadError::Damaged) => {
                (StateFile { file, refused: None, lost: true }, Stored::default())
            }
            Err(cause) => {
                let refused = Some(format!("{} {cause}", file.path().display()));
                let file = folder.file(&format!("state.v{}.json", Stored::VERSION));
                let record = file.load().ok().flatten().unwrap_or_default();
                (StateFile { file, refused, lost: false }, record)
            }
        }
    }

    /// Keeps a damaged file for a person to look at.
    pub(crate) fn set_aside(&self) {
        let _ = std::fs::rename(self.file.path(), self.file.path().with_extension("damaged"));
    }

    pub(crate) fn save(&self, record: &Stored, durable: bool) -> Saved {
        match self.file.save(record, durable) {
            Ok(None) => Saved::InPlace,
            Ok(Some(error)) => Saved::Spare(error.to_string()),
            Err(error) => Saved::Nowhere(error.to_string()),
        }
    }

    /// The file as it stands, for a backup.
    pub(crate) fn text(folder: &TargetFolder) -> Option<String> {
        readiness_probes::files::read_text(folder.file(STATE_FILE).path(), 1 << 20).ok()
    }
}

/// Asserts that a kind's notes, as they have been stored, are all still read.
#[cfg(test)]
pub(crate) fn assert_notes_are_read<T: Serialize + DeserializeOwned + Default>(
    stored: &serde_json::Value,
) {
    fn assert_kept(old: &serde_json::Value, new: &serde_json::Value) {
        match old.as_object() {
            Some(fields) => fields.iter().for_each(|(name, old)| assert_kept(old, &new[name])),
            None => assert_eq!(old, new),
        }
    }
    let mut whole = serde_json::json!({"notes": stored});
    super::migration::state(&mut whole);
    let (stored, mut again) = (&whole["notes"], Notes::default());
    again.store(&Notes::deserialize(stored).unwrap().load::<T>());
    assert_kept(stored, &serde_json::to_value(again).unwrap());
}
