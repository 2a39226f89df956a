//! What a gateway's own API counts of itself.

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::lenient::or_none;

/// The gateway's own API. Its host and port are left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ApiServer {
    /// Turns of any route of the API that have not finished.
    #[serde(default, deserialize_with = "or_none")]
    pub active_runs: Option<u64>,
    /// Runs whose status it still keeps.
    #[serde(default, deserialize_with = "or_none")]
    pub stored_runs: Option<u64>,
    /// When it last finished a turn.
    #[serde(default, deserialize_with = "or_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_request_at: Option<Timestamp>,
    /// When it gave these figures.
    #[serde(default, deserialize_with = "or_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_heartbeat: Option<Timestamp>,
    /// Its work today.
    #[serde(default, deserialize_with = "or_none")]
    pub metrics_today: Option<ApiMetrics>,
}

/// One day's work of the gateway's own API, since the gateway started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ApiMetrics {
    /// The day.
    #[serde(default, deserialize_with = "or_none")]
    #[schema(value_type = Option<String>, format = Date)]
    pub day: Option<Date>,
    /// Requests that ran a turn.
    #[serde(default, deserialize_with = "or_none")]
    pub requests: Option<u64>,
    /// Messages that it took.
    #[serde(default, deserialize_with = "or_none")]
    pub messages: Option<u64>,
    /// Tokens that those turns used.
    #[serde(default, deserialize_with = "or_none")]
    pub tokens: Option<u64>,
    /// The 95th percentile of their lengths, in milliseconds.
    #[serde(default, deserialize_with = "or_none")]
    pub latency_p95_ms: Option<f64>,
}
