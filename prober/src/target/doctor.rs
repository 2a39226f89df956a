//! The lines that `prober doctor` prints.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::sys::command::Launch;
use crate::sys::console::{one_line, print};
use crate::sys::fs::prepare_folder;

const RELEASE: &str = env!("CARGO_PKG_VERSION");
const VERSION_LIMIT: Duration = Duration::from_secs(30);

/// Prints each result as it comes, and counts the bad ones.
#[derive(Default)]
pub(crate) struct DoctorReport {
    pub failures: u32,
    pub warnings: u32,
}

impl DoctorReport {
    pub(crate) fn ok(&mut self, subject: &str, found: impl Display) {
        print(format_args!("ok    {subject}: {found}"));
    }

    /// Tries writing in a folder that a setting names.
    pub(crate) fn writable_folder(&mut self, subject: &str, folder: &Path) {
        match prepare_folder(folder) {
            Ok(()) => self.ok(subject, folder.display()),
            Err(cause) => {
                let found = format!("cannot write in {}: {cause}", folder.display());
                self.fail(subject, found, "Give it to this user, or set another folder.");
            }
        }
    }

    /// Fails if `launch` runs one of our programs from another release, as after an install into another folder.
    /// Any other program, such as a wrapper, is not run.
    pub(crate) async fn same_release(&mut self, subject: &str, mut launch: Launch, mend: &str) {
        let program = PathBuf::from(launch.argv.first().cloned().unwrap_or_default());
        if program.file_stem().is_none_or(|it| it != "prober" && it != "readiness-server") {
            return;
        }
        launch.argv = vec![program.clone().into(), "--version".into()];
        let said = launch.output(VERSION_LIMIT).await.and_then(|finished| finished.success());
        let found = match said.as_ref().map(|it| it.split_whitespace().last()) {
            Ok(Some(RELEASE)) => return,
            Ok(other) => {
                format!("is version {}, and not {RELEASE}", one_line(other.unwrap_or("?"), 40))
            }
            Err(cause) => format!("fails: {cause:#}"),
        };
        self.fail(subject, format!("it runs {}, which {found}", program.display()), mend);
    }

    /// It works, but not as well as it could.
    pub(crate) fn warn(&mut self, subject: &str, found: impl Display, mend: impl Display) {
        self.warnings += 1;
        print(format_args!("warn  {subject}: {found}\n      {mend}"));
    }

    /// Part of the prober's job would not be done.
    pub(crate) fn fail(&mut self, subject: &str, found: impl Display, mend: impl Display) {
        self.failures += 1;
        print(format_args!("FAIL  {subject}: {found}\n      {mend}"));
    }
}
