//! What is said, to whom, and what never is.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use jiff::Timestamp;
use readiness_tests::http::{Response, Server};
use readiness_tests::{Fault, wait_for};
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
        page.starts_with("web1: hermes is dead")
            && page.ends_with("See why it is down, and if need be start it by hand."),
        "{page}"
    );
    for pages in [&["hermes is still dead after 1 h"][..], &[], &["still dead after 3 h"]] {
        pass_time(&sandbox, 3600);
        check(&sandbox, 2);
        service.got(pages);
    }
    revive(&sandbox, 0);
    // On a slow machine it is "up to" that long.
    let back = service.got(&["web1: hermes is back online after "]).concat();
    assert!(back.lines().next().unwrap().ends_with(" 3 h"), "{back}");
}

#[test]
fn trouble_that_gets_worse_is_paged_again_and_reaches_those_who_want_only_the_worst() {
    let [all, urgent] = [Kind::Webhook, Kind::Ntfy].map(Service::start);
    let channels = format!("{}{}min_priority = 'urgent'", all.table(), urgent.table());
    let sandbox = watched("restart_cooldown_seconds = 600", &channels);
    for code in [0, 2] {
        kill_gateway(sandbox.home());
        check(&sandbox, code);
    }
    all.got(&["was restarted", "the last restart was too recent"]);
    urgent.got(&[]);

    sandbox.home().set_faults(&[Fault::CrashAtStart]);
    pass_time(&sandbox, 601);
    check(&sandbox, 2);
    check(&sandbox, 2);
    assert_eq!(all.state().taken[0]["kind"], "worse");
    for service in [all, urgent] {
        let page = service.got(&["restarting it failed\nTried "]).concat();
        assert!(page.ends_with("then run `prober restart`."), "{page}");
    }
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
    service.answer_all(Some(Response::new(500)));
    check(&sandbox, 2);
    service.answer_all(None);
    check(&sandbox, 2);
    let digest = service.got(&["4 targets need attention\nEach of "]).concat();
    let named = digest.split("Each of ").nth(1).unwrap().split(" is dead").next().unwrap();
    assert_eq!(named.split(", ").count(), 4, "{digest}");
}

#[test]
fn the_daemon_holds_a_page_for_others_to_join_it() {
    let (service, sandbox) = (Service::start(Kind::Webhook), Sandbox::new());
    let is_up = Arc::new(AtomicBool::new(true));
    let is_serving = is_up.clone();
    let site =
        Server::start(move |_| Response::new(if is_serving.load(SeqCst) { 200 } else { 500 }));
    let target =
        |name| format!("[[target]]\nname = '{name}'\nkind = 'http'\nurl = '{}'\n", site.url("/"));
    let targets = ["a", "b", "c"].map(target).concat();
    let thresholds = "check_interval_seconds = 1\nhung_after_seconds = 0";
    configure(&sandbox, thresholds, &(targets + &service.table()));
    let daemon = sandbox.prober(&["daemon"]).start();
    site.wait_for_requests(3);
    is_up.store(false, SeqCst);
    let notices = || {
        let taken = service.state().taken.clone();
        taken
            .iter()
            .flat_map(|page| page["notices"].as_array().unwrap().clone())
            .collect::<Vec<_>>()
    };
    wait_for("a notice of each", || notices().len() == 3);
    daemon.kill();
    // A busy machine may part them by more than a digest waits, so the times are compared.
    let at = |notice: &Value| notice["at"].as_str().unwrap().parse::<Timestamp>().unwrap();
    let (first, last) = (at(&notices()[0]), at(&notices()[2]));
    let (texts, log) = (service.texts(), journal(&sandbox));
    let were_apart = last.duration_since(first).as_secs() >= 2;
    assert!(were_apart || texts[0].contains("3 targets need attention"), "{texts:?}\n{log}");
}

#[test]
fn a_log_that_is_all_markup_loses_no_line_and_shows_no_end_of_a_key() {
    let services = CHATS.map(Service::start);
    let sandbox = watched("", &services.iter().map(Service::obeying).collect::<String>());
    let key = "-----BEGIN PRIVATE KEY-----\nfirst\nsecret\n-----END PRIVATE KEY-----\n";
    let rows = (0..13).map(|row| format!("{} row {row}.\n", ["*", "&"][row / 7].repeat(280)));
    sandbox.home().append("logs/errors.log", &format!("{key}{}", rows.collect::<String>()));
    services.iter().for_each(|service| service.say("logs"));
    check(&sandbox, 0);
    for text in services.map(|service| service.texts().concat()) {
        assert!((0..13).all(|row| text.contains(&format!(" row {row}."))), "{text}");
        assert!(text.contains("[redacted]") && !text.contains("secret"), "{text}");
    }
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
