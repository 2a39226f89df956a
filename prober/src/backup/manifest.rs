//! `snapshot.json`, which describes a snapshot as a whole. docs/reference.md describes the format.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, ensure};
use jiff::Timestamp;
use readiness_probes::files;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::holdings::Holding;
use super::names::is_within;
use super::version_1;
use crate::sys::fs::replace_file;

pub(super) const FILE: &str = "snapshot.json";
const FORMAT: &str = "readiness-snapshot";
pub(super) const VERSION: u32 = 2;
const MAX_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub format: String,
    pub version: u32,
    /// When the copying began.
    pub made: Timestamp,
    pub reason: String,
    /// It has what a person had decided to replace, so nothing goes by it unless they name it.
    pub before_restore: bool,
    /// The kind of target that it is of.
    pub kind: String,
    /// The version of the gateway that wrote the data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gateway_version: Option<String>,
    /// The id of the last snapshot of each earlier version, and when another version was first seen.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub before_upgrades: Vec<(String, Timestamp)>,
    /// When a person last said that what had gone was deleted on purpose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Timestamp>,
    pub home: PathBuf,
    /// The files and folders outside the home that it has.
    pub outside: Vec<String>,
    /// The name of the database that has the conversations, whether or not it is among the files.
    pub database: String,
    /// Set if it has a sound copy of that database.
    pub history: Option<History>,
    pub flaws: Vec<Flaw>,
    /// What a person may want to know of files that are nonetheless saved well.
    pub notes: Vec<String>,
    pub files: usize,
    pub bytes: u64,
    /// Is the same for two snapshots that have the same data.
    pub fingerprint: String,
    /// What the next snapshot is compared with.
    pub holdings: Vec<Holding>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct History {
    pub conversations: u64,
    pub messages: u64,
    /// In Unix seconds, as the database has it.
    pub last_message: Option<f64>,
}

/// Why a snapshot has no good copy of a file, or of what is in a folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Flaw {
    pub path: String,
    pub kind: FlawKind,
    /// A clause that names the file.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FlawKind {
    /// Much of what it had before was gone, and nobody had accepted that.
    Lost,
    Damaged,
    /// It could not be read, or not as of one moment.
    Unverified,
}

#[derive(Deserialize)]
struct Head {
    format: String,
    version: u32,
}

impl Manifest {
    pub(super) fn new() -> Manifest {
        let (format, made) = (FORMAT.into(), Timestamp::now());
        Manifest { format, version: VERSION, made, ..Manifest::default() }
    }

    /// An error follows the words "it is".
    pub(super) fn read(snapshot: &Path) -> Result<Manifest> {
        let Head { format, version } = parse(snapshot)?;
        ensure!(format == FORMAT, "no snapshot: its {FILE} is another program's");
        ensure!(version <= VERSION, "from a newer prober, in version {version} of the format");
        if version == VERSION { parse(snapshot) } else { version_1::manifest(snapshot) }
    }

    pub(super) fn write(&self, snapshot: &Path) -> Result<()> {
        Ok(replace_file(&snapshot.join(FILE), &serde_json::to_vec_pretty(self)?, true)?)
    }

    pub(super) fn flaws_at(&self, name: &str) -> impl Iterator<Item = &Flaw> {
        self.flaws.iter().filter(move |it| is_within(name, &it.path))
    }

    pub(super) fn has_loss(&self) -> bool {
        self.flaws.iter().any(|it| it.kind == FlawKind::Lost)
    }
}

/// An error follows the words "it is".
pub(super) fn parse<T: DeserializeOwned>(snapshot: &Path) -> Result<T> {
    let (file, metadata) = files::open(&snapshot.join(FILE))
        .map_err(|cause| anyhow!("no snapshot: its {FILE} {cause}"))?;
    ensure!(metadata.len() <= MAX_BYTES, "no snapshot: its {FILE} is far too large");
    let mut text = BufReader::new(file);
    let mark_bytes = text.fill_buf().map_or(0, |it| it.len() - files::without_bom(it).len());
    text.consume(mark_bytes);
    serde_json::from_reader(text)
        .with_context(|| format!("damaged, or no snapshot: its {FILE} is not understood"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_that_an_editor_has_saved_with_a_bom_and_crlf_is_read() {
        let snapshot = tempfile::tempdir().unwrap();
        let manifest = Manifest::new();
        let text = serde_json::to_string_pretty(&manifest).unwrap().replace('\n', "\r\n");
        std::fs::write(snapshot.path().join(FILE), format!("\u{feff}{text}")).unwrap();
        assert_eq!(Manifest::read(snapshot.path()).unwrap().made, manifest.made);
    }
}
