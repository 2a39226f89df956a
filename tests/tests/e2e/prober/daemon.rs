//! `prober daemon`.

use std::os::unix::net::UnixDatagram;

use readiness_tests::{Running, Sandbox, Signal, wait_for};

use super::{configure, fail_jobs, journal, kill_gateway, status};

/// A daemon that will not check again within any test, unless something wakes it.
fn sleepy_daemon(sandbox: &Sandbox, variables: &[(&str, &str)]) -> Running {
    configure(sandbox, "check_interval_seconds = '1d'", "");
    sandbox.home().start_gateway();
    let daemon = variables
        .iter()
        .fold(sandbox.prober(&["--daemon"]), |command, (name, value)| command.env(name, value))
        .start();
    wait_for("its first run", || journal(sandbox).contains("as the last good config"));
    daemon
}

#[test]
fn it_notices_an_exit_at_once_and_its_gateway_outlives_it() {
    let sandbox = Sandbox::new();
    let daemon = sleepy_daemon(&sandbox, &[]);
    for recoveries in 1..=2 {
        kill_gateway(sandbox.home());
        wait_for("the recovery", || daemon.stdout().matches("back online").count() == recoveries);
    }
    daemon.end_with(Signal::TERM).expect_code(0);
    assert!(sandbox.home().gateway().is_some());
}

#[test]
fn it_pages_what_a_sidecar_finds_without_waiting_for_its_next_run() {
    let sandbox = Sandbox::new();
    let (home, daemon) = (sandbox.home(), sleepy_daemon(&sandbox, &[]));
    home.start_sidecar();
    for jobs in [&["trivia"][..], &["trivia", "payroll"]] {
        fail_jobs(home, jobs);
        wait_for("the page", || daemon.stdout().contains(jobs.last().unwrap()));
    }
    home.write("config.yaml", "model: [");
    wait_for("the page", || daemon.stdout().contains("invalid config"));
}

#[test]
fn it_pages_when_a_wait_ends_and_not_at_the_run_after_that() {
    let sandbox = Sandbox::new();
    configure(&sandbox, "check_interval_seconds = '1d'\ndegraded_after_seconds = 1", "");
    sandbox.home().write("config.yaml", "model: {provider: custom}");
    sandbox.home().start_gateway();
    let daemon = sandbox.prober(&["daemon"]).start();
    wait_for("the page", || daemon.stdout().contains("no model set"));
}

#[test]
fn it_follows_its_config_and_outlasts_a_broken_one() {
    let sandbox = Sandbox::new();
    let daemon = sleepy_daemon(&sandbox, &[]);
    sandbox.write_config("not toml");
    wait_for("the page", || daemon.stdout().contains("its config is broken"));
    configure(&sandbox, "max_restarts_per_hour = 0", "");
    wait_for("the all-clear", || daemon.stdout().contains("no longer"));
    kill_gateway(sandbox.home());
    wait_for("the page", || daemon.stdout().contains("cannot restart it"));
    assert_eq!(status(&sandbox)["condition"], "dead");
}

#[test]
fn under_systemd_it_reports_in_and_starts_the_gateway_outside_its_own_unit() {
    let sandbox = Sandbox::new();
    let path = sandbox.path("notify");
    let socket = UnixDatagram::bind(&path).unwrap();
    socket.set_nonblocking(true).unwrap();
    sandbox.install_script(
        "systemd-run",
        "echo \"$*\" >>~/scopes; while [ \"$1\" != -- ]; do shift; done; shift; exec \"$@\"",
    );
    let variables = [
        ("NOTIFY_SOCKET", path.to_str().unwrap()),
        ("INVOCATION_ID", "1"),
        ("WATCHDOG_USEC", "60000000"),
    ];
    let daemon = sleepy_daemon(&sandbox, &variables);
    kill_gateway(sandbox.home());
    wait_for("the recovery", || daemon.stdout().contains("back online"));
    daemon.end_with(Signal::TERM).expect_code(0);

    let (mut heard, mut buffer) = (String::new(), [0; 256]);
    while let Ok(length) = socket.recv(&mut buffer) {
        heard += std::str::from_utf8(&buffer[..length]).unwrap();
    }
    assert!(
        ["READY=1", "WATCHDOG=1", "STOPPING=1"].iter().all(|word| heard.contains(word)),
        "{heard}"
    );
    let scopes = std::fs::read_to_string(sandbox.path("scopes")).unwrap();
    assert!(
        scopes
            .lines()
            .last()
            .is_some_and(|line| line.starts_with("--scope") && line.ends_with("gateway run")),
        "{scopes}"
    );
    assert!(!sandbox.home().invocations()[1].env.contains_key("NOTIFY_SOCKET"));
}
