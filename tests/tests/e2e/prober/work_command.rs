//! The `work_command`.

use std::fs;

use readiness_tests::http::{Response, Server};
use readiness_tests::{Process, Sandbox, wait_for};

use super::{Printed, check, configure, kill_gateway, run, watched};

/// An HTTP service that is up, and is judged by this script.
fn judged(sandbox: &Sandbox, script: &str, settings: &str) -> Server {
    let server = Server::start(|_| Response::new(200));
    sandbox.install_script("judge", &format!("echo $PROBER_TARGET >>~/judged\n{script}"));
    let target = format!(
        "[[target]]\nkind = 'http'\nurl = '{}'\nrestart_command = ['touch', 'restarted']\n\
         work_command = ['judge']\n{settings}",
        server.url("/")
    );
    configure(sandbox, "degraded_restart_after_seconds = 0.001", &target);
    server
}

fn judgements(sandbox: &Sandbox) -> String {
    fs::read_to_string(sandbox.path("judged")).unwrap_or_default()
}

#[test]
fn a_failure_is_paged_with_its_first_line_redacted_and_restarts_nothing() {
    let sandbox = Sandbox::new();
    let script = "[ -e ~/mended ] && exec head -c 3000000 /dev/zero\n\
                  echo; echo \"queue stuck at $QUEUE_TOKEN\"; echo second; exit 4";
    let _server = judged(&sandbox, script, "env = { QUEUE_TOKEN = 'correct-horse-battery' }");
    run(&sandbox, &["status"], 0);
    run(&sandbox, &["--dry-run"], 0);
    assert_eq!(judgements(&sandbox), "");

    check(&sandbox, 1)
        .says("http needs attention: its work command failed: exit 4 (queue stuck at [redacted])");
    check(&sandbox, 1);
    sandbox.write("mended", "");
    check(&sandbox, 0).says("no longer has this trouble");
    check(&sandbox, 0).is_silent();
    assert_eq!(judgements(&sandbox), "http\n".repeat(4));
    assert!(!sandbox.path("restarted").exists());
}

#[test]
fn one_that_takes_too_long_is_ended_with_what_it_started() {
    let sandbox = Sandbox::new();
    let _server = judged(&sandbox, "sleep 600 & echo $! >~/child; wait", "work_timeout = 1");
    wait_for("a run in which it gets as far as its child", || {
        check(&sandbox, 1).says("it did not finish within 1 s");
        fs::read_to_string(sandbox.path("child")).is_ok_and(|it| it.ends_with('\n'))
    });
    let child = fs::read_to_string(sandbox.path("child")).unwrap().trim().parse().unwrap();
    wait_for("its child to go", || Process::with_pid(child).is_none_or(|it| !it.is_alive()));
}

#[test]
fn a_failure_lasts_for_the_interval_unless_a_new_process_comes() {
    let sandbox = watched("", "");
    sandbox.install_script("judge", "echo >>~/judged; [ -e ~/mended ] || { echo no >&2; exit 1; }");
    configure(&sandbox, "", "[[target]]\nwork_command = ['judge']\nwork_every = '1d'");
    check(&sandbox, 1).says("exit 1 (no)");
    sandbox.write("mended", "");
    check(&sandbox, 1).says("exit 1 (no)");
    assert_eq!(judgements(&sandbox), "\n");
    kill_gateway(sandbox.home());
    check(&sandbox, 0).says("back online").says("no longer has this trouble");
}

#[test]
fn it_is_not_run_while_the_target_is_down_and_a_missing_one_is_named() {
    let sandbox = watched("", "");
    run(
        &sandbox,
        &[
            "status",
            "--config",
            sandbox.write("bad.toml", "[[target]]\nwork_every = 5").to_str().unwrap(),
        ],
        3,
    )
    .says("need a `work_command`");
    configure(&sandbox, "max_restarts_per_hour = 0", "[[target]]\nwork_command = ['judge']");
    check(&sandbox, 1).says("its work command cannot be run: `judge` was not found");
    sandbox.install_script("judge", "echo >>~/judged");
    kill_gateway(sandbox.home());
    check(&sandbox, 2);
    assert_eq!(judgements(&sandbox), "");
}
