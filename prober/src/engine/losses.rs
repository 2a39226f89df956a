//! What each probe says of an agent's data: what has been lost, and what is wrong with the snapshots.

use prober_policy::{Advice, Facts, Fault};
use readiness_api::Problem;
use readiness_api::meaning::Command;

use super::snapshots::age_of;
use crate::backup::{FindNewestGood, Holding, Place, Status, Watch};
use crate::store::{Notes, RestoreOrder};
use crate::target::{Measure, TargetContext};

const MOST_FAULTS: usize = 8;
const OR_ACCEPT: &str = "If it was deleted on purpose, run `prober backup --accept`.";
const NO_SNAPSHOT: &str = "There is no good snapshot. Stop the gateway, and copy the database aside with its -wal file. Use SQLite's .recover only on that copy.";

pub(super) async fn add(cx: TargetContext<'_>, facts: &mut Facts, notes: &mut Notes) {
    let Some(home) = cx.target.home() else { return };
    let status = Status::load(cx);
    let place = Place::with_status(cx, home.path(), &status);
    let mut lost = watch(cx, &place, &status, notes).await;
    let is_home_gone = lost.iter().any(Holding::is_home);
    // The gateway's own check has found it too, and one page is enough.
    let is_told = facts.judge().lost_data.is_some() && !is_home_gone;
    if is_told {
        lost.retain(|it| !it.is_core);
    }
    let of_all = |text: &str| Advice::new(format!("{text} {OR_ACCEPT}"), &[Command::RestoreAll]);
    let advice = match &lost[..] {
        _ if is_home_gone => of_all(&format!(
            "Run `prober restore --all` to bring it all back from {}.",
            place.folder.display()
        )),
        [] if is_told => offer(&place, "The damaged files are kept.").await,
        [only] if only.is_core && matches!(only.measure, Measure::Conversations(_)) => {
            offer(&place, OR_ACCEPT).await
        }
        _ => of_all(Problem::DataLost.advice()),
    };
    facts.faults.extend(lost.iter().take(MOST_FAULTS).filter_map(|it| {
        let fault = Fault::new(Problem::DataLost, &it.loss.as_ref()?.text).about(it.key());
        Some(Fault { advice: advice.clone(), ..fault })
    }));
    facts.restore_advice = is_told.then_some(advice);
    facts.faults.extend(status.spoilage(&cx.target.snapshots));
    match status.fault(&cx.target.snapshots) {
        Some(fault) if status.is_about_database && !is_told => facts
            .faults
            .push(Fault { advice: offer(&place, "The damaged files are kept.").await, ..fault }),
        fault => facts.faults.extend(fault.filter(|_| !status.is_about_database)),
    }
}

/// While a restore moves files, and when the home cannot be looked at, the losses are those that were last seen.
async fn watch(
    cx: TargetContext<'_>,
    place: &Place,
    status: &Status,
    notes: &mut Notes,
) -> Vec<Holding> {
    let holdings = status.holdings.clone().filter(|_| cx.target.snapshots.is_automatic());
    let holdings = holdings.unwrap_or_default();
    if holdings.is_empty() {
        notes.losses.clear();
        return holdings;
    }
    let is_restoring =
        matches!(cx.target.controls(cx.store).restore_order(), Some(RestoreOrder::Exchange(_)));
    let watch = Watch { home: place.home.clone(), holdings: holdings.clone() };
    if !is_restoring && let Ok(lost) = place.run(watch).await {
        notes.losses = lost.iter().map(Holding::key).collect();
        return lost;
    }
    holdings.into_iter().filter(|it| notes.losses.contains(&it.key())).collect()
}

/// Says what the database can be brought back to, and how.
async fn offer(place: &Place, then: &str) -> Advice {
    let Ok(Some(newest)) = place.run(FindNewestGood(place.clone())).await else {
        return Advice::new(NO_SNAPSHOT, &[]);
    };
    let messages = newest.messages.map(|it| format!(", and has {it} messages")).unwrap_or_default();
    let text = format!(
        "The newest good snapshot is {} old{messages}. Run `prober restore --database` to bring it back. {then}",
        age_of(newest.made)
    );
    Advice::new(text, &[Command::RestoreDatabase])
}
