//! Faults of the state folder. With no way to bound restarts, the prober pages and does not act.

use std::path::PathBuf;

use prober_policy::{Facts, Fault};
use readiness_api::Problem;

use crate::store::Saved;

/// How a target's state file stands, as far as this run knows.
#[derive(Default)]
pub(super) struct Storage {
    pub folder: PathBuf,
    /// Why the state file is left unread, if it is.
    pub refused: Option<String>,
    /// The state file was damaged.
    pub lost: bool,
    /// Why the target's lock could not be made.
    pub unlocked: Option<String>,
    pub saved: Saved,
}

impl Storage {
    pub(super) fn add_to(&self, facts: &mut Facts) {
        let folder = self.folder.display();
        let unwritable = match &self.saved {
            Saved::Nowhere(cause) => Some(cause),
            _ => self.unlocked.as_ref(),
        };
        facts.is_unrecorded = self.refused.is_some() || unwritable.is_some();
        let fault = |summary| Fault::new(Problem::Storage, summary);
        let fault = match (&self.refused, unwritable, &self.saved) {
            (Some(refusal), ..) => {
                fault(refusal.clone()).advised("Upgrade the prober, or move that file away.")
            }
            (None, Some(cause), _) => {
                let sees = facts.judge().summary;
                fault(format!("the prober cannot write {folder} ({cause}), and sees it as {sees}"))
            }
            (None, None, Saved::Spare(cause)) => fault(format!(
                "the prober cannot write {folder} ({cause}), and keeps its state in memory-backed storage"
            )),
            _ if self.lost => {
                Fault::new(Problem::StateLost, "its state file was damaged, and was begun again")
            }
            _ => return,
        };
        facts.faults.push(fault);
    }
}
