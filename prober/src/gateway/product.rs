//! What one kind of gateway brings to a target.

use std::ffi::OsString;
use std::future::ready;
use std::path::{Path, PathBuf};

use anyhow::Result;
use futures_util::future::BoxFuture;
use prober_policy::{Observation, Thresholds};
use readiness_probes::process::Identity;
use readiness_probes::{GatewayKind, Home};

use super::code::CodeFiles;
use super::config_test::ConfigTest;
use super::death::LastAlive;
use super::home::{HomeState, Install, LogCursor, OtherStarter};
use super::inventory::Lister;
use super::{CommandLine, Gateway, RecordedOptions};
use crate::settings::{Fields, ThresholdOverrides};
use crate::supervisor::Clues;
use crate::sys::command::Launch;
use crate::sys::process_table::ProcessEntry;
use crate::target::{Contents, Dead, DoctorReport, Evidence, LogTail, TargetContext, WorkCheck};

/// A gateway's program, as the prober knows it. A value holds the settings that only its targets have.
pub(crate) trait Product: Clone + Default + Send + Sync + 'static {
    const KIND: GatewayKind;
    /// A gateway sets this variable for all that it starts.
    const HELPER_VARIABLE: &'static str;
    /// The arguments with which its program starts a gateway.
    const START: &'static [&'static str];
    /// The files that a backup of the settings has, beside the config.
    const BACKED_UP: &'static [&'static str];
    /// The files, other than the config and `.env`, in which it may keep a bot's token.
    const TOKEN_FILES: &'static [&'static str] = &[];
    /// Patterns for the files in its home that have secrets.
    const WITH_SECRETS: &'static [&'static str];
    /// Whether a report lists every platform, so that one which is missing has been lost.
    const LISTS_ALL_PLATFORMS: bool = true;
    /// Words by which an error shows that a part of its code could not be loaded.
    const IMPORT_ERRORS: &'static [&'static str];
    /// For a gateway that refuses more than the probes can tell.
    const CONFIG_TEST: Option<ConfigTest> = None;

    /// The arguments with which its program restarts a gateway that is in this state, if any would.
    fn restart_arguments(seen: &Observation) -> Option<&'static [&'static str]>;

    fn default_thresholds() -> Thresholds {
        Thresholds::default()
    }

    fn read(_: &mut Fields) -> Result<Self> {
        Ok(Self::default())
    }

    /// The folders that may be its homes: `named` and its profiles, or else those of this user.
    fn candidates(named: Option<&Path>) -> Vec<Home>;

    fn service_clues(home: &Home) -> Clues<'_>;

    /// Makes a command of its own program act on this home, and on no other.
    fn pin(launch: &mut Launch, home: &Home, install: &Install);

    /// Whether a command line may run, replace or update a gateway. Such a process is never ended as a leftover.
    fn is_gateway_command(argv: &[String]) -> bool;

    fn inherited_thresholds(_: &Gateway<Self>) -> BoxFuture<'_, Result<ThresholdOverrides>> {
        Box::pin(ready(Ok(ThresholdOverrides::default())))
    }

    fn canary(_: &Gateway<Self>) -> Option<&dyn WorkCheck> {
        None
    }

    fn doctor<'a>(
        _: &'a Gateway<Self>,
        _: TargetContext<'a>,
        _: &'a mut DoctorReport,
    ) -> BoxFuture<'a, ()> {
        Box::pin(ready(()))
    }

    // These run as the home's owner, and may block.

    fn config_path(home: &Home) -> PathBuf {
        home.join(Self::KIND.config_file())
    }

    /// Reads the home, and its log from where the last probe left off.
    fn read_state(home: &Home, log: Option<LogCursor>) -> HomeState;

    /// Finds the installation, from the target's `PATH` and the program that the gateway recorded.
    fn inspect(home: &Home, path: Option<&str>, argv0: Option<&Path>) -> Install;

    /// What the next gateway must be given of the living one's command line. `argv` is what the system shows of that.
    fn command_line(home: &Home, argv: &[String]) -> CommandLine;

    /// The options of a process that `argv` does not show. `None` while it has yet to record them.
    fn recorded_options(_: &Home, _: Identity) -> Option<RecordedOptions> {
        Some(RecordedOptions::default())
    }

    /// `last` is `None` if no probe found that process alive.
    fn read_death(home: &Home, dead: &Dead, last: Option<LastAlive>) -> Evidence;

    /// Whether the place of a gateway that has gone is free. `recent` are the processes that may be about to
    /// take it. Only [`OtherStarter::None`] lets the prober restart it at once.
    fn other_starter(_: &Home, _recent: &[ProcessEntry]) -> OtherStarter {
        OtherStarter::Unknown
    }

    /// Why a command of its program failed, if that is in its log after `since`.
    fn complaint(_: &Home, _since: LogCursor) -> Option<String> {
        None
    }

    fn log_tail(home: &Home, lines: usize) -> Option<LogTail>;

    /// Whether the running gateway is known to have loaded the config that is in its home now.
    fn has_loaded_config(home: &Home) -> bool;

    /// Tells the living gateway that the signal which follows is a person's wish.
    fn announce_stop(home: &Home) -> Result<()>;

    /// Has the gateway take no new work. Gives `false` if it has no such pause.
    fn pause(_: &Home) -> Result<bool> {
        Ok(false)
    }

    /// Ends the prober's own pause, and gives whether there was one.
    fn unpause(_: &Home) -> Result<bool> {
        Ok(false)
    }

    /// Lists what it has, for its baseline.
    fn list(home: &Home, lister: &mut Lister);

    /// `None` if nothing shows where the running gateway's code is.
    fn code_files(home: &Home) -> Option<CodeFiles>;

    /// A command that loads more of the code of `program` than `--version` does.
    fn loading_command(_program: &Path) -> Option<Vec<OsString>> {
        None
    }

    fn contents(home: &Home) -> Contents;

    /// The settings that have secrets and are in none of those files.
    fn texts_with_secrets(_: &Home) -> Vec<String> {
        Vec::new()
    }
}
