//! Reading files that someone else controls: every read is bounded, and none waits on a pipe.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::time::SystemTime;

/// Why a file gave no content. The message follows the file's name: "config.yaml is missing".
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// Nothing is at the path.
    #[error("is missing")]
    Missing,
    /// A folder, pipe or device is at the path.
    #[error("is not a regular file")]
    NotAFile,
    /// The file is longer than this many bytes.
    #[error("is larger than {0} bytes")]
    TooLarge(u64),
    /// No permission, no descriptors, or a failing disk.
    #[error("cannot be read: {0}")]
    Unreadable(io::Error),
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Self::Missing,
            _ => Self::Unreadable(error),
        }
    }
}

/// Opens a regular file for reading.
pub fn open(path: &Path) -> Result<(File, Metadata), ReadError> {
    // Merely opening a pipe or a device has effects, so look first. Look again after, in case of a swap.
    regular(fs::metadata(path)?)?;
    let mut options = File::options();
    options.read(true);
    #[cfg(unix)]
    {
        let flags = rustix::fs::OFlags::NONBLOCK | rustix::fs::OFlags::NOCTTY;
        std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, flags.bits().cast_signed());
    }
    let file = options.open(path)?;
    let metadata = regular(file.metadata()?)?;
    Ok((file, metadata))
}

fn regular(metadata: Metadata) -> Result<Metadata, ReadError> {
    if metadata.is_file() { Ok(metadata) } else { Err(ReadError::NotAFile) }
}

/// The whole of a regular file of at most `max_bytes`.
pub fn read_limited(path: &Path, max_bytes: u64) -> Result<Vec<u8>, ReadError> {
    read_with_metadata(path, max_bytes).map(|(bytes, _)| bytes)
}

pub(crate) fn read_with_metadata(
    path: &Path,
    max_bytes: u64,
) -> Result<(Vec<u8>, Metadata), ReadError> {
    let (file, metadata) = open(path)?;
    if metadata.len() > max_bytes {
        return Err(ReadError::TooLarge(max_bytes));
    }
    let mut bytes = Vec::with_capacity(usize::try_from(metadata.len()).unwrap_or(0));
    file.take(max_bytes.saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes {
        Err(ReadError::TooLarge(max_bytes))
    } else {
        Ok((bytes, metadata))
    }
}

/// The user who owns a file, where files have a numbered one.
pub(crate) fn owner(metadata: &Metadata) -> Option<u32> {
    #[cfg(unix)]
    return Some(std::os::unix::fs::MetadataExt::uid(metadata));
    #[cfg(not(unix))]
    return Some(metadata).and(None);
}

/// [`read_limited`], then [`text`].
pub fn read_text(path: &Path, max_bytes: u64) -> Result<String, ReadError> {
    read_limited(path, max_bytes).map(|bytes| text(&bytes))
}

/// Text as an editor saved it: UTF-8, or UTF-16 with its mark. The mark is dropped, and bad bytes replaced.
pub fn text(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// For UTF-8 whose bad bytes must not be replaced, as [`text`] would.
pub fn without_bom(bytes: &[u8]) -> &[u8] {
    let mark = encoding_rs::Encoding::for_bom(bytes).filter(|it| it.0 == encoding_rs::UTF_8);
    &bytes[mark.map_or(0, |(_, length)| length)..]
}

/// The last `max_lines` lines that lie wholly within the last `max_bytes` of a file.
pub fn tail(path: &Path, max_bytes: u64, max_lines: usize) -> Result<String, ReadError> {
    let (mut file, metadata) = open(path)?;
    // One byte more shows whether the cut fell between two lines.
    let is_cut = metadata.len() > max_bytes;
    let length = if is_cut { max_bytes + 1 } else { metadata.len() };
    file.seek(SeekFrom::Start(metadata.len() - length))?;
    let mut bytes = Vec::new();
    file.take(length).read_to_end(&mut bytes)?;
    let lines = bytes.split_inclusive(|&byte| byte == b'\n');
    let whole_lines = lines.clone().count().saturating_sub(usize::from(is_cut));
    let kept: usize = lines.rev().take(whole_lines.min(max_lines)).map(<[u8]>::len).sum();
    Ok(text(&bytes[bytes.len() - kept..]))
}

/// Names a file apart from its path, so that a replacement can be told from an edit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct FileId(u64, u64);

impl FileId {
    /// The id of the file that has this metadata.
    #[cfg(unix)]
    pub fn of(metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self(metadata.dev(), metadata.ino())
    }

    /// The id of the file that has this metadata.
    #[cfg(not(unix))]
    pub fn of(metadata: &Metadata) -> Self {
        let age =
            metadata.created().ok().and_then(|at| at.duration_since(SystemTime::UNIX_EPOCH).ok());
        age.map_or(Self(0, 0), |age| Self(age.as_secs(), age.subsec_nanos().into()))
    }
}

/// Changes when a file is edited, replaced or given other permissions: one `stat` saves a read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    id: FileId,
    length: u64,
    modified: Option<SystemTime>,
    #[cfg(unix)]
    changed: (i64, i64),
}

impl Stamp {
    /// The stamp of whatever is at `path`, if anything can be seen there.
    pub fn at(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().as_ref().map(Self::of)
    }

    /// The stamp of the file that has this metadata.
    pub fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Self {
            id: FileId::of(metadata),
            length: metadata.len(),
            modified: metadata.modified().ok(),
            #[cfg(unix)]
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_failure_has_its_own_error() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("file");
        assert!(matches!(read_limited(&path, 4), Err(ReadError::Missing)));
        assert!(matches!(read_limited(dir.path(), 4), Err(ReadError::NotAFile)));
        fs::write(&path, "1234").unwrap();
        assert_eq!(read_limited(&path, 4).unwrap(), b"1234");
        assert!(matches!(read_limited(&path, 3), Err(ReadError::TooLarge(3))));
    }

    #[test]
    fn byte_order_marks_are_read_and_dropped() {
        assert_eq!(text(b"\xEF\xBB\xBFa=1"), "a=1");
        assert_eq!(text(b"\xFF\xFEa\0=\0"), "a=");
        assert_eq!(text(b"\xFE\xFF\0a\0="), "a=");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_tail_is_the_longest_run_of_last_lines_within_both_limits(
            content in "[ab\n]{0,30}", max_bytes in 0..35usize, max_lines in 0..8usize,
        ) {
            let file = tempfile::NamedTempFile::new().unwrap();
            fs::write(&file, &content).unwrap();
            let mut expected = String::new();
            for line in content.split_inclusive('\n').rev().take(max_lines) {
                if expected.len() + line.len() > max_bytes {
                    break;
                }
                expected.insert_str(0, line);
            }
            prop_assert_eq!(tail(file.path(), max_bytes as u64, max_lines).unwrap(), expected);
        }
    }
}
