//! The full check of the database, a little at a time.

use std::path::Path;
use std::time::{Duration, Instant};

use readiness_api::Detail;

use super::layout::Layout;
use super::session::{Session, Trouble};
use crate::Options;
use crate::files::{FileId, Stamp};
use crate::probe::Finding;

const INTERVAL: Duration = Duration::from_secs(6 * 3600);
/// The longest that one read transaction lasts, and so the longest that the WAL cannot be reset.
const TABLE_LIMIT: Duration = Duration::from_secs(2);
/// No further table is begun after this much of one step.
const STEP_LIMIT: Duration = Duration::from_millis(100);
/// A damaged table is checked again when the file changes, for at most a tenth of the time.
const RECHECK_REST_FACTOR: u32 = 10;

#[derive(Default)]
pub(super) struct Scan {
    file: Option<(FileId, u64, Stamp)>,
    began: Option<Instant>,
    to_do: Vec<String>,
    /// A table that failed once, and is at the end of `to_do` to be checked again on a fresh open.
    suspect: Option<String>,
    damage: Option<Damage>,
}

struct Damage {
    table: String,
    finding: Finding,
    in_file: Option<Stamp>,
    recheck_from: Instant,
}

impl Scan {
    pub(super) fn damage(&self) -> Option<Finding> {
        self.damage.as_ref().map(|damage| damage.finding.clone())
    }

    /// Starts afresh on another file, and sooner than usual on one that has shrunk.
    pub(super) fn notice(&mut self, layout: &Layout) {
        match self.file {
            Some((id, ..)) if id != layout.id() => *self = Self::default(),
            Some((_, length, _)) if layout.length() < length => self.began = None,
            _ => {}
        }
        self.file = Some((layout.id(), layout.length(), layout.main_stamp()));
    }

    pub(super) fn step(&mut self, path: &Path, options: &Options) {
        let started = Instant::now();
        let stamp = self.file.map(|(.., stamp)| stamp);
        if let Some(damage) = &self.damage {
            if damage.in_file == stamp || started < damage.recheck_from {
                return;
            }
            self.to_do = vec![damage.table.clone()];
        } else if self.began.is_none_or(|began| began.elapsed() >= INTERVAL) {
            let Ok(tables) = Session::run(path, options, TABLE_LIMIT, Session::tables) else {
                return;
            };
            (self.to_do, self.began) = (tables, Some(started));
        }
        while started.elapsed() < STEP_LIMIT
            && let Some(table) = self.to_do.last().cloned()
        {
            match Session::run(path, options, TABLE_LIMIT, |session| session.quick_check(&table)) {
                Err(Trouble::Fault(finding))
                    if finding.check.detail.is_some_and(Detail::is_data_loss) =>
                {
                    if self.suspect.replace(table.clone()).as_ref() == Some(&table) {
                        let recheck_from = started + started.elapsed() * RECHECK_REST_FACTOR;
                        self.damage = Some(Damage { table, finding, in_file: stamp, recheck_from });
                    }
                    return;
                }
                Err(Trouble::Fault(_) | Trouble::Inconclusive) => return,
                Err(Trouble::Unfinished) => {
                    tracing::info!(
                        table,
                        "a table is too large to check whole in the time allowed"
                    );
                }
                Ok(()) => {}
            }
            self.to_do.pop();
            self.suspect = None;
            // The file was mended or restored, so the other tables are new too.
            if self.damage.take().is_some() {
                self.began = None;
            }
        }
    }
}
