//! The whole story, from the real gateway through the prober and the sidecar to the page.

use readiness_tests::real::{MeteredModel, Telegram, with_hermes};
use readiness_tests::wait_for;

use super::{open, says, start_sidecar};
use crate::pages::services::{Kind, Service};
use crate::prober::{configure, journal, kill_gateway, run};

#[test]
#[ignore = "needs Hermes and Chromium: run tests/real-world"]
fn work_a_crash_its_recovery_and_a_dead_prober_all_reach_the_page() {
    with_hermes(|lab| {
        let (home, pages) = (lab.home(), Service::start(Kind::Telegram));
        let site = format!("name = 'site'\nkind = 'http'\nurl = '{}/livez'", home.sidecar_url());
        let targets =
            format!("[[target]]\nhome = '~/.hermes'\ndisk_percent = 100\n[[target]]\n{site}\n");
        configure(lab, "check_interval_seconds = 2", &(targets + &pages.table()));
        let model = MeteredModel::start();
        home.write("config.yaml", home.read("config.yaml").replace(&lab.model.url(), &model.url()));
        let chat = Telegram::start(home);
        home.start_gateway();
        let sidecar = start_sidecar(lab);
        let prober = lab.prober(&["daemon"]).start();
        chat.ask(2, "Hello.", "Done");
        let browser = open(lab, &sidecar.url("/"), &sidecar);
        says(&browser, &["All is well", "2 up.", "1 answered"]);
        browser.click("#targets a[href$=hermes]");
        says(&browser, &["Work is getting done", "1 delivered", "3 of 3"]);
        wait_for("a bar of cost and one of tokens", || browser.count("#usage rect") >= 2);

        wait_for("a snapshot", || journal(lab).contains("snapshot, scheduled"));
        kill_gateway(home);
        says(
            &browser,
            &["All is well", ": killed. Restarted. Telegram told.", "2 of 3", "1 outage"],
        );
        assert_eq!(browser.count("#timeline li.bad"), 1);
        browser.screenshot("hermes");

        // Each command that the page offers works as it stands.
        run(lab, &["mute", "1h"], 0);
        says(&browser, &["Pages are muted until"]);
        for offered in browser.texts("#timeline code, #advice code") {
            let words: Vec<_> = offered.strip_prefix("prober ").unwrap().split(' ').collect();
            run(lab, &words, 0);
        }
        wait_for("the mute to end", || !browser.text().contains("Pages are muted"));

        prober.kill();
        says(&browser, &["The prober has stopped running.", "Up, but not watched"]);
    });
}
