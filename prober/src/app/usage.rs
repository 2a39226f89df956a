//! `prober usage` and `prober brake`.

use anyhow::Result;
use prober_policy::Verdict;
use serde_json::json;

use super::backups::with_homes;
use crate::engine::Context;
use crate::sys::console::{print, warn};

pub(super) async fn show(context: &Context, days: u8, json: bool) -> Result<Verdict> {
    let (mut all, mut verdict) = (Vec::new(), Verdict::Well);
    for control in with_homes(context)? {
        match control.spending(days).await {
            Ok(spending) => all.push(spending),
            Err(error) => {
                warn(format_args!("{}: {error:#}", control.target.name));
                verdict = Verdict::Unknown;
            }
        }
    }
    if json {
        let targets: Vec<_> = all.iter().map(|it| it.json()).collect();
        print(format_args!("{:#}", json!({"version": 1, "targets": targets})));
    } else {
        print(all.iter().map(|it| it.tables()).collect::<Vec<_>>().join("\n\n"));
    }
    Ok(verdict)
}

/// Exits as `prober stop` does when the gateway goes on.
pub(super) async fn brake(context: &Context) -> Result<Verdict> {
    let done = super::only(context)?.brake().await;
    let verdict = if done.is_ok() { Verdict::Well } else { Verdict::Down };
    print(done.unwrap_or_else(|error| format!("{error:#}")));
    Ok(verdict)
}
