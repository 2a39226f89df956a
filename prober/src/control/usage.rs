//! `prober usage`: past days, by model and by source.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use readiness_probes::usage::{Amount, Ledger, Spender, compact};
use serde_json::{Value, json};

use super::TargetControl;
use crate::sys::console::one_line;

pub(crate) const DEFAULT_DAYS: u8 = 7;
const NAME_CHARS: usize = 100;

/// What one target has spent in its last few days.
pub(crate) struct Spending {
    target: String,
    days: u8,
    lines: Vec<(Date, Spender, Amount)>,
}

/// The start of the first of the last `days` days in UTC, of which today is one.
pub(super) fn first_day(days: u8) -> Timestamp {
    const DAY: i64 = 86_400;
    Timestamp::from_second((Timestamp::now().as_second() / DAY + 1 - i64::from(days)) * DAY)
        .unwrap_or_default()
}

impl TargetControl<'_> {
    pub(crate) async fn spending(&self, days: u8) -> Result<Spending> {
        Ok(Spending::new(&self.target.name, days, &self.home()?.usage(self.cx()).await?))
    }
}

impl Spending {
    fn new(target: &str, days: u8, ledger: &Ledger) -> Self {
        let first = Offset::UTC.to_datetime(first_day(days)).date();
        let lines = ledger.accounts().iter().flat_map(|account| {
            let Spender { source, model } = &account.spender;
            let spender = Spender {
                source: one_line(source, NAME_CHARS),
                model: one_line(model, NAME_CHARS),
            };
            let recent = account.by_day().filter(move |(date, _)| *date >= first);
            recent.map(move |(date, amount)| (date, spender.clone(), amount))
        });
        Self { target: target.into(), days, lines: lines.collect() }
    }

    /// The sums by a key, in the order of the keys. With a date, only that day's.
    fn sums(&self, only: Option<Date>, key: fn(Date, &Spender) -> String) -> Vec<(String, Amount)> {
        let mut sums = BTreeMap::<String, Amount>::new();
        for (date, spender, amount) in
            self.lines.iter().filter(|(date, ..)| only.is_none_or(|it| it == *date))
        {
            let sum = sums.entry(key(*date, spender)).or_default();
            *sum = sum.plus(*amount);
        }
        sums.into_iter().collect()
    }

    /// By model and by source, the dearest first.
    fn shares(&self, only: Option<Date>) -> [Vec<(String, Amount)>; 2] {
        let mut both =
            [self.sums(only, |_, it| it.model.clone()), self.sums(only, |_, it| it.source.clone())];
        both.iter_mut().for_each(|sums| sums.sort_by_key(|(_, it)| std::cmp::Reverse(it.weight())));
        both
    }

    fn headline(&self) -> String {
        let total: Amount = self.lines.iter().map(|(.., amount)| *amount).sum();
        let span =
            if self.days == 1 { "today".into() } else { format!("in the last {} days", self.days) };
        match total.is_empty() {
            true => format!("{} has recorded no usage {span} (UTC).", self.target),
            false => format!("{} used {total} {span} (UTC).", self.target),
        }
    }

    fn parts(&self) -> impl Iterator<Item = (&'static str, Vec<(String, Amount)>)> {
        let [models, sources] = self.shares(None);
        let parts = [
            ("day", self.sums(None, |date, _| date.to_string())),
            ("model", models),
            ("source", sources),
        ];
        parts.into_iter().filter(|(_, rows)| !rows.is_empty())
    }

    /// Tables, for a terminal. The names come last, since they may be of any width.
    pub(crate) fn tables(&self) -> String {
        let row = |[calls, tokens, cached, usd, name]: [&str; 5]| {
            format!("\n{calls:>8}{tokens:>9}{cached:>9}{usd:>10}  {name}")
        };
        let mut text = self.headline();
        for (title, rows) in self.parts() {
            text +=
                &format!("\n{}", row(["CALLS", "TOKENS", "CACHED", "USD", &title.to_uppercase()]));
            for (name, it) in rows {
                let usd = it.usd().map_or("-".into(), |usd| format!("{usd:.2}"));
                text += &row([
                    &it.calls.to_string(),
                    &compact(it.tokens),
                    &compact(it.cached_tokens),
                    &usd,
                    &name,
                ]);
            }
        }
        text
    }

    /// Short lines, for a phone.
    pub(crate) fn lines(&self) -> String {
        let mut text = self.headline();
        for (title, rows) in self.parts() {
            let most = if title == "day" { rows.len() } else { 3 };
            text += &format!("\nBy {title}:");
            text.extend(rows.iter().take(most).map(|(name, amount)| format!("\n{name}: {amount}")));
            text.extend((rows.len() > most).then(|| format!("\nand {} more", rows.len() - most)));
        }
        text
    }

    pub(crate) fn json(&self) -> Value {
        let figures = |key: &str, (name, it): &(String, Amount)| json!({key: name, "calls": it.calls, "tokens": it.tokens, "cached_tokens": it.cached_tokens, "cost": it.usd()});
        let days = self.sums(None, |date, _| date.to_string()).into_iter().map(|total| {
            let mut day = figures("date", &total);
            for (key, sums) in
                ["models", "sources"].into_iter().zip(self.shares(total.0.parse().ok()))
            {
                day[key] = sums.iter().map(|it| figures("name", it)).collect();
            }
            day
        });
        json!({"name": self.target, "days": days.collect::<Vec<_>>()})
    }
}
