//! `prober check`, and the check that ends `prober restart`, `start` and `stop`.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use prober_policy::{Notification, NotificationKind, Priority, Verdict};
use serde_json::json;

use super::all_targets::{check_all, dry_run_all};
use super::arguments::Options;
use crate::control::{Activity, TargetControl, keeping_summary};
use crate::engine::{CheckResult, Context, Gone};
use crate::notify::render;
use crate::sys::console::print;

pub(super) async fn run(context: &Arc<Context>, options: &Options) -> Result<Verdict> {
    let gone = if options.dry_run { Gone::Keep } else { Gone::Forget };
    let context = &context.with_members(gone).await;
    let checked = match options.dry_run {
        true => dry_run_all(context).await,
        false => {
            let all = Box::pin(check_all(context));
            keeping_summary(context, Activity::Check(Timestamp::now()), all).await
        }
    };
    Ok(report(&checked, options))
}

/// Does what the operator asks, unless `request` gives a refusal, and then runs the target.
pub(super) async fn after(
    context: &Context,
    options: &Options,
    request: impl AsyncFnOnce(&TargetControl<'_>) -> Result<Option<String>>,
) -> Result<Verdict> {
    let control = super::only(context)?;
    if let Some(refusal) = request(&control).await? {
        print(refusal);
        return Ok(Verdict::Down);
    }
    let mut checked = context.pager.delivering(control.check_now()).await;
    // Up is not good enough here, if it is the old process that is up.
    let is_bad_news =
        |it: &Notification| it.priority > Priority::Low && it.kind == NotificationKind::Event;
    if control.files().stop_order().is_none() && checked.notifications.iter().any(is_bad_news) {
        checked.status.verdict = checked.status.verdict.max(Verdict::Degraded);
    }
    if checked.notifications.is_empty() && checked.status.verdict == Verdict::Well && !options.json
    {
        print(format_args!("{} is {}", checked.name, checked.status.sees));
    }
    Ok(report(&[checked], options))
}

/// Prints how the targets stand, and returns the gravest verdict.
pub(super) fn report(checked: &[CheckResult], options: &Options) -> Verdict {
    let verdict = checked.iter().map(|each| each.status.verdict).max().unwrap_or_default();
    if options.json {
        let all = json!({"version": 1, "verdict": verdict, "exit_code": verdict.exit_code(), "dry_run": options.dry_run, "targets": checked});
        print(format_args!("{all:#}"));
        return verdict;
    }
    for CheckResult { name, status, findings, actions, notifications, .. } in checked {
        // A notification that was just printed has said it already.
        let is_news = status.verdict != Verdict::Well && notifications.is_empty() && !options.quiet;
        if is_news || options.dry_run {
            let others = findings.iter().filter(|it| **it != format!("it is {}", status.sees));
            let findings: String = others.map(|finding| format!("; {finding}")).collect();
            print(format_args!("{name} is {}{findings}. The prober {}.", status.sees, status.next));
        }
        if is_news && !options.dry_run {
            actions.iter().for_each(|action| print(format_args!("  did: {action}")));
        }
        if options.dry_run {
            actions.iter().for_each(|action| print(format_args!("  would {action}")));
            notifications.iter().for_each(|notification| {
                print(format_args!(
                    "  would page: {}",
                    render(name, notification).replace('\n', "\n    ")
                ))
            });
        }
    }
    verdict
}
