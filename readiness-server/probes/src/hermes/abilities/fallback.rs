//! Which turns a fallback model has answered. The database has the model of each call, and does not tell a
//! fallback from a person's choice.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use readiness_api::{Check, Detail};

use super::notes::{Notes, between};
use crate::hermes::error_log::lines::reason;
use crate::log_line::{Level, LogLine};
use crate::probe::Finding;
use crate::probe::abilities::{FallbackStreak, clipped};

const MAX_SESSIONS: usize = 64;
const MAX_MODELS: usize = 256;

#[derive(Default)]
pub(super) struct FallbackNotes {
    /// The sessions that have changed to a fallback, the latest first.
    switches: VecDeque<Switch>,
    /// The model that was last passed over, where the log names it.
    passed_over: Option<String>,
    /// The session of the last call that failed, and the provider's words.
    last_failure: (String, String),
    /// All the turns that a fallback has answered.
    all: FallbackStreak,
    /// How many those were when each model last answered in its own right.
    turns_before: BTreeMap<String, u64>,
    has_warnings: bool,
    has_info: bool,
}

struct Switch {
    /// Empty for a change that was made before the turn had a session.
    session: String,
    /// The model that answered for it. `None` while the turn that made the change goes on.
    model: Option<String>,
}

impl Notes for FallbackNotes {
    const KEYWORDS: &'static [&'static str] = &["agent.", "Falling "];
    /// Each turn on a fallback is logged, so the latest lines tell all.
    const REACH_BYTES: u64 = 1 << 20;

    fn take(&mut self, _: Timestamp, line: &LogLine<'_>) {
        let message = line.message;
        self.has_info |= line.level == Level::Info;
        if let Some(fields) = message.strip_prefix("Turn ended: reason=") {
            // A review that a turn sets off has an origin, and is no turn of its own.
            if fields.starts_with("text_response") && !fields.contains(" origin=") {
                let field = |name| between(fields, name, " ").unwrap_or_default();
                self.answered(field(" session="), field(" model="));
            }
        } else if message.starts_with("conversation turn: ") {
            // The turn before it in this session has failed, on whatever model.
            self.switches.retain(|it| it.model.is_some() || it.session != line.session);
        } else if message.starts_with("API call failed") {
            self.has_warnings = true;
            self.last_failure = (clipped(line.session), reason(message).into());
        } else if message.starts_with("Fallback activated") {
            self.switched(line.session, between(message, "activated: ", " → "));
        } else if message.starts_with("Profile ") && message.contains(" — using fallback ") {
            self.switched(line.session, between(message, ": ", " via "));
        } else if message.starts_with("Primary provider ") && message.contains(". Falling ") {
            self.last_failure = (String::new(), clipped(message));
            self.switched("", None);
        }
    }
}

impl FallbackNotes {
    fn switched(&mut self, session: &str, from: Option<&str>) {
        // A chain is walked one model at a time, and the first step has the cause.
        if self.switches.iter().any(|it| it.session == session && it.model.is_none()) {
            return;
        }
        self.passed_over = from.map(clipped);
        let (failed_in, words) = &self.last_failure;
        self.all.why = if failed_in == session { words.clone() } else { String::new() };
        self.switches.retain(|it| it.session != session);
        self.switches.truncate(MAX_SESSIONS);
        self.switches.push_front(Switch { session: clipped(session), model: None });
    }

    fn answered(&mut self, session: &str, model: &str) {
        let is_passed_over = self.passed_over.as_deref() == Some(model);
        let is_its_own = |it: &&mut Switch| match &it.model {
            None => it.session == session || it.session.is_empty(),
            // A session stays on its fallback while the first model cools down, and logs no more of that.
            Some(fallback) => it.session == session && fallback == model && !is_passed_over,
        };
        if let Some(switch) = self.switches.iter_mut().find(is_its_own) {
            switch.model = Some(clipped(model));
            self.all.turns += 1;
            self.all.model = clipped(model);
        } else if self.turns_before.len() < MAX_MODELS
            || self.turns_before.contains_key(bare(model))
        {
            self.turns_before.insert(clipped(bare(model)), self.all.turns);
        }
    }

    /// `first` is the model that the config names now, which may be another than the one that failed.
    pub(super) fn streaks(&self, first: &str) -> Result<Vec<FallbackStreak>, Finding> {
        if self.has_warnings && !self.has_info {
            // Its `logging.level` is above INFO.
            return Err(Check::noted(Detail::NotReported).into());
        }
        let owner = self.passed_over.as_deref().unwrap_or(first);
        let over =
            [first, owner].into_iter().filter_map(|it| self.turns_before.get(bare(it))).max();
        let turns = self.all.turns - over.unwrap_or(&0);
        Ok(vec![FallbackStreak { owner: owner.into(), turns, ..self.all.clone() }])
    }
}

/// Hermes may drop the provider from a model's name.
fn bare(model: &str) -> &str {
    model.rsplit('/').next().unwrap_or(model)
}
