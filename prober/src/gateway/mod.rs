//! A target that is a gateway of any kind: a local one, which has a home on this machine, or one known only by
//! its `url`. A kind says in a [`Product`] what is its own.

mod check_settings;
pub(crate) mod code;
pub(crate) mod command;
mod config_test;
mod containers;
mod death;
pub(crate) mod discover;
mod doctor;
mod exposure;
pub(crate) mod home;
pub(crate) mod inventory;
mod local;
mod origin;
mod product;
mod progress;
mod remote;
mod report;
mod restart;
mod sidecar;
mod stillness;
mod usage;
mod witness;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use futures_util::future::BoxFuture;
use prober_policy::{Condition, Now, Thresholds};
use readiness_api::Report;
use readiness_probes::settings::SETTINGS;
use readiness_probes::{Home, Sleeps};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use self::check_settings::CheckSettings;
use self::code::CodeNotes;
pub(crate) use self::config_test::ConfigTest;
use self::config_test::Tested;
pub(crate) use self::death::LastAlive;
use self::home::{GatewayHome, KeepLastGood, LogCursor, ReadComplaint, ReadLog, ReadState};
pub(crate) use self::origin::{CommandLine, RecordedOptions};
pub(crate) use self::product::Product;
pub(crate) use self::progress::Effort;
use self::progress::WatchedStart;
pub(crate) use self::sidecar::{base_url, default_sidecar_address};
use self::stillness::WatchedHang;
use crate::backup::Place;
use crate::settings::{Argv, Fields, Secret, ThresholdOverrides};
use crate::store::Notes;
use crate::supervisor::{Placement, Supervision};
use crate::sys::command::Launch;
use crate::sys::http::ProbeError;
use crate::target::{
    AgentHome, Dead, DoctorReport, Evidence, Glance, LogTail, ProbeContext, ProbeResult,
    TargetContext, TargetKind, WorkCheck,
};

#[derive(Clone)]
pub(crate) struct Gateway<P> {
    /// Without one, the gateway is known only through `url`.
    pub home: Option<GatewayHome<P>>,
    /// Only a sidecar that was named is missed when it does not answer.
    pub url: Option<Url>,
    pub token: Option<Secret>,
    /// For the answer at `url`, and for the gateway's own API.
    timeout: Option<Duration>,
    checks: CheckSettings,
    pub product: P,
    supervision: Supervision,
    /// Starts the sidecar again when nothing listens at `url`.
    sidecar_command: Option<Argv>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct GatewayNotes {
    error_log: Option<LogCursor>,
    /// Whether the gateway was in another PID namespace when it was last seen alive.
    elsewhere: Option<bool>,
    code: CodeNotes,
    /// The boot in which its sidecar last answered.
    sidecar_seen_in_boot: Option<String>,
    /// When the sidecar made the last report that a probe had.
    reported_at: Option<jiff::Timestamp>,
    /// Whether the last answer at a remote gateway's `url` was a sidecar's, or the gateway's own.
    pub url_is_sidecar: Option<bool>,
    /// That sidecar is a program of its own, and not a part of the gateway.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_sidecar_apart: bool,
    last_alive: Option<LastAlive>,
    placement: Option<Placement>,
    #[serde(skip_serializing_if = "Option::is_none")]
    origin: Option<origin::Origin>,
    #[serde(skip_serializing_if = "Option::is_none")]
    config_test: Option<Tested>,
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<WatchedStart>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hang: Option<WatchedHang>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fit_names: Option<String>,
    /// The clocks at the last probe, by which a run knows that the host has slept since.
    probed_at: Option<Now>,
    #[serde(skip_serializing_if = "Sleeps::is_empty")]
    sleeps: Sleeps,
}

/// Makes the next start of a sidecar a first one, which is no news.
pub(crate) fn forget_sidecar(notes: &mut Notes) {
    notes.store(&GatewayNotes { sidecar_seen_in_boot: None, ..notes.load() });
}

impl<P: Product> Gateway<P> {
    pub(crate) fn read(fields: &mut Fields) -> Result<Arc<dyn TargetKind>> {
        let (home, url) = (fields.optional::<PathBuf>("home")?, fields.optional::<Url>("url")?);
        let mut gateway = Self {
            home: home
                .or_else(|| url.is_none().then(|| P::KIND.default_home().path().into()))
                .map(GatewayHome::at),
            url,
            token: fields.optional("token")?,
            timeout: fields.positive("timeout")?,
            supervision: Supervision::read(fields)?,
            sidecar_command: fields.optional("sidecar_command")?,
            checks: CheckSettings::read(fields)?,
            product: P::read(fields)?,
        };
        // There Docker has a virtual machine, whose locks on the home's files do not show outside it.
        if gateway.supervision.is_container() && !cfg!(target_os = "linux") {
            gateway.home = None;
            if gateway.url.is_none() {
                return Err(
                    fields.error("on this system, `container` needs the `url` of a sidecar")
                );
            }
        }
        if gateway.sidecar_command.is_some() && (gateway.url.is_none() || gateway.home.is_none()) {
            return Err(fields.error("`sidecar_command` needs `home` and `url`"));
        }
        Ok(Arc::new(gateway))
    }

    /// The environment variables that change what is checked, each with the setting that does the same.
    pub(crate) fn variables() -> Vec<(&'static str, &'static str)> {
        let of_checks = SETTINGS.iter().map(|setting| (setting.variable, setting.name));
        let own = [(P::KIND.home_variable(), "home"), ("READINESS_LISTEN", "url")];
        own.into_iter().chain(of_checks).collect()
    }

    pub(crate) fn at(home: &Home) -> Self {
        Self {
            home: Some(GatewayHome::at(home.path())),
            url: None,
            token: None,
            timeout: None,
            checks: CheckSettings::default(),
            product: P::default(),
            supervision: Supervision::Detect,
            sidecar_command: None,
        }
    }

    /// Whether a report is of this target's gateway. A sidecar in a container knows the home by another
    /// path, so one that was named for a container is believed.
    fn is_reported_by(&self, report: &Report) -> bool {
        let ids = self.home.as_ref().map(|home| home.0.id()).zip(report.home_id.as_deref());
        ids.is_none_or(|(ours, theirs)| ours == theirs)
            || (self.supervision.is_container() && self.url.is_some())
    }
}

impl<P: Product> TargetKind for Gateway<P> {
    fn probe<'a>(&'a self, cx: ProbeContext<'a>) -> BoxFuture<'a, Result<ProbeResult>> {
        Box::pin(async move {
            let mut notes = cx.notes.load();
            let result = match &self.home {
                Some(home) => local::probe(self, home, &cx, &mut notes).await,
                None => remote::probe(self, &cx, &mut notes).await,
            };
            cx.notes.store(&notes);
            result
        })
    }

    fn default_thresholds(&self) -> Thresholds {
        P::default_thresholds()
    }

    fn inherited_thresholds(&self) -> BoxFuture<'_, Result<ThresholdOverrides>> {
        P::inherited_thresholds(self)
    }

    fn needs_no_command(&self) -> bool {
        self.home.is_some() || matches!(self.supervision, Supervision::By(_))
    }

    fn exit_command(&self) -> Option<Launch> {
        self.supervision.exit_command()
    }

    fn container(&self) -> Option<&str> {
        self.supervision.container()
    }

    fn secrets(&self) -> Vec<&Secret> {
        self.token.iter().collect()
    }

    fn home(&self) -> Option<&dyn AgentHome> {
        Some(self.home.as_ref()?)
    }

    fn canary(&self) -> Option<&dyn WorkCheck> {
        P::canary(self)
    }

    fn url(&self) -> Option<&Url> {
        self.url.as_ref()
    }

    /// Where there is no such home as the default one, the gateway is remote.
    fn with_url(&self, url: Url, home_was_named: bool) -> Option<Arc<dyn TargetKind>> {
        let home = self.home.clone().filter(|home| home_was_named || home.0.path().exists());
        Some(Arc::new(Self { url: Some(url), home, ..self.clone() }))
    }

    /// Another user's sidecar would not share our secret. One on another address, or in a container, is not ours to run.
    fn sidecar_argv(&self, state_dir: &Path) -> Option<Vec<String>> {
        if self.supervision.is_container() && self.token.is_some() && self.sidecar_command.is_none()
        {
            return None;
        }
        let home = self.home.as_ref().filter(|home| home.owner().account.is_none())?;
        let url = self.url.as_ref()?;
        let listen: SocketAddr = format!("{}:{}", url.host_str()?, url.port()?).parse().ok()?;
        sidecar::argv(&home.0, listen, state_dir).filter(|_| listen.ip().is_loopback())
    }

    /// Only a sidecar is asked so often, since it answers from memory.
    fn glance<'a>(&'a self, cx: TargetContext<'a>) -> BoxFuture<'a, Glance> {
        Box::pin(async move {
            match self.fetch_report(cx.http, cx.store.dir()).await {
                Ok(it) if it.readiness.checks.process.is_some() && self.is_reported_by(&it) => {
                    Glance::Shows(report::gist(&it))
                }
                Ok(_) | Err(ProbeError::OwnFault(_)) => Glance::Impossible,
                Err(_) => Glance::Missed,
            }
        })
    }

    fn before_restart<'a>(
        &'a self,
        cx: TargetContext<'a>,
        _: &'a ProbeResult,
        _: &'a mut Notes,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let Some(home) = &self.home else { return Ok(()) };
            let folder =
                home.back_up(cx, "before a restart").await.context("no backup was made")?;
            info!(subject = cx.target.name, "backup: {}", folder.display());
            Ok(())
        })
    }

    fn evidence_of_death<'a>(
        &'a self,
        dead: &'a Dead,
        notes: &'a Notes,
    ) -> BoxFuture<'a, Evidence> {
        Box::pin(death::evidence(self.home.as_ref(), dead, notes.load::<GatewayNotes>().last_alive))
    }

    fn complaint<'a>(&'a self, notes: &'a Notes) -> BoxFuture<'a, Option<String>> {
        Box::pin(async move {
            let since = notes.load::<GatewayNotes>().error_log?;
            self.home.as_ref()?.run(ReadComplaint { since }).await.ok()?
        })
    }

    /// Keeps the usage and the last good config.
    fn housekeeping<'a>(
        &'a self,
        cx: TargetContext<'a>,
        probe: &'a ProbeResult,
        is_intact: bool,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let (Some(home), Some(report)) = (&self.home, probe.facts.report()) else {
                return Ok(());
            };
            let checks = &report.readiness.checks;
            if !probe.facts.has_never_run()
                && let Err(error) = home.keep_ledger(cx.store, probe.ledger.as_deref()).await
            {
                warn!(subject = cx.target.name, "its usage is not kept: {error:#}");
            }
            let is_well =
                is_intact && report.is_ready() && checks.config.is_ok() && checks.model.is_ok();
            if probe.seen().condition == Condition::Unknown || probe.out_of_disk || !is_well {
                return Ok(());
            }
            let place = Place::of(cx)?;
            place.prepare()?;
            if home.run(KeepLastGood { folder: place.default_folder }).await? {
                let config = P::KIND.config_file();
                info!(subject = cx.target.name, "saved {config} as the last good config");
            }
            Ok(())
        })
    }

    fn log_tail<'a>(
        &'a self,
        _: TargetContext<'a>,
        lines: usize,
    ) -> BoxFuture<'a, Result<LogTail>> {
        Box::pin(async move {
            let Some(home) = &self.home else { return Ok(LogTail::default()) };
            home.run(ReadLog { lines }).await
        })
    }

    fn pids<'a>(&'a self, _: TargetContext<'a>) -> BoxFuture<'a, Result<Vec<u32>>> {
        Box::pin(async {
            let Some(home) = &self.home else { return Ok(Vec::new()) };
            let state = home.run(ReadState { error_log: None }).await?;
            Ok(state.recorded.iter().map(|process| process.pid).collect())
        })
    }

    fn doctor<'a>(
        &'a self,
        cx: TargetContext<'a>,
        probe: &'a ProbeResult,
        report: &'a mut DoctorReport,
    ) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            doctor::check(self, cx, probe, report).await;
            P::doctor(self, cx, report).await;
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn notes_of_version_1_are_read() {
        let stored = serde_json::json!({
            "error_log": {"file": [45, 23], "offset": 160},
            "elsewhere": false,
            "sidecar_seen_in_boot": "a",
        });
        crate::store::assert_notes_are_read::<super::GatewayNotes>(&stored);
    }
}
