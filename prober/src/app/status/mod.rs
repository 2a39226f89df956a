//! `prober status`: a fresh probe of each target, with no lock taken and nothing changed.

mod details;
mod json;
mod story;
mod table;

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use prober_policy::{RestartCapability, Verdict};
use readiness_api::{ChannelState, FleetTarget, IncidentOutcome, TargetState};

use crate::control::FleetView;
use crate::engine::{Context, DryRun, dry_run, for_each_target};
use crate::notify::ChannelReport;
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
    let previewed =
        for_each_target(context, |context, target| async move { dry_run(&context, &target).await })
            .await;
    let view = FleetView::read(context);
    let entries = context.config.targets.iter().zip(previewed).filter_map(|(target, now)| {
        let now = now?;
        let mut summary = view.target(target, &target.saved_record(&context.store), &now.standing);
        extend_outage(&mut summary);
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

/// An incident is counted up to the last run, and this probe has found that it goes on.
fn extend_outage(target: &mut FleetTarget) {
    let is_down = matches!(target.state, TargetState::Down | TargetState::Hung);
    let open = target.incidents.first_mut().filter(|it| it.outcome == IncidentOutcome::Open);
    if let Some((open, checked_at)) = open.zip(target.checked_at).filter(|_| is_down) {
        let since = Timestamp::now().duration_since(checked_at).as_secs();
        open.down_seconds = open.down_seconds.saturating_add(since.try_into().unwrap_or(0));
    }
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
        match &probe.observation.capability {
            RestartCapability::None(reason) => Err(reason),
            _ => Ok(probe.actions.principal().map(ToString::to_string).unwrap_or_default()),
        }
    }
}
