//! The host: a target that is always up, and whose findings are the `[[host_check]]`s that fail.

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
use prober_policy::{Condition, Finding, FindingEffect, Now, Observation, PendingFor, Priority};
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

/// Begins the key of the finding that a check could not be made.
const UNMADE: &str = "unmade ";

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
            let findings = &probe.observation.findings;
            match findings.iter().find(|it| it.key.trim_start_matches(UNMADE) == check.key()) {
                None => report.ok(KIND.name, format!("{} passes", check.name)),
                Some(it) if it.effect == FindingEffect::OwnFault => {
                    report.fail(KIND.name, &it.summary, "Mend that, or the check's settings.");
                }
                Some(it) => report.warn(KIND.name, &it.summary, &it.advice),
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
        let mut probe = ProbeResult::new(Observation::new(Condition::Up, "up"));
        for (check, outcome) in outcomes {
            let (finding, effect) = match outcome {
                Ok(None) => {
                    notes.passed.insert(check.name.clone(), now.clone());
                    continue;
                }
                Ok(Some(mut fault)) => {
                    if let Test::Processes { program, most, repair: true } = &check.test {
                        fault =
                            process_count::with_repair(fault, program, *most, context, self).await;
                    }
                    let finding = Finding::new(check.key(), fault.summary, fault.advice);
                    match fault.repair {
                        None => (finding, FindingEffect::Independent),
                        Some(repair) => {
                            probe
                                .actions
                                .repairs
                                .insert(check.key(), repair.operation(context, self));
                            (finding, FindingEffect::Repairable)
                        }
                    }
                }
                Err(cause) => {
                    let summary = format!("the check \"{}\" cannot be made: {cause:#}", check.name);
                    let key = format!("{UNMADE}{}", check.key());
                    (Finding::new(key, summary, "Run `prober doctor`."), FindingEffect::OwnFault)
                }
            };
            let finding = finding.paged(Priority::Normal, PendingFor::Zero).with_effect(effect);
            probe.observation.findings.push(finding);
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
