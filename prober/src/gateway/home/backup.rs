//! Backups in the home's `guardian-backups`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use readiness_probes::Home;
use readiness_probes::files::{self, ReadError};

use crate::gateway::Product;
use crate::sys::fs::{make_private_dir, replace_file};

pub(super) const FOLDER: &str = "guardian-backups";
/// Local time, as Guardian Angel names them.
const NAME_FORMAT: &str = "%Y%m%d_%H%M%S";
pub(super) const MAX_FILE_BYTES: u64 = 8 << 20;
const LOG_LINES: usize = 500;
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(7 * 24);

/// Makes a backup, and only then prunes the old ones. Returns its folder.
pub(super) fn make<P: Product>(
    home: &Home,
    reason: &str,
    own_state: Option<&str>,
) -> Result<PathBuf> {
    anyhow::ensure!(
        home.path().is_dir(),
        "there is no home at {}. `prober restore --all` brings one back",
        home.path().display()
    );
    let now = ZonedDateTime::now().datetime();
    let named = |ahead| {
        home.join(FOLDER).join(
            now.saturating_add(SignedDuration::from_secs(ahead)).strftime(NAME_FORMAT).to_string(),
        )
    };
    let folder = (0..60)
        .map(named)
        .find(|folder| !folder.exists())
        .context("too many backups in one minute")?;

    let (mut contents, mut skipped) = (Vec::new(), Vec::new());
    let others = P::BACKED_UP.iter().map(|&name| (name, home.join(name)));
    for (name, path) in [(P::KIND.config_file(), P::config_path(home))].into_iter().chain(others) {
        match files::read_limited(&path, MAX_FILE_BYTES) {
            Ok(bytes) => contents.push((name, bytes)),
            Err(ReadError::Missing) => {}
            Err(cause) => skipped.push(format!("{name} {cause}")),
        }
    }
    contents.extend(own_state.map(|state| ("prober-state.json", state.into())));
    contents.extend(P::log_tail(home, LOG_LINES).map(|tail| ("errors-tail.log", tail.text.into())));
    let about = serde_json::json!({"version": 1, "made": Timestamp::now(), "reason": reason, "skipped": skipped});
    contents.push(("backup.json", format!("{about:#}\n").into()));

    let written = make_private_dir(&folder).and_then(|()| {
        contents.iter().try_for_each(|(name, bytes)| replace_file(&folder.join(name), bytes, true))
    });
    if let Err(error) = written {
        // Half a backup would pass for a whole one.
        let _ = fs::remove_dir_all(&folder);
        return Err(error).with_context(|| format!("cannot write {}", folder.display()));
    }
    for (_, old) in list(home).filter(|(made, _)| now.duration_since(*made) > KEPT_FOR) {
        // What will not go now is tried again with the next backup.
        let _ = fs::remove_dir_all(old);
    }
    Ok(folder)
}

pub(super) fn list(home: &Home) -> impl Iterator<Item = (DateTime, PathBuf)> {
    let entries = fs::read_dir(home.join(FOLDER)).into_iter().flatten().flatten();
    entries.filter_map(|entry| {
        Some((DateTime::strptime(NAME_FORMAT, entry.file_name().to_str()?).ok()?, entry.path()))
    })
}

/// The id and the time of each backup.
pub(super) fn newest_first(home: &Home) -> Vec<(String, Timestamp)> {
    let named = |(made, _): (DateTime, PathBuf)| {
        Some((made.strftime(NAME_FORMAT).to_string(), TimeZone::system().to_timestamp(made).ok()?))
    };
    let mut all: Vec<_> = list(home).filter_map(named).collect();
    all.sort_by(|a, b| b.cmp(a));
    all
}
