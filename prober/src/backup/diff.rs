//! What was added, changed and removed between two snapshots, or since one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use readiness_probes::path::below;
use serde::{Deserialize, Serialize};

use super::catalog::{self, Snapshot};
use super::index::{Entry, Kind, mode_of};
use super::manifest::VERSION;
use super::sources::{self, Found, Item};
use super::stamp::Stamp;
use super::{LONGEST_JOB, Place, pieces};
use crate::sys::console::one_line;
use crate::sys::owner::Job;
use crate::target::Contents;

/// A job's reply has a limit.
const MAX_NAMED_BYTES: usize = 200_000;

#[derive(Serialize, Deserialize)]
pub(crate) struct Diff {
    pub place: Place,
    pub contents: Contents,
    /// Without one, it is the newest snapshot.
    pub old: Option<PathBuf>,
    /// Without one, it is the home as it is now.
    pub new: Option<PathBuf>,
}

/// Its fields are those of `prober backups diff --json`.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Differences {
    pub from: String,
    pub to: Option<String>,
    pub added: Changes,
    pub changed: Changes,
    pub removed: Changes,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Changes {
    pub count: usize,
    /// A folder's ends with `/`. Of very many, these are only the first.
    pub paths: Vec<String>,
    #[serde(skip)]
    bytes: usize,
}

impl Changes {
    fn add(&mut self, name: &str, kind: &Kind) {
        (self.count, self.bytes) = (self.count + 1, self.bytes + name.len() + 4);
        let slash = if *kind == Kind::Folder { "/" } else { "" };
        self.paths.extend((self.bytes < MAX_NAMED_BYTES).then(|| one_line(name, 500) + slash));
    }
}

impl Job for Diff {
    type Reply = Differences;
    const NEEDS_OWN_PROCESS: bool = true;

    fn run(self) -> Result<Differences> {
        let place = &self.place;
        let old = match &self.old {
            Some(name) => Snapshot::named(place, name)?,
            None => catalog::of_home(place)?
                .into_iter()
                .find(|it| !it.manifest.before_restore)
                .context("there is no snapshot yet. `prober backup` makes one")?,
        };
        let mut found = Differences { from: old.id(), ..Differences::default() };
        let new = self.new.as_ref().map(|name| Snapshot::named(place, name)).transpose()?;
        // Version 1 has no folders.
        let has_folders = new.iter().chain([&old]).all(|it| it.manifest.version == VERSION);
        let is_shown = |kind: &Kind| has_folders || *kind != Kind::Folder;
        let mut before = BTreeMap::new();
        for_each(&old, |entry| drop(before.insert(entry.path.clone(), entry)))?;
        let mut compare =
            |name: &str, kind: &Kind, is_same: &dyn Fn(&Entry) -> bool| match before.remove(name) {
                None if is_shown(kind) => found.added.add(name, kind),
                Some(then) if !is_same(&then) => found.changed.add(name, kind),
                _ => {}
            };
        if let Some(new) = &new {
            for_each(new, |now| {
                compare(&now.path, &now.kind, &|then| {
                    (&then.kind, then.mode, &then.digest) == (&now.kind, now.mode, &now.digest)
                })
            })?;
        } else if place.home.exists() {
            sources::walk(place, &self.contents, &mut |each| {
                if let Found::Item(now) = each {
                    compare(&now.name, &now.kind, &|then| is_unchanged(&place.home, then, &now));
                }
                Ok(())
            })?;
        }
        before
            .values()
            .filter(|it| is_shown(&it.kind))
            .for_each(|it| found.removed.add(&it.path, &it.kind));
        Ok(Differences { to: new.map(|it| it.id()), ..found })
    }

    fn extra_time(&self) -> Duration {
        LONGEST_JOB
    }
}

fn for_each(snapshot: &Snapshot, mut visit: impl FnMut(Entry)) -> Result<()> {
    let all = snapshot.groups().and_then(|mut groups| {
        groups.try_for_each(|group| group.map(|it| it.entries.into_iter().for_each(&mut visit)))
    });
    all.map_err(|cause| anyhow!("the snapshot {} is {cause:#}", snapshot.id()))
}

/// A database's copy differs from its file in any case, so one that has been written counts as changed.
fn is_unchanged(home: &Path, then: &Entry, now: &Item) -> bool {
    let (path, has_stamp) =
        (below(home, &now.name), |stamp| then.stamp.is_some() && then.stamp == stamp);
    then.mode == mode_of(&now.metadata)
        && match &then.kind {
            Kind::Database => has_stamp(Stamp::of_database(&path)),
            Kind::File if now.kind == Kind::File => {
                has_stamp(Stamp::of(&now.metadata)) || pieces::is_same(then, &path)
            }
            other => *other == now.kind,
        }
}
