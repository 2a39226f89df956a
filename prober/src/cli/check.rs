//! `prober check` and `prober restart`.

use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use super::arguments::Options;
use crate::page::render;
use crate::policy::{NoticeKind, Priority, Verdict};
use crate::run::{self, Checked, Context, Turn};
use crate::system::console::print;

pub(super) async fn run(context: &Arc<Context>, options: &Options) -> Result<Verdict> {
    let checked = if options.dry_run {
        run::rehearse_all(context).await
    } else {
        run::check_all(context, Turn::IfFree).await
    };
    Ok(report(&checked, options))
}

pub(super) async fn restart(context: &Context, force: bool, options: &Options) -> Result<Verdict> {
    let panel = super::only(context)?;
    if let Some(refusal) = panel.request_restart(force).await? {
        print(refusal);
        return Ok(Verdict::Down);
    }
    let mut checked = context.pager.delivering(panel.check_now()).await;
    // Up is not good enough here, if it is the old process that is up.
    if checked
        .notices
        .iter()
        .any(|notice| notice.priority > Priority::Low && notice.kind == NoticeKind::Event)
    {
        checked.outlook.verdict = checked.outlook.verdict.max(Verdict::Degraded);
    }
    if checked.notices.is_empty() && checked.outlook.verdict == Verdict::Well && !options.json {
        print(format_args!("{} is {}", checked.name, checked.outlook.sees));
    }
    Ok(report(&[checked], options))
}

/// Prints how the targets stand, and returns the gravest verdict.
pub(super) fn report(checked: &[Checked], options: &Options) -> Verdict {
    let verdict = checked.iter().map(|each| each.outlook.verdict).max().unwrap_or_default();
    if options.json {
        let all = json!({"version": 1, "verdict": verdict, "exit_code": verdict.exit_code(), "dry_run": options.dry_run, "targets": checked});
        print(format_args!("{all:#}"));
        return verdict;
    }
    for Checked { name, outlook, findings, actions, notices, .. } in checked {
        // A notice that was just printed has said it already.
        let is_news = outlook.verdict != Verdict::Well && notices.is_empty() && !options.quiet;
        if is_news || options.dry_run {
            let others = findings.iter().filter(|it| **it != format!("it is {}", outlook.sees));
            let findings: String = others.map(|finding| format!("; {finding}")).collect();
            print(format_args!(
                "{name} is {}{findings}. The prober {}.",
                outlook.sees, outlook.next
            ));
        }
        if is_news && !options.dry_run {
            actions.iter().for_each(|action| print(format_args!("  did: {action}")));
        }
        if options.dry_run {
            actions.iter().for_each(|action| print(format_args!("  would {action}")));
            notices.iter().for_each(|notice| {
                print(format_args!(
                    "  would page: {}",
                    render(name, notice).replace('\n', "\n    ")
                ))
            });
        }
    }
    verdict
}
