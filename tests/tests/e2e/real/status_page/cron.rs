//! The page, `prober incidents` and the message, with the prober under the real cron.

use std::fs;

use jiff::Timestamp;
use readiness_tests::real::isolated;
use readiness_tests::{Sandbox, binary, wait_for, wait_for_ok};

use super::{open, says, show, start_sidecar};
use crate::pages::services::{Kind, Service};
use crate::prober::{kill_gateway, run};

/// Starts Debian's cron with the lines of `prober init`. It sees none of the machine's own crontabs.
fn start_cron(sandbox: &Sandbox) {
    assert!(rustix::process::geteuid().is_root(), "this test needs root");
    let others = fs::read_to_string("/etc/passwd").unwrap();
    sandbox
        .write("passwd", format!("root:x:0:0::{}:/bin/sh\n{others}", sandbox.path("").display()));
    fs::remove_file(sandbox.bin().join("crontab")).unwrap();
    let prepare = r#"set -e; cd; : >empty
        mount --bind passwd /etc/passwd
        mount --bind empty /etc/crontab
        mount -t tmpfs tmpfs /etc/cron.d
        mount -t tmpfs tmpfs /var/spool/cron/crontabs
        printf '%s\n' 'MAILTO=""' "PATH=$PATH" "READINESS_LISTEN=$READINESS_LISTEN" | crontab -"#;
    sandbox.command("/bin/sh").args(&["-c", prepare]).run().expect_code(0);
    // With `--install` it would make the first run itself.
    let install =
        r#"{ crontab -l; "$0" init --cron | grep '# prober init$'; } >lines && crontab lines"#;
    sandbox.command("/bin/sh").args(&["-c", install]).arg(binary("prober")).run().expect_code(0);
    // The line for a reboot runs at once, and the next run must be long enough after it.
    wait_for("the first half of a minute", || Timestamp::now().as_second() % 60 < 30);
    sandbox.command("/usr/sbin/cron").arg("-f").start();
}

#[test]
#[ignore = "needs Chromium, cron and real root: run tests/real-world"]
fn a_kill_just_after_a_run_has_one_length_everywhere() {
    isolated(|| {
        let (sandbox, pages) = (Sandbox::new(), Service::start(Kind::Telegram));
        let homes = [sandbox.home().clone(), sandbox.add_home("second")];
        let target = |name, home| {
            format!("[[target]]\nname = '{name}'\nhome = '~/{home}'\ndisk_percent = 100\n")
        };
        let url = format!("url = '{}'\n", homes[0].sidecar_url());
        let targets = target("first", ".hermes") + &url + &target("second", "second");
        sandbox.write_config(&(targets + &pages.table()));
        homes.iter().for_each(|home| drop(home.start_gateway()));
        let sidecar = start_sidecar(&sandbox);
        let browser = open(&sandbox, &sidecar.url("/status"), &sidecar);
        let all_have = |what: &str, pointer: &str, value: &str| {
            wait_for_ok(what, || {
                let fleet = sidecar.get("/fleet").json();
                let has =
                    |n: usize| fleet["targets"][n].pointer(pointer).is_some_and(|it| it == value);
                if has(0) && has(1) { Ok(()) } else { Err(fleet) }
            });
        };
        start_cron(&sandbox);
        all_have("the first run", "/state", "up");
        homes.iter().for_each(kill_gateway);
        let killed = Timestamp::now();
        all_have("the recovery", "/incidents/0/outcome", "recovered");

        let schedule = fs::read_to_string(sandbox.state_dir().join("schedule.json")).unwrap();
        assert!(schedule.contains("\"pid\""), "the second run leaves a lookout: {schedule}");

        // Only the first has a sidecar, which saw when it died.
        for (name, bound) in [("first", ""), ("second", "up to ")] {
            let listed = run(&sandbox, &["incidents", "--target", name], 0).stdout;
            let length = listed.split_once("recovered in ").expect(&listed).1;
            let length = length.split_once(" (").unwrap().0;
            let seconds = length.strip_prefix(bound).and_then(|it| it.strip_suffix(" s"));
            let seconds: i64 = seconds.and_then(|it| it.parse().ok()).expect(&listed);
            println!("measured: {name} was down for {length}");
            // Cron's next run is at the full minute.
            assert!(seconds >= 58 - killed.as_second() % 60, "killed at {killed}: {listed}");

            let message = format!("was restarted, and is back online after {length}");
            wait_for_ok("the message", || {
                let texts = pages.texts();
                let is_it = |text: &String| text.contains(name) && text.contains(&message);
                if texts.iter().any(is_it) {
                    Ok(())
                } else {
                    Err(format!("no {message:?} in {texts:?}"))
                }
            });
            show(&browser, name);
            let uptime = listed.split_once("uptime ").unwrap().1.split_once(' ').unwrap().0;
            assert_ne!(uptime, "100%");
            says(
                &browser,
                &[
                    &format!("down {length}: "),
                    &format!("1 outage ({length} down)"),
                    "Telegram told.",
                ],
            );
            assert_eq!(browser.count("#timeline li"), 1, "{}", browser.text());
            assert_eq!(browser.texts("#uptime [aria-pressed=true] b"), [uptime]);
        }
    });
}
