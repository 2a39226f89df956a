//! What a gateway spends on its models, and whether it goes round in circles.
//!
//! A kind reads what is new in its own records into a [`Ledger`]. A ledger holds its sums together with the place
//! that it has read up to, so any copy of it can be carried on, by any program, and counts no call twice.

mod amount;
pub(crate) mod check;
mod file;
pub(crate) mod ledger;
pub(crate) mod loops;
pub(crate) mod marks;
pub(crate) mod meter;

use jiff::Timestamp;
use sha2::{Digest, Sha256};

pub use self::amount::{Amount, compact};
pub use self::file::LedgerFile;
pub use self::ledger::{Account, Ledger, Spender};
pub use self::meter::Meter;
use crate::probe::Setup;
use crate::{Home, Options};

/// Carries a ledger on to the present, and makes no other check. It blocks.
pub fn read(home: &Home, ledger: Ledger) -> Ledger {
    let setup =
        Setup { meter: Meter::new(ledger), ..Setup::new(home.clone(), Options::default(), true) };
    let kind = home.kind().definition();
    (kind.read_usage)(&setup, &(kind.finder)(home).find());
    setup.meter.ledger()
}

/// A hash that may be stored: it is the same in every release.
pub(crate) fn digest(parts: &[&str]) -> u64 {
    let hash =
        parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0]));
    hash.finalize().first_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
}

/// Outside text, cut to the length of a name.
fn name(text: &str) -> String {
    text.chars().take(100).collect()
}

pub(crate) fn millis_now() -> i64 {
    Timestamp::now().as_millisecond()
}

pub(crate) const MINUTE: i64 = 60_000;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;
