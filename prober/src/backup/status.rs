//! How a target's snapshots stand, as kept in the state folder. A probe reads only this.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use prober_policy::{Advice, Fault, Now, format_duration};
use readiness_api::Problem;
use readiness_api::meaning::{Command, Wait};
use serde::{Deserialize, Serialize};

use super::catalog::Spoiled;
use super::{Holding, Listed, Outcome, Place};
use crate::store::{Format, StoredFile};
use crate::sys::clock;
use crate::sys::console::one_line;
use crate::sys::redact::redact;
use crate::target::{Failure, SnapshotSettings, TargetContext};

/// One that failed, or was cut off, is tried again after this long.
const RETRY_AFTER: Duration = Duration::from_hours(1);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    /// When the last snapshot was begun.
    began: Option<Now>,
    /// That one leaves nothing to try again.
    is_settled: bool,
    /// When the snapshots were last found to have all there is. With none, when the first was begun.
    fresh_at: Option<Timestamp>,
    /// When the newest good one was made.
    newest_good: Option<Timestamp>,
    pub problem: Option<Failure>,
    /// What the problem is about. Another is news.
    subject: Option<String>,
    /// The problem is damage to the conversations.
    pub is_about_database: bool,
    /// The problem is damage to any database.
    is_about_damage: bool,
    /// The snapshot that an earlier release has put in place since it last made one.
    pub restored: Option<PathBuf>,
    /// When a restore last put files in place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restored_at: Option<Timestamp>,
    /// Where the last good one went.
    pub folder: Option<PathBuf>,
    /// What each run compares the home with.
    pub holdings: Option<Vec<Holding>>,
    /// The keys of the losses that were known when the last snapshot was begun.
    losses: Vec<String>,
    /// The processor time that the last snapshot took.
    cost: Duration,
    /// The last snapshot has not reached `after_backup_command`.
    pub owes_hand_over: bool,
    /// The user and group of a home that is not ours, for when that home is gone.
    pub(super) owner: Option<(u32, u32)>,
    /// The folders to which restores have moved files.
    pub(super) set_aside: Vec<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    spoiled: Option<Spoiled>,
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

    /// `losses` are the keys of those that the last probe has found. A new one is recorded at once, before new data
    /// can hide it.
    pub(crate) fn is_due(&self, settings: &SnapshotSettings, losses: &[String]) -> bool {
        let interval = settings.interval(self.cost);
        let wait =
            if self.is_settled || settings.is_paced { interval } else { interval.min(RETRY_AFTER) };
        let has_waited =
            self.began.as_ref().is_none_or(|it| clock::now().elapsed_since(it) >= wait);
        let is_upgraded = self.is_settled && self.holdings.is_none();
        settings.is_automatic() && (has_waited || is_upgraded || self.losses != losses)
    }

    pub(crate) fn begin(&mut self, losses: &[String]) {
        let now = clock::now();
        self.fresh_at.get_or_insert(now.wall);
        (self.began, self.is_settled, self.losses) = (Some(now), false, losses.into());
    }

    pub(crate) fn record(&mut self, place: &Place, outcome: &Result<Outcome>) {
        (self.problem, self.is_about_database, self.is_about_damage) = (None, false, false);
        let outcome = match outcome {
            Ok(outcome) => outcome,
            Err(error) => {
                let advice = "Mend that, or set `backup_dir` to a volume with room. Then run `prober backup`.";
                let summary = redact(&format!("no snapshot was made: {error:#}"));
                (self.problem, self.subject) =
                    (Some(Failure::new(summary, advice)), Some("none made".into()));
                return;
            }
        };
        (self.holdings, self.restored) = (Some(outcome.holdings.clone()), None);
        self.spoiled.clone_from(&outcome.spoiled);
        let Some(made) = &outcome.snapshot else {
            self.fresh_at = None;
            return;
        };
        self.owner = place.owner.account.as_ref().map(|it| (it.uid, it.gid));
        (self.cost, self.folder) = (outcome.cost, Some(place.folder.clone()));
        // A home that has no database yet soon will.
        (self.is_settled, self.is_about_database) =
            (made.has_good_database, outcome.is_main_damaged);
        self.is_about_damage = !outcome.damaged.is_empty();
        self.owes_hand_over &= !outcome.is_new;
        if made.is_sound() || made.has_good_database {
            self.fresh_at = Some(Timestamp::now());
        }
        if made.good {
            self.newest_good = Some(made.made);
        }
        let mut clauses: Vec<_> =
            outcome.damaged.iter().map(|it| one_line(&it.text, 300)).collect();
        let (subject, advice) = match (outcome.is_main_damaged, clauses.len()) {
            (true, _) => (
                "database".into(),
                "Run `prober restore --database` to bring it back. The damaged files are kept.",
            ),
            (false, 0) => (
                format!("{} left out", made.skipped.len()),
                "Mend that file, or add it to `exclude`. Then run `prober backup`.",
            ),
            (false, count) => (
                format!("{count} damaged"),
                "Run `prober restore --all` to bring back its last good copy, or add it to `exclude`.",
            ),
        };
        self.subject = Some(subject);
        if !made.skipped.is_empty() {
            clauses.push(format!("its snapshot is incomplete: {}", made.skipped.join("; ")));
        }
        self.problem =
            (!clauses.is_empty()).then(|| Failure::new(redact(&clauses.join("; ")), advice));
    }

    pub(crate) fn record_hand_over(&mut self, handed: &Result<()>) {
        let Err(cause) = handed else {
            self.owes_hand_over = false;
            return;
        };
        if self.problem.is_none() {
            self.subject = Some("after_backup_command".into());
        }
        let summary = redact(&format!("its `after_backup_command` failed: {cause:#}"));
        self.problem.get_or_insert(Failure::new(
            summary,
            "The snapshot itself is good. Mend the command, and run `prober backup`.",
        ));
        self.is_settled = false;
    }

    /// After a test of all the snapshots. A new one is due if the newest good one is no longer that.
    pub(crate) fn record_test(&mut self, listed: &Listed) {
        let made = listed.snapshots.iter().find(|it| it.good).map(|it| it.made);
        if made < self.newest_good() {
            // That one may yet mend the others from the home, and records what it could not.
            (self.began, self.is_settled) = (None, false);
        } else {
            self.spoiled.clone_from(&listed.spoiled);
        }
        self.newest_good = made;
    }

    /// A file that was written without `newest_good` has that time in `fresh_at`, once it is settled.
    pub(crate) fn newest_good(&self) -> Option<Timestamp> {
        self.newest_good.or(self.fresh_at.filter(|_| self.is_settled && self.problem.is_none()))
    }

    /// The next snapshot shows whether a problem is left.
    pub(crate) fn record_restore(&mut self, holdings: Vec<Holding>, set_aside: &[PathBuf]) {
        (self.holdings, self.restored_at) = (Some(holdings), Some(Timestamp::now()));
        self.set_aside.retain(|it| it.exists());
        self.set_aside.extend_from_slice(set_aside);
        if self.problem.is_some() || !self.is_settled {
            self.began = None;
        }
        self.problem.take_if(|_| self.is_about_database || self.is_about_damage);
        (self.is_about_database, self.is_about_damage) = (false, false);
    }

    /// It lasts while a snapshot that could not be mended is kept.
    pub(crate) fn spoilage(&self, settings: &SnapshotSettings) -> Option<Fault> {
        let Spoiled { count, newest: (id, how) } = self.spoiled.as_ref()?;
        let summary = format!("{count} of its snapshots went bad on the disk, such as {id}: {how}");
        let advice = "Check that disk. `prober backups` lists them, and a restore still uses their other files. \
            This ends when they have expired, and `prober ack` ends the reminders.";
        let fault = Fault::new(Problem::Snapshot, redact(&summary)).about("spoiled");
        settings.is_automatic().then(|| Fault { advice: Advice::new(advice, &[]), ..fault })
    }

    pub(crate) fn fault(&self, settings: &SnapshotSettings) -> Option<Fault> {
        let age = self
            .fresh_at
            .and_then(|at| Duration::try_from(Timestamp::now().duration_since(at)).ok());
        let delay = settings.interval(self.cost).saturating_sub(settings.every);
        // A loss has a page of its own.
        let stale = age
            .filter(|age| *age > settings.max_age.saturating_add(delay) && self.losses.is_empty())
            .map(|age| format!("it has had no good snapshot for {}", format_duration(age)));
        let (Failure { summary, advice }, stale) = match (&self.problem, stale) {
            _ if !settings.is_automatic() => return None,
            (Some(problem), stale) => (problem, stale),
            // After the machine has been off, the next snapshot comes within that wait.
            (None, stale) => {
                let fault = Fault::new(Problem::Snapshot, stale?).about("stale");
                return Some(Fault { wait: Wait::Long, ..fault });
            }
        };
        let summary = stale.map_or(summary.clone(), |stale| format!("{summary}; {stale}"));
        let (problem, commands): (_, &[_]) = match (self.is_about_database, self.is_about_damage) {
            (true, _) => (Problem::DataLost, &[Command::RestoreDatabase]),
            (false, true) => (Problem::Snapshot, &[Command::RestoreAll]),
            (false, false) => (Problem::Snapshot, &[Command::Backup]),
        };
        let mut fault =
            Fault { advice: Advice::new(advice, commands), ..Fault::new(problem, summary) };
        fault.id.subject.clone_from(&self.subject);
        Some(fault)
    }
}
