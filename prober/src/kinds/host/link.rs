//! A check's `blocks` and `restart`, which link it to other targets.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use futures_util::future::BoxFuture;
use prober_policy::Fault;
use readiness_api::meaning::{Effect, Wait};

use super::settings::{HostCheck, Test};
use crate::target::{LinkedCheck, Target, TargetContext};

struct Link {
    check: Arc<HostCheck>,
    /// Else the check calls for a restart.
    blocks: bool,
}

/// Gives the check to each target that it names.
pub(super) fn to_targets(check: &Arc<HostCheck>, targets: &mut [Target]) -> Result<()> {
    let blocked = check.blocks.iter().map(|name| ("blocks", name.as_str()));
    let mut linked = BTreeSet::new();
    for (setting, name) in blocked.chain(check.restarts().map(|name| ("restart", name))) {
        let target = targets.iter_mut().find(|target| target.name.eq_ignore_ascii_case(name));
        let target = target.with_context(|| format!("`{setting}` names no [[target]]"))?;
        ensure!(linked.insert(target.name.clone()), "it names {} twice", target.name);
        let blocks = setting == "blocks";
        ensure!(
            blocks || target.kind.needs_no_command() || target.commands.has_any(),
            "`restart` names {}, which has no `restart_command` or `start_command`",
            target.name
        );
        target.linked_checks.push(Arc::new(Link { check: check.clone(), blocks }));
    }
    Ok(())
}

impl LinkedCheck for Link {
    fn fault<'a>(&'a self, cx: TargetContext<'a>) -> BoxFuture<'a, Option<Fault>> {
        Box::pin(async move {
            let fault = self.check.fault(&self.check.run(cx.http).await.ok()??);
            Some(match self.blocks {
                true => Fault { effect: Effect::BlocksRestart, wait: Wait::Long, ..fault },
                // The host's own run pages it.
                false => Fault { effect: Effect::Pages, wait: Wait::Never, ..fault },
            })
        })
    }

    fn is_about_disk(&self) -> bool {
        matches!(self.check.test, Test::Disk { .. })
    }
}
