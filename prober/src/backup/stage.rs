//! The first half of a restore: unpacking and testing the files beside the live ones, which stay as they are.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use readiness_probes::files;
use readiness_probes::path::below;
use serde::{Deserialize, Serialize};

use super::catalog::{Snapshot, Summary};
use super::choose::{self, Choice, Chooser, Copy, Request, Scope};
use super::holdings::{self, Holding};
use super::index::Kind;
use super::judge::{Judge, Verdict};
use super::measure::{Amount, MAX_READ_BYTES, amount};
use super::mounts::Site;
use super::names::{
    self, Names, Patterns, folders_above, is_behind_link, is_outside, is_within, real_name,
    real_path,
};
use super::pieces::Reader;
use super::swap::{self, Attributes, Plan};
use super::{LONGEST_JOB, Place, merge, space};
use crate::sys::console::{Progress, one_line};
use crate::sys::fs::{make_link, make_private_dir, private_file};
use crate::sys::open_files::holders_of;
use crate::sys::owner::Job;
use crate::target::{Contents, Measure};

const MOST_SOURCES: usize = 20;

#[derive(Serialize, Deserialize)]
pub(crate) struct Stage {
    pub place: Place,
    pub kind: String,
    pub contents: Contents,
    pub holdings: Vec<Holding>,
    pub request: Request,
    /// Makes every test, and writes nothing.
    pub dry_run: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Staged {
    /// What is to be put in place. A folder is named only if nothing in it is.
    pub files: Names,
    /// The snapshots that it comes from, newest first.
    pub sources: Vec<Summary>,
    /// What is known against the copies that it takes for want of better ones.
    pub flaws: BTreeSet<String>,
    /// The healthy files that it replaces.
    pub lost: Names,
    pub kept_logins: Names,
    /// What lies behind a link that leads out of the home, or behind a file.
    pub blocked: Names,
    /// For each file that has no good copy, why.
    pub without_copy: Names,
    pub databases: Vec<PathBuf>,
    pub needs_stop: bool,
    pub replaces_any: bool,
    pub has_config: bool,
    /// The keys of the holdings that it puts back.
    pub holdings: Vec<String>,
}

impl Job for Stage {
    type Reply = Staged;
    const NEEDS_OWN_PROCESS: bool = true;
    const SHOWS_PROGRESS: bool = true;

    fn run(mut self) -> Result<Staged> {
        names::follow_links(&self.place.home, &mut self.contents);
        holdings::assess(&self.place.home, &mut self.holdings);
        self.stage().map_err(|error| space::explain(error, &self.place))
    }

    fn extra_time(&self) -> Duration {
        LONGEST_JOB
    }
}

impl Stage {
    fn stage(&self) -> Result<Staged> {
        let home = &self.place.home;
        let mut snapshots = choose::candidates(&self.place, &self.kind, &self.request)?;
        let core = Patterns::new(&self.contents.core)?;
        let (mut choice, named) = self.choose(&mut snapshots, &core)?;
        let blocked = self.remove_blocked(&mut choice);
        let staged = Staged { blocked, ..self.describe(&choice, &snapshots, &core, &named)? };
        let outside = snapshots.iter().flat_map(|it| &it.manifest.outside).map(PathBuf::from);
        let roots: Vec<_> = std::iter::once(real_path(home)).chain(outside).collect();
        let site = |name: &str| {
            Site::of(&below(home, name), &roots)
                .with_context(|| format!("cannot restore {}", one_line(name, 200)))
        };
        let mut needed = BTreeMap::<_, u64>::new();
        for (name, (copy, _)) in &choice.taken {
            let bytes = needed.entry(site(name)?.top).or_default();
            *bytes = bytes.saturating_add(copy.entry.bytes).saturating_add(4096);
        }
        needed.iter().try_for_each(|(top, bytes)| space::ensure_room(top, *bytes))?;
        if self.dry_run || choice.taken.is_empty() {
            return Ok(staged);
        }

        make_private_dir(home).with_context(|| format!("cannot make {}", home.display()))?;
        swap::discard(home)?;
        let sites: Vec<_> = choice.taken.keys().map(|it| site(it)).collect::<Result<_>>()?;
        let has_core = choice.taken.keys().any(|it| core.matches(it));
        let verdicts = self.contents.verdicts.iter().filter(|_| has_core).map(|it| site(it));
        let verdicts: Vec<_> = verdicts.collect::<Result<_>>()?;
        let taken = choice.taken.values().map(|it| &it.0.entry).zip(&sites);
        let made = taken.filter(|(it, _)| it.kind == Kind::Folder);
        let made = made.map(|(it, site)| (site.top.join(&site.rest), it));
        let kept = choice.folders.iter().map(|it| (real_path(&below(home, &it.path)), it));
        let folders = made.chain(kept).map(|(path, it)| (path, Attributes::of(it)));
        let plan = Plan {
            tops: sites.iter().map(|it| it.top.clone()).collect(),
            folders: folders.collect(),
            removals: verdicts.into_iter().map(|it| (it.top, it.rest)).collect(),
        };
        plan.save(home)?;
        let (mut reader, mut progress) = (Reader::default(), Progress::new("unpacking"));
        for ((name, (copy, verdict)), site) in choice.taken.iter().zip(sites) {
            let to = swap::staged_files(home, &site.top).join(site.rest);
            let is_mended = *verdict == Verdict::Mend && self.request.from.is_none();
            let merged = is_mended.then(|| self.merged(&mut reader, copy)).flatten();
            unpack(&mut reader, copy, merged, &to)
                .with_context(|| format!("cannot unpack {}", one_line(name, 200)))?;
            progress.add(copy.entry.bytes);
        }
        Ok(staged)
    }

    /// A copy of jobs or memories, with those that have been made since they were lost.
    fn merged(&self, reader: &mut Reader, Copy { entry, pieces, .. }: &Copy) -> Option<String> {
        let mut watched = self.contents.watched.iter();
        let (_, measure) = watched.find(|(path, measure)| {
            matches!(measure, Measure::Memories | Measure::JobsInFile(_))
                && is_within(&entry.path, path)
                && (*path == entry.path || entry.path.ends_with(".md"))
                && entry.kind == Kind::File
                && entry.bytes <= MAX_READ_BYTES
        })?;
        let live = files::read_text(&below(&self.place.home, &entry.path), MAX_READ_BYTES).ok()?;
        let copy = choose::content(reader, entry, pieces)?;
        let copy = files::text(&copy);
        match measure {
            Measure::Memories => merge::memories(&copy, &live, &self.contents.between_memories),
            _ => merge::jobs(&copy, &live),
        }
    }

    /// Also returns the names that the operator has given.
    fn choose(
        &self,
        snapshots: &mut [Snapshot],
        core: &Patterns,
    ) -> Result<(Choice, BTreeSet<String>)> {
        let (home, request) = (&self.place.home, &self.request);
        let given = if let Scope::Paths(paths) = &request.scope { &paths[..] } else { &[] };
        let spellings: Vec<_> = given.iter().map(|it| spellings(home, it)).collect();
        let named = spellings.iter().flatten().cloned().collect();
        let judge = Judge::new(home, request, &self.contents, &self.holdings, named)?;
        let known: Vec<_> = snapshots.iter().map(|it| it.damage.len()).collect();
        let mut choice = Chooser::new(&self.place, request, &judge, core).choose(snapshots)?;
        for (snapshot, _) in snapshots
            .iter()
            .zip(known)
            .filter(|(it, known)| it.damage.len() > *known && !self.dry_run)
        {
            // The snapshot may be on a volume that is only read.
            let _ = snapshot.record_damage(snapshot.damage.clone());
        }
        for (path, names) in given.iter().zip(&spellings) {
            let why = names.iter().find_map(|it| choice.without_copy.get(it));
            ensure!(why.is_none(), "{}", why.cloned().unwrap_or_default());
            ensure!(
                names.iter().any(|it| choice.found.contains(it)),
                "no snapshot has {}. `prober backups --left-out` says what they leave out",
                path.display()
            );
        }
        let is_vital = |name: &str| core.matches(name) && request.from.is_some();
        let mut lacking = choice.without_copy.iter();
        if let Some((_, why)) = lacking.find(|(name, _)| {
            is_vital(name) || request.scope == Scope::Database || choice.taken.is_empty()
        }) {
            bail!("{why}, and there is no other good copy");
        }
        if request.scope == Scope::Database {
            let main = &self.contents.database;
            match &snapshots[0] {
                _ if choice.has_any => {}
                it if request.from.is_some() => {
                    bail!("the snapshot {} has no {}", it.id(), one_line(main, 80))
                }
                _ => return Err(choose::no_good_snapshot(&self.place)),
            }
            // Where one of several is at fault, the others keep what they have.
            if request.from.is_none() && choice.taken.values().any(|it| it.1 != Verdict::GoBack) {
                choice.taken.retain(|_, it| it.1 != Verdict::GoBack);
            }
        }
        Ok((choice, judge.named))
    }

    /// Nothing is written through a link that leads out of the home, or below what is no folder.
    fn remove_blocked(&self, choice: &mut Choice) -> Names {
        let home = &self.place.home;
        let is_blocked = |name: &&String| {
            let mut above = folders_above(name);
            above.any(|folder| match (choice.taken.get(folder), below(home, folder)) {
                (Some((copy, _)), _) => copy.entry.kind != Kind::Folder,
                (None, path) if path.symlink_metadata().is_err() => false,
                (None, path) if !path.is_dir() => true,
                (None, path) => {
                    path.is_symlink()
                        && !is_outside(name)
                        && real_name(home, folder).is_none_or(|it| is_outside(&it))
                }
            })
        };
        let blocked: Vec<_> = choice.taken.keys().filter(is_blocked).cloned().collect();
        let removed = blocked.iter().filter(|it| {
            choice.taken.remove(*it).is_some_and(|it| it.0.entry.kind != Kind::Folder)
        });
        let removed = removed.collect();
        // The mode of what a link leads to is not the link's to set.
        choice.folders.retain(|it| real_name(home, &it.path).as_ref() == Some(&it.path));
        removed
    }

    fn describe(
        &self,
        choice: &Choice,
        snapshots: &[Snapshot],
        core: &Patterns,
        named: &BTreeSet<String>,
    ) -> Result<Staged> {
        let (home, taken) = (&self.place.home, &choice.taken);
        let in_memory = Patterns::new(&self.contents.kept_in_memory)?;
        let sources: BTreeSet<_> = taken.values().map(|it| it.0.source).collect();
        let mut staged = Staged {
            sources: sources
                .into_iter()
                .take(MOST_SOURCES)
                .map(|it| snapshots[it].summary())
                .collect(),
            kept_logins: choice.kept_logins.iter().collect(),
            without_copy: choice.without_copy.values().collect(),
            replaces_any: taken.values().any(|it| it.1 != Verdict::Missing),
            has_config: taken.contains_key(&self.contents.config),
            ..Staged::default()
        };
        let parents: BTreeSet<_> = taken.keys().flat_map(|it| folders_above(it)).collect();
        for (name, (copy, verdict)) in taken {
            if !parents.contains(name.as_str()) {
                staged.files.add(name);
            }
            if *verdict == Verdict::GoBack {
                staged.lost.add(&self.what_goes(copy, &snapshots[copy.source]));
            }
            let flaw = snapshots[copy.source].manifest.flaws_at(name).next();
            staged.flaws.extend(
                flaw.filter(|_| staged.flaws.len() < MOST_SOURCES)
                    .map(|it| one_line(&it.text, 300)),
            );
            staged.needs_stop |= in_memory.covers(name);
            if copy.entry.kind == Kind::Database {
                let live = below(home, name);
                // The gateway opens its own databases at any moment, but a skill's only while that skill runs.
                let mut watched = self.contents.watched.iter();
                let is_of_skill =
                    watched.any(|(folder, it)| *it == Measure::Skills && is_within(name, folder));
                staged.needs_stop |= core.matches(name)
                    || !is_of_skill
                    || cfg!(windows)
                    || !holders_of(&[real_path(&live)]).is_empty();
                staged.databases.push(live);
            }
        }
        // A loss is over only if all of it has come back.
        let is_restored = |it: &&Holding| {
            let is_covered = named.is_empty() || named.iter().any(|name| is_within(&it.path, name));
            let is_whole = is_covered
                && (!it.is_home() || self.request.scope == Scope::All)
                && !choice
                    .without_copy
                    .keys()
                    .any(|name| is_within(name, &it.path) && !it.is_home());
            taken.keys().any(|name| is_within(name, &it.path)) && (is_whole || it.loss.is_none())
        };
        staged.holdings = self.holdings.iter().filter(is_restored).map(Holding::key).collect();
        Ok(staged)
    }

    fn what_goes(&self, Copy { entry, .. }: &Copy, snapshot: &Snapshot) -> String {
        let of_main =
            snapshot.manifest.history.filter(|_| entry.path == snapshot.manifest.database);
        let history = entry.tally.as_ref().and_then(|it| it.history).or(of_main);
        let measure = Measure::Conversations(self.contents.history.survivors.clone());
        let count = |until| amount(&below(&self.place.home, &entry.path), &measure, Some(until));
        match history.map(|it| [f64::MAX, it.last_message.unwrap_or(f64::MIN)].map(count)) {
            Some([Amount::Count(all), Amount::Count(then)]) => {
                format!("{} ({} later messages)", entry.path, all.saturating_sub(then))
            }
            _ => entry.path.clone(),
        }
    }
}

/// The name that a person has given, and that of what it leads to.
fn spellings(home: &Path, path: &Path) -> Vec<String> {
    let plain: PathBuf = path.strip_prefix(home).unwrap_or(path).components().collect();
    let plain = plain.strip_prefix(".").unwrap_or(&plain).to_string_lossy();
    let given = plain.replace(std::path::MAIN_SEPARATOR, "/");
    let mut names: Vec<_> = std::iter::once(given).chain(real_name(home, path)).collect();
    names.dedup();
    names
}

fn unpack(
    reader: &mut Reader,
    Copy { entry, pieces, .. }: &Copy,
    merged: Option<String>,
    to: &Path,
) -> Result<()> {
    ensure!(!is_behind_link(to), "it would be written through a link");
    to.parent().map_or(Ok(()), make_private_dir)?;
    match &entry.kind {
        // It gets its mode once it is in place, since one that cannot be written cannot be moved.
        Kind::Folder => return Ok(make_private_dir(to)?),
        Kind::Link(target) => make_link(target, to)?,
        Kind::File | Kind::Database => {
            let file = private_file().write(true).create_new(true).open(to)?;
            match merged {
                Some(text) => (&file).write_all(text.as_bytes())?,
                None => reader.extract(entry, pieces, &file)?,
            }
            file.sync_all()?;
        }
    }
    Ok(Attributes::of(entry).apply(to)?)
}

#[cfg(test)]
#[cfg(unix)]
mod tests;
