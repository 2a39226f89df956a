//! The prober's summary, as the sidecar serves it at `/fleet`, and the same story in `prober status`.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use readiness_tests::http::{Response, Server};
use readiness_tests::{Fault, Port, Sandbox, Sidecar, wait_for_ok};
use serde_json::{Value, json};

use super::death::record;
use super::{
    Adopted, Printed, check, configure, fields, kill_gateway, pass_time, run, stop_gateway,
    summary, watched,
};
use crate::pages::services::{Kind, Service, TOKEN};
use crate::pages::{PAGE_ONLY, edit_json};

#[track_caller]
fn fleet_when(sidecar: &Sidecar, what: &str, condition: impl Fn(&Value) -> bool) -> Value {
    wait_for_ok(what, || {
        let fleet = sidecar.get("/fleet").json();
        if condition(&fleet) { Ok(fleet) } else { Err(fleet) }
    })
}

#[test]
fn a_nights_crash_is_told_in_fixed_phrases_by_the_route_the_metrics_and_the_terminal() {
    let chat = Service::start(Kind::Telegram);
    let site = Server::start(|_| Response::new(200));
    let targets = format!(
        "[[target]]\nhome = '~/.hermes'\n[[target]]\nname = 'site'\nkind = 'http'\nurl = '{}'\n",
        site.url("/private-path")
    );
    let sandbox = watched("", &(targets + &chat.table()));
    let sidecar = sandbox.home().start_sidecar();
    pass_time(&sandbox, 3600);
    record(sandbox.home(), sandbox.home().gateway().unwrap(), json!({"tag": "gateway.start"}));
    kill_gateway(sandbox.home());
    check(&sandbox, 0);
    run(&sandbox, &["backup", "--target", "hermes"], 0);
    run(&sandbox, &["mute", "2h", "--target", "site"], 0);

    let fleet = fleet_when(&sidecar, "the mute", |it| it["targets"][1]["muted_until"].is_string());
    let [gateway, site] = &fleet["targets"].as_array().unwrap()[..] else { panic!("{fleet}") };
    assert_eq!(fields(&fleet["prober"], "state faults"), json!(["running", 0]));
    assert_eq!(fields(&fleet["channels"][0], "kind state waiting"), json!(["telegram", "ok", 0]));
    let standing = "name kind state restarts_left restarts_allowed";
    assert_eq!(fields(gateway, standing), json!(["hermes", "hermes", "up", 2, 3]));
    assert_eq!(fields(site, standing), json!(["site", "http", "up", 3, 3]));
    assert_eq!(gateway["home_id"], sidecar.report()["home_id"]);
    assert!(gateway["newest_snapshot"].is_string() && site["newest_snapshot"].is_null());
    assert_eq!(site["uptime"], json!({"24h": 100.0, "7d": 100.0, "30d": 100.0, "90d": 100.0}));
    assert_eq!(
        fields(&gateway["incidents"][0], "cause death action attempts outcome told not_yet_told"),
        json!(["died", "killed", "restarted", 1, "recovered", ["telegram"], []])
    );

    let metrics = sidecar.get("/metrics").body;
    for sample in [
        "readiness_prober_running 1",
        r#"readiness_target_up{target="site",kind="http"} 1"#,
        r#"readiness_target_restarts_left{target="hermes",kind="hermes"} 2"#,
        r#"readiness_channel_ok{channel="1",kind="telegram"} 1"#,
    ] {
        assert!(metrics.lines().any(|line| line == sample), "no {sample} in {metrics}");
    }
    for private in ["/", "127.0.0.1", "private-path", TOKEN, "gateway run"] {
        assert!(!fleet.to_string().contains(private), "{private} is in {fleet}");
    }

    let details = sandbox.prober(&["status", "--target", "hermes"]).env("TZ", "JST-9").run();
    let started: Timestamp =
        gateway["incidents"][0]["started_at"].as_str().unwrap().parse().unwrap();
    let in_japan = (started + SignedDuration::from_hours(9)).strftime("%a %Y-%m-%d %H:%M:%S JST");
    details.says(&format!("incident    {in_japan}")).says(": killed. Restarted. Telegram told.");
    details
        .says("checks ok   process")
        .says("snapshot    ")
        .says("Channel telegram: pages are getting out");
    let as_json = sandbox.prober(&["status", "--json"]).env("TZ", "JST-9").run().json();
    assert_eq!(as_json["targets"][0]["incidents"], gateway["incidents"]);
    assert_eq!(fields(&as_json["channel_states"][0], "name state"), json!(["telegram", "ok"]));
}

#[test]
fn an_outage_says_why_a_person_is_needed_and_whether_they_have_been_told() {
    let chat = Service::start(Kind::Slack);
    let sandbox = watched(PAGE_ONLY, &chat.table());
    chat.answer_all(Some(Response::new(502)));
    kill_gateway(sandbox.home());
    check(&sandbox, 2);
    pass_time(&sandbox, 100);
    check(&sandbox, 2);
    let story = "outcome obstacle action told not_yet_told";
    let fleet = summary(&sandbox);
    let target = &fleet["targets"][0];
    assert_eq!(fields(target, "state obstacle"), json!(["down", "cannot be restarted"]));
    assert_eq!(
        fields(&target["incidents"][0], story),
        json!(["open", "cannot be restarted", null, [], ["slack"]])
    );
    assert!(target["incidents"][0]["down_seconds"].as_u64() >= Some(100), "{target}");
    assert!(target["uptime"]["24h"].as_f64() < Some(100.0), "{target}");
    assert_eq!(fields(&fleet["channels"][0], "state waiting"), json!(["delayed", 1]));
    run(&sandbox, &["status"], 2)
        .says(" so far: died. Cannot be restarted. Slack not yet told.")
        .says("degraded    process: exited unexpectedly")
        .says("not judged  gateway");

    chat.answer_all(None);
    sandbox.home().start_gateway();
    check(&sandbox, 0);
    let target = &summary(&sandbox)["targets"][0];
    assert_eq!(fields(target, "state obstacle"), json!(["up", null]));
    assert_eq!(
        fields(&target["incidents"][0], story),
        json!(["recovered", "cannot be restarted", null, ["slack"], []])
    );
    run(&sandbox, &["status"], 0).says(": died. Held up: cannot be restarted. Slack told.");

    stop_gateway(sandbox.home());
    check(&sandbox, 0);
    let target = &summary(&sandbox)["targets"][0];
    assert_eq!(
        (&target["state"], target["incidents"].as_array().unwrap().len()),
        (&json!("stopped"), 1)
    );
}

#[test]
fn a_degraded_target_names_its_platform_and_the_table_puts_the_worst_first() {
    let (site, closed) = (Server::start(|_| Response::new(200)), Port::reserve());
    let http = |name, url| format!("[[target]]\nname = '{name}'\nkind = 'http'\nurl = '{url}'\n");
    let targets = http("well", site.url("/"))
        + "[[target]]\nhome = '~/.hermes'\n"
        + &http("closed", closed.url("/"));
    let sandbox = Sandbox::new();
    configure(&sandbox, "", &targets);
    let platforms =
        [Fault::PlatformRetrying("slack".into()), Fault::PlatformConnected("irc".into())];
    sandbox.home().set_faults(&platforms);
    sandbox.home().start_gateway();
    check(&sandbox, 2);
    let gateway = &summary(&sandbox)["targets"][1];
    let fault =
        json!({"check": "platforms", "detail": "platform not connected", "platforms": ["slack"]});
    assert_eq!(fields(gateway, "state faults problems"), json!(["degraded", [fault], []]));

    let shown = run(&sandbox, &["status"], 2);
    let rows: Vec<_> = shown
        .stdout
        .lines()
        .take(4)
        .map(|row| row.split_whitespace().take(3).collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(
        rows,
        ["TARGET KIND STATE", "closed http down", "hermes hermes degraded", "well http up"]
    );
    shown.says("hermes is up; platforms: platform not connected");
    let details = run(&sandbox, &["status", "--target", "hermes"], 1);
    details.says("trouble     platforms: platform not connected");
    assert_eq!(details.stdout.matches("platforms").count(), 1, "{}", details.stdout);
}

#[test]
fn a_service_that_answers_wrongly_is_down_and_is_not_said_to_hang() {
    let site = Server::start(|_| Response::new(500));
    let sandbox = Sandbox::new();
    configure(
        &sandbox,
        "",
        &format!("[[target]]\nname = 'site'\nkind = 'http'\nurl = '{}'\n", site.url("/")),
    );
    check(&sandbox, 1);
    pass_time(&sandbox, 3600);
    check(&sandbox, 1);
    let target = &summary(&sandbox)["targets"][0];
    assert_eq!(
        (&target["state"], &target["incidents"][0]["cause"]),
        (&json!("down"), &json!("failed its check"))
    );
    assert!(target["watched_seconds"].as_u64() >= Some(3600), "{target}");
    // Nothing is known of the time since that run.
    let an_hour_ago = Timestamp::now() - SignedDuration::from_hours(1);
    super::edit_state(&sandbox, |state| state["state"]["last_step"]["wall"] = json!(an_hour_ago));
    sandbox.prober(&["status"]).run().says("down at least 1 h so far: failed its check.");
}

#[test]
fn the_sidecar_says_when_the_prober_has_stopped_and_when_its_summary_is_of_no_use() {
    let sandbox = watched("", "");
    let (sidecar, file) = (sandbox.home().start_sidecar(), sandbox.state_dir().join("fleet.json"));
    let becomes = |state: &str, gauge: Option<&str>| {
        fleet_when(&sidecar, state, |it| it["prober"]["state"] == state);
        let metrics = sidecar.get("/metrics").body;
        let running = metrics.lines().find_map(|it| it.strip_prefix("readiness_prober_running "));
        assert_eq!(running, gauge, "{state}");
    };
    becomes("running", Some("1"));
    let long_ago = json!(Timestamp::now() - SignedDuration::from_mins(4));
    edit_json(file.clone(), |it| {
        (it["prober"]["last_run"], it["memory"]["last_run"]) = (long_ago.clone(), long_ago)
    });
    becomes("overdue", Some("0"));
    // Only a check shows that the prober is still scheduled.
    run(&sandbox, &["pause", "1h"], 0);
    let paused =
        fleet_when(&sidecar, "the pause", |it| it["targets"][0]["paused_until"].is_string());
    assert_eq!(paused["prober"]["state"], "overdue");

    for spoilt in ["{\"version\": 1, \"prober", "{\"version\": 2}"] {
        fs::write(&file, spoilt).unwrap();
        becomes("unreadable", Some("0"));
        check(&sandbox, 0);
        becomes("running", Some("1"));
    }
    assert!(sidecar.stderr().contains("was written by a newer prober"), "{}", sidecar.stderr());
    sandbox.install_script("crontab", "exit 0");
    run(&sandbox, &["init", "--uninstall"], 0);
    becomes("not seen", None);
}

#[test]
fn the_daemon_keeps_the_summary_fresh_for_a_sidecar_with_a_state_folder_of_its_own() {
    let sandbox = watched("check_interval_seconds = 0.2", "");
    let sidecar = sandbox.home().start_sidecar_with(|it| {
        it.env("READINESS_STATE_DIR", sandbox.path("own"))
            .env("READINESS_PROBER_STATE_DIR", sandbox.state_dir())
            .env("READINESS_TOKEN", TOKEN.repeat(2))
    });
    let _daemon = sandbox.prober(&["daemon"]).start();
    kill_gateway(sandbox.home());
    wait_for_ok("the recovery", || {
        let request = readiness_tests::http::Request::get(&sidecar.url("/fleet"));
        let fleet = request.bearer(&TOKEN.repeat(2)).send().json();
        let is_over = fleet["targets"][0]["incidents"][0]["outcome"] == "recovered";
        if is_over && fleet["prober"]["interval_seconds"] == 1 { Ok(()) } else { Err(fleet) }
    });
}

#[test]
fn a_run_of_one_target_keeps_the_others_in_the_summary() {
    let sandbox = watched("", "");
    let other = sandbox.add_home("other");
    other.start_gateway();
    run(&sandbox, &["--home", other.path().to_str().unwrap()], 0);
    run(&sandbox, &["--target", "hermes"], 0);
    let fleet = summary(&sandbox);
    let [listed, unlisted] = &fleet["targets"].as_array().unwrap()[..] else { panic!("{fleet}") };
    assert_eq!(fields(listed, "name state"), json!(["hermes", "up"]));
    let name = format!("home-{}", unlisted["home_id"].as_str().unwrap());
    assert_eq!(fields(unlisted, "name state"), json!([name, "up"]));
}

#[test]
fn the_first_run_after_init_waits_for_the_sidecar_that_it_starts() {
    let sandbox = Sandbox::new();
    sandbox.home().start_gateway();
    run(&sandbox, &["init"], 0);
    let first = sandbox.prober(&[]).run();
    let sidecar = Adopted::sidecar(&sandbox);
    first.expect_code(0).is_silent();
    sandbox.server(&["healthcheck"]).run().expect_code(0);
    assert_eq!(fields(&summary(&sandbox)["targets"][0], "state problems"), json!(["up", []]));
    let past = run(&sandbox, &["incidents"], 0).stdout;
    assert!(!past.contains("sidecar"), "{past}");

    // That start does not delay the next.
    sidecar.0.kill();
    sidecar.0.expect_gone();
    let second = sandbox.prober(&[]).run();
    let successor = Adopted::sidecar(&sandbox);
    second.says("The prober starts it again");
    assert_ne!(successor.0, sidecar.0);
}

#[test]
fn a_sidecar_that_ends_at_once_is_not_waited_for_and_is_a_problem() {
    let (sandbox, port) = (Sandbox::new(), Port::reserve());
    sandbox.home().start_gateway();
    let target = format!(
        "[[target]]\nhome = '~/.hermes'\nurl = '{}'\nsidecar_command = ['false']",
        port.url("")
    );
    configure(&sandbox, "", &target);
    check(&sandbox, 1).says("the sidecar gives no report");
    let target = &summary(&sandbox)["targets"][0];
    assert_eq!(fields(target, "state problems"), json!(["degraded", ["sidecar not answering"]]));
}
