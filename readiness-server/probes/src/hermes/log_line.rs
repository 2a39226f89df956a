//! One line of Hermes's logs: `2026-01-31 18:00:48,509 LEVEL [session] logger: message`.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::clock;
use crate::files::{self, ReadError};

const TAIL_BYTES: u64 = 256 * 1024;
/// A gateway logs for this long before it takes its lock, which is what dates its start.
const BEFORE_THE_LOCK: Duration = Duration::from_secs(5);

/// How grave a line is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// `DEBUG` or `INFO`.
    Info,
    /// `WARNING`.
    Warning,
    /// `ERROR`.
    Error,
    /// `CRITICAL`.
    Critical,
}

/// The first line of a log record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogLine<'a> {
    /// The gateway's local time. The log does not say in which zone.
    pub local_time: DateTime,
    /// How grave it is.
    pub level: Level,
    /// The session that it is about, or nothing.
    pub session: &'a str,
    /// The Python logger's name.
    pub logger: &'a str,
    /// Free text, which may hold paths and secrets.
    pub message: &'a str,
}

impl LogLine<'_> {
    /// When it was written, if the gateway keeps the time of `zone`.
    pub fn timestamp(&self, zone: &TimeZone) -> Option<Timestamp> {
        zone.to_timestamp(self.local_time).ok()
    }

    /// Whether this module logged it, in whatever package.
    pub(crate) fn is_from(&self, module: &str) -> bool {
        self.logger.strip_suffix(module).is_some_and(|it| it.is_empty() || it.ends_with('.'))
    }

    /// The gateway's zone, which need not be ours, given that this is the last line of a file last written at
    /// `written`. `None` if the two times do not differ by the offset of any zone.
    fn zone_if_written_at(&self, written: Timestamp) -> Option<TimeZone> {
        const QUARTER_HOUR: i64 = 900;
        let ahead = self.timestamp(&TimeZone::UTC)?.as_second() - written.as_second();
        let offset = (ahead + QUARTER_HOUR / 2).div_euclid(QUARTER_HOUR) * QUARTER_HOUR;
        let fits = (ahead - offset).abs() <= 5 && (-12 * 3600..=14 * 3600).contains(&offset);
        let offset = jiff::tz::Offset::from_seconds(offset.try_into().ok()?).ok()?;
        fits.then(|| TimeZone::fixed(offset))
    }
}

/// Reads a line that starts a record. The later lines of a traceback give `None`.
pub fn parse(line: &str) -> Option<LogLine<'_>> {
    let (stamp, rest) = line.split_at_checked("2026-01-31 18:00:48,509".len())?;
    let (level, rest) = rest.strip_prefix(' ')?.split_once(' ')?;
    let level = match level {
        "DEBUG" | "INFO" => Level::Info,
        "WARNING" => Level::Warning,
        "ERROR" => Level::Error,
        "CRITICAL" => Level::Critical,
        _ => return None,
    };
    let session = rest.strip_prefix('[').and_then(|rest| rest.split_once("] "));
    let (session, rest) = session.unwrap_or(("", rest));
    let (logger, message) = rest.split_once(": ").unwrap_or(("", rest));
    let (local_time, message) = (stamp.parse().ok()?, message.trim_end());
    Some(LogLine { local_time, level, session, logger, message })
}

/// The zone of a log that ends with `text`, and was last written at `written`. `None` if it has no record.
pub(crate) fn zone_of(text: &str, written: Timestamp) -> Option<TimeZone> {
    let (last, ours) = (text.lines().rev().find_map(parse)?, TimeZone::system());
    // Our own zone also knows the offset of lines from before a change to or from summer time.
    let is_other = |zone: &TimeZone| zone.to_offset(written) != ours.to_offset(written);
    Some(last.zone_if_written_at(written).filter(is_other).unwrap_or(ours))
}

/// The end of a log.
#[derive(Debug)]
pub(crate) struct Tail<T> {
    /// The records that were picked, oldest first.
    pub(crate) entries: Vec<(Timestamp, T)>,
    /// It has no record from before this, as after a rotation. `None` if it has lines, and none can be read.
    pub(crate) reaches_back_to: Option<Timestamp>,
    /// When the file was last written, unless it is empty.
    written: Option<Timestamp>,
    /// The time of its last record that could be read, picked or not.
    newest: Option<Timestamp>,
}

impl<T> Tail<T> {
    pub(crate) fn read(
        path: &Path,
        pick: impl Fn(&LogLine<'_>) -> Option<T>,
    ) -> Result<Self, ReadError> {
        let text = files::tail(path, TAIL_BYTES, usize::MAX)?;
        let written = clock::modified(&path.metadata()?);
        let last = text.lines().rev().find_map(parse);
        let zone = zone_of(&text, written);
        let time = |line: &LogLine<'_>| line.timestamp(zone.as_ref()?);
        let picked = |line: LogLine<'_>| pick(&line).and_then(|it| Some((time(&line)?, it)));
        Ok(Self {
            entries: text.lines().filter_map(parse).filter_map(picked).collect(),
            reaches_back_to: match text.trim() {
                "" => Some(written),
                _ => text.lines().find_map(parse).as_ref().and_then(time),
            },
            written: (!text.trim().is_empty()).then_some(written),
            newest: last.as_ref().and_then(time),
        })
    }

    /// The entries from `start` on.
    pub(crate) fn since(&self, start: Timestamp) -> &[(Timestamp, T)] {
        let earlier = self.entries.iter().rposition(|(at, _)| *at < start);
        &self.entries[earlier.map_or(0, |last| last + 1)..]
    }

    /// Whether it has been written since `start`, and in a form that [`parse`] does not know.
    pub(crate) fn is_foreign_since(&self, start: Timestamp) -> bool {
        self.written > Some(start) && self.newest < start.checked_sub(BEFORE_THE_LOCK).ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_record_gives_its_parts_and_a_traceback_nothing() {
        let line = parse("2026-01-31 18:00:48,509 ERROR [s:1] agent.loop: no: really\r").unwrap();
        assert_eq!(
            (line.level, line.logger, line.message),
            (Level::Error, "agent.loop", "no: really")
        );
        let tokyo = TimeZone::fixed(jiff::tz::offset(9));
        assert_eq!(line.timestamp(&tokyo).unwrap().to_string(), "2026-01-31T09:00:48.509Z");
        assert_eq!(parse("  File \"gateway/run.py\", line 5, in ERROR handler"), None);
        assert_eq!(parse("2026-13-45 18:00:48,509 ERROR a: b"), None);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_message_never_changes_the_level(message in "(ERROR|: |\\] |\\PC){0,20}") {
            let line = format!("2026-01-31 18:00:48,509 WARNING a.b: {message}");
            let line = parse(&line).unwrap();
            prop_assert_eq!((line.level, line.message), (Level::Warning, message.trim_end()));
        }

        #[test]
        fn text_with_no_time_is_no_record(text in "[^0-9]{0,60}") {
            prop_assert_eq!(parse(&text), None);
        }
    }
}
