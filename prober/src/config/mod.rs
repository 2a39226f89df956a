//! Puts the config file together from its tables, and applies the flags that choose among its targets.

mod file;
mod groups;
mod secrets;
mod target;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use readiness_probes::Home;
use reqwest::Url;

pub(crate) use self::file::ConfigFile;
use crate::group::Group;
use crate::kinds::{KINDS, Reader};
use crate::notify::Channel;
use crate::notify::services::TEAM_CHANNEL;
use crate::settings::{Fields, OWN_NAME, Secret, ThresholdOverrides, nearest};
use crate::store::Store;
use crate::target::{Target, TargetKind};
use crate::team::Team;

#[derive(Clone)]
pub(crate) struct Config {
    /// Never empty: with none in the file, it is the default home's gateway. A target that is only a
    /// list of checks comes last.
    pub targets: Vec<Arc<Target>>,
    /// The targets before any flag chose among them.
    pub listed: Vec<Arc<Target>>,
    /// Each is among the targets, after its members.
    groups: Vec<Arc<Group>>,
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
    shared_thresholds: ThresholdOverrides,
}

impl Config {
    fn read(table: toml::Table, base: &Path, state_dir: &Path) -> Result<Config> {
        let mut fields = Fields::new("", table, base);
        if fields.or("version", 1_u32)? != 1 {
            bail!("`version` must be 1: this file may be for a newer prober");
        }
        let shared = ThresholdOverrides::read(fields.table("thresholds")?)?;
        let (mut targets, mut channels) = (fields.tables("target")?, fields.tables("channel")?);
        let team = Arc::new(Team::read(
            fields.table("team")?,
            targets.iter_mut().filter(|table| target::is_team_agent(table)).collect(),
            channels.iter_mut().filter(|table| table.is_set_to("kind", TEAM_CHANNEL)).collect(),
            state_dir,
        )?);
        let incident_dir = fields.optional("incident_dir")?;
        let mut groups = Vec::new();
        let targets = targets.into_iter().map(|it| target::read(it, &shared, &team, &mut groups));
        let mut targets = targets.collect::<Result<Vec<_>>>()?;
        let channels = Channel::read_all(channels, &Store::new(state_dir.into()))?;
        let host = read_host(&mut fields)?;
        let mut ping_table = fields.table("ping")?;
        let ping = ping_table.optional("url")?;
        ping_table.finish()?;
        let mut other_tables = Vec::new();
        for kind in KINDS {
            if let Reader::Tables(name, read) = kind.reader {
                let tables = Some(fields.tables(name)?).filter(|tables| !tables.is_empty());
                other_tables.extend(tables.map(|tables| (kind.name, read, tables)));
            }
        }
        fields.finish()?;

        let default = targets.is_empty().then(Home::by_default);
        if let Some(home) = default.filter(|home| other_tables.is_empty() || home.path().exists()) {
            targets.push(target::at_home(home, &shared)?);
        }
        targets.iter_mut().for_each(|target| target.in_team = team.includes(&target.escalation));
        for (kind_name, read, tables) in other_tables {
            let kind = read(tables, &mut targets)?;
            targets.push(target::plain(kind_name, kind, &shared));
        }
        target::refuse_duplicates(&targets)?;
        groups::refuse_names_of_members(&groups, &targets)?;
        let targets: Vec<_> = targets.into_iter().map(Arc::new).collect();
        let listed = targets.clone();
        let mut config = Config {
            targets,
            groups: groups.clone(),
            team,
            incident_dir,
            listed,
            channels,
            host,
            ping,
            broken: None,
            shared_thresholds: shared,
        };
        for group in &groups {
            config.set_members(group, &Store::new(state_dir.into()), None);
        }
        Ok(config)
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
            self.targets.push(target::at_home(home.recognised(), &self.shared_thresholds)?.into());
        }
        Ok(())
    }

    /// Applies `--url`.
    pub(crate) fn set_url(&mut self, url: Url, home_was_named: bool) -> Result<()> {
        self.targets.retain(|target| target.kind.is_service());
        let [target] = &mut self.targets[..] else {
            bail!("--url is for one target; choose it with --target NAME")
        };
        let kind = target.kind.with_url(url, home_was_named).context("--url is for a gateway")?;
        Arc::make_mut(target).kind = kind;
        Ok(())
    }

    /// The target that stands for the prober itself.
    pub(crate) fn own_target(&self, kind: Arc<dyn TargetKind>) -> Target {
        let own = target::plain(OWN_NAME, kind, &self.shared_thresholds);
        Target { in_team: self.team.includes(&own.escalation), ..own }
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
            [target, rest @ ..] if rest.iter().all(|it| !it.kind.is_service()) => Ok(target),
            _ => {
                bail!("there are several targets ({}); choose one with --target NAME", self.names())
            }
        }
    }

    /// The target that `--home` or `--url` has made, if it is not one that the file lists.
    pub(crate) fn unlisted_target(&self) -> Option<&Target> {
        let [target] = &self.targets[..] else { return None };
        let key = target.key();
        self.listed.iter().all(|listed| listed.key() != key).then_some(target)
    }

    /// Whether no flag has left out a target.
    pub(crate) fn is_whole(&self) -> bool {
        let chosen: HashSet<_> = self.targets.iter().map(|it| &it.name).collect();
        self.listed.iter().all(|listed| chosen.contains(&listed.name))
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
