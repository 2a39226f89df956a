//! For how long a target was down, and how well that is known.

use std::fmt;
use std::time::Duration;

use readiness_api::Bound;
use serde::{Deserialize, Serialize};

use crate::format_duration;

/// A doubt that is no longer than this is not worth a word.
pub(crate) const PRECISION: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Downtime {
    pub certain: Duration,
    /// It was down for some part of this, between two probes.
    pub possible: Duration,
    /// Nobody watched for a time in which it may have been down.
    pub has_gap: bool,
}

impl Downtime {
    pub(crate) fn add(&mut self, other: Downtime) {
        self.certain = self.certain.saturating_add(other.certain);
        self.possible = self.possible.saturating_add(other.possible);
        self.has_gap |= other.has_gap;
    }

    /// The one figure that every view gives.
    pub fn length(&self) -> Duration {
        let doubt = if self.has_gap { Duration::ZERO } else { self.possible };
        self.certain.saturating_add(doubt)
    }

    pub fn bound(&self) -> Bound {
        match self.possible > PRECISION {
            _ if self.has_gap => Bound::AtLeast,
            true => Bound::UpTo,
            false => Bound::Exact,
        }
    }
}

impl fmt::Display for Downtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format_length(self.length().as_secs(), self.bound()))
    }
}

/// `14 s`, `up to 1 min` or `at least 2 h`.
pub fn format_length(seconds: u64, bound: Bound) -> String {
    let length = format_duration(Duration::from_secs(seconds));
    match bound {
        Bound::AtLeast if seconds == 0 => "an unknown time".into(),
        Bound::UpTo | Bound::AtLeast => format!("{bound} {length}"),
        _ => length,
    }
}
