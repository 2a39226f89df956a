//! Copying a database while its owner writes.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use readiness_probes::files::{self, ReadError};
use reqwest::Url;
use rusqlite::backup::{Backup, StepResult};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::integrity::{Corrupt, blame};
use super::stamp;
use crate::sys::fs::private_file;

/// The endings of the files that SQLite keeps beside a database.
pub(super) const SIDE_FILES: [&str; 3] = ["-wal", "-shm", "-journal"];
const USUAL_ENDINGS: [&str; 3] = [".db", ".sqlite", ".sqlite3"];
const MAGIC: &[u8] = b"SQLite format 3\0";
/// Without a WAL, a reader keeps the writer waiting, so the lock is given up after this many pages.
const PAGES_AT_A_TIME: i32 = 4096;
const LOCK_WAIT: Duration = Duration::from_secs(3);
/// Each write begins such a copy anew.
const LONGEST_COPY_WITHOUT_WAL: Duration = Duration::from_mins(2);

pub(super) fn beside(database: &Path, ending: &str) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

pub(super) fn has_usual_ending(name: &str) -> bool {
    USUAL_ENDINGS.iter().any(|it| name.ends_with(it))
}

pub(super) fn has_header(path: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    files::open(path)
        .is_ok_and(|(mut file, _)| file.read_exact(&mut start).is_ok() && start == MAGIC)
}

/// Makes `copy` through SQLite, so that it shows the database as of one moment.
pub(super) fn copy(database: &Path, copy: &Path) -> Result<()> {
    let source = open_live(database)?;
    private_file().write(true).create_new(true).open(copy)?;
    let mut target = Connection::open(copy)?;
    target.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")?;
    let mode: String =
        source.query_row("PRAGMA journal_mode", [], |row| row.get(0)).map_err(blame)?;
    let pages = if mode == "wal" { -1 } else { PAGES_AT_A_TIME };
    let (backup, began) = (Backup::new(&source, &mut target)?, Instant::now());
    loop {
        match backup.step(pages).map_err(blame)? {
            StepResult::Done => return Ok(()),
            StepResult::More => std::thread::sleep(Duration::from_millis(5)),
            _ => bail!("database is locked"),
        }
        ensure!(
            began.elapsed() < LONGEST_COPY_WITHOUT_WAL,
            "it has no WAL, and changes faster than it can be copied"
        );
    }
}

/// Copies its files as a power cut would leave them, for a database that SQLite cannot read where it is. Returns
/// whether they all stayed as they were meanwhile.
pub(super) fn copy_files(database: &Path, copy: &Path) -> Result<bool> {
    remove(copy);
    let (mut opened, mut missing) = (Vec::new(), Vec::new());
    for ending in ["", "-wal", "-journal"] {
        match files::open(&beside(database, ending)) {
            Ok(file) => opened.push((file, ending)),
            Err(ReadError::Missing) if !ending.is_empty() => missing.push(ending),
            Err(cause) => bail!("it {cause}"),
        }
    }
    for ((file, _), ending) in &mut opened {
        let mut to = private_file().write(true).create_new(true).open(beside(copy, ending))?;
        io::copy(file, &mut to)?;
    }
    Ok(opened.iter().all(|((file, before), _)| stamp::has_stayed(file, before))
        && missing.iter().all(|ending| !beside(database, ending).exists()))
}

/// Has SQLite work the side files of such a copy into it.
pub(super) fn recover(copy: &Path) -> Result<()> {
    let sql = "PRAGMA wal_checkpoint(TRUNCATE); SELECT 1 FROM sqlite_master LIMIT 0";
    Connection::open(copy)?.execute_batch(sql).map_err(blame)
}

pub(super) fn remove(copy: &Path) {
    for ending in SIDE_FILES.into_iter().chain([""]) {
        let _ = fs::remove_file(beside(copy, ending));
    }
}

/// Opens it so that nothing is written to it, and no side file is left behind.
pub(super) fn open_live(database: &Path) -> Result<Connection> {
    // SQLite names the side files after the file that a link leads to.
    let database = &if database.is_symlink() { database.canonicalize()? } else { database.into() };
    let (_, metadata) = files::open(database).map_err(|cause| anyhow!("it {cause}"))?;
    // SQLite would delete the WAL of an empty file, and with it the last of the data.
    ensure!(metadata.len() > 0, Corrupt("it is empty".into()));
    ensure!(has_header(database), Corrupt("it has no SQLite header".into()));
    // A writer on the other side would not be seen, and SQLite would take its log for a crash's.
    if let Some(kind) = readiness_probes::shared_mount(database) {
        bail!("it is on {kind}");
    }
    // That user could not use the side files that a connection of ours makes.
    #[cfg(unix)]
    ensure!(
        [0, std::os::unix::fs::MetadataExt::uid(&metadata)]
            .contains(&crate::sys::account::own_uid()),
        "it is another user's"
    );
    let is_writable = private_file().append(true).open(database).is_ok();
    let connection = match (beside(database, "-wal").exists(), is_writable) {
        (true, _) => Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_ONLY)?,
        // Only a connection that could write removes the side files when it closes.
        (false, true) => Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_WRITE)?,
        (false, false) => bail!("it is read-only"),
    };
    connection.busy_timeout(LOCK_WAIT)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    Ok(connection)
}

/// For a file that nothing writes. It takes no lock, and makes no side file.
pub(super) fn open_at_rest(database: &Path) -> Result<Connection> {
    let url = Url::from_file_path(database).ok().context("its path cannot be given to SQLite")?;
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    Ok(Connection::open_with_flags(format!("{url}?immutable=1"), flags)?)
}
