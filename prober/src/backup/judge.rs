//! Whether a restore puts a snapshot's copy in the place of what is there now.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::Result;
use readiness_probes::path::below;
use readiness_probes::{files, may_be_json5, yaml};
use serde::de::IgnoredAny;

use super::choose::{Request, Scope};
use super::holdings::Holding;
use super::index::{Entry, Kind, mode_of};
use super::integrity::{self, Corrupt};
use super::measure::{MAX_READ_BYTES, is_ruin};
use super::names::{Patterns, is_within};
use super::stamp::Stamp;
use super::{database, pieces};
use crate::sys::redact;
use crate::target::{Contents, Measure};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Leave,
    /// It differs, and the copy would no longer work.
    KeepLogin,
    Missing,
    /// It is damaged or wiped.
    Mend,
    /// It is healthy, and the operator has asked for the copy.
    GoBack,
}

pub(super) struct Judge<'a> {
    home: &'a Path,
    request: &'a Request,
    holdings: &'a [Holding],
    lost: Vec<&'a Holding>,
    logins: Patterns,
    /// The names that the operator has given, and what they lead to.
    pub named: BTreeSet<String>,
}

impl<'a> Judge<'a> {
    pub(super) fn new(
        home: &'a Path,
        request: &'a Request,
        contents: &Contents,
        holdings: &'a [Holding],
        named: BTreeSet<String>,
    ) -> Result<Self> {
        let lost = holdings.iter().filter(|it| it.loss.is_some()).collect();
        Ok(Self { home, request, holdings, lost, logins: Patterns::new(&contents.logins)?, named })
    }

    /// `copy` gives the content of the snapshot's copy.
    pub(super) fn verdict(
        &self,
        entry: &Entry,
        copy: &mut dyn FnMut() -> Option<Vec<u8>>,
    ) -> Verdict {
        let (name, path) = (&entry.path, below(self.home, &entry.path));
        let goes_back = self.request.from.is_some();
        let is_asked_for = goes_back || self.named.iter().any(|it| is_within(name, it));
        let live = match path.symlink_metadata().map_err(|error| error.kind()) {
            Ok(live) => live,
            Err(ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                let is_harmful = !is_asked_for && self.would_mislead_git(name);
                return if is_harmful { Verdict::Leave } else { Verdict::Missing };
            }
            Err(_) => return if is_asked_for { Verdict::GoBack } else { Verdict::Leave },
        };
        if entry.kind == Kind::Database {
            return self.of_database(entry, &path);
        }
        let is_same = match &entry.kind {
            Kind::Link(target) => path.read_link().is_ok_and(|it| it == Path::new(target)),
            Kind::Folder => path.is_dir(),
            _ => is_same_file(entry, &path, &live),
        };
        if is_same {
            return Verdict::Leave;
        }
        let text =
            files::read_limited(&path, MAX_READ_BYTES).ok().filter(|_| entry.kind == Kind::File);
        let is_ruined = text.as_ref().is_some_and(|text| {
            self.is_ruin(name, text)
                && (entry.bytes > MAX_READ_BYTES
                    || copy().is_some_and(|copy| !self.is_ruin(name, &copy)))
        });
        let is_login = self.logins.covers(name) && !self.named.contains(name);
        match () {
            () if is_ruined => Verdict::Mend,
            () if is_login && text.is_some_and(|it| has_login(name, &it)) => Verdict::KeepLogin,
            () if self.is_wiped(entry, &live) => Verdict::Mend,
            () if is_asked_for => Verdict::GoBack,
            () => Verdict::Leave,
        }
    }

    /// Whether no program could use this content. Many take comments or several values in a `.json` file, but the
    /// gateway takes neither in those that are watched.
    pub(super) fn is_ruin(&self, name: &str, content: &[u8]) -> bool {
        let is_loose_json = || {
            let text = files::text(content);
            let mut values = serde_json::Deserializer::from_str(&text).into_iter::<IgnoredAny>();
            name.ends_with(".json")
                && !text.trim().is_empty()
                && !self.holdings.iter().any(|it| it.path == name)
                && (values.all(|it| it.is_ok()) || may_be_json5(&text))
        };
        is_ruin(name, content) && !is_loose_json()
            || Path::new(name).ends_with("config.yaml")
                && yaml::check_content(content).is_certainly_invalid()
    }

    /// Whether the file is gone or ruined, and could have been so in a snapshot with no loss on record.
    pub(super) fn may_be_ruined_unnoticed(&self, name: &str) -> bool {
        let is_watched = |it: &Holding| {
            it.path == name && matches!(it.measure, Measure::File | Measure::Memories)
        };
        let path = below(self.home, name);
        let is_ruined = |file| {
            // Most files show by their start that they are neither empty nor zeroed.
            let is_parsed = name.ends_with(".json") || name.ends_with(".yaml");
            (is_parsed || pieces::next_piece(file, 512).is_ok_and(|it| is_ruin(name, &it)))
                && files::read_limited(&path, MAX_READ_BYTES)
                    .is_ok_and(|it| self.is_ruin(name, &it))
        };
        !self.holdings.iter().any(is_watched)
            && match files::open(&path) {
                Ok((file, _)) => is_ruined(file),
                Err(cause) => matches!(cause, files::ReadError::Missing),
            }
    }

    /// A healthy database is replaced only by name, or for a snapshot that was named.
    fn of_database(&self, entry: &Entry, path: &Path) -> Verdict {
        let is_named = self.named.contains(&entry.path) || self.request.scope == Scope::Database;
        let is_lost = self.lost.iter().any(|it| it.path == entry.path);
        let is_unchanged = entry.flaw.is_none()
            && entry.stamp.is_some()
            && entry.stamp == Stamp::of_database(path);
        match () {
            () if is_lost || !is_unchanged && is_damaged(path) => Verdict::Mend,
            () if is_named => Verdict::GoBack,
            () if is_unchanged || self.request.from.is_none() => Verdict::Leave,
            () if self.logins.covers(&entry.path) => Verdict::KeepLogin,
            () => Verdict::GoBack,
        }
    }

    /// What is in a home that was lost is a new install's. Beside a lost skill, another may be healthy.
    fn is_wiped(&self, entry: &Entry, live: &Metadata) -> bool {
        self.lost.iter().filter(|it| is_within(&entry.path, &it.path)).any(|it| match it.measure {
            _ if it.is_home() || it.path == entry.path => true,
            Measure::Memories => live.len() < entry.bytes / 5,
            _ => false,
        })
    }

    /// Git removes files as it works. An old reference that came back would take a branch back with it.
    fn would_mislead_git(&self, name: &str) -> bool {
        name.rsplit_once(".git/").is_some_and(|(above, rest)| {
            !rest.starts_with("objects") && below(self.home, format!("{above}.git/HEAD")).exists()
        })
    }
}

fn is_same_file(entry: &Entry, path: &Path, live: &Metadata) -> bool {
    let has_stamp = entry.stamp.is_some() && entry.stamp == Stamp::of(live);
    // Version 1 has no times, and has a link as the file that it leads to.
    let has_mode = entry.modified.is_none() || live.is_file() && mode_of(live) == entry.mode;
    has_stamp || has_mode && pieces::is_same(entry, path)
}

fn is_damaged(database: &Path) -> bool {
    let check = || integrity::check(&database::open_live(database)?);
    !database.is_file() || check().is_err_and(|it| it.is::<Corrupt>())
}

/// An agent that finds no `auth.json` writes one with no login in it.
fn has_login(name: &str, content: &[u8]) -> bool {
    !name.ends_with("auth.json") || redact::names_a_secret(&files::text(content))
}
