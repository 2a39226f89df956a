//! OpenClaw's log: a JSON object on each line, in a file for each day that lies outside the home.

use std::path::PathBuf;
use std::time::Duration;

use jiff::{Timestamp, ZonedDateTime};
use serde_json::Value;

use super::{Config, profile_of};
use crate::sleep::between;
use crate::{Home, files};

/// OpenClaw gives a reply up at most this long after a channel has refused it.
const GIVEN_UP_WITHIN: Duration = Duration::from_mins(30);
/// A chat dates a lost reply from before it was sent.
const LOGGED_WITHIN: Duration = Duration::from_secs(30);

/// The present file and the one before it. A home that is no profile shares the default profile's files, so
/// it has none of its own unless its config names one.
pub fn log_files(home: &Home, config: &Config) -> Option<[PathBuf; 2]> {
    if let Some(named) = config.text("/logging/file") {
        let file = Home::new(named).path().to_owned();
        let rotated =
            file.with_extension("1").with_added_extension(file.extension().unwrap_or_default());
        return Some([file, rotated]);
    }
    let profile = match profile_of(home.path())? {
        "default" => String::new(),
        name => format!("-{}", name.chars().map(escaped).collect::<String>()),
    };
    let (folder, today) = (own_folder()?, ZonedDateTime::now().date());
    Some(
        [today, today.yesterday().ok()?]
            .map(|day| folder.join(format!("openclaw{profile}-{day}.log"))),
    )
}

fn escaped(letter: char) -> String {
    match letter {
        '-' => "--".into(),
        '_' => "-0".into(),
        'A'..='Z' => format!("-1{}", letter.to_ascii_lowercase()),
        _ => letter.into(),
    }
}

/// The first user to run OpenClaw gets /tmp/openclaw. Another user's folder could hold anything.
#[cfg(unix)]
fn own_folder() -> Option<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let is_own =
        |it: std::fs::Metadata| it.is_dir() && std::os::unix::fs::MetadataExt::uid(&it) == user;
    let folders = ["/tmp/openclaw".into(), std::env::temp_dir().join(format!("openclaw-{user}"))];
    folders.into_iter().find(|folder: &PathBuf| folder.symlink_metadata().is_ok_and(is_own))
}

#[cfg(not(unix))]
fn own_folder() -> Option<PathBuf> {
    Some(std::env::temp_dir().join("openclaw"))
}

/// The refusal that a channel logged about when a reply failed. The queue keeps no reason for long.
pub(super) fn channel_error(home: &Home, config: &Config, failed: Timestamp) -> Option<String> {
    let error = |line: &str| {
        let record: Value = serde_json::from_str(line).ok()?;
        let (about, at) = (&record["_meta"], record["time"].as_str()?.parse().ok()?);
        let logger: Value = serde_json::from_str(about["name"].as_str()?).ok()?;
        let fits = about["logLevelName"] == "ERROR"
            && logger["subsystem"].as_str()?.starts_with("channels/")
            && between(at, failed) <= GIVEN_UP_WITHIN
            && between(failed, at) <= LOGGED_WITHIN;
        // No field tells this from a channel's other errors, and a wrong cause is worse than none.
        let message = record["message"].as_str().filter(|it| it.contains("reply failed"));
        message.filter(|_| fits).map(String::from)
    };
    let last_in = |file| files::tail(file, 1 << 20, usize::MAX).ok()?.lines().rev().find_map(error);
    log_files(home, config)?.iter().map(PathBuf::as_path).find_map(last_in)
}
