//! What a gateway has spent on its models.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Detail, UsageCheck};

/// The usage of one day, in all of a gateway's profiles and agents.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct UsageDay {
    /// The day, in UTC.
    #[schema(value_type = String, format = Date)]
    pub date: Date,
    /// Calls that a model answered.
    pub calls: u64,
    /// Their tokens, apart from cached reads.
    pub tokens: u64,
    /// Their cached reads.
    pub cached_tokens: u64,
    /// The cost in USD of those that the gateway has priced. Null if it has priced none.
    pub cost: Option<f64>,
}

impl UsageCheck {
    /// The limit that the last day's usage is past, even while the check's own detail tells of a loop.
    #[doc(hidden)]
    pub fn excess(&self) -> Option<Detail> {
        if self.daily_cost.is_some() && self.cost_last_day > self.daily_cost {
            Some(Detail::OverDailyCost)
        } else if self.daily_tokens.is_some() && self.tokens_last_day > self.daily_tokens {
            Some(Detail::OverDailyTokens)
        } else {
            None
        }
    }
}
