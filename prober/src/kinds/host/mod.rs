//! The host: a target that is always up, and whose faults are the `[[host_check]]`s that fail.

mod check;
mod files;
mod jobs;
mod link;
mod lock;
mod network;
mod process_count;
mod repair;
mod settings;

use std::collections::BTreeMap;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::{BoxFuture, join_all};
use prober_policy::{Facts, Fault, Now};
use readiness_api::{Problem, ProcessState};
use serde::{Deserialize, Serialize};

use self::lock::RemoveLock;
use self::settings::{FileTest, HostCheck, Test};
use super::kind::{Kind, ReadResult, Reader};
use crate::settings::Fields;
use crate::sys::clock;
use crate::target::{
    Depth, DoctorReport, ProbeContext, ProbeResult, Target, TargetContext, TargetKind,
};

pub(super) const KIND: Kind = Kind::new("host", Reader::Tables("host_check", read));

crate::sys::owner::jobs!(HostJob: FileTest, RemoveLock);

struct Host {
    checks: Vec<Arc<HostCheck>>,
    /// Every target of the config, even where a command has chosen the host alone.
    watched: Vec<Target>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct HostNotes {
    /// When each check last passed, for as long as that holds.
    passed: BTreeMap<String, Now>,
}

fn read(tables: Vec<Fields>, targets: &mut [Target]) -> ReadResult {
    let mut checks: Vec<Arc<HostCheck>> = Vec::new();
    for mut fields in tables {
        let check = Arc::new(HostCheck::read(&mut fields)?);
        if checks.iter().any(|other| other.name == check.name) {
            return Err(fields.error("an earlier check has the same name; give it a `name`"));
        }
        link::to_targets(&check, targets).map_err(|cause| fields.error(cause))?;
        fields.finish()?;
        checks.push(check);
    }
    Ok(Arc::new(Host { checks, watched: targets.to_vec() }))
}

impl TargetKind for Host {
    fn probe<'a>(&'a self, cx: ProbeContext<'a>) -> BoxFuture<'a, Result<ProbeResult>> {
        Box::pin(async { Ok(self.run_due_checks(cx).await) })
    }

    fn is_service(&self) -> bool {
        false
    }

    fn doctor<'a>(
        &'a self,
        _: TargetContext<'a>,
        probe: &'a ProbeResult,
        report: &'a mut DoctorReport,
    ) -> BoxFuture<'a, ()> {
        for check in &self.checks {
            match probe.facts.faults.iter().find(|it| it.id.subject.as_ref() == Some(&check.name)) {
                None => report.ok(KIND.name, format!("{} passes", check.name)),
                Some(it) if it.id.is(Problem::CheckNotMade) => {
                    report.fail(KIND.name, &it.summary, "Mend that, or the check's settings.");
                }
                Some(it) => report.warn(KIND.name, &it.summary, &it.advice.text),
            }
        }
        Box::pin(ready(()))
    }
}

impl Host {
    /// A check that has passed is not made again for its interval. One that has failed is made at every run.
    async fn run_due_checks(&self, cx: ProbeContext<'_>) -> ProbeResult {
        let (now, mut notes) = (clock::now(), cx.notes.load::<HostNotes>());
        notes.passed.retain(|name, at| {
            // Or a cron with the same period would miss every other turn by a moment.
            let holds = |interval: Duration| now.elapsed_since(at) < interval - interval / 50;
            cx.depth == Depth::Routine
                && at.boot == now.boot
                && self.checks.iter().any(|check| check.name == *name && holds(check.interval))
        });
        let due = self.checks.iter().filter(|check| !notes.passed.contains_key(&check.name));
        let outcomes =
            join_all(due.map(|check| async move { (check, check.run(cx.http).await) })).await;
        let context = TargetContext { target: cx.target, http: cx.http, store: cx.store };
        let mut probe = ProbeResult::new(Facts::new(ProcessState::Alive, "up"));
        for (check, outcome) in outcomes {
            let fault = match outcome {
                Ok(None) => {
                    notes.passed.insert(check.name.clone(), now.clone());
                    continue;
                }
                Ok(Some(mut fault)) => {
                    if let Test::Processes { program, most, repair: true } = &check.test {
                        fault =
                            process_count::with_repair(fault, program, *most, context, self).await;
                    }
                    let found =
                        Fault { is_repairable: fault.repair.is_some(), ..check.fault(&fault) };
                    let repair =
                        fault.repair.map(|it| (found.id.clone(), it.operation(context, self)));
                    probe.actions.repairs.extend(repair);
                    found
                }
                Err(cause) => {
                    let summary = format!("the check \"{}\" cannot be made: {cause:#}", check.name);
                    Fault::new(Problem::CheckNotMade, summary).about(&check.name)
                }
            };
            probe.facts.faults.push(fault);
        }
        cx.notes.store(&notes);
        probe
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn notes_of_version_1_are_read() {
        let stored = serde_json::json!({
            "passed": {"disk /": {"wall": "2026-01-01T00:00:00Z", "boot": "a", "awake_ms": 1, "uptime_ms": 2}},
        });
        crate::store::assert_notes_are_read::<super::HostNotes>(&stored);
    }
}
