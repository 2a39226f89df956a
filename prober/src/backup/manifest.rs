//! `snapshot.json`, which says what a snapshot holds. docs/reference.md describes the format.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use readiness_probes::files::read_limited;
use readiness_probes::path::below;
use serde::{Deserialize, Serialize};

use crate::sys::console::one_line;
use crate::sys::fs::replace_file;

pub(super) const FILE: &str = "snapshot.json";
const FORMAT: &str = "readiness-snapshot";
const VERSION: u32 = 1;
const MAX_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Manifest {
    /// When the copying began.
    pub made: Timestamp,
    pub reason: String,
    /// It has what a person had decided to replace, so nothing goes by it unless they name it.
    #[serde(default)]
    pub before_restore: bool,
    /// The kind of target that it is of.
    pub kind: String,
    pub home: PathBuf,
    /// The path of the database that has the conversations, whether or not it is among the files.
    pub database: String,
    /// Other databases, which are restored with that one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub companions: Vec<String>,
    /// Set if that database is among the files.
    pub history: Option<History>,
    /// Most of the history of the snapshot before it is gone.
    pub has_lost_history: bool,
    /// Why it does not count as good.
    pub faults: Vec<String>,
    /// The files that could not be read.
    pub skipped: Vec<String>,
    pub files: Vec<Entry>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct History {
    pub conversations: u64,
    pub messages: u64,
    /// In Unix seconds, as the database has it.
    pub last_message: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    /// Below the home, and written with `/`.
    pub path: String,
    pub bytes: u64,
    pub mode: u32,
    pub is_database: bool,
    pub pieces: Vec<Piece>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Piece {
    /// Of its content before compression.
    pub sha256: String,
    pub stored_bytes: u64,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: String,
    version: u32,
    #[serde(flatten)]
    rest: T,
}

#[derive(Deserialize)]
struct Unread {}

impl Manifest {
    /// An error follows the words "it is".
    pub(super) fn read(snapshot: &Path) -> Result<Manifest> {
        let bytes = read_limited(&snapshot.join(FILE), MAX_BYTES)
            .map_err(|cause| anyhow!("no snapshot: its {FILE} {cause}"))?;
        let damaged = || format!("damaged, or no snapshot: its {FILE} is not understood");
        let head: Versioned<Unread> = serde_json::from_slice(&bytes).with_context(damaged)?;
        ensure!(head.format == FORMAT, "no snapshot: its {FILE} is another program's");
        ensure!(
            head.version <= VERSION,
            "from a newer prober, in version {} of the format",
            head.version
        );
        let manifest: Manifest = serde_json::from_slice(&bytes).with_context(damaged)?;
        let paths = manifest.files.iter().map(|entry| &entry.path).chain([&manifest.database]);
        if let Some(path) = paths.into_iter().find(|path| !is_plain(path)) {
            bail!("damaged: it names {}, which is no path below a home", one_line(path, 80));
        }
        Ok(manifest)
    }

    pub(super) fn write(&self, snapshot: &Path) -> Result<()> {
        let whole = Versioned { format: FORMAT.into(), version: VERSION, rest: self };
        Ok(replace_file(&snapshot.join(FILE), &serde_json::to_vec_pretty(&whole)?, true)?)
    }
}

impl Entry {
    /// A small file is one compressed file. A database or a large file is a folder of them, in order.
    pub(super) fn piece_path(&self, snapshot: &Path, index: usize) -> PathBuf {
        match self.is_database || self.bytes > super::pieces::PIECE_BYTES as u64 {
            true => below(snapshot, format!("files/{}/{index:06}.zst", self.path)),
            false => below(snapshot, format!("files/{}.zst", self.path)),
        }
    }
}

fn is_plain(path: &str) -> bool {
    let mut parts = Path::new(path).components();
    !path.is_empty() && !path.contains('\0') && parts.all(|it| matches!(it, Component::Normal(_)))
}
