//! Waits for a program that a run has started beside its target, such as the sidecar.

use std::time::Duration;

use prober_policy::{Condition, FaultId};
use readiness_probes::process::Identity;
use tokio::time::{Instant, sleep};

use super::Context;
use super::probe::probe_target;
use crate::sys::processes;
use crate::target::{Depth, Target};

const LIMIT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A command that was started to mend a fault.
pub(super) struct Repair {
    pub fault: FaultId,
    pub process: Option<Identity>,
}

impl Repair {
    /// Whether the fault has gone within the limit. A target that needs a run of its own ends the wait.
    pub(super) async fn takes_effect(&self, context: &Context, target: &Target) -> bool {
        let (began, notes) = (Instant::now(), target.stored(&context.store).notes);
        loop {
            sleep(POLL_INTERVAL).await;
            let is_running = self.process.is_some_and(processes::exists);
            let probe = probe_target(context, target, &mut notes.clone(), Depth::Routine).await;
            let seen = probe.seen();
            if !matches!(seen.condition, Condition::Up | Condition::Stopped) {
                return false;
            }
            if seen.faults.iter().all(|fault| fault.id != self.fault) {
                return true;
            }
            if !is_running || began.elapsed() > LIMIT {
                return false;
            }
        }
    }
}
