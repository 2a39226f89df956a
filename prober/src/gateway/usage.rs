//! The prober's part in a home's ledger of usage, which it shares with a sidecar that has the same state folder.

use std::time::Duration;

use anyhow::{Error, Result};
use readiness_probes::usage::{Ledger, LedgerFile, Meter};
use readiness_probes::{Home, Look, Options, Sleeps, look_with};

use super::Product;
use super::home::{GatewayHome, ReadUsage};
use crate::store::Store;

/// A sidecar with another state folder keeps a ledger that the prober cannot see, so the prober keeps up its own.
const READ_AT_LEAST_EVERY: Duration = Duration::from_mins(10);

/// Makes a report. Gives the ledger too, if it has changed. This blocks.
pub(super) fn run_probes(
    home: &Home,
    options: &Options,
    ledger: Ledger,
    sleeps: Sleeps,
) -> (Look, Option<Ledger>) {
    sleeps.apply();
    let meter = Meter::new(ledger);
    let look = tokio::runtime::Handle::current().block_on(look_with(home, options, meter.clone()));
    (look, (meter.revision() > 0).then(|| meter.ledger()))
}

impl<P: Product> GatewayHome<P> {
    /// Where the file cannot be used, the count begins again from the gateway's records.
    pub(super) fn stored_ledger(&self, store: &Store) -> Ledger {
        LedgerFile::new(store.dir(), &self.0).peek().ok().flatten().unwrap_or_default()
    }

    /// The ledger up to the present. Nothing is saved.
    pub(super) async fn read_usage(&self, store: &Store) -> Result<Ledger> {
        self.run(ReadUsage { ledger: self.stored_ledger(store) }).await
    }

    /// Saves what a probe has counted, or else counts if nobody has done so of late.
    pub(super) async fn keep_ledger(&self, store: &Store, counted: Option<&Ledger>) -> Result<()> {
        let file = LedgerFile::new(store.dir(), &self.0);
        if counted.is_none() && file.age().is_some_and(|age| age < READ_AT_LEAST_EVERY) {
            return Ok(());
        }
        // This sets a damaged file aside, and refuses a later release's.
        let ledger = file.load().map_err(Error::msg)?;
        match counted {
            Some(counted) => file.save(counted),
            None => file.save(&self.run(ReadUsage { ledger }).await?),
        }
        .map_err(Error::msg)
    }
}
