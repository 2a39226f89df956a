//! The lines that `prober doctor` prints.

use std::fmt::Display;

use crate::system::console::print;

/// Prints each result as it comes, and counts the bad ones.
#[derive(Default)]
pub(super) struct Checkup {
    pub failures: u32,
    pub warnings: u32,
}

impl Checkup {
    pub(super) fn ok(&mut self, subject: &str, found: impl Display) {
        print(format_args!("ok    {subject}: {found}"));
    }

    /// It works, but not as well as it could.
    pub(super) fn warn(&mut self, subject: &str, found: impl Display, mend: impl Display) {
        self.warnings += 1;
        print(format_args!("warn  {subject}: {found}\n      {mend}"));
    }

    /// Part of the prober's job would not be done.
    pub(super) fn fail(&mut self, subject: &str, found: impl Display, mend: impl Display) {
        self.failures += 1;
        print(format_args!("FAIL  {subject}: {found}\n      {mend}"));
    }
}
