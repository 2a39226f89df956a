//! Calls, tokens and money.

use std::fmt;

use serde::{Deserialize, Serialize};

const NANOS_PER_USD: f64 = 1e9;

/// What some calls to a model have used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Amount {
    /// Calls that the model answered.
    pub calls: u64,
    /// Input, output and cache writes.
    pub tokens: u64,
    /// Tokens that were read from the provider's cache.
    pub cached_tokens: u64,
    /// In billionths of a dollar, so that sums are exact. `None` if the gateway has priced none of the calls.
    pub(crate) cost: Option<u64>,
}

type Stored = (u64, u64, u64, Option<u64>);

impl From<Stored> for Amount {
    fn from((calls, tokens, cached_tokens, cost): Stored) -> Self {
        Self { calls, tokens, cached_tokens, cost }
    }
}

impl From<Amount> for Stored {
    fn from(it: Amount) -> Self {
        (it.calls, it.tokens, it.cached_tokens, it.cost)
    }
}

impl Amount {
    /// From a gateway's figures. One that is negative or no number counts as 0.
    pub(crate) fn new(calls: f64, tokens: f64, cached_tokens: f64, usd: Option<f64>) -> Self {
        let cost = usd.map(|usd| (usd * NANOS_PER_USD).round() as u64);
        (calls as u64, tokens as u64, cached_tokens as u64, cost).into()
    }

    /// The cost of those calls that the gateway has priced, if it has priced any.
    pub fn usd(self) -> Option<f64> {
        self.cost.map(|cost| cost as f64 / NANOS_PER_USD)
    }

    /// Whether nothing was used.
    pub fn is_empty(self) -> bool {
        (self.calls, self.tokens, self.cached_tokens, self.cost.unwrap_or(0)) == (0, 0, 0, 0)
    }

    /// Orders amounts by their cost, and then by their tokens.
    pub fn weight(self) -> (u64, u64) {
        (self.cost.unwrap_or(0), self.tokens)
    }

    /// The sum of both.
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }

    /// What has been added since `earlier`.
    pub(crate) fn minus(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }

    /// The first `taken` of `parts` equal shares, rounded down.
    pub(crate) fn share(self, taken: u64, parts: u64) -> Self {
        let share = |whole: u64, _| {
            (u128::from(whole) * u128::from(taken) / u128::from(parts.max(1))) as u64
        };
        self.combine(self, share)
    }

    fn combine(self, other: Self, by: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            calls: by(self.calls, other.calls),
            tokens: by(self.tokens, other.tokens),
            cached_tokens: by(self.cached_tokens, other.cached_tokens),
            cost: self
                .cost
                .or(other.cost)
                .map(|_| by(self.cost.unwrap_or(0), other.cost.unwrap_or(0))),
        }
    }
}

impl std::iter::Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Self::plus)
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(usd) = self.usd() {
            write!(f, "{usd:.2} USD for ")?;
        }
        let calls = if self.calls == 1 { "call" } else { "calls" };
        write!(f, "{} tokens in {} {calls}", compact(self.tokens), self.calls)
    }
}

/// A count as a person reads it, such as `950`, `12.3k` or `20M`.
pub fn compact(count: u64) -> String {
    let units = [(1_000_000_000, "B"), (1_000_000, "M"), (1_000, "k")];
    let Some((size, unit)) = units.into_iter().find(|(size, _)| count >= *size) else {
        return count.to_string();
    };
    format!("{}{unit}", (count / (size / 10)) as f64 / 10.0)
}
