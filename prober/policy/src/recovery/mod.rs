//! Carries out a recovery attempt. Level 1 restarts gracefully, and level 2 stops and starts afresh.
//! An attempt is stored, so any later run can carry it on. An approved replacement is an attempt
//! too, with one step.

mod attempt;

use self::attempt::Next;
pub(crate) use self::attempt::{Cause, RecoveryAttempt, RecoveryStep};
use crate::context::Context;
use crate::deadlines::Deadline;
use crate::messages::{log, records, status};
use crate::outage::Outage;
use crate::planned::PlanStatus;
use crate::probe_history::ProbeHistory;
use crate::record::AttemptResult;
use crate::{
    Action, Condition, HandoffSpec, Observation, Outcome, RestartCapability, TargetState, Verdict,
};

/// Where recovery stands after a probe.
pub(crate) enum Progress {
    /// There is no attempt, or it has ended and nobody need be paged for that.
    Idle,
    Running,
    /// The attempt has just ended, and the target is still failing.
    Failed,
}

/// The caller has made sure that the target can be restarted, and that nothing stands in the way.
pub(crate) fn begin<'s>(
    state: &'s mut TargetState,
    cause: Cause,
    problem: &str,
    probe: &Observation,
    cx: &mut Context,
) -> &'s mut Outage {
    if cause.spends_budget() {
        state.budget.spend(cx.tick);
    }
    (state.rebooted, state.failed_start) = (false, None);
    state.open_outage(problem, cx).record_attempt(cause, problem);
    cx.log(log::restarting(problem));
    cx.act(Action::Prepare);
    if let Some(names) = &probe.facts.leftovers {
        let line = records::ending_leftovers(names);
        cx.log(&line);
        state.open_outage(problem, cx).record_step(line);
    }
    let action = match probe.capability {
        RestartCapability::Available { restart: true, .. } => Action::Restart,
        _ => Action::Stop,
    };
    begin_step(state, cause, action, probe, cx);
    state.open_outage(problem, cx)
}

/// The caller has made sure of a person's approval.
pub(crate) fn begin_replacement(
    state: &mut TargetState,
    spec: Box<HandoffSpec>,
    probe: &Observation,
    cx: &mut Context,
) {
    let problem = status::HAD_FAILED_FOR_GOOD;
    state.open_outage(problem, cx).record_attempt(Cause::Replace, problem);
    cx.act(Action::Prepare);
    begin_step(state, Cause::Replace, Action::Replace(spec), probe, cx);
}

pub(crate) fn record_outcome(state: &mut TargetState, outcome: Outcome) {
    if let Some(attempt) = &mut state.attempt {
        attempt.outcome = Some(outcome);
    }
}

/// Moves the attempt on by what this probe found.
pub(crate) fn advance(
    state: &mut TargetState,
    probe: &Observation,
    plan: &PlanStatus,
    cx: &mut Context,
) -> Progress {
    let Some(mut attempt) = state.attempt.take() else { return Progress::Idle };
    attempt.record_probe(probe, cx.tick);
    match attempt.next(probe, plan, cx) {
        Next::Wait => wait_for(state, attempt, cx),
        Next::ForceStop(summary) => {
            record_step(state, attempt.step, AttemptResult::Failed, summary, cx);
            begin_step(state, attempt.cause, Action::Stop, probe, cx);
        }
        Next::RepeatStop => {
            attempt.outcome = None;
            cx.act(Action::Stop);
            wait_for(state, attempt, cx);
        }
        Next::Start => begin_step(state, attempt.cause, Action::Start, probe, cx),
        Next::AdoptSuccessor => {
            (attempt.step, attempt.since) = (RecoveryStep::Start, cx.tick);
            attempt.outcome = Some(Outcome::Done);
            wait_for(state, attempt, cx);
        }
        Next::Succeed => {
            end(state, &attempt, Ok(()), cx);
            state.open_outage(&probe.summary, cx).mark_recovered();
            return Progress::Idle;
        }
        Next::CallOff => {
            end(state, &attempt, Err(records::step_ended(attempt.step, records::CALLED_OFF)), cx);
            // Our command may yet start the target, and that restart has been counted.
            (state.budget.start_expected, state.called_off) = (true, Some(attempt.since));
            return Progress::Idle;
        }
        Next::GiveUp(summary) if attempt.cause == Cause::Maintenance => {
            end(state, &attempt, Err(summary.clone()), cx);
            state.failed_start = Some(summary);
            state.outage.take_if(|it| !it.was_notified());
            return Progress::Idle;
        }
        Next::GiveUp(summary) => {
            end(state, &attempt, Err(summary), cx);
            let outage = state.open_outage(&probe.summary, cx);
            if probe.condition != Condition::Up || outage.flaky {
                return Progress::Failed;
            }
            outage.mark_untouched();
            return Progress::Idle;
        }
    }
    Progress::Running
}

fn begin_step(
    state: &mut TargetState,
    cause: Cause,
    action: Action,
    probe: &Observation,
    cx: &mut Context,
) {
    let (step, result) = match action {
        Action::Restart => (RecoveryStep::Restart, AttemptResult::Started),
        Action::Stop => (RecoveryStep::Stop, AttemptResult::Started),
        Action::Replace(_) => (RecoveryStep::Replace, AttemptResult::Pending),
        _ => (RecoveryStep::Start, AttemptResult::Pending),
    };
    state.mark_restarting(probe);
    cx.act(action);
    cx.log(log::step_begun(step));
    let leftovers = probe.facts.leftovers.as_deref().filter(|_| step != RecoveryStep::Replace);
    let details = [records::step_begun(step).into()]
        .into_iter()
        .chain(leftovers.map(records::ending_leftovers));
    cx.record(step.strategy(), result, details.collect::<Vec<_>>().join("; "));
    let old = probe.facts.instance.clone().or_else(|| state.instance.clone());
    wait_for(state, RecoveryAttempt::new(cause, step, old, cx.tick), cx);
    if step == RecoveryStep::Stop && probe.is_certainly_dead {
        // There is no exit to wait for.
        cx.decision.probe_again_after = Some(cx.length(Deadline::QuickRecheck));
    }
}

/// Stores the attempt, and asks for the next probe.
fn wait_for(state: &mut TargetState, attempt: RecoveryAttempt, cx: &mut Context) {
    cx.decision.probe_again_after = Some(cx.length(Deadline::AttemptPoll));
    state.status.set(Verdict::Down, status::waits_for_successor(attempt.step));
    state.attempt = Some(attempt);
}

/// An `Err` holds the log line for the step that failed.
fn end(
    state: &mut TargetState,
    attempt: &RecoveryAttempt,
    result: Result<(), String>,
    cx: &mut Context,
) {
    let (logged, summary) = match &result {
        Ok(()) => {
            // A replacement is not complete until its handoff is.
            let logged = if attempt.is_replacing() {
                AttemptResult::Pending
            } else {
                AttemptResult::Success
            };
            (logged, records::step_ended(attempt.step, records::WORKED))
        }
        Err(summary) => (AttemptResult::Failed, summary.clone()),
    };
    record_step(state, attempt.step, logged, summary, cx);
    if attempt.is_replacing() && result.is_ok() {
        // The successor is not charged with the crashes of its predecessor.
        state.budget.reset();
        state.team.record_creation(result);
    } else if attempt.is_replacing() && attempt.outcome != Some(Outcome::Interrupted) {
        state.team.record_creation(result);
    }
    if attempt.cause.spends_budget() {
        state.budget.start_cooldown(cx.tick);
    }
    state.probes = ProbeHistory::default();
}

fn record_step(
    state: &mut TargetState,
    step: RecoveryStep,
    result: AttemptResult,
    summary: String,
    cx: &mut Context,
) {
    cx.record(step.strategy(), result, &summary);
    cx.log(&summary);
    if let Some(outage) = &mut state.outage {
        outage.record_step(summary);
    }
}
