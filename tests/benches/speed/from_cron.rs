//! From SIGKILL until a new gateway answers, under the real cron. A round takes a minute.

use std::time::{Duration, Instant};

use readiness_tests::real::Lab;
use readiness_tests::{Running, binary, wait_for};

use crate::figures::{Rounds, section};
use crate::recovery::{Gateway, prober_config};

/// The second of the minute at which each round's gateway is killed.
const KILLED_AT: [i64; 5] = [10, 20, 30, 40, 50];

#[test]
#[ignore = "run tests/bench"]
fn measure() {
    section("from_cron", |lab| {
        let cron = start_cron(lab);
        let (mut outages, mut past_the_minute) = (Rounds::default(), Rounds::default());
        let journal = || std::fs::read_to_string(lab.state_dir().join("prober.log")).unwrap();
        for (round, second) in KILLED_AT.into_iter().enumerate() {
            let gateway = Gateway::start(lab, &format!("killed-at-{second}"));
            std::fs::copy(prober_config(lab, &gateway.home), lab.path("cron.toml")).unwrap();
            wait_for("the second of the kill", || {
                assert!(cron.is_alive(), "cron exited: {cron}");
                jiff::Timestamp::now().as_second() % 60 == second
            });
            let into_minute = jiff::Timestamp::now().as_millisecond() % 60_000;
            let to_minute = Duration::from_millis((60_000 - into_minute).unsigned_abs());
            let killed = Instant::now();
            gateway.first.kill();
            let (_, outage) = gateway.seconds_until_back(killed);
            outages.push(outage);
            past_the_minute.push(outage - to_minute.as_secs_f64());
            // The run would take the end of the trial for another crash.
            wait_for("the run to end", || journal().matches("back online").count() > round);
            gateway.end();
        }
        println!("seconds from the kill until it serves: {outages:.1}");
        println!("of those, after the minute had turned: {past_the_minute:.1}");
    });
}

/// The mounts, which only this section's namespace sees, hide the machine's own jobs from it.
fn start_cron(lab: &Lab) -> Running {
    const OWN_JOBS_ONLY: &str = r#"mount -t tmpfs tmpfs /etc/cron.d && mount -t tmpfs tmpfs /var/spool/cron &&
        mount --bind "$0" /etc/crontab && exec /usr/sbin/cron -f"#;
    let job = format!("{:?} --quiet --config {:?}", binary("prober"), lab.path("cron.toml"));
    let settings = format!("MAILTO=\"\"\nPATH={}:/usr/bin:/bin", lab.bin().display());
    let crontab = lab.write("crontab", format!("{settings}\n* * * * * root {job}\n"));
    lab.command("sh").args(&["-c", OWN_JOBS_ONLY]).arg(crontab).start()
}
