//! The variables of a gateway's container. They may come from an `env_file`, a Compose file or a command line, and
//! Docker does not say which. So they are written to a file of the prober's, which each snapshot then holds.

use std::path::PathBuf;

use anyhow::{Context as _, Result};

use super::Place;
use crate::sys::fs::{make_private_dir, replace_file};

pub(super) const FILE: &str = "container.env";

pub(super) fn path(place: &Place) -> PathBuf {
    place.default_folder.join(FILE)
}

/// Each of `variables` is `NAME=VALUE`. With none, as when Docker cannot be asked, the last ones stay.
pub(super) fn keep(place: &Place, variables: &[String]) -> Result<()> {
    // Compose gives them in any order, which is no change.
    let mut lines: Vec<_> = variables.iter().map(|it| format!("{it}\n")).collect();
    lines.sort();
    let (path, text) = (path(place), lines.concat());
    if text.is_empty() || std::fs::read(&path).is_ok_and(|it| it == text.as_bytes()) {
        return Ok(());
    }
    make_private_dir(&place.default_folder)
        .and_then(|()| replace_file(&path, text.as_bytes(), true))
        .with_context(|| format!("cannot write {}", path.display()))
}
