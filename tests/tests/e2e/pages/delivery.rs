//! No page is lost, and none is out of order.

use jiff::{SignedDuration, Timestamp};
use readiness_tests::http::{Response, Server};
use readiness_tests::{Signal, wait_for};
use serde_json::{Value, json};

use super::services::{Kind, Service, TOKEN};
use super::*;
use crate::prober::{Printed, configure, edit_state, journal, run};

#[test]
fn every_service_gets_its_pages_in_order_after_an_outage_of_its_own() {
    let services = all_services();
    let sandbox = bereaved(&tables(&services));
    assert!(services.iter().all(|it| it.server.requests().is_empty()), "all was well");
    services.iter().for_each(|service| service.answer_all(Some(Response::new(502))));
    check(&sandbox, 2);
    services.iter().for_each(|service| service.answer_all(Some(Response::hang_up())));
    revive(&sandbox, 0);
    run(&sandbox, &["status"], 0).says("2 page(s) wait for the channel slack-2");

    services.iter().for_each(|service| service.answer_all(None));
    for _ in 0..2 {
        // Neither a proxy nor root certificates have any part in plain HTTP to this machine.
        let proxy = Server::start(|_| Response::new(502));
        let prober = sandbox.prober(&[]).env("http_proxy", proxy.url(""));
        prober
            .env("SSL_CERT_FILE", "/dev/null")
            .env("SSL_CERT_DIR", "/dev/null")
            .run()
            .expect_code(0);
    }
    services.iter().for_each(|service| drop(service.got(&[DOWN, BACK])));
}

#[test]
fn pages_wait_for_their_own_channel_when_those_with_no_name_are_moved_removed_or_mended() {
    let [one, two, mended, new] = [Kind::Webhook; 4].map(Service::start);
    let sandbox = bereaved(&(one.table() + &two.table()));
    let check_with = |services: &[&Service]| {
        configure(&sandbox, PAGE_ONLY, &services.iter().map(|it| it.table()).collect::<String>());
        check(&sandbox, 2);
    };
    two.answer_all(Some(Response::new(502)));
    check(&sandbox, 2);
    one.got(&[DOWN]);
    // As an earlier release left it.
    std::fs::remove_file(sandbox.state_dir().join("channel-names.json")).unwrap();
    for services in [&[&one, &two][..], &[&two, &one], &[&one], &[&one, &new], &[&new, &two]] {
        check_with(services);
    }
    run(&sandbox, &["status"], 2).says("1 page(s) wait for the channel webhook-2");
    check_with(&[&mended, &new]);
    mended.got(&[DOWN]);
    [one, new].iter().for_each(|service| drop(service.got(&[])));
}

#[test]
fn a_page_survives_a_kill_in_mid_send_and_keeps_its_id() {
    let service = Service::start(Kind::Discord);
    let sandbox = bereaved(&service.table());
    service.answer_all(Some(Response::hang()));
    let prober = sandbox.prober(&[]).start();
    service.server.wait_for_requests(1);
    prober.kill();
    service.answer_all(None);
    check(&sandbox, 2);
    check(&sandbox, 2);
    service.got(&[DOWN]);
    let bodies: Vec<_> = service.server.requests().iter().map(|it| it.json()).collect();
    assert!(bodies[0]["nonce"].is_string() && bodies[0]["nonce"] == bodies[1]["nonce"]);
}

#[test]
fn a_notice_that_is_handed_over_twice_is_sent_once() {
    let service = Service::start(Kind::Webhook);
    let sandbox = bereaved(&service.table());
    check(&sandbox, 2);
    let notices = service.state().taken[0]["notices"].clone();
    edit_state(&sandbox, |state| state["state"]["unsent"] = notices.clone());
    check(&sandbox, 2);
    service.got(&[DOWN]);
}

#[test]
fn a_short_rate_limit_is_waited_out_and_a_long_one_outlasts_the_run() {
    for (wait, pages) in [(1, &[DOWN][..]), (900, &[])] {
        let services = [Kind::Discord, Kind::Telegram, Kind::Slack].map(Service::start);
        let limits = [
            Response::new(429).with_json(&json!({"retry_after": f64::from(wait) - 0.5})),
            Response::new(429)
                .with_json(&json!({"ok": false, "parameters": {"retry_after": wait}})),
            Response::new(429).with_header("Retry-After", &wait.to_string()),
        ];
        for (service, limit) in services.iter().zip(limits) {
            let mut once = Some(limit);
            service.state().meddle = Some(Box::new(move |_| once.take()));
        }
        let sandbox = bereaved(&tables(&services));
        check(&sandbox, 2);
        if pages.is_empty() {
            check(&sandbox, 2);
        }
        services.iter().for_each(|service| drop(service.got(pages)));
    }
}

#[test]
fn a_refusal_is_told_through_the_other_channels_and_its_pages_are_kept() {
    let services = all_services();
    let (witness, refusing) = services.split_last().unwrap();
    let sandbox = bereaved(&tables(&services));
    refusing.iter().for_each(|service| service.state().revoked = true);
    check(&sandbox, 2);
    let told = witness.got(&[DOWN, "prober needs attention: pages do not reach"]).concat();
    let status = run(&sandbox, &["status"], 2).stdout;
    let doctor = run(&sandbox, &["doctor"], 1).stdout;
    for cause in
        ["401: Unauthorized", "Unknown Webhook", "telegram", "invalid_auth", "no_service", "ntfy"]
    {
        assert!([&told, &status, &doctor].iter().all(|text| text.contains(cause)), "{cause}");
    }
    let all = [told, status, doctor, journal(&sandbox)].concat();
    assert!(!all.contains(TOKEN) && !all.contains("private-path"), "{all}");

    refusing.iter().for_each(|service| service.state().revoked = false);
    check(&sandbox, 2);
    refusing.iter().for_each(|service| assert!(service.texts()[0].contains(DOWN)));
    witness.got(&["prober no longer has this trouble"]);
}

#[test]
fn a_passing_failure_is_a_fault_after_a_quarter_of_an_hour() {
    let (failing, witness) = (Service::start(Kind::Ntfy), Service::start(Kind::Webhook));
    let sandbox = bereaved(&(failing.table() + &witness.table()));
    failing.answer_all(Some(Response::new(502)));
    check(&sandbox, 2);
    witness.got(&[DOWN]);
    for (minutes, pages) in [(10, &[][..]), (16, &["do not reach the channel ntfy (HTTP 502)"])] {
        edit_json(channel_file(&sandbox, "ntfy", "outbox.json"), |outbox| {
            let since = &mut outbox["standing"]["failing_since"];
            since["wall"] = json!(Timestamp::now() - SignedDuration::from_mins(minutes));
            since["boot"] = json!("an earlier one");
        });
        check(&sandbox, 2);
        witness.got(pages);
    }
    failing.answer_all(None);
    check(&sandbox, 2);
    failing.got(&[DOWN, "no longer has this trouble"]);
}

#[test]
fn a_channel_with_no_secret_stops_no_recovery_and_gets_its_page_later() {
    let (blind, witness) = (Service::start(Kind::Ntfy), Service::start(Kind::Webhook));
    let table = blind.table().replace(&format!("'{TOKEN}'"), "{ file = '~/token' }");
    let sandbox = Sandbox::new();
    configure(&sandbox, "", &(table + &witness.table()));
    sandbox.home().start_gateway();
    check(&sandbox, 3);
    witness.got(&["`token` is unusable"]);
    kill_gateway(sandbox.home());
    check(&sandbox, 3);
    witness.got(&["was restarted"]);
    sandbox.write("token", format!("\u{feff}{TOKEN}\r\n"));
    check(&sandbox, 0);
    blind.got(&["was restarted", "no longer has this trouble"]);
}

#[test]
fn a_message_that_a_service_objects_to_holds_up_nothing() {
    let service = Service::start(Kind::Slack);
    let sandbox = bereaved(&service.table());
    let no = Response::new(200).with_json(&json!({"ok": false, "error": "msg_too_long"}));
    service.state().meddle =
        Some(Box::new(move |it| it.body.contains("by hand").then(|| no.clone())));
    check(&sandbox, 2);
    revive(&sandbox, 0);
    assert!(service.got(&[DOWN, BACK])[0].contains("refused the rest"));
}

#[test]
fn a_stuck_channel_holds_up_no_recovery_and_neither_an_overlap_nor_a_reload_repeats_its_page() {
    let service = Service::start(Kind::Webhook);
    let stuck = "[[channel]]\nkind = 'command'\ncommand = ['pager']\ntimeout = '5m'\n";
    let sandbox = watched("", &(service.table() + stuck));
    let wait =
        format!("until [ -e ~/go ] || [ ! -d {} ]; do sleep 0.1; done", sandbox.bin().display());
    sandbox.install_script("pager", &format!("cat >>~/events; {wait}"));
    let events = || std::fs::read_to_string(sandbox.path("events")).unwrap_or_default();
    let daemon = sandbox.prober(&["daemon"]).start();
    kill_gateway(sandbox.home());
    wait_for("the first page", || events().lines().count() == 1);

    touch_config(&sandbox);
    wait_for("the reload", || journal(&sandbox).matches("the daemon is watching").count() == 2);
    check(&sandbox, 0);
    kill_gateway(sandbox.home());
    sandbox.prober(&[]).run();
    wait_for("the second recovery", || service.texts().len() == 2);
    assert_eq!(events().lines().count(), 1);

    sandbox.write("go", "");
    wait_for("the second page", || events().lines().count() >= 2);
    daemon.end_with(Signal::TERM);
    check(&sandbox, 0);
    let events: Vec<Value> = events().lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(events, service.state().taken);
    assert_eq!((&events[0]["version"], &events[0]["target"]), (&json!(1), &json!("hermes")));
}

#[test]
fn a_full_outbox_says_what_it_dropped_and_a_late_page_says_that_it_is_late() {
    let service = Service::start(Kind::Webhook);
    let sandbox = bereaved(&service.table());
    service.answer_all(Some(Response::new(500)));
    check(&sandbox, 2);
    edit_json(channel_file(&sandbox, "webhook", "outbox.json"), |outbox| {
        let pages = outbox["pages"].as_array_mut().unwrap();
        pages[0]["at"] = json!("2020-01-01T00:00:00Z");
        for number in 0..502 {
            let content = json!({"reply": {"text": format!("filler {number}.")}});
            pages.push(json!({"key": number.to_string(), "at": "2020-01-02T00:00:00Z", "content": content}));
        }
    });
    // Three are enough to see.
    let mut left = 3;
    service.state().meddle = Some(Box::new(move |_| {
        left -= 1;
        (left < 0).then(|| Response::new(500))
    }));
    let allowed = service.state().meddle.replace(Box::new(|_| Some(Response::new(500))));
    revive(&sandbox, 0);
    service.state().meddle = allowed;
    check(&sandbox, 0);
    let texts = service.got(&["dropped 4 page(s)", DOWN, "filler 4."]);
    assert!(texts[0].contains("from 2020-01-02") && texts[1].contains("Delayed: this was"));
}

#[test]
fn a_page_goes_out_past_a_damaged_outbox_and_past_one_that_cannot_be_used() {
    let service = Service::start(Kind::Webhook);
    let sandbox = bereaved(&service.table());
    let outbox = channel_file(&sandbox, "webhook", "outbox.json");
    std::fs::create_dir_all(outbox.parent().unwrap()).unwrap();
    std::fs::write(&outbox, "{\"vers").unwrap();
    check(&sandbox, 2);
    service.got(&["damaged outbox", DOWN]);

    std::fs::write(&outbox, "{\"version\": 9}").unwrap();
    revive(&sandbox, 3);
    service.got(&[BACK]);
    run(&sandbox, &["status"], 3).says("written by a newer prober");
    assert_eq!(std::fs::read_to_string(outbox).unwrap(), "{\"version\": 9}");
}

#[test]
fn each_run_pings_and_says_so_when_no_channel_works() {
    for (path, failed) in
        [("/check", "/check/fail"), ("/api/push/k?status=up", "/api/push/k?status=down")]
    {
        let (switch, service) = (Server::start(|_| Response::new(200)), Service::start(Kind::Ntfy));
        let sandbox =
            bereaved(&format!("[ping]\nurl = '{}'\n{}", switch.url(path), service.table()));
        run(&sandbox, &["--dry-run"], 2);
        service.state().revoked = true;
        check(&sandbox, 2);
        let daemon = sandbox.prober(&["daemon"]).start();
        let pings = switch.wait_for_requests(3);
        daemon.kill();
        assert!(pings[0].path == path && pings[1].path.starts_with(failed), "{pings:?}");
    }
}

#[test]
fn only_pages_that_leave_this_machine_go_through_the_proxy() {
    use readiness_tests::http::{Response, Server};
    let (proxy, webhook) =
        (Server::start(|_| Response::new(200)), Server::start(|_| Response::new(200)));
    let (sandbox, port) = (Sandbox::new(), webhook.address().port());
    let hosts = ["0.0.0.0", "127.0.0.1", "localhost", "hooks.invalid"];
    let channel = |host| format!("[[channel]]\nkind = 'webhook'\nurl = 'http://{host}:{port}/'\n");
    sandbox.write_config(&hosts.map(channel).concat());
    sandbox.prober(&["notify-test"]).env("HTTP_PROXY", proxy.url("")).run().expect_code(0);
    let proxied: Vec<_> =
        proxy.requests().iter().map(|it| it.header("host").unwrap().to_owned()).collect();
    assert_eq!((webhook.requests().len(), proxied), (3, vec![format!("hooks.invalid:{port}")]));
}
