//! From SIGKILL until a new gateway answers on its own API, under each watcher.
//!
//! Every trial has a fresh home, so that no watcher's restart budget has to be lifted.

use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use readiness_tests::http::Request;
use readiness_tests::real::Lab;
use readiness_tests::{Home, Running, binary, wait_for};

use crate::figures::{Rounds, section};
use crate::monit;

/// Starts watching a gateway that serves, and returns when it is time to kill it.
type Watcher = fn(&Lab, &Home) -> Running;

#[test]
#[ignore = "run tests/bench"]
fn measure() {
    section("recovery", |lab| {
        let each_minute: [(&str, Watcher); 2] = [
            ("prober from cron, defaults", cron),
            ("monit, set daemon 60", |lab, home| monit_at_mid_cycle(lab, home, 60)),
        ];
        let resident: [(&str, Watcher); 3] = [
            ("prober daemon, defaults", |lab, home| daemon(lab, home, "")),
            ("prober daemon, missed_checks_before_action = 1", |lab, home| {
                daemon(lab, home, "missed_checks_before_action = 1")
            }),
            ("monit, set daemon 1", |lab, home| monit_at_mid_cycle(lab, home, 1)),
        ];
        println!("{:<50}seconds until it serves again", "watcher");
        thread::scope(|scope| {
            // These two mostly wait, so they run alongside.
            let slow = [0, 1].map(|index| {
                let (name, watcher) = each_minute[index];
                (name, scope.spawn(move || trial(lab, &format!("slow-{index}"), watcher).1))
            });
            let (mut starts, mut recoveries) = (Rounds::default(), <[Rounds; 3]>::default());
            for round in 0..3 {
                for (index, (_, watcher)) in resident.iter().enumerate() {
                    let (start, recovery) = trial(lab, &format!("quick-{round}-{index}"), *watcher);
                    starts.push(start);
                    recoveries[index].push(recovery);
                }
            }
            println!("{:<50}{starts:.1}", "none: Hermes's own start");
            for ((name, _), seconds) in resident.iter().zip(recoveries) {
                println!("{name:<50}{seconds:.1}");
            }
            for (name, seconds) in slow {
                println!(
                    "{name:<50}{:.1}, killed half-way between checks",
                    seconds.join().unwrap()
                );
            }
        });
    });
}

/// The seconds that the first start took, and those from the kill to the second's first answer.
fn trial(lab: &Lab, name: &str, watcher: Watcher) -> (f64, f64) {
    let home = lab.add_home(name);
    let health = Request::get(&home.enable_api().api_url("/health"));
    let seconds_until_serving = |since: Instant| {
        wait_for("the gateway to serve", || {
            health.try_send(Duration::from_secs(5)).is_ok_and(|reply| reply.status == 200)
        });
        since.elapsed().as_secs_f64()
    };
    let first = home.hermes(&["gateway", "run"]).start();
    let start = seconds_until_serving(Instant::now());
    home.wait_for_gateway("running");
    let watching = watcher(lab, &home);

    let killed = Instant::now();
    first.kill();
    let recovery = seconds_until_serving(killed);
    let second = home.wait_for_gateway("running");
    assert_eq!(home.starts(), 2, "{watching}");
    watching.kill();
    second.kill();
    (start, recovery)
}

/// A config for this home alone, after one run that has found it well.
fn prober_config(lab: &Lab, home: &Home, thresholds: &str) -> PathBuf {
    let target = format!("[[target]]\nname = 'hermes'\nhome = {:?}\n", home.path());
    home.write("prober.toml", format!("[thresholds]\n{thresholds}\n{target}"));
    let config = home.join("prober.toml");
    lab.prober(&["--config"]).arg(&config).run().expect_code(0);
    config
}

fn daemon(lab: &Lab, home: &Home, thresholds: &str) -> Running {
    let daemon =
        lab.prober(&["daemon", "--config"]).arg(prober_config(lab, home, thresholds)).start();
    // Past its first check, and half-way between two of its looks at the process.
    thread::sleep(Duration::from_millis(625));
    daemon
}

fn monit_at_mid_cycle(lab: &Lab, home: &Home, cycle_seconds: u64) -> Running {
    let monit = monit::watch(lab, home, cycle_seconds);
    thread::sleep(Duration::from_secs(cycle_seconds) / 2);
    monit
}

/// The real cron. The mounts, which only this section's namespace sees, hide the machine's own jobs from it.
fn cron(lab: &Lab, home: &Home) -> Running {
    const OWN_JOBS_ONLY: &str = r#"mount -t tmpfs tmpfs /etc/cron.d && mount -t tmpfs tmpfs /var/spool/cron &&
        mount --bind "$0" /etc/crontab && exec /usr/sbin/cron -f"#;
    let job = format!("{:?} --quiet --config {:?}", binary("prober"), prober_config(lab, home, ""));
    let settings = format!("MAILTO=\"\"\nPATH={}:/usr/bin:/bin", lab.bin().display());
    let crontab = lab.write("crontab", format!("{settings}\n* * * * * root {job}\n"));
    let cron = lab.command("sh").args(&["-c", OWN_JOBS_ONLY]).arg(crontab).start();
    wait_for("half past the minute", || {
        assert!(cron.is_alive(), "cron exited: {cron}");
        jiff::Timestamp::now().as_second() % 60 == 30
    });
    cron
}
