//! What the page says where it knows little or nothing.

use std::fs;

use readiness_tests::Sandbox;
use serde_json::{Value, json};

use super::night::look_at;
use super::sample::{HOUR, Sample};
use super::{does_not_say, open, says, show, start_sidecar};
use crate::prober::run;

#[test]
#[ignore = "needs Chromium: run tests/real-world"]
fn only_time_that_was_watched_and_is_listed_is_green_and_each_length_has_its_bound() {
    let sandbox = Sandbox::new();
    let sample = Sample::start(&sandbox);
    let bounded = |ago, length, bound| sample.incident(ago, length, json!({"down_bound": bound}));
    let away = |ago, length| sample.episode("unwatched", ago, length, json!({"told": []}));
    let targets = [
        ("whole", json!({"since": sample.ago(60)})),
        (
            "new",
            json!({"listed_since": sample.ago(3 * HOUR), "watched_seconds": 3 * HOUR, "since": sample.ago(3 * HOUR)}),
        ),
        ("away", json!({"episodes": [away(2 * HOUR, 60), away(9 * HOUR, 4 * HOUR)]})),
        ("blink", json!({"incidents": [sample.incident(HOUR, 0, json!({"action": "waited"}))]})),
        ("vague", json!({"incidents": [bounded(HOUR, 60, "up to")]})),
        (
            "blind",
            json!({"incidents": [bounded(HOUR, 130, "at least"), bounded(2 * HOUR, 0, "at least")]}),
        ),
    ];
    let targets: Vec<Value> = targets.map(|(name, more)| sample.target(name, "http", more)).into();
    sample.summarise(&sandbox, &targets, 0, "ok");
    let browser = open(&sandbox, &sample.sidecar.url("/status#target=nope"), &sample.sidecar);
    says(
        &browser,
        &["No target is named “nope”.", "worst first", "is unknown here, for some targets"],
    );
    // A bar is half an hour.
    let known = ["whole", "new", "away"]
        .map(|name| browser.count(&format!("#targets li:has([href$={name}]) i.ok")));
    assert!(matches!(known, [48, 6 | 7, 38..=40]), "{known:?}");
    look_at(&browser, "unknown");

    let began = sample.ago(3 * HOUR).strftime("%a %H:%M");
    let [since, before] = ["Since {}: no fault was seen.", "The time before {} is unknown here."]
        .map(|it| it.replace("{}", &began.to_string()));
    for (target, words) in [
        ("whole", &["Last 24 hours: no fault was seen."][..]),
        ("new", &[&since, &before, "watched for 3 h of the 24 hours"]),
        (
            "away",
            &[
                "unknown 60 s: the prober was not watching.",
                "unknown 4 h:",
                "Some of that time is unknown.",
            ],
        ),
        ("blink", &["Last 24 hours: 1 outage (0 s down).", "down 0 s: died. It passed by itself."]),
        ("vague", &["1 outage (up to 60 s down).", "down up to 60 s: died."]),
        (
            "blind",
            &["2 outages (at least 2 min down).", "down at least 2 min:", "down an unknown time:"],
        ),
    ] {
        show(&browser, target);
        says(&browser, words);
        does_not_say(&browser, &["No target is named", "other fault"]);
        assert_eq!(browser.text().contains("unknown here"), target == "new");
        assert_eq!(browser.text().contains("in the last 24 hours"), target == "whole");
    }
    show(&browser, "away");
    assert!(browser.count("#uptime i.partly") > 0);

    // The prober began to watch the sidecar's own gateway in the last minute of a fault that lasted for 42.
    let began = 8 * HOUR - 2460;
    let fault = json!({"fault": {"check": "platforms", "detail": "platform not connected", "platforms": ["telegram"]}});
    let own = json!({"home_id": sample.home_id, "listed_since": sample.ago(began),
        "episodes": [sample.episode("fault", began, 60, fault)]});
    sample.summarise(&sandbox, &[sample.target("own", "hermes", own)], 0, "ok");
    says(&browser, &["for 60 s: Telegram not connected."]);
    does_not_say(&browser, &["for 42 min"]);
    // One or two more are of the fault of Slack.
    assert!(browser.count("#uptime i.warn") >= 3);

    for seconds in [1, 119, 120, 179, 3599, 3600, 3660, 7199, 90_000, 172_799, 172_800, 180_000] {
        let shown = browser.evaluate(&format!("exactly({seconds}.9)"));
        let shown = shown.as_str().unwrap().replace('\u{a0}', " ");
        let listed = run(&sandbox, &["incidents", "--since", &format!("{seconds}s")], 0).stdout;
        assert!(listed.contains(&format!("in the last {shown}.")), "{shown} and {listed}");
    }
}

#[test]
#[ignore = "needs Chromium: run tests/real-world"]
fn an_outage_whose_end_is_damaged_does_not_go_on() {
    let sandbox = Sandbox::new();
    let sample = Sample::start(&sandbox);
    sample.sidecar.kill();
    let file = sandbox.state_dir().join(format!("history/{}.jsonl", sample.home_id));
    let (stored, end) = (fs::read_to_string(&file).unwrap(), sample.ago(5 * HOUR - 14).to_string());
    assert_eq!(stored.matches(&end).count(), 1);
    fs::write(&file, stored.replace(&end, "\0")).unwrap();
    let sidecar = start_sidecar(&sandbox);
    let browser = open(&sandbox, &sidecar.url("/status"), &sidecar);
    says(
        &browser,
        &[
            "unknown 5 h: the sidecar has no record",
            "down an unknown time: exited",
            "for 42 min: Telegram",
        ],
    );
    assert!(browser.count("#uptime i.none") + browser.count("#uptime i.bad") >= 10);
    assert_eq!(sidecar.get("/health/history").json()["uptime"]["24h"]["down_seconds"], 0);
}
