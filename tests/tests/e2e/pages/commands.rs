//! Commands from chat: only the operator's, and each once.

use readiness_tests::http::Response;
use readiness_tests::{Fault, wait_for};
use serde_json::json;

use super::services::{Author, CHATS, Kind, Service, TOKEN};
use super::*;
use crate::prober::{Printed, configure, journal, run, status};

#[test]
fn only_new_commands_of_an_allowed_person_to_this_bot_are_run_and_each_once() {
    let forms = [
        ("<@77> STATUS", "<@78> restart"),
        ("/Status@prober_bot", "/restart@other_bot"),
        ("<@U77> status", "<@U78> restart"),
    ];
    let (services, sandbox) = (CHATS.map(Service::start), Sandbox::new());
    configure(&sandbox, "", &services.iter().map(Service::obeying).collect::<String>());
    sandbox.home().start_gateway();
    services.iter().for_each(|service| (0..150).for_each(|_| service.say("restart")));
    check(&sandbox, 0).is_silent();
    for (service, (to_us, to_another)) in services.iter().zip(forms) {
        service.say("help");
        service.say_as(Author::Stranger, 0, "restart");
        service.say_as(Author::Bot, 0, "restart");
        service.say(to_another);
        (0..250).for_each(|_| service.say("restart the build when you can"));
        service.say(to_us);
    }
    let runs = [(); 3].map(|()| sandbox.prober(&[]).start());
    runs.iter().for_each(|prober| drop(prober.wait().expect_code(0)));
    check(&sandbox, 0);
    services.iter().for_each(|service| drop(service.got(&["restart [force]", "hermes is up"])));
    assert_eq!(sandbox.home().starts(), 1);
    assert!(journal(&sandbox).contains("66, who is not in `allow_users`"));
}

#[test]
fn an_old_command_is_not_run_and_telegrams_ids_may_begin_anew() {
    let service = Service::start(Kind::Telegram);
    let sandbox = watched("", &service.obeying());
    edit_json(channel_file(&sandbox, "telegram", "inbox.json"), |it| {
        it["began"] = json!("2020-01-01T00:00:00Z")
    });
    service.say_as(Author::Operator, 16, "/restart");
    check(&sandbox, 0);
    check(&sandbox, 0);
    service.got(&["send it again"]);
    assert_eq!(sandbox.home().starts(), 1);
    service.state().last_id = 7;
    service.say("/status");
    check(&sandbox, 0);
    service.got(&["hermes is up"]);
}

#[test]
fn a_restart_is_not_repeated_after_a_kill_and_a_busy_run_does_not_hold_up_commands() {
    let service = Service::start(Kind::Discord);
    let sandbox = watched("", &service.obeying());
    sandbox.home().set_next_faults(&[Fault::HangWhileStarting]);
    service.say("restart");
    let busy = sandbox.prober(&[]).start();
    service.wait_for("restarting hermes");
    sandbox.home().wait_for_gateway("starting");
    service.say("status");
    sandbox.prober(&[]).run();
    service.wait_for("hermes is starting");
    busy.kill();
    sandbox.home().set_present_faults(&[]);
    sandbox.home().wait_for_gateway("running");
    check(&sandbox, 0);
    assert_eq!(sandbox.home().starts(), 2);
    assert_eq!(journal(&sandbox).matches("sent: restart").count(), 1);
    service.wait_for("was restarted on request");
}

#[test]
fn the_daemon_mends_a_broken_config_and_takes_every_control_across_a_reload() {
    let service = Service::start(Kind::Slack);
    let sandbox = watched("", &format!("{}min_priority = 'urgent'", service.obeying()));
    let good = sandbox.home().read("config.yaml");
    sandbox.home().write("config.yaml", "- a list");
    let daemon = sandbox.prober(&["daemon"]).start();
    let ask = |command: &str, answer: &str| {
        service.say(command);
        service.wait_for(answer);
    };
    ask("restart", "send restart hermes force");
    assert_eq!(sandbox.home().starts(), 1);
    ask("restart force", "hermes is up");
    assert_eq!(sandbox.home().starts(), 2);
    touch_config(&sandbox);
    ask("restore", "the last good config is back");
    assert_eq!(sandbox.home().read("config.yaml"), good);
    ["pause", "Pause 30 min", "mute 8h"].iter().for_each(|command| service.say(command));
    ask("status", "Muted for");
    assert!(service.texts().concat().contains("say for how long"));
    assert!(status(&sandbox)["paused_seconds"].is_number());
    ask("resume", "neither paused nor muted");
    assert!(status(&sandbox)["paused_seconds"].is_null());
    sandbox.home().append(".env", "SLACK_ALLOW_ALL_USERS=true\n");
    ask("accept", "accepted: anyone may now talk to it on slack");
    daemon.kill();
    assert_eq!(journal(&sandbox).matches("U42 sent: ").count(), 9);
}

#[test]
fn with_several_targets_a_restart_names_one_and_resets_its_count() {
    let (service, sandbox) = (Service::start(Kind::Telegram), Sandbox::new());
    let work = sandbox.add_home("work");
    let targets = "[[target]]\n[[target]]\nname = 'Work'\nhome = '~/work'\n";
    configure(&sandbox, "max_restarts_per_hour = 1", &format!("{targets}{}", service.obeying()));
    [sandbox.home(), &work].iter().for_each(|home| drop(home.start_gateway()));
    for code in [0, 0, 2] {
        check(&sandbox, code);
        work.gateway().inspect(|gateway| gateway.kill());
    }
    service.got(&["was restarted", "From this chat, send: /logs Work"]);
    ["/restart", "/restart wrok", "/status", "/reboot"].iter().for_each(|text| service.say(text));
    run(&sandbox, &["--target", "hermes"], 0);
    service.got(&[]);
    check(&sandbox, 2);
    service.got(&[
        "say which target",
        "no such target",
        "1 of 2 targets are well.\nWork is dead",
        "no such command",
    ]);

    service.say("/restart work");
    check(&sandbox, 0);
    service.wait_for("restarting Work");
    service.wait_for("Work is back online");
    work.gateway().unwrap().kill();
    check(&sandbox, 0).says("was restarted");
    assert_eq!(sandbox.home().starts(), 1);
}

#[test]
fn telegram_is_not_read_with_an_agents_token_but_still_gets_pages() {
    for file in [".hermes/.env", ".hermes/profiles/work/.env", ".claude/channels/telegram/.env"] {
        let (service, sandbox) = (Service::start(Kind::Telegram), Sandbox::new());
        configure(&sandbox, "", &service.obeying());
        sandbox.write(file, format!("\u{feff}TELEGRAM_BOT_TOKEN=\"{TOKEN}\"\r\n"));
        sandbox.home().start_gateway();
        check(&sandbox, 3);
        service.got(&["make a second bot"]);
        run(&sandbox, &["doctor"], 1).says("make a second bot").says(file);
        assert!(!service.server.requests().iter().any(|it| it.path.ends_with("getUpdates")));
    }
}

#[test]
fn a_token_that_is_only_in_the_environment_of_an_agent_or_its_container_is_not_read_with() {
    for target in ["", "container = 'work'"] {
        let (service, sandbox) = (Service::start(Kind::Telegram), Sandbox::new());
        configure(&sandbox, "", &format!("[[target]]\n{target}\n{}", service.obeying()));
        let mut gateway = sandbox.home().hermes(&["gateway", "run"]);
        if target.is_empty() {
            gateway = gateway.env("TELEGRAM_BOT_TOKEN", TOKEN);
        }
        gateway.start();
        wait_for("the gateway", || sandbox.home().state()["gateway_state"] == "running");
        if !target.is_empty() {
            sandbox.prober(&[]).run();
            sandbox.prober(&["doctor"]).run().says("Docker does not say whether");
            let config = json!({"Env": [format!("TELEGRAM_BOT_TOKEN={TOKEN}")]});
            let shown = json!([{"State": {"Status": "running"}, "Config": config}]);
            sandbox.install_script("docker", &format!("echo '{shown}'"));
        }
        check(&sandbox, 3);
        service.wait_for("its token is also in the environment of hermes");
        assert!(!service.server.requests().iter().any(|it| it.path.ends_with("getUpdates")));
    }
}

#[test]
fn a_conflict_is_reported_and_a_command_outlasts_an_outage_and_a_rate_limit_is_kept() {
    let service = Service::start(Kind::Telegram);
    let sandbox = watched("", &service.obeying());
    service.say("/help");
    service.answer_all(Some(Response::new(502)));
    check(&sandbox, 0).is_silent();
    service.answer_all(None);
    service.state().has_webhook = true;
    check(&sandbox, 3);
    service.got(&["HTTP 409"]);
    run(&sandbox, &["doctor"], 1).says("it has a webhook");
    service.state().has_webhook = false;
    check(&sandbox, 0);
    service.got(&["/logs", "no longer"]);

    service.answer_all(Some(Response::new(429).with_header("retry-after", "900")));
    check(&sandbox, 0);
    let asked = service.server.requests().len();
    let daemon = sandbox.prober(&["daemon"]).start();
    wait_for("the daemon", || daemon.stderr().contains("is watching"));
    check(&sandbox, 0);
    assert_eq!(service.server.requests().len(), asked);
}

#[test]
fn a_command_in_another_telegram_topic_is_not_for_the_prober() {
    let service = Service::start(Kind::Telegram);
    let sandbox = watched("", &format!("{}thread_id = 3", service.obeying()));
    for (topic, answers) in [(None, &[][..]), (Some(4), &[]), (Some(3), &["hermes is up"])] {
        service.state().topic = topic;
        service.say("/status");
        check(&sandbox, 0);
        service.got(answers);
    }
}

#[test]
fn two_channels_that_read_one_chat_obey_a_command_once() {
    let (service, sandbox) = (Service::start(Kind::Discord), Sandbox::new());
    configure(&sandbox, "", &service.obeying().repeat(2));
    sandbox.home().start_gateway();
    sandbox.prober(&[]).run();
    service.say("help");
    sandbox.prober(&[]).run();
    assert_eq!(journal(&sandbox).matches("sent: help").count(), 1);
    run(&sandbox, &["doctor"], 1).says("the channel discord reads the same chat");
}
