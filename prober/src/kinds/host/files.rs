//! Checks of files and disks. None quotes what a file holds.

use std::path::Path;

use anyhow::{Context, bail};
use readiness_probes::files::{self, ReadError};
use readiness_probes::{dotenv, yaml};

use super::check::{CheckOutcome, Failed};
use crate::settings::Size;

const MAX_ENV_BYTES: u64 = 1 << 20;

/// A file that is not there is a fault. One that we may not read could be sound.
fn unread(path: &Path, cause: &ReadError) -> CheckOutcome {
    let summary = format!("{} {cause}", path.display());
    match cause {
        ReadError::Missing | ReadError::NotAFile => Ok(Some(Failed::new(summary, "Put it back."))),
        _ => bail!(summary),
    }
}

pub(super) fn yaml(path: &Path) -> CheckOutcome {
    let line = match yaml::check(path) {
        Ok(yaml::Verdict::Valid | yaml::Verdict::NotAMapping) => return Ok(None),
        Ok(yaml::Verdict::Invalid { line }) => line,
        Ok(yaml::Verdict::PastLimits) => bail!("it is too large, deep or unusual to judge"),
        Err(cause) => return unread(path, &cause),
    };
    let place = line.map(|line| format!(" (line {line})")).unwrap_or_default();
    Ok(Some(Failed::new(format!("{} is not valid YAML{place}", path.display()), "Mend the file.")))
}

pub(super) fn env_keys(path: &Path, keys: &[String]) -> CheckOutcome {
    let values = match files::read_text(path, MAX_ENV_BYTES) {
        // A value that refers to a variable is set, whatever that comes to in the program that reads it.
        Ok(text) => dotenv::parse(&text.replace("${", "$ {")),
        Err(cause) => return unread(path, &cause),
    };
    let is_unset = |key: &&str| values.get(*key).is_none_or(|value| value.trim().is_empty());
    let unset: Vec<_> = keys.iter().map(String::as_str).filter(is_unset).collect();
    let summary = format!("{} does not set {}", path.display(), unset.join(", "));
    Ok((!unset.is_empty()).then(|| Failed::new(summary, "Add what is missing.")))
}

pub(super) fn disk(path: &Path, least: Size) -> CheckOutcome {
    let free = fs4::available_space(path).with_context(|| path.display().to_string())?;
    let free = Size(free as f64);
    let summary = format!("the disk of {} has {free} free, which is under {least}", path.display());
    Ok((free < least).then(|| Failed::new(summary, "Free some space.")))
}
