//! From SIGKILL until a new gateway records that it is running, under each watcher.
//!
//! Every trial has a fresh home, so that no watcher's restart budget has to be lifted. A gateway's start
//! varies by more than a watcher adds to it, so each trial also times the watcher's own share.
//!
//! The goals are that the daemon adds at most 0.5 s to the gateway's own start, and that a run acts within 1 s.

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, thread};

use readiness_tests::real::Lab;
use readiness_tests::{Home, Process, Running, recorded};

use crate::figures::{Rounds, at_most, section};
use crate::monit;

const ROUNDS: u32 = 7;
const POLL_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, PartialEq)]
enum Watcher {
    /// The gateway is started again at once, which shows what its own start takes.
    None,
    Daemon,
    Monit,
    /// The clock starts with the run, since the wait for cron is up to a minute for any program.
    CronRun,
}

const WATCHERS: [(&str, Watcher); 4] = [
    ("none: Hermes's own start", Watcher::None),
    ("prober daemon, defaults", Watcher::Daemon),
    ("monit, set daemon 1", Watcher::Monit),
    ("prober from cron, from the run's start", Watcher::CronRun),
];

#[test]
#[ignore = "run tests/bench"]
fn measure() {
    section("recovery", |lab| {
        let mut rounds = <[[Rounds; 2]; 4]>::default();
        for round in 0..ROUNDS {
            for ((_, watcher), [launched, serving]) in WATCHERS.iter().zip(&mut rounds) {
                let (to_launch, to_serve) = trial(lab, *watcher, round);
                launched.push(to_launch);
                serving.push(to_serve);
            }
        }
        println!("{:<42}{:<28}until it serves", "watcher", "seconds until a new process");
        for ((name, _), [launched, serving]) in WATCHERS.iter().zip(&rounds) {
            println!("{name:<42}{launched:<28.2}{serving:.2}");
        }
        let [own, daemon, monit, cron] = &rounds;
        at_most(
            "seconds that the daemon adds to the start",
            daemon[1].median() - own[1].median(),
            0.5,
        );
        at_most("the daemon's recovery over monit's", daemon[1].over(&monit[1]).median(), 1.0);
        at_most("seconds until a run from cron acts", cron[0].median(), 1.0);
    });
}

/// The seconds from the kill until there is a new process, and until that answers.
fn trial(lab: &Lab, watcher: Watcher, round: u32) -> (f64, f64) {
    let gateway = Gateway::start(lab, &format!("home-{round}-{}", watcher as u8));
    let (home, config) = (&gateway.home, prober_config(lab, &gateway.home));
    let resident = match watcher {
        Watcher::Daemon => Some(lab.prober(&["daemon", "--config"]).arg(&config).start()),
        Watcher::Monit => Some(monit::watch(lab, home, 1)),
        Watcher::None | Watcher::CronRun => None,
    };
    // Past the first check. The kills of all rounds are spread evenly over monit's cycle.
    thread::sleep(Duration::from_secs(1) * (2 * round + 1) / (2 * ROUNDS) + Duration::from_secs(1));

    let killed = Instant::now();
    gateway.first.kill();
    let started: Option<Running> = match watcher {
        Watcher::None => Some(home.hermes(&["gateway", "run"]).start()),
        Watcher::CronRun => {
            Some(lab.prober(&["--quiet", "--config"]).arg(&config).under_cron().start())
        }
        Watcher::Daemon | Watcher::Monit => None,
    };
    let seconds = gateway.seconds_until_back(killed);
    resident.iter().for_each(Running::kill);
    started.iter().filter(|_| watcher == Watcher::CronRun).for_each(Running::kill);
    gateway.end();
    seconds
}

/// A gateway that serves, in a fresh home.
pub(crate) struct Gateway {
    pub home: Home,
    pub first: Process,
}

impl Gateway {
    pub(crate) fn start(lab: &Lab, name: &str) -> Self {
        let home = lab.add_home(name);
        Self { first: monit::start_orphan(lab, &home), home }
    }

    /// The seconds until there is a new process, and until that answers.
    pub(crate) fn seconds_until_back(&self, killed: Instant) -> (f64, f64) {
        (seconds_until(killed, is_any_gateway_loaded), seconds_until(killed, || self.is_serving()))
    }

    /// Ends the successor, which must be the only one that there has been.
    pub(crate) fn end(&self) {
        let successor = self.home.wait_for_gateway("running");
        assert_eq!(self.home.starts(), 2);
        successor.kill();
    }

    fn is_serving(&self) -> bool {
        recorded(self.home.path(), "running").is_some_and(|it| it != self.first)
    }
}

/// Polls at a steady rate, so that every figure has the same small error.
fn seconds_until(since: Instant, condition: impl Fn() -> bool) -> f64 {
    while !condition() {
        assert!(since.elapsed() < Duration::from_mins(2), "the gateway did not come back");
        thread::sleep(POLL_INTERVAL);
    }
    since.elapsed().as_secs_f64()
}

/// The section has a PID namespace of its own, and one gateway at a time.
fn is_any_gateway_loaded() -> bool {
    fs::read_dir("/proc").unwrap().flatten().any(|process| {
        let line = fs::read_to_string(process.path().join("cmdline")).unwrap_or_default();
        line.split('\0').next().is_some_and(|it| it.contains("python"))
            && line.contains("\0gateway\0run")
    })
}

/// A config for this home alone, after one run that has found it well.
pub(crate) fn prober_config(lab: &Lab, home: &Home) -> PathBuf {
    home.write("prober.toml", format!("[[target]]\nname = 'hermes'\nhome = {:?}\n", home.path()));
    let config = home.join("prober.toml");
    lab.prober(&["--config"]).arg(&config).run().expect_code(0);
    config
}
