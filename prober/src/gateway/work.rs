//! What a page says of the checks on a gateway's work, and which of their faults a restart can mend.

use std::time::Duration;

use prober_policy::{Finding, FindingEffect, PendingFor, Priority, format_duration};
use readiness_api::{Checks, Detail, Report, TurnsCheck};

use super::findings::TURN_STUCK;
use crate::sys::console::one_line;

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
    [
        in_chats,
        background,
        running_jobs,
        api_runs.max(queues.active_api_runs),
        queues.active_delegations,
    ]
    .into_iter()
    .any(|count| count > Some(0))
}

/// `checks` are those of the profile that is at fault.
pub(super) fn finding(report: &Report, checks: &Checks, detail: Detail, plain: Finding) -> Finding {
    let figures = figures(checks, detail).map(|text| format!(" ({text})")).unwrap_or_default();
    let key = if detail == Detail::TurnStuck { TURN_STUCK.into() } else { plain.key };
    let finding = Finding { key, summary: plain.summary + &figures, ..plain };
    let serious = |finding: Finding| finding.paged(Priority::High, PendingFor::HungAfter);
    let turns = checks.turns.as_ref();
    match detail {
        Detail::TurnStuck if is_provider_failing(checks) => {
            let advice = "The model provider seems to be failing, so the prober restarts nothing. Check the provider. If it is well, run `prober restart`.";
            serious(Finding { advice: advice.into(), ..finding })
        }
        Detail::TurnStuck if turns.and_then(|it| it.past_timeouts).unwrap_or(0) == 0 => {
            let advice = "The gateway's own timeouts may still allow this wait, so the prober restarts nothing yet. Check the model provider, or run `prober restart`.";
            serious(Finding { advice: advice.into(), ..finding })
        }
        Detail::TurnStuck
        | Detail::MemoryNearLimit
        | Detail::DescriptorsNearLimit
        | Detail::TasksNearLimit => {
            let mut finding = serious(finding).with_effect(FindingEffect::NeedsRestart);
            if has_healthy_work(report) {
                finding.advice += " Other work is in flight, which a restart would cut off.";
            }
            finding
        }
        // The page about the turns has the same cause.
        Detail::ProviderErrors
            if turns.is_some_and(|it| {
                matches!(it.check.detail, Some(Detail::TurnsFailing | Detail::ProviderFailing))
            }) =>
        {
            finding.paged(Priority::High, PendingFor::Forever)
        }
        Detail::ProviderErrors | Detail::RepliesStuck | Detail::JobsInvalid => serious(finding),
        // These have happened, and waiting would only let their traces go.
        Detail::TurnsFailing
        | Detail::ProviderFailing
        | Detail::RepliesFailing
        | Detail::LostWrites => finding.paged(Priority::High, PendingFor::Zero),
        Detail::JobFailed | Detail::JobUndelivered => {
            finding.paged(Priority::Normal, PendingFor::Zero)
        }
        // The scheduler's next tick may mend these.
        Detail::JobUnscheduled | Detail::JobStuck | Detail::JobOverdue => {
            finding.paged(Priority::Normal, PendingFor::HungAfter)
        }
        _ => finding,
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

fn figures(checks: &Checks, detail: Detail) -> Option<String> {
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
            "{}{} failed{} in {}",
            match replies?.failing_platforms.as_slice() {
                [] => String::new(),
                names => format!("on {}; ", one_line(&names.join(", "), 120)),
            },
            replies?.failed?,
            replies?.delivered.map(|it| format!(" and {it} delivered")).unwrap_or_default(),
            time(replies?.window_seconds)?
        )),
        Detail::RepliesStuck => Some(format!(
            "{} unsent, for up to {}",
            replies?.stuck?,
            time(replies?.oldest_wait_seconds)?
        )),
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn report(active_agents: u64, turns: Value) -> Report {
        let mut report = Report::default();
        report.active_agents = Some(active_agents);
        report.readiness.checks.turns = serde_json::from_value(turns).unwrap();
        report
    }

    fn finding_in(report: &Report, detail: Detail) -> Finding {
        finding(report, &report.readiness.checks, detail, Finding::new("", "", ""))
    }

    #[test]
    fn a_stuck_turn_is_restarted_only_when_it_is_known_to_be_past_the_gateways_timeouts() {
        for (past_timeouts, restarts) in [(None, false), (Some(0), false), (Some(1), true)] {
            let turns = json!({"status": "degraded", "stuck": 1, "past_timeouts": past_timeouts});
            assert_eq!(finding_in(&report(1, turns), Detail::TurnStuck).may_restart(), restarts);
        }
    }

    #[test]
    fn only_work_beside_the_stuck_turns_is_healthy() {
        for (active, waiting, stuck, expected) in
            [(1, 1, 1, false), (0, 1, 1, false), (2, 1, 1, false), (1, 2, 1, true), (1, 1, 0, true)]
        {
            let report = report(
                active,
                json!({"status": "ok", "waiting": waiting, "stuck": stuck, "past_timeouts": stuck}),
            );
            assert_eq!(has_healthy_work(&report), expected, "{active} {waiting} {stuck}");
        }
        let slow = json!({"status": "degraded", "waiting": 1, "stuck": 1, "past_timeouts": 0});
        assert!(has_healthy_work(&report(1, slow)));
        let mut idle = report(0, json!({"status": "ok", "waiting": 0, "background": 0}));
        assert!(!has_healthy_work(&idle));
        let mut serving = idle.clone();
        serving.api_server.get_or_insert_default().active_runs = Some(1);
        assert!(has_healthy_work(&serving));
        idle.readiness.checks.jobs.get_or_insert_default().running = Some(1);
        assert!(has_healthy_work(&idle));
        assert!(has_healthy_work(&report(
            0,
            json!({"status": "ok", "waiting": 0, "background": 1})
        )));
        assert!(has_healthy_work(&report(1, Value::Null)));
        assert!(!has_healthy_work(&report(0, Value::Null)));
    }

    #[test]
    fn a_providers_outage_leads_to_no_restart() {
        for (detail, [failed, in_a_row, stuck, awaiting_model], restarts) in [
            (Detail::TurnStuck, [0, 0, 1, 1], true),
            (Detail::TurnStuck, [1, 0, 1, 1], true),
            (Detail::TurnStuck, [1, 1, 1, 1], false),
            (Detail::TurnStuck, [0, 1, 1, 1], false),
            (Detail::TurnStuck, [0, 1, 1, 0], true),
            (Detail::TurnStuck, [0, 0, 3, 3], false),
            (Detail::TurnStuck, [0, 0, 3, 0], true),
            (Detail::TurnsFailing, [2, 2, 0, 0], false),
        ] {
            let turns = json!({"status": "degraded", "answered": 1, "failed": failed,
                "failed_in_a_row": in_a_row, "stuck": stuck, "awaiting_model": awaiting_model, "past_timeouts": stuck});
            let finding = finding_in(&report(1, turns.clone()), detail);
            assert_eq!(finding.may_restart(), restarts, "{detail} {turns}");
        }
    }

    #[test]
    fn a_page_names_the_platform_whose_replies_fail() {
        let mut report = Report::default();
        let replies = json!({"status": "degraded", "failed": 2, "delivered": 0, "window_seconds": 3600,
            "failing_platforms": ["telegram"]});
        report.readiness.checks.deliveries = serde_json::from_value(replies).unwrap();
        let finding = finding_in(&report, Detail::RepliesFailing);
        assert_eq!(finding.summary, " (on telegram; 2 failed and 0 delivered in 1 h)");
    }
}
