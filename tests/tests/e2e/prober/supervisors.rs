//! Gateways that a supervisor owns. Each supervisor is a stand-in script.

use readiness_tests::Sandbox;

use super::{Printed, check, configure, kill_gateway, pass_time, watched};

/// A program that records its calls, prints `~/answer` for `query`, and for anything else starts a gateway.
fn supervisor(sandbox: &Sandbox, program: &str, query: &str, answer: &str) {
    sandbox.write("answer", answer);
    let hermes = sandbox.bin().join("hermes");
    let start = format!(
        "SUPERVISED=1 HERMES_HOME=~/.hermes {} gateway run --replace >/dev/null 2>&1 &",
        hermes.display()
    );
    sandbox.install_script(program, &format!("case \"$*\" in {query}) exec cat ~/answer;; esac\necho \"$* [$XDG_RUNTIME_DIR]\" >>~/calls\n{start}"));
}

fn calls(sandbox: &Sandbox) -> String {
    std::fs::read_to_string(sandbox.path("calls")).unwrap_or_default()
}

fn user_unit(sandbox: &Sandbox, name: &str, home: &str) {
    let unit = format!(
        "[Service]\nExecStart=hermes gateway run\nEnvironment=\"HERMES_HOME={}\"\n",
        sandbox.path(home).display()
    );
    sandbox.write(&format!(".config/systemd/user/{name}.service"), unit);
}

#[test]
fn each_supervisor_does_the_restarting_and_its_stop_is_respected() {
    let uid = rustix::process::geteuid().as_raw();
    let by = |supervisor: &str, service: &str| {
        format!("supervisor = '{supervisor}'\nservice = '{service}'")
    };
    let (active, inactive) = ("ActiveState=activating", "ActiveState=inactive");
    for (settings, program, query, running, stopped, restart) in [
        (
            String::new(),
            "systemctl",
            "*show*",
            active,
            Some(inactive),
            format!("--user restart hermes-gateway [/run/user/{uid}]"),
        ),
        (
            by("systemd", "agent"),
            "systemctl",
            "*show*",
            active,
            Some(inactive),
            "--no-ask-password restart agent []".into(),
        ),
        (
            by("launchd", "ai.hermes.gateway"),
            "launchctl",
            "print*",
            "",
            None,
            format!("kickstart -k gui/{uid}/ai.hermes.gateway []"),
        ),
        (
            by("s6", "/run/service/a"),
            "s6-svc",
            "none",
            "true",
            Some("false"),
            "-tu /run/service/a []".into(),
        ),
        (
            "container = 'work'".into(),
            "docker",
            "*inspect*",
            "running 0 no",
            Some("exited 137 always"),
            "restart -t 60 work []".into(),
        ),
    ] {
        let sandbox = watched("", &format!("[[target]]\n{settings}"));
        user_unit(&sandbox, "hermes-gateway-another", "another");
        user_unit(&sandbox, "hermes-gateway", ".hermes");
        supervisor(&sandbox, program, query, running);
        sandbox.install_script("s6-svstat", "cat ~/answer");
        kill_gateway(sandbox.home());
        check(&sandbox, 0).says("back online");
        assert_eq!(calls(&sandbox).trim(), restart);

        match stopped {
            Some(answer) => drop(sandbox.write("answer", answer)),
            None => drop(sandbox.install_script(program, "exit 113")),
        }
        kill_gateway(sandbox.home());
        check(&sandbox, 0).says("stopped on purpose");
        assert_eq!(calls(&sandbox).trim(), restart);
        assert!(
            sandbox.home().invocations()[1..]
                .iter()
                .all(|started| started.env.contains_key("SUPERVISED"))
        );
    }
}

#[test]
fn a_supervisor_gets_time_to_act_on_its_own() {
    let sandbox = watched("recheck_interval_seconds = 0\nsupervisor_wait_seconds = 3000", "");
    user_unit(&sandbox, "hermes-gateway", ".hermes");
    supervisor(&sandbox, "systemctl", "*show*", "ActiveState=activating");
    kill_gateway(sandbox.home());
    (0..5).for_each(|_| drop(check(&sandbox, 1)));
    assert_eq!(calls(&sandbox), "");
    pass_time(&sandbox, 3000);
    check(&sandbox, 0).says("back online");
}

#[test]
fn when_the_supervisor_cannot_be_asked_no_gateway_is_started_beside_it() {
    let sandbox =
        watched("", "[[target]]\nrestart_command = ['hermes', 'gateway', 'run', '--replace']");
    user_unit(&sandbox, "hermes-gateway", ".hermes");
    sandbox.install_script("systemctl", "echo 'Failed to connect to bus' >&2; exit 1");
    kill_gateway(sandbox.home());
    check(&sandbox, 2).says("its supervisor cannot be asked").says("Failed to connect to bus");
    assert_eq!(sandbox.home().starts(), 1);

    configure(&sandbox, "", "[[target]]\nsupervisor = 'none'");
    check(&sandbox, 0).says("back online");
}
