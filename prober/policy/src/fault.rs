//! One thing that is wrong. What it means is declared once, in `readiness-api`.

use std::fmt;

use jiff::Timestamp;
use readiness_api::meaning::{Command, Effect, Meaning, Severity, Wait};
use readiness_api::{CheckName, Detail, Problem};
use serde::{Deserialize, Serialize};

use crate::Priority;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum What {
    /// A check of a gateway's report.
    Check(CheckName, Detail),
    Problem(Problem),
}

/// Tells one fault from every other. Each is paged, reminded of and resolved by itself.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FaultId {
    #[serde(flatten)]
    pub what: What,
    /// Unless it is the home's own. It is empty if only a sidecar has seen the fault, since a report names none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    /// The job, platform, file or channel.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
}

/// A fault as one probe has found it. It begins with its declared meaning, which only evidence changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub id: FaultId,
    pub summary: String,
    pub advice: Advice,
    pub severity: Severity,
    pub wait: Wait,
    pub effect: Effect,
    /// When it began, if something watched more closely than the prober.
    pub since: Option<Timestamp>,
    /// The probe has found a way to mend it other than a restart.
    pub is_repairable: bool,
}

/// What a person should do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Advice {
    pub text: String,
    pub commands: &'static [Command],
}

impl Advice {
    pub fn new(text: impl Into<String>, commands: &'static [Command]) -> Self {
        Self { text: text.into(), commands }
    }
}

impl From<Meaning> for Advice {
    fn from(meaning: Meaning) -> Self {
        Self::new(meaning.advice, meaning.commands)
    }
}

impl From<What> for FaultId {
    fn from(what: What) -> Self {
        Self { what, profile: None, subject: None }
    }
}

impl FaultId {
    pub fn meaning(&self) -> Meaning {
        match self.what {
            What::Check(_, detail) => detail.meaning(),
            What::Problem(problem) => problem.meaning(),
        }
    }

    pub fn is(&self, problem: Problem) -> bool {
        self.what == What::Problem(problem)
    }

    pub fn is_of(&self, check: CheckName) -> bool {
        matches!(self.what, What::Check(of, _) if of == check)
    }

    /// One word by which a person can name it to `prober ack`.
    pub fn word(&self) -> String {
        let words = self.subject.iter().flat_map(|it| it.split(|c| !Self::is_in_word(c)));
        let words: Vec<_> = words.filter(|it| !it.is_empty() && it.len() <= 64).take(6).collect();
        match self.what {
            _ if !words.is_empty() => words.join("+"),
            What::Check(check, _) => check.as_str().into(),
            What::Problem(problem) => problem.as_str().replace(' ', "+"),
        }
    }

    pub fn is_in_word(c: char) -> bool {
        c.is_alphanumeric() || "_-.".contains(c)
    }

    /// Whether `other` may still be there unseen. A check tells only of its gravest fault, and of none while it
    /// is blind.
    pub(crate) fn hides(&self, other: &FaultId) -> bool {
        let (own, theirs) = (self.meaning().severity, other.meaning().severity);
        match (self.what, other.what) {
            (What::Check(check, _), What::Check(..)) if other.is_of(check) => {
                let is_same_subject = self.subject.is_none()
                    || other.subject.is_none()
                    || self.subject == other.subject;
                let is_graver = own == Severity::Unknown || own >= theirs;
                let is_fault = theirs > Severity::Unknown;
                self.profile == other.profile && is_same_subject && is_graver && is_fault
            }
            _ => self.is(Problem::Snapshot) && other.is(Problem::Snapshot),
        }
    }
}

/// As in `work/jobs: job failed (payroll)`. Programs that read pages know a fault by this.
impl fmt::Display for FaultId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.profile.iter().try_for_each(|profile| write!(f, "{profile}/"))?;
        match self.what {
            What::Check(check, detail) => write!(f, "{}: {detail}", check.as_str())?,
            What::Problem(problem) => write!(f, "{problem}")?,
        }
        self.subject.iter().try_for_each(|subject| write!(f, " ({subject})"))
    }
}

impl Fault {
    pub fn new(problem: Problem, summary: impl Into<String>) -> Self {
        Self::of(What::Problem(problem).into(), summary.into())
    }

    pub fn of(id: FaultId, summary: String) -> Self {
        let meaning @ Meaning { severity, wait, effect, .. } = id.meaning();
        let advice = meaning.into();
        Self { id, summary, advice, severity, wait, effect, since: None, is_repairable: false }
    }

    pub fn about(mut self, subject: impl Into<String>) -> Self {
        self.id.subject = Some(subject.into());
        self
    }

    /// With more exact words than are declared, and the same commands.
    pub fn advised(mut self, text: impl Into<String>) -> Self {
        self.advice.text = text.into();
        self
    }

    pub fn priority(&self) -> Priority {
        self.severity.into()
    }

    /// Whether it can lead to the restart of a target that is up.
    pub fn may_restart(&self) -> bool {
        self.effect == Effect::RestartMayHelp || self.needs_restart()
    }

    pub(crate) fn needs_restart(&self) -> bool {
        matches!(self.effect, Effect::NeedsRestart | Effect::NeedsNewProcess)
    }

    /// Whether a person may want it so. It is told, and leaves the target well.
    pub fn is_intended(&self) -> bool {
        self.severity == Severity::Intended
            && matches!(self.effect, Effect::Pages | Effect::PagesOnce)
    }

    /// What tells one cause of it from another, if its summary quotes one: its words, less those with times and ids.
    pub(crate) fn cause(&self) -> Option<String> {
        let is_steady =
            |word: &&str| word.len() <= 4 || !word.contains(|c: char| c.is_ascii_digit());
        matches!(self.id.what, What::Check(_, Detail::JobFailed | Detail::JobUndelivered))
            .then(|| self.summary.split_whitespace().filter(is_steady).collect())
    }

    /// Whether the target's condition neither hides nor explains it.
    pub fn is_independent(&self) -> bool {
        matches!(self.effect, Effect::Independent | Effect::OwnFault)
            || self.id.is(Problem::DataLost)
    }
}
