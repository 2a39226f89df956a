//! The prober and its sidecar.

use readiness_tests::http::{self, Response, Server};
use readiness_tests::{API_KEY, Sandbox, binary, wait_for};

use super::{Adopted, Printed, check, configure, kill_gateway, pass_time, run, status, watched};

#[test]
fn with_no_config_it_uses_the_sidecar_and_without_one_looks_for_itself() {
    let sandbox = Sandbox::new();
    sandbox.home().start_gateway();
    let sidecar = sandbox.home().start_sidecar();
    sidecar.wait_for_status("/readyz", 200);
    check(&sandbox, 0).is_silent();
    assert_eq!(
        status(&sandbox)["report"]["readiness"]["checks"]["process"]["since"],
        sidecar.report()["readiness"]["checks"]["process"]["since"]
    );
    run(&sandbox, &["--status"], 0).says("the sidecar");
    sidecar.kill();
    check(&sandbox, 0).is_silent();
    run(&sandbox, &["status"], 0).says("the prober's own probes");
}

#[test]
fn a_sidecar_that_refuses_the_token_or_watches_another_home_is_named_and_restarts_nothing() {
    let sandbox = watched("", "");
    let (own, other) = (sandbox.home().start_sidecar(), sandbox.add_home("other").start_sidecar());
    for (settings, cause) in [
        (
            format!("url = '{}'\ntoken = 'not-the-right-token-at-all'", own.url("")),
            "it refuses the token",
        ),
        (format!("url = '{}'", other.url("")), "it watches another home"),
    ] {
        configure(&sandbox, "", &format!("[[target]]\nhome = '~/.hermes'\n{settings}"));
        check(&sandbox, 1).says(cause);
    }
    assert_eq!(sandbox.home().starts(), 1);
    kill_gateway(sandbox.home());
    check(&sandbox, 1).says("back online");
}

#[test]
fn it_looks_for_itself_before_it_acts() {
    let sandbox = watched("", "");
    let sidecar = sandbox.home().start_sidecar();
    let mut lie = sidecar.report();
    lie["readiness"]["checks"]["process"]["state"] = "dead".into();
    let liar = Server::start(move |_| Response::new(200).with_json(&lie));
    run(&sandbox, &["--url", &liar.url("")], 0).is_silent();
    assert_eq!((liar.requests().len(), sandbox.home().starts()), (1, 1));
}

#[test]
fn a_dead_sidecar_is_paged_under_its_own_name_and_started_again() {
    let sandbox = watched("", "");
    let (url, gateway) = (sandbox.home().sidecar_url(), sandbox.home().gateway());
    let command = format!(
        "['{}', '--listen', '{}']",
        binary("readiness-server").display(),
        url.trim_start_matches("http://")
    );
    let sidecar = sandbox.home().start_sidecar();
    configure(
        &sandbox,
        "",
        &format!("[[target]]\nhome = '~/.hermes'\nurl = '{url}'\nsidecar_command = {command}"),
    );
    check(&sandbox, 0).is_silent();

    sidecar.kill();
    check(&sandbox, 1).says("needs attention: the sidecar gives no report");
    let _started = Adopted::sidecar(&sandbox);
    wait_for("the new sidecar", || sandbox.server(&["healthcheck"]).run().code == 0);
    assert_eq!(http::get(&format!("{url}/health")).status, 200);
    check(&sandbox, 0).says("no longer");
    assert_eq!(sandbox.home().gateway(), gateway);
}

#[test]
fn a_remote_gateway_is_paged_after_its_time_and_a_refused_token_never_counts() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.enable_api().start_gateway();
    let remote = |token: &str| {
        let target = format!(
            "[[target]]\nurl = '{}'\ntoken = '{token}'\nrestart_command = ['touch', 'restarted']",
            home.api_url("")
        );
        configure(
            &sandbox,
            "missed_checks_before_action = 1\nrestart_grace_period_seconds = 1",
            &target,
        );
    };
    remote("not-the-key-of-this-gateway");
    check(&sandbox, 3).says("it refuses the token");
    pass_time(&sandbox, 3600);
    check(&sandbox, 3).says("needs attention");
    remote(API_KEY);
    check(&sandbox, 0);

    kill_gateway(home);
    check(&sandbox, 1).says("not answering");
    assert!(!sandbox.path("restarted").exists());
    pass_time(&sandbox, 120);
    check(&sandbox, 2).says("restarting it failed");
    assert!(sandbox.path("restarted").exists());
}

#[test]
fn a_remote_gateway_is_restarted_on_its_sidecars_word_and_never_for_its_silence() {
    let sandbox = Sandbox::new();
    let (home, restarted) = (sandbox.home(), sandbox.path("restarted"));
    let (gateway, sidecar) = (home.start_gateway(), home.start_sidecar());
    sidecar.wait_for_status("/readyz", 200);
    let (url, command) = (sidecar.url(""), "restart_command = ['touch', 'restarted']");
    let eager =
        "missed_checks_before_action = 1\nhung_after_seconds = 0\nrestart_grace_period_seconds = 1";
    configure(&sandbox, eager, &format!("[[target]]\nurl = '{url}'\n{command}"));
    check(&sandbox, 0);
    sidecar.kill();
    check(&sandbox, 3).says("needs attention").says("its sidecar does not answer");
    assert!(!restarted.exists());

    gateway.kill();
    home.start_sidecar().wait_for_status("/health", 503);
    check(&sandbox, 2);
    assert!(restarted.exists());
}
