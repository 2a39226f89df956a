//! How a target's snapshots stand, as kept in the state folder. A probe reads only this.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use prober_policy::{Finding, FindingEffect, Now, PendingFor, Priority, format_duration};
use serde::{Deserialize, Serialize};

use super::Summary;
use crate::store::{Format, StoredFile};
use crate::sys::clock;
use crate::sys::redact::redact;
use crate::target::{Problem, SnapshotSettings, TargetContext};

/// One that failed, or was cut off, is tried again after this long.
const RETRY_AFTER: Duration = Duration::from_hours(1);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    /// When the last snapshot was begun.
    began: Option<Now>,
    /// That one leaves nothing to try again.
    is_settled: bool,
    /// When the newest good one was made. With none, when the first was begun.
    fresh_at: Option<Timestamp>,
    /// When the newest good one was made.
    newest_good: Option<Timestamp>,
    pub problem: Option<Problem>,
    /// The problem is damage to the conversations, or their loss.
    pub is_about_database: bool,
    /// The snapshot that a restore has put in place since the last good one was made.
    pub restored: Option<PathBuf>,
    /// Where the last good one went.
    pub folder: Option<PathBuf>,
}

impl Format for Status {}

impl Status {
    fn file(cx: TargetContext<'_>) -> StoredFile {
        cx.target.folder(cx.store).file("snapshots.json")
    }

    pub(crate) fn load(cx: TargetContext<'_>) -> Status {
        Self::file(cx).load().ok().flatten().unwrap_or_default()
    }

    pub(crate) fn update(cx: TargetContext<'_>, change: impl FnOnce(&mut Status)) -> Result<()> {
        let mut status = Self::load(cx);
        change(&mut status);
        Self::file(cx).save(&status, false).context("cannot record how its snapshots stand")?;
        Ok(())
    }

    pub(crate) fn is_due(&self, settings: &SnapshotSettings) -> bool {
        let wait = if self.is_settled { settings.every } else { settings.every.min(RETRY_AFTER) };
        settings.is_automatic()
            && self.began.as_ref().is_none_or(|began| clock::now().elapsed_since(began) >= wait)
    }

    pub(crate) fn begin(&mut self) {
        let now = clock::now();
        self.fresh_at.get_or_insert(now.wall);
        (self.began, self.is_settled) = (Some(now), false);
    }

    pub(crate) fn record(&mut self, made: &Result<Option<Summary>>) {
        self.is_about_database = false;
        let (summary, advice) = match made {
            Ok(None) => return (self.problem, self.fresh_at) = (None, None),
            Err(error) => (
                format!("no snapshot was made: {error:#}"),
                "Mend that, or set `backup_dir` to a volume with room. Then run `prober backup`.",
            ),
            Ok(Some(made)) if !made.good => {
                self.is_about_database = !made.has_good_database;
                let advice = match (made.has_lost_history, made.has_good_database) {
                    (true, _) => {
                        "Run `prober restore --database` to bring it back. If it was deleted on purpose, run `prober backup --accept`."
                    }
                    (_, false) => {
                        "Run `prober restore --database` to bring it back. The damaged files are kept."
                    }
                    (_, true) => {
                        "Take that database out of a good snapshot, or add it to `exclude`. No good snapshot is pruned meanwhile."
                    }
                };
                (made.faults.join("; "), advice)
            }
            Ok(Some(made)) => {
                // A home that has no database yet soon will.
                (self.is_settled, self.fresh_at) = (made.has_good_database, Some(made.made));
                self.newest_good = Some(made.made);
                (self.restored, self.folder) = (None, made.path.parent().map(Into::into));
                if made.skipped.is_empty() {
                    return self.problem = None;
                }
                (
                    format!("its snapshot is incomplete: {}", made.skipped.join("; ")),
                    "Mend that file, or add it to `exclude`. Then run `prober backup`.",
                )
            }
        };
        self.problem = Some(Problem::new(redact(&summary), advice));
    }

    pub(crate) fn record_failed_command(&mut self, cause: &anyhow::Error) {
        let summary = redact(&format!("its `after_backup_command` failed: {cause:#}"));
        self.problem.get_or_insert(Problem::new(
            summary,
            "The snapshot itself is good. Mend the command, and run `prober backup`.",
        ));
        self.is_settled = false;
    }

    /// After a test of all the snapshots. A new one is due if the newest good one is no longer that.
    pub(crate) fn record_newest_good(&mut self, made: Option<Timestamp>) {
        if made < self.fresh_at {
            (self.began, self.is_settled) = (None, false);
        }
        self.newest_good = made;
    }

    /// A file that was written without `newest_good` has that time in `fresh_at`, once it is settled.
    pub(crate) fn newest_good(&self) -> Option<Timestamp> {
        self.newest_good.or(self.fresh_at.filter(|_| self.is_settled))
    }

    pub(crate) fn record_restore(&mut self, snapshot: &Path) {
        self.restored = Some(snapshot.into());
        self.problem.take_if(|_| std::mem::take(&mut self.is_about_database));
    }

    pub(crate) fn finding(&self, settings: &SnapshotSettings) -> Option<Finding> {
        let age = self
            .fresh_at
            .and_then(|at| Duration::try_from(Timestamp::now().duration_since(at)).ok());
        let stale = age
            .filter(|age| *age > settings.max_age)
            .map(|age| format!("it has had no good snapshot for {}", format_duration(age)));
        let finding = match (&self.problem, stale) {
            _ if !settings.is_automatic() => return None,
            (Some(Problem { summary, advice }), stale) => {
                let priority =
                    if self.is_about_database { Priority::Urgent } else { Priority::High };
                let summary = stale.map_or(summary.clone(), |stale| format!("{summary}; {stale}"));
                Finding::new("snapshot", summary, advice).paged(priority, PendingFor::Zero)
            }
            // After the machine has been off, the next snapshot comes within that wait.
            (None, stale) => Finding::new("snapshot", stale?, "Run `prober backup` to see why.")
                .paged(Priority::High, PendingFor::DegradedAfter),
        };
        Some(finding.with_effect(FindingEffect::Independent))
    }
}
