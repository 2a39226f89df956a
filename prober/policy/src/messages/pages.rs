//! Notifications about outages and alerts. Each headline follows the target's name.

use std::time::Duration;

use jiff::Timestamp;
use readiness_api::Obstacle;
use readiness_api::meaning::{Command, Effect};

use super::{Text, format_duration, status};
use crate::escalation::EscalationReason;
use crate::{
    Condition, Deaths, Downtime, Episode, Fault, NotificationKind, Observation, format_length,
};

/// How an outage came to its end.
#[derive(Clone, Copy)]
pub(crate) enum Recovery {
    AfterPage,
    CrashLoopOver,
    /// It came back, though no attempt was seen to work.
    Unaided,
    AfterReboot,
    OnRequest,
    StartedOnRequest,
    RestartFailed,
    Restarted,
}

pub(crate) fn escalation(
    kind: NotificationKind,
    reason: &EscalationReason,
    probe: &Observation,
    lasted: Downtime,
    deaths: &Deaths,
    steps: &[String],
) -> Text {
    let is_of_blocker =
        matches!(reason, EscalationReason::RecoveryFailed | EscalationReason::Blocked);
    let blocker = probe.restart_blocker().filter(|_| is_of_blocker);
    let advice = blocker.map_or(reason.obstacle().meaning().into(), |it| it.advice.clone());
    let why = explain(reason, blocker);
    let summary = &probe.summary;
    let headline = match (probe.condition, reason, kind) {
        (Condition::Up, EscalationReason::CrashLoop { .. }, _) => format!("keeps crashing: {why}"),
        (Condition::Up, ..) => format!("is failing on and off: {why}"),
        (.., NotificationKind::Reminder) => {
            format!("is still {summary} after {lasted}: {why}")
        }
        _ => format!("is {summary}: {why}"),
    };
    let others = probe.faults.iter().filter(|it| {
        it.effect != Effect::Explains
            && (Some(*it) != blocker || !matches!(reason, EscalationReason::Blocked))
    });
    Text::new(headline)
        .details(tried(steps))
        .details(died(deaths))
        .details(others.map(also))
        .detail(the_prober(&status::after_escalation(reason)))
        .advised(&advice)
        .remind(kind, "outage")
}

/// Why the prober cannot end the outage.
fn explain(reason: &EscalationReason, blocker: Option<&Fault>) -> String {
    match reason {
        EscalationReason::RecoveryFailed => "restarting it failed".into(),
        EscalationReason::CrashLoop { restarts, window, .. } => {
            format!("crash loop, {restarts} restarts in {}", format_duration(*window))
        }
        EscalationReason::Blocked => {
            format!("a restart would fail ({})", blocker.map_or("", |it| &it.summary))
        }
        EscalationReason::CannotRestart(why) => format!("the prober cannot restart it ({why})"),
        EscalationReason::Cooldown(_) => "the last restart was too recent for another".into(),
        EscalationReason::Held(why) => why.clone(),
        EscalationReason::Paused(_) => "the prober is paused".into(),
        EscalationReason::PlanOverdue(plan) => {
            format!("its planned restart did not finish in time ({plan})")
        }
        EscalationReason::Unsettled => "it has not become healthy".into(),
    }
}

pub(crate) fn recovered(
    recovery: Recovery,
    problem: &str,
    lasted: Downtime,
    deaths: &Deaths,
    steps: &[String],
    remaining: Option<&Fault>,
) -> Text {
    let headline = match recovery {
        Recovery::AfterPage => format!("is back online after {lasted}"),
        Recovery::CrashLoopOver => {
            format!("is back online, and its crash loop is over (down for {lasted} in all)")
        }
        Recovery::Unaided => format!("{problem}, and is back online after {lasted}"),
        Recovery::AfterReboot => "was started after the host rebooted".into(),
        Recovery::OnRequest => {
            format!("was restarted on request, and is back online after {lasted}")
        }
        Recovery::StartedOnRequest => "was started on request, and is back online".into(),
        Recovery::RestartFailed => "is running, but restarting it failed".into(),
        Recovery::Restarted => {
            format!("{problem}, was restarted, and is back online after {lasted}")
        }
    };
    Text { is_good_news: !matches!(recovery, Recovery::RestartFailed), ..Text::new(headline) }
        .details(tried(steps))
        .details(died(deaths))
        .details(remaining.map(|fault| format!("Not mended so far: {}", fault.summary)))
}

/// The times are rounded outward to the minute.
pub(crate) fn write_again(from: Timestamp, to: Timestamp) -> String {
    let to = to.checked_add(Duration::from_secs(59)).unwrap_or(to);
    let is_one_day = from.strftime("%F").to_string() == to.strftime("%F").to_string();
    let [from, to] =
        [from, to].map(|at| at.strftime(if is_one_day { "%H:%M" } else { "%b %-d %H:%M" }));
    format!(
        "Telegram messages sent between {from} and {to} UTC may be lost. Ask people to write again."
    )
}

pub(crate) fn up_in_crash_loop() -> Text {
    Text::good_news("is running again")
        .detail("The crash loop ends when it has stayed up for long enough.")
}

pub(crate) fn stopped_on_purpose() -> Text {
    Text::good_news("was stopped on purpose, and is left stopped")
        .advice("Start it when you are ready, or run `prober start`.")
        .offer(Command::Start, None)
}

pub(crate) fn left() -> Text {
    Text::new("is gone, and is no longer expected")
}

pub(crate) fn restore_concluded(is_restored: bool) -> Text {
    Text::new(match is_restored {
        true => "has been restored: a restore that was cut off is now finished",
        false => "was not restored: the restore was cut off, and nothing has changed",
    })
}

pub(crate) fn not_restarted(refusal: &str) -> Text {
    Text::new(format!("was not restarted: {refusal}"))
}

pub(crate) fn plan_overdue_while_up(reason: &str, limit: Duration) -> Text {
    let limit = format_duration(limit);
    Text::new(format!("is running, but its planned restart did not finish within {limit}"))
        .detail(format!("Announced as: {reason}"))
        .detail("Checks have resumed.")
        .advice(Obstacle::PlanOverdue.advice())
}

pub(crate) fn transient_pattern(count: usize, window: Duration, last_cause: &str) -> Text {
    Text::new(format!("has had {count} brief failures within {}", format_duration(window)))
        .detail(format!("Each cleared by itself. At the last it was {last_cause}."))
        .advice("`prober incidents` lists them.")
        .offer(Command::Incidents, None)
}

pub(crate) fn needs_attention<'f>(
    kind: NotificationKind,
    first: &Fault,
    rest: impl Iterator<Item = &'f Fault>,
) -> Text {
    let opening = match (first.is_intended(), kind == NotificationKind::Reminder) {
        (false, false) => "needs attention:",
        (false, true) => "still needs attention:",
        (true, false) => "is",
        (true, true) => "is still",
    };
    Text::new(format!("{opening} {}", first.summary))
        .details(rest.map(also))
        .advised(&first.advice)
        .remind(kind, &first.id.word())
}

pub(crate) fn resolved_alert(episode: &Episode) -> String {
    format!("{} (lasted {})", episode.summary, format_length(episode.seconds, episode.bound()))
}

pub(crate) fn alerts_resolved<'a>(
    first: &str,
    was_intended: bool,
    rest: impl Iterator<Item = &'a String>,
) -> Text {
    let opening = if was_intended { "is no longer" } else { "no longer has this trouble:" };
    Text::good_news(format!("{opening} {first}"))
        .details(rest.map(|line| format!("Also over: {line}")))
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

fn also(fault: &Fault) -> String {
    format!("Also: {}", fault.summary)
}
