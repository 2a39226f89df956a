//! Which copy of each file a restore takes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, anyhow, bail, ensure};
use jiff::Timestamp;
use readiness_probes::path::below;
use serde::{Deserialize, Serialize};

use super::Place;
use super::catalog::{self, Snapshot};
use super::index::{Entry, Group, Kind};
use super::judge::{Judge, Verdict};
use super::manifest::{FlawKind, Manifest};
use super::measure::MAX_READ_BYTES;
use super::names::{Patterns, is_outside, is_within};
use super::pieces::{Damage, Piece, Reader};
use super::swap::STAGING;
use crate::sys::console::{Progress, one_line};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Request {
    pub scope: Scope,
    /// A snapshot's id or whole path. Without one, each file comes from its newest good copy.
    pub from: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Scope {
    /// The database that has the conversations, and those that it goes with.
    Database,
    All,
    /// Files and folders, each below the home or by its whole path.
    Paths(Vec<PathBuf>),
}

/// One file of one snapshot.
pub(super) struct Copy {
    pub entry: Entry,
    pub pieces: Rc<[Piece]>,
    /// The snapshot's place among the candidates.
    pub source: usize,
}

#[derive(Default)]
pub(super) struct Choice {
    pub taken: BTreeMap<String, (Copy, Verdict)>,
    pub kept_logins: BTreeSet<String>,
    /// What should come back and has no good copy, and why.
    pub without_copy: BTreeMap<String, String>,
    /// The folders that are there, and whose mode or time goes back too.
    pub folders: Vec<Entry>,
    /// The names that the operator gave, and that some snapshot has.
    pub found: BTreeSet<String>,
    /// Whether any snapshot has anything in the scope.
    pub has_any: bool,
}

/// The snapshots that a restore may take from, best first.
pub(super) fn candidates(place: &Place, kind: &str, request: &Request) -> Result<Vec<Snapshot>> {
    let Place { home, folder, .. } = place;
    let all = match &request.from {
        Some(from) => vec![Snapshot::named(place, from)?],
        None => {
            let all = catalog::read_all(place)?.into_iter().flat_map(|it| it.1);
            let mut all: Vec<_> = all.filter(|it| !it.manifest.before_restore).collect();
            // Another home's are taken only if there is none of this home's, as on a new machine.
            let own = all.iter().find(|it| it.manifest.home == *home);
            let origin = own.or(all.first()).map(|it| it.manifest.home.clone());
            all.retain(|it| Some(&it.manifest.home) == origin.as_ref());
            all
        }
    };
    let Some(first) = all.first() else { return Err(no_good_snapshot(place)) };
    let (id, Manifest { kind: made_of, home: origin, database, .. }) =
        (first.id(), &first.manifest);
    ensure!(made_of == kind, "{id} is a snapshot of another kind of agent");
    let is_here = [Some(folder.clone()), place.former_folder()]
        .contains(&first.path.parent().map(Into::into));
    ensure!(
        origin == home || is_here && request.from.is_some() || !below(home, database).exists(),
        "{id} is a snapshot of another home, {}. If you want it all the same, have it in {}, and add --from {id}",
        one_line(&origin.to_string_lossy(), 200),
        folder.display()
    );
    Ok(all)
}

pub(super) fn no_good_snapshot(place: &Place) -> anyhow::Error {
    let folder = place.folder.display();
    anyhow!(
        "there is no good snapshot in {folder}. If there is one elsewhere, give its folder with --from"
    )
}

pub(super) struct Chooser<'a> {
    place: &'a Place,
    request: &'a Request,
    judge: &'a Judge<'a>,
    core: &'a Patterns,
    reader: Reader,
    progress: Progress,
    /// The names that need no older copy.
    settled: BTreeSet<String>,
    /// Copies that are taken only if there is no good one.
    second_best: BTreeMap<String, Copy>,
    /// The files that the snapshot at hand has only as ruins, so that the one before it is asked.
    ruins: BTreeSet<String>,
    /// What was already a ruin at this time was meant to be.
    accepted: Option<Timestamp>,
    choice: Choice,
}

impl<'a> Chooser<'a> {
    pub(super) fn new(
        place: &'a Place,
        request: &'a Request,
        judge: &'a Judge<'a>,
        core: &'a Patterns,
    ) -> Self {
        let (reader, settled, second_best, ruins, accepted, choice) = Default::default();
        let progress = Progress::new("testing");
        Self {
            place,
            request,
            judge,
            core,
            reader,
            progress,
            settled,
            second_best,
            ruins,
            accepted,
            choice,
        }
    }

    /// The newest snapshot says which files there should be, so nothing that was deleted long ago comes back. An
    /// older one is asked only for what the newer ones have lost, or have no good copy of.
    pub(super) fn choose(mut self, snapshots: &mut [Snapshot]) -> Result<Choice> {
        let mut open = BTreeSet::from([String::new()]);
        self.accepted = snapshots.first().and_then(|it| it.manifest.accepted);
        for (source, snapshot) in snapshots.iter_mut().enumerate() {
            let mut unfound = self.judge.named.clone();
            unfound.retain(|it| !self.choice.found.contains(it));
            open.extend(unfound);
            let ruins = std::mem::take(&mut self.ruins);
            if open.is_empty() && ruins.is_empty() {
                break;
            }
            let groups = snapshot.groups();
            let read = groups.and_then(|mut all| {
                all.try_for_each(|it| self.offer(snapshot, source, it?, &open, &ruins))
            });
            match read {
                Err(cause) if self.request.from.is_some() => {
                    bail!("the snapshot {} is {cause:#}", snapshot.id())
                }
                Err(cause) => drop(snapshot.damage.insert(String::new(), format!("it is {cause}"))),
                Ok(()) if snapshot.manifest.has_loss() => {}
                Ok(()) => {
                    let flawed = snapshot.manifest.flaws.iter().map(|it| &it.path);
                    let flawed =
                        flawed.chain(snapshot.damage.keys()).chain(self.choice.without_copy.keys());
                    let narrower = |name: &String| {
                        let each =
                            open.iter().filter(|it| is_within(name, it) || is_within(it, name));
                        each.map(|it| if it.len() > name.len() { it } else { name }.clone())
                            .collect::<Vec<_>>()
                    };
                    open = flawed.flat_map(narrower).collect();
                }
            }
            self.ruins.extend(ruins.into_iter().filter(|it| snapshot.has_flaw_at(it)));
        }
        for copy in std::mem::take(&mut self.second_best).into_values() {
            if !self.settled.contains(&copy.entry.path) {
                self.take(&mut snapshots[copy.source], copy)?;
            }
        }
        Ok(self.choice)
    }

    fn offer(
        &mut self,
        snapshot: &mut Snapshot,
        source: usize,
        group: Group,
        open: &BTreeSet<String>,
        ruins: &BTreeSet<String>,
    ) -> Result<()> {
        let pieces: Rc<[Piece]> = group.pieces.into();
        for entry in group.entries {
            let name = entry.path.clone();
            let is_open = open.iter().any(|it| is_within(&name, it) || is_within(it, &name))
                || entry.kind == Kind::File && ruins.contains(&name);
            if !is_open || self.settled.contains(&name) || !self.is_in_scope(&entry, snapshot) {
                continue;
            }
            self.choice.has_any = true;
            let copy = Copy { entry, pieces: pieces.clone(), source };
            // A copy that is as ruined as the file helps nobody who names it, or who has had a loss.
            let is_suspect = self.judge.named.contains(&name) || snapshot.manifest.has_loss();
            let is_old_ruin = self.is_old_ruin(&copy, snapshot);
            self.ruins.extend(is_old_ruin.then(|| name.clone()));
            let is_useless = is_suspect && self.is_ruin(&copy);
            let is_blank = copy.entry.bytes == 0 && !matches!(copy.entry.kind, Kind::Link(_));
            let named = self.judge.named.iter().filter(|it| is_within(&name, it));
            self.choice.found.extend(named.filter(|_| !is_blank && !is_useless).cloned());
            let is_doubtful = snapshot.manifest.flaws_at(&name).next().is_some()
                || is_useless
                || is_old_ruin
                || is_blank && self.judge.named.contains(&name);
            match &copy.entry.flaw {
                Some(flaw) if flaw.kind == FlawKind::Damaged => {
                    if matches!(
                        self.verdict(&copy),
                        Verdict::Missing | Verdict::Mend | Verdict::GoBack
                    ) {
                        self.choice.without_copy.entry(name).or_insert(flaw.text.clone());
                    }
                }
                _ if is_doubtful && self.request.from.is_none() => {
                    self.second_best.entry(name).or_insert(copy);
                }
                _ => self.take(snapshot, copy)?,
            }
        }
        Ok(())
    }

    fn is_in_scope(&self, entry: &Entry, snapshot: &Snapshot) -> bool {
        let name = &entry.path;
        match &self.request.scope {
            // A copy must not take the place of the restore's own plan.
            _ if is_within(name, STAGING) => false,
            Scope::All => true,
            Scope::Database => {
                entry.kind == Kind::Database
                    && (self.core.matches(name) || *name == snapshot.manifest.database)
            }
            Scope::Paths(_) => self.judge.named.iter().any(|it| {
                is_within(name, it)
                    || is_within(it, name) && !below(&self.place.home, name).exists()
            }),
        }
    }

    fn verdict(&mut self, Copy { entry, pieces, .. }: &Copy) -> Verdict {
        self.judge.verdict(entry, &mut || content(&mut self.reader, entry, pieces))
    }

    fn is_ruin(&mut self, Copy { entry, pieces, .. }: &Copy) -> bool {
        entry.kind == Kind::File
            && entry.bytes <= MAX_READ_BYTES
            && content(&mut self.reader, entry, pieces)
                .is_some_and(|it| self.judge.is_ruin(&entry.path, &it))
    }

    /// Whether the file needs a good copy, and was already ruined when this one was made.
    fn is_old_ruin(&mut self, copy: &Copy, snapshot: &Snapshot) -> bool {
        self.request.from.is_none()
            && copy.entry.kind == Kind::File
            && self.accepted < Some(snapshot.manifest.made)
            && self.judge.may_be_ruined_unnoticed(&copy.entry.path)
            && self.is_ruin(copy)
    }

    /// Settles a name with this copy, unless the copy is needed and proves damaged.
    fn take(&mut self, snapshot: &mut Snapshot, copy: Copy) -> Result<()> {
        let (name, verdict) = (copy.entry.path.clone(), self.verdict(&copy));
        self.choice.found.extend(self.judge.named.get(&name).cloned());
        match verdict {
            Verdict::Leave if copy.entry.kind == Kind::Folder && self.request.from.is_some() => {
                self.choice.folders.push(copy.entry);
            }
            Verdict::Leave => {}
            Verdict::KeepLogin => drop(self.choice.kept_logins.insert(name.clone())),
            _ if is_outside(&name)
                && snapshot.manifest.home != self.place.home
                && !self.judge.named.iter().any(|it| is_within(&name, it)) =>
            {
                let why =
                    format!("{name} lay outside another home, and comes back only if you name it");
                self.choice.without_copy.insert(name, why);
                return Ok(());
            }
            _ => {
                self.progress.add(copy.entry.bytes);
                if let Err(error) = self.reader.extract(&copy.entry, &copy.pieces, io::sink()) {
                    let Damage(how) = error.downcast()?;
                    let why = format!("the snapshot {} is damaged: {how}", snapshot.id());
                    snapshot.damage.insert(name.clone(), how);
                    self.choice.without_copy.entry(name).or_insert(why);
                    return Ok(());
                }
                self.choice.taken.insert(name.clone(), (copy, verdict));
            }
        }
        self.choice.without_copy.remove(&name);
        self.settled.insert(name);
        Ok(())
    }
}

pub(super) fn content(reader: &mut Reader, entry: &Entry, pieces: &[Piece]) -> Option<Vec<u8>> {
    let mut content = Vec::new();
    reader.extract(entry, pieces, &mut content).ok().map(|()| content)
}
