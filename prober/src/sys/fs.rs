//! Files that appear whole or not at all, and that only their owner can read.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

/// Replaces a file in one step with one that only its owner can read.
pub(crate) fn replace_file(path: &Path, bytes: &[u8], durable: bool) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let draft = draft_in(folder, bytes)?;
    if durable {
        draft.as_file().sync_all()?;
    }
    draft.persist(path)?;
    if durable {
        sync_folder(folder);
    }
    Ok(())
}

/// Makes a rename in `folder` outlast a power cut. Some file systems cannot, and the file is in place either way.
pub(crate) fn sync_folder(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}

/// As [`replace_file`], but fails if there is a file already.
pub(crate) fn create_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    draft_in(path.parent().ok_or(io::ErrorKind::InvalidInput)?, bytes)?.persist_noclobber(path)?;
    Ok(())
}

/// Writes a file in `folder`, and removes it.
pub(crate) fn try_writing_in(folder: &Path) -> io::Result<()> {
    draft_in(folder, b"trial")?.as_file().sync_all()
}

fn draft_in(folder: &Path, bytes: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    let create = |path: &Path| private_file().write(true).create_new(true).open(path);
    let mut draft = tempfile::Builder::new().prefix(".draft-").make_in(folder, create)?;
    draft.as_file_mut().write_all(bytes)?;
    Ok(draft)
}

pub(crate) fn private_file() -> OpenOptions {
    #[cfg_attr(not(unix), expect(unused_mut))]
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// Opens or makes a file to be locked. Windows cannot lock one that is open only for appending.
pub(crate) fn open_lock_file(path: &Path) -> io::Result<File> {
    private_file().read(true).append(true).create(true).open(path)
}

/// Makes a folder, and those above it, for its owner alone.
pub(crate) fn make_private_dir(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Makes `folder` if need be, and shows that a file can be written in it.
pub(crate) fn prepare_folder(folder: &Path) -> io::Result<()> {
    make_private_dir(folder).and_then(|()| try_writing_in(folder))
}

/// Makes a symbolic link at `path`.
pub(crate) fn make_link(target: &str, path: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, path);
    #[cfg(windows)]
    return match path.with_file_name(target).is_dir() {
        true => std::os::windows::fs::symlink_dir(target, path),
        false => std::os::windows::fs::symlink_file(target, path),
    };
}
