//! A file's parsed content, read again only when `stat` shows a change.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::files::{ReadError, Stamp};

/// File times are coarse, so a second change this soon after the first may leave the same stamp.
const SETTLE: Duration = Duration::from_secs(1);

/// Says when something that is known by a stamp must be read again.
pub(crate) struct Freshness<S> {
    seen: Option<(S, Instant)>,
    settled: bool,
}

impl<S: PartialEq> Default for Freshness<S> {
    fn default() -> Self {
        Self::new()
    }
}

impl<S: PartialEq> Freshness<S> {
    pub(crate) fn new() -> Self {
        Self { seen: None, settled: false }
    }

    /// Whether to read now. The caller must, if so.
    pub(crate) fn is_due(&mut self, stamp: S) -> bool {
        match &self.seen {
            Some((seen, _)) if *seen == stamp && self.settled => return false,
            Some((seen, since)) if *seen == stamp => self.settled = since.elapsed() >= SETTLE,
            _ => *self = Self { seen: Some((stamp, Instant::now())), settled: false },
        }
        true
    }

    /// Makes the next read due.
    pub(crate) fn expire(&mut self) {
        self.settled = false;
    }
}

/// What `load` last made of a file.
pub(crate) struct Cached<T> {
    path: PathBuf,
    load: fn(&Path) -> Result<T, ReadError>,
    freshness: Freshness<Result<Stamp, std::io::ErrorKind>>,
    value: Result<T, ReadError>,
}

impl<T> Cached<T> {
    pub(crate) fn new(path: PathBuf, load: fn(&Path) -> Result<T, ReadError>) -> Self {
        Self { path, load, freshness: Freshness::new(), value: Err(ReadError::Missing) }
    }

    /// The present content. A failure to read may be ours and may pass, so it is never kept.
    pub(crate) fn get(&mut self) -> Result<&T, &ReadError> {
        let stamp = self.path.metadata().map(|it| Stamp::of(&it)).map_err(|error| error.kind());
        if self.freshness.is_due(stamp) || matches!(self.value, Err(ReadError::Unreadable(_))) {
            self.value = (self.load)(&self.path);
        }
        self.value.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_stop_once_a_stamp_has_settled_and_resume_when_it_changes() {
        let mut freshness = Freshness::new();
        assert!(freshness.is_due(1) && freshness.is_due(1));
        crate::testing::eventually(|| !freshness.is_due(1));
        assert!(freshness.is_due(2));
    }
}
