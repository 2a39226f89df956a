//! The states of an agent that runs, and what each means for the prober.

use std::sync::LazyLock;

use prober_policy::{Condition, Facts, Fault};
use readiness_api::meaning::Wait;
use readiness_api::{Problem, ProcessState};
use regex_lite::Regex;

use super::claude::DeafChannel;
use crate::sys::console::one_line;
use crate::sys::redact::redact;

static RESET_TIME: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?i)\bresets?\s+(?:at\s+)?([^·∙│]*\d[^·∙│]*)").ok());

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum State {
    Working,
    Idle,
    Retrying,
    Erring {
        errors: usize,
    },
    /// A message from a channel has begun no turn.
    Unanswered,
    /// Its spinner has stood still for this long.
    Frozen(String),
    /// Its spinner moves, and its turn has brought nothing new for this long.
    Stalled(String),
    Suspended,
    Limited {
        resets: Option<String>,
    },
    LoggedOut,
    InDialog,
    /// An error has taken the place of an answer.
    Failing {
        error: String,
        is_known: bool,
    },
    /// A turn has ended with neither an answer nor an error that can be read.
    NoAnswer,
    /// An earlier process left a turn unfinished, and this one has not taken it up.
    CutOff,
}

impl State {
    pub(super) fn failing(error: &str, is_known: bool) -> State {
        let error = error.trim_start_matches(|c: char| !c.is_alphanumeric());
        State::Failing { error: one_line(&redact(error), 120), is_known }
    }

    /// `attach` tells a person how to get at the agent.
    pub(super) fn facts(self, attach: &str) -> Facts {
        let stuck = |how: &str| Facts::new(ProcessState::Hung, format!("stuck ({how})"));
        let up = |words: &str| Facts::new(ProcessState::Alive, words);
        let fault = |problem, words: &str| Fault::new(problem, format!("it is {words}"));
        let with = |words: &str, fault| Facts { faults: vec![fault], ..up(words) };
        let paged = |problem, words: &str, then: &str| {
            with(words, fault(problem, words).advised(format!("{attach}, {then}.")))
        };
        let ask_again = "mend the cause, and send the message again";
        match self {
            State::Working => Facts { busy: true, ..up("working") },
            State::Retrying => Facts { busy: true, ..up("retrying") },
            State::Idle => up("idle"),
            State::Erring { errors } => stuck(&format!("{errors} errors in a row")),
            State::Unanswered => stuck("a message is unanswered"),
            State::Frozen(time) => stuck(&format!("its spinner has not moved for {time}")),
            // A tool may be silent for that long, so this is for a person to judge.
            State::Stalled(time) => Facts {
                busy: true,
                ..paged(
                    Problem::Unanswered,
                    &format!("working, with nothing new for {time}"),
                    "and interrupt the turn if it hangs",
                )
            },
            State::Suspended => stuck("its process is suspended"),
            State::Limited { resets } => {
                let resets = resets.map(|time| format!(" (resets {time})")).unwrap_or_default();
                let words = format!("at its usage limit{resets}");
                with(&words, fault(Problem::UsageLimit, &words))
            }
            State::LoggedOut => paged(Problem::LoggedOut, "logged out", "and log in"),
            State::InDialog => paged(Problem::Dialog, "waiting on a dialog", "and answer it"),
            // Without an error, a turn that is about to begin or to be resumed looks the same for a moment.
            State::Failing { error, is_known } => {
                let how = if is_known { "" } else { " with an unknown error" };
                let words = format!("failing{how} ({error})");
                let fault = Fault { wait: Wait::Now, ..fault(Problem::Unanswered, &words) };
                with(&words, fault.about("error").advised(format!("{attach}, {ask_again}.")))
            }
            State::NoAnswer => paged(
                Problem::Unanswered,
                "failing with an unknown error (a message got no answer)",
                ask_again,
            ),
            State::CutOff => paged(
                Problem::Unanswered,
                "not finishing a turn that was cut off",
                "and tell it to go on",
            ),
        }
    }
}

/// Adds the channels through which it cannot hear. A restart brings back a server that has run, and waits for the
/// end of a turn or a dialog. It would not mend a server that has never run.
pub(super) fn with_deafness(mut facts: Facts, deaf: &[DeafChannel]) -> Facts {
    let is_at_rest = facts.judge().condition == Condition::Up
        && !facts.busy
        && !facts.faults.iter().any(|it| it.id.is(Problem::Dialog));
    for DeafChannel { name, has_run } in deaf {
        let name = one_line(name, 80);
        if *has_run && is_at_rest {
            let words = format!("deaf (the server of its channel {name} has gone)");
            return Facts::new(ProcessState::Hung, words);
        }
        let words = format!("the server of its channel {name} is not running");
        facts.faults.push(Fault::new(Problem::ChannelDown, words).about(name));
    }
    facts
}

/// Whether a person who is at the agent may be about to deal with it.
pub(super) fn is_left_to_a_person(fault: &Fault) -> bool {
    fault.id.is(Problem::Dialog) || (fault.id.is(Problem::Unanswered) && fault.wait != Wait::Now)
}

pub(super) fn reset_time(notice: &str) -> Option<String> {
    let time = RESET_TIME.as_ref()?.captures(notice)?.get(1)?.as_str();
    Some(one_line(time.trim_end_matches(['.', ' ']), 48))
}
