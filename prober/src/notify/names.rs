//! What the channels with no `name` are called. Pages wait under a name, so each must keep its own, wherever it comes
//! to stand in the config.

use serde::{Deserialize, Serialize};
use tracing::warn;

use super::channel::Channel;
use crate::store::{Format, LoadError, Store, StoredFile};

/// Every name that the prober has given out. With none, they are given in the config's order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Names {
    given: Vec<Given>,
}

impl Format for Names {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Given {
    name: String,
    kind: String,
    destination: String,
    /// Its channel has left the config. Its pages wait for that one to come back, and go to no other.
    is_retired: bool,
}

impl Names {
    fn file(store: &Store) -> StoredFile {
        store.file("channel-names.json")
    }

    pub(super) fn load(store: &Store) -> Names {
        Self::file(store).load().ok().flatten().unwrap_or_default()
    }

    /// Names each channel that has no name. One that leads where it did keeps its name. One that leads somewhere new
    /// has been mended if another of its kind has just gone, and takes over that one's name and pages.
    pub(super) fn give(&self, channels: &mut [Channel]) {
        let of_kind = |kind: &'static str| self.given.iter().filter(move |it| it.kind == kind);
        name_with(channels, |channel| {
            let destination = channel.destination();
            let same = of_kind(channel.kind).filter(move |it| it.destination == destination);
            same.map(|it| it.name.clone())
        });
        name_with(channels, |channel| {
            of_kind(channel.kind).filter(|it| !it.is_retired).map(|it| it.name.clone())
        });
        name_with(channels, |channel| {
            let kind = channel.kind;
            let numbered = (2..).map(move |number| format!("{kind}-{number}"));
            let all = [kind.to_owned()].into_iter().chain(numbered);
            all.filter(|name| self.given.iter().all(|it| it.name != *name))
        });
    }

    /// Notes the names that `channels` have now.
    pub(super) fn keep<'a>(store: &Store, channels: impl Iterator<Item = &'a Channel>) {
        let file = Self::file(store);
        let before = match file.load::<Names>() {
            Err(LoadError::Newer | LoadError::Unreadable(_)) => return,
            loaded => loaded.ok().flatten().unwrap_or_default(),
        };
        let given = channels.filter(|channel| !channel.is_named).map(|channel| Given {
            name: channel.name.clone(),
            kind: channel.kind.into(),
            destination: channel.destination(),
            is_retired: false,
        });
        let mut given: Vec<_> = given.collect();
        for old in &before.given {
            if given.iter().all(|it| it.name != old.name) {
                given.push(Given { is_retired: true, ..old.clone() });
            }
        }
        if given != before.given
            && let Err(cause) = file.save(&Names { given }, true)
        {
            warn!("cannot write {}: {cause}", file.path().display());
        }
    }
}

/// Gives each channel that still has no name the first of its `candidates` that is free.
fn name_with<I: Iterator<Item = String>>(
    channels: &mut [Channel],
    candidates: impl Fn(&Channel) -> I,
) {
    for index in 0..channels.len() {
        let is_free = |name: &String| channels.iter().all(|it| it.name != *name);
        if channels[index].name.is_empty()
            && let Some(name) = candidates(&channels[index]).find(is_free)
        {
            channels[index].name = name;
        }
    }
}
