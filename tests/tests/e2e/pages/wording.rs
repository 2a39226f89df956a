//! What is said, to whom, and what never is.

use serde_json::json;

use super::services::{CHATS, Kind, Service, TOKEN};
use super::*;
use crate::prober::{configure, journal, pass_time, run, state_files};

#[test]
fn an_outage_is_one_page_then_reminders_at_growing_intervals_then_back_online() {
    let service = Service::start(Kind::Telegram);
    let sandbox = bereaved(&service.obeying());
    let path = sandbox.path(".config/readiness/prober.toml");
    let config = std::fs::read_to_string(path).unwrap();
    let config =
        config.replace("[thresholds]", "host = 'web1'\n[thresholds]\nremind_after_seconds = '1h'");
    sandbox.write_config(&config);
    check(&sandbox, 2);
    let page = service.got(&[DOWN]).concat();
    assert!(
        page.starts_with("web1: hermes is dead") && page.ends_with("Restart it by hand."),
        "{page}"
    );
    for pages in [&["hermes is still dead after 1 h"][..], &[], &["still dead after 3 h"]] {
        pass_time(&sandbox, 3600);
        check(&sandbox, 2);
        service.got(pages);
    }
    revive(&sandbox, 0);
    service.got(&["web1: hermes is back online after 3 h"]);
}

#[test]
fn a_quick_recovery_is_one_message_for_those_who_want_it_unless_muted() {
    let [all, urgent] = [Kind::Ntfy, Kind::Ntfy].map(Service::start);
    let sandbox = watched("", &format!("{}{}min_priority = 'Urgent'", all.table(), urgent.table()));
    kill_gateway(sandbox.home());
    check(&sandbox, 0);
    all.got(&["hermes was dead, was restarted, and is back online"]);
    run(&sandbox, &["mute", "1h"], 0);
    kill_gateway(sandbox.home());
    check(&sandbox, 0);
    all.got(&[]);
    urgent.got(&[]);
}

#[test]
fn a_check_that_hovers_is_one_incident() {
    let service = Service::start(Kind::Webhook);
    let sandbox = watched("resolve_after_seconds = 600", &service.table());
    let good = sandbox.home().read("config.yaml");
    for config in ["- a list", &good, "- a list", &good] {
        sandbox.home().write("config.yaml", config);
        sandbox.prober(&[]).run();
    }
    service.got(&["needs attention"]);
    pass_time(&sandbox, 601);
    check(&sandbox, 0);
    service.got(&["no longer"]);
}

#[test]
fn targets_that_fail_together_make_one_digest() {
    let (service, sandbox) = (Service::start(Kind::Slack), Sandbox::new());
    let homes = ["a", "b", "c", "d"].map(|name| (name, sandbox.add_home(name)));
    let targets =
        homes.iter().map(|(name, _)| format!("[[target]]\nname = '{name}'\nhome = '~/{name}'\n"));
    configure(&sandbox, PAGE_ONLY, &(targets.collect::<String>() + &service.table()));
    homes.iter().for_each(|(_, home)| drop(home.start_gateway()));
    check(&sandbox, 0);
    homes.iter().for_each(|(_, home)| kill_gateway(home));
    // On a busy machine the notices may come further apart than a digest waits.
    service.answer_all(Some(readiness_tests::http::Response::new(500)));
    check(&sandbox, 2);
    service.answer_all(None);
    check(&sandbox, 2);
    let digest = service.got(&["4 targets need attention\nEach of "]).concat();
    let named = digest.split("Each of ").nth(1).unwrap().split(" is dead").next().unwrap();
    assert_eq!(named.split(", ").count(), 4, "{digest}");
}

#[test]
fn a_log_stays_text_within_each_limit() {
    let services = CHATS.map(Service::start);
    let sandbox = watched("", &services.iter().map(Service::obeying).collect::<String>());
    let log = format!(
        "@everyone <!channel> **b** \u{1b}[31m\u{202e}\n{}\n{}\nthe end\n",
        "😀*&".repeat(900),
        "<".repeat(400)
    );
    sandbox.home().append("logs/errors.log", &log.repeat(5));
    services.iter().for_each(|service| service.say("logs"));
    check(&sandbox, 0);
    let [discord, telegram, slack] = services.each_ref().map(|service| service.texts().join("\n"));
    for text in [&discord, &telegram, &slack] {
        assert!(text.ends_with("the end") && !text.contains(['\u{1b}', '\u{202e}']), "{text}");
        assert!(!text.contains("refused the rest"), "{text}");
    }
    assert!(discord.contains(r"\<!channel> \*\*b\*\*") && slack.contains("&lt;!channel&gt;"));
    assert!(telegram.contains("@\u{200b}everyone"));
    let [discord, telegram, slack] = services.each_ref().map(|it| it.state().taken[0].clone());
    assert_eq!(
        (&discord["allowed_mentions"], &discord["flags"]),
        (&json!({"parse": []}), &json!(4))
    );
    assert!(
        telegram["parse_mode"].is_null() && telegram["link_preview_options"]["is_disabled"] == true
    );
    assert!(slack["mrkdwn"] == false && slack["unfurl_links"] == false);
}

#[test]
fn no_secret_reaches_a_page_a_log_the_state_or_the_terminal() {
    let service = Service::start(Kind::Telegram);
    let target =
        "[[target]]\nrestart_command = ['leak']\nstart_command = ['leak', '--token', 'in-argv']\n";
    let sandbox =
        watched("restart_cooldown_seconds = 600", &format!("{target}{}", service.obeying()));
    sandbox.home().append(".env", "MODEL_API_KEY=plain-words-only\n");
    // The last one lies across the place where a command's complaint is cut.
    let leak = format!("denied {TOKEN} sk-ant-Zq1Zq1Zq1Zq1 {:.<109} plain-words-only", "");
    sandbox.install_script("leak", &format!("echo '{leak}' >&2; exit 1"));
    sandbox.home().log(&format!("ERROR gateway.run: {leak}"));
    kill_gateway(sandbox.home());
    service.say("/logs");

    let mut texts = Vec::new();
    for arguments in [&[][..], &["logs"], &["status"], &["status", "--json"], &["doctor"]] {
        let output = sandbox.prober(arguments).run();
        texts.extend([output.stdout, output.stderr]);
    }
    let files =
        state_files(&sandbox).into_iter().map(|file| std::fs::read_to_string(file).unwrap());
    let holders = [service.texts().concat(), journal(&sandbox), files.collect(), texts.concat()];
    for text in holders {
        assert!(text.contains("denied [redacted] [redacted]"), "{text}");
        for secret in ["open-sesame", "Zq1", "plain-w", "in-argv"] {
            assert!(!text.contains(secret), "{secret} in {text}");
        }
    }
}
