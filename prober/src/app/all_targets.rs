//! One run of every target, as from cron.

use std::sync::Arc;

use futures_util::future::join_all;
use prober_policy::Verdict;
use tracing::warn;

use crate::chat::answer_once;
use crate::control::TargetControl;
use crate::engine::{
    CheckResult, Context, LockWait, check_work, dry_run, for_each_target, is_snapshot_due,
    keep_snapshots, run_target,
};
use crate::notify::ping;

/// Checks each target and the prober itself, obeys the commands that wait, and sends the pages that come of
/// it all.
pub(super) async fn check_all(context: &Arc<Context>) -> Vec<CheckResult> {
    let faults = || context.own_faults().into_iter().map(|fault| fault.id).collect::<Vec<_>>();
    let check_own = || run_target(context, &context.own, LockWait::Skip);
    let faults_before = faults();
    let all = async {
        let each = for_each_target(context, |context, target| async move {
            run_target(&context, &target, LockWait::Skip).await
        });
        tokio::join!(each, check_own(), Box::pin(answer_once(context)))
    };
    let (mut results, mut own, asked) = context.pager.delivering(all).await;
    for result in results.iter_mut().flatten() {
        asked.iter().for_each(|later| result.follow_with(later));
    }
    // A channel that has just refused, or just recovered, is not left for the next run.
    if faults() != faults_before {
        let later = context.pager.delivering(check_own()).await;
        own.follow_with(&later);
    }
    send_ping(context).await;
    follow_all_runs(context, &mut results).await;
    context.config.keep_paging_secrets();
    check_all_work(context, &mut results).await;
    keep_all_snapshots(context, &mut results).await;
    gather(context, results, own)
}

/// The brake and the weekly note.
async fn follow_all_runs(context: &Context, results: &mut [Option<CheckResult>]) {
    let each = context.config.targets.iter().zip(results).filter_map(|(target, result)| {
        let (control, result) = (TargetControl { context, target }, result.as_mut()?);
        let checks = result.checks.take().filter(|checks| control.has_follow_up(checks))?;
        Some(async move { result.notifications.extend(control.follow_run(&checks).await) })
    });
    let each: Vec<_> = each.collect();
    if !each.is_empty() {
        context.pager.delivering(join_all(each)).await;
    }
}

/// One at a time, to spare the disk.
async fn keep_all_snapshots(context: &Context, results: &mut [Option<CheckResult>]) {
    for (target, result) in context.config.targets.iter().zip(results) {
        if let Some(result) =
            result.as_mut().filter(|it| !it.skipped && is_snapshot_due(context, target))
            && let Some(later) =
                context.pager.delivering(Box::pin(keep_snapshots(context, target))).await
        {
            result.follow_with(&later);
        }
    }
}

/// This and the snapshots come last, so that a slow one holds up no recovery, page or ping.
async fn check_all_work(context: &Context, results: &mut [Option<CheckResult>]) {
    let checked = context.config.targets.iter().zip(results);
    let each = checked.filter_map(|(target, result)| {
        target.work_checks().find_map(|check| check.interval())?;
        let result = result.as_mut()?;
        let steady = result.steady.clone()?;
        Some(async move {
            if let Some(later) = check_work(context, target, &steady).await {
                result.follow_with(&later);
            }
        })
    });
    let each: Vec<_> = each.collect();
    if !each.is_empty() {
        context.pager.delivering(join_all(each)).await;
    }
}

/// What [`check_all`] would do. Nothing is written, started or sent.
pub(super) async fn dry_run_all(context: &Arc<Context>) -> Vec<CheckResult> {
    let results = for_each_target(context, |context, target| async move {
        dry_run(&context, &target).await.result
    });
    gather(context, results.await, dry_run(context, &context.own).await.result)
}

/// Sends the dead-man's ping, if one is set.
pub(super) async fn send_ping(context: &Context) {
    let Some(url) = &context.config.ping else { return };
    let can_page = !context.pager.is_cut_off();
    if let Err(cause) = ping(&context.http, url, can_page).await {
        warn!("the dead-man's ping failed: {cause}");
    }
}

/// The prober itself is listed only when something is wrong with it.
fn gather(
    context: &Context,
    results: Vec<Option<CheckResult>>,
    own: CheckResult,
) -> Vec<CheckResult> {
    let targets = context.config.targets.iter().zip(results);
    let checked = targets.map(|(target, result)| {
        result.unwrap_or_else(|| CheckResult::failed(target, "a bug in the prober"))
    });
    checked.chain((own.status.verdict != Verdict::Well).then_some(own)).collect()
}
