//! Where the secrets of a config and of its agents are kept.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use readiness_probes::{dotenv, files};
use secrecy::ExposeSecret;
use tracing::warn;

use super::Config;
use crate::settings::kept;
use crate::sys::account::own_home;
use crate::sys::redact;

const MAX_ENV_BYTES: u64 = 1 << 20;
const MOST_PROFILES: usize = 500;

impl Config {
    /// The files in which agents on this machine keep their keys. They need not exist.
    fn agent_env_files(&self) -> Vec<PathBuf> {
        let homes = self.targets.iter().chain(&self.listed).filter_map(|target| target.home());
        let of_plugins = ["discord", "telegram", "slack"]
            .map(|channel| own_home().join(".claude").join("channels").join(channel).join(".env"));
        let mut seen = BTreeSet::new();
        let of_homes = homes.flat_map(|home| {
            let profiles = home.join("profiles").read_dir().into_iter().flatten().flatten();
            let profiles = profiles.take(MOST_PROFILES).map(|it| it.path().join(".env"));
            [home.join(".env")].into_iter().chain(profiles)
        });
        let all = of_homes.chain(of_plugins);
        all.filter(|path| seen.insert(path.clone())).collect()
    }

    /// Each of those files with its variables. This blocks.
    pub(crate) fn agent_variables(
        &self,
    ) -> impl Iterator<Item = (PathBuf, BTreeMap<String, String>)> {
        self.agent_env_files().into_iter().map(|file| {
            let variables =
                dotenv::parse(&files::read_text(&file, MAX_ENV_BYTES).unwrap_or_default());
            (file, variables.into_iter().collect())
        })
    }

    /// Reads every secret that can be known, so that each is hidden from then on. This blocks.
    pub(crate) fn remember_secrets(&self) {
        let targets = || self.targets.iter().chain(&self.listed);
        let of_channels = self.channels.iter().flat_map(|channel| channel.service.secrets());
        let of_targets = targets().flat_map(|target| target.kind.secrets());
        for secret in of_channels.map(|(_, secret)| secret).chain(&self.ping).chain(of_targets) {
            // Resolving a secret remembers it.
            drop(secret.resolve());
        }
        targets().for_each(|target| redact::remember_variables(target.commands.env.clone()));
        let in_files = self.agent_variables().flat_map(|(_, it)| redact::secrets_in_dotenv(it));
        in_files.for_each(|secret| redact::remember(&secret));
        let mut seen = BTreeSet::new();
        let homes = targets().filter_map(|target| target.kind.home());
        homes
            .filter(|home| seen.insert(home.location().id()))
            .for_each(|home| home.remember_secrets());
    }

    /// Copies the secrets that pages need out of the agents' homes, so that the loss of a home can be paged.
    pub(crate) fn keep_paging_secrets(&self) {
        let homes = || self.targets.iter().chain(&self.listed).filter_map(|target| target.home());
        let of_channels = self.channels.iter().flat_map(|channel| channel.service.secrets());
        let in_homes =
            of_channels.map(|(_, secret)| secret).chain(&self.ping).filter_map(|secret| {
                let in_home =
                    |(file, _): &(&Path, _)| homes().any(|home| file.starts_with(home.path()));
                let (_, origin) = secret.origin().filter(in_home)?;
                Some((origin, secret.resolve().ok()?.expose_secret().to_owned()))
            });
        if let Err(cause) = kept::keep(in_homes.collect()) {
            warn!("cannot keep a copy of the channels' secrets: {cause}");
        }
    }
}
