//! Signing in.

use readiness_tests::http::Request;
use readiness_tests::{Port, Sandbox, wait_for};
use serde_json::json;

use super::{sign_in, start_sidecar};
use crate::real::browser::Browser;
use crate::real::haproxy;

#[test]
#[ignore = "needs Chromium: run tests/real-world"]
fn a_refused_token_says_why_and_leaves_a_remembered_one_alone() {
    let sandbox = Sandbox::new();
    sandbox.home().start_gateway();
    let sidecar = start_sidecar(&sandbox);
    let brief = sandbox.server(&["token", "--ttl", "1"]).run().expect_code(0).stdout;
    let browser = Browser::start(&sandbox);
    let reload = || browser.open(&sidecar.url("/status"));
    reload();
    assert!(!browser.wait_for_text("Enter a token").contains("Database"));
    assert_eq!(browser.console(), json!([]));

    // Another tab remembers a good token, while this one shows the form.
    let key = "'readiness-token:/status'";
    browser.evaluate(&format!("localStorage.setItem({key}, '{}')", sidecar.token()));
    browser.click("#remember");
    sign_in(&browser, "not-the-token");
    assert!(!browser.wait_for_text("does not know that token").contains("expired"));
    wait_for("the brief token to expire", || {
        Request::get(&sidecar.url("/health/detailed")).bearer(brief.trim()).send().status == 401
    });
    sign_in(&browser, brief.trim());
    browser.wait_for_text("That token expired");
    browser.screenshot("expired");

    // This tab's own token has run out, so the remembered one takes over.
    browser.evaluate(&format!("sessionStorage.setItem({key}, '{}')", brief.trim()));
    reload();
    browser.wait_for_text("All is well");
    let kept = &format!("[sessionStorage, localStorage].map(it => Number({key} in it))");
    assert_eq!(browser.evaluate(kept), json!([0, 1]));

    browser.click("#forget");
    assert_eq!((browser.evaluate(kept), browser.count("[data-check]")), (json!([0, 0]), 0));
    reload();
    sign_in(&browser, sidecar.token());
    browser.wait_for_text("All is well");
    reload();
    browser.wait_for_text("All is well");
    assert_eq!(browser.evaluate(kept), json!([1, 0]));

    // Two more tabs have copies of the token. One of them is showing another page when it is forgotten.
    browser.evaluate("void (window.tabs = [open(location.href), open(location.href)])");
    let tab_says = |tab: u8, words: &str| {
        let text = format!("tabs[{tab}].document.body?.innerText ?? ''");
        wait_for(words, || browser.evaluate(&text).as_str().unwrap().contains(words));
    };
    tab_says(0, "Database");
    tab_says(1, "Database");
    browser.evaluate("void (tabs[1].location = '/livez')");
    tab_says(1, "{");
    browser.click("#forget");
    browser.evaluate("void (tabs[1].location = '/status')");
    tab_says(0, "Enter a token");
    tab_says(1, "Enter a token");
    let left = format!("tabs.map(it => {key} in it.sessionStorage || it.view.hasChildNodes())");
    assert_eq!(browser.evaluate(&left), json!([false, false]));
}

#[test]
#[ignore = "needs Chromium and HAProxy: run tests/real-world"]
fn it_works_over_tls_as_the_manual_says() {
    let sandbox = Sandbox::new();
    sandbox.home().start_gateway();
    let sidecar = start_sidecar(&sandbox);
    let make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout key -out chain \
                && cat chain key >status.pem";
    sandbox.command("/bin/sh").args(&["-c", make]).run().expect_code(0);
    let manual = include_str!("../../../../../docs/sidecar.md");
    let config = manual.split_once("```haproxy").unwrap().1.split_once("```").unwrap().0;
    let front = Port::reserve();
    let changes = [
        (":8443", front.address().to_string()),
        ("/etc/haproxy/status.pem", sandbox.path("status.pem").display().to_string()),
        ("127.0.0.1:8641", sidecar.address().to_string()),
    ];
    haproxy::wait_until_listening(&haproxy::start(&sandbox, config, &changes), &front);

    let browser = Browser::start(&sandbox);
    browser.open(&format!("https://{}/", front.address()));
    browser.click("#remember");
    sign_in(&browser, sidecar.token());
    browser.wait_for_text("All is well");
    assert_eq!(browser.evaluate("[location.protocol, localStorage.length]"), json!(["https:", 1]));
}
