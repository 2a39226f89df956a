//! All work inside a gateway's home. Each piece is a [`HomeJob`], which runs as the home's owner.

mod backup;
pub(crate) mod flag;
pub(crate) mod log;
mod product_jobs;
mod secrets;
mod state;
mod vacancy;

use std::marker::PhantomData;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result};
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use readiness_probes::Home;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(super) use self::backup::KeepLastGood;
use self::backup::{BackUp, ListBackups, RestoreConfig};
use self::flag::{ClearFlag, RaiseFlag};
pub(crate) use self::log::LogCursor;
pub(crate) use self::product_jobs::Install;
use self::product_jobs::{AnnounceStop, ListContents};
pub(super) use self::product_jobs::{Inspect, ReadComplaint, ReadDeath, ReadLog, ReadState};
use self::secrets::ReadSecrets;
pub(crate) use self::state::{AbandonedUpdate, HomeState};
pub(super) use self::state::{ReadRole, RunProbes};
pub(super) use self::vacancy::ReadVacancy;
pub(crate) use self::vacancy::Vacancy;
use super::Product;
use crate::backup::{Place, Status};
use crate::store::RecordFile;
use crate::sys::fs::try_writing_in;
use crate::sys::owner::{Job, JobHandler, OwnerExecutor};
use crate::target::{AgentHome, Contents, TargetContext};

#[derive(Clone)]
pub(crate) struct GatewayHome<P>(pub Home, PhantomData<P>);

/// A [`Job`] that is given the home.
pub(crate) trait HomeJob: Serialize + DeserializeOwned + Send + 'static {
    type Reply: Serialize + DeserializeOwned + Send + 'static;

    fn run<P: Product>(self, home: &Home) -> Result<Self::Reply>;

    fn extra_time(&self) -> Duration {
        Duration::ZERO
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct InHome<J, P>(Home, J, PhantomData<P>);

impl<J: HomeJob, P: Product> Job for InHome<J, P> {
    type Reply = J::Reply;

    fn run(self) -> Result<J::Reply> {
        self.1.run::<P>(&self.0)
    }

    fn extra_time(&self) -> Duration {
        self.1.extra_time()
    }
}

impl<P: Product> GatewayHome<P> {
    pub(crate) const JOBS: &[JobHandler] = &[
        JobHandler::of::<InHome<AnnounceStop, P>>(),
        JobHandler::of::<InHome<BackUp, P>>(),
        JobHandler::of::<InHome<ClearFlag, P>>(),
        JobHandler::of::<InHome<Inspect, P>>(),
        JobHandler::of::<InHome<KeepLastGood, P>>(),
        JobHandler::of::<InHome<ListBackups, P>>(),
        JobHandler::of::<InHome<ListContents, P>>(),
        JobHandler::of::<InHome<RaiseFlag, P>>(),
        JobHandler::of::<InHome<ReadComplaint, P>>(),
        JobHandler::of::<InHome<ReadDeath, P>>(),
        JobHandler::of::<InHome<ReadLog, P>>(),
        JobHandler::of::<InHome<ReadRole, P>>(),
        JobHandler::of::<InHome<ReadSecrets, P>>(),
        JobHandler::of::<InHome<ReadState, P>>(),
        JobHandler::of::<InHome<ReadVacancy, P>>(),
        JobHandler::of::<InHome<RestoreConfig, P>>(),
        JobHandler::of::<InHome<RunProbes, P>>(),
        JobHandler::of::<InHome<TryWriting, P>>(),
    ];

    pub(super) fn at(path: impl Into<PathBuf>) -> Self {
        Self(P::KIND.home(path), PhantomData)
    }

    pub(super) fn owner(&self) -> OwnerExecutor {
        OwnerExecutor::for_folder(self.0.path())
    }

    pub(crate) async fn run<J: HomeJob>(&self, job: J) -> Result<J::Reply> {
        self.owner().run(InHome(self.0.clone(), job, self.1)).await
    }
}

impl<P: Product> AgentHome for GatewayHome<P> {
    fn location(&self) -> &Home {
        &self.0
    }

    fn settings_files(&self) -> Vec<PathBuf> {
        P::TOKEN_FILES
            .iter()
            .map(|name| self.0.join(name))
            .chain([P::config_path(&self.0)])
            .collect()
    }

    fn remember_secrets(&self) {
        // A log of the failure would itself wait for the secrets.
        let _ = secrets::remember(self);
    }

    fn raise_restart_flag(&self, reason: &str) -> BoxFuture<'_, Result<()>> {
        Box::pin(self.run(RaiseFlag { reason: reason.into() }))
    }

    fn clear_restart_flag(&self) -> BoxFuture<'_, Result<bool>> {
        Box::pin(self.run(ClearFlag))
    }

    fn announce_stop(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(self.run(AnnounceStop))
    }

    fn back_up(&self, cx: TargetContext<'_>, reason: &str) -> BoxFuture<'_, Result<PathBuf>> {
        Box::pin(self.run(BackUp { reason: reason.into(), own_state: own_state(cx) }))
    }

    fn settings_backups(&self) -> BoxFuture<'_, Result<Vec<(String, Timestamp)>>> {
        Box::pin(self.run(ListBackups))
    }

    fn restore_config(
        &self,
        cx: TargetContext<'_>,
        from: Option<&str>,
    ) -> BoxFuture<'_, Result<Option<PathBuf>>> {
        let place = Place::with_status(cx, self.0.path(), &Status::load(cx));
        let (own_state, from) = (own_state(cx), from.map(Into::into));
        Box::pin(self.run(RestoreConfig { folder: place.default_folder, own_state, from }))
    }

    fn contents(&self) -> BoxFuture<'_, Result<Contents>> {
        Box::pin(self.run(ListContents))
    }

    fn database_check(&self) -> &'static str {
        "state_db"
    }
}

/// The target's state file, which goes into each backup.
fn own_state(cx: TargetContext<'_>) -> Option<String> {
    RecordFile::text(&cx.target.folder(cx.store))
}

/// Shows that files can be made in the home.
#[derive(Serialize, Deserialize)]
pub(super) struct TryWriting;

impl HomeJob for TryWriting {
    type Reply = ();

    fn run<P: Product>(self, home: &Home) -> Result<()> {
        try_writing_in(home.path())
            .with_context(|| format!("cannot write in {}", home.path().display()))
    }
}

/// A small JSON file of the home's. Null if it is anything else.
pub(crate) fn read_json(home: &Home, name: &str) -> Value {
    let text = readiness_probes::files::read_text(&home.join(name), 1 << 20).unwrap_or_default();
    serde_json::from_str(&text).unwrap_or_default()
}

pub(crate) fn modified(home: &Home, name: &str) -> Option<std::time::SystemTime> {
    home.join(name).metadata().and_then(|file| file.modified()).ok()
}
