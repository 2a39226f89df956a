//! From a hang until a new gateway records that it is running, under each watcher with its defaults.
//!
//! A trial mostly waits, so all of them run side by side, each in a home of its own. The gateways have their API on,
//! for monit to ask. The goal is 60 s under the daemon, for a hang that can be proved.

use std::thread;
use std::time::{Duration, Instant};

use readiness_tests::real::{Blocked, Blocker, Lab};
use readiness_tests::{Home, Running, recorded};

use crate::figures::{Rounds, at_most, section};
use crate::monit;

const ROUNDS: u32 = 5;
const MINUTE: Duration = Duration::from_mins(1);
const STAGGER: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Hang {
    Suspended,
    SilentLoop,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Watcher {
    Daemon,
    Cron,
    Monit,
}

const WATCHERS: [Watcher; 3] = [Watcher::Daemon, Watcher::Cron, Watcher::Monit];

#[test]
#[ignore = "run tests/bench"]
fn measure() {
    section("hangs", |lab| {
        let hangs = [Hang::Suspended, Hang::SilentLoop];
        let times = thread::scope(|scope| {
            let begin = |hang, watcher, round| {
                thread::sleep(STAGGER);
                scope.spawn(move || trial(lab, hang, watcher, round))
            };
            let rounds = |hang, watcher| (0..ROUNDS).map(|it| begin(hang, watcher, it)).collect();
            let trials: [[Vec<_>; 3]; 2] = hangs.map(|hang| WATCHERS.map(|it| rounds(hang, it)));
            trials.map(|row| {
                row.map(|all| all.into_iter().map(|it| it.join().unwrap()).collect::<Rounds>())
            })
        });
        println!("{:<24}{:<24}{:<24}monit", "seconds until it serves", "daemon", "cron");
        for (hang, [daemon, cron, monit]) in hangs.iter().zip(&times) {
            println!("{:<24}{daemon:<24.0}{cron:<24.0}{monit:.0}", format!("{hang:?}"));
        }
        for (hang, [daemon, ..]) in hangs.iter().zip(&times) {
            at_most(&format!("seconds under the daemon, {hang:?}"), daemon.median(), 60.0);
        }
    });
}

fn trial(lab: &Lab, hang: Hang, watcher: Watcher, round: u32) -> f64 {
    let home = lab.add_home(&format!("{hang:?}-{watcher:?}-{round}"));
    let blocker = Blocker::install(home.enable_api());
    let (old, sidecar) = (monit::start_orphan(lab, &home), home.start_sidecar());
    sidecar.wait_for_status("/readyz", 200);
    let run = prober(lab, &home);
    run("check").wait().expect_code(0);
    let (resident, mut next_run) = match watcher {
        Watcher::Daemon => (Some(run("daemon")), None),
        Watcher::Cron => (None, Some(Instant::now() + MINUTE)),
        Watcher::Monit => (Some(monit::watch_api(lab, &home)), None),
    };
    // The hangs of all rounds are spread evenly over a minute.
    thread::sleep(MINUTE * (2 * round + 1) / (2 * ROUNDS));

    match hang {
        Hang::Suspended => old.freeze(),
        Hang::SilentLoop => blocker.block(Blocked::Asleep),
    }
    let (began, mut runs) = (Instant::now(), Vec::new());
    let successor = loop {
        if let Some(successor) = recorded(home.path(), "running").filter(|it| *it != old) {
            break successor;
        }
        if let Some(due) = next_run.as_mut().filter(|due| **due <= Instant::now()) {
            *due += MINUTE;
            runs.push(run("check"));
        }
        assert!(began.elapsed() < 10 * MINUTE, "the gateway did not come back");
        thread::sleep(Duration::from_millis(100));
    };
    let seconds = began.elapsed().as_secs_f64();
    resident.iter().chain(&runs).chain([&*sidecar]).for_each(Running::kill);
    successor.kill();
    seconds
}

/// Starts a command of a prober that watches this home through its sidecar.
fn prober<'a>(lab: &'a Lab, home: &Home) -> impl Fn(&str) -> Running + use<'a> {
    let (path, url, config) = (home.path(), home.sidecar_url(), home.join("prober.toml"));
    home.write("prober.toml", format!("[[target]]\nhome = {path:?}\nurl = {url:?}\n"));
    move |command| lab.prober(&[command, "--config"]).arg(&config).start()
}
