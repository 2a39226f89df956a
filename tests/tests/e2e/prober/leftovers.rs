//! The children that a gateway leaves behind when it is killed.

use readiness_tests::{Fault, Process, Sandbox, wait_for};
use serde_json::json;

use super::{Adopted, Printed, check, configure, kill_gateway, run};

/// Starts a gateway that has a child for each of these commands, which must end in `sleep`.
fn gateway_with<const N: usize>(sandbox: &Sandbox, commands: [&str; N]) -> [Adopted; N] {
    let children = commands.map(|command| format!("{command} 600 & echo $! >>children\n")).concat();
    sandbox.command("sh").args(&["-c", &format!("{children}exec hermes gateway run")]).start();
    sandbox.home().wait_for_gateway("running");
    let pids = std::fs::read_to_string(sandbox.path("children")).unwrap();
    let mut pids = pids.lines().map(|pid| pid.parse().unwrap());
    commands.map(|_| {
        let pid = pids.next().unwrap();
        let name = || std::fs::read_to_string(format!("/proc/{pid}/comm")).unwrap();
        wait_for("the child to be under way", || name() == "sleep\n");
        Adopted(Process::with_pid(pid).unwrap())
    })
}

#[test]
fn they_are_ended_before_the_new_start_and_named_but_detached_work_is_spared() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.set_next_faults(&[Fault::ChildInOwnSession]);
    let [child, detached, nohup, listed] =
        gateway_with(&sandbox, ["sleep", "setsid sleep", "nohup sleep", "sleep"]);
    home.write("processes.json", json!([{"pid": listed.0.pid, "command": "sleep"}]).to_string());
    let helper = home.children()[0];
    home.set_next_faults(&[]);
    let pids = format!("{} {}", child.0.pid, helper.pid);
    let start = format!(
        "for pid in {pids}; do grep -s '^State:.*[RS] (' /proc/$pid/status && exit 1; done\nexec hermes gateway run"
    );
    let start = sandbox.install_script("start-unless-left-over", &start);
    configure(
        &sandbox,
        "",
        &format!("[[target]]\nstart_command = [{start:?}]\nrestart_command = [{start:?}]"),
    );
    check(&sandbox, 0).is_silent();

    kill_gateway(home);
    let named = format!("ending its child processes: sleep ({}), ", child.0.pid);
    run(&sandbox, &["--dry-run"], 2);
    assert!(child.0.is_alive());
    let page = check(&sandbox, 0);
    page.says("back online").says(&named).says("graceful restart: worked");
    let alive = [child.0, helper, detached.0, nohup.0, listed.0].map(Process::is_alive);
    assert_eq!(alive, [false, false, true, true, true]);
    let incidents = run(&sandbox, &["incidents"], 0).stdout;
    let id = incidents.split_whitespace().find(|word| word.starts_with("inc-")).unwrap();
    run(&sandbox, &["incidents", id], 0).says(&named);
}

#[test]
fn those_of_a_gateway_that_something_else_replaced_are_ended_at_the_next_restart() {
    let sandbox = Sandbox::new();
    configure(&sandbox, "", "");
    let [child] = gateway_with(&sandbox, ["sleep"]);
    check(&sandbox, 0).is_silent();
    kill_gateway(sandbox.home());
    sandbox.home().start_gateway();
    (0..2).for_each(|_| drop(check(&sandbox, 0)));
    assert!(child.0.is_alive());
    run(&sandbox, &["restart"], 0).says(&format!("child processes: sleep ({})", child.0.pid));
    child.0.expect_gone();
}

#[test]
fn a_setting_turns_that_off() {
    let sandbox = Sandbox::new();
    configure(&sandbox, "", "[[target]]\nend_leftovers = false");
    let [child] = gateway_with(&sandbox, ["sleep"]);
    check(&sandbox, 0).is_silent();
    kill_gateway(sandbox.home());
    assert!(!check(&sandbox, 0).says("back online").stdout.contains("child"));
    assert!(child.0.is_alive());
}
