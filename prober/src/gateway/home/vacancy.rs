//! Whether anyone is about to take the place of a gateway that has gone.

use std::time::Duration;

use anyhow::Result;
use readiness_probes::Home;
use readiness_probes::process::Identity;
use serde::{Deserialize, Serialize};

use super::HomeJob;
use crate::gateway::Product;
use crate::sys::process_table::ProcessTable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Vacancy {
    /// The lock is free, and no command is at work on this home's gateway.
    Certain,
    /// A command is starting, stopping or updating this home's gateway, or has locked the home for maintenance.
    Claimed,
    /// Something holds the lock, or it cannot be tested.
    Doubtful,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ReadVacancy {
    /// A command that is older than this is not going to start anything.
    pub grace: Duration,
    /// The dead gateway's children. One that was only forked has its command line.
    pub children: Vec<Identity>,
}

impl HomeJob for ReadVacancy {
    type Reply = Vacancy;

    fn run<P: Product>(self, home: &Home) -> Result<Self::Reply> {
        let ProcessTable(mut recent) = ProcessTable::take()?;
        recent.retain(|it| it.age < self.grace && !self.children.contains(&it.identity));
        Ok(P::vacancy(home, &recent))
    }
}
