//! What `prober backups` shows: the snapshots, their test, and what they leave out.

use std::time::Duration;

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};

use super::catalog::{self, Snapshot, Spoiled, Summary};
use super::scrub::Scrub;
use super::sources::{self, Found};
use super::space::{DiskUse, SetAside};
use super::{LONGEST_JOB, Place};
use crate::sys::console::one_line;
use crate::sys::owner::Job;
use crate::target::Contents;

const MOST_LEFT_OUT: usize = 1000;

#[derive(Serialize, Deserialize)]
pub(crate) struct List {
    pub place: Place,
    pub verify: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Listed {
    pub snapshots: Vec<Summary>,
    /// The id of each that cannot be read, and what it is instead.
    pub unreadable: Vec<(String, String)>,
    /// What they take up on the disk together.
    pub stored_bytes: u64,
    pub(super) spoiled: Option<Spoiled>,
}

impl Job for List {
    type Reply = Listed;
    const SHOWS_PROGRESS: bool = true;

    fn run(self) -> Result<Listed> {
        let (folder, mut listed) = (&self.place.folder, Listed::default());
        let _lock = (self.verify && folder.exists()).then(|| catalog::lock(folder)).transpose()?;
        if self.verify {
            let all = catalog::read_all(&self.place)?;
            let all: Vec<_> = all.iter().flat_map(|it| &it.1).collect();
            let mut scrub = Scrub::new(all.clone());
            for snapshot in all {
                scrub.test(snapshot).with_context(|| format!("cannot test {}", snapshot.id()))?;
            }
        }
        let (mut disk, all) = (DiskUse::default(), catalog::read_all(&self.place)?);
        listed.spoiled = Spoiled::among(&all, &self.place);
        for (id, snapshot) in all {
            match snapshot {
                Ok(snapshot) => listed.snapshots.push(snapshot.summary_with(&mut disk)),
                Err(cause) => listed.unreadable.push((id, cause.to_string())),
            }
        }
        listed.stored_bytes = disk.total;
        Ok(listed)
    }

    fn extra_time(&self) -> Duration {
        LONGEST_JOB
    }
}

/// Replies with the newest snapshot that has a good copy of what `prober restore --database` is about.
#[derive(Serialize, Deserialize)]
pub(crate) struct FindNewestGood(pub Place);

impl Job for FindNewestGood {
    type Reply = Option<Summary>;

    fn run(self) -> Result<Self::Reply> {
        let is_good = |it: &&Snapshot| {
            let core: Vec<_> = it.manifest.holdings.iter().filter(|it| it.is_core).collect();
            let has_all = core.iter().all(|database| !it.has_flaw_at(&database.path));
            has_all && (it.has_good_database() || !core.is_empty()) && !it.manifest.before_restore
        };
        Ok(catalog::of_home(&self.0)?.iter().find(is_good).map(Snapshot::summary))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListSetAside(pub Place);

impl Job for ListSetAside {
    type Reply = SetAside;

    fn run(self) -> Result<SetAside> {
        Ok(SetAside::of(&self.0))
    }
}

/// Says what a snapshot would leave out if it were made now.
#[derive(Serialize, Deserialize)]
pub(crate) struct ListLeftOut {
    pub place: Place,
    pub contents: Contents,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct LeftOut {
    /// Each name, and why.
    pub named: Vec<(String, String)>,
    pub more: usize,
}

impl Job for ListLeftOut {
    type Reply = LeftOut;

    fn run(self) -> Result<LeftOut> {
        let mut left = LeftOut::default();
        sources::walk(&self.place, &self.contents, &mut |found| {
            let (name, why) = match found {
                Found::Item(_) => return Ok(()),
                Found::LeftOut(name, why) => (name, why.into()),
                Found::Unread(name, cause) => (name, format!("it {cause}")),
            };
            match left.named.len() {
                ..MOST_LEFT_OUT => left.named.push((one_line(&name, 200), why)),
                _ => left.more += 1,
            }
            Ok(())
        })?;
        Ok(left)
    }

    const NEEDS_OWN_PROCESS: bool = true;

    fn extra_time(&self) -> Duration {
        LONGEST_JOB
    }
}
