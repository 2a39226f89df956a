//! `prober status`: a fresh probe of each target, with no lock taken and nothing changed.

mod details;
mod json;
mod story;
mod table;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use prober_policy::{RestartCapability, Verdict};
use readiness_api::{ChannelState, FleetTarget};

use crate::control::{FleetView, is_scheduled};
use crate::engine::{Context, DryRun, Gone, dry_run, for_each_target};
use crate::notify::ChannelReport;
use crate::store::Stored;
use crate::store::log::LOG_FILE;
use crate::sys::console::print;
use crate::target::Target;

/// All that is known of one target.
struct Entry<'a> {
    target: &'a Target,
    now: DryRun,
    /// As `/fleet` would have it after this probe.
    summary: FleetTarget,
}

pub(super) async fn show(context: &Arc<Context>, as_json: bool) -> Result<Verdict> {
    let context = &context.with_members(Gone::Keep).await;
    let previewed =
        for_each_target(context, |context, target| async move { dry_run(&context, &target).await })
            .await;
    let (view, is_scheduled) = (FleetView::read(context), is_scheduled(&context.store));
    let entries = context.config.targets.iter().zip(previewed).filter_map(|(target, now)| {
        let mut now = now?;
        if !is_scheduled && now.last_run.is_some() {
            now.result.status.next =
                "is not running, so nothing is restarted or paged: `prober doctor` says why".into();
        }
        let mut stored = Stored { state: now.state.clone(), ..target.stored(&context.store) };
        stored.watched_by_version_1 = stored.watched_by_version_1.map(|_| Duration::ZERO);
        let mut summary = view.target(target, stored);
        summary.checked_at = now.last_run;
        Some(Entry { target, now, summary })
    });
    let mut entries: Vec<_> = entries.collect();
    let faults: Vec<_> = context.own_faults().into_iter().map(|fault| fault.summary).collect();
    let own_verdict = if faults.is_empty() { Verdict::Well } else { Verdict::Unknown };
    let verdict = entries.iter().map(|it| it.now.result.status.verdict).fold(own_verdict, Ord::max);
    let backlogs = context.pager.backlogs();
    let log = context.store.dir().join(LOG_FILE);

    if as_json {
        let targets: Vec<_> = entries.iter().map(json::target).collect();
        let channel_states: Vec<_> = view.channels.iter().map(json::channel).collect();
        let all = serde_json::json!({
            "version": 1, "verdict": verdict, "targets": targets, "faults": faults,
            "channels": view.channels.len(), "channel_states": channel_states, "backlogs": backlogs, "log": log,
        });
        print(format_args!("{all:#}"));
        return Ok(verdict);
    }
    if entries.iter().filter(|it| it.target.kind.is_service()).count() > 1 {
        print(table::render(&mut entries));
    } else {
        entries.iter().for_each(|entry| print(details::render(entry)));
    }
    faults.iter().for_each(|fault| print(format_args!("The prober has a fault: {fault}")));
    view.channels.iter().for_each(|channel| print(channel_line(channel)));
    backlogs.iter().for_each(print);
    if view.channels.is_empty() {
        print("No [[channel]] is set, so pages go to standard output only.");
    }
    print(format_args!("Log: {}", log.display()));
    Ok(verdict)
}

fn channel_line(ChannelReport { name, summary, .. }: &ChannelReport) -> String {
    let state = match summary.state {
        ChannelState::Ok if summary.last_sent.is_none() => "no page has been due yet",
        ChannelState::Ok => "pages are getting out",
        ChannelState::Delayed => "pages are delayed",
        _ => "pages are NOT getting out",
    };
    match summary.last_sent {
        Some(at) => format!("Channel {name}: {state}. The last one went on {}.", story::moment(at)),
        None => format!("Channel {name}: {state}."),
    }
}

impl Entry<'_> {
    fn restarts_left(&self) -> u32 {
        self.now.probe.thresholds.values.max_restarts_per_hour.saturating_sub(self.now.restarts)
    }

    fn restart_path(&self) -> Result<String, &str> {
        let probe = &self.now.probe;
        match &probe.facts.capability {
            RestartCapability::None(reason) => Err(reason),
            _ => Ok(probe.actions.principal().map(ToString::to_string).unwrap_or_default()),
        }
    }
}
