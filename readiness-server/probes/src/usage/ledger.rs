//! Who has spent what and when, for 90 days. Times are milliseconds since 1970, and days are those of UTC.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use readiness_api::UsageDay;
use serde::{Deserialize, Serialize};

use super::loops::Conversations;
use super::marks::{SeenCalls, Totals};
use super::{Amount, DAY, HOUR, MINUTE, name};

pub(crate) const KEPT: i64 = 90 * DAY;
/// Beyond these, the accounts that were used longest ago become one.
const MAX_ACCOUNTS: usize = 200;
const OTHERS: &str = "others";

/// All that has been counted in one home, with its profiles and agents.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    accounts: Vec<Account>,
    /// The answers in chats, by the start of their day.
    turns: Vec<(i64, u64)>,
    /// By the name of each database.
    pub(super) places: BTreeMap<String, Place>,
}

/// What spends, and on which model. Both are outside text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Spender {
    /// A chat, a job or a heartbeat, in words.
    pub source: String,
    /// The gateway's name for the model.
    pub model: String,
}

/// What one spender has used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Account {
    /// Whose it is.
    #[serde(flatten)]
    pub spender: Spender,
    /// By the start of each period, oldest first. Older periods are longer.
    periods: Vec<(i64, Amount)>,
}

/// How far one database has been read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Place {
    /// The last row of its messages that was read, and a digest that shows whether that id is still that row's.
    pub(crate) last_row: Option<(i64, u64)>,
    /// The digest of the last deleted session that was read.
    pub(crate) last_archive: Option<u64>,
    pub(crate) totals: Totals,
    pub(crate) calls: SeenCalls,
    pub(crate) conversations: Conversations,
    /// When the model last answered, whether or not any usage was recorded for that.
    pub(crate) answered_at: Option<i64>,
    /// When the last row was written that could not be read.
    pub(crate) misread_at: Option<i64>,
}

impl Spender {
    pub(crate) fn new(source: &str, model: &str) -> Self {
        Self { source: name(source), model: name(if model.is_empty() { "unknown" } else { model }) }
    }
}

impl Account {
    /// What it has used from this time on. A period that the time falls in is left out.
    pub fn since(&self, time: Timestamp) -> Amount {
        let recent = self.periods.iter().rev().take_while(|(at, _)| *at >= time.as_millisecond());
        recent.map(|(_, amount)| *amount).sum()
    }

    /// Its amounts with their days, oldest first. A day may come more than once.
    pub fn by_day(&self) -> impl Iterator<Item = (Date, Amount)> {
        let date = |at| {
            Offset::UTC.to_datetime(Timestamp::from_millisecond(at).unwrap_or_default()).date()
        };
        self.periods.iter().map(move |(at, amount)| (date(*at), *amount))
    }

    fn add(&mut self, period: i64, amount: Amount) {
        match self.periods.binary_search_by_key(&period, |(at, _)| *at) {
            Ok(found) => self.periods[found].1 = self.periods[found].1.plus(amount),
            Err(place) => self.periods.insert(place, (period, amount)),
        }
    }
}

impl Ledger {
    /// Every account.
    pub fn accounts(&self) -> &[Account] {
        &self.accounts
    }

    /// What has been used from this time on.
    pub fn since(&self, time: Timestamp) -> Amount {
        self.accounts.iter().map(|account| account.since(time)).sum()
    }

    /// Whether the gateway has priced the latest calls of any account.
    pub(super) fn has_prices(&self) -> bool {
        self.accounts.iter().filter_map(|it| it.periods.last()).any(|(_, it)| it.usd().is_some())
    }

    /// The answers in chats, on the days that began at this time or later.
    pub fn turns_since(&self, time: Timestamp) -> u64 {
        self.turns.iter().filter(|(day, _)| *day >= time.as_millisecond()).map(|(_, it)| it).sum()
    }

    /// The total of each day on which anything was used, oldest first.
    pub fn days(&self) -> Vec<UsageDay> {
        let mut totals = BTreeMap::<Date, Amount>::new();
        for (date, amount) in self.accounts.iter().flat_map(Account::by_day) {
            let total = totals.entry(date).or_default();
            *total = total.plus(amount);
        }
        let day = |(date, total): (Date, Amount)| {
            let mut day = UsageDay::default();
            (day.date, day.calls, day.cost) = (date, total.calls, total.usd());
            (day.tokens, day.cached_tokens) = (total.tokens, total.cached_tokens);
            day
        };
        totals.into_iter().map(day).collect()
    }

    /// A time in the future counts as `now`.
    pub(crate) fn add(&mut self, spender: &Spender, at: i64, amount: Amount, now: i64) {
        let Some(period) = period_of(at.min(now), now).filter(|_| !amount.is_empty()) else {
            return;
        };
        self.account(spender).add(period, amount);
    }

    pub(crate) fn add_turn(&mut self, at: i64) {
        self.add_turns(at - at.rem_euclid(DAY), 1);
    }

    fn add_turns(&mut self, day: i64, count: u64) {
        match self.turns.iter_mut().find(|(known, _)| *known == day) {
            Some((_, turns)) => *turns = turns.saturating_add(count),
            None => self.turns.push((day, count)),
        }
    }

    fn account(&mut self, spender: &Spender) -> &mut Account {
        let found =
            self.accounts.iter().position(|it| it.spender == *spender).unwrap_or_else(|| {
                self.accounts.push(Account { spender: spender.clone(), periods: Vec::new() });
                self.accounts.len() - 1
            });
        &mut self.accounts[found]
    }

    /// Takes in the sums of a reading, and keeps the whole within its bounds.
    pub(super) fn absorb(&mut self, new: Self, now: i64) {
        new.turns.into_iter().for_each(|(day, count)| self.add_turns(day, count));
        self.turns.retain(|(day, _)| period_of(*day, now).is_some());
        if new.accounts.is_empty() {
            return;
        }
        new.accounts.into_iter().for_each(|it| self.take_in(&it.spender, it.periods));
        for account in &mut self.accounts {
            for (at, amount) in std::mem::take(&mut account.periods) {
                period_of(at, now).into_iter().for_each(|period| account.add(period, amount));
            }
        }
        self.accounts.retain(|account| !account.periods.is_empty());
        if self.accounts.len() > MAX_ACCOUNTS {
            self.accounts.sort_by_key(|it| std::cmp::Reverse(it.periods.last().map(|(at, _)| *at)));
            for account in self.accounts.split_off(MAX_ACCOUNTS - 1) {
                self.take_in(&Spender::new(OTHERS, OTHERS), account.periods);
            }
        }
    }

    fn take_in(&mut self, spender: &Spender, periods: Vec<(i64, Amount)>) {
        let account = self.account(spender);
        periods.into_iter().for_each(|(at, amount)| account.add(at, amount));
    }
}

/// The start of the period that holds a time, unless that is too old to keep.
fn period_of(at: i64, now: i64) -> Option<i64> {
    let length = match now.saturating_sub(at) {
        age if age < 2 * HOUR => MINUTE,
        age if age < DAY + 2 * HOUR => 10 * MINUTE,
        _ => DAY,
    };
    let start = at.saturating_sub(at.rem_euclid(length));
    (now.saturating_sub(start) < KEPT).then_some(start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn totals_stay_exact_while_periods_and_accounts_are_folded() {
        let (mut ledger, one) = (Ledger::default(), Amount::new(1.0, 7.0, 3.0, Some(0.1)));
        let start = 20_000 * DAY;
        let times = (0..100 * 24).map(|hour| start + hour * HOUR);
        for (now, chat) in times.zip((0..300).cycle()) {
            let mut new = Ledger::default();
            new.add(&Spender::new(&format!("chat {chat}"), "m"), now, one, now);
            ledger.absorb(new, now);
        }
        let days = ledger.days();
        assert_eq!(days.len(), 90);
        assert!(days.iter().all(|it| (it.calls, it.tokens, it.cost) == (24, 168, Some(2.4))));
        assert!(ledger.accounts.len() <= MAX_ACCOUNTS);
        let last_day = Timestamp::from_millisecond(start + 99 * DAY).unwrap();
        assert_eq!(ledger.since(last_day).calls, 24);
    }
}
