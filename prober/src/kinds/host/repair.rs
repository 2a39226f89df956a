//! What mends one failed check.

use std::fmt;
use std::future::ready;
use std::time::Duration;

use anyhow::Context as _;
use prober_policy::{FaultId, Request};
use readiness_probes::process::Identity;
use tracing::info;

use super::Host;
use super::lock::RemoveLock;
use crate::sys::owner::OwnerExecutor;
use crate::sys::processes::EndProcesses;
use crate::target::{Operation, TargetContext};

const SURPLUS_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) enum Repair {
    End {
        program: String,
        processes: Vec<Identity>,
    },
    Remove(RemoveLock),
    /// The target's own run decides, and does it.
    Restart {
        target: String,
        fault: FaultId,
    },
}

/// Follows "would" or "to".
impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Repair::End { program, processes } => {
                write!(f, "end {} of the {program} processes", processes.len())
            }
            Repair::Remove(lock) => write!(f, "remove {}", lock.path.display()),
            Repair::Restart { target, .. } => write!(f, "have {target} restarted"),
        }
    }
}

impl Repair {
    pub(super) fn operation(self, cx: TargetContext<'_>, host: &Host) -> Operation {
        let description = self.to_string();
        match self {
            Repair::End { processes, .. } => {
                let subject = cx.target.name.clone();
                Operation::call(description, move || {
                    let pids: Vec<_> = processes.iter().map(|process| process.pid).collect();
                    info!(subject, "ending processes {pids:?}");
                    let job =
                        EndProcesses { processes: processes.clone(), timeout: SURPLUS_TIMEOUT };
                    async { OwnerExecutor::default().run(job).await }
                })
            }
            Repair::Remove(lock) => Operation::call(description, move || {
                let lock = lock.clone();
                async { OwnerExecutor::for_file(lock.path.clone()).await?.run(lock).await }
            }),
            Repair::Restart { target, fault } => {
                let target = host.watched.iter().find(|it| it.name.eq_ignore_ascii_case(&target));
                let controls = target.map(|target| target.controls(cx.store));
                Operation::call(description, move || {
                    let request = Request::RestartFor { fault: fault.clone() };
                    ready(
                        controls
                            .as_ref()
                            .context("it is not watched")
                            .and_then(|it| it.request(request)),
                    )
                })
            }
        }
    }
}
