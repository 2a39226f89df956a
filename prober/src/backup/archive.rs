//! The tar archive that a snapshot's pieces make up, which lets a person unpack it without the prober.

use std::io;
use std::path::{Component, Path, PathBuf};

use tar::{Builder, EntryType, Header};

use super::index::{Entry, Kind};
use super::names::is_outside;

const BLOCK_BYTES: u64 = 512;
pub(super) const END: [u8; 1024] = [0; 1024];

/// What comes before an entry's content.
pub(super) fn header(entry: &Entry) -> io::Result<Vec<u8>> {
    let top = Path::new(if is_outside(&entry.path) { "outside" } else { "home" });
    let parts = Path::new(&entry.path).components().filter(|it| matches!(it, Component::Normal(_)));
    let name: PathBuf = top.components().chain(parts).collect();
    let mut header = Header::new_gnu();
    header.set_mode(entry.mode);
    header.set_size(entry.bytes);
    header.set_mtime(entry.modified.and_then(|it| it.as_second().try_into().ok()).unwrap_or(0));
    header.set_uid(0);
    header.set_gid(0);
    header.set_entry_type(match entry.kind {
        Kind::File | Kind::Database => EntryType::Regular,
        Kind::Folder => EntryType::Directory,
        Kind::Link(_) => EntryType::Symlink,
    });
    let mut builder = Builder::new(Vec::new());
    match &entry.kind {
        Kind::Link(target) => builder.append_link(&mut header, name, target)?,
        _ => builder.append_data(&mut header, name, io::empty())?,
    }
    Ok(std::mem::take(builder.get_mut()))
}

/// Fills up the last block of some content.
pub(super) fn pad(content: &mut Vec<u8>) {
    content.resize(content.len().next_multiple_of(BLOCK_BYTES as usize), 0);
}
