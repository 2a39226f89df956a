//! Reads version 1 of the format, in which `snapshot.json` lists the files, and each has pieces of its own.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use jiff::Timestamp;
use readiness_probes::path::below;
use serde::Deserialize;

use super::index::{Entry, Group, Kind};
use super::manifest::{Flaw, FlawKind, History, Manifest, parse};
use super::names::{is_outside, is_plain};
use super::pieces::{PIECE_BYTES, Piece, digest_of};
use crate::sys::console::one_line;

#[derive(Deserialize)]
struct Stored {
    made: Timestamp,
    reason: String,
    #[serde(default)]
    before_restore: bool,
    kind: String,
    home: PathBuf,
    database: String,
    history: Option<History>,
    has_lost_history: bool,
    faults: Vec<String>,
    skipped: Vec<String>,
    files: Vec<Length>,
}

#[derive(Deserialize)]
struct Length {
    bytes: u64,
}

#[derive(Deserialize)]
struct Files {
    files: Vec<File>,
}

#[derive(Deserialize)]
struct File {
    path: String,
    bytes: u64,
    mode: u32,
    is_database: bool,
    pieces: Vec<Checksum>,
}

#[derive(Deserialize)]
struct Checksum {
    sha256: String,
}

pub(super) fn manifest(snapshot: &Path) -> Result<Manifest> {
    let stored: Stored = parse(snapshot)?;
    let fault = |text: String| match text.split_once(" is damaged (") {
        None if stored.has_lost_history => {
            Flaw { path: stored.database.clone(), kind: FlawKind::Lost, text }
        }
        named => {
            let path = named.map_or(&*text, |it| it.0).into();
            Flaw { path, kind: FlawKind::Damaged, text }
        }
    };
    let skip = |text: String| {
        let path = text.split(' ').next().unwrap_or_default().into();
        Flaw { path, kind: FlawKind::Unverified, text }
    };
    let faults = stored.faults.into_iter().map(fault);
    let flaws = faults.chain(stored.skipped.into_iter().map(skip)).collect();
    Ok(Manifest {
        version: 1,
        made: stored.made,
        reason: stored.reason,
        before_restore: stored.before_restore,
        kind: stored.kind,
        home: stored.home,
        database: stored.database,
        history: stored.history,
        flaws,
        files: stored.files.len(),
        bytes: stored.files.iter().map(|it| it.bytes).fold(0, u64::saturating_add),
        ..Manifest::default()
    })
}

pub(super) fn groups(snapshot: &Path) -> Result<impl Iterator<Item = Group> + use<>> {
    let Files { files } = parse(snapshot)?;
    if let Some(file) = files.iter().find(|it| !is_plain(&it.path) || is_outside(&it.path)) {
        bail!("damaged: it names {}, which is no path below a home", one_line(&file.path, 80));
    }
    let snapshot = snapshot.to_owned();
    Ok(files.into_iter().map(move |file| group(&snapshot, file)))
}

/// A small file is one compressed file. A database or a large file is a folder of them, in order.
fn group(snapshot: &Path, File { path, bytes, mode, is_database, pieces }: File) -> Group {
    let piece = |(index, Checksum { sha256 }): (usize, Checksum)| Piece {
        sha256,
        stored_sha256: String::new(),
        bytes: bytes.saturating_sub(index as u64 * PIECE_BYTES).min(PIECE_BYTES),
        path: match is_database || bytes > PIECE_BYTES {
            true => below(snapshot, format!("files/{path}/{index:06}.zst")),
            false => below(snapshot, format!("files/{path}.zst")),
        },
    };
    let pieces: Vec<_> = pieces.into_iter().enumerate().map(piece).collect();
    let digest = digest_of(&pieces.iter().map(|it| it.sha256.clone()).collect::<Vec<_>>());
    let kind = if is_database { Kind::Database } else { Kind::File };
    Group { entries: vec![Entry { path, kind, bytes, mode, digest, ..Entry::default() }], pieces }
}
