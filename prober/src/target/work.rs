//! Checks that make a target prove that it does its work. They are too slow or too costly for a probe.

use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::TargetContext;

pub(crate) trait WorkCheck: Send + Sync {
    /// Names its fault and its files.
    fn name(&self) -> &'static str;

    /// The time between two checks. With zero it follows every run, and with `None` it is made only on request.
    fn interval(&self) -> Option<Duration>;

    /// How long the target is given.
    fn timeout(&self) -> Duration;

    fn run<'a>(&'a self, cx: TargetContext<'a>) -> BoxFuture<'a, WorkResult>;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum WorkResult {
    Passed,
    Failed(Failure),
    /// The check could not be made, which says nothing about the target's work.
    Impossible(Failure),
    /// The target takes no work just now, for this reason, and that is no fault.
    Postponed(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub summary: String,
    pub advice: String,
}

impl Failure {
    pub(crate) fn new(summary: impl Into<String>, advice: impl Into<String>) -> Failure {
        Failure { summary: summary.into(), advice: advice.into() }
    }
}
