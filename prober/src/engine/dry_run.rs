//! What a run would do, worked out on a copy of the state: for `status` and `--dry-run`.

use std::time::Duration;

use prober_policy::{Action, Controls, Event, RestartCapability, Standing, Verdict};
use readiness_api::Work;

use super::Context;
use super::probe::probe_target;
use super::result::{CheckResult, describe};
use crate::store::{ControlFiles, RecordFile, STATE_FILE};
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
    /// As the probe found it, before anything that is foreseen.
    pub standing: Standing,
    /// The turns that its report counts.
    pub work: Option<Work>,
    /// For how long runs have watched it.
    pub watched: Duration,
}

/// Takes no lock and waits for nothing: a re-check is taken to find what the first probe did.
pub(crate) async fn dry_run(context: &Context, target: &Target) -> DryRun {
    let folder = target.folder(&context.store);
    let (file, mut record) = RecordFile::open(&folder);
    let mut probe = probe_target(context, target, &mut record.notes, Depth::Thorough).await;
    let mut now = clock::now();
    if let Some(refusal) = &file.refused {
        probe.observation.capability = RestartCapability::None(refusal.clone());
    }
    let spilled = folder.file(STATE_FILE).is_spilled();
    let unwritable = || format!("the prober cannot write {}", context.store.dir().display());
    let storage_fault = file.refused.clone().or_else(|| spilled.then(unwritable));
    let (controls, state) = (ControlFiles(folder).read(&now), &mut record.state);
    let last_run = state.last_step.as_ref().map(|last_step| last_step.wall);
    let watched = state.watched_for();
    let mut result = CheckResult::new(target, Default::default());
    result.findings = probe.observation.troubles().chain(storage_fault.clone()).collect();
    state.unsent.clear();
    let observed = result.findings.len();

    let (mut seen, mut restarts, was_recovering) =
        (probe.observation.clone(), 0, state.is_recovering());
    let (mut standing, mut back_off) = (None, None);
    for _ in 0..MAX_STEPS {
        let decision = prober_policy::step(
            state,
            Event::Observed(&seen, &controls),
            &now,
            &probe.thresholds.values,
        );
        standing.get_or_insert_with(|| state.standing.clone());
        if decision.is_backing_off {
            back_off.get_or_insert_with(|| state.status.next.clone());
        }
        result.findings.truncate(observed);
        result.findings.extend_from_slice(&decision.findings);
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
            Some(wait) if !state.is_recovering() && !seen.is_being_started => {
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
        standing: standing.unwrap_or_default(),
        work: record.notes.work,
        watched,
    }
}
