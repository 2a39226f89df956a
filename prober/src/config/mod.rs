//! TOML, flags and the environment, made into validated settings.

mod channel;
mod fields;
mod file;
mod hermes;
mod host;
mod http;
mod patterns;
mod secret;
mod target;
mod team;
#[cfg(test)]
mod tests;
mod thresholds;
mod tmux;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use readiness_probes::Home;
use reqwest::Url;

pub(crate) use channel::Channel;
pub(crate) use fields::{Argv, Fields, absolute, nearest, parse_url};
pub(crate) use file::ConfigFile;
pub(crate) use hermes::{Hermes, Manager, Service, Supervision};
pub(crate) use host::{FileTest, HOST_NAME, Host, HostCheck, Size, Test};
pub(crate) use http::{Endpoint, Http, JsonField};
pub(crate) use patterns::{Meaning, Pattern, Patterns};
pub(crate) use secret::Secret;
pub(crate) use target::{Commands, Kind, OWN_NAME, Target, is_name_char, name_from};
pub(crate) use team::{Maestro, Office, Team, agent_name, is_agent_name};
pub(crate) use thresholds::{Layer, Source, Tuning};
pub(crate) use tmux::Tmux;

use crate::system::account::own_home;

#[derive(Clone, Debug)]
pub(crate) struct Config {
    /// Never empty: with none in the file, it is the default home's gateway. The host comes last, if
    /// there are host checks.
    pub targets: Vec<Arc<Target>>,
    /// The prober itself.
    pub own: Arc<Target>,
    /// The targets before any flag chose among them.
    pub listed: Vec<Arc<Target>>,
    pub channels: Vec<Channel>,
    pub team: Arc<Team>,
    /// Where the incident logs go, if not to the state folder.
    pub incident_dir: Option<PathBuf>,
    /// What pages call this machine.
    pub host: String,
    /// The address of the dead-man's ping.
    pub ping: Option<Secret>,
    /// What is wrong with the file, if these settings come from the copy of the last good one.
    pub broken: Option<String>,
    shared_thresholds: Layer,
}

impl Config {
    fn read(table: toml::Table, base: &Path, state_dir: &Path) -> Result<Config> {
        let mut fields = Fields::new("", table, base);
        if fields.optional::<u32>("version")?.is_some_and(|version| version != 1) {
            bail!("`version` must be 1: this file may be for a newer prober");
        }
        let shared = Layer::read(fields.table("thresholds")?)?;
        let (mut targets, mut channels) = (fields.tables("target")?, fields.tables("channel")?);
        let team =
            Arc::new(Team::read(fields.table("team")?, &mut targets, &mut channels, state_dir)?);
        let incident_dir = fields.optional("incident_dir")?;
        let targets = targets.into_iter().map(|target| Target::read(target, &shared));
        let mut targets = targets.collect::<Result<Vec<_>>>()?;
        let channels = Channel::read_all(channels)?;
        let host = read_host(&mut fields)?;
        let mut ping_table = fields.table("ping")?;
        let ping = ping_table.optional("url")?;
        ping_table.finish()?;
        let host_checks = fields.tables("host_check")?;
        fields.finish()?;
        if targets.is_empty() && (host_checks.is_empty() || Home::default_path().exists()) {
            targets.push(gateway_at(Home::new(Home::default_path()), &shared));
        }
        targets.iter_mut().for_each(|target| target.join(&team));
        let checks = HostCheck::read_all(host_checks, &mut targets)?;
        let mut targets: Vec<_> = targets.into_iter().map(Arc::new).collect();
        if !checks.is_empty() {
            let host = Kind::Host(Host { checks, watched: targets.clone() });
            targets.push(Target::plain(host, &shared).into());
        }
        refuse_twins(&targets)?;
        let mut own = Target::plain(Kind::Own, &shared);
        own.join(&team);
        let listed = targets.clone();
        Ok(Config {
            targets,
            own: own.into(),
            team,
            incident_dir,
            listed,
            channels,
            host,
            ping,
            broken: None,
            shared_thresholds: shared,
        })
    }

    /// These settings, standing in for a file that no longer loads.
    pub(crate) fn marked_broken(self, error: &anyhow::Error) -> Config {
        Config { broken: Some(format!("{error:#}")), ..self }
    }

    /// Applies `--home`: the target that has this home, or else a plain one for it.
    pub(crate) fn keep_home(&mut self, home: Home) -> Result<()> {
        self.targets.retain(|target| target.home().is_some_and(|own| own.id() == home.id()));
        if self.targets.is_empty() {
            anyhow::ensure!(
                home.path().is_dir(),
                "--home: there is no folder {}",
                home.path().display()
            );
            self.targets.push(gateway_at(home, &self.shared_thresholds).into());
        }
        Ok(())
    }

    /// Applies `--url`. Where there is no such home as the default one, the gateway is remote.
    pub(crate) fn set_url(&mut self, url: Url, home_was_named: bool) -> Result<()> {
        self.targets.retain(|target| !matches!(target.kind, Kind::Host(_)));
        let [target] = &mut self.targets[..] else {
            bail!("--url is for one target; choose it with --target NAME")
        };
        let Kind::Hermes(hermes) = &mut Arc::make_mut(target).kind else {
            bail!("--url is for a Hermes target")
        };
        hermes.url = Some(url);
        hermes.home.take_if(|home| !home_was_named && !home.path().exists());
        Ok(())
    }

    /// The target of this name, in any letter case.
    pub(crate) fn target(&self, name: &str) -> Result<&Arc<Target>> {
        if let Some(target) =
            self.targets.iter().find(|target| target.name.eq_ignore_ascii_case(name))
        {
            return Ok(target);
        }
        let names: Vec<_> = self.targets.iter().map(|target| target.name.as_str()).collect();
        match nearest(name, &names) {
            Some(near) => bail!("there is no such target; did you mean {near}?"),
            None => bail!("there is no such target; there is {}", self.names()),
        }
    }

    /// The one target, for a command that should not be applied to several at once.
    pub(crate) fn only_target(&self) -> Result<&Arc<Target>> {
        match &self.targets[..] {
            [target] => Ok(target),
            [target, host] if matches!(host.kind, Kind::Host(_)) => Ok(target),
            _ => {
                bail!("there are several targets ({}); choose one with --target NAME", self.names())
            }
        }
    }

    /// Whether no flag has left out a target.
    pub(crate) fn is_whole(&self) -> bool {
        self.listed.iter().all(|listed| self.targets.iter().any(|it| it.name == listed.name))
    }

    /// The files in which agents on this machine keep their keys. They need not exist.
    pub(crate) fn agent_env_files(&self) -> Vec<PathBuf> {
        let homes = self.targets.iter().chain(&self.listed).filter_map(|target| target.home());
        let of_plugins = ["discord", "telegram", "slack"]
            .map(|channel| own_home().join(".claude/channels").join(channel).join(".env"));
        let mut seen = std::collections::BTreeSet::new();
        let all = homes.map(|home| home.join(".env")).chain(of_plugins);
        all.filter(|path| seen.insert(path.clone())).collect()
    }

    pub(crate) fn names(&self) -> String {
        let mut names: Vec<_> =
            self.targets.iter().take(12).map(|target| target.name.as_str()).collect();
        names.extend(self.targets.get(12).map(|_| "…"));
        names.join(", ")
    }
}

fn read_host(fields: &mut Fields) -> Result<String> {
    let Some(host) = fields.optional::<String>("host")? else {
        let name = sysinfo::System::host_name().unwrap_or_else(|_| "localhost".into());
        return Ok(name.split('.').next().unwrap_or_default().into());
    };
    if !(1..=64).contains(&host.trim().chars().count()) || host.contains(char::is_control) {
        return Err(fields.error("`host` must be one line of 1 to 64 characters"));
    }
    Ok(host.trim().into())
}

fn gateway_at(home: Home, shared: &Layer) -> Target {
    Target::plain(Kind::Hermes(Hermes::at(Some(home)).into()), shared)
}

fn refuse_twins(targets: &[Arc<Target>]) -> Result<()> {
    let (mut names, mut keys) = (BTreeMap::from([(OWN_NAME.to_owned(), ())]), BTreeMap::new());
    for target in targets {
        if names.insert(target.name.to_ascii_lowercase(), ()).is_some() {
            bail!(
                "the target name {} is taken; give each [[target]] a `name` of its own",
                target.name
            );
        }
        if let Some(twin) = keys.insert(target.key(), &target.name) {
            bail!("the targets {twin} and {} have the same `home`", target.name);
        }
        if let Kind::Maestro(maestro) = &target.kind
            && let Some(twin) = keys.insert(format!("agent {}", maestro.agent), &target.name)
        {
            bail!("the targets {twin} and {} have the same `agent`", target.name);
        }
        if let Kind::Tmux(tmux) = &target.kind {
            let server = (target.commands.env.get("TMUX_TMPDIR"), &tmux.socket);
            if let Some(twin) = keys.insert(format!("{server:?} {}", tmux.session), &target.name) {
                bail!("the targets {twin} and {} have the same `session`", target.name);
            }
        }
    }
    Ok(())
}
