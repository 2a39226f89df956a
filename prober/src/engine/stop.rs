//! `prober stop`: stops a target for good.

use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use prober_policy::{StopStep, Stopping};
use readiness_probes::process::identify;
use tokio::time::{Instant, sleep};
use tracing::info;

use super::Context;
use super::executor::log_failure;
use super::live::{LockWait, take_lock};
use super::probe::probe_target;
use crate::store::{LOCK_FILE, StopOrder};
use crate::sys::command::Finished;
use crate::sys::processes::{self, EndProcesses};
use crate::target::{Depth, Operation, ProbeResult, Target};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Stops the target, and returns once it is gone. After an error, the orders are as they were.
pub(crate) async fn stop_target(context: &Context, target: &Target, wait: LockWait) -> Result<()> {
    let controls = target.controls(&context.store);
    let holder = identify(std::process::id()).context("cannot identify this process")?;
    let earlier = controls.stop_order().filter(|it| it.holder.is_none());
    // The order comes first, since it calls off the recovery of a run that has the lock.
    controls.order_stop(&StopOrder { holder: Some(holder), ..StopOrder::default() })?;
    let stopped = async {
        let lock = take_lock(&target.folder(&context.store).file(LOCK_FILE), wait).await?;
        let _lock = lock.context("another run of the prober is still at work on it")?;
        controls.order_stop(&halt(context, target).await?)
    };
    stopped.await.or_else(|error| {
        earlier
            .map_or_else(|| controls.cancel_stop(), |it| controls.order_stop(&it))
            .and(Err(error))
    })
}

/// Takes the steps that the policy gives. Returns the order that keeps it stopped.
async fn halt(context: &Context, target: &Target) -> Result<StopOrder> {
    let mut notes = target.stored(&context.store).notes;
    let (began, mut stopping, mut first) = (Instant::now(), Stopping::default(), None);
    loop {
        let probe = probe_target(context, target, &mut notes, Depth::Thorough).await;
        let process =
            first.get_or_insert(probe.actions.process).filter(|it| processes::exists(*it));
        let timeout = probe.thresholds.values.stop_timeout;
        match stopping.next(&probe.seen(), process.is_some(), began.elapsed(), timeout) {
            StopStep::Ask => ask_to_stop(target, &probe).await?,
            StopStep::Wait => sleep(POLL_INTERVAL).await,
            StopStep::End(timeout) => {
                let processes = process.into_iter().collect();
                probe.actions.owner.run(EndProcesses { processes, timeout }).await?
            }
            StopStep::Done(order) => {
                return Ok(StopOrder {
                    holder: None,
                    instance: order.instance,
                    had_failed: order.had_failed,
                    had_crashed: order.had_crashed,
                });
            }
            StopStep::Fail(reason) => bail!(reason),
        }
    }
}

async fn ask_to_stop(target: &Target, probe: &ProbeResult) -> Result<()> {
    let (actions, timeout) = (&probe.actions, probe.thresholds.values.stop_timeout);
    // A supervisor that has not been told would start it again.
    let process = actions.process.filter(|_| !actions.supervised);
    match (actions.halt.as_ref().or(actions.stop.as_ref()), process) {
        (Some(Operation::Call { run, .. }), _) => run().await,
        (Some(Operation::Command(command)), _) => {
            info!(subject = target.name, "running {}", command.shown());
            let finished =
                command.output(timeout.saturating_mul(2)).await.and_then(Finished::success);
            finished.map(drop).with_context(|| format!("`{}` failed", command.shown()))
        }
        (None, Some(process)) => {
            if let Some(home) = target.kind.home() {
                home.announce_stop().await?;
            }
            if let Some(command) = &actions.before_stop {
                log_failure(target, command.output(timeout).await.and_then(Finished::success));
            }
            info!(subject = target.name, "ending process {}", process.pid);
            actions.owner.run(EndProcesses { processes: vec![process], timeout }).await
        }
        (None, None) => bail!(
            "the prober has no way to stop it. Once you have stopped it yourself, `prober stop` keeps it stopped."
        ),
    }
}
