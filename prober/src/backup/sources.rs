//! Walks all that an agent has, in the order in which a snapshot stores it.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::Result;
use readiness_probes::path::below;

use super::Place;
use super::derived::Listing;
use super::index::Kind;
use super::names::{Patterns, is_outside, is_within, real_name};
use super::swap::STAGING;
use crate::target::{Contents, Derived};

const MAX_DEPTH: usize = 200;

pub(super) enum Found {
    Item(Box<Item>),
    /// With the reason.
    LeftOut(String, &'static str),
    /// With a clause that follows its name.
    Unread(String, String),
}

/// A file, a folder or a link. A database is not yet told from a file.
pub(super) struct Item {
    pub name: String,
    pub kind: Kind,
    pub metadata: Metadata,
}

/// What the kind and the operator leave out.
pub(super) struct Rules {
    derived: Patterns,
    reasons: Vec<Derived>,
    include: Patterns,
    exclude: Patterns,
}

impl Rules {
    pub(super) fn of(contents: &Contents) -> Result<Rules> {
        Ok(Rules {
            derived: Patterns::new(contents.derived.iter().map(|it| &it.0))?,
            reasons: contents.derived.iter().map(|it| it.1).collect(),
            include: Patterns::new(&contents.include)?,
            exclude: Patterns::new(&contents.exclude)?,
        })
    }

    pub(super) fn excludes(&self, name: &str) -> bool {
        self.exclude.covers(name) || name.split('/').any(|it| self.exclude.matches(it))
    }
}

/// Returns the names of the files and folders outside the home that it has walked. A link is stored as a link, and
/// what it leads to outside the home is among those.
pub(super) fn walk(
    place: &Place,
    contents: &Contents,
    visit: &mut dyn FnMut(Found) -> Result<()>,
) -> Result<Vec<String>> {
    let home = &place.home;
    let own = [&place.folder, &place.default_folder].into_iter().chain(&place.own_folders);
    let variables = super::variables::path(place);
    let outside = contents.outside.iter().chain([&variables]).filter_map(|it| real_name(home, it));
    let mut walk = Walk {
        home,
        real_home: super::names::real_path(home),
        rules: Rules::of(contents)?,
        own: own.filter_map(|it| real_name(home, it)).chain([STAGING.into()]).collect(),
        waiting: outside.filter(|it| is_outside(it)).map(PathBuf::from).collect(),
        walked: Vec::new(),
        visit,
    };
    match list(home) {
        Ok(names) => walk.members("", names, None, 0)?,
        Err(error) => anyhow::bail!("cannot read {}: {error}", home.display()),
    }
    while let Some(root) = walk.waiting.pop_first() {
        let name = root.to_string_lossy().into_owned();
        if !walk.walked.iter().any(|it| is_within(&name, it)) && root.exists() {
            walk.one(name.clone(), None, 0)?;
            walk.walked.push(name);
        }
    }
    Ok(walk.walked)
}

struct Walk<'a> {
    home: &'a Path,
    real_home: PathBuf,
    rules: Rules,
    /// The prober's own folders.
    own: Vec<String>,
    waiting: BTreeSet<PathBuf>,
    walked: Vec<String>,
    visit: &'a mut dyn FnMut(Found) -> Result<()>,
}

/// The sorted names in a folder, and those that are not UTF-8.
type Members = (Vec<String>, Vec<String>);

impl Walk<'_> {
    /// `derived` is what the folder above says of it.
    fn one(&mut self, name: String, derived: Option<Derived>, depth: usize) -> Result<()> {
        let (path, rules) = (below(self.home, &name), &self.rules);
        if path == self.real_home || self.walked.contains(&name) {
            return Ok(());
        }
        if self.own.contains(&name) {
            return (self.visit)(Found::LeftOut(name, "the prober's own folder"));
        }
        let last = name.rsplit('/').next().unwrap_or_default();
        if rules.exclude.matches(&name) || rules.exclude.matches(last) {
            return (self.visit)(Found::LeftOut(name, "in `exclude`"));
        }
        let is_included = rules.include.matches(&name);
        let by_place = || rules.derived.position(&name).map(|index| rules.reasons[index]);
        let mut derived = derived.or_else(by_place).filter(|_| !is_included);
        let is_entered = derived.is_none() || rules.include.reaches_into(&name) && path.is_dir();
        if let Some(derived) = derived.filter(|_| !is_entered) {
            return (self.visit)(Found::LeftOut(name, derived.reason()));
        }
        let (metadata, kind, members) = match look(&path, depth) {
            Ok(Some(seen)) => seen,
            Ok(None) => return (self.visit)(Found::LeftOut(name, Derived::Runtime.reason())),
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            Err(error) => {
                return (self.visit)(Found::Unread(name, format!("cannot be read: {error}")));
            }
        };
        let listing = Listing { folder: &path, names: &members.0 };
        if let Some(evident) = listing.as_whole().filter(|_| !is_included) {
            if !rules.include.reaches_into(&name) {
                return (self.visit)(Found::LeftOut(name, evident.reason()));
            }
            derived = Some(evident);
        }
        if matches!(kind, Kind::Link(_)) {
            self.follow(&name, &path, &metadata)?;
        }
        (self.visit)(Found::Item(Box::new(Item { name: name.clone(), kind, metadata })))?;
        self.members(&name, members, derived, depth + 1)
    }

    fn members(
        &mut self,
        folder: &str,
        (names, unusable): Members,
        derived: Option<Derived>,
        depth: usize,
    ) -> Result<()> {
        let path = below(self.home, folder);
        let listing = Listing { folder: &path, names: &names };
        let whole = |name: &str| match folder {
            "" => name.to_owned(),
            _ => format!("{folder}/{name}"),
        };
        for name in &names {
            self.one(whole(name), derived.or_else(|| listing.member(name)), depth)?;
        }
        for name in unusable.iter().map(|it| whole(it)) {
            if derived.is_none() && !self.rules.excludes(&name) {
                (self.visit)(Found::Unread(name, "has a name that is not UTF-8".into()))?;
            }
        }
        Ok(())
    }

    fn follow(&mut self, name: &str, link: &Path, metadata: &Metadata) -> Result<()> {
        let target = real_name(self.home, link).filter(|it| is_outside(it));
        let Some((target, there)) = target.zip(link.metadata().ok()) else { return Ok(()) };
        let why_not = match () {
            () if self.real_home.starts_with(&target) => "a folder above the home",
            () if !has_same_owner(metadata, &there) => "another user's",
            () => {
                self.waiting.insert(target.into());
                return Ok(());
            }
        };
        (self.visit)(Found::LeftOut(format!("{target}, to which {name} leads"), why_not))
    }
}

/// There is nothing for a socket, a pipe or a device.
fn look(path: &Path, depth: usize) -> io::Result<Option<(Metadata, Kind, Members)>> {
    let metadata = path.symlink_metadata()?;
    let (kind, members) = match metadata.file_type() {
        it if it.is_file() => (Kind::File, Members::default()),
        it if it.is_dir() && depth >= MAX_DEPTH => {
            return Err(io::Error::other("it lies too deep"));
        }
        it if it.is_dir() => (Kind::Folder, list(path)?),
        it if it.is_symlink() => {
            let target = path.read_link()?.into_os_string().into_string();
            let target = target.map_err(|_| io::Error::other("its target is not UTF-8"))?;
            (Kind::Link(target), Members::default())
        }
        _ => return Ok(None),
    };
    Ok(Some((metadata, kind, members)))
}

fn list(folder: &Path) -> io::Result<Members> {
    let (mut names, mut unusable) = Members::default();
    for entry in fs::read_dir(folder)? {
        match entry?.file_name().into_string() {
            Ok(name) => names.push(name),
            Err(name) => unusable.push(name.to_string_lossy().into_owned()),
        }
    }
    names.sort_unstable();
    Ok((names, unusable))
}

#[cfg(unix)]
fn has_same_owner(link: &Metadata, target: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    [link.uid(), crate::sys::account::own_uid()].contains(&target.uid())
}

#[cfg(not(unix))]
fn has_same_owner(_: &Metadata, _: &Metadata) -> bool {
    true
}
