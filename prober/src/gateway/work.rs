//! What a page says of the checks on a gateway's work, and which of their faults a restart can mend.

use std::time::Duration;

use prober_policy::{Finding, FindingEffect, PendingFor, Priority, format_duration};
use readiness_api::{Checks, Detail, Report, TurnsCheck};
use readiness_probes::Options;

use super::Product;
use super::home::{GatewayHome, NameJobsAtFault};
use crate::sys::console::one_line;

/// Whether a restart would cut off work that is getting somewhere. A stuck turn is not such work.
pub(super) fn has_healthy_work(report: &Report) -> bool {
    let Checks { turns, jobs, background_queues: queues, .. } = &report.readiness.checks;
    let (waiting, stuck, background) =
        turns.as_ref().map(|it| (it.waiting, it.stuck, it.background)).unwrap_or_default();
    // Hermes writes `active_agents` only when a chat's turn begins or ends, so it can be stale either way.
    let in_chats = waiting.or(report.active_agents).map(|it| it.saturating_sub(stuck.unwrap_or(0)));
    let running_jobs = jobs.as_ref().and_then(|it| it.running);
    [in_chats, background, running_jobs, queues.active_api_runs, queues.active_delegations]
        .into_iter()
        .any(|count| count > Some(0))
}

pub(super) fn finding(report: &Report, detail: Detail, plain: Finding) -> Finding {
    let checks = &report.readiness.checks;
    let figures = figures(checks, detail).map(|text| format!(" ({text})")).unwrap_or_default();
    // A stuck turn has another remedy than failing ones, so it is an alert of its own.
    let key = if detail == Detail::TurnStuck { "turn_stuck".into() } else { plain.key };
    let finding = Finding { key, summary: plain.summary + &figures, ..plain };
    let serious = |finding: Finding| finding.paged(Priority::High, PendingFor::HungAfter);
    match detail {
        Detail::TurnStuck if is_provider_failing(report) => {
            let advice = "The model provider seems to be failing, so the prober restarts nothing. Check the provider. If it is well, run `prober restart`.";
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
        Detail::TurnsFailing
        | Detail::RepliesFailing
        | Detail::RepliesStuck
        | Detail::JobsInvalid => serious(finding),
        // A run that has failed is a fact, and the next run may erase its trace.
        Detail::JobFailed | Detail::JobUndelivered => {
            finding.paged(Priority::Normal, PendingFor::Zero)
        }
        _ => finding,
    }
}

/// A report only counts the jobs that are at fault, but a page is private and can name them.
pub(super) async fn name_jobs<P: Product>(
    home: &GatewayHome<P>,
    options: &Options,
    findings: &mut [Finding],
) {
    let Some(finding) = findings.iter_mut().find(|finding| finding.key == "jobs") else { return };
    let names = home.run(NameJobsAtFault { options: options.clone() }).await.unwrap_or_default();
    if !names.is_empty() {
        finding.summary = format!("jobs: {}", names.join(", "));
    }
}

/// A provider that is down fails some turns and hangs others, in every chat at once.
fn is_provider_failing(report: &Report) -> bool {
    let is_failing = |turns: &TurnsCheck| {
        let has_just_failed =
            turns.failed_in_a_row > Some(0) && turns.failed.max(turns.awaiting_model) > Some(0);
        has_just_failed || turns.stuck.min(turns.awaiting_model) > Some(1)
    };
    report.has(Detail::ProviderErrors)
        || report.readiness.checks.turns.as_ref().is_some_and(is_failing)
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
        Detail::TurnStuck => Some(format!(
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
            "{}{} failed and {} delivered in {}",
            match replies?.failing_platforms.as_slice() {
                [] => String::new(),
                names => format!("on {}; ", one_line(&names.join(", "), 120)),
            },
            replies?.failed?,
            replies?.delivered?,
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

    #[test]
    fn only_work_beside_the_stuck_turns_is_healthy() {
        for (active, waiting, stuck, expected) in
            [(1, 1, 1, false), (0, 1, 1, false), (2, 1, 1, false), (1, 2, 1, true), (1, 1, 0, true)]
        {
            let report =
                report(active, json!({"status": "ok", "waiting": waiting, "stuck": stuck}));
            assert_eq!(has_healthy_work(&report), expected, "{active} {waiting} {stuck}");
        }
        let mut idle = report(0, json!({"status": "ok", "waiting": 0, "background": 0}));
        assert!(!has_healthy_work(&idle));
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
                "failed_in_a_row": in_a_row, "stuck": stuck, "awaiting_model": awaiting_model});
            let finding = finding(&report(1, turns.clone()), detail, Finding::new("turns", "", ""));
            assert_eq!(finding.may_restart(), restarts, "{detail} {turns}");
        }
    }

    #[test]
    fn a_page_names_the_platform_whose_replies_fail() {
        let mut report = Report::default();
        let replies = json!({"status": "degraded", "failed": 2, "delivered": 0, "window_seconds": 3600,
            "failing_platforms": ["telegram"]});
        report.readiness.checks.deliveries = serde_json::from_value(replies).unwrap();
        let finding = finding(&report, Detail::RepliesFailing, Finding::new("deliveries", "", ""));
        assert_eq!(finding.summary, " (on telegram; 2 failed and 0 delivered in 1 h)");
    }
}
