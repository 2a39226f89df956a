//! The logs in the state folder: `prober.log`, and each target's output.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use jiff::Timestamp;
use readiness_probes::files;

use super::Store;
use crate::config::Target;
use crate::system::console::{one_line, warn};

const JOURNAL: &str = "prober.log";
const SCREENS_KEPT: usize = 10;
const MAX_LOG_BYTES: u64 = 1 << 20;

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

impl Store {
    /// Adds a line to `prober.log`, which is moved to `prober.log.1` when it is full. A log that cannot
    /// be written stops nothing.
    pub(crate) fn log(&self, subject: &str, text: &str) {
        let line = format!("{:.0} {subject}: {}\n", Timestamp::now(), one_line(text, 1000));
        if self.echo {
            warn(line.trim_end());
        }
        let Ok((mut file, path)) = self.file(JOURNAL).append() else { return };
        let _ = file.write_all(line.as_bytes());
        if file.metadata().is_ok_and(|metadata| metadata.len() > MAX_LOG_BYTES) {
            let _ = fs::rename(&path, path.with_added_extension("1"));
        }
    }

    /// The file that a started command prints to.
    pub(crate) fn output_of(&self, target: &Target, output: Output) -> io::Result<(File, PathBuf)> {
        self.file_of(target, output.file_name()).append()
    }

    /// The last lines that commands started for this target have printed, and when.
    pub(crate) fn output_tail(
        &self,
        target: &Target,
        lines: usize,
    ) -> Option<(String, SystemTime)> {
        let file = self.file_of(target, Output::Target.file_name());
        Some((
            files::tail(file.path(), MAX_LOG_BYTES, lines).ok()?,
            file.path().metadata().ok()?.modified().ok()?,
        ))
    }

    /// Keeps what a target's terminal showed, and returns where.
    pub(crate) fn save_screen(&self, target: &Target, screen: &str) -> io::Result<PathBuf> {
        let name = format!("screens/{:.3}.txt", Timestamp::now()).replace(':', "");
        let (mut file, path) = self.file_of(target, &name).append()?;
        writeln!(file, "{}", crate::redact::lines(screen))?;
        let folder = fs::read_dir(path.parent().unwrap_or(&path))?;
        let mut older: Vec<_> =
            folder.flatten().map(|file| file.path()).filter(|it| *it != path).collect();
        older.sort();
        older.iter().rev().skip(SCREENS_KEPT - 1).try_for_each(fs::remove_file)?;
        Ok(path)
    }

    /// Cuts a target's output to size. A gateway keeps it open, so it is emptied in place.
    pub(crate) fn trim_output(&self, target: &Target) {
        for output in [Output::Target, Output::Sidecar] {
            let file = self.file_of(target, output.file_name());
            let path = file.path();
            if path.metadata().is_ok_and(|metadata| metadata.len() > MAX_LOG_BYTES) {
                let kept = files::tail(path, MAX_LOG_BYTES, usize::MAX).unwrap_or_default();
                let _ =
                    super::replace_file(&path.with_added_extension("1"), kept.as_bytes(), false);
                let _ = File::options().write(true).truncate(true).open(path);
            }
        }
    }
}
