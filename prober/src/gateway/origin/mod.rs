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
use super::home::{GatewayHome, ReadDotenvNames, ReadOrigin};
use crate::settings::Commands;
use crate::store::{PrivateVariables, TargetFolder};
use crate::sys::command::{Launch, executable};
use crate::sys::console::one_line;
use crate::sys::redact;
use crate::target::Risk;

/// Names, to a gateway that the prober starts, the variables that it could not be given. Each later probe finds
/// that there, until a person starts another.
const MISSING_VARIABLE: &str = "PROBER_MISSING_VARIABLES";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    process: Identity,
    command: CommandLine,
    cwd: Option<PathBuf>,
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
        Some(KnownOrigin { origin: stored.clone()?, private, is_fresh, missing: BTreeSet::new() })
    }

    pub(super) fn to_keep(&self) -> Option<PrivateVariables> {
        self.private.clone().filter(|_| self.is_fresh)
    }

    /// Finds out what a start would lack.
    pub(super) async fn prepare<P: Product>(&mut self, home: &GatewayHome<P>, commands: &Commands) {
        let lost = self.origin.needed.iter().filter(|_| self.private.is_none());
        self.missing = not_on_disk(self.origin.lacked.iter().chain(lost), home, commands).await;
    }

    /// A warning, if it has variables that nothing on the disk would give the next one.
    pub(super) async fn risk<P: Product>(
        &self,
        home: &GatewayHome<P>,
        commands: &Commands,
    ) -> Option<Risk> {
        let names = not_on_disk(self.origin.needed.iter(), home, commands).await;
        (!names.is_empty()).then(|| Risk {
            found: format!(
                "only its environment has {}, so a start after a reboot would lack that",
                listed(&names)
            ),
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
        launch.argv.extend(after.iter().filter(|_| runs).map(Into::into));
    }

    /// Adds its folder and its variables, wherever the target's settings give none.
    pub(super) fn add_surroundings(&self, launch: &mut Launch, is_for_another_user: bool) {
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
