//! Each host check, and how often they are made.

use std::time::{Duration, SystemTime};

use jiff::{SignedDuration, Timestamp};
use readiness_tests::http::{Response, Server};
use readiness_tests::{Output, Port, Sandbox};
use serde_json::json;

use super::{Printed, check, configure, edit_state, kill_gateway, run, watched};

/// A sandbox with one check, which is made at every run.
pub(super) fn checking(settings: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    configure(&sandbox, "", &format!("[[host_check]]\ninterval = 0\n{settings}"));
    sandbox
}

#[track_caller]
pub(super) fn host(sandbox: &Sandbox, code: i32) -> Output {
    run(sandbox, &["--target", "host"], code)
}

pub(super) fn backdate(path: &std::path::Path, age: Duration) {
    std::fs::File::open(path).unwrap().set_modified(SystemTime::now() - age).unwrap();
}

#[test]
fn broken_yaml_is_reported_each_time_that_it_returns() {
    let sandbox = checking("kind = 'yaml'\npath = '~/app.yaml'");
    host(&sandbox, 1).says("app.yaml is missing");
    for _ in 0..2 {
        sandbox.write("app.yaml", "\u{feff}- a list\r\n- will do\r\n");
        host(&sandbox, 0).says("no longer has this trouble");
        host(&sandbox, 0).is_silent();
        sandbox.write("app.yaml", "a: 1\nb: S3CRET: x\n");
        let output = host(&sandbox, 1);
        output.says("host needs attention").says("app.yaml is not valid YAML (line 2)");
        assert!(!output.stdout.contains("S3CRET"));
    }
}

#[test]
fn a_pass_is_good_for_15_minutes_under_cron_and_a_dry_run_looks_anyway() {
    let sandbox = Sandbox::new();
    configure(&sandbox, "", "[[host_check]]\nname = 'app'\nkind = 'yaml'\npath = '~/app.yaml'");
    let only_host = || sandbox.prober(&[]).env("HERMES_HOME", "/nowhere").run();
    sandbox.write("app.yaml", "a: 1");
    only_host().expect_code(0).is_silent();
    sandbox.write("app.yaml", "a: [");
    only_host().expect_code(0).is_silent();
    run(&sandbox, &["--dry-run", "--target", "host"], 1).says("not valid YAML");

    // The machine may not have been up for long, so the interval is what is moved.
    edit_state(&sandbox, |state| state["notes"]["passed"]["app"]["uptime_ms"] = 0.into());
    let sooner = "[[host_check]]\nname = 'app'\nkind = 'yaml'\npath = '~/app.yaml'\ninterval = 1";
    configure(&sandbox, "", sooner);
    only_host().expect_code(1).says("not valid YAML");
}

#[test]
fn missing_keys_are_named_and_no_value_is() {
    let sandbox = checking("kind = 'env_keys'\npath = '~/.env'\nkeys = ['A', 'B', 'C', 'D']");
    sandbox.write(".env", "\u{feff}export A='S3CRET'\r\nB=\r\n# C=S3CRET\r\nD=${ELSEWHERE}\r\n");
    let output = host(&sandbox, 1);
    output.says(".env does not set B, C\n");
    assert!(!output.stdout.contains("S3CRET"));
    sandbox.write(".env", "A=1\nB=2\nC=3\nD=4");
    host(&sandbox, 0);
}

#[test]
fn free_space_is_compared_with_a_size() {
    host(&checking("kind = 'disk'\nmin_free = '1 KiB'"), 0).is_silent();
    host(&checking("kind = 'disk'\nmin_free = '900000tb'"), 1).says("which is under 900000 TB");
    host(&checking("kind = 'disk'\npath = '~/nowhere'"), 3).says("cannot be made");
}

#[test]
fn only_recent_failures_of_hermes_jobs_count() {
    let sandbox = checking("kind = 'hermes_cron'");
    host(&sandbox, 0).is_silent();
    sandbox.home().write("cron/jobs.json", "{}");
    host(&sandbox, 0).is_silent();
    let ago = |hours| (Timestamp::now() - SignedDuration::from_hours(hours)).to_string();
    let jobs = json!({"jobs": [
        {"name": "fine", "last_status": "ok", "last_run_at": ago(1), "last_delivery_error": null},
        {"name": "new", "last_status": null, "last_run_at": null},
        {"name": "old", "last_status": "error", "last_run_at": ago(25)},
        {"name": "resting", "last_status": "error", "last_run_at": ago(1), "state": "paused"},
        {"name": "digest", "last_status": "error", "last_run_at": ago(1), "last_error": "S3CRET"},
        {"id": "a1", "name": "", "last_status": "ok", "last_run_at": ago(1), "last_delivery_error": "S3CRET"},
    ]});
    sandbox.home().write("cron/jobs.json", format!("\u{feff}{jobs}"));
    let output = host(&sandbox, 1);
    output.says("have failed: digest, a1 (not delivered)\n");
    assert!(!output.stdout.contains("S3CRET"));
    sandbox.home().write("cron/jobs.json", "{\"jobs\": [");
    host(&sandbox, 1).says("jobs.json is damaged");
}

#[test]
fn only_recent_lines_of_a_log_count() {
    let sandbox = checking("kind = 'log'\npath = '~/job.log'\npattern = 'FAILED$'\nlines = 4");
    let now = Timestamp::now();
    let lines =
        format!("FAILED\r\n2020-01-01 00:00:00,5 FAILED\r\nFAILED\r\n[{now}] FAILED\r\nok\r\n");
    sandbox.write("job.log", lines);
    host(&sandbox, 1).says("job.log shows a failure in 1 of its last lines");
    sandbox.write("job.log", format!("2020-01-01 00:00 Traceback\n\n\n\nFAILED\n{now} ok\n"));
    host(&sandbox, 0).says("no longer");
    let log = sandbox.write("job.log", "FAILED\rFAILED\n");
    host(&sandbox, 1).says("in 2 of");
    backdate(&log, Duration::from_hours(25));
    host(&sandbox, 0);
}

#[test]
fn a_ports_host_may_be_in_brackets_as_in_a_url() {
    let server = Server::start(|_| Response::new(200));
    let port = server.address().port();
    host(&checking(&format!("kind = 'port'\nhost = '[127.0.0.1]'\nport = {port}")), 0).is_silent();
}

#[test]
fn an_mcp_server_must_answer_initialize_on_either_transport() {
    let result = json!({"jsonrpc": "2.0", "id": 1, "result": {"capabilities": {}}});
    let stream = Response::new(200).with_header("content-type", "text/event-stream");
    let server = Server::start(move |request| match (&*request.method, &*request.path) {
        ("POST", "/json") => {
            Response::new(200).with_json(&result).with_header("mcp-session-id", "7")
        }
        ("POST", "/events") => {
            stream.clone().with_body(format!("event: message\ndata: {result}\n\n"))
        }
        ("GET", "/old" | "/strict") => stream.clone().with_body("event: endpoint\ndata: /m\n\n"),
        (_, "/strict") => Response::new(400),
        (_, "/json/") => Response::new(307).with_header("location", "/json"),
        (_, "/page") => Response::new(200).with_body("<html>"),
        (_, "/guarded") => Response::new(401),
        _ => Response::new(405),
    });
    let ask = |url: String, code| host(&checking(&format!("kind = 'mcp'\nurl = '{url}'")), code);
    ask(server.url("/json"), 0).is_silent();
    let requests = server.requests();
    assert_eq!(requests[0].json()["method"], "initialize");
    assert_eq!((&*requests[1].method, requests[1].header("mcp-session-id")), ("DELETE", Some("7")));
    ask(server.url("/events"), 0).is_silent();
    ask(server.url("/old"), 0).is_silent();
    ask(server.url("/strict"), 0).is_silent();
    ask(server.url("/json/"), 3).says("it redirects (HTTP 307): set `url` to where it leads");
    ask(server.url("/page"), 1).says("no result for `initialize`");
    ask(server.url("/guarded"), 3).says("it wants a `token`");
    let closed = Port::reserve();
    let output = ask(closed.url("/mcp?key=S3CRET"), 1);
    assert!(!output.says("nothing listens").stdout.contains("S3CRET"));
}

#[test]
fn a_failing_check_blocks_restarts_until_the_moment_that_it_is_mended() {
    let blocker = "[[host_check]]\nkind = 'lock_file'\npath = '~/app.lock'\nblocks = 'hermes'";
    let sandbox = watched("", blocker);
    let lock = sandbox.write("app.lock", "");
    backdate(&lock, Duration::from_hours(2));
    kill_gateway(sandbox.home());
    check(&sandbox, 2).says("a restart would fail").says("app.lock");
    run(&sandbox, &["restart"], 2).says("add --force");
    assert_eq!(sandbox.home().starts(), 1);
    std::fs::remove_file(lock).unwrap();
    check(&sandbox, 0).says("back online");
}

#[test]
fn doctor_lists_each_check() {
    let sandbox = checking(
        "name = 'roomy'\nkind = 'disk'\nmin_free = '1B'\n\
         [[host_check]]\nkind = 'yaml'\npath = '/nowhere.yaml'\n\
         [[host_check]]\nkind = 'disk'\npath = '/nowhere'",
    );
    run(&sandbox, &["doctor", "--target", "host"], 1)
        .says("ok    host: roomy passes")
        .says("warn  host: /nowhere.yaml is missing")
        .says("FAIL  host: the check \"disk /nowhere\" cannot be made");
}
