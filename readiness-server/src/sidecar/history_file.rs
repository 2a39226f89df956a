//! Keeps the history in the state folder, in one file of JSON lines for each gateway.
//!
//! The first line has the version, the time of the latest report and the file's length. It has a fixed
//! length, and is overwritten in place. Entries are appended, and the file is replaced when it has doubled.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use readiness_probes::Home;
use readiness_probes::files::{self, ReadError};
use serde::{Deserialize, Serialize};

use crate::publish::Publisher;
use crate::publish::history::{Entry, Loader, Past, Unsaved};

const VERSION: u64 = 1;
const HEAD_BYTES: usize = 96;
/// More than a sidecar writes. The rest of a longer line or file counts as damage.
const MAX_LINE_BYTES: u64 = 4096;
const MAX_FILE_BYTES: u64 = 64 << 20;
/// A small file is not worth replacing.
const SLACK_BYTES: u64 = 64 << 10;
/// With no change to write, this is how often the file is touched. After a failure, it is the wait.
const REST: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
struct Head {
    version: u64,
    seen: Option<Timestamp>,
    /// A shorter file has lost its end, even if its last line is whole. Earlier releases leave this out.
    #[serde(default)]
    bytes: u64,
}

pub(super) struct HistoryFile {
    state_dir: PathBuf,
    home: PathBuf,
    /// Where the history is, once what was there has been read.
    path: Option<PathBuf>,
    lock: Option<File>,
    /// The file's length as this sidecar left it, and when it last replaced it.
    lengths: Option<(u64, u64)>,
    last_attempt: Option<Instant>,
    /// Why the last attempt failed.
    fault: Option<String>,
    is_handed_over: bool,
}

impl HistoryFile {
    /// For the gateway that has this home, or this status file.
    pub(super) fn new(state_dir: &Path, home: &Path) -> Self {
        let (state_dir, home) = (state_dir.into(), home.into());
        let (path, lock, lengths, last_attempt, fault) = Default::default();
        Self { state_dir, home, path, lock, lengths, last_attempt, fault, is_handed_over: false }
    }

    /// The sidecar that wrote it has just become this one, so nobody was away.
    pub(super) fn handed_over(self) -> Self {
        Self { is_handed_over: true, ..self }
    }

    /// Hands the stored history to the publisher the first time, and stores whatever is new.
    pub(super) fn refresh(&mut self, publisher: &Publisher) {
        let has_rested = self.last_attempt.is_none_or(|at| at.elapsed() >= REST);
        if !has_rested && (self.fault.is_some() || !publisher.has_unsaved()) {
            return;
        }
        self.last_attempt = Some(Instant::now());
        let fault = self.read_and_write(publisher).err();
        match &fault {
            _ if fault == self.fault => {}
            Some(fault) => tracing::warn!("the history is kept in memory only, since {fault}"),
            None => tracing::info!("the history is being stored again"),
        }
        self.fault = fault;
    }

    fn read_and_write(&mut self, publisher: &Publisher) -> Result<(), String> {
        let path = match self.path.clone() {
            Some(path) => path,
            None => {
                let path = self.place()?;
                let mut stored =
                    read(&path).map_err(|fault| format!("{} {fault}", path.display()))?;
                if self.is_handed_over {
                    stored.carry_on(Timestamp::now());
                }
                publisher.resume(stored);
                self.path.insert(path).clone()
            }
        };
        let written = self.write(&path, publisher);
        written.map_err(|error| format!("{} cannot be written: {error}", path.display()))
    }

    fn place(&self) -> Result<PathBuf, String> {
        let (home, folder) = (Home::new(&self.home), self.state_dir.join("history"));
        refuse_if_in_home(&folder, &home)?;
        Ok(folder.join(format!("{}.jsonl", home.id())))
    }

    fn write(&mut self, path: &Path, publisher: &Publisher) -> io::Result<()> {
        // Taken, so that after any failure the file is replaced.
        let intact = self.lengths.take().filter(|&(length, replaced)| {
            length <= 2 * replaced + SLACK_BYTES
                && fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() == length)
        });
        if intact.is_none() {
            self.lock = None;
            self.lock = Some(lock(path)?);
        }
        self.lengths = match publisher.take_unsaved(intact.is_none()) {
            Unsaved::Entries(entries, seen) => {
                let length = append(path, entries, seen)?;
                intact.map(|(_, replaced)| (length, replaced))
            }
            Unsaved::Everything(past) => replace(path, &past).map(|it| Some((it, it)))?,
        };
        Ok(())
    }
}

/// The sidecar writes nothing in the home that it watches.
pub(super) fn refuse_if_in_home(folder: &Path, home: &Home) -> Result<(), String> {
    let folder = std::path::absolute(folder).unwrap_or_else(|_| folder.into());
    let real = folder.ancestors().find_map(|it| it.canonicalize().ok());
    let real_home = home.path().canonicalize().ok();
    if folder.starts_with(home.path())
        || real.zip(real_home).is_some_and(|(real, home)| real.starts_with(home))
    {
        return Err("the state folder is in the gateway's home; give another --state-dir".into());
    }
    Ok(())
}

/// Keeps each line that can be read, and a copy of a file that has any other.
fn read(path: &Path) -> Result<Past, String> {
    let mut file = match files::open(path) {
        Ok((file, _)) => BufReader::new(file.take(MAX_FILE_BYTES)),
        Err(ReadError::Missing) => return Ok(Past::default()),
        Err(error) => return Err(error.to_string()),
    };
    let (mut line, mut loader) = (Vec::new(), Loader::default());
    let mut missing_bytes = 0_u64;
    for number in 0_u64.. {
        line.clear();
        let length = file.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line);
        if length.map_err(|error| ReadError::Unreadable(error).to_string())? == 0 {
            break;
        }
        let length = line.len() as u64;
        let line = files::without_bom(&line).trim_ascii();
        if number == 0
            && let Ok(head) = serde_json::from_slice::<Head>(line)
        {
            if head.version > VERSION {
                return Err("was written by a newer sidecar".into());
            }
            head.seen.into_iter().for_each(|seen| loader.was_seen_at(seen));
            missing_bytes = head.bytes;
        } else if !line.is_empty() {
            loader.take(serde_json::from_slice(line).ok());
        }
        missing_bytes = missing_bytes.saturating_sub(length);
    }
    if missing_bytes > 0 {
        loader.take(None);
    }
    if loader.damaged_lines > 0 {
        let copy = path.with_extension("damaged");
        let kept = match fs::copy(path, &copy) {
            Ok(_) => format!("{} is a copy", copy.display()),
            Err(error) => format!("no copy could be made: {error}"),
        };
        tracing::warn!(
            lines = loader.damaged_lines,
            "the history in {} is damaged, and the time that it may have lost is unknown; {kept}",
            path.display()
        );
    }
    Ok(loader.finish())
}

/// Two sidecars may watch one gateway. The first stores the history, and the other takes over after it.
fn lock(path: &Path) -> io::Result<File> {
    let mut folder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
    folder.recursive(true).create(path.parent().unwrap_or(path))?;
    let file = private().read(true).create(true).open(path.with_extension("lock"))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(io::Error::other("another sidecar is writing it")),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn private() -> fs::OpenOptions {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true);
    options
}

/// Gives the file's new length. The time goes in last, so it never vouches for a change that is missing.
fn append(path: &Path, entries: Vec<Entry>, seen: Option<Timestamp>) -> io::Result<u64> {
    let mut file = private().open(path)?;
    let mut length = file.seek(SeekFrom::End(0))?;
    if !entries.is_empty() {
        length = write_entries(&mut file, entries.into_iter())?;
    }
    write_head(&mut file, seen, length)?;
    Ok(length)
}

/// Gives the file's new length. A failure leaves the old file as it was.
fn replace(path: &Path, past: &Past) -> io::Result<u64> {
    let draft = path.with_extension("new");
    let write = || {
        let _ = fs::remove_file(&draft);
        let mut file = private().create_new(true).open(&draft)?;
        write_head(&mut file, past.seen(), 0)?;
        let length = write_entries(&mut file, past.entries())?;
        write_head(&mut file, past.seen(), length)?;
        drop(file);
        fs::rename(&draft, path).map(|()| length)
    };
    write().inspect_err(|_| drop(fs::remove_file(&draft)))
}

fn write_head(file: &mut File, seen: Option<Timestamp>, bytes: u64) -> io::Result<()> {
    let head = serde_json::to_string(&Head { version: VERSION, seen, bytes })?;
    file.rewind()?;
    file.write_all(format!("{head:0$}\n", HEAD_BYTES - 1).as_bytes())
}

fn write_entries(file: &mut File, entries: impl Iterator<Item = Entry>) -> io::Result<u64> {
    let mut lines = BufWriter::new(&mut *file);
    for entry in entries {
        lines.write_all(&serde_json::to_vec(&entry)?)?;
        lines.write_all(b"\n")?;
    }
    lines.into_inner()?.sync_data()?;
    file.stream_position()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_cut_between_two_lines_does_not_vouch_for_the_rest_of_its_time() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("history.jsonl");
        let change = |hour, status| {
            let line = format!(
                r#"{{"change":["config",{{"at":"2026-01-02T0{hour}:00:00Z","status":"{status}"}}]}}"#
            );
            serde_json::from_str::<Entry>(&line).unwrap()
        };
        let seen = "2026-01-02T03:00:00.123456789Z".parse().ok();
        replace(&path, &Past::default()).unwrap();
        let cut = append(&path, vec![change(1, "ok")], seen).unwrap();
        append(&path, vec![change(2, "degraded")], seen).unwrap();
        let has_gap = || read(&path).unwrap().entries().any(|it| matches!(it, Entry::Away(_)));
        assert!(!has_gap());
        private().open(&path).unwrap().set_len(cut).unwrap();
        assert!(has_gap());
    }
}
