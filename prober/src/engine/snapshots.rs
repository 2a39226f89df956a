//! Makes a target's snapshots.
//!
//! A snapshot never holds the target's lock. So however long it takes, another run can restart the target.

use std::time::Duration;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use prober_policy::format_duration;
use tracing::info;

use super::executor::log_failure;
use super::live::{LockWait, run_target};
use super::{CheckResult, Context};
use crate::backup::{Baseline, Create, Holding, Outcome, Place, Status, Summary};
use crate::supervisor::Container;
use crate::target::{Contents, Target};

const COMMAND_TIMEOUT: Duration = Duration::from_hours(6);
/// Stands for the snapshot's folder in `after_backup_command`.
const PLACEHOLDER: &str = "{snapshot}";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Occasion {
    Schedule,
    /// With `true`, the operator says that what has gone was deleted on purpose.
    Request(bool),
    Maintenance,
    Restore,
}

pub(crate) fn is_snapshot_due(context: &Context, target: &Target) -> bool {
    target.home().is_some()
        && Status::load(context.for_target(target))
            .is_due(&target.snapshots, &losses(context, target))
        && target.controls(&context.store).restore_order().is_none()
        && !target.controls(&context.store).is_maintained()
}

fn losses(context: &Context, target: &Target) -> Vec<String> {
    target.stored(&context.store).notes.losses
}

/// No file in the home has these. There are none if Docker cannot be asked.
async fn container_variables(target: &Target) -> Vec<String> {
    let Some(name) = target.kind.container() else { return Vec::new() };
    Container::inspect(name).await.map(Container::into_variables).unwrap_or_default()
}

/// What the kind says of the home, with the operator's changes.
pub(crate) async fn contents_of(target: &Target) -> Result<Contents> {
    let mut contents = target.kind.home().context("it has no home")?.contents().await?;
    contents.include.extend_from_slice(&target.snapshots.include);
    contents.exclude.extend_from_slice(&target.snapshots.exclude);
    Ok(contents)
}

/// Makes the snapshot that is due, if any is. If there is news, the target is run again, so that it is paged
/// at once, and that run's result is returned.
pub(crate) async fn keep_snapshots(context: &Context, target: &Target) -> Option<CheckResult> {
    let cx = context.for_target(target);
    if !is_snapshot_due(context, target) {
        return None;
    }
    let _lock = target.folder(&context.store).file("snapshots.lock").try_lock().ok()??;
    let losses = losses(context, target);
    let before = Some(Status::load(cx)).filter(|it| it.is_due(&target.snapshots, &losses))?;
    // If the start cannot be recorded, every run would make one.
    log_failure(target, Status::update(cx, |status| status.begin(&losses)))?;
    log_failure(
        target,
        take_snapshot(context, target, Occasion::Schedule).await.context("no snapshot was made"),
    );
    let after = Status::load(cx);
    let is_new_loss = |it: &Holding| it.loss.is_some() && losses.is_empty();
    let is_spoiled = |it: &Status| it.spoilage(&target.snapshots).is_some();
    if after.problem.is_some() == before.problem.is_some()
        && is_spoiled(&after) == is_spoiled(&before)
        && !after.holdings.iter().flatten().any(is_new_loss)
    {
        return None;
    }
    Some(run_target(context, target, LockWait::Skip).await)
}

/// Makes one now, hands it over, and records how that went. One that is scheduled is made only if something has
/// changed.
pub(crate) async fn take_snapshot(
    context: &Context,
    target: &Target,
    occasion: Occasion,
) -> Result<Outcome> {
    let (cx, settings) = (context.for_target(target), &target.snapshots);
    let (place, losses) = (Place::of(cx)?, losses(context, target));
    let made = async {
        let contents = contents_of(target).await?;
        let reason = match occasion {
            Occasion::Schedule => "scheduled",
            Occasion::Request(_) => "on request",
            Occasion::Maintenance => "before maintenance",
            Occasion::Restore => "before a restore",
        };
        let (status, known) = (Status::load(cx), target.stored(&context.store).state.baseline);
        let create = Create {
            place: place.clone(),
            kind: target.kind_name.into(),
            contents,
            variables: container_variables(target).await,
            reason: reason.into(),
            version: target.kind.home().context("it has no home")?.version(&known).await?,
            before_restore: occasion == Occasion::Restore,
            retention: settings.retention,
            is_scheduled: occasion == Occasion::Schedule,
            only_if_changed: occasion == Occasion::Schedule && !status.owes_hand_over,
            baseline: match (status.holdings, status.restored) {
                _ if occasion == Occasion::Request(true) => Baseline::None,
                (Some(holdings), _) => Baseline::Known(holdings),
                (None, restored) => restored.map_or(Baseline::Newest, Baseline::Restored),
            },
            must_exist: settings.folder.is_some() && settings.folder == status.folder,
        };
        place.prepare()?;
        place.run(create).await
    };
    let made = made.await;
    let new = made.as_ref().ok().filter(|it| it.is_new).and_then(|it| it.snapshot.as_ref());
    if let Some(new) = new {
        info!(subject = target.name, "snapshot, {}: {}", new.reason, new.path.display());
    }
    if occasion == Occasion::Restore {
        return made;
    }
    let record = |status: &mut Status| {
        status.begin(&losses);
        status.record(&place, &made);
    };
    log_failure(target, Status::update(cx, record));
    // A mirror must not be given a loss in place of what it has. One damaged file does not hold up the rest.
    if let Some(new) = new.filter(|it| it.is_sound() || it.has_good_database && !it.has_loss)
        && settings.after.is_some()
    {
        log_failure(target, Status::update(cx, |status| status.owes_hand_over = true));
        let handed = hand_over(target, &place, new).await;
        log_failure(target, Status::update(cx, |status| status.record_hand_over(&handed)));
    }
    made
}

async fn hand_over(target: &Target, place: &Place, snapshot: &Summary) -> Result<()> {
    let Some(mut argv) = target.snapshots.after.clone() else { return Ok(()) };
    let path = snapshot.path.to_string_lossy();
    if !argv.arguments.iter().any(|word| word.contains(PLACEHOLDER)) {
        argv.arguments.push(PLACEHOLDER.into());
    }
    argv.arguments.iter_mut().for_each(|word| *word = word.replace(PLACEHOLDER, &path));
    let mut launch = target.commands.launch(&argv)?;
    launch.account = place.owner.account.clone();
    launch.env.insert("PROBER_TARGET".into(), (&target.name).into());
    launch.env.insert("PROBER_SNAPSHOT".into(), (&snapshot.path).into());
    launch.output(COMMAND_TIMEOUT).await?.success().map(drop)
}

/// How long ago that was, for a person.
pub(crate) fn age_of(made: Timestamp) -> String {
    format_duration(Timestamp::now().duration_since(made).try_into().unwrap_or_default())
}
