//! The config: whether OpenClaw would start with it, and what it names.
//!
//! OpenClaw also refuses any key or value that is not in its schema, which plugins extend. Only OpenClaw can
//! tell that, and it records its verdict on each edit in the shared database.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use readiness_api::{Check, Detail};
use serde_json::Value;

use super::config_records::Records;
use super::document::{Reader, Stamps};
use super::{CONFIG, SHARED_DATABASE};
use crate::cached::Freshness;
use crate::files::Stamp;
use crate::presence::Gateway;
use crate::probe::Finding;
use crate::{Home, clock, home};

/// How long OpenClaw lets a run last unless `agents.defaults.timeoutSeconds` is set.
const DEFAULT_RUN_BUDGET: Duration = Duration::from_hours(48);
/// The keys of `channels` that are no channel.
const NOT_CHANNELS: [&str; 2] = ["defaults", "modelByChannel"];

/// A home's config, and what OpenClaw has made of it.
pub struct Config {
    value: Result<Option<Value>, Finding>,
    digests: Vec<String>,
    stamps: Stamps,
    /// The line at which it does not parse.
    bad_line: Option<String>,
    records: Records,
}

impl Config {
    /// Reads the file, and those that it includes.
    pub fn read(home: &Home) -> Self {
        let (records, mut reader) = (Records::read(home), Reader::default());
        let value = reader.read(&records.path);
        let Reader { digests, stamps, bad_line } = reader;
        Self { value, digests, stamps, bad_line, records }
    }

    /// The variables without which OpenClaw would not find these files.
    pub fn variables(&self, home: &Home) -> Vec<(String, OsString)> {
        let path = &self.records.path;
        let named = (*path != home.join(CONFIG)).then(|| path.clone().into_os_string());
        // OpenClaw confines includes to the config's folder, so only those that it has admitted are let in again.
        let real_folder = |file: &Path| Some(file.canonicalize().ok()?.parent()?.to_owned());
        let own = path.parent().and_then(|folder| folder.canonicalize().ok()).unwrap_or_default();
        let outside =
            self.files().skip(1).filter_map(real_folder).filter(|it| !it.starts_with(&own));
        let outside: BTreeSet<_> = outside.collect();
        let roots =
            (!outside.is_empty() && self.is_accepted()).then(|| std::env::join_paths(outside).ok());
        let all = [("OPENCLAW_CONFIG_PATH", named), ("OPENCLAW_INCLUDE_ROOTS", roots.flatten())];
        all.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
    }

    /// Whether OpenClaw has recorded that it took this very config.
    pub fn is_accepted(&self) -> bool {
        self.records.accepted.as_ref().is_some_and(|record| self.is_subject_of(record))
            && self.finding().check.is_ok()
    }

    /// Changes with the content of any of its files. `None` if there is no config.
    pub fn digest(&self) -> Option<String> {
        self.digests.first().map(|_| home::opaque(self.digests.concat().as_bytes()))
    }

    /// When any of its files was last written.
    pub fn written(&self) -> Option<Timestamp> {
        self.times().max()
    }

    /// The file, and those that it includes.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.stamps.0.iter().map(PathBuf::as_path)
    }

    /// Whether OpenClaw has recorded it under the path that it has here. In a container it has another.
    pub fn is_known_by_its_path(&self) -> bool {
        self.records.recorded_path.as_ref().is_some_and(|it| self.records.path == Path::new(it))
    }

    /// The text at a JSON pointer, such as `/logging/file`.
    pub fn text(&self, pointer: &str) -> Option<&str> {
        self.get(pointer)?.as_str()
    }

    /// All of it, with what it includes. `None` unless OpenClaw would load it.
    pub fn value(&self) -> Option<&Value> {
        self.get("").filter(|_| self.finding().check.is_ok())
    }

    /// The port that it sets.
    pub fn port(&self) -> Option<u16> {
        self.get("/gateway/port")?.as_u64()?.try_into().ok()
    }

    /// The channels that are not turned off. `None` unless OpenClaw would load it.
    pub fn channels(&self) -> Option<Vec<String>> {
        let all = self.get("/channels").and_then(Value::as_object).into_iter().flatten();
        let enabled = all.filter(|(name, channel)| {
            !NOT_CHANNELS.contains(&name.as_str())
                && channel.is_object()
                && channel["enabled"] != false
        });
        let is_readable = matches!(self.value, Ok(Some(Value::Object(_))));
        is_readable.then(|| enabled.map(|(name, _)| name.clone()).collect())
    }

    /// The MCP servers that are not turned off.
    pub(super) fn mcp_servers(&self) -> Vec<&str> {
        let all = self.get("/mcp/servers").and_then(Value::as_object).into_iter().flatten();
        all.filter(|(_, server)| server["enabled"] != false).map(|(name, _)| &**name).collect()
    }

    /// The model that an agent tries first.
    pub(super) fn first_model(&self, agent: &str) -> Option<&str> {
        [format!("entries/{agent}"), "defaults".into()].iter().find_map(|place| {
            let model = self.get(&format!("/agents/{place}/model"))?;
            model.as_str().or(model["primary"].as_str())
        })
    }

    pub(super) fn has(&self, pointer: &str) -> bool {
        self.get(pointer).is_some()
    }

    pub(super) fn is_off(&self, pointer: &str) -> bool {
        self.get(pointer) == Some(&Value::Bool(false))
    }

    /// How long OpenClaw lets a run last. There is no limit unless the config is known to have one.
    pub(super) fn run_budget(&self) -> Duration {
        let seconds = self.get("/agents/defaults/timeoutSeconds").map(Value::as_u64);
        match seconds {
            _ if !self.finding().check.is_ok() => Duration::MAX,
            None => DEFAULT_RUN_BUDGET,
            Some(Some(seconds @ 1..)) => Duration::from_secs(seconds),
            Some(_) => Duration::MAX,
        }
    }

    /// Whether it is certain that there is no such agent. A config that lists none has the agent `main`.
    pub(super) fn lacks_agent(&self, name: &str) -> bool {
        let agents = self.get("/agents").unwrap_or(&Value::Null);
        let entries = agents["entries"].as_object().into_iter().flat_map(|it| it.keys());
        let listed =
            agents["list"].as_array().into_iter().flatten().filter_map(|it| it["id"].as_str());
        let names: Vec<_> = entries.map(String::as_str).chain(listed).collect();
        // OpenClaw respells any other name.
        let is_plain =
            |name: &&str| name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
        let has_only_known_keys = || {
            agents.as_object().is_none_or(|it| {
                it.keys().all(|key| ["defaults", "entries", "list"].contains(&key.as_str()))
            })
        };
        let is_absent = match names.is_empty() {
            true => name != "main" && has_only_known_keys(),
            false => names.iter().all(|it| is_plain(it) && !it.eq_ignore_ascii_case(name)),
        };
        is_absent && self.finding().check.is_ok()
    }

    fn get(&self, pointer: &str) -> Option<&Value> {
        self.value.as_ref().ok()?.as_ref()?.pointer(pointer)
    }

    fn times(&self) -> impl Iterator<Item = Timestamp> {
        self.stamps
            .0
            .iter()
            .map(|it| it.metadata().map_or(Timestamp::MIN, |it| clock::modified(&it)))
    }

    /// A record has the digest of the first file alone, so the others must be older than the record.
    fn is_subject_of(&self, (digest, at): &(String, Timestamp)) -> bool {
        self.digests.first() == Some(digest) && self.times().skip(1).all(|written| written <= *at)
    }

    fn is_refused(&self) -> bool {
        let Records { accepted, refused, .. } = &self.records;
        // The same text may pass later, as when a missing plugin has been installed.
        refused.as_ref().is_some_and(|refusal| {
            let is_overruled =
                accepted.as_ref().is_some_and(|it| it.0 == refusal.0 && it.1 > refusal.1);
            self.is_subject_of(refusal) && !is_overruled
        })
    }

    /// What is wrong with it, in its own words or OpenClaw's.
    pub(super) fn quote(&self) -> Option<String> {
        match self.value {
            Ok(_) => self.records.objections.clone().filter(|_| self.is_refused()),
            Err(_) => self.bad_line.clone(),
        }
    }

    pub(super) fn finding(&self) -> Finding {
        let Records { path, recorded_path, needs_local_mode, fault, .. } = &self.records;
        let invalid = |why: &str| Finding::degraded(Detail::ConfigInvalid, why);
        let is_out_of_sight =
            || recorded_path.is_some() && !path.parent().is_some_and(Path::exists);
        let mode = self.text("/gateway/mode");
        let is_local = mode.is_some_and(|mode| mode == "local" || mode.contains("${"));
        match &self.value {
            Err(finding) => finding.clone(),
            Ok(None) if is_out_of_sight() => Finding::degraded(
                Detail::Unreadable,
                format_args!("the folder of {} is not here", path.display()),
            ),
            Ok(None) if *needs_local_mode => invalid(&format!("{} is missing", path.display())),
            Ok(None) => fault.clone().unwrap_or(Check::noted(Detail::UsingDefaults).into()),
            Ok(Some(value)) if !value.is_object() => {
                Check::degraded(Detail::ConfigNotMapping).into()
            }
            _ if self.is_refused() => invalid("OpenClaw has refused it"),
            _ if *needs_local_mode && !is_local => invalid("gateway.mode is no longer local"),
            _ => fault.clone().unwrap_or(Check::ok().into()),
        }
    }

    /// The text that each agent has for a setting, and its default.
    pub fn of_agents(&self, setting: &'static str) -> impl Iterator<Item = &str> {
        self.agents().filter_map(move |agent| agent[setting].as_str())
    }

    fn agents(&self) -> impl Iterator<Item = &Value> {
        let agents = self.get("/agents").unwrap_or(&Value::Null);
        let entries = agents["entries"].as_object().into_iter().flat_map(|it| it.values());
        let listed = agents["list"].as_array().into_iter().flatten();
        [&agents["defaults"]].into_iter().chain(entries).chain(listed)
    }

    pub(super) fn has_model(&self) -> bool {
        self.agents().any(|agent| {
            let name = agent["model"].as_str().or(agent["model"]["primary"].as_str());
            name.is_some_and(|name| !name.trim().is_empty())
        })
    }
}

/// A config that is read again only when it, OpenClaw's verdict on it or the gateway may have changed.
#[derive(Default)]
pub(super) struct ConfigWatch {
    freshness: Freshness<(Vec<Option<Stamp>>, Option<String>)>,
    /// With whether OpenClaw has taken it.
    latest: Option<(Config, bool)>,
}

impl ConfigWatch {
    pub(super) fn get(&mut self, home: &Home, gateway: &Gateway) -> &Config {
        let mut stamps = self.latest.as_ref().map(|(it, _)| it.stamps.now()).unwrap_or_default();
        // Until OpenClaw has taken the config, any write to its database may be the verdict.
        if !matches!(self.latest, Some((_, true))) {
            stamps.push(Stamp::at(&home.join(format!("{SHARED_DATABASE}-wal"))));
        }
        let is_due = self.freshness.is_due((stamps, gateway.presence.instance.clone()));
        let may_pass = |it: &Config| {
            matches!(it.finding().check.detail, Some(Detail::Unreadable | Detail::ProbeStuck))
        };
        self.latest.take_if(|(config, _)| is_due || may_pass(config));
        let (config, _) = self.latest.get_or_insert_with(|| {
            let config = Config::read(home);
            let is_accepted = config.is_accepted();
            (config, is_accepted)
        });
        config
    }
}
