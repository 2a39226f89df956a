//! Backups in the home's `guardian-backups`, and the last good config.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use readiness_probes::Home;
use readiness_probes::files::{self, ReadError};

use crate::gateway::Product;
use crate::sys::fs::{make_private_dir, replace_file};

const FOLDER: &str = "guardian-backups";
/// Local time, as Guardian Angel names them.
const NAME_FORMAT: &str = "%Y%m%d_%H%M%S";
/// Lies outside the home. An earlier release had it among the backups.
const LAST_GOOD: &str = "last-good";
const MAX_FILE_BYTES: u64 = 8 << 20;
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

fn list(home: &Home) -> impl Iterator<Item = (DateTime, PathBuf)> {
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

/// Saves the config of a gateway that is well in the prober's own `folder`. Returns whether it was a new one.
pub(super) fn keep_last_good<P: Product>(home: &Home, folder: &Path) -> Result<bool> {
    let Ok(config) = files::read_limited(&P::config_path(home), MAX_FILE_BYTES) else {
        return Ok(false);
    };
    let [copy, former] = last_good::<P>(home, folder);
    let good = match read_last_good::<P>(home, folder) {
        // An edit that the gateway has not loaded is not yet known to be good.
        Ok(kept) if kept == config || !P::has_loaded_config(home) => kept,
        _ => config,
    };
    if files::read_limited(&copy, MAX_FILE_BYTES).is_ok_and(|kept| kept == good) {
        return Ok(false);
    }
    make_private_dir(&folder.join(LAST_GOOD))
        .and_then(|()| replace_file(&copy, &good, true))
        .with_context(|| format!("cannot write {}", copy.display()))?;
    let _ =
        fs::remove_file(former).and_then(|()| fs::remove_dir(home.join(FOLDER).join(LAST_GOOD)));
    Ok(true)
}

/// Where it is kept, and where it used to be.
fn last_good<P: Product>(home: &Home, folder: &Path) -> [PathBuf; 2] {
    [folder, &home.join(FOLDER)].map(|it| it.join(LAST_GOOD).join(P::KIND.config_file()))
}

fn read_last_good<P: Product>(home: &Home, folder: &Path) -> Result<Vec<u8>, ReadError> {
    let [copy, former] = last_good::<P>(home, folder);
    files::read_limited(if copy.exists() { &copy } else { &former }, MAX_FILE_BYTES)
}

/// Brings back the last good config, or that of the backup `from`. If the present one differs, returns its backup.
pub(super) fn restore_config<P: Product>(
    home: &Home,
    folder: &Path,
    own_state: Option<&str>,
    from: Option<&str>,
) -> Result<Option<PathBuf>> {
    let good = match from {
        Some(id) => {
            let (_, folder) = list(home).find(|(_, folder)| folder.ends_with(id)).with_context(|| {
                format!("there is no backup of the settings named {id}. For a snapshot, add --database or --all")
            })?;
            files::read_limited(&folder.join(P::KIND.config_file()), MAX_FILE_BYTES).map_err(|cause| anyhow!("the config of {id} {cause}"))?
        }
        None => read_last_good::<P>(home, folder).map_err(|cause| {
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
            anyhow::bail!("{} {cause}, so it cannot be saved first; move it away", config.display())
        }
    }
    let saved = make::<P>(home, "before restore", own_state)?;
    replace_file(&config, &good, true)
        .with_context(|| format!("cannot write {}", config.display()))?;
    Ok(Some(saved))
}
