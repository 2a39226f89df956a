//! A snapshot's compressed pieces. One that the snapshot before has is a hard link to that one, so each snapshot
//! is whole by itself, and deleting one harms no other.
//!
//! A large file's pieces have a fixed size. SQLite changes pages in place, so most of a database's stay the same.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, ensure};
use readiness_probes::files::{self, read_limited};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use zstd::bulk::Compressor;

use super::index::Entry;
use super::space;
use crate::sys::console::one_line;
use crate::sys::fs::{make_private_dir, private_file, replace_file, sync_folder};

pub(super) const PIECE_BYTES: u64 = 1 << 20;
/// A piece of small files is cut only after the file that fills it.
const MAX_PIECE_BYTES: u64 = 4 * PIECE_BYTES;
/// So many are stored side by side, so that some are compressed while others wait for the disk.
pub(super) const PIECES_AT_A_TIME: usize = 6;
const FOLDER: &str = "pieces";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Piece {
    /// The length and the checksum of its content before compression.
    pub bytes: u64,
    pub sha256: String,
    pub stored_sha256: String,
    #[serde(skip)]
    pub path: PathBuf,
}

pub(super) fn path(snapshot: &Path, number: usize) -> PathBuf {
    snapshot.join(FOLDER).join(format!("{number:08}.zst"))
}

/// Adds pieces to one snapshot, in order.
pub(super) struct Writer<'a> {
    snapshot: &'a Path,
    pub count: usize,
    /// A piece of the snapshot before has proved damaged.
    pub has_met_damage: bool,
}

impl<'a> Writer<'a> {
    pub(super) fn new(snapshot: &'a Path) -> Result<Self> {
        make_private_dir(&snapshot.join(FOLDER))?;
        Ok(Self { snapshot, count: 0, has_met_damage: false })
    }

    /// Adds all of these, or none if any is damaged.
    pub(super) fn reuse(&mut self, earlier: &[Piece]) -> Result<bool> {
        if !earlier.iter().all(is_whole) {
            self.has_met_damage = true;
            return Ok(false);
        }
        for piece in earlier {
            self.share(piece, &path(self.snapshot, self.count))?;
            self.count += 1;
        }
        Ok(true)
    }

    /// Adds a piece for each of `contents`, which is one of `earlier` if that has the same.
    pub(super) fn add(&mut self, contents: &[Vec<u8>], earlier: &[Piece]) -> Result<Vec<Piece>> {
        let store = |(index, content): (usize, &Vec<u8>)| {
            let path = path(self.snapshot, self.count + index);
            self.store(content, &path, earlier)
                .with_context(|| format!("cannot write {}", path.display()))
        };
        let stored: Result<Vec<_>> = std::thread::scope(|scope| {
            let mut each = contents.iter().enumerate();
            let first = each.next();
            let threads: Vec<_> = each.map(|it| scope.spawn(move || store(it))).collect();
            let others = threads
                .into_iter()
                .map(|it| it.join().unwrap_or_else(|_| Err(anyhow!("its thread has crashed"))));
            first.map(store).into_iter().chain(others).collect()
        });
        let (pieces, damage): (Vec<_>, Vec<_>) = stored?.into_iter().unzip();
        self.has_met_damage |= damage.contains(&true);
        self.count += pieces.len();
        Ok(pieces)
    }

    /// Takes back the pieces after the first `count`.
    pub(super) fn truncate(&mut self, count: usize) -> io::Result<()> {
        let added = count..std::mem::replace(&mut self.count, count);
        added.into_iter().try_for_each(|number| fs::remove_file(path(self.snapshot, number)))
    }

    pub(super) fn finish(&self) {
        sync_folder(&self.snapshot.join(FOLDER));
    }

    /// Whether shared or written, a piece is read back before it counts. It also says whether the one that it
    /// would have shared is damaged.
    fn store(&self, content: &[u8], path: &Path, earlier: &[Piece]) -> Result<(Piece, bool)> {
        let sha256 = checksum(content);
        let same = earlier.iter().find(|it| it.sha256 == sha256);
        if let Some(same) = same.filter(|it| is_whole(it)) {
            return self.share(same, path).map(|()| (same.clone(), false));
        }
        let packed = pack(content)?;
        self.write(&packed, path)?;
        let (bytes, stored_sha256) = (content.len() as u64, checksum(&packed));
        let piece = Piece { bytes, sha256, stored_sha256, path: path.into() };
        ensure!(unpack(&piece).is_ok_and(|it| it == content), "the disk gives back something else");
        Ok((piece, same.is_some()))
    }

    /// Some file systems have no hard links.
    fn share(&self, piece: &Piece, path: &Path) -> Result<()> {
        fs::hard_link(&piece.path, path).or_else(|_| self.write(&fs::read(&piece.path)?, path))
    }

    fn write(&self, packed: &[u8], path: &Path) -> Result<()> {
        space::ensure_room(self.snapshot, packed.len() as u64)?;
        let mut file = private_file().write(true).create_new(true).open(path)?;
        file.write_all(packed)?;
        Ok(file.sync_all()?)
    }
}

/// The snapshot is at fault, and not the place that it is read into.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Damage(pub String);

/// Reads files out of pieces. It keeps the last piece, which the next small file is likely to be in.
#[derive(Default)]
pub(super) struct Reader {
    last: Option<(PathBuf, Result<Vec<u8>>)>,
}

impl Reader {
    /// Writes out one file, and fails with [`Damage`] unless that is what was stored.
    pub(super) fn extract(
        &mut self,
        entry: &Entry,
        pieces: &[Piece],
        mut to: impl Write,
    ) -> Result<()> {
        let damage =
            |what: &str| Damage(format!("its copy of {} {what}", one_line(&entry.path, 80)));
        let (mut skip, mut left) = (entry.offset, entry.bytes);
        for piece in pieces {
            let taken = piece.bytes.saturating_sub(skip).min(left);
            if taken > 0 {
                let content = self.content(piece).as_ref();
                let content = content.map_err(|cause| damage(&cause.to_string()))?;
                to.write_all(&content[skip as usize..][..taken as usize])?;
            }
            (skip, left) = (skip.saturating_sub(piece.bytes), left - taken);
        }
        ensure!(left == 0, damage("is incomplete"));
        Ok(())
    }

    fn content(&mut self, piece: &Piece) -> &Result<Vec<u8>> {
        self.last.take_if(|(path, _)| *path != piece.path);
        &self.last.get_or_insert_with(|| (piece.path.clone(), read(piece))).1
    }
}

/// Whether `file` has just what the snapshot does.
pub(super) fn is_same(entry: &Entry, file: &Path) -> bool {
    let Ok((file, metadata)) = files::open(file) else { return false };
    let next = |_| next_piece(&file, PIECE_BYTES).map(|content| checksum(&content));
    let sums = (0..entry.bytes.div_ceil(PIECE_BYTES)).map(next);
    metadata.len() == entry.bytes
        && sums.collect::<io::Result<Vec<_>>>().is_ok_and(|sums| digest_of(&sums) == entry.digest)
}

/// The next `bytes` of a file, or fewer at its end.
pub(super) fn next_piece(file: impl Read, bytes: u64) -> io::Result<Vec<u8>> {
    let mut content = Vec::with_capacity(bytes.min(PIECE_BYTES) as usize);
    file.take(bytes).read_to_end(&mut content).map(|_| content)
}

/// A file's digest, from the checksum of each [`PIECE_BYTES`] of it.
pub(super) fn digest_of(checksums: &[String]) -> String {
    let whole = match checksums {
        [only] => only.clone(),
        all => checksum(all.concat().as_bytes()),
    };
    whole.chars().take(32).collect()
}

/// One that was mended, or is in version 1 of the format, may have the right content in other bytes.
pub(super) fn is_sound(piece: &Piece) -> bool {
    is_whole(piece) || read(piece).is_ok()
}

/// Puts `sound`, which has the same content, in the place of a bad piece.
pub(super) fn replace(bad: &Piece, sound: &Piece) -> Result<()> {
    let link = bad.path.with_extension("new");
    let linked = fs::hard_link(&sound.path, &link).and_then(|()| fs::rename(&link, &bad.path));
    let _ = fs::remove_file(link);
    linked.or_else(|_| rewrite(bad, &read(sound)?))
}

/// Stores a bad piece anew, if `content` is what it had.
pub(super) fn rewrite(bad: &Piece, content: &[u8]) -> Result<()> {
    ensure!(checksum(content) == bad.sha256, "that is not its content");
    let (folder, packed) = (bad.path.parent().context("it has no folder")?, pack(content)?);
    make_private_dir(folder)?;
    space::ensure_room(folder, packed.len() as u64)?;
    Ok(replace_file(&bad.path, &packed, true)?)
}

fn is_whole(piece: &Piece) -> bool {
    read_packed(piece).is_ok_and(|packed| checksum(&packed) == piece.stored_sha256)
}

fn read(piece: &Piece) -> Result<Vec<u8>> {
    let content = unpack(piece).map_err(|cause| anyhow!("has a piece that {cause}"))?;
    ensure!(checksum(&content) == piece.sha256, "fails its checksum");
    ensure!(content.len() as u64 == piece.bytes, "is incomplete");
    Ok(content)
}

fn pack(content: &[u8]) -> io::Result<Vec<u8>> {
    let mut compressor = Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
    compressor.include_checksum(true)?;
    compressor.compress(content)
}

fn read_packed(piece: &Piece) -> Result<Vec<u8>> {
    read_limited(&piece.path, MAX_PIECE_BYTES).map_err(|cause| anyhow!("{cause}"))
}

fn unpack(piece: &Piece) -> Result<Vec<u8>> {
    zstd::bulk::decompress(&read_packed(piece)?, MAX_PIECE_BYTES as usize)
        .map_err(|cause| anyhow!("cannot be unpacked ({cause})"))
}

pub(super) fn checksum(content: &[u8]) -> String {
    format!("{:x}", Sha256::digest(content))
}
