//! OpenClaw's gateway.

mod contents;
mod death;
mod flags;
mod install;
mod inventory;
mod log;
mod starters;
mod state;
mod validate;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use prober_policy::{Condition, Observation, Thresholds};
use readiness_api::Problem;
use readiness_api::meaning::Effect;
use readiness_probes::openclaw::{Config, config_path};
use readiness_probes::process::{Identity, started_at};
use readiness_probes::{GatewayKind, Home};

use super::kind::Kind;
use crate::gateway::code::CodeFiles;
use crate::gateway::home::{HomeState, Install, LogCursor, OtherStarter};
use crate::gateway::inventory::Lister;
use crate::gateway::{CommandLine, ConfigTest, LastAlive, Product, RecordedOptions, command};
use crate::supervisor::Clues;
use crate::sys::command::Launch;
use crate::sys::process_table::ProcessEntry;
use crate::target::{Contents, Dead, Evidence, LogTail};

pub(super) const KIND: Kind = Kind::of_gateway::<OpenClaw>();

#[derive(Clone, Default)]
struct OpenClaw;

impl Product for OpenClaw {
    const KIND: GatewayKind = GatewayKind::OpenClaw;
    const HELPER_VARIABLE: &str = "OPENCLAW_CLI";
    const START: &[&str] = &["gateway", "run"];
    const BACKED_UP: &[&str] = &[".env"];
    const WITH_SECRETS: &[&str] = contents::WITH_SECRETS;
    /// A channel that only a variable sets up is listed only while it fails.
    const LISTS_ALL_PLATFORMS: bool = false;
    const IMPORT_ERRORS: &[&str] = &[
        "MODULE_NOT_FOUND",
        "Cannot find module",
        "Cannot find package",
        "does not provide an export",
    ];
    const CONFIG_TEST: Option<ConfigTest> = Some(validate::CONFIG_TEST);

    /// `gateway restart` asks the gateway's own event loop for a restart, which may stay within the process.
    /// So it does not help a gateway that hangs, or one whose process has used something up, and it loads no new code
    /// and gets no new options.
    fn restart_arguments(seen: &Observation) -> Option<&'static [&'static str]> {
        let code = seen.facts.code;
        let needs_new_process = code.has_changed
            || code.is_maintained
            || seen.faults.iter().any(|it| it.effect == Effect::NeedsNewProcess)
            || seen.faults.iter().any(|it| it.id.is(Problem::MissingVariables));
        (seen.condition == Condition::Up && !needs_new_process).then_some(&["gateway", "restart"])
    }

    /// OpenClaw gives itself 330 s to finish its work before a restart.
    fn default_thresholds() -> Thresholds {
        Thresholds { restart_grace_period: Duration::from_mins(6), ..Thresholds::default() }
    }

    fn candidates(named: Option<&Path>) -> Vec<Home> {
        install::candidates(named)
    }

    fn service_clues(home: &Home) -> Clues<'_> {
        install::service_clues(home)
    }

    fn pin(launch: &mut Launch, _: &Home, install: &Install) {
        install.name_profile(launch, "--profile", "--dev");
    }

    fn is_gateway_command(argv: &[String]) -> bool {
        command::starts_gateway(argv) || starters::may_act_on_gateway(argv, Duration::ZERO)
    }

    fn config_path(home: &Home) -> PathBuf {
        config_path(home)
    }

    fn read_state(home: &Home, log: Option<LogCursor>) -> HomeState {
        state::read(home, log)
    }

    fn other_starter(home: &Home, recent: &[ProcessEntry]) -> OtherStarter {
        starters::read(home, recent)
    }

    fn inspect(home: &Home, path: Option<&str>, _: Option<&Path>) -> Install {
        install::inspect(home, path)
    }

    fn command_line(home: &Home, _: &[String]) -> CommandLine {
        install::command_line(home)
    }

    fn recorded_options(home: &Home, process: Identity) -> Option<RecordedOptions> {
        flags::recorded(home, started_at(process)?)
    }

    fn read_death(home: &Home, dead: &Dead, last: Option<LastAlive>) -> Evidence {
        death::read(home, dead, last)
    }

    fn log_tail(home: &Home, lines: usize) -> Option<LogTail> {
        log::tail(home, lines)
    }

    fn has_loaded_config(home: &Home) -> bool {
        Config::read(home).is_accepted()
    }

    fn announce_stop(home: &Home) -> Result<()> {
        death::announce_stop(home);
        Ok(())
    }

    fn list(home: &Home, lister: &mut Lister) {
        inventory::list(home, lister);
    }

    fn code_files(home: &Home) -> Option<CodeFiles> {
        install::code_files(home)
    }

    fn contents(home: &Home) -> Contents {
        contents::list(home)
    }

    fn texts_with_secrets(home: &Home) -> Vec<String> {
        contents::texts_with_secrets(home)
    }
}
