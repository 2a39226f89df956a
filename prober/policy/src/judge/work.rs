//! Whether a gateway's work is getting somewhere, and which faults of its work a restart can mend.

use std::time::Duration;

use readiness_api::meaning::{Effect, Wait};
use readiness_api::{Checks, Detail, Report, TurnsCheck};

use crate::{Fault, format_duration};

/// Whether a restart would cut off work that is getting somewhere, or that the gateway still gives time.
pub(super) fn has_healthy_work(report: &Report) -> bool {
    let Checks { turns, jobs, background_queues: queues, .. } = &report.readiness.checks;
    let (waiting, given_up, background) = turns
        .as_ref()
        .map(|it| (it.waiting, it.stuck.min(it.past_timeouts), it.background))
        .unwrap_or_default();
    // Hermes writes `active_agents` only when a chat's turn begins or ends, so it can be stale either way.
    let in_chats =
        waiting.or(report.active_agents).map(|it| it.saturating_sub(given_up.unwrap_or(0)));
    let running_jobs = jobs.as_ref().and_then(|it| it.running);
    let api_runs = report.api_server.as_ref().and_then(|it| it.active_runs);
    let counts = [
        in_chats,
        background,
        running_jobs,
        api_runs.max(queues.active_api_runs),
        queues.active_delegations,
    ];
    // A loop gets nowhere. One turn of the API is in two of the counts.
    let twice = background.min(api_runs.max(queues.active_api_runs)).unwrap_or(0);
    let all = counts.into_iter().flatten().fold(0, u64::saturating_add).saturating_sub(twice);
    all > report.readiness.checks.usage.as_ref().and_then(|it| it.looping).unwrap_or(0)
}

/// `checks` are those of the profile that is at fault.
pub(super) fn weigh(report: &Report, checks: &Checks, detail: Detail, fault: Fault) -> Fault {
    let turns = checks.turns.as_ref();
    let has_failing_turns = turns.is_some_and(|it| {
        matches!(it.check.detail, Some(Detail::TurnsFailing | Detail::ProviderFailing))
    });
    let not_restarted = |fault, advice| Fault { effect: Effect::Pages, ..fault }.advised(advice);
    match detail {
        Detail::TurnStuck if is_provider_failing(checks) => not_restarted(
            fault,
            "The model provider seems to be failing, so the prober restarts nothing. Check the provider. If it is well, run `prober restart`.",
        ),
        Detail::TurnStuck if turns.and_then(|it| it.past_timeouts).unwrap_or(0) == 0 => {
            not_restarted(
                fault,
                "The gateway's own timeouts may still allow this wait, so the prober restarts nothing yet. Check the model provider, or run `prober restart`.",
            )
        }
        // The page about the turns has the same cause.
        Detail::ProviderErrors if has_failing_turns => Fault { wait: Wait::Never, ..fault },
        _ if fault.needs_restart() && has_healthy_work(report) => {
            let advice = format!(
                "{} Other work is in flight, which a restart would cut off.",
                fault.advice.text
            );
            fault.advised(advice)
        }
        _ => fault,
    }
}

/// A provider that is down fails some turns and hangs others, in every chat at once.
fn is_provider_failing(checks: &Checks) -> bool {
    let is_failing = |turns: &TurnsCheck| {
        let has_just_failed =
            turns.failed_in_a_row > Some(0) && turns.failed.max(turns.awaiting_model) > Some(0);
        has_just_failed || turns.stuck.min(turns.awaiting_model) > Some(1)
    };
    checks.error_log.as_ref().is_some_and(|it| it.check.detail == Some(Detail::ProviderErrors))
        || checks.turns.as_ref().is_some_and(is_failing)
}

pub(super) fn figures(checks: &Checks, detail: Detail) -> Option<String> {
    let time = |seconds: Option<u64>| seconds.map(|it| format_duration(Duration::from_secs(it)));
    let (turns, replies) = (checks.turns.as_ref(), checks.deliveries.as_ref());
    let resources = checks.resources.as_ref();
    let share = |used: Option<u64>, limit: Option<u64>, unit: &str| {
        let end =
            time(resources?.seconds_to_exhaustion).map(|it| format!(", and none left in {it}"));
        Some(format!("{} of {}{unit}{}", used?, limit?, end.unwrap_or_default()))
    };
    let megabytes = |bytes: Option<u64>| bytes.map(|it| it / 1_000_000);
    match detail {
        Detail::TurnStuck | Detail::ProviderFailing => Some(format!(
            "{} waiting, for up to {}",
            turns?.waiting?,
            time(turns?.oldest_wait_seconds)?
        )),
        Detail::TurnsFailing => Some(format!(
            "{} in a row; {} failed and {} answered in {}",
            turns?.failed_in_a_row?,
            turns?.failed?,
            turns?.answered?,
            time(turns?.window_seconds)?
        )),
        Detail::RepliesFailing => Some(format!(
            "{} failed{} in {}",
            replies?.failed?,
            replies?.delivered.map(|it| format!(" and {it} delivered")).unwrap_or_default(),
            time(replies?.window_seconds)?
        )),
        Detail::RepliesStuck => Some(format!(
            "{} unsent, for up to {}",
            replies?.stuck?,
            time(replies?.oldest_wait_seconds)?
        )),
        Detail::OverDailyCost => {
            let usage = checks.usage.as_ref()?;
            let (day, hour) = (usage.cost_last_day?, usage.cost_last_hour.unwrap_or(0.0));
            Some(format!(
                "{day:.2} USD in 24 h, of {}; {hour:.2} in the last hour",
                usage.daily_cost?
            ))
        }
        Detail::OverDailyTokens => {
            let usage = checks.usage.as_ref()?;
            let (day, hour) = (usage.tokens_last_day?, usage.tokens_last_hour?);
            Some(format!("{day} in 24 h, of {}; {hour} in the last hour", usage.daily_tokens?))
        }
        Detail::MemoryNearLimit => share(
            megabytes(resources?.memory_bytes),
            megabytes(resources?.memory_limit_bytes),
            " MB",
        ),
        Detail::DescriptorsNearLimit => {
            share(resources?.descriptors, resources?.descriptor_limit, "")
        }
        Detail::TasksNearLimit => share(resources?.threads, resources?.thread_limit, ""),
        _ => None,
    }
}
