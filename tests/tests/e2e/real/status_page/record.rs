//! The page tells what the prober's record does.

use readiness_tests::http::Response;
use readiness_tests::{Fault, Sandbox, wait_for};

use super::night::look_at;
use super::{does_not_say, open, says, show, start_sidecar};
use crate::pages::services::{Kind, Service};
use crate::prober::{be_away, check, configure, kill_gateway, run, watched};

/// The machine's own disk may be over 90%.
const FIRST: &str = "[[target]]\nhome = '~/.hermes'\ndisk_percent = 100\n";
const GOOD_CONFIG: &str = "model:\n  default: test-model\n";

#[test]
#[ignore = "needs Chromium: run tests/real-world"]
fn each_gateways_faults_stops_and_unwatched_times_stay_in_its_timeline_once() {
    let (sandbox, pages) = (Sandbox::new(), Service::start(Kind::Telegram));
    let homes = [("hermes", sandbox.home().clone()), ("second", sandbox.add_home("second"))];
    let second = "[[target]]\nname = 'second'\nhome = '~/second'\ndisk_percent = 100\n";
    configure(&sandbox, "", &format!("{FIRST}{second}{}", pages.table()));
    homes.iter().for_each(|(_, home)| drop(home.start_gateway()));
    let sidecar = start_sidecar(&sandbox);
    check(&sandbox, 0);
    let browser = open(&sandbox, &sidecar.url("/status"), &sidecar);
    says(&browser, &["2 up.", "no fault was seen"]);

    for (name, home) in &homes {
        show(&browser, name);
        home.write("config.yaml", "model: [\n");
        wait_for("the fault", || sandbox.prober(&[]).run().code == 1);
        let restore = format!("prober restore --target {name}");
        says(&browser, &["so far: Config: invalid config. Telegram told.", &restore]);
        run(&sandbox, &["ack", "config"], 0);
        check(&sandbox, 1);
        says(&browser, &["Telegram told. Acknowledged."]);
        home.write("config.yaml", GOOD_CONFIG);
        wait_for("the fault's end", || sandbox.prober(&[]).run().code == 0);
        says(&browser, &["All is well", " s: Config: invalid config. Telegram told.", " 1 fault."]);
        assert_eq!(browser.count("#timeline li"), 1, "{}", browser.text());

        run(&sandbox, &["stop", "--target", name], 0);
        check(&sandbox, 0);
        says(&browser, &["so far: Stopped on purpose."]);
        run(&sandbox, &["start", "--target", name], 0);
        check(&sandbox, 0);
        says(&browser, &["All is well", " s: Stopped on purpose.", " 1 fault."]);
        assert_eq!(browser.count("#timeline li"), 2, "{}", browser.text());
    }

    be_away(&sandbox, 600);
    check(&sandbox, 0);
    for (name, _) in &homes {
        show(&browser, name);
        says(
            &browser,
            &["unknown 10 min: the prober was not watching.", "Some of that time is unknown."],
        );
    }
    look_at(&browser, "record");
}

#[test]
#[ignore = "needs Chromium: run tests/real-world"]
fn nobody_is_told_to_start_a_gateway_that_the_prober_has_in_hand() {
    let sandbox = watched("restart_cooldown_seconds = 600", FIRST);
    let (home, sidecar) = (sandbox.home(), start_sidecar(&sandbox));
    let browser = open(&sandbox, &sidecar.url("/status"), &sidecar);
    let says_only = |words: &[&str]| {
        says(&browser, words);
        does_not_say(&browser, &["Start the gateway"]);
    };
    says_only(&["All is well"]);

    home.set_faults(&[Fault::HangWhileStarting]);
    kill_gateway(home);
    says_only(&["Down", "prober status"]);
    let restart = sandbox.prober(&[]).start();
    says_only(&["Restarting", "A restart is under way."]);
    home.set_faults(&[]);
    restart.wait().expect_code(0);

    kill_gateway(home);
    check(&sandbox, 2);
    says_only(&["Down", "A restart is 9 min away.", "Cooling down.", "prober restart"]);
    look_at(&browser, "cooldown");

    run(&sandbox, &["stop"], 0);
    says_only(&["It stays so until someone starts it.", "prober start"]);
    check(&sandbox, 0);
    says_only(&["Then stopped on purpose.", "so far: Stopped on purpose.", "2 outages"]);
    does_not_say(&browser, &["A restart is", "Cooling down. Wait"]);
    let tones = ["#verdict.off", "[data-check=process].off", "#timeline li.bad"];
    assert_eq!(tones.map(|it| browser.count(it)), [1, 1, 2]);
    look_at(&browser, "stopped-after-a-crash");

    // With no cooldown set, a certain death gets a back-off, which the run waits out.
    sandbox.write_config(&format!("[thresholds]\nstable_after_seconds = 0\n{FIRST}"));
    run(&sandbox, &["start"], 0);
    kill_gateway(home);
    check(&sandbox, 0);
    says_only(&["All is well"]);
    kill_gateway(home);
    sandbox.prober(&[]).start();
    says_only(&["Down", "A restart is ", " s away."]);
}

#[test]
#[ignore = "needs Chromium: run tests/real-world"]
fn a_failing_channel_and_a_broken_config_are_each_told_as_itself() {
    let pages = Service::start(Kind::Webhook);
    let sandbox = watched("", &format!("{FIRST}{}", pages.table()));
    let sidecar = start_sidecar(&sandbox);
    let browser = open(&sandbox, &sidecar.url("/status"), &sidecar);
    pages.answer_all(Some(Response::new(404)));
    kill_gateway(sandbox.home());
    wait_for("the channel to count as failing", || sandbox.prober(&[]).run().code == 3);
    says(
        &browser,
        &["Pages are not getting out.", "Up, but pages are failing", "Webhook not yet told"],
    );
    assert_eq!(sidecar.get("/fleet").json()["prober"]["faults"], 1);
    assert_eq!(browser.texts("#notices code"), ["prober notify-test"]);

    sandbox.write_config("[[target]\n");
    check(&sandbox, 3);
    says(&browser, &["The prober has a fault: config broken.", "Mend the prober's config file."]);
    assert_eq!(browser.texts("#notices code"), ["prober doctor", "prober notify-test"]);
}
