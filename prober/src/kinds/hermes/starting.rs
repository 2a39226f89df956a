//! The start that is under way in a home, if there is one.
//!
//! Hermes migrates its database before it takes its lock. Until then, perhaps only its exit log names the new process.

use jiff::{SignedDuration, Timestamp};
use readiness_api::ProcessState;
use readiness_probes::hermes_layout::STATE_FILE;
use readiness_probes::{Home, Presence, exit_log, process};

use crate::gateway::Effort;
use crate::gateway::home::modified;

/// The time from a process's start to its line in the exit log, with room for the error in the former.
const LOGGED_AFTER: std::ops::Range<SignedDuration> =
    SignedDuration::from_secs(-2)..SignedDuration::from_mins(5);

pub(super) fn effort(home: &Home, presence: &Presence) -> Option<Effort> {
    let is_starting = presence.state == ProcessState::Starting;
    if !is_starting && presence.exists() {
        return None;
    }
    let last_word = modified(home, STATE_FILE).and_then(|at| Timestamp::try_from(at).ok());
    let pid = presence.identity.map(|process| process.pid);
    let run = exit_log::runs(home).into_iter().rfind(|run| match is_starting {
        true => Some(run.pid) == pid,
        false => !run.ended && Some(run.began) > last_word,
    });
    let process = match &run {
        Some(run) if !is_starting => process::identify(run.pid).filter(|process| {
            process::started_at(*process)
                .is_some_and(|at| LOGGED_AFTER.contains(&run.began.duration_since(at)))
        }),
        _ => presence.identity.filter(|_| presence.visible),
    };
    let name = match run {
        Some(run) => run.began.to_string(),
        None => presence.instance.clone().filter(|_| is_starting)?,
    };
    let written = modified(home, "state.db").max(modified(home, "state.db-wal"));
    Some(Effort::measure(name, process, written))
}
