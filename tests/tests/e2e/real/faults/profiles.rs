//! Faults in a profile that the gateway serves beside its own.

use readiness_tests::real::{Lab, Mode, Sending, Telegram};

use super::{Trial, jobs};

pub(super) fn faults_in_another_profile(lab: &Lab) {
    let trial = Trial::new(lab, "volume");
    let home = &trial.home;
    ["work", "idle"]
        .into_iter()
        .for_each(|name| drop(home.hermes(&["profile", "create", name]).run().expect_code(0)));
    let work = lab.add_home("volume/home/profiles/work");
    let (own_bot, bot) = (Telegram::start(home), Telegram::start(&work));
    jobs::create(&work, "payroll", "echo no such table >&2; exit 1\n", "local");
    jobs::make_all_due(&work);
    home.start_gateway();
    let check = |name: &str| trial.sidecar.report()["readiness"]["checks"][name].take();
    trial.confirm("job of another profile fails");
    assert_eq!(check("jobs")["other_profile"], true);
    trial.expect_page(lab, &["jobs of the profile work: payroll (job failed): ", "no such table"]);
    work.hermes(&["cron", "pause", "payroll"]).run().expect_code(0);
    trial.expect_well();

    lab.model.set(Mode::Reject(400));
    [2, 3].into_iter().for_each(|person| bot.write(person, "Hello?"));
    trial.confirm("turns of another profile fail");
    // An answer in one profile says nothing of another.
    lab.model.set(Mode::Answer);
    own_bot.ask(2, "Hello.", "Done");
    trial.expect_page(lab, &["turns of the profile work: turns failing", "HTTP 400: Rejected"]);
    bot.ask(2, "And now?", "Done");
    trial.expect_well();

    bot.set(Sending::Refuse(400, "Bad Request: refused"));
    [2, 3].into_iter().for_each(|person| bot.write(person, "Hello?"));
    trial.confirm("replies of another profile refused");
    trial.expect_page(lab, &["replies failing (on work:telegram", "efused"]);
    bot.set(Sending::Accept);
    bot.ask(2, "And now?", "Done");
    trial.expect_well();

    // Its work is the gateway's, which a restart would cut off.
    lab.model.set(Mode::Hold);
    bot.write(2, "A long one.");
    trial.sidecar.wait_for_report("its turn", |report| {
        report["readiness"]["checks"]["turns"]["waiting"] == 1
    });
    bot.ask(2, "/stop", "topped");

    lab.prober(&[]).run().expect_code(0);
    home.hermes(&["-p", "work", "gateway", "stop"]).run().expect_code(0);
    trial
        .sidecar
        .wait_for_report("its bot to go", |report| report["platforms"]["work:telegram"].is_null());
    lab.prober(&[]).run().expect_code(0);
}

/// The gateway does not list such a profile, and runs its jobs all the same.
pub(super) fn a_profile_that_is_made_while_the_gateway_runs(lab: &Lab) {
    let trial = Trial::new(lab, "volume");
    trial.home.start_gateway();
    trial.home.hermes(&["profile", "create", "work"]).run().expect_code(0);
    let work = lab.add_home("volume/home/profiles/work");
    jobs::create(&work, "payroll", "exit 1\n", "local");
    jobs::make_all_due(&work);
    trial.confirm("job of a new profile fails");
    trial.expect_page(lab, &["jobs of the profile work: payroll (job failed)"]);
}
