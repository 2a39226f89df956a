//! The last good config and `.env`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use readiness_probes::files::{self, ReadError};
use readiness_probes::{Home, dotenv};

use super::backup::{self, FOLDER, MAX_FILE_BYTES};
use crate::gateway::Product;
use crate::sys::fs::{make_private_dir, replace_file};
use crate::sys::redact::is_secret_name;
use crate::target::RestoredSettings;

/// Lies outside the home. An earlier release had it among the backups.
const LAST_GOOD: &str = "last-good";
const ENV: &str = ".env";

/// Saves the settings of a gateway that is well and has lost nothing, in the prober's own `folder`. Returns
/// whether the config was a new one.
pub(super) fn keep<P: Product>(home: &Home, folder: &Path) -> Result<bool> {
    let Ok(config) = files::read_limited(&P::config_path(home), MAX_FILE_BYTES) else {
        return Ok(false);
    };
    keep_env(home, folder)?;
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

/// It follows each edit, so that a restore brings back no key that has been replaced since the last start.
fn keep_env(home: &Home, folder: &Path) -> Result<()> {
    let copy = folder.join(LAST_GOOD).join(ENV);
    let Ok(present) = read_present(&home.join(ENV)).map(Option::unwrap_or_default) else {
        return Ok(());
    };
    if files::read_limited(&copy, MAX_FILE_BYTES).is_ok_and(|kept| kept == present) {
        return Ok(());
    }
    make_private_dir(&folder.join(LAST_GOOD))
        .and_then(|()| replace_file(&copy, &present, true))
        .with_context(|| format!("cannot write {}", copy.display()))
}

/// Brings back the last good settings, or those of the backup `from`, once the present ones are backed up.
pub(super) fn restore<P: Product>(
    home: &Home,
    folder: &Path,
    own_state: Option<&str>,
    from: Option<&str>,
) -> Result<RestoredSettings> {
    let (config, source) = match from {
        Some(id) => {
            let (_, folder) = backup::list(home).find(|(_, folder)| folder.ends_with(id)).with_context(|| {
                format!("there is no backup of the settings named {id}. For a snapshot, add --database or --all")
            })?;
            let config = files::read_limited(&folder.join(P::KIND.config_file()), MAX_FILE_BYTES);
            (config.map_err(|cause| anyhow!("the config of {id} {cause}"))?, folder)
        }
        None => {
            let config = read_last_good::<P>(home, folder).map_err(|cause| {
                let folder = home.join(FOLDER);
                anyhow!("the last good config {cause}: one is saved when the prober sees a healthy gateway. Look in {}", folder.display())
            })?;
            (config, folder.join(LAST_GOOD))
        }
    };
    // A file that is a link into a repository stays one.
    let [config_path, env_path] =
        [P::config_path(home), home.join(ENV)].map(|it| it.canonicalize().unwrap_or(it));
    let has_config = read_present(&config_path)?.as_ref() != Some(&config);
    let present_env = read_present(&env_path)?.unwrap_or_default();
    let good_env = files::read_limited(&source.join(ENV), MAX_FILE_BYTES).ok();
    // Only whoever names a backup wants back a key that has been replaced.
    let newer = good_env
        .as_ref()
        .filter(|_| from.is_none())
        .and_then(|it| with_newer_secrets(it, &present_env));
    let keeps_newer_env = newer.is_some();
    let settings = |bytes: &[u8]| dotenv::parse(&files::text(bytes));
    let env = match newer {
        Some(newer) => Some(newer).filter(|it| settings(it) != settings(&present_env)),
        None => good_env.filter(|it| *it != present_env),
    };
    let mut restored =
        RestoredSettings { saved: None, has_config, has_env: env.is_some(), keeps_newer_env };
    let files = [(config_path, has_config.then_some(config)), (env_path, env)];
    for (path, bytes) in files.iter().filter_map(|(path, bytes)| Some((path, bytes.as_ref()?))) {
        if restored.saved.is_none() {
            restored.saved = Some(backup::make::<P>(home, "before restore", own_state)?);
        }
        replace_file(path, bytes, true)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(restored)
}

fn read_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match files::read_limited(path, MAX_FILE_BYTES) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(ReadError::Missing) => Ok(None),
        Err(cause) => {
            bail!("{} {cause}, so it cannot be saved first; move it away", path.display())
        }
    }
}

/// The good file, with the present line of each secret that has another value now. `None` if none has.
fn with_newer_secrets(good: &[u8], present: &[u8]) -> Option<Vec<u8>> {
    let [good, present] = [good, present].map(files::text);
    let setting =
        |line: &str| dotenv::parse(line).pop_first().filter(|(_, value)| !value.is_empty());
    let newer = |line: &str| {
        let (name, old) = setting(line).filter(|(name, _)| is_secret_name(name))?;
        let last = present.lines().rfind(|it| setting(it).is_some_and(|it| it.0 == name))?;
        (setting(last)?.1 != old).then_some(last)
    };
    let lines = good.lines().map(|line| format!("{}\n", newer(line).unwrap_or(line)));
    good.lines().any(|line| newer(line).is_some()).then(|| lines.collect::<String>().into())
}
