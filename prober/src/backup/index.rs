//! `index.jsonl.zst`, which lists what a snapshot holds. It is read and written a line at a time, so that the
//! number of files costs no memory.

use std::fs::{File, Metadata};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;

use anyhow::{Context as _, Result, anyhow, ensure};
use jiff::Timestamp;
use readiness_probes::files;
use serde::{Deserialize, Serialize};

use super::integrity::Tally;
use super::manifest::{Flaw, Manifest, VERSION};
use super::names::{is_outside, is_plain, is_within};
use super::pieces::{self, Piece};
use super::stamp::{self, Stamp};
use super::version_1;
use crate::sys::console::one_line;
use crate::sys::fs::private_file;

const FILE: &str = "index.jsonl.zst";
const MAX_LINE_BYTES: u64 = 64 << 20;

/// One line: some small files that share a piece, or one file that has pieces of its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Group {
    pub entries: Vec<Entry>,
    pub pieces: Vec<Piece>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Entry {
    pub path: String,
    pub kind: Kind,
    pub bytes: u64,
    pub mode: u32,
    pub modified: Option<Timestamp>,
    /// Where its content begins in the group's pieces.
    pub offset: u64,
    /// Of its content.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub digest: String,
    pub stamp: Option<Stamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flaw: Option<Box<Flaw>>,
    /// Set for a sound database.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tally: Option<Box<Tally>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    #[default]
    File,
    Database,
    Folder,
    /// A symbolic link, and where it leads.
    Link(String),
}

impl Entry {
    pub(super) fn new(name: &str, kind: Kind, metadata: &Metadata) -> Entry {
        Entry {
            path: name.into(),
            bytes: if metadata.is_file() { metadata.len() } else { 0 },
            kind,
            mode: mode_of(metadata),
            modified: stamp::modified(metadata),
            stamp: Stamp::of(metadata),
            ..Entry::default()
        }
    }

    pub(super) fn has_content(&self) -> bool {
        matches!(self.kind, Kind::File | Kind::Database)
    }
}

#[cfg(unix)]
pub(super) fn mode_of(metadata: &Metadata) -> u32 {
    std::os::unix::fs::MetadataExt::mode(metadata) & 0o7777
}

#[cfg(not(unix))]
pub(super) fn mode_of(metadata: &Metadata) -> u32 {
    if metadata.is_dir() { 0o700 } else { 0o600 }
}

pub(super) type Groups = Box<dyn Iterator<Item = Result<Group>>>;

/// An error follows the words "it is".
pub(super) fn read(snapshot: &Path, manifest: &Manifest) -> Result<Groups> {
    if manifest.version < VERSION {
        return Ok(Box::new(version_1::groups(snapshot)?.map(Ok)));
    }
    let (file, _) = files::open(&snapshot.join(FILE))
        .map_err(|cause| anyhow!("damaged: its {FILE} {cause}"))?;
    let mut lines = BufReader::new(zstd::Decoder::new(file)?);
    let (snapshot, outside, mut number) = (snapshot.to_owned(), manifest.outside.clone(), 0);
    let mut next = move || {
        let (mut line, damaged) = (Vec::new(), || format!("damaged: its {FILE} cannot be read"));
        lines.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).with_context(damaged)?;
        if line.is_empty() && number > 0 {
            return Ok(None);
        }
        let mut group: Group = serde_json::from_slice(&line).with_context(damaged)?;
        for Entry { path, .. } in &group.entries {
            let is_listed = || outside.iter().any(|root| is_within(path, root));
            ensure!(
                is_plain(path) && (!is_outside(path) || is_listed()),
                "damaged: it names {}, which is no path below a home",
                one_line(path, 80)
            );
        }
        for piece in &mut group.pieces {
            piece.path = pieces::path(&snapshot, number);
            number += 1;
        }
        Ok(Some(group))
    };
    let mut has_failed = false;
    Ok(Box::new(std::iter::from_fn(move || {
        let group: Result<Group> = if has_failed { None } else { next().transpose() }?;
        has_failed = group.is_err();
        Some(group)
    })))
}

pub(super) struct Writer(zstd::Encoder<'static, File>);

impl Writer {
    pub(super) fn new(snapshot: &Path) -> Result<Writer> {
        let file = private_file().write(true).create_new(true).open(snapshot.join(FILE))?;
        let mut encoder = zstd::Encoder::new(file, 1)?;
        encoder.include_checksum(true)?;
        Ok(Writer(encoder))
    }

    pub(super) fn add(&mut self, group: &Group) -> Result<()> {
        let mut line = serde_json::to_vec(group)?;
        line.push(b'\n');
        Ok(self.0.write_all(&line)?)
    }

    pub(super) fn finish(self) -> Result<()> {
        Ok(self.0.finish()?.sync_all()?)
    }
}
