//! Two hours of a busy, healthy gateway, in which a daemon and a prober from cron must send no page and restart nothing.
//!
//! Four people write to two profiles, turns use tools, a job runs every minute in each profile, and the gateway is
//! restarted on purpose every quarter of an hour, in three ways by turns. Both probers have every default, snapshots too.

use std::thread;
use std::time::{Duration, Instant};

use readiness_tests::http::{Response, Server};
use readiness_tests::real::{Lab, Mode, Telegram};
use readiness_tests::{Home, Signal, recorded, wait_for};

use crate::figures::{at_most, section};

const MINUTE: Duration = Duration::from_mins(1);
const LENGTH: Duration = Duration::from_hours(2);
const RESTART_INTERVAL: Duration = Duration::from_mins(15);
const WATCHERS: [&str; 2] = ["daemon", "cron"];
const MODES: [Mode; 4] = [
    Mode::Answer,
    Mode::Tool("terminal", r#"{"command": "echo {n}; ls /usr/bin | wc -l"}"#, 3),
    Mode::Tool("terminal", r#"{"command": "sleep 2{n}"}"#, 2),
    Mode::Tool("write_file", r#"{"path": "note-{n}.txt", "content": "Remember the milk."}"#, 4),
];

#[test]
#[ignore = "run tests/bench"]
fn measure() {
    section("quiet_hours", |lab| {
        let (home, pages) = (lab.home(), Server::start(|_| Response::new(200)));
        home.hermes(&["profile", "create", "work"]).run().expect_code(0);
        let homes = [home, &lab.add_home(".hermes/profiles/work")];
        let bots = homes.map(Telegram::start);
        for home in homes {
            let job = ["cron", "create", "every 1m", "Sum it up.", "--deliver", "telegram:9"];
            home.hermes(&job).run().expect_code(0);
        }
        home.start_unsupervised_gateway();
        let sidecar = home.start_sidecar();
        sidecar.wait_for_report("all to be well", |it| it["status"] == "ok");
        lab.write_config(&format!(
            "[[target]]\nhome = '~/.hermes'\nurl = {:?}\ntoken = {:?}\n\
             [[channel]]\nkind = 'webhook'\nurl = {:?}\n",
            sidecar.url(""),
            sidecar.token(),
            pages.url("/")
        ));
        let prober = |watcher| lab.prober(&["--state-dir"]).arg(lab.path(watcher));
        let daemon = prober("daemon").arg("daemon").start();

        let (began, mut rng) = (Instant::now(), fastrand::Rng::with_seed(1));
        let (mut turns, mut restarts) = (0, 0);
        thread::scope(|scope| {
            scope.spawn(|| {
                for minute in 1..=LENGTH.as_secs() as u32 / 60 {
                    prober("cron").start();
                    thread::sleep((MINUTE * minute).saturating_sub(began.elapsed()));
                }
            });
            while began.elapsed() < LENGTH {
                if began.elapsed() > RESTART_INTERVAL * (restarts + 1) {
                    restart(lab, home, restarts);
                    restarts += 1;
                }
                lab.model.set(MODES[rng.usize(..MODES.len())]);
                bots[rng.usize(..2)].ask(rng.i64(2..6), &format!("Question {turns}."), "Done");
                turns += 1;
                thread::sleep(Duration::from_secs(rng.u64(1..15)));
            }
        });

        assert!(daemon.is_alive(), "{daemon}");
        let jobs = &sidecar.report()["readiness"]["checks"]["jobs"];
        assert_eq!(jobs["enabled"], 2, "{jobs}");
        println!("{turns} turns and {restarts} planned restarts");
        let logs = WATCHERS.map(|it| std::fs::read_to_string(lab.path(it).join("prober.log")));
        let logs = logs.map(Result::unwrap).concat();
        pages.requests().iter().for_each(|page| println!("{}", page.json()["text"]));
        at_most("pages", pages.requests().len() as f64, 0.0);
        at_most("restarts by a prober", logs.matches(" as process ").count() as f64, 0.0);
    });
}

fn restart(lab: &Lab, home: &Home, number: u32) {
    let old = home.gateway().unwrap();
    let start = |words| lab.command("setsid").args(&["-f", "hermes", "gateway", "run"]).args(words);
    match number % 3 {
        0 => drop(start(&["--replace"]).run()),
        1 => {
            lab.prober(&["signal-restart", "an upgrade"]).run().expect_code(0);
            old.signal(Signal::TERM);
            old.expect_gone();
            thread::sleep(Duration::from_secs(20));
            start(&[]).run();
        }
        _ => drop(lab.command("setsid").args(&["-f", "hermes", "gateway", "restart"]).run()),
    }
    wait_for("its successor to hear", || {
        recorded(home.path(), "running").is_some_and(|it| it != old)
            && home.state()["platforms"]["telegram"]["state"] == "connected"
    });
    // A start drops the messages that wait for it, and the other profile connects a little later.
    thread::sleep(Duration::from_secs(20));
}
