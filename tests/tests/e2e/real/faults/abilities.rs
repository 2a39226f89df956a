//! A gateway that goes on with less than it had: a model, a chat, its tools or its hearing.

use jiff::Timestamp;
use readiness_tests::real::{Lab, McpServer, Mode, Model, Sending, Telegram};
use readiness_tests::{Home, Signal, wait_for};
use serde_json::{Value, json};

use super::Trial;
use crate::real::pager::{ENDED, Pager};
use crate::real::stopwatch::fault_begins;

impl Trial {
    fn check(&self, name: &str) -> Value {
        self.sidecar.report()["readiness"]["checks"][name].take()
    }

    /// A profile that the gateway will serve, with a bot of its own.
    fn add_profile(&self, lab: &Lab) -> (Home, Telegram) {
        self.home.hermes(&["profile", "create", "work"]).run().expect_code(0);
        let work = lab.add_home("volume/home/profiles/work");
        let bot = Telegram::start(&work);
        (work, bot)
    }

    fn pager<'a>(&self, lab: &'a Lab) -> Pager<'a> {
        let (home, url) = (self.home.path(), self.home.sidecar_url());
        Pager::new(lab, &format!("home = {home:?}\nurl = {url:?}"))
    }
}

/// Telegram dates a message to the second, and no person writes twice in one.
fn wait_for_the_next_second() {
    let now = Timestamp::now().as_second();
    wait_for("the next second", || Timestamp::now().as_second() > now);
}

pub(super) fn a_lost_server_model_and_chat(lab: &Lab) {
    let trial = Trial::new(lab, "volume");
    let (home, paid) = (&trial.home, Model::start());
    let ((work, work_bot), bot) = (trial.add_profile(lab), Telegram::start(home));
    let [notes, files, ledger] = ["notes", "files", "ledger"].map(|it| McpServer::new(lab, it));
    let off = json!({"command": "/bin/false", "enabled": false});
    let fallback = json!([{"provider": "custom", "model": "paid-model", "base_url": paid.url(), "api_key": "test"}]);
    for (home, servers) in [
        (home, json!({"notes": notes.entry(), "files": files.entry(), "old": off})),
        (&work, json!({"ledger": ledger.entry()})),
    ] {
        let rest = "agent: {api_max_retries: 1}\napprovals: {mcp_reload_confirm: false, destructive_slash_confirm: false}\n";
        home.append(
            "config.yaml",
            &format!("mcp_servers: {servers}\nfallback_providers: {fallback}\n{rest}"),
        );
    }
    [&notes, &ledger].into_iter().for_each(|server| server.set_broken(true));
    let gateway = home.start_gateway();
    let pager = trial.pager(lab);

    trial.confirm("MCP server fails to start");
    assert_eq!(["servers", "failed"].map(|it| trial.check("mcp")[it].take()), [3, 2]);
    pager.says_once(&["notes (server failed)", "profile work", "ledger (server failed)"]);
    // The command line's own success is not the gateway's.
    notes.set_broken(false);
    home.hermes(&["chat", "-q", "From the command line."]).run().expect_code(0);
    assert!(notes.has_run(), "{}", home.read("logs/agent.log"));
    pager.is_quiet();
    bot.ask(2, "/reload-mcp", "tool");
    pager.says(&[ENDED, "notes"]);
    work.write(
        "config.yaml",
        work.read("config.yaml").replace(r#""ledger":{"#, r#""ledger":{"enabled":false,"#),
    );
    pager.says(&[ENDED, "ledger"]);
    trial.expect_well();

    for (chat, place) in [(&bot, "fallback"), (&work_bot, "profile work")] {
        lab.model.set(Mode::Reject(429));
        chat.ask(2, "One.", "Done");
        wait_for("the turn to count", || trial.check("fallback")["turns_in_a_row"] == 1);
        trial.confirm("one turn on the fallback model");
        pager.is_quiet();
        chat.ask(2, "Two.", "Done");
        trial.confirm("fallback model answers every turn");
        pager.says_once(&[place, "paid-model has answered 2 turns in a row", "HTTP 429: Rejected"]);
        lab.model.set(Mode::Answer);
        chat.ask(3, "Three.", "Done");
        pager.says(&[ENDED, "fallback"]);
    }

    [&lab.model, &paid].into_iter().for_each(|model| model.set(Mode::RejectWords("Poison")));
    let fail = |text| {
        let failed = trial.check("turns")["failed"].as_u64();
        wait_for_the_next_second();
        bot.write(4, text);
        wait_for("a turn to fail", || trial.check("turns")["failed"].as_u64() > failed);
    };
    fail("Poison.");
    bot.ask(3, "Hello.", "Done");
    trial.confirm("one turn fails in one chat");
    pager.is_quiet();
    fail("Hello?");
    trial.confirm("every turn fails in one chat");
    pager.says_once(&["telegram:dm:4 (chat failing)", "/new"]);
    // Neither its further failures, nor another chat's answer, nor a restart is news.
    ["Anyone?", "Please?"].into_iter().for_each(fail);
    pager.is_quiet();
    bot.ask(3, "Hello.", "Done");
    gateway.end_with(Signal::INT);
    home.start_gateway();
    trial.confirm("every turn fails in one chat");
    pager.has_no_news_of("chat");
    bot.ask(4, "/new", "");
    bot.ask(4, "Hello again.", "Done");
    pager.says(&[ENDED, "telegram:dm:4"]);
    trial.expect_well();

    let said = trial.sidecar.get("/health/detailed").body + &trial.sidecar.stderr();
    assert!(!["notes", "paid-model", "dm:4"].iter().any(|it| said.contains(it)), "{said}");
}

pub(super) fn bots_that_cannot_hear(lab: &Lab) {
    let trial = Trial::new(lab, "volume");
    let home = &trial.home;
    let ((_work, work_bot), bot) = (trial.add_profile(lab), Telegram::start(home));
    let gateway = home.start_gateway();
    let pager = trial.pager(lab);
    bot.displace_polls(1);
    wait_for("the conflict", || home.read("logs/errors.log").contains("polling conflict"));
    trial.confirm("one 409 just after a start");
    pager.is_quiet();

    bot.displace_polls(u32::MAX);
    trial.confirm("second poller has one of two bots' tokens");
    assert_eq!(trial.sidecar.report()["platforms"]["telegram"]["state"], "deaf");
    pager.says_once(&["telegram", "another program takes its messages", "terminated by other"]);
    bot.displace_polls(0);

    work_bot.set(Sending::Revoked);
    fault_begins();
    pager.says_once(&["work:telegram", "bot refused", "a new one"]);
    pager.says(&[ENDED, "another program", "Ask people to write again"]);
    bot.ask(2, "Hello.", "Done");
    trial.confirm("token of one of two bots revoked");

    // A restart is no cure, and no news. The API would be a platform that can hear.
    gateway.end_with(Signal::INT);
    let trial = trial.without_api();
    let home = &trial.home;
    let gateway = home.start_gateway();
    trial.confirm("token of one of two bots revoked");
    pager.has_no_news_of("bot refused");
    bot.set(Sending::Revoked);
    trial.confirm("token of every bot revoked, with no API");
    assert_eq!(home.state()["platforms"]["telegram"]["state"], "connected");
    pager.says_once(&[" telegram", "bot refused"]);

    gateway.end_with(Signal::INT);
    [&bot, &work_bot].into_iter().for_each(|bot| bot.set(Sending::Accept));
    home.start_gateway();
    trial.expect_well();
    pager.says(&[ENDED, "bot refused", "Ask people to write again"]);
}
