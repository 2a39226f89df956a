//! The target's condition. [`condition`] is the only place that makes one, and its arms are in order of precedence.

use std::time::Duration;

use readiness_api::{CheckName, Detail, GatewayState, ProcessState, Report};

use super::{AgentStanding, Condition, Recall, faults};
use crate::{Facts, Past, RestoreStage, Seen, SupervisorView, UnitState};

/// Three times the interval at which a gateway rewrites its state while it waits for its turns.
pub const DRAIN_REWRITTEN_WITHIN: Duration = Duration::from_secs(90);

/// What shows that a person stopped the target, the strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopProof {
    /// `prober stop`, or the target's removal.
    Order,
    /// The target recorded it, and its supervisor shows nothing against that.
    Record,
    /// It had nothing to do, and whatever needs it starts it again. That is no news.
    Idle,
    Supervisor,
    /// An earlier probe had proof. That can fade, as when a reboot clears what a supervisor knew.
    Earlier,
}

pub(super) fn condition(
    facts: &Facts,
    process: ProcessState,
    proof: Option<StopProof>,
    recall: &Recall,
) -> (Condition, String) {
    use Condition::{Dead, Draining, Hung, Starting, Stopped, Unknown, Up};
    use RestoreStage::{AwaitsStart, Blocked, Exchanging};
    const FOR_A_RESTORE: &str = "stopped for a restore";

    let (orders, report) = (&facts.orders, facts.report());
    let instance = facts.instance.as_ref().or(recall.instance).map_or("", String::as_str);
    let was_to_be_restarted = recall.restarting.iter().any(|it| it == instance);
    let is_draining = report.is_some_and(|it| {
        it.gateway_state == GatewayState::Draining && !it.has(Detail::DrainRequested)
    });
    let as_seen = |condition| (condition, words(facts, process));
    let is = |condition, words: &str| (condition, words.to_owned());

    match (proof, &orders.restore, process) {
        // A restore that is stuck is an outage, whoever stopped the target for it.
        (Some(_), Some(Blocked(_)), _) => is(Dead, FOR_A_RESTORE),

        // The operator's order outranks any restart that was due.
        (Some(StopProof::Order), ..) if facts.is_removed => as_seen(Stopped),
        (Some(StopProof::Order), Some(Exchanging), _) => is(Stopped, FOR_A_RESTORE),
        (Some(StopProof::Order), ..) => is(Stopped, "stopped on purpose, with `prober stop`"),

        // Any other stop was not meant to last if a start is owed. A takeover leaves the same record as a stop.
        (Some(_), Some(AwaitsStart), _) => is(Dead, FOR_A_RESTORE),
        (Some(_), ..) if orders.overrides_stops => is(Dead, "stopped"),
        (Some(_), ..) if was_to_be_restarted => {
            is(Dead, "down (stopped for a restart, with no successor)")
        }
        (Some(StopProof::Idle), ..) => is(Stopped, "idle, and has exited"),
        (Some(StopProof::Supervisor), ..) => {
            is(Stopped, "stopped on purpose, through its supervisor")
        }
        (Some(StopProof::Record | StopProof::Earlier), ..) => is(Stopped, "stopped on purpose"),

        // In doubt it is an outage.
        (None, _, ProcessState::Stopped) => is(Dead, why_unproven(facts.supervisor)),
        (None, _, ProcessState::Dead) if facts.has_never_run() => {
            is(Dead, "restored, and not yet started")
        }
        (None, _, ProcessState::Dead) => as_seen(Dead),
        (None, _, ProcessState::Hung) => as_seen(Hung),
        (None, _, ProcessState::Starting) => as_seen(Starting),
        (None, _, ProcessState::Alive) => match recall.agent {
            _ if is_draining => is(Draining, "shutting down"),
            AgentStanding::AwaitsSuccessor => is(Starting, "waiting for its successor"),
            AgentStanding::Silent { .. } => is(Hung, "silent (it answers no heartbeat)"),
            AgentStanding::AsSeen => as_seen(Up),
        },
        (None, ..) => as_seen(Unknown),
    }
}

/// What the target itself shows of its process.
pub(super) fn process(facts: &Facts) -> ProcessState {
    let state = match &facts.seen {
        Seen::Process(state, _) => *state,
        Seen::Report(it) if it.report.has(Detail::ReportStale) => ProcessState::Unknown,
        Seen::Report(it) => it.report.process_state(),
    };
    match state {
        // Otherwise such a home is never started, since it may be the wrong one.
        _ if facts.orders.restore == Some(RestoreStage::AwaitsStart) && facts.has_never_run() => {
            ProcessState::Dead
        }
        // Its address can show only that it does not answer.
        ProcessState::Hung
            if facts.instance.is_none() && facts.supervisor.is_some_and(|it| it.has_exited()) =>
        {
            ProcessState::Dead
        }
        ProcessState::Dead if facts.stop_command.is_some() => ProcessState::Stopped,
        state => state,
    }
}

/// Whether its process is gone, where something shows that better than its own account does.
pub(super) fn known_gone(facts: &Facts) -> Option<bool> {
    match facts.supervisor {
        _ if facts.process_exists => Some(false),
        Some(SupervisorView { is_container: true, state: Some(state), .. }) => {
            Some(state != UnitState::Running)
        }
        _ => facts.gone,
    }
}

pub(super) fn stop_proof(
    facts: &Facts,
    process: ProcessState,
    recall: &Recall,
) -> Option<StopProof> {
    use UnitState::{Failed, Running, StopRequested};
    // A target that is known only by its address is down when it does not answer.
    let is_down = matches!(process, ProcessState::Dead | ProcessState::Stopped)
        || (process == ProcessState::Hung && facts.instance.is_none());
    let is_same = |known: Option<&String>| {
        facts.instance.as_ref().is_none_or(|instance| Some(instance) == known)
    };
    let order_stands = facts.orders.stop.as_ref().is_some_and(|order| {
        // A start that fails early leaves no new process to see.
        let was_started = (order.instance.is_some() && !is_same(order.instance.as_ref()))
            || facts.unit_state() == Some(Running)
            || (facts.unit_state() == Some(Failed) && !order.had_failed);
        known_gone(facts).unwrap_or(is_down) && (order.is_under_way || !was_started)
    });
    if order_stands || facts.is_removed {
        return Some(StopProof::Order);
    }

    let is_idle = facts.report().is_some_and(|it| it.has(Detail::Idle));
    let own = if is_idle { StopProof::Idle } else { StopProof::Record };
    let own = (process == ProcessState::Stopped).then_some(own);
    let is_down =
        |it: &SupervisorView| is_down || (it.is_container && process == ProcessState::Hung);
    let Some(supervisor) = facts.supervisor.filter(is_down) else { return own };
    let present = match (supervisor.state, supervisor.past) {
        // Whatever the supervisor shows is about some other process.
        (_, Past::Unsupervised) => own,
        // The record of an orderly stop outlasts any number of starts that fail early.
        (None | Some(Running | Failed), _) | (_, Past::SupervisorExited) => None,
        (Some(StopRequested), Past::Unknown | Past::Supervised) => {
            own.or(Some(StopProof::Supervisor))
        }
        (Some(_), _) => own,
    };
    let has_failed =
        supervisor.target_gave_up || matches!(supervisor.state, Some(Running | Failed));
    let still_holds = recall.was_left_stopped && is_same(recall.instance) && !has_failed;
    present.or(still_holds.then_some(StopProof::Earlier))
}

fn why_unproven(supervisor: Option<SupervisorView>) -> &'static str {
    match supervisor.map(|it| (it.state, it.past)) {
        Some((Some(UnitState::Running), _)) => "down (its supervisor has yet to start it again)",
        Some((Some(UnitState::Failed), _)) => "down (its supervisor has given up)",
        Some((_, Past::SupervisorExited)) => "down (it stopped together with its supervisor)",
        _ => "down (its supervisor cannot be asked why)",
    }
}

/// The target's own account of its process.
fn words(facts: &Facts, process: ProcessState) -> String {
    let reported = match &facts.seen {
        Seen::Process(_, words) => return words.clone(),
        Seen::Report(reported) => reported,
    };
    let (report, checks) = (&reported.report, &reported.report.readiness.checks);
    let detail = checks.process.as_ref().and_then(|it| it.check.detail);
    let because = |what: &str| detail.map_or(what.into(), |detail| format!("{what} ({detail})"));
    match (process, detail) {
        (ProcessState::Alive, _) if report.has(Detail::DrainRequested) => {
            "draining on request".into()
        }
        (ProcessState::Alive, _)
            if report.has(Detail::Paused) && !checks.gateway.check.other_profile =>
        {
            Detail::Paused.to_string()
        }
        (ProcessState::Alive, _) => "up".into(),
        (ProcessState::Starting, _) => "starting".into(),
        (ProcessState::Hung, _) => because("hung"),
        (ProcessState::Dead, Some(Detail::Died)) => "dead".into(),
        (ProcessState::Dead, Some(detail @ Detail::StoppedItself)) => {
            let reason = faults::causes(reported, CheckName::Process, None);
            format!("down ({detail}{})", reason.map(|it| format!(": {it}")).unwrap_or_default())
        }
        (ProcessState::Dead, _) => because("down"),
        _ if report.has(Detail::ReportStale) => {
            "out of sight (the sidecar's report is stale)".into()
        }
        _ => because("out of sight"),
    }
}

/// Whether it is shutting down, and still rewrites its state as it waits for its turns.
pub(super) fn is_finishing_turns(report: &Report) -> bool {
    let ages = report.checked_at.zip(report.updated_at).map(|(now, then)| now.duration_since(then));
    report.gateway_state == GatewayState::Draining
        && report.process_state() == ProcessState::Alive
        && report.active_agents > Some(0)
        && ages.is_some_and(|age| age.unsigned_abs() < DRAIN_REWRITTEN_WITHIN)
}
