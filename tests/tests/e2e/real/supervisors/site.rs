//! A Hermes home and the prober that watches it, in a lab or in the guest.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::PathBuf;

use readiness_tests::real::Lab;
use readiness_tests::{Output, Process, binary, recorded, wait_for_ok};
use serde_json::Value;

use super::account::Account;
use super::lookout::Lookout;

pub(super) const ON_PURPOSE: &str = "stopped on purpose";
pub(super) const CONFIG: &str = ".config/readiness/prober.toml";
/// A `command` channel adds each page to this file, which outlasts a reboot.
const PAGES: &str = "pages.jsonl";
/// These spare a test the waits that are never its subject.
const BRISK: &str =
    "recheck_interval_seconds = 1\nrestart_cooldown_seconds = 0\nresolve_after_seconds = 0";

pub(super) struct Site<'a> {
    /// Whose gateway it is.
    pub owner: Account<'a>,
    /// Who runs the prober.
    pub watcher: Account<'a>,
    pub lookout: Lookout,
    /// The target's settings, beside its name, kind and home.
    pub target: String,
    /// The gateway's home, if that is not `~/.hermes`.
    pub volume: Option<PathBuf>,
}

/// Setting up.
impl<'a> Site<'a> {
    pub(super) fn new(owner: Account<'a>, watcher: Account<'a>) -> Self {
        Self { owner, watcher, lookout: Lookout::start(), target: String::new(), volume: None }
    }

    pub(super) fn in_container(self, name: &str) -> Self {
        let site = Self { target: format!("container = '{name}'\n"), ..self };
        site.set_thresholds("");
        site
    }

    pub(super) fn in_lab(lab: &'a Lab) -> Self {
        let site = Self::new(Account::own(lab), Account::own(lab));
        site.prepare();
        site
    }

    /// Gives the gateway its settings, and the prober its config.
    pub(super) fn prepare(&self) {
        // Otherwise Hermes sleeps for minutes before its sixth start in two minutes.
        self.set_variable("HERMES_GATEWAY_MAX_STARTS", 100);
        self.set_thresholds("");
    }

    pub(super) fn home(&self) -> PathBuf {
        self.volume.clone().unwrap_or(self.owner.home.join(".hermes"))
    }

    /// A folder of Python packages that take the place of the installed ones.
    pub(super) fn overlay(&self) -> PathBuf {
        self.owner.home.join("overlay")
    }

    /// Edits the gateway's `.env`, where the last value wins.
    pub(super) fn set_variable(&self, name: &str, value: impl std::fmt::Display) {
        let mut file = OpenOptions::new().append(true).open(self.home().join(".env")).unwrap();
        writeln!(file, "{name}={value}").unwrap();
    }

    /// Replaces the prober's config with one that has these lines among its thresholds.
    pub(super) fn set_thresholds(&self, lines: &str) {
        let target =
            format!("[[target]]\nname = 'hermes'\nkind = 'hermes'\nhome = {:?}", self.home());
        self.watcher.write(CONFIG, &format!("{target}\n{}{}", self.target, self.settings(lines)));
    }

    /// All of a config but its target.
    pub(super) fn settings(&self, thresholds: &str) -> String {
        let pages = self.watcher.home.join(PAGES);
        format!(
            "[thresholds]\n{BRISK}\n{thresholds}\n\
             [[channel]]\nkind = 'command'\ncommand = ['tee', '-a', {pages:?}]\n"
        )
    }
}

/// The gateway.
impl Site<'_> {
    /// `gateway_state.json`; null if there is none.
    pub(super) fn state(&self) -> Value {
        let text = fs::read_to_string(self.home().join("gateway_state.json")).unwrap_or_default();
        serde_json::from_str(&text).unwrap_or_default()
    }

    /// The live process that is `running`, by its own record.
    pub(super) fn gateway(&self) -> Option<Process> {
        let recorded = recorded(&self.home(), "running")?;
        [recorded].into_iter().chain(self.lookout.translate(recorded)).find(|it| it.is_alive())
    }

    #[track_caller]
    pub(super) fn wait_for_gateway(&self) -> Process {
        wait_for_ok("a running gateway", || self.gateway().ok_or_else(|| self.state()))
    }

    /// How many gateway processes there have been, whether or not they got to run.
    pub(super) fn launches(&self) -> usize {
        self.lookout.gateways().len()
    }
}

/// The prober.
impl Site<'_> {
    #[track_caller]
    pub(super) fn prober(&self, args: &[&str]) -> Output {
        self.watcher.command(binary("prober")).args(args).run()
    }

    /// One run, which must not take the gateway for one that was stopped on purpose.
    #[track_caller]
    pub(super) fn check(&self) -> Output {
        let run = self.prober(&["--json"]);
        assert!(!run.stdout.contains(ON_PURPOSE), "nobody stopped it: {}", run.stdout);
        run
    }

    /// Makes runs until one finds all well, and returns the gateway that it found.
    #[track_caller]
    pub(super) fn check_until_well(&self) -> Process {
        wait_for_ok("a run that finds the gateway well", || {
            let run = self.check();
            self.gateway().filter(|_| run.code == 0).ok_or(run.stdout)
        })
    }

    /// Makes runs until one finds the gateway down, and returns the alarms that were raised meanwhile.
    #[track_caller]
    pub(super) fn check_until_paged(&self) -> String {
        let earlier = self.alarms().len();
        wait_for_ok("a run that pages", || {
            let run = self.check();
            assert_ne!(run.code, 0, "it is down: {}", run.stdout);
            let alarms = self.alarms()[earlier..].join("\n");
            if run.code == 2 && !alarms.is_empty() { Ok(alarms) } else { Err(run.stdout) }
        })
    }

    /// Asserts that more runs than it takes to confirm a crash all call it stopped, and start nothing.
    #[track_caller]
    pub(super) fn assert_left_stopped(&self) {
        let before = (self.launches(), self.alarms());
        for _ in 0..4 {
            let run = self.prober(&["--json"]).expect_code(0).json();
            assert!(run["targets"][0]["sees"].as_str().unwrap().contains(ON_PURPOSE), "{run:#}");
        }
        let status = self.prober(&["status"]).stdout;
        assert!(status.contains(ON_PURPOSE), "{status}");
        assert_eq!((self.launches(), self.alarms()), before);
        assert_eq!(self.gateway(), None);
    }

    /// Each notice that the channel has been sent, oldest first.
    pub(super) fn notices(&self) -> Vec<Value> {
        let text = fs::read_to_string(self.watcher.home.join(PAGES)).unwrap_or_default();
        let pages = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        pages.flat_map(|page| page["notices"].as_array().unwrap().clone()).collect()
    }

    /// The headlines of the notices that call for a person.
    pub(super) fn alarms(&self) -> Vec<String> {
        let is_alarm = |notice: &Value| {
            notice["kind"] != "resolved"
                && (notice["priority"] == "high" || notice["priority"] == "urgent")
        };
        self.notices().into_iter().filter(is_alarm).map(|it| it["headline"].to_string()).collect()
    }
}
