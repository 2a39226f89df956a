//! What the commands that were started for a target have printed.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use readiness_probes::files;
use serde::{Deserialize, Serialize};

use super::{Format, TargetFolder};
use crate::sys::fs::replace_file;
use crate::sys::owner::blocking;
use crate::sys::redact;

pub(super) const MAX_LOG_BYTES: u64 = 1 << 20;
/// Redaction is slow, and a flood of output must not hold up the next probe.
const REDACTED_AT_ONCE: u64 = 64 << 10;
const TIDY_LIMIT: Duration = Duration::from_secs(30);

/// Whose output a file takes.
#[derive(Clone, Copy)]
pub(crate) enum Output {
    Target,
    Sidecar,
}

impl Output {
    fn file_name(self) -> &'static str {
        match self {
            Output::Target => "output.log",
            Output::Sidecar => "sidecar.log",
        }
    }
}

impl TargetFolder {
    /// The file that a started command prints to.
    pub(crate) fn open_output(&self, output: Output) -> io::Result<(File, PathBuf)> {
        self.file(output.file_name()).append()
    }

    /// The last lines that commands started for this target have printed, and when.
    pub(crate) fn output_tail(&self, lines: usize) -> Option<(String, SystemTime)> {
        let file = self.file(Output::Target.file_name());
        Some((
            files::tail(file.path(), MAX_LOG_BYTES, lines).ok()?,
            file.path().metadata().ok()?.modified().ok()?,
        ))
    }

    pub(crate) fn output_length(&self) -> u64 {
        self.file(Output::Target.file_name()).path().metadata().map_or(0, |file| file.len())
    }

    /// What has been printed since the output had this length, or since it was last cut.
    pub(crate) fn output_since(&self, length: u64) -> Option<String> {
        let now = self.output_length();
        let added = now.checked_sub(length).unwrap_or(now).min(MAX_LOG_BYTES);
        files::tail(self.file(Output::Target.file_name()).path(), added, usize::MAX).ok()
    }

    /// Redacts what has been printed since the last time, and cuts each file to size. A gateway writes its file
    /// itself, so that nothing of the prober's can block or end it. All of this is therefore done in place.
    pub(crate) async fn trim_output(&self) {
        for output in [Output::Target, Output::Sidecar] {
            let file = self.file(output.file_name());
            let Ok(length) = file.path().metadata().map(|it| it.len()) else { continue };
            let progress = self.file(&format!("{}.json", output.file_name()));
            let done = progress.load::<Redacted>().ok().flatten().map_or(0, |it| it.length);
            if length == done {
                continue;
            }
            let tidy = move || {
                let start = if done < length { done } else { 0 };
                let length = match length > MAX_LOG_BYTES {
                    true => set_aside(file.path(), start).map(|()| 0)?,
                    false => redact_lines(file.path(), start)?,
                };
                (length != done).then(|| progress.save(&Redacted { length }, false)).transpose()
            };
            // The next run tries again, and reports a folder that cannot be written.
            let _ = blocking(TIDY_LIMIT, tidy).await;
        }
    }
}

/// How much of a file of output has been redacted.
#[derive(Serialize, Deserialize)]
struct Redacted {
    length: u64,
}

impl Format for Redacted {}

/// Redacts the whole lines after `start`, and returns where they end. Half a key would have no shape.
fn redact_lines(path: &Path, start: u64) -> io::Result<u64> {
    let (mut file, mut bytes) = (File::options().read(true).write(true).open(path)?, Vec::new());
    file.seek(SeekFrom::Start(start))?;
    let is_full =
        (&file).take(REDACTED_AT_ONCE).read_to_end(&mut bytes)? as u64 == REDACTED_AT_ONCE;
    match bytes.iter().rposition(|byte| *byte == b'\n') {
        Some(last) => bytes.truncate(last + 1),
        None if is_full => {}
        None => return Ok(start),
    }
    if redact::in_place(&mut bytes) {
        let printed_at = file.metadata()?.modified()?;
        file.seek(SeekFrom::Start(start))?;
        file.write_all(&bytes)?;
        file.set_modified(printed_at)?;
    }
    Ok(start + bytes.len() as u64)
}

/// Empties the file. Beside it are kept its first `redacted` bytes, and the end of the rest.
fn set_aside(path: &Path, redacted: u64) -> io::Result<()> {
    let (file, mut kept) = (File::options().read(true).write(true).open(path)?, Vec::new());
    (&file).take(redacted).read_to_end(&mut kept)?;
    let rest = file.metadata()?.len().saturating_sub(redacted).min(REDACTED_AT_ONCE);
    let mut end = files::tail(path, rest, usize::MAX).unwrap_or_default().into_bytes();
    file.set_len(0)?;
    redact::in_place(&mut end);
    // On a full disk, the room is worth more than the copy.
    let _ = replace_file(&path.with_added_extension("1"), &[kept, end].concat(), false);
    Ok(())
}
