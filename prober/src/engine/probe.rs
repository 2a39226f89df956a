//! One probe of a target: the facts that its kind finds, and those that are added for every kind.

use futures_util::future::join_all;
use prober_policy::Orders;
use readiness_api::internal::plain_name;
use readiness_api::meaning::Effect;
use readiness_api::{Report, Work};

use super::{Context, death, leftovers, losses, resources, work};
use crate::store::Notes;
use crate::sys::redact::redact;
use crate::sys::{clock, processes};
use crate::target::{Depth, ProbeContext, ProbeResult, Target, TargetContext};

pub(super) async fn probe_target(
    context: &Context,
    target: &Target,
    notes: &mut Notes,
    depth: Depth,
) -> ProbeResult {
    let (before, cx) = (notes.clone(), context.for_target(target));
    let mut probe = probe_kind(cx, notes, depth).await;
    // These are read after the probe, which can be slow.
    probe.facts.orders = Orders {
        overrides_stops: !target.leave_stopped,
        ..target.controls(&context.store).orders(target.home().is_some(), &clock::now())
    };
    let may_need_restart = probe.seen().may_need_restart();
    probe.facts.process_exists =
        may_need_restart && probe.actions.process.is_some_and(processes::exists);
    if target.home().is_some() {
        losses::add(cx, &mut probe.facts, notes).await;
    }
    leftovers::track(target, &mut probe, notes).await;
    if probe.seen().stop_proof.is_none() {
        death::explain(cx, &mut probe, &before, notes).await;
    }
    if depth == Depth::Thorough || may_need_restart || notes.linked_check_fails {
        add_linked_checks(cx, notes, &mut probe).await;
    }
    probe.facts.faults.extend(work::faults(cx));
    note_report(probe.facts.report(), notes);
    resources::count_kills(target, &probe, notes);
    probe.facts.exhausted = resources::exhausted(target, &probe, notes);
    if let Some(member) = context.member(target).filter(|_| probe.facts.team.is_none()) {
        member.add_team(&notes.expecting, &mut probe.facts).await;
    }
    probe.facts.redact(redact);
    probe
}

async fn probe_kind(cx: TargetContext<'_>, notes: &mut Notes, depth: Depth) -> ProbeResult {
    let TargetContext { target, http, store } = cx;
    let (result, thresholds) = match target.thresholds().await {
        Ok(thresholds) => {
            let cx =
                ProbeContext { target, http, store, thresholds: &thresholds.values, notes, depth };
            (target.kind.probe(cx).await, thresholds)
        }
        Err(cause) => (Err(cause), target.configured_thresholds.clone()),
    };
    ProbeResult { thresholds, ..result.unwrap_or_else(|cause| ProbeResult::unknown(&cause)) }
}

/// They are made afresh whenever a restart is in question, so a mended fault holds nothing up, and a stale
/// request restarts nothing.
async fn add_linked_checks(cx: TargetContext<'_>, notes: &mut Notes, probe: &mut ProbeResult) {
    let checks = &cx.target.linked_checks;
    let faults = join_all(checks.iter().map(|check| check.fault(cx))).await;
    notes.linked_check_fails = false;
    for (check, fault) in checks.iter().zip(faults) {
        let Some(fault) = fault else { continue };
        let blocks = fault.effect == Effect::BlocksRestart;
        notes.linked_check_fails |= !blocks;
        probe.out_of_disk |= blocks && check.is_about_disk();
        probe.facts.faults.push(fault);
    }
}

/// Keeps what `/fleet` tells of a target's report: its home, its checks, its usage and its turns.
fn note_report(report: Option<&Report>, notes: &mut Notes) {
    if let Some(report) = report {
        notes.home_id = report.home_id.as_deref().and_then(plain_name).map(Into::into);
    }
    let checks = report.into_iter().flat_map(Report::checks);
    notes.verdicts = checks.map(|(name, check)| (name.into(), check.into())).collect();
    notes.spent = report.and_then(|it| it.readiness.checks.usage.as_ref()).map(Into::into);
    let turns = report.and_then(|it| it.readiness.checks.turns.as_ref());
    notes.work = turns.filter(|turns| turns.answered.is_some()).map(|turns| {
        let mut work = Work::default();
        (work.window_seconds, work.waiting) = (turns.window_seconds, turns.waiting);
        (work.answered, work.failed) = (turns.answered, turns.failed);
        work
    });
}
