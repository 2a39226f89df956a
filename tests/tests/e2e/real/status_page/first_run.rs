//! From `prober init --install` on a terminal to a page on a real ntfy, and to the status page.

use readiness_tests::http::{self, Request};
use readiness_tests::real::isolated;
use readiness_tests::{Port, Sandbox, binary};
use serde_json::json;

use crate::prober::Printed;
use crate::real::browser::Browser;
use crate::real::ntfy;

#[test]
#[ignore = "needs Chromium, ntfy and `script`: run tests/real-world"]
fn two_answers_give_a_tested_page_and_a_link_that_signs_in_once() {
    isolated(|| {
        let (sandbox, port) = (Sandbox::new(), Port::reserve());
        sandbox.home().start_gateway();
        ntfy::start(&sandbox, &port, "");
        sandbox.install_script("crontab", "[ \"$1\" = -l ] || cat >~/crontab");
        let script = r#"printf 'y\n1\n' | script -qec "$0 init --install --api-url $1" /dev/null"#;
        let init = sandbox.command("sh").args(&["-c", script]).arg(binary("prober"));
        let printed = init.arg(port.url("")).run().expect_code(0);
        printed.says("it answers, and takes the token").says("0 failed").says("ntfy: sent");
        let word = |part: &str| printed.stdout.split_whitespace().find(|it| it.contains(part));
        let (topic, link) = (word(&port.url("/prober-")).unwrap(), word("#sign-in=").unwrap());
        assert!(http::get(&format!("{topic}/json?poll=1")).body.contains("test page"));

        let (page, code) = link.split_once("#sign-in=").unwrap();
        let as_bearer = Request::get(&page.replace("/status", "/health/detailed")).bearer(code);
        assert_eq!(as_bearer.send().status, 401);
        let browser = Browser::start(&sandbox);
        let is_signed_in = || {
            browser.wait_for_text("Database");
            let left = "[location.href, 'readiness-token:/status' in localStorage]";
            assert_eq!(browser.evaluate(left), json!([page, false]));
        };
        browser.open(link);
        is_signed_in();
        assert_eq!(browser.console(), json!([]));
        let token = browser.evaluate("sessionStorage.getItem('readiness-token:/status')");
        for secret in [code, token.as_str().unwrap()] {
            let search = sandbox.command("grep").args(&["-rlF", "-D", "skip", secret, "."]).run();
            assert_eq!((search.code, search.stdout.as_str()), (1, ""));
        }

        // As from the history, in a tab that is signed in and in one that is not.
        for is_forgotten in [false, true] {
            if is_forgotten {
                browser.click("#forget");
            }
            browser.open("about:blank");
            browser.open(link);
            browser.wait_for_text(if is_forgotten {
                "That link has been used"
            } else {
                "Database"
            });
        }
        browser.open(sandbox.server(&["link"]).run().expect_code(0).stdout.trim());
        is_signed_in();
    });
}
