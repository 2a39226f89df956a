//! A home's ledger in the state folder. The sidecar and the prober may both write it: each copy is whole, and the
//! last one stands.

use std::fs;
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Ledger;
use crate::files::{self, ReadError};
use crate::{Home, clock};

const VERSION: u64 = 1;
const MAX_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
struct Stored<L> {
    version: u64,
    ledger: L,
}

/// Where one home's ledger is kept. Each error is a clause that names the file and the cause.
#[derive(Clone, Debug)]
pub struct LedgerFile(PathBuf);

impl LedgerFile {
    /// The file of this home, which need not exist.
    pub fn new(state_dir: &Path, home: &Home) -> Self {
        Self(state_dir.join("usage").join(format!("{}.json", home.id())))
    }

    /// The time since it was last written, if it ever was.
    pub fn age(&self) -> Option<Duration> {
        self.0.metadata().ok().map(|it| clock::age(clock::modified(&it)))
    }

    /// Reads it, and changes nothing. `None` for a file that is damaged.
    pub fn peek(&self) -> Result<Option<Ledger>, String> {
        let text = match files::read_text(&self.0, MAX_BYTES) {
            Ok(text) => text,
            Err(ReadError::Missing) => return Ok(Some(Ledger::default())),
            Err(ReadError::TooLarge(_)) => return Ok(None),
            Err(error) => return Err(format!("{} {error}", self.0.display())),
        };
        let head = serde_json::from_str::<Stored<Option<serde::de::IgnoredAny>>>(&text);
        if head.is_ok_and(|it| it.version > VERSION) {
            return Err(format!("{} was written by a newer release", self.0.display()));
        }
        Ok(serde_json::from_str(&text).ok().map(|it: Stored<Ledger>| it.ledger))
    }

    /// Reads it to carry it on. A damaged file is set aside, and the count begins again from the gateway's records.
    /// After an error the file must not be saved.
    pub fn load(&self) -> Result<Ledger, String> {
        if let Some(ledger) = self.peek()? {
            return Ok(ledger);
        }
        let (path, aside) = (self.0.display(), self.0.with_extension("damaged"));
        fs::rename(&self.0, &aside)
            .map_err(|error| format!("{path} is damaged, and cannot be moved: {error}"))?;
        tracing::warn!("{path} was damaged, and is now {}", aside.display());
        Ok(Ledger::default())
    }

    /// Replaces it. A failure leaves the old file as it was.
    pub fn save(&self, ledger: &Ledger) -> Result<(), String> {
        self.replace(ledger)
            .map_err(|error| format!("{} cannot be written: {error}", self.0.display()))
    }

    fn replace(&self, ledger: &Ledger) -> io::Result<()> {
        let (folder, mut builder) = (self.0.parent().unwrap_or(&self.0), fs::DirBuilder::new());
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(folder)?;
        let mut draft = BufWriter::new(tempfile::NamedTempFile::new_in(folder)?);
        serde_json::to_writer(&mut draft, &Stored { version: VERSION, ledger })?;
        let draft = draft.into_inner()?;
        draft.as_file().sync_data()?;
        draft.persist(&self.0)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_is_read_a_later_one_is_left_alone_and_a_damaged_file_is_kept() {
        let dir = tempfile::tempdir().unwrap();
        let file = LedgerFile::new(dir.path(), &Home::new("home"));
        file.save(&file.load().unwrap()).unwrap();
        let account =
            r#"{"source": "job a", "model": "m", "periods": [[86400000, [2, 30, 4, 1500000000]]]}"#;
        fs::write(
            &file.0,
            format!("\u{feff}{{\"version\": 1, \"ledger\": {{\"accounts\": [{account}]}}}}\r\n"),
        )
        .unwrap();
        let day = &file.load().unwrap().days()[0];
        assert_eq!(
            (&*day.date.to_string(), day.calls, day.tokens, day.cost),
            ("1970-01-02", 2, 30, Some(1.5))
        );

        fs::write(&file.0, r#"{"version": 2}"#).unwrap();
        assert!(file.load().unwrap_err().ends_with("was written by a newer release"));
        fs::write(&file.0, "{").unwrap();
        assert_eq!(file.load(), Ok(Ledger::default()));
        assert_eq!(fs::read(file.0.with_extension("damaged")).unwrap(), b"{");
    }
}
