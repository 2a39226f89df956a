//! `prober backup`, `prober backups` and `prober restore`.

use anyhow::{Result, ensure};
use clap::Args;
use prober_policy::Verdict;
use serde_json::json;

use super::arguments::Options;
use super::check;
use crate::backup::{Listed, Place, Scope};
use crate::control::TargetControl;
use crate::engine::{Context, age_of};
use crate::settings::Size;
use crate::sys::console::{print, warn};

#[derive(Debug, Args)]
pub(super) struct Restore {
    /// Bring back the database from a snapshot, with a stop and a start of the gateway
    #[arg(long, conflicts_with = "all")]
    database: bool,
    /// The same for everything in the snapshot, also into an empty home
    #[arg(long)]
    all: bool,
    /// An id from `prober backups`, or a snapshot's folder [default: the newest good one]
    #[arg(long, value_name = "ID")]
    from: Option<String>,
}

impl Restore {
    pub(super) fn scope(&self) -> Option<Scope> {
        self.database.then_some(Scope::Database).or(self.all.then_some(Scope::All))
    }
}

fn with_homes(context: &Context) -> Result<Vec<TargetControl<'_>>> {
    let targets = context.config.targets.iter().filter(|target| target.home().is_some());
    let controls: Vec<_> = targets.map(|target| TargetControl { context, target }).collect();
    ensure!(
        !controls.is_empty(),
        "no target has a gateway's home on this machine, so there is nothing to back up"
    );
    Ok(controls)
}

fn failed(control: &TargetControl<'_>, error: &anyhow::Error) -> Verdict {
    warn(format_args!("prober: {}: {error:#}", control.target.name));
    Verdict::Unknown
}

pub(super) async fn make(context: &Context, accepts_loss: bool) -> Result<Verdict> {
    let mut verdict = Verdict::Well;
    for control in with_homes(context)? {
        match control.backup(accepts_loss).await {
            Ok((answer, problem)) => {
                print(answer);
                if let Some(problem) = problem {
                    print(format_args!(
                        "{}: {}\n  {}",
                        control.target.name, problem.summary, problem.advice
                    ));
                    verdict = verdict.max(Verdict::Degraded);
                }
            }
            Err(error) => verdict = failed(&control, &error),
        }
    }
    Ok(verdict)
}

/// With `verify`, it exits 1 if any snapshot is not good.
pub(super) async fn list(context: &Context, verify: bool, as_json: bool) -> Result<Verdict> {
    let (mut verdict, mut targets) = (Verdict::Well, Vec::new());
    for control in with_homes(context)? {
        let both = async {
            anyhow::Ok((control.snapshots(verify).await?, control.settings_backups().await?))
        };
        let (listed, settings) = match both.await {
            Ok(both) => both,
            Err(error) => {
                verdict = failed(&control, &error);
                continue;
            }
        };
        if verify && (listed.snapshots.iter().any(|it| !it.good) || !listed.unreadable.is_empty()) {
            verdict = verdict.max(Verdict::Degraded);
        }
        let (name, folder) = (&control.target.name, Place::of(control.target)?.folder);
        if as_json {
            let unreadable: Vec<_> =
                listed.unreadable.iter().map(|(id, why)| json!({"id": id, "fault": why})).collect();
            let settings: Vec<_> =
                settings.iter().map(|(id, made)| json!({"id": id, "made": made})).collect();
            targets.push(json!({"name": name, "folder": folder.to_string_lossy(), "stored_bytes": listed.stored_bytes,
                "snapshots": listed.snapshots, "unreadable": unreadable, "settings_backups": settings}));
            continue;
        }
        let (count, size) = (listed.snapshots.len(), Size(listed.stored_bytes as f64));
        print(format_args!("{name}: {count} snapshot(s) in {}, {size} together", folder.display()));
        print_snapshots(&listed, if verify { "verified again" } else { "good" });
        if !settings.is_empty() {
            print(format_args!("{name}: {} backup(s) of the settings alone", settings.len()));
        }
        settings
            .iter()
            .for_each(|(id, made)| print(format_args!("  {id:<15}  {:>12}", age_of(*made))));
    }
    if as_json {
        print(format_args!(
            "{:#}",
            json!({"version": 1, "verdict": verdict, "exit_code": verdict.exit_code(), "targets": targets})
        ));
    }
    Ok(verdict)
}

fn print_snapshots(listed: &Listed, good: &str) {
    let row = |[id, age, size, chats, messages, files, reason, state]: [&str; 8]| {
        print(format_args!(
            "  {id:<15}  {age:>12}  {size:>8}  {chats:>13}  {messages:>8}  {files:>5}  {reason:<18}  {state}"
        ));
    };
    if !listed.snapshots.is_empty() {
        row(["id", "age", "size", "conversations", "messages", "files", "made", "state"]);
    }
    for it in &listed.snapshots {
        let [chats, messages] =
            [it.conversations, it.messages].map(|it| it.map_or("-".into(), |it| it.to_string()));
        let state =
            if it.good { good.into() } else { format!("NOT GOOD: {}", it.faults.join("; ")) };
        let size = Size(it.stored_bytes as f64).to_string();
        row([
            &it.id,
            &age_of(it.made),
            &size,
            &chats,
            &messages,
            &it.files.to_string(),
            &it.reason,
            &state,
        ]);
    }
    listed.unreadable.iter().for_each(|(id, why)| print(format_args!("  {id:<15}  is {why}")));
}

pub(super) async fn restore(
    context: &Context,
    wanted: &Restore,
    options: &Options,
) -> Result<Verdict> {
    let (control, from) = (super::only(context)?, wanted.from.as_deref());
    match wanted.scope() {
        None => super::answer(control.restore_config(from).await),
        Some(scope) if options.dry_run => super::answer(control.plan_restore(scope, from).await),
        Some(scope) => match control.restore_snapshot(scope, from).await {
            Ok(done) => {
                if options.json {
                    warn(done)
                } else {
                    print(done)
                }
                check::after(context, options, async |_| Ok(None)).await
            }
            Err(error) => {
                // It may have been stopped for nothing.
                if control.files().restore_order().is_some() {
                    context.pager.delivering(control.check_now()).await;
                }
                Err(error)
            }
        },
    }
}
