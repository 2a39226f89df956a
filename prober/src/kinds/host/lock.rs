//! Lock files that nothing holds any more. Programs lock in many ways, and any sign of a holder counts.

use std::fs::{Metadata, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use prober_policy::format_duration;
use readiness_probes::files::{self, Stamp};
use readiness_probes::process::{Identity, Liveness, identify, liveness};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::check::{CheckOutcome, Failed};
#[cfg(unix)]
use crate::sys::account::own_uid;
use crate::sys::open_files::holders_of;
use crate::sys::owner::Job;

const MAX_BYTES: u64 = 64 << 10;

pub(super) fn stale(path: &Path, older_than: Duration) -> CheckOutcome {
    let file = match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        found => found?,
    };
    ensure!(file.is_file() || file.is_symlink(), "it is neither a file nor a link");
    if file.modified()?.elapsed().unwrap_or_default() < older_than || is_held(path, &file)? {
        return Ok(None);
    }
    let summary = format!(
        "{} is over {} old, and no process holds it",
        path.display(),
        format_duration(older_than)
    );
    Ok(Some(Failed::new(summary, "Remove it.")))
}

/// An error is the reason to leave a stale lock where it is.
pub(super) fn may_remove(path: &Path) -> Result<()> {
    let file = path.symlink_metadata()?;
    #[cfg(unix)]
    if let user @ 1.. = own_uid() {
        let is_ours = std::os::unix::fs::MetadataExt::uid(&file) == user;
        ensure!(is_ours, "it is another user's, whose open files cannot be seen");
        let folder = path.parent().unwrap_or(path);
        let access = rustix::fs::access(folder, rustix::fs::Access::WRITE_OK);
        ensure!(access.is_ok(), "this user may not write in its folder");
    }
    #[cfg(not(unix))]
    ensure!(!file.permissions().readonly(), "it is read-only");
    Ok(())
}

/// Judges a lock once more, and removes it if it has not changed meanwhile.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RemoveLock {
    pub path: PathBuf,
    pub older_than: Duration,
}

impl Job for RemoveLock {
    type Reply = ();

    fn run(self) -> Result<()> {
        let RemoveLock { path, older_than } = self;
        let stamp = || path.symlink_metadata().map(|file| Stamp::of(&file));
        let judged = stamp()?;
        ensure!(stale(&path, older_than)?.is_some() && stamp()? == judged, "it is in use again");
        Ok(std::fs::remove_file(path)?)
    }
}

fn is_held(path: &Path, file: &Metadata) -> Result<bool> {
    if file.is_symlink() {
        // Firefox links to `address:+pid`, and Chromium to `host-pid`.
        let target = path.read_link()?;
        let target = target.to_string_lossy();
        let pid = target.rsplit(['+', '-', ':']).next().and_then(|pid| pid.parse().ok());
        return pid.map(is_running).context("it is a link that names no process");
    }
    let (opened, _) = files::open(path).map_err(|cause| anyhow::anyhow!("it {cause}"))?;
    match opened.try_lock_shared() {
        Ok(()) => opened.unlock()?,
        Err(TryLockError::WouldBlock) => return Ok(true),
        Err(TryLockError::Error(error)) => return Err(error.into()),
    }
    #[cfg(unix)]
    if rustix::fs::fcntl_lock(&opened, rustix::fs::FlockOperation::NonBlockingLockShared).is_err() {
        return Ok(true);
    }
    drop(opened);
    let text = files::read_text(path, MAX_BYTES).unwrap_or_default();
    Ok(named_pid(&text).is_some_and(is_running) || is_open_somewhere(path))
}

/// The pid in `123`, `pid=123` or `{"pid": 123}`.
fn named_pid(text: &str) -> Option<u32> {
    if let Ok(Value::Object(record)) = serde_json::from_str(text) {
        let (_, pid) = record.iter().find(|(key, _)| key.eq_ignore_ascii_case("pid"))?;
        return pid.to_string().trim_matches('"').parse().ok();
    }
    let text = text.to_ascii_lowercase();
    let day = text.trim_start().get(..10).map(|day| day.replace('/', "-"));
    if !text.contains("pid") && day.is_some_and(|day| day.parse::<jiff::civil::Date>().is_ok()) {
        return None;
    }
    let rest = text.split_once("pid").map_or(&*text, |(_, rest)| rest);
    let mut numbers = rest
        .trim_start_matches(|c: char| c.is_whitespace() || "=:\"'".contains(c))
        .split(|c: char| !c.is_ascii_digit());
    numbers.next()?.parse().ok()
}

/// One that we may not see is taken to be running.
fn is_running(pid: u32) -> bool {
    identify(pid).is_some() || liveness(Identity { pid, start_time: 0 }) == Liveness::Unknown
}

pub(super) fn is_open_somewhere(path: &Path) -> bool {
    !holders_of(&[path.canonicalize().unwrap_or(path.into())]).is_empty()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_date_is_no_pid() {
        assert_eq!(["2026-12-25T10:00", "2026/12/25"].map(super::named_pid), [None; 2]);
        let texts = [
            "2026\n",
            "2026-myhost",
            "pid=2026/worker",
            "pid 2026-2026-12-25",
            "2026-12-25 pid=2026",
        ];
        assert_eq!(texts.map(super::named_pid), [Some(2026); 5]);
    }
}
