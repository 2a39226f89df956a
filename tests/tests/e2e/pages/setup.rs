//! Getting a channel to work: `init`, `doctor` and `notify-test`.

use super::services::{Kind, Service, TOKEN};
use super::*;
use crate::prober::{Printed, configure, run};

#[test]
fn doctor_pages_nobody_and_notify_test_reports_each_channel() {
    let services = all_services();
    let sandbox = watched("", &tables(&services));
    run(&sandbox, &["doctor"], 0).says("Discord knows the webhook").says("Slack takes the token");
    services.iter().for_each(|service| drop(service.got(&[])));
    run(&sandbox, &["notify-test"], 0).says("discord-2: sent");
    services.iter().for_each(|service| drop(service.got(&["test page"])));

    services[3].state().revoked = true;
    run(&sandbox, &["notify-test"], 3).says("slack: refused: invalid_auth").says("ntfy: sent");
    assert_eq!(
        run(&sandbox, &["notify-test", "--json"], 3).json()["channels"][3]["permanent"],
        true
    );
    run(&sandbox, &["doctor"], 1).says("FAIL  channel slack: invalid_auth");
    configure(&sandbox, "", "");
    run(&sandbox, &["notify-test"], 3).says("no [[channel]]");
}

#[test]
fn doctor_explains_discords_empty_text() {
    let service = Service::start(Kind::Discord);
    let sandbox = watched("", &service.obeying());
    run(&sandbox, &["doctor"], 0).says("Read Message History");
    service.say("");
    run(&sandbox, &["doctor"], 0).says("Message Content Intent");
    service.say("hello");
    run(&sandbox, &["doctor"], 0).says("ok    channel discord commands");
}

#[test]
fn init_offers_the_tokens_it_finds_and_ends_with_a_test_page() {
    let (service, sandbox) = (Service::start(Kind::Telegram), Sandbox::new());
    sandbox.home().start_gateway();
    sandbox
        .home()
        .append(".env", &format!("TELEGRAM_BOT_TOKEN={TOKEN}\nTELEGRAM_HOME_CHANNEL=-5\n"));
    sandbox.write(".claude/channels/discord/.env", "DISCORD_BOT_TOKEN=another-token\n");
    run(&sandbox, &["init"], 0).says("init --channel telegram\n").says("--channel discord=ID");
    let url = service.server.url("");
    let init = |wish, code| run(&sandbox, &["init", "--channel", wish, "--api-url", &url], code);
    init("slack", 3).says("no token");
    init("discord", 3).says("say where pages go");
    init("discord=general", 3).says("the channel was not added");
    for _ in 0..2 {
        init("telegram", 0).says("telegram: sent");
        service.got(&["test page"]);
    }
    let config = std::fs::read_to_string(sandbox.path(".config/readiness/prober.toml")).unwrap();
    assert!(config.contains("TELEGRAM_BOT_TOKEN") && !config.contains(TOKEN), "{config}");
}

#[test]
fn off_a_terminal_init_prints_neither_the_new_topic_nor_a_link() {
    let sandbox = Sandbox::new();
    let server =
        readiness_tests::http::Server::start(|_| readiness_tests::http::Response::new(200));
    sandbox.home().start_gateway();
    sandbox.install_script("crontab", "[ \"$1\" = -l ] || cat >~/crontab");
    let url = server.url("");
    let init = |wish, code| {
        run(&sandbox, &["init", "--install", "--channel", wish, "--api-url", &url], code)
    };
    init("ntfy=my topic", 3).says("letters, digits");
    let printed = init("ntfy", 0).says("ntfy: sent").stdout.clone();
    let topic = server.requests()[0].json()["topic"].as_str().unwrap().to_owned();
    let read =
        |name| std::fs::read_to_string(sandbox.path(".config/readiness").join(name)).unwrap();
    assert_eq!(read("ntfy-topic").trim(), topic);
    assert!(!(read("prober.toml") + &printed).contains(&topic) && !printed.contains("sign-in"));
}

#[test]
fn a_wrong_email_setting_is_named() {
    let sandbox = Sandbox::new();
    let good = ["server = '127.0.0.1'", "from = 'a@example.com'", "to = 'b@example.com'"];
    for (setting, error) in [
        ("server = 'smtp://mail.invalid:587'", "the port goes in `port`"),
        ("server = 'mail.invalid'\nencryption = 'none'", "only for a server on this machine"),
        ("port = 70000", "`port` must be from 1 to 65535"),
        ("username = 'a'", "`password` is missing"),
        ("to = []", "`to` must have an address"),
        ("to = 'b@example.com, c@example.com'", "`to` must be one address"),
        ("to = 'b@example.com, C <c@example.com>'", "`to` must be one address"),
        ("from = \"A\\r\\nBcc: c <a@example.com>\"", "`from` must be one address"),
    ] {
        let others = good.iter().filter(|line| !setting.starts_with(&line[..3]));
        let others: String = others.map(|line| format!("{line}\n")).collect();
        configure(&sandbox, "", &format!("[[channel]]\nkind = 'email'\n{others}{setting}"));
        run(&sandbox, &["reset"], 3).says(error);
    }
}
