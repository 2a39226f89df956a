//! Keeps one daemon at work for a config, though cron starts another every minute.

use std::time::Duration;

use anyhow::Result;
use prober_policy::Now;
use readiness_probes::process::{Identity, identify};
use serde::{Deserialize, Serialize};
use tracing::warn;

use crate::store::{Format, Store, StoredFile};
use crate::sys::owner::OwnerExecutor;
use crate::sys::processes::EndProcesses;
use crate::sys::{clock, processes};

const RENEWAL_INTERVAL: Duration = Duration::from_secs(20);
/// A daemon that has not renewed its record for this long is suspended or stuck.
const STUCK_AFTER: Duration = Duration::from_mins(2);
const STOP_LIMIT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
struct Holder {
    process: Identity,
    renewed: Now,
}

impl Format for Holder {}

/// The record of which daemon runs a config.
pub(crate) struct Post(StoredFile);

pub(crate) enum Claim {
    Won,
    /// Another daemon is at work.
    Taken,
    /// The record cannot be written, so nothing would keep daemons from piling up.
    Unrecorded,
}

impl Post {
    pub(crate) fn new(store: &Store, config_id: &str) -> Post {
        Post(store.file(format!("daemon-{config_id}.json")))
    }

    /// Takes the post for this process, if it is free or its daemon is stuck.
    pub(crate) async fn claim(&self) -> Claim {
        if let Some(holder) = self.other_holder() {
            if clock::now().awake_since(&holder.renewed) < STUCK_AFTER {
                return Claim::Taken;
            }
            warn!("the daemon, process {}, is stuck, and is being replaced", holder.process.pid);
            if let Err(error) = self.vacate().await {
                warn!("{error:#}");
            }
        }
        if self.renew() { Claim::Won } else { Claim::Unrecorded }
    }

    /// Renews the record from the thread that runs the targets. It resolves when that fails, or when another
    /// daemon has the post, as after two were started at the same moment.
    pub(super) async fn hold(&self) {
        loop {
            tokio::time::sleep(RENEWAL_INTERVAL).await;
            if self.other_holder().is_some() || !self.renew() {
                return;
            }
        }
    }

    /// Ends the daemon that has the post, and returns its pid.
    pub(crate) async fn vacate(&self) -> Result<Option<u32>> {
        let Some(Holder { process, .. }) = self.other_holder() else { return Ok(None) };
        let end = EndProcesses { processes: vec![process], timeout: STOP_LIMIT };
        OwnerExecutor::default().run(end).await.map(|()| Some(process.pid))
    }

    fn other_holder(&self) -> Option<Holder> {
        let holder = self.0.load::<Holder>().ok()??;
        (holder.renewed.boot == clock::now().boot
            && holder.process.pid != std::process::id()
            && processes::exists(holder.process))
        .then_some(holder)
    }

    fn renew(&self) -> bool {
        let holder = |process| Holder { process, renewed: clock::now() };
        identify(std::process::id()).is_some_and(|own| self.0.save(&holder(own), false).is_ok())
    }
}
