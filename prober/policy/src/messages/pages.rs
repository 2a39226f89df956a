//! Notifications about outages and alerts. Each headline follows the target's name.

use std::time::Duration;

use super::{Text, format_duration, status};
use crate::escalation::EscalationReason;
use crate::{Condition, Deaths, Finding, NotificationKind, Observation};

const READ_LOGS: &str = "Read `prober logs` and mend the cause, then run `prober restart`.";
const CHECK_THE_JOB: &str = "See whether the job that announced it failed.";

/// How an outage came to its end.
#[derive(Clone, Copy)]
pub(crate) enum Recovery {
    AfterPage,
    CrashLoopOver,
    /// It came back, though no attempt was seen to work.
    Unaided,
    AfterReboot,
    OnRequest,
    RestartFailed,
    Restarted,
}

pub(crate) fn escalation(
    kind: NotificationKind,
    reason: &EscalationReason,
    probe: &Observation,
    lasted: Duration,
    deaths: &Deaths,
    steps: &[String],
) -> Text {
    let (why, advice) = explain(reason, probe);
    let summary = &probe.summary;
    let headline = match (probe.condition, reason, kind) {
        (Condition::Up, EscalationReason::CrashLoop { .. }, _) => format!("keeps crashing: {why}"),
        (Condition::Up, ..) => format!("is failing on and off: {why}"),
        (.., NotificationKind::Reminder) => {
            format!("is still {summary} after {}: {why}", format_duration(lasted))
        }
        _ => format!("is {summary}: {why}"),
    };
    let others = probe.findings.iter().filter(|finding| !why.contains(&finding.summary));
    Text::new(headline)
        .details(tried(steps))
        .details(died(deaths))
        .details(others.map(also))
        .detail(the_prober(&status::after_escalation(reason)))
        .advice(advice)
}

/// Why the prober cannot end the outage, and what the person should do.
fn explain<'p>(reason: &EscalationReason, probe: &'p Observation) -> (String, &'p str) {
    let blocker = probe.restart_blocker();
    match reason {
        EscalationReason::RecoveryFailed => {
            ("restarting it failed".into(), blocker.map_or(READ_LOGS, |it| &it.advice))
        }
        EscalationReason::CrashLoop { restarts, window, .. } => (
            format!("crash loop, {restarts} restarts in {}", format_duration(*window)),
            "Read `prober logs` and mend the cause, then run `prober reset`.",
        ),
        EscalationReason::Blocked => {
            let (what, advice) = blocker.map_or(("", ""), |it| (&it.summary, &it.advice));
            (format!("a restart would fail ({what})"), advice)
        }
        EscalationReason::CannotRestart(why) => {
            (format!("the prober cannot restart it ({why})"), "Restart it by hand.")
        }
        EscalationReason::Cooldown(_) => (
            "the last restart was too recent for another".into(),
            "Wait, or run `prober restart`. `prober logs` may show the cause.",
        ),
        EscalationReason::Held(why) => (why.clone(), "To restart it now, run `prober restart`."),
        EscalationReason::Paused(_) => {
            ("the prober is paused".into(), "To let it act, run `prober resume`.")
        }
        EscalationReason::PlanOverdue(plan) => {
            (format!("its planned restart did not finish in time ({plan})"), CHECK_THE_JOB)
        }
        EscalationReason::Unsettled => ("it has not become healthy".into(), READ_LOGS),
    }
}

pub(crate) fn recovered(
    recovery: Recovery,
    problem: &str,
    lasted: Duration,
    deaths: &Deaths,
    steps: &[String],
    probe: &Observation,
) -> Text {
    let lasted = format_duration(lasted);
    let headline = match recovery {
        Recovery::AfterPage => format!("is back online after {lasted}"),
        Recovery::CrashLoopOver => {
            format!("is back online, and its crash loop is over after {lasted}")
        }
        Recovery::Unaided => format!("{problem}, and is back online after {lasted}"),
        Recovery::AfterReboot => "was started after the host rebooted".into(),
        Recovery::OnRequest => {
            format!("was restarted on request, and is back online after {lasted}")
        }
        Recovery::RestartFailed => "is running, but restarting it failed".into(),
        Recovery::Restarted => {
            format!("{problem}, was restarted, and is back online after {lasted}")
        }
    };
    let remaining = probe.findings.iter().filter(|finding| problem.contains(&finding.summary));
    Text::new(headline)
        .details(tried(steps))
        .details(died(deaths))
        .details(remaining.map(|finding| format!("Not mended so far: {}", finding.summary)))
}

pub(crate) fn up_in_crash_loop() -> Text {
    Text::new("is running again")
        .detail("The crash loop ends when it has stayed up for long enough.")
}

pub(crate) fn stopped_on_purpose() -> Text {
    Text::new("was stopped on purpose, and is left stopped")
        .advice("Start it when you are ready, or run `prober start`.")
}

pub(crate) fn not_restarted(refusal: &str) -> Text {
    Text::new(format!("was not restarted: {refusal}"))
}

pub(crate) fn plan_overdue_while_up(reason: &str, limit: Duration) -> Text {
    let limit = format_duration(limit);
    Text::new(format!("is running, but its planned restart did not finish within {limit}"))
        .detail(format!("Announced as: {reason}"))
        .detail("Checks have resumed.")
        .advice(CHECK_THE_JOB)
}

pub(crate) fn transient_pattern(count: usize, window: Duration, last_cause: &str) -> Text {
    Text::new(format!("has had {count} brief failures within {}", format_duration(window)))
        .detail(format!("Each cleared by itself. At the last it was {last_cause}."))
        .advice("`prober incidents` lists them.")
}

pub(crate) fn needs_attention<'f>(
    kind: NotificationKind,
    first: &Finding,
    rest: impl Iterator<Item = &'f Finding>,
) -> Text {
    let opening = match (first.is_intended(), kind == NotificationKind::Reminder) {
        (false, false) => "needs attention:",
        (false, true) => "still needs attention:",
        (true, false) => "is",
        (true, true) => "is still",
    };
    Text::new(format!("{opening} {}", first.summary)).details(rest.map(also)).advice(&first.advice)
}

pub(crate) fn resolved_alert(summary: &str, lasted: Duration) -> String {
    format!("{summary} (lasted {})", format_duration(lasted))
}

pub(crate) fn alerts_resolved<'a>(
    first: &str,
    was_intended: bool,
    rest: impl Iterator<Item = &'a String>,
) -> Text {
    let opening = if was_intended { "is no longer" } else { "no longer has this trouble:" };
    Text::new(format!("{opening} {first}")).details(rest.map(|line| format!("Also over: {line}")))
}

pub(crate) fn the_prober(next: &str) -> String {
    format!("The prober {next}.")
}

fn died(deaths: &Deaths) -> impl Iterator<Item = String> {
    let first = deaths.first_cause().map(|cause| format!("Why it died: {cause}"));
    first.into_iter().chain(deaths.later_cause().map(|cause| format!("Why it died again: {cause}")))
}

fn tried(steps: &[String]) -> impl Iterator<Item = String> {
    steps.iter().map(|step| format!("Tried {step}"))
}

fn also(finding: &Finding) -> String {
    format!("Also: {}", finding.summary)
}
