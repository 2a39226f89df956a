//! What `/fleet` repeats of a target's last report. It is little, since there may be thousands.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Check, Detail, Status, UsageCheck};

/// The verdict of one check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct FleetCheck {
    /// `ok` or `degraded`.
    pub status: Status,
    /// Why. An `ok` check may have one too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<Detail>,
    /// Since when it has been degraded, by the gateway's clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub since: Option<Timestamp>,
}

impl From<&Check> for FleetCheck {
    fn from(it: &Check) -> Self {
        Self { status: it.status, detail: it.detail, since: it.since.filter(|_| !it.is_ok()) }
    }
}

/// The figures of the `usage` check. One that cannot be had is null.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct FleetUsage {
    /// Calls that a model answered in the last 24 hours.
    pub calls_last_day: Option<u64>,
    /// Tokens in the last hour, apart from cached reads.
    pub tokens_last_hour: Option<u64>,
    /// Tokens in the last 24 hours, apart from cached reads.
    pub tokens_last_day: Option<u64>,
    /// USD in the last hour, for the calls that the gateway has priced.
    pub cost_last_hour: Option<f64>,
    /// USD in the last 24 hours, for the calls that the gateway has priced.
    pub cost_last_day: Option<f64>,
    /// The limit on tokens in 24 hours.
    pub daily_tokens: Option<u64>,
    /// The limit on USD in 24 hours.
    pub daily_cost: Option<f64>,
}

impl From<&UsageCheck> for FleetUsage {
    fn from(it: &UsageCheck) -> Self {
        Self {
            calls_last_day: it.calls_last_day,
            tokens_last_hour: it.tokens_last_hour,
            tokens_last_day: it.tokens_last_day,
            cost_last_hour: it.cost_last_hour,
            cost_last_day: it.cost_last_day,
            daily_tokens: it.daily_tokens,
            daily_cost: it.daily_cost,
        }
    }
}
