//! One probe of a target: what its kind reports, and what is added to that for every kind.

use futures_util::future::join_all;
use prober_policy::{Condition, FindingEffect, Observation, RestartCapability};

use super::{Context, death, leftovers, losses, reported, resources, restore, stop, work};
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
    let before = notes.clone();
    let mut probe = probe_kind(context, target, notes, depth).await;
    // A process can outlast what its kind calls the target's death, as one does whose terminal has closed.
    if probe.may_need_restart() && probe.actions.process.is_some_and(processes::exists) {
        probe.observation.gone = Some(false);
    }
    probe.is_started_since_stop = stop::apply_order(&target.controls(&context.store), &mut probe);
    let is_stopped = probe.observation.condition == Condition::Stopped;
    if is_stopped && !target.leave_stopped && !probe.observation.stop_ordered {
        probe.observation.condition = Condition::Dead;
        probe.observation.summary = "stopped".into();
    }
    if target.home().is_some() {
        restore::apply_order(&target.controls(&context.store), &mut probe.observation);
        losses::annotate(context.for_target(target), &mut probe.observation, notes).await;
    }
    leftovers::track(target, &mut probe, notes).await;
    if !is_stopped {
        death::explain(context.for_target(target), &mut probe, &before, notes).await;
    }
    if depth == Depth::Thorough || probe.may_need_restart() || notes.linked_check_fails {
        add_linked_checks(context.for_target(target), notes, &mut probe).await;
    }
    probe.observation.findings.extend(work::findings(context.for_target(target)));
    reported::note(&mut probe, notes);
    resources::count_kills(target, &probe, notes);
    probe.observation.exhausted = resources::exhausted(target, &probe, notes);
    let seen = &mut probe.observation;
    if let Some(member) = context.member(target).filter(|_| seen.team.is_none()) {
        member.add_team(&notes.expecting, seen).await;
    }
    target.controls(&context.store).annotate(seen, &clock::now());
    redact_observation(seen);
    probe
}

async fn probe_kind(
    context: &Context,
    target: &Target,
    notes: &mut Notes,
    depth: Depth,
) -> ProbeResult {
    let (result, thresholds) = match target.thresholds().await {
        Ok(thresholds) => {
            let (http, store) = (&context.http, &context.store);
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
    let findings = join_all(checks.iter().map(|check| check.finding(cx))).await;
    notes.linked_check_fails = false;
    for (check, finding) in checks.iter().zip(findings) {
        let Some(finding) = finding else { continue };
        let blocks = finding.effect == FindingEffect::BlocksRestart;
        notes.linked_check_fails |= !blocks;
        probe.out_of_disk |= blocks && check.is_about_disk();
        probe.observation.findings.push(finding);
    }
}

/// Redacts all that the policy may store or say of a probe.
fn redact_observation(seen: &mut Observation) {
    let findings = seen.findings.iter_mut().flat_map(|each| [&mut each.summary, &mut each.advice]);
    let no_restart = match &mut seen.capability {
        RestartCapability::None(reason) => Some(reason),
        _ => None,
    };
    let plan = seen.planned_restart.as_mut().map(|plan| &mut plan.reason);
    let texts =
        findings.chain([&mut seen.summary]).chain(no_restart).chain(plan).chain(&mut seen.hold);
    let texts = texts.chain(&mut seen.leftovers);
    texts.for_each(|text| *text = redact(text));
}
