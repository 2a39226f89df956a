//! The steps of a restore: whether it may begin, and how one that was cut off is concluded.

use serde::{Deserialize, Serialize};

use crate::messages::status;
use crate::{Condition, Observation};

/// A restore whose files are being exchanged, as it is stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Exchange {
    /// The target goes on running while the files are exchanged.
    pub needs_no_stop: bool,
    /// The keys of what is counted anew once the files are in place. With none, it is everything.
    pub holdings: Option<Vec<String>>,
    /// Whether the target is to be started even if the restore is thrown away.
    pub start: bool,
    /// All the files are staged, and the target has been stopped.
    pub is_ready: bool,
    /// Why the last run could not conclude it.
    pub obstacle: Option<String>,
}

/// What the home shows of a restore.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RestoreProgress {
    NothingWaits,
    Staged,
    /// Some files may have been exchanged, so the rest must follow.
    Committed,
}

/// What is left to do of a restore that was cut off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conclusion {
    pub stops_first: bool,
    /// Otherwise it is thrown away.
    pub is_restored: bool,
    pub starts_after: bool,
}

impl Exchange {
    /// A stop that was begun must be seen to its end, or it would pass for a person's.
    pub fn conclusion(&self, progress: RestoreProgress, stop_was_begun: bool) -> Conclusion {
        let is_committed = progress == RestoreProgress::Committed;
        // A blocked restore whose `.restore` folder is gone was cancelled by the operator.
        let is_restored = is_committed
            || (progress == RestoreProgress::NothingWaits
                && self.is_ready
                && self.obstacle.is_none());
        Conclusion {
            stops_first: (is_committed && !self.needs_no_stop) || stop_was_begun,
            is_restored,
            starts_after: (is_restored && !self.needs_no_stop) || self.start,
        }
    }
}

impl Observation<'_> {
    /// Whether a restore that stops it must start it again even after a failure. One that a person had stopped
    /// stays so.
    pub fn is_owed_a_start(&self) -> bool {
        !matches!(self.condition, Condition::Stopped | Condition::Unknown)
    }

    /// Why it must not be stopped for a restore. If the config is restored too, a blocker may go with that.
    pub fn restore_refusal(&self, has_config: bool) -> Option<String> {
        match (self.restart_blocker().filter(|_| !has_config), self.why_no_restart()) {
            _ if self.condition == Condition::Unknown && !self.facts.has_never_run() => {
                Some(status::it_is(&self.summary))
            }
            _ if !self.is_alive() => None,
            (Some(blocker), _) => Some(format!(
                "it is running, and would not start again ({}). {}",
                blocker.summary, blocker.advice.text
            )),
            (None, reason) => Some(format!(
                "it is running, and the prober could not start it again ({}). Stop it yourself first",
                reason?
            )),
        }
    }
}
