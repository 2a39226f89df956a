//! Pages through a real ntfy server.

use readiness_tests::http::Request;
use readiness_tests::real::isolated;
use readiness_tests::{Port, Running, Sandbox};
use serde_json::Value;

use super::haproxy::wait_until_listening;
use super::pages::server_program;
use crate::pages::services::{Kind, Service};
use crate::pages::{
    BACK, DOWN, PAGE_ONLY, backdate_wait, bereaved, revive, reword_page, wait_seconds,
};
use crate::prober::{Printed, check, configure, run};

fn table(port: &Port) -> String {
    format!("[[channel]]\nkind = 'ntfy'\ntopic = 'ops'\napi_url = '{}'\n", port.url(""))
}

pub(super) fn start(sandbox: &Sandbox, port: &Port, settings: &str) -> Running {
    let config = format!("listen-http: '{}'\ncache-file: cache.db\n{settings}\n", port.address());
    let config = sandbox.write("ntfy.yml", config);
    let server = server_program(sandbox, "ntfy").args(&["serve", "--config"]).arg(config).start();
    wait_until_listening(&server, port);
    server
}

/// What a phone that subscribes to the topic would get.
fn messages(port: &Port, token: Option<&str>) -> Vec<Value> {
    let request = Request::get(&port.url("/ops/json?poll=1"));
    let answer = token.into_iter().fold(request, Request::bearer).send();
    assert_eq!(answer.status, 200, "{}", answer.body);
    answer.body.lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
#[ignore = "needs ntfy: run tests/real-world"]
fn pages_wait_for_a_token_and_arrive_with_their_titles_and_priorities() {
    isolated(|| {
        let port = Port::reserve();
        let sandbox = bereaved(&format!("{}token = 'tk_{}'", table(&port), "x".repeat(29)));
        start(&sandbox, &port, "auth-file: users.db\nauth-default-access: deny-all");
        check(&sandbox, 2);
        run(&sandbox, &["status"], 2).says("channel ntfy (HTTP 401, unauthorized)");

        let manage = |args: &[&str]| {
            let ntfy = server_program(&sandbox, "ntfy").env("NTFY_PASSWORD", "open-sesame");
            ntfy.env("NTFY_CONFIG_FILE", sandbox.path("ntfy.yml")).args(args).run().expect_code(0)
        };
        manage(&["user", "add", "--role=admin", "ada"]);
        let added = manage(&["token", "add", "ada"]);
        let printed = added.stdout + &added.stderr;
        let token = printed.split_whitespace().find(|word| word.starts_with("tk_")).unwrap();
        configure(&sandbox, PAGE_ONLY, &format!("{}token = '{token}'", table(&port)));
        run(&sandbox, &["notify-test"], 0);
        revive(&sandbox, 0);

        let got = messages(&port, Some(token));
        let priority = |part: &str| {
            let message = got.iter().find(|message| message.to_string().contains(part));
            message.unwrap_or_else(|| panic!("no {part} in {got:?}"))["priority"].as_u64()
        };
        assert_eq!([DOWN, BACK].map(priority), [Some(5), Some(3)]);
        assert!(got[1]["title"].as_str().unwrap().contains(DOWN), "{got:?}");
    });
}

#[test]
#[ignore = "needs ntfy: run tests/real-world"]
fn the_longest_page_stays_a_message() {
    isolated(|| {
        // JSON doubles each quote.
        for filler in ["😀", "\""] {
            let port = Port::reserve();
            let sandbox = bereaved(&table(&port));
            check(&sandbox, 2);
            reword_page(&sandbox, "ntfy", &"\"".repeat(150), &[&*filler.repeat(500); 30]);
            start(&sandbox, &port, "");
            check(&sandbox, 2);
            let [page] = &messages(&port, None)[..] else { panic!("not one message") };
            let text = page["message"].as_str().unwrap();
            assert!(
                text.len() > 3000 && text.ends_with('…') && page["attachment"].is_null(),
                "{page}"
            );
        }
    });
}

#[test]
#[ignore = "needs ntfy: run tests/real-world"]
fn past_a_limit_the_page_waits_and_a_used_up_quota_is_paged_elsewhere() {
    isolated(|| {
        let requests = "visitor-request-limit-burst: 1\nvisitor-request-limit-replenish: 1h";
        for (limit, is_quota) in [(requests, false), ("visitor-message-daily-limit: 1", true)] {
            let (port, witness) = (Port::reserve(), Service::start(Kind::Webhook));
            let sandbox = bereaved(&(table(&port) + &witness.table()));
            let server = start(&sandbox, &port, limit);
            check(&sandbox, 2);
            revive(&sandbox, if is_quota { 3 } else { 0 });
            let told = [DOWN, BACK, "ntfy (its daily quota of messages is used up)"];
            witness.got(&told[..if is_quota { 3 } else { 2 }]);
            let wait = wait_seconds(&sandbox, "ntfy").unwrap();
            assert!(wait >= 30 && (wait == 1800) == is_quota, "{wait}");

            server.kill();
            start(&sandbox, &port, "");
            if is_quota {
                check(&sandbox, 3);
                assert_eq!(messages(&port, None).len(), 1);
            }
            backdate_wait(&sandbox, "ntfy", 3601);
            check(&sandbox, 0);
            assert!(messages(&port, None)[1].to_string().contains(BACK));
        }
    });
}
