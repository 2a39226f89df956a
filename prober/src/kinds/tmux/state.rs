//! The states of an agent that runs, and what each means for the prober.

use std::sync::LazyLock;

use prober_policy::{Condition, Finding, Observation, PendingFor, Priority};
use regex_lite::Regex;

use crate::sys::console::one_line;
use crate::sys::redact::redact;

/// The keys of the findings that a person who is at the agent can see for themselves.
pub(super) const LEFT_TO_A_PERSON: [&str; 2] = [DIALOG, UNANSWERED];
const DIALOG: &str = "dialog";
const UNANSWERED: &str = "unanswered";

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
    pub(super) fn observation(self, attach: &str) -> Observation {
        let stuck = |how: &str| Observation::new(Condition::Hung, format!("stuck ({how})"));
        let up = |summary: &str| Observation::new(Condition::Up, summary);
        // A restart cures none of these.
        let paged = |key: &str, summary: &str, advice: &str| {
            // A turn that is about to begin or to be resumed looks the same for a moment.
            let pending = if key == UNANSWERED { PendingFor::HungAfter } else { PendingFor::Zero };
            let finding = Finding::new(key, format!("it is {summary}"), advice);
            let finding = Finding {
                reminders: prober_policy::Reminders::Never,
                ..finding.paged(Priority::High, pending)
            };
            Observation { findings: vec![finding], ..up(summary) }
        };
        let ask_again = format!("{attach}, mend the cause, and send the message again.");
        match self {
            State::Working => Observation { busy: true, ..up("working") },
            State::Retrying => Observation { busy: true, ..up("retrying") },
            State::Idle => up("idle"),
            State::Erring { errors } => stuck(&format!("{errors} errors in a row")),
            State::Unanswered => stuck("a message is unanswered"),
            State::Frozen(time) => stuck(&format!("its spinner has not moved for {time}")),
            State::Suspended => stuck("its process is suspended"),
            State::Limited { resets } => {
                let resets = resets.map(|time| format!(" (resets {time})")).unwrap_or_default();
                let advice = "Wait for the limit to reset, or raise it.";
                paged("limit", &format!("at its usage limit{resets}"), advice)
            }
            State::LoggedOut => {
                paged("logged_out", "logged out", &format!("{attach}, and log in."))
            }
            State::InDialog => {
                paged(DIALOG, "waiting on a dialog", &format!("{attach}, and answer it."))
            }
            State::Failing { error, is_known } => {
                let how = if is_known { "" } else { " with an unknown error" };
                paged("failing", &format!("failing{how} ({error})"), &ask_again)
            }
            State::NoAnswer => paged(
                UNANSWERED,
                "failing with an unknown error (a message got no answer)",
                &ask_again,
            ),
            State::CutOff => {
                let advice = format!("{attach}, and tell it to go on.");
                paged(UNANSWERED, "not finishing a turn that was cut off", &advice)
            }
        }
    }
}

pub(super) fn reset_time(notice: &str) -> Option<String> {
    let time = RESET_TIME.as_ref()?.captures(notice)?.get(1)?.as_str();
    Some(one_line(time.trim_end_matches(['.', ' ']), 48))
}
