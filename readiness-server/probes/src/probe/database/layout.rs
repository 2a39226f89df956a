//! The database's files as `stat` and the first hundred bytes show them.

use std::fs::{File, Metadata};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use readiness_api::Detail;

use crate::files::{FileId, ReadError, Stamp};
use crate::probe::Finding;

const MAGIC: &[u8] = b"SQLite format 3\0";
const HEADER_BYTES: usize = 100;

pub(super) struct Layout {
    path: PathBuf,
    main: Metadata,
    wal: Option<Metadata>,
    shm: Option<Metadata>,
}

/// Changes whenever anything is written. It leaves out the -wal's change time, which SQLite touches on every
/// open as root.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Progress(Stamp, Option<(u64, Option<SystemTime>)>, bool);

/// The length and the time of the last write, of the database and of its -wal. Unlike [`Progress`] it stays as it
/// is when a file's mode is set, which Hermes does whenever it opens its database.
pub(super) type Written = [Option<(u64, Option<SystemTime>)>; 2];

/// What the header says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Header {
    pub(super) is_wal: bool,
    page_bytes: u64,
    /// `None` where the header's own count is out of date.
    pages: Option<u64>,
}

/// For the log.
pub(super) fn name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// SQLite keeps its other files beside the one that a link leads to.
pub(super) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let target = path.is_symlink().then(|| path.canonicalize().ok()).flatten();
    let mut name = target.unwrap_or_else(|| path.to_owned()).into_os_string();
    name.push(suffix);
    name.into()
}

impl Layout {
    pub(super) fn of(path: &Path) -> Result<Self, ReadError> {
        let main = path.metadata()?;
        let [wal, shm] = ["-wal", "-shm"].map(|suffix| beside(path, suffix).metadata().ok());
        if [Some(&main), wal.as_ref(), shm.as_ref()].iter().flatten().any(|file| !file.is_file()) {
            return Err(ReadError::NotAFile);
        }
        Ok(Self { path: path.to_owned(), main, wal, shm })
    }

    pub(super) fn id(&self) -> FileId {
        FileId::of(&self.main)
    }

    pub(super) fn length(&self) -> u64 {
        self.main.len()
    }

    pub(super) fn has_wal(&self) -> bool {
        self.wal.is_some()
    }

    pub(super) fn has_shm(&self) -> bool {
        self.shm.is_some()
    }

    pub(super) fn shm_path(&self) -> Option<PathBuf> {
        self.has_shm().then(|| beside(&self.path, "-shm"))
    }

    pub(super) fn main_stamp(&self) -> Stamp {
        Stamp::of(&self.main)
    }

    pub(super) fn progress(&self) -> Progress {
        let [_, wal] = self.written();
        Progress(self.main_stamp(), wal, self.has_shm())
    }

    pub(super) fn written(&self) -> Written {
        [Some(&self.main), self.wal.as_ref()]
            .map(|file| file.map(|it| (it.len(), it.modified().ok())))
    }

    pub(super) fn last_write(&self) -> jiff::Timestamp {
        crate::clock::modified(self.wal.as_ref().unwrap_or(&self.main))
    }

    /// Run as root, SQLite gives the -wal and -shm to the database's owner as it opens them.
    pub(super) fn would_change_owners(&self) -> bool {
        #[cfg(unix)]
        {
            use std::os::unix::fs::MetadataExt;
            let owners = |file: &Metadata| (file.uid(), file.gid());
            let mut others = [&self.wal, &self.shm].into_iter().flatten();
            rustix::process::geteuid().is_root()
                && others.any(|file| owners(file) != owners(&self.main))
        }
        #[cfg(not(unix))]
        false
    }

    /// Judged from owners and modes, since we may be another user or see a read-only mount.
    pub(super) fn unwritable_by(&self, user: Option<u32>) -> Option<Finding> {
        let user = user?;
        let denied = |detail, name| {
            Some(Finding::degraded(detail, format_args!("user {user} may not write {name}")))
        };
        if !may_write(&self.main, user) {
            return denied(Detail::DbNotWritable, "the database");
        }
        if [&self.wal, &self.shm].into_iter().flatten().any(|file| !may_write(file, user)) {
            return denied(Detail::DbWalNotWritable, "its -wal or -shm file");
        }
        // Without a -wal, the next write must make one, or a journal.
        let folder =
            (!self.has_wal()).then(|| beside(&self.path, "").parent()?.metadata().ok())??;
        if may_write(&folder, user) {
            None
        } else {
            denied(Detail::DbNotWritable, "the database's folder")
        }
    }

    /// Reads the header from the file itself: SQLite would take it from the WAL, which hides damage.
    pub(super) fn header(&self, file: &File) -> Result<Header, Finding> {
        let mut bytes = Vec::with_capacity(HEADER_BYTES);
        if let Err(error) = file.take(HEADER_BYTES as u64).read_to_end(&mut bytes) {
            return Err(Finding::degraded(Detail::DbCannotOpen, error));
        }
        let header = Header::parse(&bytes)
            .map_err(|detail| Finding::degraded(detail, "the database has no SQLite header"))?;
        // A checkpoint writes the header first, and a commit with a journal does too.
        let in_wal = self.wal.as_ref().map_or(0, Metadata::len);
        if self.missing_bytes(header) > in_wal && !beside(&self.path, "-journal").exists() {
            return Err(Finding::degraded(
                Detail::DbTruncated,
                "the database is shorter than its header says",
            ));
        }
        Ok(header)
    }

    pub(super) fn missing_bytes(&self, header: Header) -> u64 {
        let whole_pages = self.length().div_ceil(header.page_bytes);
        (header.pages.unwrap_or(0).max(whole_pages) * header.page_bytes)
            .saturating_sub(self.length())
    }
}

impl Header {
    fn parse(bytes: &[u8]) -> Result<Self, Detail> {
        if !bytes.iter().zip(MAGIC).all(|(found, expected)| found == expected) {
            return Err(Detail::DbBadHeader);
        }
        let bytes: &[u8; HEADER_BYTES] = bytes.try_into().map_err(|_| Detail::DbTruncated)?;
        let number = |range: std::ops::Range<usize>| {
            bytes[range].iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
        };
        let page_bytes = match number(16..18) {
            1 => 65_536,
            size if size >= 512 && size.is_power_of_two() => size,
            _ => return Err(Detail::DbBadHeader),
        };
        if !matches!(bytes[18..24], [1 | 2, 1 | 2, _, 64, 32, 32]) {
            return Err(Detail::DbBadHeader);
        }
        let pages = (number(24..28) == number(92..96)).then(|| number(28..32));
        Ok(Self { is_wal: bytes[19] == 2, page_bytes, pages })
    }
}

/// Another user's groups and access lists are not known, so a group's right to write counts.
#[cfg(unix)]
fn may_write(file: &Metadata, user: u32) -> bool {
    use std::os::unix::fs::MetadataExt;
    let mode = file.mode();
    if file.uid() == user { mode & 0o600 == 0o600 } else { mode & 0o022 != 0 }
}

#[cfg(not(unix))]
fn may_write(file: &Metadata, _user: u32) -> bool {
    file.is_dir() || !file.permissions().readonly()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_header_gives_a_legal_page_size_or_a_fault(size in 0..3u16, shift in 0..16u32, rest in any::<[u8; 76]>(), cut in 0..200usize) {
            let size = size.wrapping_shl(shift);
            let bytes = [MAGIC, &size.to_be_bytes(), &[2, 2, 0, 64, 32, 32], &rest].concat();
            match Header::parse(&bytes[..cut.min(HEADER_BYTES)]) {
                Ok(header) => prop_assert!(cut >= HEADER_BYTES && (512..=65_536).contains(&header.page_bytes)),
                Err(Detail::DbTruncated) => prop_assert!(cut < HEADER_BYTES),
                Err(_) => prop_assert!(size != 1 && size < 512),
            }
        }
    }
}
