//! `prober maintain -- COMMAND`.

use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use clap::Args;
use prober_policy::{Condition, Request, Verdict, format_duration};
use readiness_probes::duration;
use readiness_probes::process::identify;
use tracing::info;

use super::arguments::Options;
use crate::control::TargetControl;
use crate::engine::{
    CheckResult, Context, Occasion, Upgrading, dry_run, for_each_target, take_snapshot,
};
use crate::gateway::command::starts_gateway;
use crate::store::Maintenance;
use crate::sys::command::failure;
use crate::sys::console::{one_line, print, warn};
use crate::target::Target;

const SETTLE_POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, Args)]
pub(super) struct Maintain {
    /// Checks resume after this long, even if the command is still running
    #[arg(long, value_parser = duration::parse, default_value = "1h")]
    limit: Duration,
    /// Go on even without a good snapshot
    #[arg(long)]
    force: bool,
    /// After a failure, do not run the `rollback_command`
    #[arg(long)]
    no_rollback: bool,
    /// The command and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// The command keeps the operator's terminal and environment. If anything fails, the verdict is at least 1.
pub(super) async fn run(
    context: &Arc<Context>,
    wanted: &Maintain,
    options: &Options,
) -> Result<Verdict> {
    let Maintain { limit, command: argv, .. } = wanted;
    let (program, arguments) = argv.split_first().context("no command was given")?;
    let name = one_line(&program.to_string_lossy(), 60);
    let holder = Some(identify(std::process::id()).context("cannot identify this process")?);
    if starts_gateway(&argv.iter().map(|word| word.to_string_lossy()).collect::<Vec<_>>()) {
        warn(
            "prober: with no service manager this command becomes the gateway, and never returns. Leave the start to the prober.",
        );
    }
    let tell = |text: String| match (options.json, options.quiet) {
        (true, _) => warn(text),
        (false, false) => print(text),
        (false, true) => {}
    };
    let (with_home, others): (Vec<_>, Vec<_>) =
        context.config.targets.iter().partition(|it| it.home().is_some());
    let mut gateways = Vec::new();
    for target in &with_home {
        let prepared = Upgrading::prepare(context, target, &name, *limit);
        let mut gateway = context.pager.delivering(Box::pin(prepared)).await?;
        let upgrade = gateway.upgrade();
        upgrade.snapshot = snapshot(context, target, wanted.force).await?;
        upgrade.snapshot.iter().for_each(|id| tell(format!("{}: snapshot {id}", target.name)));
        upgrade.may_roll_back = target.rollback_command.is_some() && !wanted.no_rollback;
        upgrade.is_meant = with_home.len() == 1;
        gateways.push(gateway);
    }
    let mut held = Vec::new();
    for target in others {
        // What was stopped on purpose beforehand is not the command's to bring back.
        let before = dry_run(context, target).await;
        if before.probe.seen().condition != Condition::Stopped
            || before.result.status.verdict != Verdict::Well
        {
            let files = target.controls(&context.store);
            files.begin_maintenance(Maintenance { holder, program: name.clone() }, *limit)?;
            held.push(files);
        }
    }
    gateways.iter_mut().try_for_each(Upgrading::begin)?;
    for target in &context.config.targets {
        let limit = format_duration(*limit);
        info!(subject = target.name, "operator: maintenance by {name}, for up to {limit}");
    }

    let status = async {
        let mut child = tokio::process::Command::new(program).args(arguments).spawn()?;
        let process = child.id().and_then(identify);
        gateways.iter_mut().for_each(|it| it.note_command(process));
        // Ctrl-C reaches the command too, whose failure must then be seen through.
        tokio::select! {
            status = child.wait() => status,
            _ = tokio::signal::ctrl_c() => child.wait().await,
        }
    };
    let status = status.await;
    for files in &held {
        files.request(Request::Verify)?;
        files.end_maintenance()?;
    }
    let ending = match status {
        Ok(status) if status.success() => Ok(None),
        Ok(status) => Err(format!("{name} failed: {}", failure(status.code(), ""))),
        Err(cause) => {
            gateways.into_iter().try_for_each(Upgrading::cancel)?;
            held.iter().try_for_each(|it| it.stop_expecting_starts())?;
            return Err(cause).with_context(|| format!("cannot run {name}"));
        }
    };
    ending.as_ref().err().inspect(|failure| warn(format_args!("prober: {failure}")));

    let mut has_failed = ending.is_err();
    // One at a time, since two gateways may share an installation.
    let upgraded = async {
        let mut checked = Vec::new();
        for gateway in gateways {
            let name = &gateway.target().name;
            let (upgrade, result) = Box::pin(gateway.carry_on(ending.clone())).await?;
            let is_news = |line: &&String| {
                options.json || !result.notifications.iter().any(|it| it.details.contains(line))
            };
            upgrade
                .account()
                .iter()
                .filter(is_news)
                .for_each(|line| tell(format!("{name}: {line}")));
            has_failed |= upgrade.has_failed();
            checked.push(result);
        }
        anyhow::Ok(checked)
    };
    let verified = for_each_target(context, |context, target| async move {
        if target.home().is_some() {
            return None;
        }
        Some(verify(TargetControl { context: &context, target: &target }).await)
    });
    let (upgraded, verified) =
        context.pager.delivering(async { tokio::join!(upgraded, verified) }).await;
    let mut checked: Vec<_> =
        upgraded?.into_iter().chain(verified.into_iter().flatten().flatten()).collect();
    for each in checked.iter().filter(|it| it.status.verdict == Verdict::Well && !options.json) {
        tell(format!("{} is {}", each.name, each.status.sees));
    }
    if has_failed && options.json {
        checked
            .iter_mut()
            .for_each(|it| it.status.verdict = it.status.verdict.max(Verdict::Degraded));
    }
    let least = if has_failed { Verdict::Degraded } else { Verdict::Well };
    Ok(super::check::report(&checked, options).max(least))
}

/// The id of a new snapshot. A home with no data needs none.
async fn snapshot(context: &Context, target: &Target, force: bool) -> Result<Option<String>> {
    if force && !target.snapshots.is_automatic() {
        return Ok(None);
    }
    let (id, fault) = match take_snapshot(context, target, Occasion::Maintenance).await {
        Ok(made) => match made.snapshot {
            Some(it) if !it.good => {
                let faults = [it.faults, it.skipped].concat().join("; ");
                (Some(it.id), format!("the snapshot is not good: {faults}"))
            }
            made => return Ok(made.map(|it| it.id)),
        },
        Err(cause) => (None, format!("no snapshot was made: {cause:#}")),
    };
    let name = &target.name;
    ensure!(
        force,
        "{name}: {fault}. The command was not run. To run it with no way back, add --force"
    );
    warn(format_args!("prober: {name}: {fault}"));
    Ok(id)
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
