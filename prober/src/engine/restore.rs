//! A restore, from staging to the order to start, and the end of one that was cut off.
//!
//! The order to restore is on disk before anything else is. Whoever finds it with its lock free concludes it.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use prober_policy::{Conclusion, Exchange, Request};
use readiness_probes::process::Identity;
use tracing::info;

use super::Context;
use super::executor::log_failure;
use super::live::LockWait;
use super::probe::probe_target;
use super::snapshots::{Occasion, contents_of, take_snapshot};
use super::stop::stop_target;
use crate::backup::{
    self, AwaitRelease, Commit, Conclude, Place, ReadProgress, Recount, Stage, Staged, Status,
};
use crate::store::{ControlFiles, Lock, RestoreOrder};
use crate::sys::processes::{self, EndProcesses};
use crate::sys::redact::redact;
use crate::target::{Depth, ProbeResult, Target};

/// Puts the files in place. If it has stopped the target, it leaves a request to start it. `announce` is called
/// before anything live is touched. Returns what was put in place, and the folders that have what was there before.
pub(crate) async fn restore(
    context: &Context,
    target: &Target,
    request: backup::Request,
    wait: LockWait,
    announce: &mut (dyn FnMut(&Staged) + Send),
) -> Result<(Staged, Vec<PathBuf>)> {
    let (controls, place) =
        (target.controls(&context.store), Place::of(context.for_target(target))?);
    let _lock = lock(&controls)?.context("another restore is under way")?;
    if let Some(RestoreOrder::Exchange(earlier)) = controls.restore_order() {
        conclude(context, target, &earlier, wait)
            .await
            .context("an earlier restore cannot be finished")?;
    }
    let before = look(context, target).await;
    let start = before.seen().is_owed_a_start();
    let owed_start = controls.awaits_start();
    let mut order = Exchange { start: owed_start, ..Exchange::default() };
    controls.order_restore(&RestoreOrder::Exchange(order.clone()))?;

    let exchanged = async {
        let staged = stage(context, target, request, &before, false).await?;
        if staged.files.count == 0 {
            return Ok((staged, Vec::new()));
        }
        announce(&staged);
        if target.snapshots.is_automatic() && staged.replaces_any && !before.facts.has_never_run() {
            // Nothing depends on it, since the files are moved aside.
            log_failure(target, take_snapshot(context, target, Occasion::Restore).await);
        }
        (order.needs_no_stop, order.holdings) = (!staged.needs_stop, Some(staged.holdings.clone()));
        if staged.needs_stop {
            order.start |= start;
            controls.order_restore(&RestoreOrder::Exchange(order.clone()))?;
            stop(context, target, &before, wait).await.context("it was not stopped")?;
        }
        order.is_ready = true;
        controls.order_restore(&RestoreOrder::Exchange(order.clone()))?;
        let aside = place.run(Commit { home: place.home.clone() }).await?;
        log_failure(target, record(context, target, &order, &aside).await);
        anyhow::Ok((staged, aside))
    };
    match exchanged.await {
        Ok(done) if done.0.needs_stop || owed_start => order_start(&controls).map(|()| done),
        Ok(done) => controls.end_restore().map(|()| done),
        Err(error) => match conclude(context, target, &order, wait).await {
            Ok(false) => Err(error.context("nothing was restored")),
            Ok(true) => Err(error.context("the restore met an error, but was then finished")),
            Err(_) => Err(error.context("the restore is unfinished, and the next run takes it up")),
        },
    }
}

/// Makes every test that a restore would, and changes nothing.
pub(crate) async fn plan_restore(
    context: &Context,
    target: &Target,
    request: backup::Request,
) -> Result<Staged> {
    stage(context, target, request, &look(context, target).await, true).await
}

/// Fails if it is known beforehand that the restore would fail, be unsafe, or leave a working target down.
async fn stage(
    context: &Context,
    target: &Target,
    request: backup::Request,
    before: &ProbeResult,
    dry_run: bool,
) -> Result<Staged> {
    let (cx, seen) = (context.for_target(target), before.seen());
    let (place, holdings) = (Place::of(cx)?, Status::load(cx).holdings.unwrap_or_default());
    let (kind, contents) = (target.kind_name.into(), contents_of(target).await?);
    let stage = Stage { place: place.clone(), kind, contents, holdings, request, dry_run };
    let mut staged = place.run(stage).await?;
    staged.needs_stop |= before.facts.has_never_run() && staged.files.count > 0;
    if let Some(refusal) = seen.restore_refusal(staged.has_config).filter(|_| staged.needs_stop) {
        bail!(refusal);
    }
    // In another PID namespace, the gateway cannot be told from the others that have its databases open.
    let agent =
        before.actions.process.filter(|_| seen.is_alive()).or(stray(context, target, before));
    if agent.is_some() || !seen.is_alive() {
        let databases = staged.databases.clone();
        place.run(AwaitRelease { databases, agent: agent.map(|it| it.pid) }).await?;
    }
    Ok(staged)
}

/// A gateway whose home was deleted under it runs on, with no record there to find it by.
fn stray(context: &Context, target: &Target, probe: &ProbeResult) -> Option<Identity> {
    let last = target.stored(&context.store).notes.seen_alive?.process;
    last.filter(|it| !probe.seen().is_alive() && processes::exists(*it))
}

async fn stop(
    context: &Context,
    target: &Target,
    probe: &ProbeResult,
    wait: LockWait,
) -> Result<()> {
    if let Some(process) = stray(context, target, probe) {
        info!(subject = target.name, "ending process {}", process.pid);
        let end = EndProcesses {
            processes: vec![process],
            timeout: probe.thresholds.values.stop_timeout,
        };
        Place::of(context.for_target(target))?.run(end).await?;
        // It may have left a record on its way out.
        if look(context, target).await.facts.has_never_run() {
            return Ok(());
        }
    } else if probe.facts.has_never_run() {
        return Ok(());
    }
    stop_target(context, target, wait).await
}

/// What has been put back is what later runs compare with.
async fn record(
    context: &Context,
    target: &Target,
    order: &Exchange,
    aside: &[PathBuf],
) -> Result<()> {
    let cx = context.for_target(target);
    let (place, holdings) = (Place::of(cx)?, Status::load(cx).holdings.unwrap_or_default());
    let recount = Recount { home: place.home.clone(), holdings, keys: order.holdings.clone() };
    let holdings = place.run(recount).await?;
    Status::update(cx, |status| status.record_restore(holdings, aside))
}

/// Takes up a restore that was cut off, and says how that has ended. A run calls this first.
pub(super) async fn resume(context: &Context, target: &Target) {
    let controls = target.controls(&context.store);
    let is_open = || matches!(controls.restore_order(), Some(RestoreOrder::Exchange(_)));
    let Some(Ok(Some(_lock))) = is_open().then(|| lock(&controls)) else { return };
    let Some(RestoreOrder::Exchange(order)) = controls.restore_order() else { return };
    let concluded = match conclude(context, target, &order, LockWait::Skip).await {
        Ok(is_restored) => controls.request(Request::RestoreConcluded { is_restored }),
        Err(cause) => {
            let order = Exchange { obstacle: Some(redact(&format!("{cause:#}"))), ..order };
            controls.order_restore(&RestoreOrder::Exchange(order))
        }
    };
    log_failure(target, concluded);
}

/// Finishes the restore if it was committed, and returns whether it was. Otherwise it is thrown away.
async fn conclude(
    context: &Context,
    target: &Target,
    order: &Exchange,
    wait: LockWait,
) -> Result<bool> {
    let (controls, place) =
        (target.controls(&context.store), Place::of(context.for_target(target))?);
    let progress = place.run(ReadProgress { home: place.home.clone() }).await?;
    let stop_was_begun = controls.stop_order().is_some_and(|it| it.holder.is_some());
    let Conclusion { stops_first, is_restored, starts_after } =
        order.conclusion(progress, stop_was_begun);
    if stops_first && !look(context, target).await.facts.has_never_run() {
        stop_target(context, target, wait).await.context("it was not stopped")?;
    }
    if !is_restored && order.is_ready {
        controls.order_restore(&RestoreOrder::Exchange(Exchange {
            is_ready: false,
            ..order.clone()
        }))?;
    }
    let aside = place.run(Conclude { home: place.home.clone() }).await?;
    if is_restored {
        record(context, target, order, &aside).await?;
    }
    if starts_after && !look(context, target).await.seen().is_alive() {
        order_start(&controls)?;
    } else {
        controls.end_restore()?;
    }
    Ok(is_restored)
}

fn order_start(controls: &ControlFiles) -> Result<()> {
    controls.cancel_stop()?;
    controls.order_restore(&RestoreOrder::Start)?;
    controls.request(Request::Restart { force: false })
}

fn lock(controls: &ControlFiles) -> Result<Option<Lock>> {
    controls.0.file("restore.lock").try_lock().context("cannot take the lock for a restore")
}

pub(super) async fn look(context: &Context, target: &Target) -> ProbeResult {
    probe_target(context, target, &mut target.stored(&context.store).notes, Depth::Thorough).await
}
