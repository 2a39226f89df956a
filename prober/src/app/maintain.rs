//! `prober maintain -- COMMAND`.

use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use prober_policy::{Condition, Request, Verdict, format_duration};
use readiness_probes::process::identify;
use tracing::info;

use super::arguments::Options;
use crate::control::TargetControl;
use crate::engine::{CheckResult, Context, Occasion, dry_run, for_each_target};
use crate::gateway::command::starts_gateway;
use crate::store::Maintenance;
use crate::sys::command::failure;
use crate::sys::console::{one_line, print, warn};

const SETTLE_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The command keeps the operator's terminal and environment. If it fails, the verdict is at least 1.
pub(super) async fn run(
    context: &Arc<Context>,
    argv: &[OsString],
    limit: Duration,
    options: &Options,
) -> Result<Verdict> {
    let (program, arguments) = argv.split_first().context("no command was given")?;
    let name = one_line(&program.to_string_lossy(), 60);
    let holder = identify(std::process::id()).context("cannot identify this process")?;
    if starts_gateway(&argv.iter().map(|word| word.to_string_lossy()).collect::<Vec<_>>()) {
        warn(
            "prober: with no service manager this command becomes the gateway, and never returns. `prober restart` does.",
        );
    }
    let mut controls = Vec::new();
    for target in &context.config.targets {
        if let Some(warning) =
            (TargetControl { context, target }).snapshot_before(Occasion::Maintenance).await
        {
            warn(format_args!("prober: {warning}"));
        }
        // What was stopped on purpose beforehand is not the command's to bring back.
        let before = dry_run(context, target).await;
        if before.probe.seen().condition != Condition::Stopped
            || before.result.status.verdict != Verdict::Well
        {
            controls.push(TargetControl { context, target });
        }
    }
    for control in &controls {
        control.files().begin_maintenance(Maintenance { holder, program: name.clone() }, limit)?;
        let limit = format_duration(limit);
        info!(subject = control.target.name, "operator: maintenance by {name}, for up to {limit}");
    }
    let status = tokio::process::Command::new(program).args(arguments).status().await;
    for control in &controls {
        control.files().request(Request::Verify)?;
        control.files().end_maintenance()?;
    }

    let verified = for_each_target(context, |context, target| async move {
        verify(TargetControl { context: &context, target: &target }).await
    });
    let checked: Vec<_> = context.pager.delivering(verified).await.into_iter().flatten().collect();
    let verdict = super::check::report(&checked, options);
    for each in checked
        .iter()
        .filter(|each| each.status.verdict == Verdict::Well && !options.json && !options.quiet)
    {
        print(format_args!("{} is {}", each.name, each.status.sees));
    }
    let status = status.with_context(|| format!("cannot run {name}"))?;
    if !status.success() {
        warn(format_args!("prober: {name} failed: {}", failure(status.code(), "")));
        return Ok(verdict.max(Verdict::Degraded));
    }
    Ok(verdict)
}

/// Checks until the target is up, or the policy has given its answer.
async fn verify(control: TargetControl<'_>) -> CheckResult {
    use Condition::{Draining, Starting};
    let deadline = tokio::time::Instant::now() + control.thresholds().await.restart_grace_period;
    loop {
        let checked = control.check_now().await;
        let settling = checked.status.verdict == Verdict::Degraded
            && matches!(
                dry_run(control.context, control.target).await.probe.seen().condition,
                Starting | Draining
            );
        if !settling || tokio::time::Instant::now() >= deadline {
            if let Err(error) = control.files().stop_expecting_starts() {
                warn(format_args!("prober: {error:#}"));
            }
            return checked;
        }
        tokio::time::sleep(SETTLE_POLL_INTERVAL).await;
    }
}
