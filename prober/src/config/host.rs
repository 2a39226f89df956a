//! `[[host_check]]`, and the target that stands for the host.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use readiness_probes::Home;
use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use toml::Value;

use super::fields::{Fields, OneOrMore, Setting};
use super::hermes::Supervision;
use super::http::{Endpoint, read_timeout};
use super::target::{Kind, Target};

pub(crate) const HOST_NAME: &str = "host";
const MAX_LOG_LINES: u32 = 10_000;

#[derive(Clone, Debug)]
pub(crate) struct Host {
    pub checks: Vec<Arc<HostCheck>>,
    /// Every target of the config, even where a command has chosen the host alone.
    pub watched: Vec<Arc<Target>>,
}

#[derive(Debug)]
pub(crate) struct HostCheck {
    /// Unique among the checks.
    pub name: String,
    pub test: Test,
    /// How long a pass is good for.
    pub interval: Duration,
    /// The targets that are not restarted while it fails.
    pub blocks: Vec<String>,
}

#[derive(Debug)]
pub(crate) enum Test {
    Processes { program: String, most: u32, repair: bool },
    Port { host: String, port: u16, timeout: Duration, restart: Option<String> },
    File(FileTest),
    Disk { path: PathBuf, least: Size },
    Mcp(Endpoint),
}

/// A test that reads a file, and so may have to be handed to another user's process.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum FileTest {
    HermesCron { home: PathBuf, within: Duration },
    Log { path: PathBuf, patterns: Vec<String>, lines: u32, within: Duration },
    Yaml { path: PathBuf },
    EnvKeys { path: PathBuf, keys: Vec<String> },
    LockFile { path: PathBuf, older_than: Duration, repair: bool },
}

impl FileTest {
    pub(crate) fn path(&self) -> PathBuf {
        match self {
            FileTest::HermesCron { home, .. } => home.join("cron/jobs.json"),
            FileTest::Log { path, .. }
            | FileTest::Yaml { path }
            | FileTest::EnvKeys { path, .. }
            | FileTest::LockFile { path, .. } => path.clone(),
        }
    }
}

/// A number of bytes.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) struct Size(pub f64);

type ReadTest = fn(&mut Fields) -> Result<Test>;

const TESTS: &[(&str, ReadTest)] = &[
    ("processes", read_processes),
    ("port", read_port),
    ("hermes_cron", |fields| {
        let home = fields.optional("home")?.unwrap_or_else(Home::default_path);
        Ok(Test::File(FileTest::HermesCron { home, within: read_within(fields)? }))
    }),
    ("log", read_log),
    ("yaml", |fields| Ok(Test::File(FileTest::Yaml { path: fields.required("path")? }))),
    ("env_keys", read_env_keys),
    ("lock_file", |fields| {
        Ok(Test::File(FileTest::LockFile {
            path: fields.required("path")?,
            older_than: fields.optional("older_than")?.unwrap_or(Duration::from_hours(1)),
            repair: fields.optional("repair")?.unwrap_or(false),
        }))
    }),
    ("disk", |fields| {
        Ok(Test::Disk {
            path: fields.optional("path")?.unwrap_or_else(crate::system::account::own_home),
            least: fields.optional("min_free")?.unwrap_or(Size(10e9)),
        })
    }),
    ("mcp", |fields| Endpoint::read(fields).map(Test::Mcp)),
];

fn read_processes(fields: &mut Fields) -> Result<Test> {
    let program: String = fields.required("program")?;
    if program.is_empty() || program.contains(['/', '\\']) {
        return Err(fields.error("`program` must be a program's name, with no folder"));
    }
    let most = fields.optional("max")?.unwrap_or(5);
    Ok(Test::Processes { program, most, repair: fields.optional("repair")?.unwrap_or(false) })
}

fn read_port(fields: &mut Fields) -> Result<Test> {
    let port = u16::try_from(fields.required::<u32>("port")?).ok().filter(|port| *port > 0);
    Ok(Test::Port {
        port: port.ok_or_else(|| fields.error("`port` must be from 1 to 65535"))?,
        host: fields.optional("host")?.unwrap_or("localhost".into()),
        timeout: read_timeout(fields)?,
        restart: fields.optional("restart")?,
    })
}

fn read_within(fields: &mut Fields) -> Result<Duration> {
    match fields.optional("within")?.unwrap_or(Duration::from_hours(24)) {
        Duration::ZERO => Err(fields.error("`within` must be more than 0")),
        within => Ok(within),
    }
}

fn read_log(fields: &mut Fields) -> Result<Test> {
    let (path, OneOrMore::<Regex>(patterns)) =
        (fields.required("path")?, fields.required("pattern")?);
    let lines = fields.optional("lines")?.unwrap_or(50);
    if patterns.is_empty() {
        return Err(fields.error("`pattern` must not be an empty list"));
    }
    if !(1..=MAX_LOG_LINES).contains(&lines) {
        return Err(fields.error(format!("`lines` must be from 1 to {MAX_LOG_LINES}")));
    }
    let patterns = patterns.iter().map(Regex::to_string).collect();
    Ok(Test::File(FileTest::Log { path, patterns, lines, within: read_within(fields)? }))
}

fn read_env_keys(fields: &mut Fields) -> Result<Test> {
    let (path, OneOrMore::<String>(keys)) = (fields.required("path")?, fields.required("keys")?);
    // Pages quote these names, so a `NAME=value` must stop here.
    let is_name = |key: &String| {
        (1..=100).contains(&key.len()) && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    if keys.is_empty() || !keys.iter().all(is_name) {
        return Err(fields.error("`keys` must be names of variables, with no values"));
    }
    Ok(Test::File(FileTest::EnvKeys { path, keys }))
}

impl Test {
    fn default_name(&self) -> String {
        match self {
            Test::Processes { program, .. } => format!("processes {program}"),
            Test::Port { host, port, .. } => format!("port {host}:{port}"),
            Test::File(test) => match test {
                FileTest::HermesCron { home, .. } => format!("hermes_cron {}", home.display()),
                FileTest::Log { path, .. } => format!("log {}", path.display()),
                FileTest::Yaml { path } => format!("yaml {}", path.display()),
                FileTest::EnvKeys { path, .. } => format!("env_keys {}", path.display()),
                FileTest::LockFile { path, .. } => format!("lock_file {}", path.display()),
            },
            Test::Disk { path, .. } => format!("disk {}", path.display()),
            // The rest of an address may hold a secret.
            Test::Mcp(endpoint) => format!("mcp {}", endpoint.url.origin().ascii_serialization()),
        }
    }
}

impl HostCheck {
    /// Reads the checks, and gives each target those that block or restart it.
    pub(super) fn read_all(
        tables: Vec<Fields>,
        targets: &mut [Target],
    ) -> Result<Vec<Arc<HostCheck>>> {
        let mut checks: Vec<Arc<HostCheck>> = Vec::new();
        for mut fields in tables {
            let check = Arc::new(HostCheck::read(&mut fields)?);
            if checks.iter().any(|other| other.name == check.name) {
                return Err(fields.error("an earlier check has the same name; give it a `name`"));
            }
            let blocked = check.blocks.iter().map(|name| ("blocks", name.as_str()));
            for (setting, name) in blocked.chain(check.restarts().map(|name| ("restart", name))) {
                let target = targets
                    .iter_mut()
                    .find(|target| target.name.eq_ignore_ascii_case(name))
                    .ok_or_else(|| fields.error(format!("`{setting}` names no [[target]]")))?;
                if target.host_checks.iter().any(|known| known.name == check.name) {
                    return Err(fields.error(format!("it names {} twice", target.name)));
                }
                if setting == "restart" && only_pages(target) {
                    return Err(fields.error(format!(
                        "`restart` names {}, which has no `restart_command` or `start_command`",
                        target.name
                    )));
                }
                target.host_checks.push(check.clone());
            }
            fields.finish()?;
            checks.push(check);
        }
        Ok(checks)
    }

    fn read(fields: &mut Fields) -> Result<HostCheck> {
        let read_test = fields.choice("kind", TESTS)?.ok_or_else(|| {
            let kinds: Vec<_> = TESTS.iter().map(|(kind, _)| *kind).collect();
            fields.error(format!("`kind` is missing; it is one of {}", kinds.join(", ")))
        })?;
        let test = read_test(fields)?;
        Ok(HostCheck {
            name: fields.optional("name")?.unwrap_or_else(|| test.default_name()),
            interval: fields.optional("interval")?.unwrap_or(Duration::from_mins(15)),
            blocks: fields.optional::<OneOrMore<_>>("blocks")?.unwrap_or_default().0,
            test,
        })
    }

    /// The target that its repair restarts.
    pub(crate) fn restarts(&self) -> Option<&str> {
        match &self.test {
            Test::Port { restart, .. } => restart.as_deref(),
            _ => None,
        }
    }
}

/// Whether it has no command, and is not of a kind for which the prober finds one.
fn only_pages(target: &Target) -> bool {
    let has_own_way = match &target.kind {
        Kind::Hermes(it) => it.home.is_some() || matches!(it.supervision, Supervision::By(_)),
        kind => matches!(kind, Kind::Maestro(_)),
    };
    !has_own_way && target.commands.restart.is_none() && target.commands.start.is_none()
}

const UNITS: [(&str, f64); 5] = [("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("KB", 1e3), ("B", 1.0)];

/// A bare number is refused: 10 could be bytes or gigabytes.
impl Setting for Size {
    fn read(value: Value, base: &Path) -> Result<Self> {
        let text = String::read(value, base).unwrap_or_default().trim().to_ascii_uppercase();
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(0));
        let scale = UNITS.iter().zip((0..5).rev()).find_map(|((name, scale), power)| {
            match unit.strip_prefix(&name[..1])? {
                "" | "B" => Some(*scale),
                "IB" => Some(1024f64.powi(power)),
                _ => None,
            }
        });
        let number = number.trim().parse::<f64>().ok().filter(|number| *number > 0.0);
        let bytes = number.zip(scale).map(|(number, scale)| Size(number * scale));
        bytes.ok_or_else(|| anyhow!("must be a size with its unit, such as \"10GB\" or \"500MiB\""))
    }
}

impl std::fmt::Display for Size {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (unit, scale) =
            UNITS.into_iter().find(|(_, scale)| self.0 >= *scale).unwrap_or(UNITS[4]);
        write!(f, "{} {unit}", (self.0 / scale * 10.0).floor() / 10.0)
    }
}
