//! Copying an agent's files into a snapshot that does not count yet, and judging each.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::iter::Peekable;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow};
use readiness_probes::files::{self, ReadError};
use readiness_probes::path::below;
use sha2::{Digest, Sha256};

use super::catalog::Snapshot;
use super::index::{self, Entry, Group, Kind};
use super::integrity::{self, Corrupt, Tally};
use super::manifest::{Flaw, FlawKind, Manifest};
use super::names::{Patterns, is_outside};
use super::pieces::{self, PIECE_BYTES, PIECES_AT_A_TIME, Piece, checksum, digest_of, next_piece};
use super::sources::{Found, Item};
use super::stamp::{self, Stamp};
use super::{archive, database, space};
use crate::settings::Size;
use crate::sys::console::Progress;
use crate::target::Contents;

/// For anything but a database.
const MAX_FILE_BYTES: u64 = 1_000_000_000;
/// A file of this size has pieces of its own.
const LARGE_BYTES: u64 = PIECE_BYTES / 4;
/// About so many small files share a piece. Their names decide where it ends, so one more file moves no other end.
const FILES_IN_PIECE: u8 = 64;
/// How often a file that changes while it is read is read.
const ATTEMPTS: usize = 3;
const MOST_FLAWS: usize = 1000;
const MIXED: &str = "changed while it was read, so its copy may be mixed";

pub(super) struct Draft<'a> {
    folder: &'a Path,
    manifest: Manifest,
    contents: &'a Contents,
    with_history: Patterns,
    pieces: pieces::Writer<'a>,
    index: index::Writer,
    /// What the snapshot before has, from the place that this one has reached.
    earlier: Peekable<Box<dyn Iterator<Item = Group>>>,
    /// A file that has stopped being a database is then taken for a plain one.
    accepts_loss: bool,
    /// The small files that wait for their piece to be full, and their size in it.
    small: (Vec<Item>, u64),
    databases: Vec<Entry>,
    fingerprint: Sha256,
    progress: Progress,
}

pub(super) struct Finished {
    pub manifest: Manifest,
    pub databases: Vec<Entry>,
    /// The snapshot before this one has a damaged piece.
    pub has_met_damage: bool,
}

impl<'a> Draft<'a> {
    pub(super) fn new(
        folder: &'a Path,
        manifest: Manifest,
        contents: &'a Contents,
        earlier: Option<&Snapshot>,
        accepts_loss: bool,
    ) -> Result<Self> {
        let groups = earlier.and_then(|it| it.groups().ok()).into_iter().flatten().flatten();
        let groups: Box<dyn Iterator<Item = Group>> = Box::new(groups);
        Ok(Self {
            folder,
            manifest,
            contents,
            with_history: Patterns::new(&contents.history.databases)?,
            pieces: pieces::Writer::new(folder)?,
            index: index::Writer::new(folder)?,
            earlier: groups.peekable(),
            accepts_loss,
            small: Default::default(),
            databases: Vec::new(),
            fingerprint: Sha256::new(),
            progress: Progress::new("saving"),
        })
    }

    /// Only a fault of the snapshot's own disk is an error. A file's fault is recorded, and costs no other file.
    pub(super) fn add(&mut self, found: Found) -> Result<()> {
        match found {
            Found::LeftOut(..) => {}
            Found::Unread(name, cause) => self.skip(&name, cause),
            Found::Item(item) if self.stands_alone(&item) => {
                self.add_small()?;
                self.add_alone(&item).with_context(|| format!("cannot copy {}", item.name))?;
            }
            Found::Item(item) => {
                let is_last = Sha256::digest(&item.name)[0].is_multiple_of(FILES_IN_PIECE);
                self.small.1 +=
                    1024 + if item.kind == Kind::File { item.metadata.len() } else { 0 };
                self.small.0.push(*item);
                if is_last || self.small.1 >= PIECE_BYTES {
                    self.add_small()?;
                }
            }
        }
        Ok(())
    }

    /// Writes all but the manifest.
    pub(super) fn finish(mut self) -> Result<Finished> {
        self.add_small()?;
        // An index that breaks off has no such last group.
        let end = self.earlier.by_ref().last().filter(|it| it.entries.is_empty());
        let end = end.map(|it| it.pieces);
        self.pieces.has_met_damage |= end.is_none();
        let pieces = self.pieces.add(&[archive::END.into()], &end.unwrap_or_default())?;
        self.index.add(&Group { entries: Vec::new(), pieces })?;
        self.index.finish()?;
        self.pieces.finish();
        self.manifest.fingerprint = format!("{:x}", self.fingerprint.finalize());
        let Self { manifest, databases, pieces, .. } = self;
        Ok(Finished { manifest, databases, has_met_damage: pieces.has_met_damage })
    }

    fn source(&self, item: &Item) -> PathBuf {
        below(&self.manifest.home, &item.name)
    }

    fn stands_alone(&self, item: &Item) -> bool {
        let bytes = item.metadata.len();
        // A database is a whole number of pages, which spares nearly every other file an opening.
        let is_database = || bytes.is_multiple_of(512) && database::has_header(&self.source(item));
        item.kind == Kind::File
            && (bytes >= LARGE_BYTES || database::has_usual_ending(&item.name) || is_database())
    }

    /// The group that began with this name in the snapshot before.
    fn earlier_group(&mut self, name: &str) -> Option<Group> {
        let order = |group: &Group| {
            let first = &group.entries.first()?.path;
            Some((is_outside(first), Path::new(first)).cmp(&(is_outside(name), Path::new(name))))
        };
        while self.earlier.next_if(|it| order(it).is_some_and(|it| it.is_lt())).is_some() {}
        self.earlier.next_if(|it| order(it).is_some_and(|it| it.is_eq()))
    }

    /// Takes over a group whose files all have the stamps that they had then.
    fn reuse(&mut self, earlier: Option<&Group>, now: &[(&str, Option<Stamp>)]) -> Result<bool> {
        let Some(earlier) = earlier else { return Ok(false) };
        let then = earlier.entries.iter().map(|it| (it.path.as_str(), it.stamp));
        let is_same = now.iter().all(|it| it.1.is_some()) && then.eq(now.iter().copied());
        if !is_same || !self.pieces.reuse(&earlier.pieces)? {
            return Ok(false);
        }
        self.record(earlier).map(|()| true)
    }

    fn add_small(&mut self) -> Result<()> {
        let (items, _) = std::mem::take(&mut self.small);
        let Some(first) = items.first() else { return Ok(()) };
        let earlier = self.earlier_group(&first.name);
        let now: Vec<_> = items.iter().map(|it| (&*it.name, Stamp::of(&it.metadata))).collect();
        if self.reuse(earlier.as_ref(), &now)? {
            return Ok(());
        }
        let (mut entries, mut piece, mut grown) = (Vec::new(), Vec::new(), Vec::new());
        for item in &items {
            let read = match item.kind {
                Kind::File => read_small(item, &self.source(item)),
                _ => Ok((Entry::new(&item.name, item.kind.clone(), &item.metadata), Vec::new())),
            };
            match read {
                Ok((entry, _)) if piece.len() as u64 + entry.bytes > 2 * PIECE_BYTES => {
                    grown.push(item)
                }
                Ok((entry, content)) => {
                    piece.extend(archive::header(&entry)?);
                    entries.push(Entry { offset: piece.len() as u64, ..entry });
                    piece.extend(content);
                    archive::pad(&mut piece);
                }
                Err(ReadError::TooLarge(_)) => grown.push(item),
                Err(ReadError::Missing) => {}
                Err(cause) => self.skip(&item.name, cause),
            }
        }
        if !entries.is_empty() {
            let pieces = self.pieces.add(&[piece], &earlier.map_or(Vec::new(), |it| it.pieces))?;
            self.record(&Group { entries, pieces })?;
        }
        grown.into_iter().try_for_each(|item| self.add_alone(item))
    }

    fn add_alone(&mut self, item: &Item) -> Result<()> {
        let (source, earlier) = (self.source(item), self.earlier_group(&item.name));
        let was_database =
            earlier.iter().flat_map(|it| &it.entries).any(|it| it.kind == Kind::Database);
        // A new database is empty until its first write.
        let is_database = database::has_header(&source)
            || was_database && !self.accepts_loss
            || item.name == self.contents.database && item.metadata.len() > 0;
        let stamp =
            if is_database { Stamp::of_database(&source) } else { Stamp::of(&item.metadata) };
        if is_database == was_database && self.reuse(earlier.as_ref(), &[(&item.name, stamp)])? {
            return Ok(());
        }
        let earlier = earlier.map_or(Vec::new(), |it| it.pieces);
        let group = match is_database {
            true => {
                let copy = self.folder.join("copy");
                let entry =
                    Entry { stamp, ..Entry::new(&item.name, Kind::Database, &item.metadata) };
                let added = self.add_database(entry, &source, &copy, &earlier);
                database::remove(&copy);
                added?
            }
            false => self.add_large(&item.name, &source, &earlier)?,
        };
        group.map_or(Ok(()), |group| self.record(&group))
    }

    fn add_large(&mut self, name: &str, source: &Path, earlier: &[Piece]) -> Result<Option<Group>> {
        let (start, mut last) = (self.pieces.count, None);
        for _ in 0..ATTEMPTS {
            self.pieces.truncate(start)?;
            let opened = files::open(source).and_then(|(file, before)| match before.len() {
                ..=MAX_FILE_BYTES => Ok((file, before)),
                _ => Err(ReadError::TooLarge(MAX_FILE_BYTES)),
            });
            let stored = match opened {
                Ok((file, before)) => self
                    .store(Entry::new(name, Kind::File, &before), &file, earlier)?
                    .map(|group| (group, stamp::has_stayed(&file, &before)))
                    .map_err(ReadError::Unreadable),
                Err(cause) => Err(cause),
            };
            match stored {
                Ok((group, true)) => return Ok(Some(group)),
                Ok((group, false)) => last = Some(group),
                Err(cause) => {
                    match cause {
                        ReadError::Missing => {}
                        ReadError::TooLarge(most) => {
                            self.skip(name, format_args!("is larger than {}", Size(most as f64)))
                        }
                        _ => self.skip(name, cause),
                    }
                    return Ok(None);
                }
            }
        }
        last.iter_mut().flat_map(|it| &mut it.entries).for_each(mark_mixed);
        Ok(last)
    }

    /// Checks the copy on one core while it is stored on another. A damaged one is stored as it is.
    fn add_database(
        &mut self,
        mut entry: Entry,
        source: &Path,
        copy: &Path,
        earlier: &[Piece],
    ) -> Result<Option<Group>> {
        let name = entry.path.clone();
        // With no header it is a database in name only, and has the limit of any other file.
        if entry.bytes > MAX_FILE_BYTES
            && files::open(source).is_ok()
            && !database::has_header(source)
        {
            let cause = "is damaged (it has no SQLite header)";
            self.manifest.flaws.push(flaw(&name, FlawKind::Damaged, cause));
            return Ok(None);
        }
        let wal_bytes = database::beside(source, "-wal").metadata().map_or(0, |it| it.len());
        space::ensure_room(self.folder, entry.bytes.saturating_add(wal_bytes))?;
        let (mut obstacle, mut is_of_one_moment) = (database::copy(source, copy).err(), true);
        let mut damage = obstacle.take_if(|it| it.is::<Corrupt>());
        if obstacle.is_some() || damage.is_some() {
            let mut attempts = (0..ATTEMPTS).map(|_| database::copy_files(source, copy));
            match attempts.find(|it| !matches!(it, Ok(false))).transpose() {
                Ok(steady) => is_of_one_moment = steady.is_some(),
                Err(error) if error.downcast_ref().is_some_and(is_disk_full) => return Err(error),
                Err(error) => {
                    if source.exists() {
                        self.skip(&name, format_args!("cannot be copied: {error}"));
                    }
                    return Ok(None);
                }
            }
            damage = damage.or_else(|| database::recover(copy).err());
        }
        let file = File::open(copy)?;
        entry.bytes = file.metadata()?.len();
        let query = self.with_history.matches(&name).then_some(&*self.contents.history.count);
        let (stored, checked) = std::thread::scope(|scope| {
            let checked = scope.spawn(|| damage.map_or_else(|| check(copy, query), Err));
            (self.store(entry, &file, earlier), checked.join())
        });
        let mut group = stored??;
        let entry = &mut group.entries[0];
        match checked.map_err(|_| anyhow!("its check has crashed"))? {
            _ if !is_of_one_moment && obstacle.is_some() => mark_mixed(entry),
            Ok(mut tally) => {
                let how = obstacle.map(|cause| format!("was copied as a plain file ({cause})"));
                tally.note = tally.note.or(how);
                entry.tally = Some(tally.into());
            }
            Err(cause) if cause.is::<Corrupt>() => {
                entry.flaw = Some(
                    flaw(&name, FlawKind::Damaged, format_args!("is damaged ({cause})")).into(),
                );
            }
            Err(cause) => {
                let cause = format_args!("could not be checked ({cause})");
                (entry.flaw, entry.stamp) =
                    (Some(flaw(&name, FlawKind::Unverified, cause).into()), None);
            }
        }
        Ok(Some(group))
    }

    /// Stores one file in pieces of its own. The inner error is the file's, and nothing is stored then.
    fn store(
        &mut self,
        mut entry: Entry,
        file: &File,
        earlier: &[Piece],
    ) -> Result<io::Result<Group>> {
        let (start, header) = (self.pieces.count, archive::header(&entry)?);
        entry.offset = header.len() as u64;
        let (mut pieces, mut batch) = (self.pieces.add(&[header], earlier)?, Vec::new());
        let (mut left, mut of_last) = (entry.bytes, None);
        while left > 0 {
            let bytes = left.min(PIECE_BYTES);
            let mut content = match next_piece(file, bytes) {
                Ok(content) => content,
                Err(cause) => return Ok(self.pieces.truncate(start).map(|()| Err(cause))?),
            };
            // One that has shrunk is found out by its stamp.
            content.resize(bytes as usize, 0);
            left -= bytes;
            if left == 0 {
                of_last = Some(checksum(&content));
                archive::pad(&mut content);
            }
            batch.push(content);
            if left == 0 || batch.len() == PIECES_AT_A_TIME {
                pieces.extend(self.pieces.add(&std::mem::take(&mut batch), earlier)?);
                self.progress.show(self.manifest.files, self.manifest.bytes + entry.bytes - left);
            }
        }
        let others = pieces.iter().take(pieces.len() - 1).skip(1).map(|it| it.sha256.clone());
        entry.digest = digest_of(&others.chain(of_last).collect::<Vec<_>>());
        Ok(Ok(Group { entries: vec![entry], pieces }))
    }

    fn record(&mut self, group: &Group) -> Result<()> {
        for entry in &group.entries {
            let Entry { path, kind, mode, digest, .. } = entry;
            self.fingerprint.update(serde_json::to_vec(&(path, kind, mode, digest))?);
            self.manifest.files += usize::from(entry.has_content());
            self.manifest.bytes += entry.bytes;
            self.manifest.flaws.extend(entry.flaw.as_deref().cloned());
            if let Some(Tally { history, note, .. }) = entry.tally.as_deref() {
                self.manifest.notes.extend(note.as_ref().map(|note| format!("{path} {note}")));
                if *path == self.manifest.database {
                    self.manifest.history = *history;
                }
            }
            self.databases.extend((*kind == Kind::Database).then(|| entry.clone()));
        }
        self.progress.show(self.manifest.files, self.manifest.bytes);
        self.index.add(group)
    }

    fn skip(&mut self, name: &str, cause: impl std::fmt::Display) {
        if self.manifest.flaws.len() < MOST_FLAWS {
            self.manifest.flaws.push(flaw(name, FlawKind::Unverified, cause));
        }
    }
}

fn read_small(item: &Item, source: &Path) -> Result<(Entry, Vec<u8>), ReadError> {
    let mut attempt = 0;
    loop {
        attempt += 1;
        let (file, before) = files::open(source)?;
        if before.len() > PIECE_BYTES {
            return Err(ReadError::TooLarge(PIECE_BYTES));
        }
        let mut entry = Entry::new(&item.name, Kind::File, &before);
        let content = next_piece(&file, before.len())?;
        (entry.bytes, entry.digest) = (content.len() as u64, digest_of(&[checksum(&content)]));
        if !stamp::has_stayed(&file, &before) {
            if attempt < ATTEMPTS {
                continue;
            }
            mark_mixed(&mut entry);
        }
        return Ok((entry, content));
    }
}

fn check(copy: &Path, history: Option<&str>) -> Result<Tally> {
    let connection = database::open_at_rest(copy)?;
    let has_stale_index = integrity::check(&connection)?;
    let note = has_stale_index.then(|| "has a stale index, which SQLite's REINDEX mends".into());
    Ok(Tally { note, ..integrity::tally(&connection, history)? })
}

fn flaw(name: &str, kind: FlawKind, clause: impl std::fmt::Display) -> Flaw {
    Flaw { path: name.into(), kind, text: format!("{name} {clause}") }
}

fn mark_mixed(entry: &mut Entry) {
    (entry.flaw, entry.stamp) = (Some(flaw(&entry.path, FlawKind::Unverified, MIXED).into()), None);
}

fn is_disk_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}
