//! The main path, from one event to one decision.

use std::time::Duration;

use readiness_api::Problem;
use readiness_api::meaning::Effect;

use crate::context::Context;
use crate::deadlines::Deadline;
use crate::escalation::{self, EscalationReason, escalate};
use crate::judge::{AgentStanding, Recall, judge};
use crate::messages::{faults, log, pages, status, upgrades};
use crate::outage::Outage;
use crate::planned::{self, PlanStatus};
use crate::probe_history::ProbeHistory;
use crate::recovery::{self, Cause, Progress, RecoveryAttempt};
use crate::{
    Condition, Controls, Decision, Event, Facts, NotificationKind, Now, Observation, Outcome,
    Priority, Request, RestartCapability, SideEffect, StopProof, TargetState, Thresholds, Verdict,
    incident, outage, resource_recovery, standing, team,
};

/// Applies one event to a target's state.
pub fn step(
    state: &mut TargetState,
    event: Event<'_>,
    now: &Now,
    thresholds: &Thresholds,
) -> Decision {
    let controls = match event {
        Event::Observed(_, controls) => controls,
        Event::ActionEnded(_) | Event::SideEffectEnded(..) => &Controls::default(),
    };
    let interval = state.advance_clock(now);
    let mut cx = Context::new(now, state.tick, interval, thresholds, controls);
    let is_acting =
        !matches!(event, Event::Observed(..) | Event::ActionEnded(Outcome::Interrupted));
    state.record.watch.pass(is_acting, &cx);
    match event {
        Event::Observed(facts, _) => on_probe(state, facts, &mut cx),
        Event::ActionEnded(outcome) => recovery::record_outcome(state, outcome),
        Event::SideEffectEnded(SideEffect::FreeResource(_), result) => {
            resource_recovery::record_result(state, result, &cx)
        }
        Event::SideEffectEnded(effect, result) => state.team.record_result(effect, result),
    }
    state.queue_notifications(cx.notifications, now);
    cx.decision
}

fn on_probe(state: &mut TargetState, facts: &Facts, cx: &mut Context) {
    // 1. Account for what others have done since the last probe.
    let as_seen = &facts.judge();
    let external_restarts = count_restarts(state, as_seen, cx);
    let plan = planned::update(state, as_seen, cx);
    apply_requests(state, as_seen, cx);

    // 2. Judge the facts with what the state remembers, and measure the time since the last probe.
    let probe = &interpret(state, facts, &plan, cx);
    cx.was_same_process = facts.instance == state.instance;
    cx.elapsed = state.record.watch.measure(probe, external_restarts > 0, cx);
    state.record.open.iter_mut().for_each(|open| open.count_time(probe, cx));
    state.alerts.count_unwatched(cx);
    state.status.describe(probe, cx);
    state.standing.restart_at = None;

    // 3. Restart the target, wait, or escalate to a person.
    let was_restarting = state.attempt.is_some();
    let escalation = recover(state, probe, &plan, cx);
    let escalation = escalation.as_ref();
    if let Some(outage) = &mut state.outage {
        outage.deaths.record(probe.death);
    }

    // 4. Record the incident, and try the remedies that go beyond a restart.
    let change = incident::update(state, probe, external_restarts, escalation, cx);
    resource_recovery::run_if_needed(&mut state.record, probe, escalation, cx);
    let takeover = team::update(state, probe, &change, escalation, cx);
    state.record.account(probe, state.attempt.is_some(), cx);
    incident::close_if_over(state, probe, takeover, cx);

    // 5. Trigger, repeat and resolve the alerts for the faults.
    update_alerts(state, probe, cx);

    // 6. Remember the process, and settle the verdict.
    finish(state, probe, cx);
    standing::update(state, probe, was_restarting, plan.is_underway(), escalation, cx);
}

/// Returns how many unplanned restarts others have made since the last probe.
fn count_restarts(state: &mut TargetState, probe: &Observation, cx: &mut Context) -> u32 {
    let are_expected = state.attempt.is_some() || planned::announcement(state, probe).is_some();
    state.budget.update(probe, state.instance.as_ref(), are_expected, cx)
}

/// Applies the requests that only change the state. The others are read where they take effect.
fn apply_requests(state: &mut TargetState, probe: &Observation, cx: &mut Context) {
    for request in &cx.controls.requests {
        match request {
            Request::Reset => {
                state.budget.reset();
                cx.log(log::BUDGET_RESET);
            }
            Request::Verify if !state.left_stopped => state.mark_restarting(probe),
            Request::Acknowledge { fault: Some(fault) } => state.alerts.acknowledge(fault),
            Request::Acknowledge { fault: None } => {
                state.outage.iter_mut().for_each(|outage| outage.acknowledged = true);
                state.record.open.iter_mut().for_each(|it| it.incident.is_acknowledged = true);
            }
            &Request::RestoreConcluded { is_restored } => {
                let priority = if is_restored { Priority::Normal } else { Priority::High };
                cx.notify(NotificationKind::Event, priority, pages::restore_concluded(is_restored));
            }
            Request::Maintained { upgrade } => {
                if let Some((priority, text)) = upgrades::page(upgrade) {
                    cx.notify(NotificationKind::Event, priority, text);
                }
            }
            Request::Accept { faults } => state.alerts.accept(faults),
            Request::Verify
            | Request::BringUp
            | Request::Restart { .. }
            | Request::RestartFor { .. }
            | Request::Answer(_) => {}
        }
    }
    // A supervisor's stop ends whichever process is there by then.
    if state.attempt.as_ref().is_some_and(RecoveryAttempt::is_stopping) {
        state.mark_restarting(probe);
    }
}

/// Judges the facts, and adds the faults that only the state can show.
fn interpret<'f>(
    state: &mut TargetState,
    facts: &'f Facts,
    plan: &PlanStatus,
    cx: &mut Context,
) -> Observation<'f> {
    let mut recall = Recall {
        instance: state.instance.as_ref(),
        was_left_stopped: state.left_stopped,
        restarting: &state.restarting,
        rebooted: state.rebooted,
        slowest_start: Some(cx.length(Deadline::SlowStart)),
        agent: AgentStanding::AsSeen,
    };
    let mut probe = judge(facts, &recall);
    let (agent, of_team) = state.team.listen(&probe, state.attempt.as_ref(), cx);
    if agent != recall.agent {
        recall.agent = agent;
        probe = judge(facts, &recall);
    }
    if probe.stop_proof == Some(StopProof::Order) {
        state.restarting.clear();
    }
    probe.faults.extend(of_team);
    state.baseline.update(&probe, plan.is_underway(), cx);
    probe.faults.extend(state.baseline.faults());
    probe.faults.extend(state.errors.record(facts.new_errors, facts.last_error.as_deref(), cx));
    cx.decision.troubles = probe.troubles().collect();
    if probe.condition == Condition::Unknown && !plan.is_underway() && !facts.is_told_by_another {
        probe.faults.push(faults::out_of_sight(&probe.summary));
    }
    probe
}

/// An attempt in progress comes first, then a person's request, and then the target's condition.
/// Returns why the outage was escalated, if it was.
fn recover(
    state: &mut TargetState,
    probe: &Observation,
    plan: &PlanStatus,
    cx: &mut Context,
) -> Option<EscalationReason> {
    let failure = match recovery::advance(state, probe, plan, cx) {
        Progress::Running => return None,
        Progress::Failed if probe.is_progressing => {
            Some(escalate(state, EscalationReason::Held(status::SLOW_START.into()), probe, cx))
        }
        Progress::Failed => Some(escalate(state, EscalationReason::RecoveryFailed, probe, cx)),
        Progress::Idle => None,
    };
    if let Some(cause) = accept_restart_request(probe, cx) {
        let problem =
            if probe.is_gone { status::WAS_ASKED_TO_START } else { status::WAS_ASKED_TO_RESTART };
        recovery::begin(state, cause, problem, probe, cx).is_plain_start = probe.is_gone;
        return failure;
    }
    if failure.is_some() {
        // A run makes at most one further attempt, so that it ends whatever the budget is.
        if state.outage.as_ref().is_some_and(Outage::has_had_one_attempt)
            && escalation::obstacle(Cause::Down, &state.budget, probe, cx).is_none()
        {
            back_off(state, probe, cx);
        }
        return failure;
    }

    state.probes.record(probe, confirms_quickly(state, probe, cx), cx);
    match (probe.condition, plan) {
        (Condition::Up, _) => when_up(state, probe, plan, cx),
        (_, PlanStatus::Underway { reason, left }) => {
            state.probes = ProbeHistory::default();
            state.status.set(Verdict::Well, status::holds_off(*left, reason));
            None
        }
        (Condition::Unknown, _) => {
            state.status.set(Verdict::Unknown, status::STARTS_NOTHING);
            None
        }
        (Condition::Stopped, _) => {
            when_stopped(state, probe, cx);
            None
        }
        (_, PlanStatus::Overdue { reason }) => {
            let overdue = escalate(state, EscalationReason::PlanOverdue(reason.clone()), probe, cx);
            when_failing(state, probe, cx).or(Some(overdue))
        }
        (_, PlanStatus::None) => when_failing(state, probe, cx),
    }
}

/// The restart that a person has asked for. If it cannot go ahead, they are notified instead.
fn accept_restart_request(probe: &Observation, cx: &mut Context) -> Option<Cause> {
    if cx.controls.requests.contains(&Request::BringUp) {
        return probe.refusal(true).is_none().then_some(Cause::Maintenance);
    }
    let force = [true, false]
        .into_iter()
        .find(|&force| cx.controls.requests.contains(&Request::Restart { force }))?;
    if let Some(refusal) = probe.refusal(force) {
        cx.notify(NotificationKind::Event, Priority::Normal, pages::not_restarted(&refusal));
        return None;
    }
    Some(if force { Cause::Forced } else { Cause::Requested })
}

fn when_up(
    state: &mut TargetState,
    probe: &Observation,
    plan: &PlanStatus,
    cx: &mut Context,
) -> Option<EscalationReason> {
    state.rebooted = false;
    state.forget_stop(cx);
    // The command of a restart that was called off may yet end the process.
    state.called_off.take_if(|began| cx.has_passed(Deadline::OldProcessExit, *began));
    if !plan.is_underway() {
        state
            .restarting
            .retain(|it| state.called_off.is_some() && Some(it) == probe.facts.instance.as_ref());
        state.budget.start_expected = false;
    }
    if let Some(outage) = state.outage.as_mut().filter(|_| probe.facts.planned_restart().is_none())
    {
        outage.forgive_plan();
    }
    if state.budget.in_crash_loop {
        state.open_outage(status::KEPT_CRASHING, cx).report_up_in_crash_loop(cx);
        return Some(escalate(state, EscalationReason::crash_loop(&state.budget, cx), probe, cx));
    }
    let is_steady = state.probes.confirms(Duration::ZERO, cx) && !state.probes.is_flaky(cx);
    if !is_steady && state.outage.as_ref().is_some_and(|outage| outage.flaky) {
        state.status.set(Verdict::Degraded, status::WAITS_TO_STAY_UP);
        return None;
    }
    // A target that has only just come up may not have opened its ports yet.
    let requested = state.alerts.requested_restart(probe, cx).filter(|_| state.outage.is_none());
    let downtime = state.downtime(cx);
    if let Some(outage) = state.outage.take() {
        let began = cx.wall_before(cx.since(outage.since).max(downtime.length()));
        outage.resolve(state.record.incident().map_or(began, |it| it.began), downtime, probe, cx);
    }
    if plan.is_underway() {
        state.status.set(Verdict::Well, status::WAITS_FOR_PLANNED_RESTART);
        return None;
    }
    let waits_for_work = probe.busy && probe.faults.iter().any(|it| it.needs_restart());
    let next = if waits_for_work { status::WAITS_FOR_WORK } else { status::KEEPS_WATCHING };
    state.status.set(Verdict::Well, next);
    if let Some(fault) = requested.or(state.alerts.due_restart(probe, state.instance.as_ref(), cx))
        && escalation::obstacle(Cause::Degraded, &state.budget, probe, cx).is_none()
    {
        state.alerts.mark_restarted(fault, cx);
        recovery::begin(state, Cause::Degraded, &status::was_degraded(fault), probe, cx).fault =
            Some(fault.id.clone());
    }
    None
}

/// A restart by hand passes through `stopped`, so a stop must be confirmed as a failure is.
fn when_stopped(state: &mut TargetState, probe: &Observation, cx: &mut Context) {
    state.rebooted = false;
    state.budget.start_expected = true;
    state.status.set(Verdict::Well, status::LEAVES_IT_STOPPED);
    if probe.is_stop_ordered() || state.probes.confirms(Duration::ZERO, cx) {
        state.left_stopped = true;
        state.stop_reported |= probe.facts.may_leave
            || probe.stop_proof == Some(StopProof::Idle)
            || probe.facts.orders.restore.is_some();
        let stop = state.record.begin_stop(state.probes.lasted(cx), cx);
        outage::report_stop(state, stop, probe, cx);
    } else {
        cx.recheck(Deadline::Recheck);
    }
}

fn when_failing(
    state: &mut TargetState,
    probe: &Observation,
    cx: &mut Context,
) -> Option<EscalationReason> {
    state.forget_stop(cx);
    let until_proof = probe.time_to_prove_hang(cx.thresholds);
    let must_last = match probe.condition {
        Condition::Dead if probe.is_being_started => cx.length(Deadline::Grace),
        Condition::Dead if probe.is_supervised() => cx.length(Deadline::SupervisorRestart),
        Condition::Dead => Duration::ZERO,
        Condition::Hung => (state.probes.lasted(cx))
            .saturating_add(until_proof.unwrap_or(Duration::MAX))
            .min(cx.length(Deadline::Hang)),
        _ => cx.length(Deadline::Grace),
    };
    let is_flaky = probe.condition == Condition::Hung && state.probes.is_flaky(cx);
    let problem = if is_flaky { status::WAS_FLAKY.into() } else { status::was(&probe.summary) };
    let outage = state.open_outage(&problem, cx);
    outage.flaky |= is_flaky;
    let (age, was_notified) = (cx.since(outage.since), outage.was_notified());

    if is_flaky || state.probes.confirms(must_last, cx) {
        let cause = if state.rebooted && !probe.is_alive() { Cause::Reboot } else { Cause::Down };
        if let Some(reason) = escalation::obstacle(cause, &state.budget, probe, cx) {
            return Some(escalate(state, reason, probe, cx));
        }
        if cause == Cause::Reboot || !back_off(state, probe, cx) {
            recovery::begin(state, cause, &problem, probe, cx);
        }
        return None;
    }
    if state.budget.in_crash_loop {
        return Some(escalate(state, EscalationReason::crash_loop(&state.budget, cx), probe, cx));
    }

    // The failure is not confirmed yet, so the prober waits.
    let checks = state.probes.checks();
    let is_unsettled = !was_notified && checks < 2 && age > cx.length(Deadline::Settle);
    let escalation = is_unsettled.then(|| escalate(state, EscalationReason::Unsettled, probe, cx));
    // A supervisor tries again by itself, but a start by hand that fails leaves the target to the prober.
    let has_newcomer = probe.is_being_started
        && matches!(probe.capability, RestartCapability::Available { supervised: false, .. });
    if confirms_quickly(state, probe, cx) {
        cx.decision.probe_again_after = Some(cx.length(Deadline::QuickRecheck));
    } else if probe.condition == Condition::Dead && (has_newcomer || !probe.is_being_started) {
        cx.recheck(Deadline::Recheck);
    } else if until_proof.is_some() {
        cx.recheck(Deadline::StillnessRecheck);
    }
    let left = must_last.saturating_sub(state.probes.lasted(cx));
    cx.note_wait(left);
    let next = match left {
        _ if has_newcomer => status::WAITS_FOR_NEWCOMER.into(),
        Duration::ZERO => status::checks_again(checks, cx.thresholds.missed_checks_before_action),
        left => status::gives_more_time(left),
    };
    state.status.set(if was_notified { Verdict::Down } else { Verdict::Degraded }, next);
    escalation
}

/// Whether the prober will start the target, and nobody else is likely to. After a reboot, any script of
/// the host's may. A page is not hurried, since someone may yet make it needless.
fn confirms_quickly(state: &TargetState, probe: &Observation, cx: &Context) -> bool {
    probe.is_certainly_dead
        && cx.thresholds.confirms_quickly
        && !probe.is_supervised()
        && !state.rebooted
        && escalation::obstacle(Cause::Down, &state.budget, probe, cx).is_none()
}

/// Returns whether a back-off delays the restart. It is short, so the run waits it out and pages nobody.
fn back_off(state: &mut TargetState, probe: &Observation, cx: &mut Context) -> bool {
    let Some(left) = state.budget.back_off_left(probe, cx) else { return false };
    state.status.set(Verdict::Down, status::backs_off(left));
    state.standing.restart_at = Some(cx.now.after(left).wall);
    cx.decision.is_backing_off = true;
    // With no re-checks, a run makes only one probe.
    if !cx.length(Deadline::Recheck).is_zero() {
        cx.decision.probe_again_after = Some(left.min(cx.length(Deadline::BackOffPoll)));
    }
    true
}

/// Faults are paged by themselves while the target is up. During an outage its page names them,
/// and only those that are not about the target are paged separately.
fn update_alerts(state: &mut TargetState, probe: &Observation, cx: &mut Context) {
    let is_up = probe.condition == Condition::Up && state.attempt.is_none();
    let faults: Vec<_> = probe
        .faults
        .iter()
        .filter(|it| (is_up && it.effect != Effect::Explains) || it.is_independent())
        .collect();
    let is_new_process = probe.facts.instance.is_some() && probe.facts.instance != state.instance;
    if is_new_process || probe.condition == Condition::Unknown {
        state.alerts.restart_timers(probe.condition != Condition::Unknown, &mut state.record, cx);
    }
    state.alerts.trigger(&faults, &mut state.record, cx);
    if probe.condition != Condition::Unknown {
        state.alerts.forget_if_pending(Problem::OutOfSight);
        state.alerts.resolve(&faults, is_up, probe.facts, &mut state.errors, &mut state.record, cx);
    }
    for fault in faults.iter().filter(|it| !it.is_intended()) {
        let is_own_fault = fault.effect == Effect::OwnFault;
        state.status.worsen_to(if is_own_fault { Verdict::Unknown } else { Verdict::Degraded });
    }
}

fn finish(state: &mut TargetState, probe: &Observation, cx: &Context) {
    if probe.facts.instance.is_some() {
        state.instance.clone_from(&probe.facts.instance);
    }
    if cx.is_paused() && state.attempt.is_none() && state.status.verdict != Verdict::Unknown {
        state.status.verdict = Verdict::Well;
    }
}
