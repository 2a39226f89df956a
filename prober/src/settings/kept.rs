//! Copies of the secrets that the prober pages with and that lie in an agent's home, for when that home is gone.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use readiness_probes::files;
use serde::{Deserialize, Serialize};

use crate::sys::fs::{make_private_dir, replace_file};

static FILE: OnceLock<PathBuf> = OnceLock::new();

#[derive(Default, Serialize, Deserialize)]
struct Kept {
    version: u32,
    /// By where each is read from.
    secrets: BTreeMap<String, String>,
}

/// Says where the copies are.
pub(crate) fn set_folder(folder: &Path) {
    FILE.get_or_init(|| folder.join("channel-secrets.json"));
}

pub(super) fn get(origin: &str) -> Option<String> {
    load().secrets.remove(origin)
}

/// Adds to the copies, or renews them.
pub(crate) fn keep(secrets: BTreeMap<String, String>) -> io::Result<()> {
    let Some(file) = FILE.get().filter(|_| !secrets.is_empty()) else { return Ok(()) };
    let mut kept = Kept { version: 1, ..load() };
    if secrets.iter().all(|(origin, value)| kept.secrets.get(origin) == Some(value)) {
        return Ok(());
    }
    kept.secrets.extend(secrets);
    file.parent().map_or(Ok(()), make_private_dir)?;
    replace_file(file, &serde_json::to_vec_pretty(&kept)?, true)
}

fn load() -> Kept {
    let text = FILE.get().and_then(|file| files::read_text(file, 1 << 20).ok());
    text.and_then(|it| serde_json::from_str(&it).ok()).unwrap_or_default()
}
