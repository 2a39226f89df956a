//! What each supervisor provides, and what it is given.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result};
use futures_util::future::BoxFuture;
use jiff::Timestamp;
pub(super) use prober_policy::UnitState;
use prober_policy::{Facts, Thresholds};
use readiness_api::ProcessState;
use readiness_probes::process::Identity;
use readiness_probes::{Home, files};
use serde::{Deserialize, Serialize};

use super::lineage::Lineage;
use crate::sys::account::Account;
use crate::sys::command::{Launch, find_program, search_path};
use crate::target::{Evidence, RecoveryActions};

pub(super) const QUERY_LIMIT: Duration = Duration::from_secs(10);

pub(super) struct Supervisor {
    /// The word that `supervisor` has in the config.
    pub name: &'static str,
    pub scope: Scope,
    /// The service that a living process seems to belong to.
    pub recognise: fn(&Lineage) -> Option<Address>,
    /// The name of the service whose file says that it runs the target.
    pub find_in_files: fn(&Clues<'_>) -> Option<String>,
    pub query: for<'a> fn(&'a Address, &'a Supervised<'_>) -> BoxFuture<'a, Result<Answer>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    System,
    /// The agent's own user writes its services, and its commands run as that user.
    User,
    Container,
}

/// All that it takes to reach one service.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Address {
    /// A unit, a label, a program, a service folder or a container.
    pub name: String,
    /// Which of several running supervisors it is: a config file, a URL or a folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    /// Where the supervisor's own commands are likely to be. Cron's `PATH` may lack these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub folders: Vec<PathBuf>,
}

impl Address {
    pub(super) fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// One of the supervisor's commands.
    pub(super) fn command(
        &self,
        program: &str,
        arguments: &[&str],
        subject: &Supervised<'_>,
    ) -> Result<Launch> {
        let path = std::env::join_paths(self.folders.iter().cloned().chain(search_path(None)))?;
        let found = find_program(program, Some(&path))
            .with_context(|| format!("`{program}` was not found"))?;
        Ok(Launch {
            argv: std::iter::once(found.into()).chain(arguments.iter().map(Into::into)).collect(),
            env: [("PATH".into(), path)].into(),
            account: subject.account.cloned(),
            ..Launch::default()
        })
    }
}

/// What a supervisor says of a service.
pub(super) struct Answer {
    pub state: UnitState,
    /// The process that it runs for the service, if it says.
    pub pid: Option<u32>,
    pub actions: RecoveryActions,
    /// How the target's process ended, if the supervisor saw that.
    pub evidence: Evidence,
    /// It runs the process, and will not start it again, as after `sv once`.
    pub runs_once: bool,
}

/// What is known of the target that a supervisor is asked about.
#[derive(Clone, Copy)]
pub(crate) struct Supervised<'a> {
    pub limits: &'a Thresholds,
    /// The target's user, if that is not the prober's. A supervisor is given it only if it is that user's.
    pub account: Option<&'a Account>,
    /// The last process that the target has recorded.
    pub process: Option<Identity>,
    pub ending: Ending,
    pub absence: Option<Absence>,
}

/// The target's own report says that it has no process.
#[derive(Clone, Copy)]
pub(crate) struct Absence {
    /// When it last wrote its state.
    pub last_word: Option<Timestamp>,
    /// It recorded that a person stopped it.
    pub is_on_purpose: bool,
}

impl Absence {
    pub(crate) fn of(facts: &Facts) -> Option<Absence> {
        let (report, state) = facts.report().map(|it| (it, it.process_state()))?;
        let is_on_purpose = state == ProcessState::Stopped;
        (is_on_purpose || state == ProcessState::Dead)
            .then_some(Absence { last_word: report.updated_at, is_on_purpose })
    }
}

/// What the target's own records say of how its last process ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Ending {
    #[default]
    Unknown,
    /// It was told to exit, by a person or by a program, and shut down in order at this time.
    Told(Timestamp),
    /// It gave up for a reason of its own, whatever its exit code.
    GaveUp,
}

impl Ending {
    /// Whether the process obeyed a signal to stop. An exit code of 0 alone does not show that, since a
    /// gateway that gives up may exit so.
    pub(super) fn was_told(self, evidence: &Evidence) -> bool {
        let is_terminated =
            evidence.signal.as_deref() == Some("SIGTERM") || evidence.code == Some(143);
        matches!(self, Ending::Told(_)) || (self == Ending::Unknown && is_terminated)
    }
}

/// How to tell the service that runs one home's gateway from the files of services. Its name may depend on
/// the home in a way that changes between versions.
pub(crate) struct Clues<'a> {
    pub home: &'a Home,
    /// The variable by which a service names the home, and the home of one that does not.
    pub home_variable: &'static str,
    pub default_home: &'static str,
    /// Whether these words of a command run a gateway.
    pub runs_gateway: fn(&[&str]) -> bool,
    /// The usual name of the unit, which may run a script.
    pub unit: &'static str,
    /// How a unit's name begins, and how a label in reverse DNS form does.
    pub unit_prefix: &'static str,
    pub label_prefix: &'static str,
    /// The service folder that the agent's own container image would have for this home.
    pub service_folder: Option<String>,
}

/// The way to read one supervisor's service files.
pub(super) struct FileFormat {
    pub suffix: &'static str,
    pub variable: fn(&str, &str) -> Option<String>,
    pub command: fn(&str) -> Vec<String>,
}

impl Clues<'_> {
    /// The service among the files of `folder` whose names begin with `prefix`.
    pub(super) fn find_in(
        &self,
        folder: &Path,
        prefix: &str,
        format: &FileFormat,
    ) -> Option<String> {
        let entries = std::fs::read_dir(folder).ok()?;
        let mut names: Vec<_> =
            entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect();
        names.sort();
        names.iter().filter(|name| name.starts_with(prefix)).find_map(|file| {
            let name = file.strip_suffix(format.suffix)?.to_owned();
            let text = files::read_text(&folder.join(file), 64 * 1024).ok()?;
            let home = (format.variable)(&text, self.home_variable);
            let (home, command) =
                (home.as_deref().unwrap_or(self.default_home), (format.command)(&text));
            let is_ours = Home::new(home.replace("%h", "~")).id() == self.home.id();
            let is_gateway = [self.unit, self.label_prefix].contains(&name.as_str())
                || (self.runs_gateway)(&Vec::from_iter(command.iter().map(String::as_str)));
            (is_gateway && is_ours).then_some(name)
        })
    }
}
