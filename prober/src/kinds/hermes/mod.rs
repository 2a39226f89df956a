//! Hermes Agent's gateway.

mod announcements;
mod canary;
mod code;
mod command_line;
mod contents;
mod death;
mod ending;
mod error_log;
mod guardian_angel;
mod install;
mod inventory;
mod pause;
mod starters;
mod starting;
mod starts;
mod state;

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use futures_util::future::BoxFuture;
use prober_policy::Observation;
use readiness_probes::hermes_layout::{CONFIG, PID_FILE, STATE_FILE};
use readiness_probes::{GatewayKind, Home};

use self::canary::{CanarySettings, FindApi, SendCanary};
use self::guardian_angel::ReadThresholds;
use super::kind::Kind;
use crate::gateway::code::CodeFiles;
use crate::gateway::home::{HomeState, Install, LogCursor, OtherStarter, modified};
use crate::gateway::inventory::Lister;
use crate::gateway::{CommandLine, Gateway, LastAlive, Product, command};
use crate::settings::{Fields, ThresholdOverrides};
use crate::supervisor::Clues;
use crate::sys::command::Launch;
use crate::sys::owner::jobs;
use crate::sys::process_table::ProcessEntry;
use crate::target::{Contents, Dead, DoctorReport, Evidence, LogTail, TargetContext, WorkCheck};

pub(super) const KIND: Kind = Kind::of_gateway::<Hermes>();

jobs!(HermesJob: FindApi, ReadThresholds, SendCanary);

#[derive(Clone, Default)]
struct Hermes {
    canary: CanarySettings,
}

impl Product for Hermes {
    const KIND: GatewayKind = GatewayKind::Hermes;
    const HELPER_VARIABLE: &str = "_HERMES_GATEWAY";
    const START: &[&str] = &["gateway", "run"];
    const BACKED_UP: &[&str] = &[".env", STATE_FILE];
    const WITH_SECRETS: &[&str] = contents::WITH_SECRETS;
    const TOKEN_FILES: &[&str] = &["gateway.json"];
    const IMPORT_ERRORS: &[&str] =
        &["ImportError", "ModuleNotFoundError", "cannot import name", "No module named"];

    /// `gateway restart` would never return, and can stop another home's gateway.
    fn restart_arguments(_: &Observation) -> Option<&'static [&'static str]> {
        Some(&["gateway", "run", "--replace"])
    }

    fn read(fields: &mut Fields) -> Result<Self> {
        Ok(Self { canary: CanarySettings::read(fields)? })
    }

    fn candidates(named: Option<&Path>) -> Vec<Home> {
        install::candidates(named)
    }

    fn service_clues(home: &Home) -> Clues<'_> {
        install::service_clues(home)
    }

    fn pin(launch: &mut Launch, _: &Home, install: &Install) {
        install::pin(launch, install);
    }

    fn is_gateway_command(argv: &[String]) -> bool {
        command::starts_gateway(argv) || argv.join(" ").contains("update --gateway")
    }

    fn inherited_thresholds(hermes: &Gateway<Self>) -> BoxFuture<'_, Result<ThresholdOverrides>> {
        Box::pin(async {
            let Some(home) = &hermes.home else { return Ok(ThresholdOverrides::default()) };
            Ok(ThresholdOverrides::lenient(
                &home.owner().run(ReadThresholds(home.0.clone())).await?,
            ))
        })
    }

    fn canary(hermes: &Gateway<Self>) -> Option<&dyn WorkCheck> {
        Some(hermes)
    }

    fn doctor<'a>(
        hermes: &'a Gateway<Self>,
        cx: TargetContext<'a>,
        report: &'a mut DoctorReport,
    ) -> BoxFuture<'a, ()> {
        Box::pin(canary::doctor(hermes, cx, report))
    }

    fn read_state(home: &Home, log: Option<LogCursor>) -> HomeState {
        state::read(home, log)
    }

    fn inspect(home: &Home, path: Option<&str>, argv0: Option<&Path>) -> Install {
        install::inspect(home, path, argv0)
    }

    fn command_line(_: &Home, argv: &[String]) -> CommandLine {
        command_line::read(argv)
    }

    fn read_death(home: &Home, dead: &Dead, last: Option<LastAlive>) -> Evidence {
        death::read(home, dead, last)
    }

    fn other_starter(home: &Home, recent: &[ProcessEntry]) -> OtherStarter {
        starters::read(home, recent)
    }

    fn complaint(home: &Home, since: LogCursor) -> Option<String> {
        error_log::complaint(home, since)
    }

    fn log_tail(home: &Home, lines: usize) -> Option<LogTail> {
        error_log::tail(home, lines)
    }

    /// Hermes keeps the config that it started with.
    fn has_loaded_config(home: &Home) -> bool {
        modified(home, CONFIG) <= modified(home, PID_FILE)
    }

    fn announce_stop(home: &Home) -> Result<()> {
        announcements::announce_stop(home)
    }

    fn pause(home: &Home) -> Result<bool> {
        pause::engage(home)
    }

    fn unpause(home: &Home) -> Result<bool> {
        pause::release(home)
    }

    fn list(home: &Home, lister: &mut Lister) {
        inventory::list(home, lister);
    }

    fn code_files(home: &Home) -> Option<CodeFiles> {
        code::files(home)
    }

    fn loading_command(program: &Path) -> Option<Vec<OsString>> {
        code::loading_command(program)
    }

    fn contents(home: &Home) -> Contents {
        contents::list(home)
    }
}
