//! The same runs as from cron, on each target's own interval, and at once when it exits or has news.

mod post;
mod wake;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::future::OptionFuture;
use jiff::Timestamp;
use readiness_probes::files::Stamp;
use readiness_probes::program::{PASSED, Successor};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::info;

pub(super) use self::post::{Claim, Post};
use self::wake::{ExitWatch, HomeWatch, NewsWatch};
use super::all_targets::send_ping;
use crate::chat::keep_answering;
use crate::config::Config;
use crate::control::{Activity, TargetControl, keeping_summary};
use crate::engine::{
    Context, Gone, LockWait, Prompt, check_work, is_snapshot_due, keep_snapshots, run_target,
};
use crate::sys::{console, exit, service, successor, uncancellable};
use crate::target::Target;

const CONFIG_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// healthchecks.io records at most five pings a minute.
const SHORTEST_PING_INTERVAL: Duration = Duration::from_secs(15);
/// How long a stop waits for a page that is in mid-send.
const SETTLE_LIMIT: Duration = Duration::from_secs(5);

/// Runs until it is stopped, or has become the program that an upgrade has put in its place.
pub(crate) async fn run(
    config_path: &std::path::Path,
    post: Option<Post>,
    load: impl Fn() -> Result<Arc<Context>>,
) -> Result<()> {
    exit::adopt_children();
    let (mut next, mut stop) = (Successor::watch(), pin!(service::stop_requested()?));
    loop {
        tokio::select! {
            () = &mut stop => break,
            ended = serve(config_path, post.as_ref(), &load) => break ended?,
            Some(()) = OptionFuture::from(next.as_mut().map(successor::ready)) => {}
        }
        // The tasks that were dropped must end, and take their children along.
        sleep(Duration::from_millis(100)).await;
        tokio::select! {
            biased;
            () = &mut stop => break,
            () = uncancellable::wait_for_all(SETTLE_LIMIT) => next.iter().for_each(successor::take_over),
        }
    }
    service::announce_stopping();
    uncancellable::wait_for_all(SETTLE_LIMIT).await;
    info!("the daemon has stopped");
    Ok(())
}

/// Shows that this program could be the daemon: it reads the config, and probes a target.
pub(crate) async fn trial(context: &Context) -> Result<()> {
    if let Some(error) = &context.config.broken {
        bail!("{error}");
    }
    crate::engine::dry_run(context, context.config.targets.first().unwrap_or(&context.own)).await;
    console::print(PASSED);
    Ok(())
}

/// Runs until it loses `post`. When the config file changes it starts over with `load`: everything is on disk,
/// so that is as safe as a kill. It also starts over when a group gains or loses a member.
async fn serve(
    config_path: &std::path::Path,
    post: Option<&Post>,
    load: impl Fn() -> Result<Arc<Context>>,
) -> Result<()> {
    let mut stamp = Stamp::at(config_path);
    let mut context = load()?;
    let work = async {
        loop {
            context = context.with_members(Gone::Forget).await;
            info!("the daemon is watching {} target(s)", context.config.targets.len());
            service::announce_ready();
            let changed = async {
                while Stamp::at(config_path) == stamp {
                    sleep(CONFIG_POLL_INTERVAL).await;
                }
                // An editor may not have finished.
                sleep(CONFIG_POLL_INTERVAL).await;
            };
            let with_other_members = tokio::select! {
                () = keeping_summary(&context, Activity::Daemon, context.pager.delivering(watch_all(&context))) => None,
                () = changed => None,
                next = context.next_members() => Some(next),
            };
            if let Some(next) = with_other_members {
                context = next;
                continue;
            }
            stamp = Stamp::at(config_path);
            context = load().unwrap_or_else(|error| {
                console::warn(format_args!("prober: {error:#}"));
                context.with_config(Config::clone(&context.config).marked_broken(&error))
            });
        }
    };
    tokio::select! {
        () = work => {}
        Some(()) = OptionFuture::from(post.map(Post::hold)) => {}
        () = service::keep_alive() => {}
    }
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
    let (mut exit_watch, mut news_watch) = (ExitWatch::default(), NewsWatch::default());
    let mut due = Instant::now();
    loop {
        // Runs that something has prompted leave the schedule as it is.
        if due <= Instant::now() {
            due = Instant::now() + target.configured_thresholds.values.check_interval;
        }
        let home = HomeWatch::begin(&target).await;
        // A task of its own, so that a panic costs one run. Dropping the set ends it.
        let (mut run, for_run) = (JoinSet::new(), (context.clone(), target.clone()));
        // A run that has the target is waited for, or its new process would go unwatched.
        let wait = LockWait::UpTo(target.configured_thresholds.values.check_interval);
        let turn = context.pace.turn().await;
        run.spawn(turn.spend_on(async move { run_target(&for_run.0, &for_run.1, wait).await }));
        let result = run.join_next().await.and_then(Result::ok);
        let home = home.filter(|_| result.as_ref().is_some_and(|it| it.is_absent));
        let is_unseen = result.as_ref().is_some_and(|it| !it.is_absent && it.process.is_none());
        let wait_ends = result.as_ref().and_then(|it| it.due_after).map(sleep);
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
        let exit_command = is_unseen.then(|| target.kind.exit_command()).flatten();
        let exit = || Prompt::Exit(Timestamp::now());
        let prompt = tokio::select! {
            () = wake::exit_or_start(process, home) => process.map_or(Prompt::News, |_| exit()),
            () = exit_watch.exited(exit_command) => exit(),
            () = news_watch.changed(context.for_target(&target)) => Prompt::News,
            Some(()) = OptionFuture::from(wait_ends) => Prompt::News,
            () = sleep_until(due) => continue,
        };
        context.note_prompt(&target, prompt);
    }
}
