//! The rungs above a restart, with the kernel's counters and with tmux.

use std::fs;
use std::process::Command;

use readiness_tests::real::isolated;
use readiness_tests::{Sandbox, wait_for};

use super::tmux_rig::{AGENT, Rig};
use crate::prober::incidents::{incidents, latest_id, timeline};
use crate::prober::{Printed, check, configure, kill_gateway, run};

#[test]
#[ignore = "needs a mount namespace: run by tests/real-world"]
fn the_resource_command_runs_after_a_kill_for_want_of_memory_and_the_restart_follows_at_once() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let counters = sandbox.write("vmstat", "pgfault 9\noom_kill 4\n");
        let mounted =
            Command::new("mount").arg("--bind").arg(&counters).arg("/proc/vmstat").status();
        assert!(mounted.unwrap().success());
        sandbox.install_script("start", "test -e ~/freed && exec hermes gateway run");
        sandbox.install_script("free-up", "echo \"$PROBER_RESOURCE\" >>~/freed");
        let target = "[[target]]\nrestart_command = ['start']\nstart_command = ['start']\n\
                      resource_command = ['free-up']";
        configure(&sandbox, "restart_cooldown_seconds = 600", target);
        sandbox.home().start_gateway();
        check(&sandbox, 0).is_silent();

        kill_gateway(sandbox.home());
        check(&sandbox, 2).says("restarting it failed");
        assert!(!sandbox.path("freed").exists(), "no memory had run out");
        run(&sandbox, &["reset"], 0);
        fs::write(&counters, "pgfault 9\noom_kill 5\n").unwrap();
        sandbox.prober(&[]).run();
        check(&sandbox, 0);
        assert_eq!(fs::read_to_string(sandbox.path("freed")).unwrap(), "memory\n");
        assert!(timeline(&sandbox).contains(&"resource-adjustment success".into()));
    });
}

#[test]
#[ignore = "needs tmux: run by tests/real-world"]
fn a_tmux_agent_is_replaced_by_its_command() {
    let rig = Rig::new("", "");
    let script = format!("tmux -L test new-session -d -s agent '{AGENT}'");
    rig.sandbox.install_script("renew", &script);
    rig.configure("", "restart_command = ['false']\ncwd = '~'", "replace_command = ['renew']");
    (0..2).for_each(|_| drop(check(&rig.sandbox, 2)));
    check(&rig.sandbox, 2).says("agent should be replaced");
    run(&rig.sandbox, &["approve", &latest_id(&rig.sandbox)], 0).says("agent was replaced");
    wait_for("its start", || rig.starts() == 1);
    check(&rig.sandbox, 0).is_silent();
    assert_eq!(incidents(&rig.sandbox)[0]["recovery_action"], "replacement");
}
