//! The message about a recovery says when people wrote in vain.

use jiff::Timestamp;
use readiness_tests::real::{Telegram, with_hermes};
use readiness_tests::wait_for_ok;

use crate::prober::{check, configure, kill_gateway};

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn a_recovery_gives_the_times_of_the_messages_that_its_start_has_dropped() {
    with_hermes(|lab| {
        let (home, bot) = (lab.home(), Telegram::start(lab.home()));
        configure(lab, "recheck_interval_seconds = 1", "[[target]]\nbackup_every = 0");
        home.start_gateway();
        let crash_and_write = |words| {
            check(lab, 0);
            kill_gateway(home);
            bot.write(2, words);
            let written = Timestamp::now();
            let said = wait_for_ok("the recovery", || {
                let said = lab.prober(&[]).run().stdout;
                if said.contains("back online") { Ok(said) } else { Err(said) }
            });
            println!("{said}");
            (written, said)
        };

        let (written, said) = crash_and_write("This is lost.");
        let times = said.split_once("sent between ").and_then(|(_, it)| it.split_once(" UTC"));
        let (from, to) = times.and_then(|(it, _)| it.split_once(" and ")).expect(&said);
        // Across midnight the times have their days.
        let form = if from.contains(' ') { "%b %-d %H:%M" } else { "%H:%M" };
        let minute = |seconds| {
            (written + jiff::SignedDuration::from_secs(seconds)).strftime(form).to_string()
        };
        assert!([0, -60].map(minute).contains(&from.into()), "{written}: {said}");
        assert!([59, 119, 179, 239].map(minute).contains(&to.into()), "{written}: {said}");
        bot.ask(2, "Hello.", "Done");
        assert!(!lab.model.question_with("Hello.").contains("This is lost."));

        let drops = "platforms.telegram.extra.drop_pending_on_cold_boot";
        home.hermes(&["config", "set", drops, "false"]).run().expect_code(0);
        let (_, said) = crash_and_write("This is kept.");
        assert!(!said.contains("write again"), "{said}");
        lab.model.wait_for_question("This is kept.");
    });
}
