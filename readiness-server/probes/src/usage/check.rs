//! The check `usage`, for all of a gateway's profiles and agents together.

use std::time::Duration;

use jiff::Timestamp;
use readiness_api::{Check, Checks, Detail, ProcessState, UsageCheck};

use super::meter::State;
use super::{Amount, DAY, Ledger, Meter, compact};
use crate::draft::{Cause, Draft};
use crate::presence::Gateway;
use crate::probe::Finding;

const NAME: &str = "usage";

pub(crate) fn report(meter: &Meter, gateway: &Gateway, draft: &mut Draft<'_>) {
    let (state, now) = (meter.lock(), Timestamp::now());
    let ledger = &state.ledger;
    let (hour, day) = (ledger.since(hours_before(now, 1)), ledger.since(hours_before(now, 24)));
    let Finding { check: sight, cause } = sight(&state, day, now, draft);
    let mut usage = UsageCheck::from(sight);
    if sight.detail.is_none() || !day.is_empty() {
        count(&mut usage, ledger, hour, day);
    }

    // A loop ends with its process.
    let started_at = gateway.started_at.filter(|_| gateway.presence.exists());
    let started_at = started_at.map_or(i64::MAX, Timestamp::as_millisecond);
    let places = ledger.places.values();
    let loops: Vec<_> =
        places.flat_map(|it| it.conversations.loops(started_at, now.as_millisecond())).collect();
    if usage.calls_last_day.is_some() || sight.detail == Some(Detail::UsageNotRecorded) {
        usage.loops = Some(loops.len() as u64);
        usage.looping = Some(loops.iter().filter(|it| it.goes_on).count() as u64);
    }
    (usage.daily_cost, usage.daily_tokens) = (draft.options.daily_cost, draft.options.daily_tokens);
    let excess = usage.excess();
    if let Some(fault) = loops.first().map(|it| it.detail()).or(excess) {
        usage.check = Check::degraded(fault);
    }

    let mut tell = |subject: &str, detail, text| {
        let cause = Cause::quote(NAME, text);
        draft.causes.push(Cause { subject: Some((subject.into(), detail)), ..cause });
    };
    for found in loops {
        let spender = top_spender(ledger, hours_before(now, 1), Some(&found.source));
        let spent =
            spender.map(|(model, _, amount)| format!(": {amount} in the last hour, on {model}"));
        tell(
            &found.source,
            found.detail(),
            format!("{}: {found}{}", found.detail(), spent.unwrap_or_default()),
        );
    }
    if let Some(excess) = excess {
        tell("spending", excess, overspending(ledger, &usage, excess, now));
    }
    draft.note_cause(NAME, cause.filter(|_| usage.check == sight));
    draft.checks.usage = Some(usage);
}

/// How well the records can be read: `ok` with no detail only if the counts are whole.
fn sight(state: &State, day: Amount, now: Timestamp, draft: &Draft<'_>) -> Finding {
    let has = |detail| state.readings.values().filter(move |it| it.check.detail == Some(detail));
    let is_unmade = has(Detail::NotInitialized).count() == state.readings.len();
    let fault = state.readings.values().find(|it| !it.check.is_ok());
    let answered_at = state.ledger.places.values().filter_map(|it| it.answered_at).max();
    // The last day's oldest calls may have been folded into a period that began before it.
    let has_answered = answered_at > Some(now.as_millisecond() - DAY * 23 / 24);
    match (fault, draft.process) {
        // The probe that reads them has given no answer, which `state_db` tells.
        _ if matches!(
            draft.checks.state_db.detail,
            Some(Detail::NotChecked | Detail::ProbeStuck | Detail::ProbeFailed)
        ) =>
        {
            Check::noted(Detail::NotChecked).into()
        }
        (Some(fault), ProcessState::Alive) => fault.clone(),
        // A gateway makes and migrates its tables as it starts.
        (Some(_), ProcessState::Starting) => Check::noted(Detail::Starting).into(),
        (Some(_), _) => Check::noted(Detail::NotRunning).into(),
        _ if has(Detail::NotChecked).next().is_some() => Check::noted(Detail::NotChecked).into(),
        _ if has(Detail::NotReported).next().is_some() => Check::noted(Detail::NotReported).into(),
        _ if is_unmade && draft.process != ProcessState::Alive => {
            Check::noted(Detail::NotRunning).into()
        }
        _ if has_answered && day.is_empty() => Check::noted(Detail::UsageNotRecorded).into(),
        _ => Check::ok().into(),
    }
}

fn count(usage: &mut UsageCheck, ledger: &Ledger, hour: Amount, day: Amount) {
    // No calls cost nothing, where calls have a price at all.
    let cost = |amount: Amount| {
        amount.usd().or_else(|| (amount.is_empty() && ledger.has_prices()).then_some(0.0))
    };
    (usage.calls_last_hour, usage.calls_last_day) = (Some(hour.calls), Some(day.calls));
    (usage.tokens_last_hour, usage.tokens_last_day) = (Some(hour.tokens), Some(day.tokens));
    (usage.cached_tokens_last_hour, usage.cached_tokens_last_day) =
        (Some(hour.cached_tokens), Some(day.cached_tokens));
    (usage.cost_last_hour, usage.cost_last_day) = (cost(hour), cost(day));
}

/// Judges a report's counts again, by another limit.
pub(crate) fn rejudge(checks: &mut Checks, set_limit: impl FnOnce(&mut UsageCheck)) {
    let Some(usage) = &mut checks.usage else { return };
    let old = usage.check.detail;
    set_limit(usage);
    match (old, usage.excess()) {
        (Some(Detail::ToolLoop | Detail::BotLoop), _) => {}
        (_, Some(new)) if old != Some(new) => usage.check = Check::degraded(new),
        (Some(Detail::OverDailyCost | Detail::OverDailyTokens), None) => usage.check = Check::ok(),
        _ => {}
    }
}

/// How much, how fast, and what spends it.
fn overspending(ledger: &Ledger, usage: &UsageCheck, excess: Detail, now: Timestamp) -> String {
    let limit = match excess {
        Detail::OverDailyCost => format!("{} USD", usage.daily_cost.unwrap_or_default()),
        _ => format!("{} tokens", compact(usage.daily_tokens.unwrap_or_default())),
    };
    let (day, hour) = (hours_before(now, 24), hours_before(now, 1));
    let most = top_spender(ledger, day, None)
        .map(|(model, source, amount)| format!("; most by {source} on {model} ({amount})"));
    format!(
        "{excess}: {} in 24 h, against a limit of {limit}; {} in the last hour{}",
        ledger.since(day),
        ledger.since(hour),
        most.unwrap_or_default()
    )
}

/// The model, the source and the amount of the account that has spent most, of one source or of all.
fn top_spender<'a>(
    ledger: &'a Ledger,
    since: Timestamp,
    source: Option<&str>,
) -> Option<(&'a str, &'a str, Amount)> {
    let accounts = ledger
        .accounts()
        .iter()
        .filter(|it| source.is_none_or(|source| it.spender.source == source));
    let spent = accounts.map(|it| (&*it.spender.model, &*it.spender.source, it.since(since)));
    spent.filter(|(.., it)| !it.is_empty()).max_by_key(|(.., it)| it.weight())
}

fn hours_before(now: Timestamp, hours: u64) -> Timestamp {
    now.checked_sub(Duration::from_hours(hours)).unwrap_or_default()
}
