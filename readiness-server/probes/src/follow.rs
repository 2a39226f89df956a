//! Reads each line of a log once, for a fault that is logged when it begins and not again while it lasts.

use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::clock;
use crate::files::{self, FileId, ReadError};

/// The rest of a longer line is dropped.
const MAX_LINE_BYTES: u64 = 32 << 10;

/// A place in a log that grows, and is now and then rotated.
pub(crate) struct Follower {
    /// The most that one reading takes from the end of a file.
    max_bytes: u64,
    /// The file that was read last, and the end of its last whole line.
    place: Option<(FileId, u64)>,
    /// The place is within a line, whose rest must not pass for a line of its own.
    is_cut: bool,
}

impl Follower {
    pub(crate) fn new(max_bytes: u64) -> Self {
        Self { max_bytes, place: None, is_cut: false }
    }

    /// Whether [`read`](Self::read) may find anything. It costs one `stat`.
    pub(crate) fn is_behind(&self, present: &Path) -> bool {
        let end = present.metadata().ok().map(|it| (FileId::of(&it), it.len()));
        end.is_none() || end != self.place
    }

    /// Gives `each` the lines that it has not had, oldest first. A missing file has none, and a file that was last
    /// written before `since` is passed over.
    pub(crate) fn read(
        &mut self,
        [present, rotated]: &[PathBuf; 2],
        since: Timestamp,
        mut each: impl FnMut(&str),
    ) -> Result<(), ReadError> {
        let is_at = |path: &Path, id| path.metadata().is_ok_and(|it| FileId::of(&it) == id);
        if self.place.is_none_or(|(id, _)| !is_at(present, id)) {
            self.read_file(rotated, since, &mut each)?;
        }
        self.read_file(present, since, &mut each)
    }

    fn read_file(
        &mut self,
        path: &Path,
        since: Timestamp,
        each: &mut impl FnMut(&str),
    ) -> Result<(), ReadError> {
        let (mut file, metadata) = match files::open(path) {
            Err(ReadError::Missing) => return Ok(()),
            opened => opened?,
        };
        let (id, length) = (FileId::of(&metadata), metadata.len());
        let known = self.place.filter(|(of, end)| *of == id && *end <= length);
        let known = known.map_or(0, |(_, end)| end);
        let is_old = clock::modified(&metadata) < since;
        let mut end =
            if is_old { length } else { known.max(length.saturating_sub(self.max_bytes)) };
        self.is_cut = end != known || self.is_cut && known > 0;
        self.place = Some((id, end));
        file.seek(SeekFrom::Start(end))?;
        let (mut reader, mut line) = (BufReader::new(file.take(length - end)), Vec::new());
        loop {
            line.clear();
            let read = reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? as u64;
            if !line.ends_with(b"\n") && read < MAX_LINE_BYTES {
                return Ok(());
            }
            if !self.is_cut {
                each(String::from_utf8_lossy(&line).trim_start_matches('\u{feff}').trim_end());
            }
            self.is_cut = !line.ends_with(b"\n");
            end += read;
            self.place = Some((id, end));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;

    use super::*;

    #[test]
    fn each_whole_line_is_read_once_through_rotation_and_emptying() {
        let folder = tempfile::tempdir().unwrap();
        let paths = ["log", "log.1"].map(|name| folder.path().join(name));
        let append = |text: &str| {
            let mut file = fs::File::options().create(true).append(true).open(&paths[0]).unwrap();
            file.write_all(text.as_bytes()).unwrap();
        };
        let mut follower = Follower::new(1 << 20);
        let mut news = || {
            let mut starts = String::new();
            follower.read(&paths, Timestamp::MIN, |line| starts += &line[..2]).unwrap();
            starts
        };
        assert_eq!(news(), "");
        fs::write(&paths[1], "a1\n").unwrap();
        append("b1\r\nb");
        assert_eq!(news(), "a1b1");
        append(&format!("2{}\nb3\n", "x".repeat(100_000)));
        assert_eq!((news(), news()), ("b2b3".into(), String::new()));
        append("b4\n");
        fs::rename(&paths[0], &paths[1]).unwrap();
        assert_eq!(news(), "b4");
        append("c1\nc2\n");
        assert_eq!(news(), "c1c2");
        fs::write(&paths[0], "d1\n").unwrap();
        assert_eq!(news(), "d1");
    }

    #[test]
    fn the_rest_of_a_long_line_is_no_line_even_if_it_comes_at_a_later_reading() {
        let folder = tempfile::tempdir().unwrap();
        let paths = ["log", "log.1"].map(|name| folder.path().join(name));
        let (mut follower, mut starts) = (Follower::new(1 << 20), String::new());
        let mut file = fs::File::create(&paths[0]).unwrap();
        for text in [&"a".repeat(MAX_LINE_BYTES as usize), "b\nc\n"] {
            file.write_all(text.as_bytes()).unwrap();
            follower.read(&paths, Timestamp::MIN, |line| starts += &line[..1]).unwrap();
        }
        assert_eq!(starts, "ac");
    }

    #[test]
    fn a_long_log_is_read_from_near_its_end() {
        let folder = tempfile::tempdir().unwrap();
        let paths = ["log", "log.1"].map(|name| folder.path().join(name));
        fs::write(&paths[0], format!("first\n{}\nlast\n", "x".repeat(100))).unwrap();
        let mut lines = Vec::new();
        Follower::new(100).read(&paths, Timestamp::MIN, |it| lines.push(it.to_owned())).unwrap();
        assert_eq!(lines, ["last"]);
    }
}
