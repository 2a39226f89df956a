//! Keeps notes on one subject up to date with one of Hermes's logs.

use std::path::PathBuf;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::follow::Follower;
use crate::log_line::{self, LogLine};
use crate::probe::Finding;
use crate::{Home, clock, files};

/// Enough for a traceback and the record before it.
const LAST_RECORD_BYTES: u64 = 32 << 10;

/// What the lines on one subject come to.
pub(super) trait Notes: Default {
    /// A line with none of these is not worth parsing.
    const KEYWORDS: &'static [&'static str];
    /// How far back in a file a first reading begins. Hermes rotates its logs before they are this long.
    const REACH_BYTES: u64 = 6 << 20;

    fn take(&mut self, at: Timestamp, line: &LogLine<'_>);
}

pub(super) struct Followed<N> {
    name: &'static str,
    files: [PathBuf; 2],
    since: Timestamp,
    follower: Follower,
    notes: N,
}

impl<N: Notes> Followed<N> {
    /// Follows the lines that the log `name` has from `since` on.
    pub(super) fn new(home: &Home, name: &'static str, since: Timestamp) -> Self {
        let files = [home.join(name), home.join(format!("{name}.1"))];
        Self { name, files, since, follower: Follower::new(N::REACH_BYTES), notes: N::default() }
    }

    pub(super) fn get(&mut self) -> Result<&N, Finding> {
        if self.follower.is_behind(&self.files[0]) {
            let mut zone = None;
            let take = |text: &str| {
                if N::KEYWORDS.iter().any(|word| text.contains(word))
                    && let Some(line) = log_line::parse(text)
                    && let Some(at) =
                        line.timestamp(zone.get_or_insert_with(|| zone_of(&self.files)))
                    && at >= self.since
                {
                    self.notes.take(at, &line);
                }
            };
            let read = self.follower.read(&self.files, self.since, take);
            read.map_err(|error| Finding::unread(self.name, &error))?;
        }
        Ok(&self.notes)
    }
}

fn zone_of(logs: &[PathBuf]) -> TimeZone {
    let shown_by = |log: &PathBuf| {
        let text = files::tail(log, LAST_RECORD_BYTES, usize::MAX).ok()?;
        log_line::zone_of(&text, clock::modified(&log.metadata().ok()?))
    };
    logs.iter().find_map(shown_by).unwrap_or_else(TimeZone::system)
}

/// The text between the first `start` and the next `end`, or the end of the text.
pub(super) fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    text.split_once(start)?.1.split(end).next()
}
