//! Making a snapshot. It is written under another name, and renamed once it has been verified.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use jiff::SignedDuration;
use readiness_probes::path::below;
use serde::{Deserialize, Serialize};

use super::catalog::{self, DRAFT_PREFIX, Snapshot, Spoiled, Summary};
use super::draft::{Draft, Finished};
use super::holdings::{self, Holding};
use super::manifest::{Flaw, FlawKind, Manifest, VERSION};
use super::sources::{self, Rules};
use super::{LONGEST_JOB, Place, names, relocate, retention, scrub, space, variables};
use crate::sys::clock::Stopwatch;
use crate::sys::fs::{make_private_dir, sync_folder};
use crate::sys::owner::Job;
use crate::target::{Contents, Retention};

#[derive(Serialize, Deserialize)]
pub(crate) struct Create {
    pub place: Place,
    pub kind: String,
    pub contents: Contents,
    /// Those of the gateway's container, each as `NAME=VALUE`.
    pub variables: Vec<String>,
    pub reason: String,
    /// The gateway's.
    pub version: Option<String>,
    pub before_restore: bool,
    /// Nobody waits for it, so older snapshots are tested too.
    pub is_scheduled: bool,
    pub only_if_changed: bool,
    pub retention: Retention,
    pub baseline: Baseline,
    /// The folder has had snapshots, so its absence means that its volume is not mounted.
    pub must_exist: bool,
}

/// What the home is compared with.
#[derive(Serialize, Deserialize)]
pub(crate) enum Baseline {
    Known(Vec<Holding>),
    /// The state folder has nothing on it, so it is what the newest snapshot had.
    Newest,
    /// The snapshot in this folder, which the home has been taken back to.
    Restored(PathBuf),
    /// What has gone was deleted on purpose.
    None,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Outcome {
    /// There is none if the home has no data.
    pub snapshot: Option<Summary>,
    /// Otherwise nothing has changed, and that snapshot is an earlier one.
    pub is_new: bool,
    pub(super) holdings: Vec<Holding>,
    /// The databases in which only a full check finds the damage.
    pub(super) damaged: Vec<Flaw>,
    pub(super) is_main_damaged: bool,
    pub(super) spoiled: Option<Spoiled>,
    /// The processor time that it took.
    pub(super) cost: Duration,
}

impl Job for Create {
    type Reply = Outcome;
    const NEEDS_OWN_PROCESS: bool = true;
    const SHOWS_PROGRESS: bool = true;

    fn run(mut self) -> Result<Outcome> {
        let stopwatch = Stopwatch::start();
        names::follow_links(&self.place.home, &mut self.contents);
        let (made, is_new, holdings) = self.make().map_err(|it| space::explain(it, &self.place))?;
        let flaws = made.iter().flat_map(|it| &it.manifest.flaws);
        let damaged: Vec<_> =
            flaws.filter(|it| it.kind == FlawKind::Damaged).take(5).cloned().collect();
        Ok(Outcome {
            snapshot: made.as_ref().map(Snapshot::summary),
            is_new,
            holdings,
            is_main_damaged: damaged.iter().any(|it| it.path == self.contents.database),
            damaged,
            spoiled: Spoiled::among(&catalog::read_all(&self.place)?, &self.place),
            cost: stopwatch.processor_time(),
        })
    }

    fn extra_time(&self) -> Duration {
        LONGEST_JOB
    }
}

impl Create {
    fn make(&self) -> Result<(Option<Snapshot>, bool, Vec<Holding>)> {
        let Place { home, folder, default_folder, .. } = &self.place;
        // A folder that shows no sign of the agent may be the wrong one, and of any size.
        let is_in_use = matches!(&self.baseline, Baseline::Known(it) if !it.is_empty())
            || [&self.contents.config, &self.contents.database]
                .iter()
                .any(|it| below(home, it).exists());
        if !is_in_use || !home.is_dir() {
            let mut holdings = self.baseline(&catalog::of_home(&self.place)?)?;
            holdings::assess(home, &mut holdings);
            return Ok((None, false, holdings));
        }
        // A folder that is made above it may hide a volume that is not mounted.
        let is_ours = folder == default_folder || folder.starts_with(home);
        ensure!(
            is_ours || folder.parent().is_none_or(Path::exists),
            "the folder above {} does not exist",
            folder.display()
        );
        ensure!(
            folder.exists() || !self.must_exist,
            "{} has gone, with its snapshots. Mount its volume, or make that folder again",
            folder.display()
        );
        let _lock = catalog::lock(folder)?;
        catalog::remove_drafts(folder);
        relocate::from_former_folder(&self.place);
        let mut earlier = catalog::of_home(&self.place)?;
        if !Rules::of(&self.contents)?.excludes(variables::FILE) {
            variables::keep(&self.place, &self.variables)?;
        }

        let draft = folder.join(format!("{DRAFT_PREFIX}new"));
        let made = self.write(&draft, &earlier).and_then(|(manifest, has_met_damage)| {
            let holdings = manifest.holdings.clone();
            let is_new = !self.only_if_changed
                || has_met_damage
                || !earlier.first().is_some_and(|it| is_same(it, &manifest));
            let made = if is_new { publish(&draft, folder, manifest)? } else { earlier.remove(0) };
            Ok((made, is_new, holdings, has_met_damage))
        });
        catalog::remove_drafts(folder);
        let (made, is_new, holdings, has_met_damage) = made?;
        // The one that is being restored must stay, and a person is waiting.
        if self.before_restore {
            return Ok((Some(made), is_new, holdings));
        }
        if self.is_scheduled || has_met_damage {
            scrub::test_due(&made, &earlier, has_met_damage);
            earlier = earlier.iter().flat_map(|it| Snapshot::read(&it.path)).collect();
        }
        if is_new {
            retention::prune(&made, &earlier, self.retention);
        }
        Ok((Some(made), is_new, holdings))
    }

    /// Returns the draft's manifest, and whether the snapshot before it has proved damaged.
    fn write(&self, folder: &Path, earlier: &[Snapshot]) -> Result<(Manifest, bool)> {
        let (home, contents) = (&self.place.home, &self.contents);
        make_private_dir(folder)
            .with_context(|| format!("cannot write in {}", self.place.folder.display()))?;
        let mut manifest = Manifest {
            gateway_version: self.version.clone(),
            reason: self.reason.clone(),
            before_restore: self.before_restore,
            kind: self.kind.clone(),
            home: home.clone(),
            database: contents.database.clone(),
            ..Manifest::new()
        };
        manifest.before_upgrades = retention::before_upgrades(&manifest, earlier);
        let last = earlier.iter().find(|it| it.manifest.version == VERSION);
        let accepts_loss = matches!(self.baseline, Baseline::None);
        let accepted = earlier.first().and_then(|it| it.manifest.accepted);
        manifest.accepted = accepts_loss.then_some(manifest.made).or(accepted);
        let mut draft = Draft::new(folder, manifest, contents, last, accepts_loss)?;
        let outside = sources::walk(&self.place, contents, &mut |found| draft.add(found))?;
        let Finished { mut manifest, databases, has_met_damage } = draft.finish()?;

        let mut before = self.baseline(earlier)?;
        holdings::assess(home, &mut before);
        manifest.holdings = holdings::count(home, contents, &databases, before);
        manifest.outside = outside;
        for Holding { path, loss, .. } in &manifest.holdings {
            let Some(loss) = loss else { continue };
            manifest.flaws.retain(|it| it.path != *path || it.kind != FlawKind::Damaged);
            manifest.flaws.push(Flaw {
                path: path.clone(),
                kind: FlawKind::Lost,
                text: loss.text.clone(),
            });
        }
        Ok((manifest, has_met_damage))
    }

    fn baseline(&self, earlier: &[Snapshot]) -> Result<Vec<Holding>> {
        let of = |snapshot: &Snapshot| match &snapshot.manifest {
            Manifest { version: ..VERSION, database, history: Some(it), .. } => {
                vec![Holding::of_history(database, &self.contents, it.messages, it.last_message)]
            }
            manifest => manifest.holdings.clone(),
        };
        let has_holdings = |it: &&Snapshot| match it.manifest.version {
            VERSION => !it.manifest.before_restore,
            _ => it.is_baseline(),
        };
        let newest = || earlier.iter().find(has_holdings).map(of).unwrap_or_default();
        let mut holdings = match &self.baseline {
            Baseline::Known(holdings) => holdings.clone(),
            Baseline::Newest => newest(),
            Baseline::Restored(path) => {
                let here = earlier.iter().find(|it| it.path.file_name() == path.file_name());
                Snapshot::read(path).ok().as_ref().or(here).map_or_else(newest, of)
            }
            Baseline::None => Vec::new(),
        };
        let rules = Rules::of(&self.contents)?;
        holdings.retain(|it| it.is_home() || !rules.excludes(&it.path));
        Ok(holdings)
    }
}

/// Whether `earlier` makes a new snapshot needless.
fn is_same(earlier: &Snapshot, new: &Manifest) -> bool {
    let flaws = |it: &Manifest| it.flaws.iter().map(|it| it.text.clone()).collect::<Vec<_>>();
    earlier.manifest.fingerprint == new.fingerprint
        && earlier.manifest.gateway_version == new.gateway_version
        && flaws(&earlier.manifest) == flaws(new)
        && earlier.damage.is_empty()
        && !earlier.manifest.before_restore
        && !earlier.is_from_the_future()
}

/// Gives the draft its id, which is the time in UTC.
fn publish(draft: &Path, folder: &Path, manifest: Manifest) -> Result<Snapshot> {
    manifest.write(draft)?;
    let times =
        (0..).map_while(|ahead| manifest.made.checked_add(SignedDuration::from_secs(ahead)).ok());
    let mut paths = times.map(|time| folder.join(time.strftime("%Y%m%d-%H%M%S").to_string()));
    let path = paths.find(|path| !path.exists()).context("the clock is far ahead")?;
    fs::rename(draft, &path).with_context(|| format!("cannot write {}", path.display()))?;
    sync_folder(folder);
    Ok(Snapshot { path, manifest, damage: BTreeMap::new() })
}
