//! The settings of a `[[host_check]]`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use readiness_probes::Home;
use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use crate::settings::Size;
use crate::settings::{Fields, OneOrMore};
use crate::sys::account::own_home;
use crate::target::{DEFAULT_TIMEOUT, Endpoint};

const MAX_LOG_LINES: u32 = 10_000;

#[derive(Debug)]
pub(super) struct HostCheck {
    /// Unique among the checks.
    pub name: String,
    pub test: Test,
    /// How long a pass is good for.
    pub interval: Duration,
    /// The targets that are not restarted while it fails.
    pub blocks: Vec<String>,
}

#[derive(Debug)]
pub(super) enum Test {
    Processes { program: String, most: u32, repair: bool },
    Port { host: String, port: u16, timeout: Duration, restart: Option<String> },
    File(FileTest),
    Disk { path: PathBuf, least: Size },
    Mcp(Endpoint),
}

/// A test that reads a file, and so may have to be handed to another user's process.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum FileTest {
    ScheduledJobs { home: PathBuf, within: Duration },
    Log { path: PathBuf, patterns: Vec<String>, lines: u32, within: Duration },
    Yaml { path: PathBuf },
    EnvKeys { path: PathBuf, keys: Vec<String> },
    LockFile { path: PathBuf, older_than: Duration, repair: bool },
}

impl FileTest {
    pub(super) fn path(&self) -> PathBuf {
        match self {
            FileTest::ScheduledJobs { home, .. } => home.join("cron").join("jobs.json"),
            FileTest::Log { path, .. }
            | FileTest::Yaml { path }
            | FileTest::EnvKeys { path, .. }
            | FileTest::LockFile { path, .. } => path.clone(),
        }
    }
}

type ReadTest = fn(&mut Fields) -> Result<Test>;

const TESTS: &[(&str, ReadTest)] = &[
    ("processes", read_processes),
    ("port", read_port),
    ("hermes_cron", |fields| {
        let home = fields.optional("home")?.unwrap_or_else(Home::default_path);
        Ok(Test::File(FileTest::ScheduledJobs { home, within: read_within(fields)? }))
    }),
    ("log", read_log),
    ("yaml", |fields| Ok(Test::File(FileTest::Yaml { path: fields.required("path")? }))),
    ("env_keys", read_env_keys),
    ("lock_file", |fields| {
        Ok(Test::File(FileTest::LockFile {
            path: fields.required("path")?,
            older_than: fields.or("older_than", Duration::from_hours(1))?,
            repair: fields.or("repair", false)?,
        }))
    }),
    ("disk", |fields| {
        Ok(Test::Disk {
            path: fields.or("path", own_home())?,
            least: fields.or("min_free", Size(10e9))?,
        })
    }),
    ("mcp", |fields| Endpoint::read(fields).map(Test::Mcp)),
];

fn read_processes(fields: &mut Fields) -> Result<Test> {
    let program: String = fields.required("program")?;
    if program.is_empty() || program.contains(['/', '\\']) {
        return Err(fields.error("`program` must be a program's name, with no folder"));
    }
    let most = fields.or("max", 5)?;
    Ok(Test::Processes { program, most, repair: fields.or("repair", false)? })
}

fn read_port(fields: &mut Fields) -> Result<Test> {
    let port = u16::try_from(fields.required::<u32>("port")?).ok().filter(|port| *port > 0);
    Ok(Test::Port {
        port: port.ok_or_else(|| fields.error("`port` must be from 1 to 65535"))?,
        host: fields.or("host", "localhost".into())?,
        timeout: fields.positive_or("timeout", DEFAULT_TIMEOUT)?,
        restart: fields.optional("restart")?,
    })
}

fn read_within(fields: &mut Fields) -> Result<Duration> {
    fields.positive_or("within", Duration::from_hours(24))
}

fn read_log(fields: &mut Fields) -> Result<Test> {
    let (path, OneOrMore::<Regex>(patterns)) =
        (fields.required("path")?, fields.required("pattern")?);
    let lines = fields.or("lines", 50)?;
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
                FileTest::ScheduledJobs { home, .. } => format!("hermes_cron {}", home.display()),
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
    pub(super) fn read(fields: &mut Fields) -> Result<HostCheck> {
        let read_test = fields.choice("kind", TESTS)?.ok_or_else(|| {
            let kinds: Vec<_> = TESTS.iter().map(|(kind, _)| *kind).collect();
            fields.error(format!("`kind` is missing; it is one of {}", kinds.join(", ")))
        })?;
        let test = read_test(fields)?;
        Ok(HostCheck {
            name: fields.optional("name")?.unwrap_or_else(|| test.default_name()),
            interval: fields.or("interval", Duration::from_mins(15))?,
            blocks: fields.optional::<OneOrMore<_>>("blocks")?.unwrap_or_default().0,
            test,
        })
    }

    /// The target that its repair restarts.
    pub(super) fn restarts(&self) -> Option<&str> {
        match &self.test {
            Test::Port { restart, .. } => restart.as_deref(),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_has_defaults() {
        let mut fields = Fields::new("", "kind = 'disk'".parse().unwrap(), "/".as_ref());
        let check = HostCheck::read(&mut fields).unwrap();
        assert_eq!(check.interval, Duration::from_mins(15));
        assert!(matches!(check.test, Test::Disk { least: Size(10e9), .. }));
    }
}
