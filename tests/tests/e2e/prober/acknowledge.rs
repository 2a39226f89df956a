//! `prober ack`.

use super::{Printed, check, fail_jobs, kill_gateway, pass_time, run, summary, watched};
use crate::pages::PAGE_ONLY;
use crate::pages::services::{Kind, Service};

#[test]
fn it_ends_the_reminders_of_one_fault_until_that_fault_changes() {
    let chat = Service::start(Kind::Telegram);
    let sandbox = watched("", &format!("[[target]]\nbackup_every = 0\n{}", chat.obeying()));
    let after_a_day = |code| {
        pass_time(&sandbox, 86_400);
        check(&sandbox, code);
    };
    run(&sandbox, &["ack"], 3).says("no fault is open");
    fail_jobs(sandbox.home(), &["trivia", "payroll run"]);
    check(&sandbox, 1);
    chat.got(&["needs attention"]);
    run(&sandbox, &["ack"], 3).says("say which").says("(trivia)").says("(payroll run)");
    run(&sandbox, &["ack", "lunch"], 3).says("no open fault has those words");

    run(&sandbox, &["ack", "TRIVIA"], 0).says("no more reminders");
    check(&sandbox, 1);
    after_a_day(1);
    let reminder = chat.got(&["still needs attention: jobs: payroll"]).concat();
    assert!(!reminder.contains("trivia") && reminder.contains("ack payroll+run"), "{reminder}");
    chat.say("/ack payroll+run");
    check(&sandbox, 1);
    check(&sandbox, 1);
    chat.got(&["no more reminders", "hermes is up"]);
    after_a_day(1);
    chat.got(&[]);
    let episodes = summary(&sandbox)["targets"][0]["episodes"].take();
    assert_eq!(
        episodes.as_array().unwrap().iter().filter(|it| it["acknowledged"] == true).count(),
        2
    );

    fail_jobs(sandbox.home(), &["payroll run"]);
    check(&sandbox, 1);
    chat.got(&["no longer has this trouble: jobs: trivia"]);
    fail_jobs(sandbox.home(), &["payroll run", "trivia"]);
    check(&sandbox, 1);
    after_a_day(1);
    chat.got(&["needs attention: jobs: trivia", "still needs attention: jobs: trivia"]);
}

#[test]
fn an_outage_that_is_known_is_paged_again_only_for_news() {
    let chat = Service::start(Kind::Telegram);
    let sandbox = watched(PAGE_ONLY, &chat.table());
    kill_gateway(sandbox.home());
    check(&sandbox, 2);
    let is_acknowledged = || summary(&sandbox)["targets"][0]["incidents"][0]["acknowledged"].take();
    assert_eq!(is_acknowledged(), false);
    run(&sandbox, &["ack"], 0).says("dead");
    check(&sandbox, 2);
    assert_eq!(is_acknowledged(), true);
    pass_time(&sandbox, 86_400);
    check(&sandbox, 2);
    chat.got(&["hermes is dead"]);
    sandbox.home().write("config.yaml", "- a list");
    check(&sandbox, 2);
    chat.got(&["a restart would fail"]);
}
