//! Reads what is new in a gateway's log. It goes by position, since a log's times may have no zone.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use readiness_probes::files::{self, FileId};
use serde::{Deserialize, Serialize};

use crate::target::LogTail;

/// Of more than this, only the end is read.
const MAX_READ_BYTES: u64 = 4 << 20;

/// How far the log has been read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LogCursor {
    file: Option<FileId>,
    offset: u64,
}

impl LogCursor {
    pub(crate) fn at_end_of(log: &Path) -> Self {
        let end = |(_, log): (_, std::fs::Metadata)| LogCursor {
            file: Some(FileId::of(&log)),
            offset: log.len(),
        };
        files::open(log).map(end).unwrap_or_default()
    }
}

/// The errors that have been logged since the last probe.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct NewErrors {
    pub count: u32,
    /// Not redacted.
    pub last: Option<String>,
}

impl<T: Into<String>> FromIterator<T> for NewErrors {
    fn from_iter<I: IntoIterator<Item = T>>(messages: I) -> Self {
        let (count, last) = messages
            .into_iter()
            .fold((0u32, None), |(count, _), it| (count.saturating_add(1), Some(it)));
        Self { count, last: last.map(Into::into) }
    }
}

/// The whole lines that were written after `cursor`, and where they end.
pub(crate) fn read_new(path: &Path, rotated: &Path, cursor: LogCursor) -> (String, LogCursor) {
    let Ok((_, log)) = files::open(path) else { return (String::new(), cursor) };
    let file = Some(FileId::of(&log));
    let known = rotated.metadata().ok().filter(|rotated| Some(FileId::of(rotated)) == cursor.file);
    let (before, _) = known.and_then(|_| read_from(rotated, cursor.offset)).unwrap_or_default();
    let from = if cursor.file == file && cursor.offset <= log.len() { cursor.offset } else { 0 };
    let (text, offset) = read_from(path, from).unwrap_or((String::new(), from));
    (before + &text, LogCursor { file, offset })
}

/// The whole lines from `offset` on, and where they end.
fn read_from(path: &Path, offset: u64) -> Option<(String, u64)> {
    let (mut file, metadata) = files::open(path).ok()?;
    let from = file
        .seek(SeekFrom::Start(offset.max(metadata.len().saturating_sub(MAX_READ_BYTES))))
        .ok()?;
    let mut bytes = Vec::new();
    file.take(MAX_READ_BYTES).read_to_end(&mut bytes).ok()?;
    bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1));
    Some((files::text(&bytes), from + bytes.len() as u64))
}

pub(crate) fn tail(path: &Path, lines: usize) -> Option<LogTail> {
    let text = files::tail(path, 256 * 1024, lines).ok()?;
    Some(LogTail { text, written: path.metadata().and_then(|log| log.modified()).ok() })
}
