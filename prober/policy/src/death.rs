//! Why a process died, as a probe found it.

use readiness_api::CauseOfDeath;
use serde::{Deserialize, Serialize};

use crate::Instance;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Death {
    pub instance: Instance,
    /// Clauses such as `it was killed by SIGKILL`.
    pub cause: String,
    /// The same in one fixed phrase, which the policy only carries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manner: Option<CauseOfDeath>,
}

/// The first death of an outage or an incident, and the latest after it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Deaths(Vec<Death>);

impl Deaths {
    pub(crate) fn record(&mut self, death: Option<&Death>) {
        if let Some(death) = death.filter(|death| !self.0.contains(death)) {
            self.0.truncate(1);
            self.0.push(death.clone());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn first_cause(&self) -> Option<&str> {
        self.0.first().map(|death| death.cause.as_str())
    }

    pub fn first_manner(&self) -> Option<CauseOfDeath> {
        self.0.first()?.manner
    }

    /// The cause of the latest death, unless that only repeats the first.
    pub fn later_cause(&self) -> Option<&str> {
        self.0.get(1).map(|death| death.cause.as_str()).filter(|it| Some(*it) != self.first_cause())
    }
}
