//! What a page and an incident say of why a process died.

use readiness_tests::http::{Response, Server};
use readiness_tests::{Home, Process, Sandbox, Signal, wait_for};
use serde_json::{Value, json};

use super::incidents::{incidents, latest_id};
use super::{Printed, check, configure, edit_state, kill_gateway, run, watched};

const TRACEBACK: &str =
    "Traceback (most recent call last):\n  File \"run.py\", line 1\nKeyError: 'private'";

/// Adds a line to Hermes's exit log, which the stand-in does not keep.
pub(super) fn record(home: &Home, process: Process, mut entry: Value) {
    (entry["ts"], entry["pid"]) = ("2020-01-01T00:00:00+00:00".into(), process.pid.into());
    home.append("logs/gateway-exit-diag.log", &format!("{entry}\n"));
}

/// A watched gateway whose start is in the exit log.
fn recorded(thresholds: &str) -> (Sandbox, Process) {
    let sandbox = watched(thresholds, "");
    let gateway = sandbox.home().gateway().unwrap();
    record(sandbox.home(), gateway, json!({"tag": "gateway.start"}));
    (sandbox, gateway)
}

fn why_it_died(page: &str) -> Option<&str> {
    page.lines().find_map(|line| Some(line.split_once("Why it died: ")?.1))
}

fn without_figures(why: &str) -> Option<&str> {
    why.split("; when last seen").next().filter(|cause| *cause != "the cause is not known")
}

fn cause(page: &str) -> Option<&str> {
    without_figures(why_it_died(page)?)
}

fn cause_in_incident(sandbox: &Sandbox) -> String {
    without_figures(incidents(sandbox)[0]["cause_of_death"].as_str().unwrap()).unwrap().into()
}

#[test]
fn the_gateways_own_records_give_the_cause_on_the_page_and_in_the_incident() {
    let failure = json!({"tag": "gateway.exit_nonzero"});
    let error = format!("ERROR gateway.run: it broke\n{TRACEBACK}");
    let signal = "WARNING gateway.run: Shutdown context: signal=SIGTERM under_systemd=no";
    for (entry, logged, expected) in [
        (Some(failure.clone()), signal, "it received SIGTERM, and exited with code 1"),
        (Some(failure), &error, "it exited with code 1; its last exception was KeyError"),
        (
            Some(json!({"tag": "asyncio.run.exception", "exc_type": "MemoryError"})),
            &error,
            "its last exception was MemoryError",
        ),
        (None, &error, "it recorded no exit, so it was probably killed outright"),
    ] {
        let (sandbox, gateway) = recorded("");
        sandbox.home().log(logged);
        entry.into_iter().for_each(|entry| record(sandbox.home(), gateway, entry));
        gateway.kill();
        assert_eq!(cause(&check(&sandbox, 0).says("back online").stdout), Some(expected));
        assert_eq!(cause_in_incident(&sandbox), expected);
        assert_eq!(
            cause(&run(&sandbox, &["incidents", &latest_id(&sandbox)], 0).stdout),
            Some(expected)
        );
    }
}

#[test]
fn nothing_is_claimed_from_an_old_exception_another_process_or_the_probers_own_stop() {
    let (sandbox, gateway) = recorded("");
    let home = sandbox.home();
    home.log(&format!("ERROR gateway.run: it broke\n{TRACEBACK}"));
    check(&sandbox, 0);
    record(home, gateway, json!({"tag": "asyncio.run.SystemExit", "code": 3}));
    gateway.kill();
    assert_eq!(cause(&check(&sandbox, 0).stdout), Some("it exited with code 3"));

    kill_gateway(home);
    assert_eq!(cause(&check(&sandbox, 0).says("back online").stdout), None);

    record(home, home.gateway().unwrap(), json!({"tag": "gateway.start"}));
    assert_eq!(cause(&run(&sandbox, &["restart"], 0).says("back online").stdout), None);
}

#[test]
fn a_death_between_two_runs_is_explained_though_something_else_has_restarted_it() {
    let (sandbox, gateway) = recorded("");
    record(sandbox.home(), gateway, json!({"tag": "asyncio.run.exception", "exc_type": "OSError"}));
    gateway.kill();
    sandbox.home().start_gateway();
    check(&sandbox, 0);
    assert_eq!(cause_in_incident(&sandbox), "its last exception was OSError");
}

#[test]
fn the_daemon_knows_the_signal_that_ended_a_gateway_that_it_started() {
    let sandbox = watched("check_interval_seconds = 1", "");
    let daemon = sandbox.prober(&["daemon"]).start();
    for recoveries in 1..=2 {
        kill_gateway(sandbox.home());
        wait_for("the recovery", || daemon.stdout().matches("back online").count() == recoveries);
    }
    let pages = daemon.end_with(Signal::TERM).stdout;
    let causes: Vec<_> = pages.lines().filter_map(cause).collect();
    assert_eq!(causes, ["it was killed by SIGKILL"]);
}

#[test]
fn a_supervisor_is_believed_only_about_the_process_that_died() {
    let systemd = "supervisor = 'systemd'\nservice = 'agent'";
    let unit = |rest: &str| format!("ActiveState=activating\nExecMainPID=PID\n{rest}");
    let container = |code: i32| {
        json!([{"State": {"Status": "exited", "ExitCode": code, "OOMKilled": true}}]).to_string()
    };
    for (settings, program, answer, expected) in [
        (
            systemd,
            "systemctl",
            unit("ExecMainCode=3\nExecMainStatus=11"),
            Some("it was killed by SIGSEGV"),
        ),
        (systemd, "systemctl", unit("Result=oom-kill"), Some("it was killed for lack of memory")),
        (systemd, "systemctl", unit("Result=oom-kill").replace("=PID", "=1"), None),
        ("container = 'a'", "docker", container(137), Some("it was killed for lack of memory")),
        ("container = 'a'", "docker", container(2), Some("it exited with code 2")),
        (
            "supervisor = 'launchd'\nservice = 'a'",
            "launchctl",
            "\tlast terminating signal = Abort trap: 6".into(),
            Some("it was killed by SIGABRT"),
        ),
        (
            "supervisor = 's6'\nservice = '/a'",
            "s6-svstat",
            "true -1 -1 9".into(),
            Some("it was killed by SIGKILL"),
        ),
    ] {
        let sandbox = watched("max_restarts_per_hour = 0", &format!("[[target]]\n{settings}"));
        let gateway = sandbox.home().gateway().unwrap();
        sandbox.write("answer", answer.replace("=PID", &format!("={}", gateway.pid)));
        sandbox.install_script("s6-svc", "exit 1");
        sandbox.install_script(program, "cat ~/answer");
        gateway.kill();
        assert_eq!(cause(&check(&sandbox, 2).says("is dead").stdout), expected, "{answer}");
    }
}

#[test]
fn the_last_figures_of_that_very_process_are_given() {
    let sandbox = watched("", "");
    let sidecar = sandbox.home().start_sidecar();
    sidecar.wait_for_status("/readyz", 200);
    let mut report = sidecar.report();
    report["readiness"]["checks"]["resources"] = json!({
        "status": "ok", "memory_bytes": 146_000_000, "descriptors": 32, "descriptor_limit": 256,
    });
    let mock = Server::start(move |_| Response::new(200).with_json(&report));
    configure(&sandbox, "", &format!("[[target]]\nhome = '~/.hermes'\nurl = '{}'", mock.url("")));
    check(&sandbox, 0);
    let figures =
        "the cause is not known; when last seen it had 146 MB of memory and 32 of 256 descriptors";
    for is_of_this_process in [true, false] {
        kill_gateway(sandbox.home());
        let page = check(&sandbox, 0).says("back online").stdout.clone();
        assert_eq!(why_it_died(&page) == Some(figures), is_of_this_process, "{page}");
    }
}

#[test]
fn what_a_started_process_printed_counts_only_if_it_came_after_the_last_probe() {
    for (is_probed_between, expected) in
        [(false, Some("its last exception was KeyError")), (true, None)]
    {
        let sandbox = watched("", "");
        run(&sandbox, &["restart"], 0);
        let gateway = sandbox.home().gateway().unwrap();
        let script = format!("printf '%s\\n' \"$0\" >>/proc/{}/fd/2", gateway.pid);
        sandbox.command("sh").args(&["-c", &script, TRACEBACK]).run().expect_code(0);
        if is_probed_between {
            check(&sandbox, 0);
        }
        gateway.kill();
        assert_eq!(cause(&check(&sandbox, 0).stdout), expected);
    }
}

#[test]
fn a_death_with_the_host_is_put_down_to_nothing_else() {
    let (sandbox, gateway) = recorded("");
    gateway.kill();
    edit_state(&sandbox, |state| state["state"]["last_step"]["boot"] = "an earlier one".into());
    assert_eq!(cause(&check(&sandbox, 0).says("after the host rebooted").stdout), None);
}
