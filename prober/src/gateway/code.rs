//! Notices code that has changed under a running gateway, and tries whether the installed program can start.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context as _, Result};
use prober_policy::{Facts, Fault, Imports, Instance, Seen};
use readiness_api::{CheckName, Detail, Problem};
use readiness_probes::Home;
use serde::{Deserialize, Serialize};

use super::Product;
use super::home::{GatewayHome, PlanLoading, ReadLog};
use crate::sys::command::Launch;

/// After an upgrade, a program may first have to compile itself.
const TRIAL_LIMIT: Duration = Duration::from_mins(3);
const LOG_LINES: usize = 300;

/// The files that show a change of a gateway's code.
pub(crate) struct CodeFiles {
    /// The gateway writes this when it starts.
    pub start_mark: PathBuf,
    pub files: Vec<PathBuf>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct CodeNotes {
    /// The last change after which the program was seen to load.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loads_as_of: Option<SystemTime>,
    /// The process whose turns failed on imports, and how many had failed in a row.
    #[serde(skip_serializing_if = "Option::is_none")]
    failed: Option<(Option<Instance>, u64)>,
}

/// When the code last changed, if that was after the gateway's start. Runs as the home's owner.
pub(super) fn last_change<P: Product>(home: &Home) -> Option<SystemTime> {
    let CodeFiles { start_mark, files } = P::code_files(home)?;
    let started = start_mark.metadata().and_then(|it| it.modified()).ok()?;
    files.iter().filter_map(|it| last_change_of(it)).max().filter(|at| *at > started)
}

/// A link on the way to it may have been moved, and if it has gone then its folder has changed.
fn last_change_of(file: &Path) -> Option<SystemTime> {
    let links =
        file.ancestors().filter_map(|it| it.symlink_metadata().ok().filter(|it| it.is_symlink()));
    let nearest = file.ancestors().find_map(|it| it.metadata().ok());
    links.chain(nearest).filter_map(|it| it.modified().ok()).max()
}

impl CodeNotes {
    /// Takes the facts of a gateway that is up.
    pub(super) async fn judge_imports<P: Product>(
        &mut self,
        facts: &Facts,
        home: &GatewayHome<P>,
    ) -> Imports {
        let Seen::Report(seen) = &facts.seen else { return Imports::Fine };
        let turns = seen.report.readiness.checks.turns.as_ref();
        let Some(turns) = turns.filter(|it| it.check.detail == Some(Detail::TurnsFailing)) else {
            self.failed = None;
            return Imports::Fine;
        };
        let causes = seen.causes.iter().filter(|it| it.check == CheckName::Turns.as_str());
        let is_of_import = async || {
            let log = home.run(ReadLog { lines: LOG_LINES }).await.unwrap_or_default().text;
            let mut words = causes.map(|it| &*it.text).chain(last_exception(&log));
            words.any(|it| P::IMPORT_ERRORS.iter().any(|sign| it.contains(sign)))
        };
        let count = turns.failed_in_a_row.unwrap_or_default();
        match &self.failed {
            Some((instance, then)) if *instance != facts.instance && count <= *then => {
                Imports::Mended
            }
            Some((instance, then)) if *instance == facts.instance && count <= *then => {
                Imports::Failing
            }
            _ if facts.code.has_changed && is_of_import().await => {
                self.failed = Some((facts.instance.clone(), count));
                Imports::Failing
            }
            _ => Imports::Fine,
        }
    }
}

/// The line that ends the last traceback in a log, whatever has been logged since.
fn last_exception(log: &str) -> Option<&str> {
    let (_, frames) = log.rsplit_once("Traceback (most recent call last):")?;
    frames.lines().find(|line| line.starts_with(|c: char| !c.is_whitespace()))
}

/// The program of a command that starts a gateway, with the options that come before its verb.
pub(super) fn program_of<P: Product>(start: &Launch) -> Option<Launch> {
    let verb = start.argv.iter().position(|word| P::START.first().is_some_and(|it| word == it))?;
    own_word::<P>(&start.argv[..verb])?;
    Some(Launch { argv: start.argv[..verb].to_vec(), ..start.clone() })
}

fn own_word<P: Product>(argv: &[OsString]) -> Option<&Path> {
    argv.iter().map(Path::new).find(|it| it.file_stem().is_some_and(|it| it == P::KIND.name()))
}

/// Loads the program without starting a gateway. Returns its version, if it gives one.
pub(super) async fn trial<P: Product>(
    home: &GatewayHome<P>,
    program: &Launch,
) -> Result<Option<String>> {
    let with = |words: &[&str]| {
        let argv = program.argv.iter().cloned().chain(words.iter().map(Into::into)).collect();
        Launch { argv, ..program.clone() }
    };
    let run = async |launch: Launch| launch.output(TRIAL_LIMIT).await?.success();
    let tried = async {
        let printed = run(with(&["--version"])).await?;
        if let Some(test) = P::CONFIG_TEST {
            let finished = with(test.arguments).output(TRIAL_LIMIT).await?;
            // A config that it refuses is a fault of its own.
            if (test.refusal)(&finished.stdout).is_none() {
                finished.success()?;
            }
        }
        if let Some(script) = own_word::<P>(&program.argv).or(program.argv.first().map(Path::new))
            && let Some(argv) = home.run(PlanLoading { program: script.into() }).await?
        {
            run(Launch { argv, ..program.clone() }).await?;
        }
        anyhow::Ok(printed)
    };
    let printed = tried.await.context("its installed program does not start")?;
    let mut words = printed.lines().next().unwrap_or_default().split_whitespace();
    let version =
        words.find_map(|it| readiness_probes::version_numbers(it.trim_start_matches('v')));
    Ok(version.map(Into::into))
}

pub(super) fn broken_program(cause: &anyhow::Error) -> Fault {
    Fault::new(Problem::ProgramBroken, format!("{cause:#}"))
}
