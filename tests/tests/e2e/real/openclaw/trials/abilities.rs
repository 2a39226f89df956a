//! A gateway that goes on with less than it had: a model, a chat, its tools or its hearing.

use readiness_tests::real::{McpServer, Mode, Model, Sending};
use readiness_tests::wait_for;
use serde_json::json;

use super::super::check_of;
use super::faults::run;
use crate::real::pager::{ENDED, Pager};
use crate::real::stopwatch::fault_begins;

#[test]
#[ignore = "needs OpenClaw: run tests/openclaw"]
fn a_lost_server_model_chat_and_bot() {
    run("Lost abilities", |lab, trial| {
        let (claw, bot, paid) = (trial.claw, &trial.claw.telegram, Model::start());
        let [notes, files] = ["notes", "files"].map(|name| McpServer::new(lab, name));
        notes.set_broken(true);
        claw.configure(|config| {
            let mut provider = config["models"]["providers"]["lab"].clone();
            provider["baseUrl"] = paid.url().into();
            config["models"]["providers"]["paid"] = provider;
            config["agents"]["defaults"]["model"]["fallbacks"] = json!(["paid/test-model"]);
            config["agents"]["ownership"] = "explicit".into();
            config["agents"]["entries"] = json!({"main": {}, "work": {}});
            config["bindings"] = json!([{"agentId": "work", "match": {"channel": "telegram"}}]);
            config["session"] = json!({"dmScope": "per-channel-peer"});
            config["mcp"] = json!({"servers": {"notes": notes.entry(), "files": files.entry()}});
        });
        bot.displace_polls(1);
        claw.start_gateway();
        wait_for("the conflict", || bot.has_displaced_all());
        trial.confirm("one 409 just after a start");
        let pager = Pager::new(lab, "kind = 'openclaw'");
        pager.is_quiet();

        let turns = |field: &str| check_of(&trial.sidecar, "turns")[field].as_u64();
        bot.ask(2, "Hello.", "Done");
        trial.confirm("MCP server fails to start");
        assert!(files.has_run() && check_of(&trial.sidecar, "mcp")["failed"] == 1);
        pager.says_once(&["notes (server failed)"]);

        [&lab.model, &paid].into_iter().for_each(|model| model.set(Mode::RejectWords("Poison")));
        bot.ask(4, "Poison.", "failed");
        bot.ask(2, "Hello.", "Done");
        wait_for("the failure to be recorded", || turns("failed") == Some(1));
        trial.confirm("one turn fails in one chat");
        pager.is_quiet();
        bot.ask(4, "Hello?", "failed");
        trial.confirm("every turn fails in one chat");
        pager.says_once(&["work:telegram:direct:4 (chat failing)", "400 Rejected"]);
        bot.ask(4, "Anyone?", "failed");
        wait_for("the failure to be recorded", || turns("failed") == Some(3));
        pager.is_quiet();
        notes.set_broken(false);
        bot.ask(4, "/new", "ession");
        bot.ask(4, "Hello again.", "Done");
        pager.says(&[ENDED, "direct:4", "notes"]);
        trial.expect_well();

        // A 429 does the same, after 2 minutes of retries in each turn.
        lab.model.set(Mode::Reject(404));
        bot.ask(2, "One.", "Done");
        wait_for("the turn to count", || {
            check_of(&trial.sidecar, "fallback")["turns_in_a_row"] == 1
        });
        trial.confirm("one turn on the fallback model");
        pager.is_quiet();
        bot.ask(2, "Two.", "Done");
        trial.confirm("fallback model answers every turn");
        pager.says_once(&[
            "agent work",
            "paid/test-model has answered 2 turns in a row",
            "not found",
        ]);
        lab.model.set(Mode::Answer);
        bot.ask(2, "Three.", "Done");
        pager.says(&[ENDED, "fallback"]);

        bot.displace_polls(2);
        fault_begins();
        pager.says_once(&["telegram (another program takes its messages)", "terminated by other"]);
        trial.confirm("second poller has the bot's token");
        pager.says(&[ENDED, "another program"]);
        bot.ask(2, "Hello.", "Done");

        bot.set(Sending::Revoked);
        trial.confirm("bot's token revoked");
        pager.says_once(&["telegram (bot refused)", "Unauthorized", "a new one"]);
    });
}
