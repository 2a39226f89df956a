//! Ways to harm a home's database. Each works in place, as a failing disk or a careless command would.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use readiness_tests::{Home, Running, Sandbox, binary, wait_for};
use rusqlite::Connection;

const PAGE_BYTES: u64 = 4096;

/// Runs SQL in another process, which keeps whatever locks that took until it is killed.
pub(crate) fn hold(sandbox: &Sandbox, home: &Home, sql: &str) -> Running {
    let holder =
        sandbox.command(binary("hold-database")).arg(home.join("state.db")).arg(sql).start();
    wait_for("the SQL to have run", || {
        assert!(holder.is_alive(), "{holder}");
        holder.stdout().contains("holding")
    });
    holder
}

pub(crate) type Harm = fn(&Victim);

/// A database with everything in its main file, which can be put back as it was.
pub(crate) struct Victim {
    file: File,
    original: Vec<u8>,
}

impl Victim {
    pub(crate) fn new(sandbox: &Sandbox, home: &Home) -> Self {
        let rows = "CREATE TABLE IF NOT EXISTS ballast (text);
            WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100)
            INSERT INTO ballast SELECT printf('%.1000c', 'x') FROM n;";
        hold(sandbox, home, rows).kill();
        wait_for("an empty WAL", || {
            hold(sandbox, home, "PRAGMA wal_checkpoint(TRUNCATE)").kill();
            home.join("state.db-wal").metadata().unwrap().len() == 0
        });
        let file = File::options().write(true).open(home.join("state.db")).unwrap();
        Self { file, original: fs::read(home.join("state.db")).unwrap() }
    }

    pub(crate) fn restore(&self) {
        self.file.write_all_at(&self.original, 0).unwrap();
    }

    pub(crate) fn overwrite_header(&self) {
        self.file.write_all_at(&[b'?'; 100], 0).unwrap();
    }

    pub(crate) fn truncate(&self) {
        self.file.set_len(self.pages() / 2 * PAGE_BYTES).unwrap();
    }

    pub(crate) fn empty(&self) {
        self.file.set_len(0).unwrap();
    }

    /// Overwrites the root page of a table or an index.
    pub(crate) fn overwrite_root(&self, name: &str) {
        let copy = tempfile::NamedTempFile::new().unwrap();
        fs::write(&copy, &self.original).unwrap();
        let sql = "SELECT rootpage FROM sqlite_master WHERE name = ?";
        let page: u32 =
            Connection::open(&copy).unwrap().query_row(sql, [name], |row| row.get(0)).unwrap();
        self.overwrite_page(page.into());
    }

    /// Overwrites a page that no walk from a root to a first row meets.
    pub(crate) fn overwrite_leaf(&self) {
        self.overwrite_page(self.pages() - 5);
    }

    fn overwrite_page(&self, number: u64) {
        self.file.write_all_at(&[b'?'; PAGE_BYTES as usize], (number - 1) * PAGE_BYTES).unwrap();
    }

    fn pages(&self) -> u64 {
        self.original.len() as u64 / PAGE_BYTES
    }
}
