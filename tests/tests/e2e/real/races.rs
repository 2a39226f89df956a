//! The daemon, with its default thresholds, while someone else restarts or stops the real gateway.
//!
//! In no round may there be two gateways, a successor that is replaced, or a stop that is undone.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, fs, thread};

use readiness_tests::real::{Lab, with_hermes};
use readiness_tests::{Home, Process, Running, wait_for, wait_for_some};
use serde_json::Value;

use crate::prober::{journal, state_files};

/// How many rounds each race has.
const ROUNDS: &str = "READINESS_RACE_ROUNDS";

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn gateway_restart() {
    race(by_hand, |race, _| {
        // Hermes 0.22.2 may stop the gateway, take the one that is leaving for a running one, and start nothing.
        wait_for_some("a restart that becomes the gateway", || {
            let command = race.succeeded_by(&["gateway", "restart"]);
            wait_for("the command to end or take over", || {
                !command.is_alive() || race.home().gateway() == Some(command)
            });
            Some(command).filter(|command| command.is_alive())
        })
    });
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn run_replace() {
    race(by_hand, |race, _| race.succeeded_by(&["gateway", "run", "--replace"]));
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn gateway_stop() {
    race(by_hand, |race, old| {
        let notices = || race.daemon.stdout().matches("stopped on purpose").count();
        let before = notices();
        race.home().hermes(&["gateway", "stop"]).run().expect_code(0);
        wait_for("the prober to settle that it was stopped", || {
            race.assert_prober_has_not_acted();
            notices() > before
        });
        old.expect_gone();
        assert!(race.home().gateway().is_none());
        race.succeeded_by(&["gateway", "run"])
    });
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn a_kill_and_a_start_by_hand() {
    race(by_hand, |race, old| {
        let line = format!("kill -KILL {}; exec hermes gateway run", old.pid);
        let shell = race.lab.command("sh").args(&["-c", &line]);
        shell.env("HERMES_HOME", race.home().path()).start().process()
    });
}

#[test]
#[ignore = "needs Hermes and runit: run tests/real-world"]
fn a_supervisors_own_restart() {
    let under_runit = |lab: &Lab| {
        let script = lab.install_script("service", "cd; exec hermes gateway run");
        fs::create_dir(lab.path("agent")).unwrap();
        fs::copy(script, lab.path("agent/run")).unwrap();
        lab.command("runsv").arg(lab.path("agent")).start();
    };
    race(under_runit, |race, old| {
        // By turns, its answer to a crash and to a request.
        if race.round % 2 == 0 {
            old.kill();
        } else {
            race.lab.command("sv").arg("term").arg(race.lab.path("agent")).run().expect_code(0);
        }
        wait_for_some("runit to start another", || {
            let pid = fs::read_to_string(race.lab.path("agent/supervise/pid")).ok()?;
            Process::with_pid(pid.trim().parse().ok()?).filter(|new| *new != old)
        })
    });
}

fn by_hand(lab: &Lab) {
    lab.home().start_gateway();
}

struct Race<'a> {
    lab: &'a Lab,
    daemon: &'a Running,
    round: usize,
}

/// `rival` is given the gateway that the daemon watches, and returns the process that must succeed it.
fn race(start: fn(&Lab), rival: fn(&Race<'_>, Process) -> Process) {
    with_hermes(|lab| {
        let rounds = env::var(ROUNDS).map_or(2, |it| it.parse().expect("a number of rounds"));
        let home = lab.home();
        // Otherwise Hermes sleeps for minutes before its sixth start in two minutes.
        home.append(".env", "HERMES_GATEWAY_MAX_STARTS=0\n");
        // A budget that the rival had spent would keep the prober out of the race.
        lab.write_config("[thresholds]\nmax_restarts_per_hour = 1000\n");
        start(lab);
        let mut gateway = home.wait_for_gateway("running");
        lab.prober(&[]).run().expect_code(0);
        let daemon = &lab.prober(&["daemon"]).start();
        wait_for("the daemon", || journal(lab).contains("the daemon is watching"));

        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            let lookout = scope.spawn(|| most_gateways_at_once(&is_over));
            let end = SetOnDrop(&is_over);
            for round in 0..rounds {
                let race = Race { lab, daemon, round };
                gateway = rival(&race, gateway);
                race.wait_until_watched(gateway);
            }
            drop(end);
            assert_eq!(lookout.join().unwrap(), 1, "the most gateways that held a lock at once");
        });
        // That shows that the prober was ready to act all along.
        let is_supervised = lab.path("agent").exists();
        if !is_supervised {
            gateway.kill();
            wait_for("the prober's own restart", || {
                daemon.stdout().contains("was dead, was restarted")
            });
        }
        let log = journal(lab);
        let met = log.lines().filter(|it| it.contains("dead") || it.contains("stopped")).count();
        println!("measured: {rounds} rounds, and {met} log lines about a gateway that was gone");
    });
}

impl Race<'_> {
    fn home(&self) -> &Home {
        self.lab.home()
    }

    fn succeeded_by(&self, command: &[&str]) -> Process {
        self.home().hermes(command).start().process()
    }

    #[track_caller]
    fn assert_prober_has_not_acted(&self) {
        let log = journal(self.lab);
        assert!(self.daemon.is_alive(), "{}", self.daemon);
        assert!(!log.contains("restarting: "), "it acted in round {}:\n{log}", self.round);
    }

    /// Waits until the daemon has found this very process healthy, and has nothing left to do.
    fn wait_until_watched(&self, successor: Process) {
        wait_for("the daemon to watch the successor", || {
            self.assert_prober_has_not_acted();
            let round = self.round;
            assert!(
                successor.is_alive(),
                "the successor ended in round {round}:\n{}",
                journal(self.lab)
            );
            let text = fs::read(&state_files(self.lab)[0]).unwrap();
            let state: Value = serde_json::from_slice(&text).unwrap();
            if state["notes"]["seen_alive"]["process"]["pid"] != successor.pid {
                return false;
            }
            state["state"]["status"]["sees"] == "up" && state["state"]["outage"].is_null()
        });
        assert_eq!(self.home().wait_for_gateway("running"), successor);
    }
}

/// Counts the holders of any `gateway.lock`, since Hermes may delete that file and make another.
fn most_gateways_at_once(is_over: &AtomicBool) -> usize {
    let holds_lock = |process: &fs::DirEntry| {
        let folder = process.path();
        fs::read_dir(folder.join("fd")).into_iter().flatten().flatten().any(|open| {
            let is_lock = open
                .path()
                .read_link()
                .is_ok_and(|it| it.to_string_lossy().contains("gateway.lock"));
            let about = || fs::read_to_string(folder.join("fdinfo").join(open.file_name()));
            // A child that is between fork and exec shares the lock, but its entry names the parent.
            let own = format!(" WRITE {} ", process.file_name().to_string_lossy());
            is_lock && about().is_ok_and(|about| about.contains(&own))
        })
    };
    let mut most = 0;
    while !is_over.load(Ordering::Relaxed) {
        let all = fs::read_dir("/proc").unwrap().flatten();
        let holders: Vec<_> = all.filter(holds_lock).collect();
        // One may have succeeded another while the table was being read.
        most = most.max(holders.into_iter().filter(holds_lock).count());
        thread::sleep(Duration::from_millis(200));
    }
    most
}

/// Ends the lookout even when a round panics.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
