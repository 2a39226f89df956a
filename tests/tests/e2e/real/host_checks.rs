//! Host checks on what Hermes itself has written.

use readiness_tests::real::with_hermes;

use crate::prober::{Printed, configure, run};

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn a_scheduled_job_that_fails_in_hermes_is_reported() {
    with_hermes(|lab| {
        let home = lab.home();
        configure(lab, "", "[[host_check]]\nkind = 'hermes_cron'\ninterval = 0");
        home.write("scripts/fail.sh", "exit 1\n");
        let job = ["every 1h", "--name", "digest", "--script", "fail.sh", "--no-agent"];
        home.hermes(&["cron", "create"]).args(&job).run().expect_code(0);
        run(lab, &["--target", "host"], 0);

        home.hermes(&["cron", "run", "digest"]).run();
        home.hermes(&["cron", "tick"]).run();
        run(lab, &["--target", "host"], 1).says("jobs of Hermes have failed: digest");
    });
}
