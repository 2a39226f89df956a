//! The jobs that each call one function of the [`Product`].

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use readiness_probes::Home;
use serde::{Deserialize, Serialize};

use super::{HomeJob, HomeState, LogCursor};
use crate::gateway::{LastAlive, Product};
use crate::supervisor::Service;
use crate::target::{Contents, Dead, Evidence, LogTail};

/// How a gateway's program is installed for a home.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Install {
    pub program: Option<PathBuf>,
    /// The name by which the program must be told of this home, lest a command go to another.
    pub profile: Option<String>,
    /// The variables without which the program would not find the config of this home.
    pub env: Vec<(String, OsString)>,
    pub user_service: Option<Service>,
    /// The program that the gateway recorded is not on this file system, so it ran in a container.
    pub ran_elsewhere: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ReadState {
    pub error_log: Option<LogCursor>,
}

impl HomeJob for ReadState {
    type Reply = HomeState;

    fn run<P: Product>(self, home: &Home) -> Result<Self::Reply> {
        Ok(P::read_state(home, self.error_log))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Inspect {
    pub path: Option<String>,
    pub argv0: Option<PathBuf>,
}

impl HomeJob for Inspect {
    type Reply = Install;

    fn run<P: Product>(self, home: &Home) -> Result<Self::Reply> {
        Ok(P::inspect(home, self.path.as_deref(), self.argv0.as_deref()))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ReadDeath {
    pub dead: Dead,
    pub last: Option<LastAlive>,
}

impl HomeJob for ReadDeath {
    type Reply = Evidence;

    fn run<P: Product>(self, home: &Home) -> Result<Self::Reply> {
        Ok(P::read_death(home, &self.dead, self.last))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ReadLog {
    pub lines: usize,
}

impl HomeJob for ReadLog {
    type Reply = LogTail;

    fn run<P: Product>(self, home: &Home) -> Result<Self::Reply> {
        Ok(P::log_tail(home, self.lines).unwrap_or_default())
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AnnounceStop;

impl HomeJob for AnnounceStop {
    type Reply = ();

    fn run<P: Product>(self, home: &Home) -> Result<Self::Reply> {
        P::announce_stop(home)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListContents;

impl HomeJob for ListContents {
    type Reply = Contents;

    fn run<P: Product>(self, home: &Home) -> Result<Self::Reply> {
        Ok(P::contents(home))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ReadComplaint {
    pub since: LogCursor,
}

impl HomeJob for ReadComplaint {
    type Reply = Option<String>;

    fn run<P: Product>(self, home: &Home) -> Result<Self::Reply> {
        Ok(P::complaint(home, self.since))
    }
}
