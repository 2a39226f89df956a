//! `prober restore`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use prober_policy::Verdict;
use serde_json::json;

use super::arguments::Options;
use super::check;
use crate::backup::Scope;
use crate::engine::Context;
use crate::sys::console::{print, warn};

#[derive(Debug, Args)]
pub(super) struct Restore {
    /// Files or folders to bring back, each below the home or by its whole path
    #[arg(value_name = "PATH", conflicts_with_all = ["database", "all"])]
    paths: Vec<PathBuf>,
    /// Bring back the database from a snapshot, with a stop and a start of the gateway
    #[arg(long, conflicts_with = "all")]
    database: bool,
    /// Bring back all that is missing, damaged or wiped, also into an empty home
    #[arg(long)]
    all: bool,
    /// Go back to this id from `prober backups`, or this snapshot's folder [default: each file's newest good copy]
    #[arg(long, value_name = "ID")]
    from: Option<String>,
}

impl Restore {
    pub(super) fn scope(&self) -> Option<Scope> {
        let paths = (!self.paths.is_empty()).then(|| Scope::Paths(self.paths.clone()));
        self.database.then_some(Scope::Database).or(self.all.then_some(Scope::All)).or(paths)
    }
}

/// It exits with 1 at least if something could not be brought back.
pub(super) async fn run(context: &Context, wanted: &Restore, options: &Options) -> Result<Verdict> {
    let (control, from) = (super::only(context)?, wanted.from.as_deref());
    let Some(scope) = wanted.scope() else {
        return super::answer(control.restore_config(from).await);
    };
    let mut tell = |text: String| if options.json { warn(text) } else { print(text) };
    let restored = match options.dry_run {
        true => control.plan_restore(scope, from).await,
        false => control.restore_snapshot(scope, from, &mut tell).await,
    };
    // It may have been stopped for nothing.
    if restored.is_err() && !options.dry_run && control.files().restore_order().is_some() {
        context.pager.delivering(control.check_now()).await;
    }
    let restored = restored?;
    let least = if restored.is_whole { Verdict::Well } else { Verdict::Degraded };
    if options.dry_run {
        let all = json!({"version": 1, "dry_run": true, "whole": restored.is_whole, "steps": restored.text.lines().map(str::trim).collect::<Vec<_>>()});
        print(if options.json { format!("{all:#}") } else { restored.text });
        return Ok(least);
    }
    tell(restored.text);
    Ok(check::after(context, options, async |_| Ok(None)).await?.max(least))
}
