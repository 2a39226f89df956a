//! What each probe says of an agent's data: what has been lost, and what is wrong with the snapshots.

use prober_policy::{Finding, FindingEffect, Observation, PendingFor, Priority};

use super::snapshots::age_of;
use crate::backup::{FindNewestGood, Holding, Place, Status, Watch};
use crate::store::{Notes, RestoreOrder};
use crate::target::{Measure, TargetContext};

const MOST_FINDINGS: usize = 8;
const OR_ACCEPT: &str = "If it was deleted on purpose, run `prober backup --accept`.";
const NO_SNAPSHOT: &str = "There is no good snapshot. Stop the gateway, and copy the database aside with its -wal file. Use SQLite's .recover only on that copy.";

pub(super) async fn annotate(cx: TargetContext<'_>, seen: &mut Observation, notes: &mut Notes) {
    let Some(home) = cx.target.kind.home() else { return };
    let status = Status::load(cx);
    let place = Place::with_status(cx, home.location().path(), &status);
    let mut lost = watch(cx, &place, &status, notes).await;
    let is_home_gone = lost.iter().any(Holding::is_home);
    // The gateway's own check has found it too, and one page is enough.
    let has_own_finding = seen.lost_data.is_some() && !is_home_gone;
    let own =
        seen.findings.iter_mut().find(|it| has_own_finding && it.key == home.database_check());
    let is_told = own.is_some();
    if is_told {
        lost.retain(|it| !it.is_core);
    }
    let advice = match &lost[..] {
        _ if is_home_gone => format!(
            "Run `prober restore --all` to bring it all back from {}. {OR_ACCEPT}",
            place.folder.display()
        ),
        [only] if only.is_core && matches!(only.measure, Measure::Conversations(_)) => {
            offer(&place, &format!("Run `prober restore --database` to bring it back. {OR_ACCEPT}"))
                .await
        }
        _ => format!(
            "Run `prober restore --all` to bring it back. That replaces nothing healthy. {OR_ACCEPT}"
        ),
    };
    if let Some(own) = own {
        own.advice =
            match lost.is_empty() {
                true => offer(
                    &place,
                    "Run `prober restore --database` to bring it back. The damaged files are kept.",
                )
                .await,
                false => advice.clone(),
            };
    }
    let findings = lost.iter().take(MOST_FINDINGS).filter_map(|it| {
        let finding =
            Finding::new(format!("snapshot {}", it.key()), &it.loss.as_ref()?.text, &advice);
        Some(
            finding
                .paged(Priority::Urgent, PendingFor::Zero)
                .with_effect(FindingEffect::Independent),
        )
    });
    seen.findings.extend(findings);
    if let Some(mut finding) =
        status.finding(&cx.target.snapshots).filter(|_| !(is_told && status.is_about_database))
    {
        if status.is_about_database {
            finding.advice = offer(&place, &finding.advice).await;
        }
        seen.findings.push(finding);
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

/// Puts before `advice` what the database can be brought back to.
async fn offer(place: &Place, advice: &str) -> String {
    let Ok(Some(newest)) = place.run(FindNewestGood(place.clone())).await else {
        return NO_SNAPSHOT.into();
    };
    let messages = newest.messages.map(|it| format!(", and has {it} messages")).unwrap_or_default();
    format!("The newest good snapshot is {} old{messages}. {advice}", age_of(newest.made))
}
