//! The page follows a gateway, a sidecar and a prober as things happen to them.

use readiness_tests::http::{Response, Server};
use readiness_tests::{Sandbox, Signal, wait_for};
use serde_json::json;

use super::{open, proxy, says, sign_in, start_sidecar};
use crate::prober::{kill_gateway, stop_gateway};
use crate::real::browser::Browser;

#[test]
#[ignore = "needs Chromium: run tests/real-world"]
fn it_follows_a_gateway_through_a_stop_a_crash_and_a_restart_of_the_sidecar() {
    let sandbox = Sandbox::new();
    let home = sandbox.home().enable_api();
    home.start_gateway();
    let sidecar = start_sidecar(&sandbox);
    let browser = open(&sandbox, &sidecar.url("/status/"), &sidecar);
    browser.wait_for_text("All is well");
    says(&browser, &["no fault was seen", "No prober has been seen", "100%"]);
    browser.screenshot("well");
    let elsewhere =
        "performance.getEntriesByType('resource').filter(it => !it.name.startsWith(origin))";
    assert_eq!((browser.evaluate(elsewhere), browser.console()), (json!([]), json!([])));

    // A selection and the focus outlast refreshes, and a check that moves to the top.
    browser.evaluate("document.querySelector('[data-range]').focus()");
    browser.evaluate(
        "getSelection().selectAllChildren(document.querySelector('[data-check=model] b'))",
    );
    browser.evaluate("void (window.rows = [...document.querySelectorAll('[data-check], h2')])");
    home.write("config.yaml", "other: 1\n");
    says(&browser, &["Set a model in the gateway's config.", "Degraded"]);
    assert_eq!(browser.texts("[data-check] b")[0], "Model");
    let kept = "[`${getSelection()}`, document.activeElement.dataset.range, rows.every(it => it.isConnected)]";
    assert_eq!(browser.evaluate(kept), json!(["Model", "24h", true]));
    home.write("config.yaml", "model:\n  default: test-model\n");
    browser.wait_for_text("All is well");

    stop_gateway(home);
    browser.wait_for_text("so far: Stopped on purpose.");
    wait_for("a verdict that is not red", || browser.count("#verdict.off") == 1);
    assert_eq!(browser.count(":not(.legend *).bad"), 0);
    browser.screenshot("stopped");

    home.start_gateway();
    browser.wait_for_text("All is well");
    kill_gateway(home);
    browser.wait_for_text("so far: exited unexpectedly.");
    wait_for("the title", || {
        browser.evaluate("document.title") == "Down · hermes-agent · Agent status"
    });
    for idle in ["gateway", "platforms"] {
        let row = format!("[data-check={idle}]");
        let green = format!("{row}.ok, {row} .chips .ok, {row} i.ok:last-child");
        assert_eq!((browser.count(&row), browser.count(&green)), (1, 0), "{idle}");
    }
    browser.screenshot("down");

    let store = sandbox
        .state_dir()
        .join(format!("history/{}.jsonl", sidecar.report()["home_id"].as_str().unwrap()));
    wait_for("the crash to be stored", || {
        std::fs::read_to_string(&store).unwrap().contains("exited unexpectedly")
    });
    sidecar.kill();
    says(&browser, &["Lost the sidecar", "Cannot tell"]);
    browser.screenshot("lost");
    start_sidecar(&sandbox);
    let text = browser.wait_for_text("the sidecar has no record of this time");
    says(&browser, &["exited unexpectedly.", ": Stopped on purpose.", "Model: no model set."]);
    assert!(!text.contains("Lost the sidecar"), "{text}");
}

#[test]
#[ignore = "needs Chromium: run tests/real-world"]
fn an_old_verdict_is_withdrawn_before_any_request_times_out() {
    let sandbox = Sandbox::new();
    sandbox.home().start_gateway();
    let sidecar = start_sidecar(&sandbox);
    let browser = Browser::start(&sandbox);
    browser.open(&sidecar.url("/status"));
    browser.evaluate("void (AbortSignal.timeout = () => undefined)");
    let token = sidecar.token();
    sidecar.process().freeze();
    sign_in(&browser, token);
    assert_eq!(browser.texts("#headline"), ["Checking…"]);
    sidecar.process().signal(Signal::CONT);
    browser.wait_for_text("All is well");

    // A phone wakes. All of this is one task, so no answer can come in between.
    let wake = "(now => (Date.now = () => now() + 4000, document.dispatchEvent(new Event('visibilitychange')), \
                headline.textContent))(Date.now)";
    assert_eq!(browser.evaluate(wake), "Checking…");
    browser.wait_for_text("All is well");

    sidecar.process().freeze();
    assert!(!browser.wait_for_text("may be out of date").contains("All is well"));
}

#[test]
#[ignore = "needs Chromium: run tests/real-world"]
fn with_no_fleet_route_it_shows_the_gateway_and_stops_asking() {
    let sandbox = Sandbox::new();
    sandbox.home().start_gateway();
    let sidecar = start_sidecar(&sandbox);
    let app = proxy(&sidecar, |path, response| match path {
        "/fleet" => Response::new(404),
        _ => response,
    });
    let browser = open(&sandbox, &app.url("/ops/"), &sidecar);
    assert!(!browser.wait_for_text("All is well").contains("Prober"));
    let asked = |app: &Server, path| app.requests().iter().filter(|it| it.path == path).count();
    wait_for("more refreshes", || asked(&app, "/ops/health/detailed") > 3);
    assert_eq!(asked(&app, "/ops/fleet"), 1);
}
