//! `kind = "http"`, and a Hermes target that is known only by its address.

use std::sync::{Arc, Mutex};

use readiness_tests::http::{Response, Server};
use readiness_tests::{API_KEY, Fault, Port, Sandbox, wait_for};
use serde_json::json;

use super::{Printed, check, configure, kill_gateway, run};

const AT_ONCE: &str = "hung_after_seconds = 0\nmissed_checks_before_action = 1";

fn target(name: &str, url: &str, rest: &str) -> String {
    format!("[[target]]\nname = '{name}'\nkind = 'http'\nurl = '{url}'\n{rest}\n")
}

#[test]
fn each_answer_is_judged_by_what_is_expected_and_never_quoted() {
    let body = |body| Response::new(200).with_json(&body);
    let ok = "json_field = 'a.b'\njson_value = 'ok'";
    let cases = [
        ("", Response::new(204), "up"),
        ("", Response::new(503).with_body("S3CRET"), "failing (HTTP 503)"),
        ("", Response::new(302).with_header("location", "/0"), "failing (HTTP 302)"),
        ("status = [302, 401]", Response::new(401), "up"),
        ("status = 201", Response::new(200), "failing (HTTP 200)"),
        ("", Response::new(401), "out of sight (it wants a `token`, and none is set)"),
        ("token = 'S3CRET'", Response::new(403), "out of sight (it refuses the token)"),
        (ok, body(json!({"a": {"b": "ok"}})), "up"),
        (ok, body(json!({"a": {"b": "S3CRET"}})), "failing (`a.b` is not \"ok\")"),
        (ok, body(json!({"a": 1})), "failing (its answer has no `a.b`)"),
        (ok, Response::new(200).with_body("S3CRET"), "failing (its answer is not JSON)"),
        ("json_field = '/x.y/0'\njson_value = 1", body(json!({"x.y": [1.0]})), "up"),
        ("json_field = 'ready'", body(json!({"ready": false})), "failing (`ready` is false)"),
        (
            ok,
            Response::new(200).with_body(" ".repeat(2 << 20)),
            "out of sight (the reply is larger than 1048576 bytes)",
        ),
        ("timeout = 0.2", Response::hang(), "not answering (no answer in time)"),
    ];
    let replies: Vec<_> = cases.iter().map(|(_, reply, _)| reply.clone()).collect();
    let server =
        Server::start(move |request| replies[request.path[1..].parse::<usize>().unwrap()].clone());
    let sandbox = Sandbox::new();
    let targets = cases.iter().enumerate().map(|(index, (settings, ..))| {
        let patient = if settings.contains("timeout") { "" } else { "timeout = 120" };
        let url = server.url(&format!("/{index}"));
        target(&format!("t{index}"), &url, &format!("{settings}\n{patient}"))
    });
    configure(&sandbox, "", &targets.collect::<String>());

    let output = run(&sandbox, &["--json"], 3);
    for (index, (.., expected)) in cases.iter().enumerate() {
        assert_eq!(output.json()["targets"][index]["sees"], *expected, "case {index}");
    }
    assert!(!output.stdout.contains("S3CRET"));
    let requests = server.requests();
    let bearers: Vec<_> = requests.iter().filter_map(|it| it.header("authorization")).collect();
    assert_eq!(bearers, ["Bearer S3CRET"]);
}

#[test]
fn with_no_command_it_only_pages() {
    let (sandbox, port) = (Sandbox::new(), Port::reserve());
    configure(&sandbox, "", &target("api", &port.url("/"), ""));
    check(&sandbox, 2).says("api is down").says("the prober cannot restart it");
    let _server = Server::start_on(port.address(), |_| Response::new(200)).unwrap();
    check(&sandbox, 0).says("api is back online");
}

#[test]
fn a_failing_service_is_restarted_by_its_command_but_never_started_twice() {
    let sandbox = Sandbox::new();
    let mended = sandbox.path("mended");
    let server = Server::start(move |_| Response::new(if mended.exists() { 200 } else { 500 }));
    let with = |command: &str| {
        let setting = format!("{command} = ['touch', 'mended']");
        configure(&sandbox, AT_ONCE, &target("api", &server.url("/"), &setting));
    };
    with("start_command");
    check(&sandbox, 2).says("it may still be running");
    with("restart_command");
    check(&sandbox, 0).says("back online").says("graceful restart: worked");
}

#[test]
fn after_a_failed_restart_a_service_is_started_only_if_its_port_has_closed() {
    let (sandbox, port) = (Sandbox::new(), Port::reserve());
    let server = Server::start_on(port.address(), |_| Response::new(500)).unwrap();
    sandbox.install_script("restart", "touch began; until [ -e go ]; do sleep 0.05; done; exit 1");
    sandbox.install_script("start", "touch started; exit 1");
    let commands = "restart_command = ['restart']\nstart_command = ['start']";
    configure(&sandbox, AT_ONCE, &target("api", &port.url("/"), commands));
    sandbox.write("go", "");
    check(&sandbox, 2).says("restarting it failed");
    assert!(!sandbox.path("started").exists());

    for file in ["began", "go"] {
        std::fs::remove_file(sandbox.path(file)).unwrap();
    }
    let prober = sandbox.prober(&["restart"]).start();
    wait_for("the restart to begin", || sandbox.path("began").exists());
    drop(server);
    sandbox.write("go", "");
    prober.wait().expect_code(2);
    assert!(sandbox.path("started").exists());
}

#[test]
fn a_service_that_the_prober_started_is_one_that_it_can_end() {
    let sandbox = Sandbox::new();
    let home = sandbox.home().enable_api();
    let command = "start_command = ['hermes', 'gateway', 'run']\ntimeout = 2";
    configure(&sandbox, AT_ONCE, &target("api", &home.api_url("/health"), command));
    check(&sandbox, 0).says("api was down");
    let first = home.wait_for_gateway("running");

    home.set_present_faults(&[Fault::ApiHangs]);
    wait_for("the hang to be acted on", || {
        check(&sandbox, 0).stdout.contains("api was not answering")
    });
    first.expect_gone();
    assert_ne!(home.wait_for_gateway("running"), first);
}

#[test]
fn a_target_that_hangs_or_is_being_recovered_holds_up_no_other() {
    let sandbox = Sandbox::new();
    let status = Arc::new(Mutex::new(200));
    let answer = Arc::clone(&status);
    let (hanging, down) = (Server::start(|_| Response::hang()), Port::reserve());
    let third = Server::start(move |_| Response::new(*answer.lock().unwrap()));
    let targets = [
        target("hanging", &hanging.url("/"), "timeout = '1h'"),
        target("slow", &down.url("/"), "restart_command = ['touch', 'restarting']"),
        target("third", &third.url("/"), ""),
    ];
    let thresholds = "check_interval_seconds = 0.1\nrestart_grace_period_seconds = '1h'";
    configure(&sandbox, &format!("{AT_ONCE}\n{thresholds}"), &targets.concat());
    let daemon = sandbox.prober(&["daemon"]).start();
    hanging.wait_for_requests(1);
    wait_for("the restart to begin", || sandbox.path("restarting").exists());
    *status.lock().unwrap() = 500;
    wait_for("the third to be paged", || daemon.stdout().contains("third is failing"));
}

#[test]
fn many_targets_get_their_descriptors_and_a_started_program_the_ordinary_limit() {
    let (sandbox, port) = (Sandbox::new(), Port::reserve());
    let server = Server::start(|_| Response::new(200));
    sandbox.install_script("note-limit", "ulimit -Sn >limit; exit 1");
    let mut targets = target("down", &port.url("/"), "restart_command = ['note-limit']");
    targets.extend((0..100).map(|n| target(&format!("t{n}"), &server.url("/"), "timeout = 120")));
    configure(&sandbox, "", &targets);
    let prober = sandbox.command("sh").args(&["-c", r#"ulimit -Sn 64 && exec "$0" --json"#]);
    let report = prober.arg(readiness_tests::binary("prober")).run().expect_code(2).json();
    let targets = report["targets"].as_array().unwrap();
    assert_eq!(targets.iter().filter(|target| target["verdict"] == "well").count(), 100);
    assert_eq!(std::fs::read_to_string(sandbox.path("limit")).unwrap(), "64\n");
}

#[test]
fn a_hermes_target_with_no_home_is_watched_through_a_sidecar_or_its_own_api() {
    let sandbox = Sandbox::new();
    let home = sandbox.home().enable_api();
    home.start_gateway();
    home.start_sidecar();
    let remote = |name: &str, url: String| {
        format!("[[target]]\nname = '{name}'\nurl = '{url}'\ntoken = '{API_KEY}'\n")
    };
    let targets = remote("beside", home.sidecar_url()) + &remote("itself", home.api_url(""));
    configure(&sandbox, AT_ONCE, &targets);
    let sees = || {
        let report = sandbox.prober(&["--json"]).run().json();
        [0, 1].map(|index| report["targets"][index]["sees"].as_str().unwrap().to_owned())
    };
    wait_for("both to be up", || sees() == ["up", "up"]);
    kill_gateway(home);
    wait_for("both to notice", || {
        sees() == ["dead", "not answering (nothing listens at its address)"]
    });
    assert_eq!(home.starts(), 1);
}

/// A remote gateway that the prober can start, and has no way to end.
fn start_only(sandbox: &Sandbox, url: &str) {
    let table = format!(
        "[[target]]\nurl = '{url}'\ntoken = '{API_KEY}'\ntimeout = 2\nstart_command = ['hermes', 'gateway', 'run']"
    );
    configure(sandbox, AT_ONCE, &table);
    wait_for("it to be seen up", || sandbox.prober(&["--dry-run"]).run().code == 0);
    check(sandbox, 0);
}

#[test]
fn a_remote_gateway_that_hangs_is_started_only_once_its_port_has_closed() {
    let sandbox = Sandbox::new();
    let home = sandbox.home().enable_api();
    home.start_gateway();
    start_only(&sandbox, &home.api_url(""));
    run(&sandbox, &["status"], 0).says("hermes gateway run, once it is gone");
    home.gateway().unwrap().freeze();
    check(&sandbox, 2).says("the prober cannot restart it (it may still be running");
    run(&sandbox, &["restart"], 2).says("was not restarted: it may still be running");
    assert_eq!(home.invocations().len(), 1);

    kill_gateway(home);
    check(&sandbox, 0).says("is back online");
    assert_eq!(home.starts(), 2);
}

#[test]
fn a_remote_gateway_is_started_on_its_sidecars_word_but_not_for_its_sidecars_death() {
    let sandbox = Sandbox::new();
    let home = sandbox.home().enable_api();
    home.start_gateway();
    let sidecar = home.start_sidecar();
    start_only(&sandbox, &home.sidecar_url());
    kill_gateway(home);
    sidecar.wait_for_status("/health", 503);
    check(&sandbox, 0).says("is back online");

    sidecar.kill();
    check(&sandbox, 2).says("the prober cannot restart it (it may still be running");
    assert_eq!(home.invocations().len(), 2);
}

#[test]
fn a_remote_gateway_is_not_started_for_an_address_that_has_never_answered() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.start_gateway();
    let url = home.sidecar_url();
    let table = format!("[[target]]\nurl = '{url}'\nstart_command = ['hermes', 'gateway', 'run']");
    configure(&sandbox, AT_ONCE, &table);
    check(&sandbox, 2).says("the prober cannot restart it (it may still be running");
    assert_eq!(home.invocations().len(), 1);
}
