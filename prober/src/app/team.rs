//! `prober incidents`, and the commands of a team: `approve`, `reject`, `handoff` and `blockers`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Subcommand};
use prober_policy::{Blocker, Verdict};
use readiness_probes::duration;
use serde_json::json;

use super::arguments::Options;
use crate::control::{Answered, TargetControl};
use crate::engine::Context;
use crate::settings::absolute;
use crate::sys::console::{one_line, print};
use crate::team::handoff;

const BY: &str = "the operator";

#[derive(Debug, Args)]
pub(super) struct Incidents {
    /// Show this one as a timeline
    id: Option<String>,
    /// How far back to look
    #[arg(long, value_parser = duration::parse, value_name = "DURATION", default_value = "30d")]
    since: Duration,
    /// How many to list; --json lists all
    #[arg(long, short = 'n', default_value_t = 20)]
    lines: usize,
}

#[derive(Debug, Subcommand)]
pub(super) enum Handoff {
    /// Check a handoff document; exits 1 if it is not fit to send
    Validate {
        /// The document
        file: PathBuf,
    },
    /// Acknowledge a handoff: its recipient has taken on the work
    Ack {
        /// The handoff's UUID
        #[arg(value_name = "UUID")]
        id: String,
    },
}

#[derive(Debug, Subcommand)]
pub(super) enum Blockers {
    /// List them (the default)
    List,
    /// Resolve one; its reporter gets your decision word for word
    Resolve {
        /// Such as blk-20260131-001
        id: String,
        /// Your decision
        #[arg(required = true)]
        decision: Vec<String>,
    },
    /// Stop following one; nothing is sent
    Close {
        /// Such as blk-20260131-001
        id: String,
    },
}

pub(super) fn incidents(
    context: &Context,
    wanted: &Incidents,
    options: &Options,
) -> Result<Verdict> {
    let (json, text) = match &wanted.id {
        Some(id) => context.timeline(id).map(|timeline| (json!(timeline), timeline.text()))?,
        None => {
            let is_chosen = options.target.is_some() || options.home.is_some();
            let only = context.config.targets.first().filter(|_| is_chosen);
            let history = context.history(only.map(|it| &**it), wanted.since);
            (history.json(), history.text(wanted.lines))
        }
    };
    print(if options.json { format!("{json:#}") } else { text });
    Ok(Verdict::Well)
}

pub(super) async fn decide(
    context: &Context,
    id: &str,
    approved: bool,
    options: &Options,
) -> Result<Verdict> {
    follow_up(context, context.decide_replacement(id, approved, BY)?, options).await
}

/// The answer was taken, so this exits 0 however the target stands.
pub(super) async fn follow_up(
    context: &Context,
    (target, done): Answered<'_>,
    options: &Options,
) -> Result<Verdict> {
    if !options.json {
        print(done);
    }
    let checked = context.pager.delivering(TargetControl { context, target }.check_now()).await;
    super::check::report(&[checked], options);
    Ok(Verdict::Well)
}

pub(super) async fn handoff(
    context: &Context,
    command: &Handoff,
    options: &Options,
) -> Result<Verdict> {
    let path = match command {
        Handoff::Ack { id } => {
            return follow_up(context, context.acknowledge_handoff(id, BY)?, options).await;
        }
        Handoff::Validate { file } => absolute(file, &std::env::current_dir().unwrap_or_default()),
    };
    let (text, team) = (handoff::read(&path)?, &context.config.team);
    let client = team.uses_maestro.then_some(team.client(&context.http));
    let faults = handoff::validate(&text, &path, team, client).await;
    if options.json {
        let all = json!({"version": 1, "valid": faults.is_empty(), "faults": faults, "recipient_checked": client.is_some()});
        print(format_args!("{all:#}"));
    } else {
        print(if faults.is_empty() {
            "The handoff is valid."
        } else {
            "The handoff is not valid:"
        });
        faults.iter().for_each(|fault| print(format_args!("  {fault}")));
        if client.is_none() {
            print("Its recipient was not looked for, since the config names no AI Maestro.");
        }
    }
    Ok(if faults.is_empty() { Verdict::Well } else { Verdict::Degraded })
}

pub(super) async fn blockers(
    context: &Context,
    command: Option<&Blockers>,
    options: &Options,
) -> Result<Verdict> {
    let answered = match command {
        None | Some(Blockers::List) => {
            list(&context.blockers(), options.json);
            return Ok(Verdict::Well);
        }
        Some(Blockers::Resolve { id, decision }) => {
            context.settle_blocker(id, Some(&decision.join(" ")), BY)?
        }
        Some(Blockers::Close { id }) => context.settle_blocker(id, None, BY)?,
    };
    follow_up(context, answered, options).await
}

fn list(blockers: &[Blocker], as_json: bool) {
    let state = |blocker: &Blocker| match (&blocker.decision, blocker.acknowledged) {
        (_, Some(_)) => "resolved",
        (Some(_), None) => "awaiting_acknowledgement",
        (None, None) => "awaiting_decision",
    };
    if as_json {
        let each = blockers.iter().map(|it| {
            let mut fields = json!(it.report);
            (fields["id"], fields["state"]) = (json!(it.id), json!(state(it)));
            (fields["decision"], fields["resolved_at"]) =
                (json!(it.decision), json!(it.acknowledged));
            fields
        });
        return print(format_args!(
            "{:#}",
            json!({"version": 1, "blockers": each.collect::<Vec<_>>()})
        ));
    }
    if blockers.is_empty() {
        print("There are no blockers.");
    }
    for blocker @ Blocker { id, report, decision, .. } in blockers {
        print(format_args!(
            "{id}  {}  from {}",
            state(blocker).replace('_', " "),
            report.escalated_from
        ));
        print(format_args!("  {}", report.blocker_description));
        report.options.iter().for_each(|option| print(format_args!("  option: {option}")));
        if let Some(decision) = decision {
            print(format_args!("  decided by {}: {}", decision.by, one_line(&decision.text, 500)));
        }
    }
}
