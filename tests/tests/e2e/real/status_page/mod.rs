//! The status page, in Chromium.

mod cron;
mod first_run;
mod hermes;
mod live;
mod many_hosts;
mod night;
mod record;
mod sample;
mod tokens;
mod unknown;

use readiness_tests::http::{Request, Response, Server};
use readiness_tests::{Sandbox, Sidecar, wait_for, wait_for_ok};

use super::browser::{Browser, ENTER};

/// The form has the focus, so this needs only the keyboard.
fn sign_in(browser: &Browser, token: &str) {
    browser.type_into("#token", &format!("{token}{ENTER}"));
}

fn open(sandbox: &Sandbox, url: &str, sidecar: &Sidecar) -> Browser {
    let browser = Browser::start(sandbox);
    browser.set_time_zone("UTC");
    browser.open(url);
    sign_in(&browser, sidecar.token());
    browser
}

/// The machine's own disk may be over 90%.
fn start_sidecar(sandbox: &Sandbox) -> Sidecar {
    sandbox.home().start_sidecar_with(|serve| serve.args(&["--disk-percent", "100"]))
}

/// Serves the sidecar under the prefix `/ops`. `adjust` gets each path, and may change its response.
fn proxy(sidecar: &Sidecar, adjust: fn(&str, Response) -> Response) -> Server {
    let origin = sidecar.url("");
    Server::start(move |request| {
        let path = request.path.strip_prefix("/ops").unwrap();
        let onward = Request::get(&format!("{origin}{path}"));
        let bearer = request.header("authorization").unwrap_or_default();
        let mut response = onward.with_header("authorization", bearer).send();
        response.headers.retain(|name, _| name != "content-length" && name != "connection");
        adjust(path, response)
    })
}

#[track_caller]
fn does_not_say(browser: &Browser, unwanted: &[&str]) {
    let text = browser.text();
    assert!(unwanted.iter().all(|it| !text.contains(it)), "one of {unwanted:?} is in:\n{text}");
}

/// Opens the view of one target.
fn show(browser: &Browser, target: &str) {
    browser.evaluate(&format!("void (location.hash = 'target={target}')"));
    wait_for(target, || browser.texts("#place b") == [target]);
}

/// Waits until the page says all of this at once.
#[track_caller]
fn says(browser: &Browser, expected: &[&str]) -> String {
    wait_for_ok("the page's words", || {
        let text = browser.text();
        match expected.iter().find(|it| !text.contains(**it)) {
            Some(missing) => Err(format!("no {missing:?} in:\n{text}")),
            None => Ok(text),
        }
    })
}
