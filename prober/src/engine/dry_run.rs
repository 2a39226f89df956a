//! What a run would do, worked out on a copy of the state: for `status` and `--dry-run`.

use prober_policy::{Action, Controls, Event, RestartCapability, TargetState, Verdict};
use readiness_api::Work;

use super::Context;
use super::probe::probe_target;
use super::result::{CheckResult, describe};
use crate::store::{ControlFiles, STATE_FILE, StateFile};
use crate::sys::clock;
use crate::target::{Depth, ProbeResult, Target};

/// More re-checks than the thresholds allow failed checks.
const MAX_STEPS: usize = 2000;

pub(crate) struct DryRun {
    pub result: CheckResult,
    pub probe: ProbeResult,
    pub controls: Controls,
    /// Restarts within the window, before any that is foreseen.
    pub restarts: u32,
    /// When a run last had the target.
    pub last_run: Option<jiff::Timestamp>,
    /// As this probe would leave it, before anything that is foreseen.
    pub state: TargetState,
    /// The turns that its report counts.
    pub work: Option<Work>,
}

/// Takes no lock and waits for nothing: a re-check is taken to find what the first probe did.
pub(crate) async fn dry_run(context: &Context, target: &Target) -> DryRun {
    let folder = target.folder(&context.store);
    let (file, mut record) = StateFile::open(&folder);
    context.import(target, &mut record);
    let mut probe = probe_target(context, target, &mut record.notes, Depth::Thorough).await;
    let mut now = clock::now();
    if let Some(refusal) = &file.refused {
        probe.facts.capability = RestartCapability::None(refusal.clone());
    }
    let spilled = folder.file(STATE_FILE).is_spilled();
    let unwritable = || format!("the prober cannot write {}", context.store.dir().display());
    let storage_fault = file.refused.clone().or_else(|| spilled.then(unwritable));
    let (controls, state) = (ControlFiles(folder).read(&now), &mut record.state);
    let last_run = state.last_step.as_ref().map(|last_step| last_step.wall);
    let mut result = CheckResult::new(target, Default::default());
    state.unsent.clear();

    let (mut seen, mut restarts, was_recovering) = (probe.facts.clone(), 0, state.is_recovering());
    let (mut probed, mut back_off) = (None, None);
    for _ in 0..MAX_STEPS {
        let decision = prober_policy::step(
            state,
            Event::Observed(&seen, &controls),
            &now,
            &probe.thresholds.values,
        );
        if probed.is_none() {
            probed = Some(state.clone());
            result.findings =
                decision.troubles.iter().cloned().chain(storage_fault.clone()).collect();
        }
        if decision.is_backing_off {
            back_off.get_or_insert_with(|| state.status.next.clone());
        }
        result.actions.extend(decision.actions.iter().map(|action| describe(action, &probe)));
        if decision.actions.iter().any(|action| matches!(action, Action::Stop)) {
            result.actions.push(describe(&Action::Start, &probe));
        }
        if !state.is_recovering() || was_recovering {
            restarts = state.budget.used();
        } else {
            restarts = restarts.max(state.budget.used().saturating_sub(1));
            state.status.next = back_off.take().unwrap_or("restarts it at its next run".into());
        }
        // What follows a side effect depends on how it went.
        if decision.actions.iter().any(|action| matches!(action, Action::SideEffect(_))) {
            break;
        }
        match decision.probe_again_after {
            Some(wait) if !state.is_recovering() && !seen.judge().is_being_started => {
                (now, seen.new_errors) = (now.after(wait), 0)
            }
            _ => break,
        }
    }
    if storage_fault.is_some() {
        state.status.verdict = state.status.verdict.max(Verdict::Unknown);
    }
    let result =
        CheckResult { status: record.state.status, notifications: record.state.unsent, ..result };
    DryRun {
        result,
        probe,
        controls,
        restarts,
        last_run,
        state: probed.unwrap_or_default(),
        work: record.notes.work,
    }
}
