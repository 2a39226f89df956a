//! Starts of the real gateway that are slow, or that it refuses.

use std::fs;
use std::os::unix::fs::symlink;

use readiness_tests::real::{Telegram, with_hermes};

use crate::prober::origin::Memory;
use crate::prober::{Printed, check, configure, journal, kill_gateway};

/// Keeps Hermes busy where it opens its database, which is where a migration does.
const MIGRATION: &str = "
import os, sys
def migrate(event, arguments):
    if event == 'sqlite3.connect' and 'state.db' in str(arguments[0]):
        while os.path.exists(os.path.expanduser('~/migrating')): pass
sys.addaudithook(migrate)
";

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn a_successor_that_is_migrating_is_paged_and_left_to_finish() {
    with_hermes(|lab| {
        let home = lab.home();
        lab.write("overlay/sitecustomize.py", MIGRATION);
        let target = format!("[[target]]\nenv = {{ PYTHONPATH = {:?} }}", lab.path("overlay"));
        configure(lab, "restart_grace_period_seconds = 25", &target);
        home.start_gateway();
        check(lab, 0);

        let migrating = lab.write("migrating", "");
        kill_gateway(home);
        check(lab, 2).says("its start is slow, but is making progress");
        check(lab, 2);
        fs::remove_file(migrating).unwrap();
        home.wait_for_gateway("running");
        check(lab, 0).says("back online");
        assert_eq!(home.starts(), 2);
    });
}

/// Hermes asks the old gateway whose it is. One that is frozen cannot say, so Hermes goes by its command line.
#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn a_takeover_that_is_refused_has_its_reason_on_the_page() {
    with_hermes(|lab| {
        let home = lab.home();
        configure(lab, "hung_after_seconds = 0\nmissed_checks_before_action = 1", "");
        symlink(lab.bin().join("hermes"), lab.bin().join("agent")).unwrap();
        lab.command("agent").args(&["gateway", "run"]).start();
        let old = home.wait_for_gateway("running");
        check(lab, 0);

        old.freeze();
        check(lab, 0).says("back online").says("graceful restart: exit 1 (Refusing --replace: PID");
        old.expect_gone();
    });
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn a_bots_token_and_a_models_key_that_only_the_shell_had_outlast_a_crash() {
    with_hermes(|lab| {
        let (home, _memory) = (lab.home(), Memory::of(lab));
        let telegram = Telegram::start(home);
        let dotenv = home.read(".env");
        let line = dotenv.lines().find(|it| it.starts_with("TELEGRAM_BOT_TOKEN")).unwrap();
        home.write(".env", dotenv.replace(line, ""));
        home.write(
            "config.yaml",
            home.read("config.yaml").replace("api_key: test", "api_key: '${OF_THE_MODEL}'"),
        );
        let (name, token) = line.split_once('=').unwrap();
        let by_hand = home.hermes(&["gateway", "run", "-v"]).env(name, token);
        by_hand.env("OF_THE_MODEL", "only-in-the-shell").start();
        home.wait_for_gateway("running");
        configure(lab, "", "");
        check(lab, 0);
        lab.prober(&["doctor"])
            .run()
            .says("only its environment has OF_THE_MODEL, TELEGRAM_BOT_TOKEN,");

        kill_gateway(home);
        lab.prober(&[]).under_cron().run().expect_code(0).says("back online");
        assert!(journal(lab).contains("gateway run -v as process"), "{}", journal(lab));
        telegram.ask(9, "Hello", "Done");
        let environment =
            fs::read(format!("/proc/{}/environ", home.gateway().unwrap().pid)).unwrap();
        assert!(String::from_utf8_lossy(&environment).contains("OF_THE_MODEL=only-in-the-shell"));
    });
}
