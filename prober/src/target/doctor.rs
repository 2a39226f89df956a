//! The lines that `prober doctor` prints.

use std::fmt::Display;
use std::path::Path;

use crate::sys::console::print;
use crate::sys::fs::prepare_folder;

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
