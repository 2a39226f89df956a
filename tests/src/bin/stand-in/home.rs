//! The files in the home.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;
use std::{env, process, thread};

use jiff::Timestamp;
use readiness_tests::{Fault, Process, script};
use serde::Serialize;
use serde_json::Value;

pub(crate) const STATE: &str = "gateway_state.json";
pub(crate) const LOCK: &str = "gateway.lock";
pub(crate) const PID: &str = "gateway.pid";
pub(crate) const PLANNED_STOP: &str = ".gateway-planned-stop.json";
pub(crate) const TAKEOVER: &str = ".gateway-takeover.json";

#[derive(Clone)]
pub(crate) struct Home(pub(crate) PathBuf);

impl Home {
    /// `-p` wins; then a `HERMES_HOME` that is itself a profile; then the root's `active_profile`.
    pub(crate) fn resolve(profile: Option<&str>) -> io::Result<Self> {
        let default = || env::home_dir().map(|user| user.join(".hermes"));
        let given =
            env::var_os("HERMES_HOME").map(PathBuf::from).or_else(default).unwrap_or_default();
        let root = given
            .parent()
            .filter(|parent| parent.ends_with("profiles"))
            .and_then(|parent| parent.parent());
        let active = Self(given.clone()).read("active_profile");
        let path = match (profile, root, active.trim()) {
            (None, Some(_), _) | (None, None, "" | "default") => given.clone(),
            (Some("default"), ..) => root.unwrap_or(&given).to_owned(),
            (Some(name), ..) | (None, None, name) => {
                root.unwrap_or(&given).join("profiles").join(name)
            }
        };
        if !path.is_dir() {
            return Err(io::Error::other(format!("there is no home at {}", path.display())));
        }
        Ok(Self(path))
    }

    /// Ends this process, whatever it is doing, once its test is over.
    pub(crate) fn exit_with_the_test(&self) {
        let (path, owner) = (self.0.clone(), File::open(self.0.join(script::OWNER_LOCK)).ok());
        thread::spawn(move || {
            while path.try_exists().unwrap_or(true)
                && owner.as_ref().is_none_or(|lock| lock.try_lock_shared().is_err())
            {
                thread::sleep(Duration::from_millis(100));
            }
            process::exit(1);
        });
    }

    /// The faults that apply to this process now.
    pub(crate) fn faults(&self) -> Vec<Fault> {
        let list =
            |file: &str| serde_json::from_str::<Vec<Fault>>(&self.read(file)).unwrap_or_default();
        [list(script::FAULTS), list(&script::faults_of(Process::current()))].concat()
    }

    pub(crate) fn has(&self, fault: &Fault) -> bool {
        self.faults().contains(fault)
    }

    /// The live gateway that `gateway.pid` names.
    pub(crate) fn gateway(&self) -> Option<Process> {
        serde_json::from_value(self.json(PID)).ok().filter(|process: &Process| process.is_alive())
    }

    /// A setting from `.env`, else from the environment.
    pub(crate) fn setting(&self, name: &str) -> Option<String> {
        let file = self.read(".env");
        let mut pairs =
            file.lines().filter_map(|line| line.trim_start_matches("export ").split_once('='));
        let value = pairs
            .rfind(|(key, _)| key.trim() == name)
            .map(|(_, value)| value.trim().trim_matches(['"', '\'']));
        value.map(str::to_owned).or_else(|| env::var(name).ok())
    }

    pub(crate) fn exists(&self, file: &str) -> bool {
        self.0.join(file).exists()
    }

    pub(crate) fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.join(file)).unwrap_or_default()
    }

    pub(crate) fn json(&self, file: &str) -> Value {
        serde_json::from_str(&self.read(file)).unwrap_or_default()
    }

    /// Replaces a file by renaming. Like Hermes, the gateway lives on when it can't write.
    pub(crate) fn write(&self, file: &str, contents: impl ToString) {
        let _ = tempfile::NamedTempFile::new_in(&self.0).and_then(|mut draft| {
            draft.write_all(contents.to_string().as_bytes())?;
            Ok(draft.persist(self.0.join(file))?)
        });
    }

    pub(crate) fn append(&self, file: &str, line: &str) {
        let file = OpenOptions::new().create(true).append(true).open(self.0.join(file));
        let _ = file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()));
    }

    /// Adds to one of the lists that tests read.
    pub(crate) fn record(&self, file: &str, entry: &impl Serialize) {
        self.append(file, &serde_json::to_string(entry).unwrap_or_default());
    }

    pub(crate) fn remove(&self, file: &str) {
        let _ = fs::remove_file(self.0.join(file));
    }

    pub(crate) fn warn(&self, logger: &str, message: &str) {
        let now = jiff::ZonedDateTime::now().strftime("%F %T,%3f");
        self.append("logs/errors.log", &format!("{now} WARNING {logger}: {message}"));
    }
}

/// Now, as Python's `isoformat` has it.
pub(crate) fn iso_now() -> String {
    Timestamp::now().strftime("%FT%T.%6f+00:00").to_string()
}

/// Now, as Python's `time.time` has it.
pub(crate) fn epoch_now() -> f64 {
    Timestamp::now().as_duration().as_secs_f64()
}
