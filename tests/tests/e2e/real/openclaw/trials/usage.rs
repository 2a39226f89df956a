//! Money: counts that agree with the provider's, limits and loops.

use readiness_tests::real::{Bill, MeteredModel};
use readiness_tests::{Signal, wait_for};
use serde_json::json;

use super::SHARED_DATABASE;
use super::faults::run;
use crate::prober::{Printed, configure};
use crate::real::usage::{
    PERSON, answer_as_a_bot, expect_bill, expect_days, same_call, varied_work_and_polling, work,
};

#[test]
#[ignore = "needs OpenClaw: run tests/openclaw"]
fn spending_and_loops() {
    run("Usage", |lab, trial| {
        let (claw, bot, model) = (trial.claw, &trial.claw.telegram, MeteredModel::start());
        claw.configure(|config| {
            let (provider, price) =
                (&mut config["models"]["providers"]["lab"], MeteredModel::USD_PER_MILLION);
            provider["baseUrl"] = model.url().into();
            provider["models"][0]["cost"] =
                json!({"input": price, "output": price, "cacheRead": price, "cacheWrite": 0});
            config["agents"]["defaults"]["compaction"] =
                json!({"mode": "default", "keepRecentTokens": 50});
            config["commands"] = json!({"ownerAllowFrom": [format!("telegram:{PERSON}")]});
        });
        let gateway = claw.start_gateway();

        work(
            &model,
            bot,
            "A long task.",
            varied_work_and_polling("exec", ("process", json!({"action": "list"}))),
        );
        let before = model.bill_of_turns();
        wait_for("OpenClaw to review that long turn", || {
            let reviews = "config_machine_state WHERE value_json LIKE '%experienceReviews%'";
            claw.count(SHARED_DATABASE, reviews) == 1
        });
        // It keeps no price of a review, and no record of the calls that write a summary.
        let unrecorded_usd = model.bill_of_turns().usd() - before.usd();
        assert!(unrecorded_usd > 0.0);
        let bill = || Bill { unrecorded_usd, ..model.bill_of_turns() };
        work(
            &model,
            bot,
            "Hand it on.",
            vec![(
                "tool_call",
                json!({"id": "sessions_spawn", "args": {"task": "Say hello.", "cleanup": "delete"}}),
            )],
        );
        claw.add_job(&["--at", "1s", "--session", "isolated", "--message", "Sum it up."]);
        wait_for("the job and the subagent", || {
            model.was_asked("] Sum it up.") && model.was_asked("[Subagent Task]")
        });
        expect_bill(|| trial.sidecar.report(), bill);
        trial.expect_well();
        answer_as_a_bot(bot);
        trial.confirm("two bots answer each other");
        expect_bill(|| trial.sidecar.report(), bill);

        // Across a restart of the gateway, a compaction and a new session, and then with no sidecar.
        gateway.signal(Signal::TERM);
        wait_for("the gateway to go", || !gateway.is_alive());
        claw.start_gateway();
        bot.ask(PERSON, "/compact", "Compacted");
        bot.ask(PERSON, "/new", "session");
        bot.ask(PERSON, "Go on.", "Done");
        expect_bill(|| trial.sidecar.report(), bill);
        expect_days(&trial.sidecar, bill());
        trial.expect_well();
        expect_bill(
            || lab.server(&["check", "--json", "--home"]).arg(&claw.home).run().json(),
            bill,
        );
        let afresh = lab.server(&["check", "--json", "--home"]).arg(&claw.home);
        let afresh = afresh.env("READINESS_STATE_DIR", lab.path("empty")).run().json();
        expect_bill(|| afresh.clone(), bill);
        let second = claw.start_sidecar(&["--daily-cost", "off"]);
        expect_bill(|| second.report(), bill);

        model.set_next_input_tokens(21_000_000);
        bot.ask(PERSON, "Read the library.", "Done");
        trial.confirm("over 20 USD in a day");
        super::super::expect_detail(&second, "usage", "over daily tokens");

        bot.ask(PERSON, "/new", "session");
        work(&model, bot, "Get stuck.", same_call("exec"));
        trial.confirm("same tool call 22 times");

        configure(
            lab,
            "",
            "[[target]]\nkind = 'openclaw'\non_overspend = 'pause'\nbackup_every = 0",
        );
        let paged = lab.prober(&[]).run();
        paged
            .says("the main chat made the same call of exec 22 times")
            .says("most by the main chat on test-model");
        paged.says("It is stopped, since it has no pause of its own.");
        assert!(claw.gateway().is_none());
    });
}
