//! All work inside a gateway's home. Each piece is a [`HomeJob`], which runs as the home's owner.

mod backup;
pub(crate) mod flag;
mod jobs;
mod last_good;
pub(crate) mod log;
pub(super) mod secrets;
mod state;

use std::marker::PhantomData;
use std::path::PathBuf;

use anyhow::Result;
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use prober_policy::Baseline;
pub(crate) use prober_policy::OtherStarter;
use readiness_probes::Home;
use readiness_probes::usage::Ledger;
use serde_json::Value;

pub(crate) use self::jobs::*;
pub(crate) use self::log::LogCursor;
pub(crate) use self::state::{AbandonedUpdate, HomeState, Install};
use super::Product;
use crate::backup::{Place, Status};
use crate::store::StateFile;
use crate::sys::command::Launch;
use crate::sys::owner::OwnerExecutor;
use crate::target::{AgentHome, Contents, RestoredSettings, TargetContext};

#[derive(Clone)]
pub(crate) struct GatewayHome<P>(pub Home, PhantomData<P>);

impl<P: Product> GatewayHome<P> {
    pub(super) fn at(path: impl Into<PathBuf>) -> Self {
        Self(P::KIND.home(path), PhantomData)
    }

    pub(crate) fn owner(&self) -> OwnerExecutor {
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
        Box::pin(self.run(ClearFlag {}))
    }

    fn announce_stop(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(self.run(AnnounceStop {}))
    }

    fn back_up(&self, cx: TargetContext<'_>, reason: &str) -> BoxFuture<'_, Result<PathBuf>> {
        Box::pin(self.run(BackUp { reason: reason.into(), own_state: own_state(cx) }))
    }

    fn settings_backups(&self) -> BoxFuture<'_, Result<Vec<(String, Timestamp)>>> {
        Box::pin(self.run(ListBackups {}))
    }

    fn restore_config(
        &self,
        cx: TargetContext<'_>,
        from: Option<&str>,
    ) -> BoxFuture<'_, Result<RestoredSettings>> {
        let place = Place::with_status(cx, self.0.path(), &Status::load(cx));
        let (own_state, from) = (own_state(cx), from.map(Into::into));
        Box::pin(self.run(RestoreConfig { folder: place.default_folder, own_state, from }))
    }

    fn usage<'a>(&'a self, cx: TargetContext<'a>) -> BoxFuture<'a, Result<Ledger>> {
        Box::pin(self.read_usage(cx.store))
    }

    fn pause(&self) -> BoxFuture<'_, Result<bool>> {
        Box::pin(self.run(Pause {}))
    }

    fn unpause(&self) -> BoxFuture<'_, Result<bool>> {
        Box::pin(self.run(Unpause {}))
    }

    fn try_program<'a>(&'a self, program: &'a Launch) -> BoxFuture<'a, Result<Option<String>>> {
        Box::pin(super::code::trial(self, program))
    }

    fn version<'a>(&'a self, known: &'a Baseline) -> BoxFuture<'a, Result<Option<String>>> {
        Box::pin(async {
            // The code may have changed since its process was first seen.
            let (found, instance) = self.run(ReadVersion {}).await?;
            Ok(known.version.clone().filter(|_| known.instance == instance).or(found))
        })
    }

    fn contents(&self) -> BoxFuture<'_, Result<Contents>> {
        Box::pin(self.run(ListContents {}))
    }
}

/// The target's state file, which goes into each backup.
fn own_state(cx: TargetContext<'_>) -> Option<String> {
    StateFile::text(&cx.target.folder(cx.store))
}

/// A small JSON file of the home's. Null if it is anything else.
pub(crate) fn read_json(home: &Home, name: &str) -> Value {
    let text = readiness_probes::files::read_text(&home.join(name), 1 << 20).unwrap_or_default();
    serde_json::from_str(&text).unwrap_or_default()
}

pub(crate) fn modified(home: &Home, name: &str) -> Option<std::time::SystemTime> {
    home.join(name).metadata().and_then(|file| file.modified()).ok()
}
