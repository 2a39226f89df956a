//! How a gateway that has no supervisor was started, so that the next one is started in the same way.
//!
//! The state has what is known to be no secret. The other variables are kept only in memory-backed storage.

pub(super) mod read;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use prober_policy::Fault;
use readiness_api::Problem;
use readiness_probes::process::Identity;
use serde::{Deserialize, Serialize};

use super::Product;
use super::home::{GatewayHome, ReadDotenvNames, ReadOrigin, ReadRecordedOptions};
use crate::settings::Commands;
use crate::store::{PrivateVariables, TargetFolder};
use crate::sys::command::{Launch, executable};
use crate::sys::console::one_line;
use crate::sys::redact;
use crate::target::Risk;

/// Names, to a gateway that the prober starts, the variables that it could not be given. Each later probe finds
/// that there, until a person starts another.
const MISSING_VARIABLE: &str = "PROBER_MISSING_VARIABLES";
/// Has the [`RecordedOptions`] of a gateway that the prober starts, which may die before it records them.
const OPTIONS_VARIABLE: &str = "PROBER_GATEWAY_OPTIONS";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    process: Identity,
    command: CommandLine,
    /// `None` until the gateway has recorded them.
    #[serde(default)]
    recorded: Option<RecordedOptions>,
    cwd: Option<PathBuf>,
    /// Its limit on open files. Cron's is often far lower.
    #[serde(default)]
    descriptors: Option<u64>,
    plain: BTreeMap<String, String>,
    has_private: bool,
    /// The private variables whose loss is paged.
    needed: BTreeSet<String>,
    /// Those that this process was started without.
    lacked: BTreeSet<String>,
}

/// A gateway's command line, less its verb and its profile.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CommandLine {
    /// `None` where it cannot be read, and the installed one is used.
    pub program: Option<PathBuf>,
    /// The words between the program and the verb, such as an interpreter's.
    pub before: Vec<String>,
    /// The options of the verb that runs a gateway.
    pub after: Vec<String>,
}

/// The options that only the gateway's own records show, since it overwrites its command line.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RecordedOptions {
    pub options: Vec<String>,
    /// The variables that can stand in for the secrets among its options, which are not recorded.
    pub secrets: BTreeSet<String>,
    /// The options with which it would refuse to start if it lacked those.
    pub guarded: Vec<String>,
}

/// All that is known of it at one probe.
pub(super) struct KnownOrigin {
    origin: Origin,
    private: Option<PrivateVariables>,
    /// `private` has just been read, and is not yet kept.
    is_fresh: bool,
    /// The variables that the next gateway would lack.
    missing: BTreeSet<String>,
}

impl KnownOrigin {
    /// `living` is read only if it is new, or its private variables are no longer kept.
    pub(super) async fn find<P: Product>(
        stored: &mut Option<Origin>,
        living: Option<Identity>,
        home: &GatewayHome<P>,
        folder: &TargetFolder,
    ) -> Option<KnownOrigin> {
        let with_private = stored.as_ref().filter(|it| it.has_private);
        let mut private = with_private.and_then(|origin| {
            folder.private_variables().filter(|it| it.process == origin.process)
        });
        let is_known = |process: &Identity| {
            stored
                .as_ref()
                .is_some_and(|it| it.process == *process && it.has_private == private.is_some())
        };
        let mut is_fresh = false;
        if let Some(process) = living.filter(|it| !is_known(it))
            && let Ok(Some((origin, variables))) = home.run(ReadOrigin { process }).await
        {
            redact::remember_variables(variables.values.clone());
            (*stored, private, is_fresh) = (Some(origin), Some(variables), true);
        }
        if let Some(origin) = stored.as_mut().filter(|it| it.recorded.is_none()) {
            let job = ReadRecordedOptions { process: origin.process };
            origin.recorded = home.run(job).await.unwrap_or_default();
        }
        Some(KnownOrigin { origin: stored.clone()?, private, is_fresh, missing: BTreeSet::new() })
    }

    pub(super) fn to_keep(&self) -> Option<PrivateVariables> {
        self.private.clone().filter(|_| self.is_fresh)
    }

    /// Finds out what a start would lack.
    pub(super) async fn prepare<P: Product>(&mut self, home: &GatewayHome<P>, commands: &Commands) {
        let lost = self.origin.needed.iter().filter(|_| self.private.is_none());
        let all = self.origin.lacked.iter().chain(lost).chain(self.secrets_of_options());
        self.missing = not_on_disk(all, home, commands).await;
    }

    /// The variables that it does not have, and that the next one needs in place of its secret options.
    fn secrets_of_options(&self) -> impl Iterator<Item = &String> {
        let secrets = self.origin.recorded.iter().flat_map(|it| &it.secrets);
        secrets.filter(|name| !self.origin.needed.contains(*name))
    }

    /// A warning, if it has variables that nothing on the disk would give the next one.
    pub(super) async fn risk<P: Product>(
        &self,
        home: &GatewayHome<P>,
        commands: &Commands,
    ) -> Option<Risk> {
        let names = not_on_disk(self.origin.needed.iter(), home, commands).await;
        let of_options = not_on_disk(self.secrets_of_options(), home, commands).await;
        let found = [
            (names, "environment", "a start after a reboot"),
            (of_options, "command line", "the next start"),
        ];
        let found = found.iter().filter(|it| !it.0.is_empty()).map(|(names, place, start)| {
            format!("only its {place} has {}, so {start} would lack that", listed(names))
        });
        let found = Vec::from_iter(found).join("; ");
        (!found.is_empty()).then(|| Risk {
            found,
            mend: format!("Put that in {}.", home.0.join(".env").display()),
        })
    }

    pub(super) fn fault(&self, is_alive: bool) -> Option<Fault> {
        let (names, words) = match is_alive {
            true => (&self.origin.lacked, "it was started without"),
            false => (&self.missing, "it would start without"),
        };
        (!names.is_empty())
            .then(|| Fault::new(Problem::MissingVariables, format!("{words} {}", listed(names))))
    }

    /// The program that it ran, if that is still there.
    pub(super) fn program(&self) -> Option<PathBuf> {
        executable(self.origin.command.program.as_ref()?)
    }

    /// Adds the words that go with [`Self::program`], and the options if the command `runs` a gateway.
    pub(super) fn add_words(&self, launch: &mut Launch, runs: bool) {
        let CommandLine { before, after, .. } = &self.origin.command;
        if self.program().is_some() {
            launch.argv.splice(1..1, before.iter().map(Into::into));
        }
        if !runs {
            return;
        }
        launch.argv.extend(after.iter().map(Into::into));
        let recorded = self.origin.recorded.as_ref();
        if let Some(recorded) = recorded.filter(|it| **it != RecordedOptions::default()) {
            let has_secrets = self.missing.is_disjoint(&recorded.secrets);
            let guarded = recorded.guarded.iter().filter(|_| has_secrets);
            launch.argv.extend(recorded.options.iter().chain(guarded).map(Into::into));
            let text = serde_json::to_string(recorded).unwrap_or_default();
            launch.env.insert(OPTIONS_VARIABLE.into(), text.into());
        }
    }

    /// Adds its limit, and its folder and variables wherever the target's settings give none.
    pub(super) fn add_surroundings(&self, launch: &mut Launch, is_for_another_user: bool) {
        launch.descriptors = self.origin.descriptors;
        launch.cwd = launch.cwd.take().or(self.origin.cwd.clone().filter(|it| it.is_dir()));
        let all = self.private.iter().flat_map(|it| &it.values).chain(&self.origin.plain);
        for (name, value) in
            all.filter(|(name, _)| !is_for_another_user || variables::is_safe_for_root(name))
        {
            launch.env.entry(name.clone()).or_insert_with(|| value.into());
        }
        if !self.missing.is_empty() {
            let names = Vec::from_iter(self.missing.iter().map(String::as_str));
            launch.env.insert(MISSING_VARIABLE.into(), names.join(" ").into());
        }
    }
}

async fn not_on_disk<P: Product>(
    names: impl Iterator<Item = &String>,
    home: &GatewayHome<P>,
    commands: &Commands,
) -> BTreeSet<String> {
    let mut names: BTreeSet<_> =
        names.filter(|it| !commands.env.contains_key(*it)).cloned().collect();
    if !names.is_empty() {
        let in_file = home.run(ReadDotenvNames {}).await.unwrap_or_default();
        names.retain(|it| !in_file.contains(it));
    }
    names
}

fn listed(names: &BTreeSet<String>) -> String {
    one_line(&Vec::from_iter(names.iter().map(String::as_str)).join(", "), 300)
}
