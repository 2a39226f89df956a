//! `openclaw.json`: whether OpenClaw would start with it, and what it names.
//!
//! OpenClaw also refuses any key or value that is not in its schema, which plugins extend. Only OpenClaw can
//! tell that, and it records its verdict on each edit in the shared database.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use readiness_api::{Check, Detail};
use serde_json::Value;

use super::document::{Reader, Stamps};
use super::{CONFIG, SHARED_DATABASE, rows, time_in};
use crate::cached::Freshness;
use crate::draft::Draft;
use crate::files::Stamp;
use crate::presence::Gateway;
use crate::probe::database::session::Session;
use crate::probe::{CheckProbe, Finding, Probe, Setup};
use crate::{Home, clock, home};

const ACCEPTED: &str = "SELECT config_path, last_known_good_json ->> 'hash',
    last_known_good_json ->> 'gatewayMode', updated_at_ms FROM config_health_entries
    ORDER BY updated_at_ms DESC LIMIT 1";
const LAST_EDIT: &str = "SELECT payload_json ->> 'nextHash', payload_json ->> 'valid', created_at
    FROM diagnostic_events WHERE scope = 'config-audit' ORDER BY sequence DESC LIMIT 1";
/// A running gateway takes a config that has lost `gateway.mode`, and notes the loss. No new one would start with
/// it, so the note holds until one has, which was then run with `--allow-unconfigured`.
const MODE_LOST: &str = "SELECT 1 FROM (SELECT payload_json, created_at FROM diagnostic_events
        WHERE scope = 'config-audit' ORDER BY sequence DESC LIMIT 200)
    WHERE instr(payload_json, 'gateway-mode-missing-vs-last-good') AND NOT EXISTS (
        SELECT 1 FROM gateway_boot_lifecycle WHERE outcome IS NOT 'startup_failed'
        GROUP BY pid HAVING min(started_at_ms) > created_at) LIMIT 1";
/// The keys of `channels` that are no channel.
const NOT_CHANNELS: [&str; 2] = ["defaults", "modelByChannel"];

/// A home's config, and what OpenClaw has made of it.
pub struct Config {
    value: Result<Option<Value>, Finding>,
    digests: Vec<String>,
    pub(super) stamps: Stamps,
    records: Records,
}

/// What OpenClaw has recorded of its config.
#[derive(Default)]
struct Records {
    path: Option<PathBuf>,
    /// The digest of the last that it took, and when it did.
    accepted: Option<(String, Timestamp)>,
    /// Whether it has been run with `gateway.mode` set to `local`. If not, it is run with `--allow-unconfigured`.
    needs_local_mode: bool,
    /// The same for the last edit, if it refused that.
    refused: Option<(String, Timestamp)>,
}

impl Config {
    /// Reads the file, and those that it includes.
    pub fn read(home: &Home) -> Self {
        let records = Session::look(&home.join(SHARED_DATABASE), Records::read).unwrap_or_default();
        // OPENCLAW_CONFIG_PATH can put it elsewhere.
        let usual = home.join(CONFIG);
        let path = records.path.clone().filter(|other| !usual.exists() && other.is_file());
        let mut reader = Reader::default();
        let value = reader.read(&path.unwrap_or(usual));
        Self { value, digests: reader.digests, stamps: reader.stamps, records }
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
        self.records.path.as_deref().is_some_and(|recorded| self.files().next() == Some(recorded))
    }

    /// The text at a JSON pointer, such as `/logging/file`.
    pub fn text(&self, pointer: &str) -> Option<&str> {
        self.get(pointer)?.as_str()
    }

    /// The port that it sets.
    pub fn port(&self) -> Option<u16> {
        self.get("/gateway/port")?.as_u64()?.try_into().ok()
    }

    /// The channels that are not turned off. `None` unless OpenClaw would load it.
    pub(super) fn channels(&self) -> Option<Vec<String>> {
        let all = self.get("/channels").and_then(Value::as_object).into_iter().flatten();
        let enabled = all.filter(|(name, channel)| {
            !NOT_CHANNELS.contains(&name.as_str())
                && channel.is_object()
                && channel["enabled"] != false
        });
        let is_readable = matches!(self.value, Ok(Some(Value::Object(_))));
        is_readable.then(|| enabled.map(|(name, _)| name.clone()).collect())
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

    fn finding(&self) -> Finding {
        let Records { accepted, refused, needs_local_mode, .. } = &self.records;
        let invalid = |why| Finding::degraded(Detail::ConfigInvalid, why);
        // The same text may pass later, as when a missing plugin has been installed.
        let is_refused = refused.as_ref().is_some_and(|refusal| {
            let is_overruled =
                accepted.as_ref().is_some_and(|it| it.0 == refusal.0 && it.1 > refusal.1);
            self.is_subject_of(refusal) && !is_overruled
        });
        let mode = self.text("/gateway/mode");
        let is_local = mode.is_some_and(|mode| mode == "local" || mode.contains("${"));
        match &self.value {
            Err(finding) => finding.clone(),
            Ok(None) if *needs_local_mode => invalid("openclaw.json is missing"),
            Ok(None) => Check::noted(Detail::UsingDefaults).into(),
            Ok(Some(value)) if !value.is_object() => {
                Check::degraded(Detail::ConfigNotMapping).into()
            }
            _ if is_refused => invalid("OpenClaw has refused it: run `openclaw config validate`"),
            _ if *needs_local_mode && !is_local => invalid("gateway.mode is no longer local"),
            _ => Check::ok().into(),
        }
    }

    fn has_model(&self) -> bool {
        let agents = self.get("/agents").unwrap_or(&Value::Null);
        let entries = agents["entries"].as_object().into_iter().flat_map(|it| it.values());
        let listed = agents["list"].as_array().into_iter().flatten();
        [&agents["defaults"]].into_iter().chain(entries).chain(listed).any(|agent| {
            let name = agent["model"].as_str().or(agent["model"]["primary"].as_str());
            name.is_some_and(|name| !name.trim().is_empty())
        })
    }
}

impl Records {
    fn read(session: &Session) -> Self {
        let accepted = rows(session, ACCEPTED, [], |row| {
            let text = |column| row.get::<_, String>(column).ok();
            Some(Self {
                path: text(0).map(Into::into),
                accepted: text(1).zip(time_in(row, 3)),
                needs_local_mode: text(2).as_deref() == Some("local"),
                refused: None,
            })
        });
        let refused = rows(session, LAST_EDIT, [], |row| {
            row.get(0).ok().zip(time_in(row, 2)).filter(|_| row.get(1).ok() == Some(false))
        });
        let refused = refused.and_then(|mut it| it.pop());
        let mut records =
            Self { refused, ..accepted.and_then(|mut it| it.pop()).unwrap_or_default() };
        records.needs_local_mode |=
            rows(session, MODE_LOST, [], |_| Some(())).is_some_and(|it| !it.is_empty());
        records
    }
}

#[derive(Default)]
pub(super) struct ConfigProbe {
    stamps: Stamps,
    freshness: Freshness<Vec<Option<Stamp>>>,
    is_accepted: bool,
    latest: Option<ConfigReading>,
}

#[derive(Clone)]
pub(super) struct ConfigReading {
    config: Finding,
    model: Check,
    records_runs: bool,
    runs_jobs: bool,
}

impl Probe for ConfigProbe {
    const NAME: &'static str = "config";
    type Reading = ConfigReading;

    fn new(_: &Setup) -> Self {
        Self::default()
    }

    fn read(&mut self, setup: &Setup, _: &Gateway) -> ConfigReading {
        // Until OpenClaw has taken the config, any write to its database may be the verdict.
        let log = (!self.is_accepted).then(|| setup.home.join(format!("{SHARED_DATABASE}-wal")));
        let mut stamps = self.stamps.now();
        stamps.push(log.and_then(|log| Stamp::at(&log)));
        let is_due = self.freshness.is_due(stamps);
        self.latest.take_if(|it| is_due || it.config.check.detail == Some(Detail::Unreadable));
        let reading = self.latest.get_or_insert_with(|| {
            let config = Config::read(&setup.home);
            let reading = ConfigReading::of(&config);
            (self.is_accepted, self.stamps) = (config.is_accepted(), config.stamps);
            reading
        });
        reading.clone()
    }
}

impl ConfigReading {
    fn of(config: &Config) -> Self {
        let finding = config.finding();
        let model = match finding.check.detail {
            _ if config.has_model() => Check::ok(),
            _ if finding.check.is_ok() => Check::degraded(Detail::NoModel),
            Some(detail) if detail.is_config_invalid() => Check::degraded(Detail::ModelUnknown),
            _ => Check::noted(Detail::ModelUnknown),
        };
        let is_on = |pointer| config.get(pointer) != Some(&Value::Bool(false));
        let (records_runs, runs_jobs) = (is_on("/logging/audit/enabled"), is_on("/cron/enabled"));
        Self { config: finding, model, records_runs, runs_jobs }
    }
}

impl CheckProbe for ConfigProbe {
    fn report(reading: ConfigReading, draft: &mut Draft<'_>) {
        (draft.checks.config, draft.checks.model) = (reading.config.check, reading.model);
        draft.note_cause(Self::NAME, reading.config.cause);
        let unreported = Check::noted(Detail::NotReported);
        if !reading.records_runs {
            draft.checks.turns = Some(unreported.into());
        }
        if !reading.runs_jobs {
            draft.checks.jobs = Some(unreported.into());
        }
    }

    fn report_fault(fault: Detail, draft: &mut Draft<'_>) {
        draft.checks.config = Check::degraded(fault);
        draft.checks.model = Check::noted(Detail::ModelUnknown);
    }
}
