//! Money: counts that agree with the provider's, limits and loops.

use readiness_tests::real::{Lab, MeteredModel, Telegram};
use readiness_tests::{Signal, wait_for};
use serde_json::json;

use super::{Trial, jobs};
use crate::prober::Printed;
use crate::real::usage::{
    PERSON, answer_as_a_bot, expect_bill, expect_days, same_call, varied_work_and_polling, work,
};

pub(super) fn spending_and_loops(lab: &Lab) {
    let (mut trial, model) = (Trial::new(lab, "volume"), MeteredModel::start());
    trial.home.hermes(&["profile", "create", "work"]).run().expect_code(0);
    let profile = lab.add_home("volume/home/profiles/work");
    // Hermes reviews a chat in the background every few turns, and records no call that the next turn or a stop
    // cuts off. So only the quiet chat has a review.
    let [bot, profile_bot] = [(&trial.home, 0), (&profile, 2)].map(|(home, turns_to_a_review)| {
        let config = home.read("config.yaml").replace(&lab.model.url(), &model.url());
        let settings = format!(
            "compression: {{protect_last_n: 2, protect_first_n: 0}}\n\
             memory: {{nudge_interval: {turns_to_a_review}}}\nskills: {{creation_nudge_interval: 0}}\n"
        );
        home.write("config.yaml", config + &settings);
        Telegram::start(home)
    });
    let job =
        ["cron", "create", "every 1h", "Sum it up.", "--name", "digest", "--deliver", "local"];
    trial.home.hermes(&job).run().expect_code(0);
    jobs::make_all_due(&trial.home);
    let gateway = trial.home.start_gateway();

    profile_bot.ask(PERSON, "Hello.", "Done");
    profile_bot.ask(PERSON, MeteredModel::FAREWELL, MeteredModel::FAREWELL);
    wait_for("the review", || model.was_asked("Review the conversation above"));
    let poll = json!({"calls": [{"name": "process_manage", "arguments": {"action": "list"}}]});
    work(&model, &bot, "A long task.", varied_work_and_polling("terminal", ("tool_call", poll)));
    work(&model, &bot, "Hand it on.", vec![("delegate_task", json!({"goal": "Say hello."}))]);
    wait_for("the job and the subagent", || {
        model.was_asked("Sum it up.") && model.was_asked("DELEGATION BATCH")
    });
    expect_bill(|| trial.sidecar.report(), || model.bill());
    trial.expect_well();
    answer_as_a_bot(&bot);
    trial.confirm("two bots answer each other");
    bot.ask(PERSON, MeteredModel::FAREWELL, MeteredModel::FAREWELL);
    expect_bill(|| trial.sidecar.report(), || model.bill());

    // With no sidecar, and across a restart of the gateway and a compression.
    trial.sidecar.kill();
    gateway.end_with(Signal::INT);
    trial.home.start_gateway();
    wait_for("a compression", || {
        model.set_next_input_tokens(100_000);
        bot.ask(PERSON, "Fill the context.", "Done");
        bot.ask(PERSON, "Go on.", "Done");
        model.was_asked("You are a summarization agent")
    });
    let check = || lab.server(&["check", "--json", "--home"]).arg(trial.home.path());
    expect_bill(|| check().run().json(), || model.bill());
    expect_bill(
        || check().env("READINESS_STATE_DIR", lab.path("empty")).run().json(),
        || model.bill(),
    );
    trial.sidecar = trial.home.start_sidecar();
    expect_bill(|| trial.sidecar.report(), || model.bill());
    expect_days(&trial.sidecar, model.bill());
    trial.expect_well();

    model.set_next_input_tokens(21_000_000);
    profile_bot.ask(PERSON, "Read the library.", "Done");
    trial.confirm("over 20 USD in a day");
    trial.expect_page(
        lab,
        &["over daily cost: 21", "most by telegram chat 2 of the profile work on test-model (210."],
    );
    let usage = lab.prober(&["usage"]).run().expect_code(0);
    usage.says("  job digest\n").says("  telegram chat 2\n");
    lab.prober(&["brake"]).run().expect_code(0).says("It is paused");
    let before = model.bill_of_turns();
    [&bot, &profile_bot].iter().for_each(|bot| bot.ask(PERSON, "Anyone there?", "paused"));
    assert_eq!(model.bill_of_turns(), before);
    lab.prober(&["start"]).run();
    trial.sidecar.kill();
    trial.sidecar = trial.home.start_sidecar_with(|serve| serve.args(&["--daily-cost", "off"]));
    trial.confirm("over 20 million tokens in a day");

    work(&model, &bot, "Get stuck.", same_call("terminal"));
    trial.confirm("same tool call 22 times");
    trial.expect_page(lab, &["tool loop: telegram chat 2 made the same call of terminal 22 times"]);
}
