//! The prober itself, as a target. It is always up, and its faults are its own.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::BoxFuture;
use prober_policy::{Facts, Fault, Thresholds, format_duration};
use readiness_api::{Problem, ProcessState};
use tracing::warn;

use crate::config::Config;
use crate::notify::{InboxState, Pager};
use crate::store::{LOCK_FILE, Store};
use crate::sys::{clock, successor};
use crate::target::{ProbeContext, ProbeResult, Target, TargetContext, TargetKind};
use crate::team::Member;

/// Longer than any probe or action but a stop, which is allowed for.
const STALL_MARGIN: Duration = Duration::from_mins(10);

pub(super) struct Prober {
    pub config: Arc<Config>,
    pub store: Store,
    pub pager: Arc<Pager>,
}

impl Prober {
    pub(super) fn faults(&self) -> Vec<Fault> {
        let broken = |error| Fault::new(Problem::Config, format!("its config is broken: {error}"));
        let inboxes = self.config.channels.iter().filter(|channel| channel.inbox().is_some());
        (self.config.broken.iter().map(broken))
            .chain(self.config.targets.iter().filter_map(|target| self.stalled_run(target)))
            .chain(self.missed_schedule())
            .chain(successor::obstacle().map(|cause| Fault::new(Problem::OwnProgram, cause)))
            .chain(self.pager.faults())
            .chain(inboxes.filter_map(|channel| InboxState::fault(&self.store, &channel.name)))
            .collect()
    }

    fn missed_schedule(&self) -> Option<Fault> {
        let silence = format_duration(self.store.schedule()?.silence(&clock::now())?);
        Some(Fault::new(Problem::Schedule, format!("cron has not run the prober for {silence}")))
    }

    /// A run that is suspended or stuck keeps its target from every other, and must not do so in silence.
    fn stalled_run(&self, target: &Target) -> Option<Fault> {
        let Thresholds { stop_timeout, recheck_interval, .. } = target.configured_thresholds.values;
        let limit = stop_timeout
            .saturating_mul(2)
            .saturating_add(recheck_interval)
            .saturating_add(STALL_MARGIN);
        let name = &target.name;
        target.folder(&self.store).file(LOCK_FILE).is_held_idle(limit).then(|| {
            let summary =
                format!("{name} is not being watched: an earlier run holds it, and has stalled");
            Fault::new(Problem::RunStalled, summary).about(name)
        })
    }
}

impl TargetKind for Prober {
    fn probe<'a>(&'a self, cx: ProbeContext<'a>) -> BoxFuture<'a, Result<ProbeResult>> {
        Box::pin(async move {
            let mut seen =
                Facts { faults: self.faults(), ..Facts::new(ProcessState::Alive, "running") };
            if cx.target.in_team {
                let member = Member { target: cx.target, team: &self.config.team, http: cx.http };
                member.add_own_inbox(&mut seen).await;
            }
            Ok(ProbeResult::new(seen))
        })
    }

    fn is_service(&self) -> bool {
        false
    }

    /// Sends on the team's messages that were left in the fallback folder.
    fn housekeeping<'a>(
        &'a self,
        cx: TargetContext<'a>,
        _: &'a ProbeResult,
        _: bool,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            if cx.target.in_team {
                self.config
                    .team
                    .client(cx.http)
                    .forward()
                    .await
                    .iter()
                    .for_each(|line| warn!("{line}"));
            }
            Ok(())
        })
    }
}
