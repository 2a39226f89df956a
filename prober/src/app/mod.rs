//! From the command line to a run, and from its result to what is printed and the exit code.

mod all_targets;
mod arguments;
mod backups;
mod canary;
mod check;
mod daemon;
mod lookout;
mod maintain;
mod notify_test;
mod options;
#[cfg(test)]
mod reference;
mod restore;
mod setup;
mod status;
mod team;
mod usage;

use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use clap::{CommandFactory, Parser};
use prober_policy::Verdict;
use tracing::warn;

use self::arguments::{Arguments, Command, Options};
use self::setup::{doctor, init};
use crate::backup::BackupJob;
use crate::control::{Activity, TargetControl, keeping_summary};
use crate::engine::{Context, Gone};
use crate::kinds::KindJob;
use crate::store::Hold;
use crate::sys::processes::EndProcesses;
use crate::sys::{console, owner};

owner::jobs!(AnyJob: EndProcesses, BackupJob, KindJob);

impl owner::Listed for AnyJob {
    fn into_request(self) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(&self)
    }
}

pub(crate) fn main() -> ExitCode {
    let verdict = match Arguments::try_parse() {
        Ok(arguments) => run_to_end(arguments).unwrap_or_else(|error| {
            console::warn(format_args!("prober: {error:#}"));
            Verdict::Unknown
        }),
        Err(usage) => {
            let _ = usage.print();
            if usage.use_stderr() { Verdict::Unknown } else { Verdict::Well }
        }
    };
    verdict.exit_code().into()
}

fn run_to_end(Arguments { command, options }: Arguments) -> Result<Verdict> {
    let command = command.unwrap_or(Command::Check);
    if let Command::Internal(arguments) = &command {
        arguments.enter()?;
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let verdict = runtime.block_on(dispatch(command, &options));
    // A thread that is stuck on a disk must not keep the process.
    runtime.shutdown_background();
    verdict
}

async fn dispatch(command: Command, options: &Options) -> Result<Verdict> {
    let is_of_snapshot = matches!(&command, Command::Restore(it) if it.scope().is_some());
    ensure!(
        !options.dry_run || is_of_snapshot || matches!(command, Command::Check | Command::Status),
        "--dry-run is only for `prober check`, and for `prober restore` with a path, --database or --all"
    );
    options.start_log(&command);
    let load = || options.context(&command);
    match command {
        Command::Daemon { trial: true, .. } => {
            return daemon::trial(&*load()?).await.map(|()| Verdict::Well);
        }
        Command::Check | Command::Daemon { unless_running: true, .. } if !options.dry_run => {
            lookout::note_run(&options.paths()?, &options.store()).await
        }
        // Something other than cron keeps the prober running now.
        Command::Daemon { .. } if !std::io::stderr().is_terminal() => {
            lookout::dismiss(&options.store()).await.unwrap_or_else(|error| warn!("{error:#}"))
        }
        _ => {}
    }
    match &command {
        Command::Check => check::run(&load()?, options).await,
        Command::Lookout => lookout::look(&options.store(), load).await,
        Command::Daemon { unless_running, .. } => {
            let post = unless_running.then(|| options.paths()).transpose()?.map(|it| it.post());
            if let Some(post) = &post {
                match post.claim().await {
                    daemon::Claim::Won => {}
                    daemon::Claim::Taken => return Ok(Verdict::Well),
                    daemon::Claim::Unrecorded => return check::run(&load()?, options).await,
                }
            }
            daemon::run(&options.config_file().path, post, load).await.map(|()| Verdict::Well)
        }
        Command::Init(init_options) => {
            let (paths, file) = (options.paths()?, options.config_file());
            match init::run(&paths, &file, options.home.as_deref(), init_options).await? {
                Some(done) => done.prove(&load()?, &paths, options.selection_flags()).await,
                None => Ok(Verdict::Well),
            }
        }
        Command::Doctor { here: true } => {
            Ok(doctor::here(&options.paths()?, &*load()?.with_members(Gone::Keep).await).await)
        }
        Command::Doctor { here: false } => {
            let file = options.config_file();
            doctor::as_cron_would(
                &options.paths()?,
                file.named || file.path.exists(),
                options.selection_flags(),
            )
            .await
        }
        Command::Generate { document } => answer(Ok(document.of("prober", &Arguments::command())?)),
        Command::Internal(_) => owner::serve::<AnyJob>().await.map(|()| Verdict::Well),
        _ if options.is_read_only(&command) => on_targets(&load()?, &command, options).await,
        _ => {
            let context = load()?;
            keeping_summary(
                &context,
                Activity::Command,
                Box::pin(on_targets(&context, &command, options)),
            )
            .await
        }
    }
}

/// An operator's commands, which load the config once and then work on its targets.
async fn on_targets(
    context: &Arc<Context>,
    command: &Command,
    options: &Options,
) -> Result<Verdict> {
    match command {
        Command::Status => status::show(context, options.json).await,
        Command::Restart { force } => {
            check::after(context, options, async |it| it.request_restart(*force).await).await
        }
        Command::Start { force } => {
            check::after(context, options, async |it| it.request_start(*force).await).await
        }
        Command::Stop => check::after(context, options, async |it| it.stop().await).await,
        Command::Maintain(wanted) => maintain::run(context, wanted, options).await,
        Command::Accept { words } => {
            let words: Vec<_> = words.iter().map(String::as_str).collect();
            answer(context.pager.delivering(only(context)?.accept(&words)).await)
        }
        Command::Pause { duration } => {
            for_all(context, options, |control| control.hold(Hold::Pause, *duration))
        }
        Command::Mute { duration } => {
            for_all(context, options, |control| control.hold(Hold::Mute, *duration))
        }
        Command::Ack { words } => {
            let words: Vec<_> = words.iter().map(String::as_str).collect();
            team::follow_up(context, context.acknowledge(&words)?, options).await
        }
        Command::Resume => for_all(context, options, |control| control.resume()),
        Command::Reset => for_all(context, options, |control| control.reset()),
        Command::Restore(wanted) => restore::run(context, wanted, options).await,
        Command::SignalRestart { reason } => answer(only(context)?.signal_restart(reason).await),
        Command::ClearRestart => answer(only(context)?.clear_restart().await),
        Command::Logs { lines } => {
            answer(only(context)?.logs(*lines).await.map(|text| printable(&text)))
        }
        Command::Incidents(wanted) => team::incidents(context, wanted, options),
        Command::Approve { id } => team::decide(context, id, true, options).await,
        Command::Reject { id } => team::decide(context, id, false, options).await,
        Command::Handoff { command } => team::handoff(context, command, options).await,
        Command::Blockers { command } => team::blockers(context, command.as_ref(), options).await,
        Command::Usage { days } => usage::show(context, *days, options.json).await,
        Command::Brake => usage::brake(context).await,
        Command::Canary => canary::run(context, options.json).await,
        Command::Backup { accept } => backups::make(context, *accept).await,
        Command::Backups(wanted) => backups::show(context, wanted, options.json).await,
        Command::NotifyTest => notify_test::run(context, options.json).await,
        Command::Check
        | Command::Lookout
        | Command::Daemon { .. }
        | Command::Init(_)
        | Command::Doctor { .. }
        | Command::Generate { .. }
        | Command::Internal(_) => {
            bail!("a bug in the prober: this command loads its own config")
        }
    }
}

fn answer(text: Result<String>) -> Result<Verdict> {
    console::print(text?);
    Ok(Verdict::Well)
}

fn printable(log: &str) -> String {
    let lines: Vec<_> = log.lines().map(|line| console::one_line(line, 2000)).collect();
    if lines.is_empty() { "The log is empty.".into() } else { lines.join("\n") }
}

fn only(context: &Context) -> Result<TargetControl<'_>> {
    Ok(TargetControl { context, target: context.config.only_target()? })
}

/// With no target chosen, it holds for the prober's reports of its own faults too.
fn for_all(
    context: &Context,
    options: &Options,
    control: impl Fn(TargetControl<'_>) -> Result<String>,
) -> Result<Verdict> {
    for target in &context.config.targets {
        console::print(control(TargetControl { context, target })?);
    }
    if options.target.is_none() && options.home.is_none() {
        control(TargetControl { context, target: &context.own })?;
    }
    Ok(Verdict::Well)
}
