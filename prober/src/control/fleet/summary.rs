//! Keeps `fleet.json`, the summary that the sidecar serves, up to date with the rest of the state folder.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use readiness_api::internal::FLEET_FILE;
use readiness_api::{Fleet, FleetTarget, ProberState};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use super::{FleetView, problems_of};
use crate::engine::Context;
use crate::store::{Format, Store};
use crate::target::Target;

const RUNS_KEPT: usize = 10;
/// Runs by hand on one day and the next must not pass for a schedule.
const LONGEST_INTERVAL: Duration = Duration::from_hours(1);
/// The summary lags a change by this, and by a little for each target, so that keeping it costs a fixed share of
/// the time however many there are.
const LAG: Duration = Duration::from_millis(500);
const LAG_PER_TARGET: Duration = Duration::from_millis(5);
const LOCK_TIMEOUT: Duration = Duration::from_millis(500);
const MISSED_RUNS: u32 = 3;
const LEAST_SILENCE: Duration = Duration::from_secs(15);

/// What the process that writes the summary is doing.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Activity {
    /// A run, as from cron, that began then.
    Check(Timestamp),
    Daemon,
    /// An operator's command, which does not show that the prober is still scheduled.
    Command,
}

#[derive(Serialize, Deserialize)]
struct Summary {
    #[serde(flatten)]
    fleet: Fleet,
    memory: Memory,
}

/// What the next summary takes over from this one.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Memory {
    last_run: Option<Timestamp>,
    interval_seconds: Option<u64>,
    /// When the last few runs from cron began, oldest first.
    runs: Vec<Timestamp>,
    /// By their keys, the targets that only a flag names, which other runs know nothing of.
    unlisted: BTreeMap<String, FleetTarget>,
}

#[derive(Serialize, Deserialize)]
struct Earlier {
    memory: Memory,
}

impl Format for Summary {
    const IS_LARGE: bool = true;
}

impl Format for Earlier {}

/// Does `work`, and writes the summary after each change that it makes to the state folder, and at its end.
pub(crate) async fn keeping_summary<T>(
    context: &Context,
    activity: Activity,
    work: impl Future<Output = T>,
) -> T {
    let follow = async {
        let mut changes = context.store.changes();
        loop {
            let _ = timeout(shortest_interval(context), changes.changed()).await;
            sleep(lag(context)).await;
            write(context, activity);
            changes.mark_unchanged();
        }
    };
    let result = tokio::select! {
        biased;
        never = follow => never,
        result = work => result,
    };
    write(context, activity);
    result
}

/// With none, the sidecar no longer says that the prober is overdue.
pub(crate) fn remove_summary(store: &Store) -> std::io::Result<()> {
    store.file(FLEET_FILE).remove()
}

/// Whether cron or the daemon has run the prober lately, and it has not been uninstalled since.
pub(crate) fn is_scheduled(store: &Store) -> bool {
    let memory = store.file(FLEET_FILE).load::<Earlier>().ok().flatten().map(|it| it.memory);
    memory.and_then(|it| it.last_run.zip(it.interval_seconds)).is_some_and(|(last, interval)| {
        let silence = Duration::from_secs(interval).saturating_mul(MISSED_RUNS).max(LEAST_SILENCE);
        Timestamp::now().duration_since(last).unsigned_abs() <= silence
    })
}

fn lag(context: &Context) -> Duration {
    LAG + LAG_PER_TARGET.saturating_mul(context.config.listed.len().try_into().unwrap_or(u32::MAX))
}

fn shortest_interval(context: &Context) -> Duration {
    let each =
        context.config.targets.iter().map(|it| it.configured_thresholds.values.check_interval);
    each.min().unwrap_or(LONGEST_INTERVAL)
}

/// A failure is let pass: the state's own saves report a folder that cannot be written, and the sidecar reports a
/// summary that has stopped.
fn write(context: &Context, activity: Activity) {
    let file = context.store.file(FLEET_FILE);
    // Without the lock, the slower of two runs could put back what the other had outdated.
    let _lock = context.store.file("fleet.lock").lock(LOCK_TIMEOUT);
    let mut memory = file.load::<Earlier>().ok().flatten().map(|it| it.memory).unwrap_or_default();
    let (now, configured) = (Timestamp::now(), shortest_interval(context));
    let interval = match activity {
        Activity::Check(began) => Some(learn_interval(&mut memory.runs, began, configured)),
        Activity::Daemon => Some(configured.max(lag(context))),
        Activity::Command if memory.last_run.is_none() => return,
        Activity::Command => None,
    };
    if let Some(interval) = interval {
        (memory.last_run, memory.interval_seconds) = (Some(now), Some(interval.as_secs().max(1)));
    }

    let view = FleetView::read(context);
    let mut fleet = Fleet::default();
    fleet.targets = targets(context, &view, &mut memory, now);
    fleet.channels = view.channels.into_iter().map(|channel| channel.summary).collect();
    let prober = &mut fleet.prober;
    (prober.last_run, prober.interval_seconds) = (memory.last_run, memory.interval_seconds);
    let faults = context.own_faults();
    (prober.state, prober.faults) = (ProberState::Running, faults.len() as u64);
    prober.problems = problems_of(faults.iter().map(|it| &it.id));
    let _ = file.save(&Summary { fleet, memory }, false);
}

/// Those of the config, and then the unlisted ones that have been checked lately.
fn targets(
    context: &Context,
    view: &FleetView,
    memory: &mut Memory,
    now: Timestamp,
) -> Vec<FleetTarget> {
    let (config, unlisted) = (&context.config, &mut memory.unlisted);
    let read = |target: &Target| view.target(target, target.stored(&context.store));
    unlisted.extend(config.unlisted_target().map(|target| (target.key(), read(target))));
    let silence =
        Duration::from_secs(memory.interval_seconds.unwrap_or(0)).saturating_mul(MISSED_RUNS);
    unlisted.retain(|key, it| {
        it.checked_at.is_some_and(|at| now.duration_since(at).unsigned_abs() <= silence)
            && config.listed.iter().all(|listed| listed.key() != *key)
    });
    let mut targets: Vec<_> = config.listed.iter().map(|target| read(target)).collect();
    // With `--home` and no config, the default home is listed though nobody watches it.
    targets.retain(|target| target.checked_at.is_some() || unlisted.is_empty());
    // Each unlisted one is named after its kind, and a name must stand for one target in the metrics.
    let is_alone = targets.len() + unlisted.len() == 1;
    targets.extend(unlisted.iter().map(|(key, target)| {
        let mut target = target.clone();
        if !is_alone {
            target.name.clone_from(key);
        }
        target
    }));
    targets
}

/// Cron's schedule is not known, so it is taken from the gaps between runs. The second longest is neither an
/// outage nor one of the short gaps around a run by hand.
fn learn_interval(runs: &mut Vec<Timestamp>, began: Timestamp, configured: Duration) -> Duration {
    let gap = |from: Timestamp, to: Timestamp| to.duration_since(from).unsigned_abs();
    if runs.last().is_none_or(|last| gap(*last, began) > configured / 2) {
        runs.push(began);
        runs.drain(..runs.len().saturating_sub(RUNS_KEPT));
    }
    let mut gaps: Vec<_> = runs.windows(2).map(|pair| gap(pair[0], pair[1])).collect();
    gaps.sort();
    let usual = gaps.get(gaps.len().saturating_sub(2)).copied().unwrap_or_default();
    usual.min(LONGEST_INTERVAL).max(configured)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_follows_the_schedule_and_not_an_outage_or_a_run_by_hand() {
        for (starts, expected) in [
            (&[0][..], 60),
            (&[0, 60, 120], 60),
            (&[0, 300], 300),
            (&[0, 1, 2, 300, 301, 302, 600], 300),
            (&[0, 300, 400, 600, 900], 300),
            (&[0, 60, 9000, 9060], 60),
            (&[0, 86_400, 172_800], 3600),
            (&[9000, 0, 60, 120], 60),
        ] {
            let (mut runs, minute) = (Vec::new(), Duration::from_mins(1));
            let each = starts.iter().map(|second| Timestamp::from_second(*second).unwrap());
            let learnt = each.map(|began| learn_interval(&mut runs, began, minute)).last();
            assert_eq!(learnt, Some(Duration::from_secs(expected)), "{starts:?}");
        }
    }
}
