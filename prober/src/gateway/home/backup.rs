//! Backups in the home's `guardian-backups`, and the last good config.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use readiness_probes::Home;
use readiness_probes::files::{self, ReadError};
use serde::{Deserialize, Serialize};

use super::HomeJob;
use crate::gateway::Product;
use crate::sys::fs::{make_private_dir, replace_file};

const FOLDER: &str = "guardian-backups";
/// Local time, as Guardian Angel names them.
const NAME_FORMAT: &str = "%Y%m%d_%H%M%S";
/// Its name is no time, so it is never pruned.
const LAST_GOOD: &str = "guardian-backups/last-good";
const MAX_FILE_BYTES: u64 = 8 << 20;
const LOG_LINES: usize = 500;
const DAILY: SignedDuration = SignedDuration::from_hours(24);
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(7 * 24);

/// Replies with the backup's folder.
#[derive(Serialize, Deserialize)]
pub(crate) struct BackUp {
    pub reason: String,
    pub own_state: Option<String>,
}

impl HomeJob for BackUp {
    type Reply = PathBuf;

    fn run<P: Product>(self, home: &Home) -> Result<Self::Reply> {
        make::<P>(home, &self.reason, self.own_state.as_deref())
    }
}

/// Makes a backup, and only then prunes the old ones.
fn make<P: Product>(home: &Home, reason: &str, own_state: Option<&str>) -> Result<PathBuf> {
    anyhow::ensure!(home.path().is_dir(), "there is no home at {}", home.path().display());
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
        // Half a backup would pass for today's.
        let _ = fs::remove_dir_all(&folder);
        return Err(error).with_context(|| format!("cannot write {}", folder.display()));
    }
    for (_, old) in list(home).filter(|(made, _)| now.duration_since(*made) > KEPT_FOR) {
        // What will not go today is tried again tomorrow.
        let _ = fs::remove_dir_all(old);
    }
    Ok(folder)
}

fn list(home: &Home) -> impl Iterator<Item = (DateTime, PathBuf)> {
    let entries = fs::read_dir(home.join(FOLDER)).into_iter().flatten().flatten();
    entries.filter_map(|entry| {
        Some((DateTime::strptime(NAME_FORMAT, entry.file_name().to_str()?).ok()?, entry.path()))
    })
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListBackups;

impl HomeJob for ListBackups {
    type Reply = Vec<(String, Timestamp)>;

    fn run<P: Product>(self, home: &Home) -> Result<Self::Reply> {
        let named = |(made, _): (DateTime, PathBuf)| {
            Some((
                made.strftime(NAME_FORMAT).to_string(),
                TimeZone::system().to_timestamp(made).ok()?,
            ))
        };
        let mut all: Vec<_> = list(home).filter_map(named).collect();
        all.sort_by(|a, b| b.cmp(a));
        Ok(all)
    }
}

/// Makes the daily backup, keeps the last good config, and replies with a line for each that it saved.
#[derive(Serialize, Deserialize)]
pub(crate) struct KeepBackups {
    pub own_state: Option<String>,
    pub started_well: bool,
}

impl HomeJob for KeepBackups {
    type Reply = Vec<String>;

    fn run<P: Product>(self, home: &Home) -> Result<Self::Reply> {
        let mut saved = Vec::new();
        if self.started_well && keep_last_good::<P>(home)? {
            saved.push(format!("saved {} as the last good config", P::KIND.config_file()));
        }
        if !list(home).any(|(_, folder)| is_of_the_last_day(&folder)) {
            saved.push(format!(
                "daily backup: {}",
                make::<P>(home, "daily", self.own_state.as_deref())?.display()
            ));
        }
        Ok(saved)
    }
}

/// This goes by the folder's time. Its name is in the local zone, and to find that would slow every run.
fn is_of_the_last_day(folder: &Path) -> bool {
    let written = folder.metadata().and_then(|it| it.modified()).ok();
    written
        .and_then(|at| Timestamp::try_from(at).ok())
        .is_some_and(|at| Timestamp::now().duration_since(at).abs() < DAILY)
}

/// An edit that the gateway has not loaded is not yet known to be good.
fn keep_last_good<P: Product>(home: &Home) -> Result<bool> {
    let copy = home.join(LAST_GOOD).join(P::KIND.config_file());
    let Ok(config) = files::read_limited(&P::config_path(home), MAX_FILE_BYTES) else {
        return Ok(false);
    };
    match files::read_limited(&copy, MAX_FILE_BYTES) {
        Ok(kept) if kept == config || !P::has_loaded_config(home) => return Ok(false),
        _ => {}
    }
    let written =
        make_private_dir(&home.join(LAST_GOOD)).and_then(|()| replace_file(&copy, &config, true));
    written.map(|()| true).with_context(|| format!("cannot write {}", copy.display()))
}

/// Brings back the last good config. It replies with the backup of the one that it replaced, if they differed.
#[derive(Serialize, Deserialize)]
pub(crate) struct RestoreConfig {
    pub own_state: Option<String>,
    /// The id of a backup, to use in place of the last good config.
    pub from: Option<String>,
}

impl HomeJob for RestoreConfig {
    type Reply = Option<PathBuf>;

    fn run<P: Product>(self, home: &Home) -> Result<Self::Reply> {
        let good = match &self.from {
            Some(id) => {
                let (_, folder) = list(home).find(|(_, folder)| folder.ends_with(id)).with_context(|| {
                    format!("there is no backup of the settings named {id}. For a snapshot, add --database or --all")
                })?;
                files::read_limited(&folder.join(P::KIND.config_file()), MAX_FILE_BYTES).map_err(|cause| anyhow!("the config of {id} {cause}"))?
            }
            None => files::read_limited(&home.join(LAST_GOOD).join(P::KIND.config_file()), MAX_FILE_BYTES).map_err(|cause| {
                let folder = home.join(FOLDER);
                anyhow!("the last good config {cause}: one is saved when the prober sees a healthy gateway. Look in {}", folder.display())
            })?,
        };
        // A config that is a link into a repository stays one.
        let config = P::config_path(home);
        let config = config.canonicalize().unwrap_or(config);
        match files::read_limited(&config, MAX_FILE_BYTES) {
            Ok(present) if present == good => return Ok(None),
            Ok(_) | Err(ReadError::Missing) => {}
            Err(cause) => {
                anyhow::bail!(
                    "{} {cause}, so it cannot be saved first; move it away",
                    config.display()
                )
            }
        }
        let saved = make::<P>(home, "before restore", self.own_state.as_deref())?;
        replace_file(&config, &good, true)
            .with_context(|| format!("cannot write {}", config.display()))?;
        Ok(Some(saved))
    }
}
