//! `prober backup` and `prober backups`.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use prober_policy::Verdict;
use serde_json::json;

use crate::backup::{Differences, LeftOut, Listed, Place};
use crate::control::TargetControl;
use crate::engine::{Context, age_of};
use crate::settings::Size;
use crate::sys::console::{print, warn};

#[derive(Debug, Args)]
pub(super) struct Backups {
    #[command(subcommand)]
    command: Option<BackupsCommand>,
    /// Test each snapshot again
    #[arg(long)]
    verify: bool,
    /// List what a snapshot leaves out, and why
    #[arg(long, conflicts_with = "verify")]
    left_out: bool,
}

#[derive(Debug, Subcommand)]
enum BackupsCommand {
    /// Compare a snapshot with another, or with the home; show what was added, changed and removed
    Diff {
        /// The snapshot to compare from [default: the newest]
        #[arg(value_name = "ID")]
        old: Option<String>,
        /// The snapshot to compare with [default: the home as it is now]
        #[arg(value_name = "ID")]
        new: Option<String>,
    },
}

pub(super) async fn show(context: &Context, wanted: &Backups, as_json: bool) -> Result<Verdict> {
    match &wanted.command {
        Some(BackupsCommand::Diff { old, new }) => {
            let control = super::only(context)?;
            let found = control.differences(old.as_deref(), new.as_deref()).await?;
            if as_json {
                let mut whole = json!(found);
                whole["version"] = 1.into();
                print(format_args!("{whole:#}"));
            } else {
                print_differences(&control.target.name, &found);
            }
            Ok(Verdict::Well)
        }
        None if wanted.left_out => left_out(context, as_json).await,
        None => list(context, wanted.verify, as_json).await,
    }
}

pub(super) fn with_homes(context: &Context) -> Result<Vec<TargetControl<'_>>> {
    let targets = context.config.targets.iter().filter(|target| target.home().is_some());
    let controls: Vec<_> = targets.map(|target| TargetControl { context, target }).collect();
    ensure!(!controls.is_empty(), "no target has a gateway's home on this machine");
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
            Ok((answer, problems)) => {
                print(answer);
                for problem in problems {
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

/// With `verify`, it exits 1 if any snapshot is damaged, or has a loss.
async fn list(context: &Context, verify: bool, as_json: bool) -> Result<Verdict> {
    let (mut verdict, mut targets) = (Verdict::Well, Vec::new());
    for control in with_homes(context)? {
        let all = async {
            let listed = control.snapshots(verify).await?;
            anyhow::Ok((listed, control.settings_backups().await?, control.set_aside().await?))
        };
        let (listed, settings, set_aside) = match all.await {
            Ok(all) => all,
            Err(error) => {
                verdict = failed(&control, &error);
                continue;
            }
        };
        if verify
            && (listed.snapshots.iter().any(|it| !it.is_sound()) || !listed.unreadable.is_empty())
        {
            verdict = verdict.max(Verdict::Degraded);
        }
        let (name, folder) =
            (&control.target.name, Place::of(context.for_target(control.target))?.folder);
        if as_json {
            let unreadable: Vec<_> =
                listed.unreadable.iter().map(|(id, why)| json!({"id": id, "fault": why})).collect();
            let settings: Vec<_> =
                settings.iter().map(|(id, made)| json!({"id": id, "made": made})).collect();
            let set_aside: Vec<_> = set_aside
                .0
                .iter()
                .map(|(path, bytes)| json!({"path": path.to_string_lossy(), "bytes": bytes}))
                .collect();
            targets.push(json!({"name": name, "folder": folder.to_string_lossy(), "stored_bytes": listed.stored_bytes,
                "snapshots": listed.snapshots, "unreadable": unreadable, "settings_backups": settings, "set_aside": set_aside}));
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
        if !set_aside.0.is_empty() {
            print(format_args!("{name}: {set_aside}"));
        }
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
    let row = |[id, age, size, chats, messages, files, version, reason, state]: [&str; 9]| {
        print(format_args!(
            "  {id:<15}  {age:>12}  {size:>8}  {chats:>13}  {messages:>8}  {files:>5}  {version:<9}  {reason:<18}  {state}"
        ));
    };
    if !listed.snapshots.is_empty() {
        row([
            "id",
            "age",
            "size",
            "conversations",
            "messages",
            "files",
            "version",
            "made",
            "state",
        ]);
    }
    for it in &listed.snapshots {
        let [chats, messages] =
            [it.conversations, it.messages].map(|it| it.map_or("-".into(), |it| it.to_string()));
        let state = match it.is_sound() {
            true if it.good => good.into(),
            true => format!("incomplete: {}", it.skipped.join("; ")),
            false => format!("NOT GOOD: {}", it.faults.join("; ")),
        };
        let size = Size(it.stored_bytes as f64).to_string();
        row([
            &it.id,
            &age_of(it.made),
            &size,
            &chats,
            &messages,
            &it.files.to_string(),
            it.gateway_version.as_deref().unwrap_or("-"),
            &it.reason,
            &state,
        ]);
    }
    listed.unreadable.iter().for_each(|(id, why)| print(format_args!("  {id:<15}  is {why}")));
}

/// Says for each home what a snapshot would leave out.
async fn left_out(context: &Context, as_json: bool) -> Result<Verdict> {
    let mut targets = Vec::new();
    for control in with_homes(context)? {
        let (name, LeftOut { named, more }) = (&control.target.name, control.left_out().await?);
        if as_json {
            let named: Vec<_> =
                named.iter().map(|(path, why)| json!({"path": path, "why": why})).collect();
            targets.push(json!({"name": name, "left_out": named, "more": more}));
            continue;
        }
        print(format_args!(
            "{name}: a snapshot leaves out {} file(s) and folder(s)",
            named.len() + more
        ));
        named.iter().for_each(|(path, why)| print(format_args!("  {path:<40}  {why}")));
        print_more(more);
    }
    if as_json {
        print(format_args!("{:#}", json!({"version": 1, "targets": targets})));
    }
    Ok(Verdict::Well)
}

fn print_differences(name: &str, found: &Differences) {
    let Differences { from, to, added, changed, removed } = found;
    let (to, counts) =
        (to.as_deref().unwrap_or("now"), [added, changed, removed].map(|it| it.count));
    print(format_args!(
        "{name}: from {from} to {to}: {} added, {} changed, {} removed",
        counts[0], counts[1], counts[2]
    ));
    for (what, changes) in [("added", added), ("changed", changed), ("removed", removed)] {
        changes.paths.iter().for_each(|path| print(format_args!("  {what:<7}  {path}")));
        print_more(changes.count - changes.paths.len());
    }
}

fn print_more(more: usize) {
    if more > 0 {
        print(format_args!("  and {more} more"));
    }
}
