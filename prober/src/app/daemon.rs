//! The same runs as from cron, on each target's own interval, and at once when its process exits.

mod post;
mod wake;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::OptionFuture;
use readiness_probes::files::Stamp;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tracing::info;

pub(super) use self::post::{Claim, Post};
use self::wake::HomeWatch;
use super::all_targets::send_ping;
use crate::chat::{chat_command_for, keep_answering};
use crate::config::Config;
use crate::control::{Activity, TargetControl, keeping_summary};
use crate::engine::{Context, LockWait, check_work, is_snapshot_due, keep_snapshots, run_target};
use crate::sys::{console, service, uncancellable};
use crate::target::Target;

const CONFIG_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// healthchecks.io records at most five pings a minute.
const SHORTEST_PING_INTERVAL: Duration = Duration::from_secs(15);
/// How long a stop waits for a page that is in mid-send.
const SETTLE_LIMIT: Duration = Duration::from_secs(5);

/// Runs until TERM or INT, or until it loses `post`. When the config file changes it starts over with `load`: everything is on disk,
/// so that is as safe as a kill.
pub(crate) async fn run(
    config_path: &std::path::Path,
    post: Option<Post>,
    load: impl Fn() -> Result<Arc<Context>>,
) -> Result<()> {
    let stop = service::stop_requested()?;
    let mut stamp = Stamp::at(config_path);
    let mut context = load()?;
    let work = async {
        loop {
            info!("the daemon is watching {} target(s)", context.config.targets.len());
            service::announce_ready();
            let changed = async {
                while Stamp::at(config_path) == stamp {
                    sleep(CONFIG_POLL_INTERVAL).await;
                }
                // An editor may not have finished.
                sleep(CONFIG_POLL_INTERVAL).await;
            };
            tokio::select! {
                () = keeping_summary(&context, Activity::Daemon, context.pager.delivering(watch_all(&context))) => {}
                () = changed => {}
            }
            stamp = Stamp::at(config_path);
            context = load().unwrap_or_else(|error| {
                console::warn(format_args!("prober: {error:#}"));
                let config = Config::clone(&context.config).marked_broken(&error);
                Context::new(
                    config,
                    context.store.clone(),
                    context.print_notifications,
                    chat_command_for,
                )
            });
        }
    };
    tokio::select! {
        () = stop => {}
        () = work => {}
        Some(()) = OptionFuture::from(post.as_ref().map(Post::hold)) => {}
        () = service::keep_alive() => {}
    }
    service::announce_stopping();
    uncancellable::wait_for_all(SETTLE_LIMIT).await;
    info!("the daemon has stopped");
    Ok(())
}

async fn watch_all(context: &Arc<Context>) {
    let mut watchers = JoinSet::new();
    for target in context.config.targets.iter().chain([&context.own]) {
        watchers.spawn(watch(context.clone(), target.clone()));
    }
    tokio::join!(watchers.join_all(), keep_answering(context), keep_pinging(context));
}

async fn keep_pinging(context: &Context) {
    while context.config.ping.is_some() {
        send_ping(context).await;
        sleep(context.own.configured_thresholds.values.check_interval.max(SHORTEST_PING_INTERVAL))
            .await;
    }
}

async fn watch(context: Arc<Context>, target: Arc<Target>) {
    // These go on beside the runs, so that a slow one holds up no recovery.
    let mut work_checks = JoinSet::new();
    loop {
        let due = Instant::now() + target.configured_thresholds.values.check_interval;
        let home = HomeWatch::begin(&target).await;
        // A task of its own, so that a panic costs one run. Dropping the set ends it.
        let (mut run, for_run) = (JoinSet::new(), (context.clone(), target.clone()));
        // A run that has the target is waited for, or its new process would go unwatched.
        let wait = LockWait::UpTo(target.configured_thresholds.values.check_interval);
        let turn = context.pace.turn().await;
        run.spawn(turn.spend_on(async move { run_target(&for_run.0, &for_run.1, wait).await }));
        let result = run.join_next().await.and_then(Result::ok);
        let home = home.filter(|_| result.as_ref().is_some_and(|it| it.is_absent));
        let (process, steady, checks) =
            result.map(|it| (it.process, it.steady, it.checks)).unwrap_or_default();
        while work_checks.try_join_next().is_some() {}
        if let Some(checks) = checks
            .filter(|it| TargetControl { context: &context, target: &target }.has_follow_up(it))
        {
            let (context, target) = (context.clone(), target.clone());
            work_checks.spawn(async move {
                let control = TargetControl { context: &context, target: &target };
                control.follow_run(&checks).await;
                None
            });
        }
        if let Some(steady) = steady.filter(|_| target.work_checks().next().is_some()) {
            let (context, target) = (context.clone(), target.clone());
            work_checks.spawn(async move { check_work(&context, &target, &steady).await });
        }
        if target.home().is_some() {
            context.config.keep_paging_secrets();
        }
        if is_snapshot_due(&context, &target) {
            let (context, target) = (context.clone(), target.clone());
            work_checks.spawn(async move { keep_snapshots(&context, &target).await });
        }
        if tokio::time::timeout_at(due, wake::news(process, home)).await.is_ok()
            && process.is_some()
        {
            context.note_exit(&target);
        }
    }
}
