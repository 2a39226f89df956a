//! A Docker container. The target may be its main process, or run under a supervisor inside it.

mod engine;

use std::collections::BTreeSet;
use std::sync::Mutex;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use readiness_probes::process::started_at;

pub(crate) use self::engine::Container;
use self::engine::{Event, State, docker};
use super::definition::{Address, Answer, Ending, Scope, Supervised, Supervisor, UnitState};
use crate::sys::command::Launch;
use crate::sys::exit::Exit;
use crate::target::{Evidence, RecoveryActions};

pub(super) const DOCKER: Supervisor = Supervisor {
    name: "docker",
    scope: Scope::Container,
    recognise: |_| None,
    find_in_files: |_| None,
    query: |container, subject| Box::pin(query(container, subject)),
};

/// The age of a process is known to the second, and an event follows its cause by a moment.
const SLACK: SignedDuration = SignedDuration::from_secs(2);

async fn query(address: &Address, subject: &Supervised<'_>) -> Result<Answer> {
    let name = address.name.as_str();
    let (unit_state, state) = match Container::inspect(name).await {
        Ok(container) => (judge(&container, subject).await, container.state),
        // `docker compose down` removes what it has stopped.
        Err(_) if was_stopped_and_removed(name).await => {
            (UnitState::StopRequested, State::default())
        }
        Err(error) => return Err(error),
    };
    // Docker's own KILL comes before we would give up on the restart.
    let timeout = (subject.limits.stop_timeout.as_secs() * 2 / 3).to_string();
    let stop = docker(&["stop", "-t", &timeout, name])?;
    let start = docker(&[if state.status == "paused" { "unpause" } else { "start" }, name])?;
    // A start does no harm to a container that someone else has just started.
    let restart =
        if state.has_ended() { start.clone() } else { docker(&["restart", "-t", &timeout, name])? };
    let actions = RecoveryActions {
        stop: Some(stop.clone().into()),
        ..RecoveryActions::of_supervisor(restart, start, stop)
    };
    Ok(Answer {
        state: unit_state,
        pid: None,
        actions,
        evidence: state.evidence(),
        runs_once: false,
    })
}

/// A command that returns when the container's main process exits.
pub(super) fn exit_command(container: &str) -> Option<Launch> {
    docker(&["wait", container]).ok()
}

/// Inspects a container once in the prober's life. It is inspected again for each new gateway.
pub(super) async fn learn_secrets(container: &str) {
    static ASKED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if ASKED.lock().is_ok_and(|mut asked| asked.insert(container.into())) {
        let _ = Container::inspect(container).await;
    }
}

/// Whether the container has a gateway's command that is no older than the target's last process or last word. That is
/// a start, by Docker or by a supervisor inside, which has yet to record itself or to take its lock.
pub(super) async fn has_newcomer(container: &str, subject: &Supervised<'_>) -> bool {
    let Some(absence) = subject.absence else { return false };
    let since = absence.last_word.into_iter().chain(subject.process.and_then(started_at)).min();
    let silence = since.map(|at| Timestamp::now().duration_since(at) + SLACK);
    let grace = subject.limits.restart_grace_period;
    let oldest = silence.and_then(|it| it.try_into().ok()).unwrap_or(grace).min(grace);
    engine::ages_of_gateways(container).await.iter().any(|age| *age <= oldest)
}

async fn judge(container: &Container, subject: &Supervised<'_>) -> UnitState {
    let (state, ending) = (&container.state, subject.ending);
    // Under these policies Docker holds a container down only on request, or when it could not start it.
    let is_held_down = matches!(container.restart_policy(), "always" | "unless-stopped");
    let was_told =
        ending.was_told(&state.evidence()) || (state.exit_code == 0 && ending != Ending::GaveUp);
    match state.status.as_str() {
        "paused" => UnitState::StopRequested,
        "running" if was_stopped_inside(container, subject).await => UnitState::StopRequested,
        _ if !state.has_ended() => UnitState::Running,
        _ if !state.error.is_empty() => UnitState::Failed,
        "exited" if is_held_down && was_told => UnitState::StopRequested,
        _ => judge_by_events(container).await,
    }
}

/// `hermes gateway stop` in a container leaves the container running.
async fn was_stopped_inside(container: &Container, subject: &Supervised<'_>) -> bool {
    let Some(absence) = subject.absence.filter(|it| it.is_on_purpose) else { return false };
    absence.last_word > container.state.started_at && !has_newcomer(&container.id, subject).await
}

/// Docker logs `stop` for `docker stop` and `docker restart` alone, a moment after the exit.
async fn judge_by_events(container: &Container) -> UnitState {
    let state = &container.state;
    let events = engine::events(&container.id, state.started_at).await;
    let is_fresh = state.finished_at.is_some_and(|at| Timestamp::now().duration_since(at) < SLACK);
    if events.iter().any(|event| event.action == "stop") {
        UnitState::StopRequested
    } else if is_fresh && events.iter().any(Event::asks_to_exit) {
        UnitState::Running
    } else {
        UnitState::Idle
    }
}

async fn was_stopped_and_removed(name: &str) -> bool {
    let events = engine::events(name, None).await;
    // Docker's filter lets through every name that begins with this one.
    let own = events.iter().filter(|event| event.is_of(name)).map(|event| event.action.as_str());
    own.collect::<Vec<_>>().ends_with(&["stop", "destroy"])
}

impl State {
    fn has_ended(&self) -> bool {
        matches!(self.status.as_str(), "exited" | "created" | "dead")
    }

    fn evidence(&self) -> Evidence {
        if !matches!(self.status.as_str(), "exited" | "restarting") {
            return Evidence::default();
        }
        // The mark is also set when the kill was of a child, and the main process lived on.
        let out_of_memory = self.exit_code == 137 && self.oom_killed;
        Evidence { out_of_memory, ..Evidence::of_exit(Some(Exit::Code(self.exit_code))) }
    }
}
