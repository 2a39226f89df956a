//! What a tmux agent must not be confused with: other panes, other sessions, and its predecessor.

use readiness_tests::{Port, Process, wait_for};

use super::tmux_rig::Rig;
use crate::prober::{Printed, check, pass_time, run};

#[test]
#[ignore = "needs tmux: run tests/real-world"]
fn a_persons_window_is_not_taken_for_the_agent_when_its_pane_closes() {
    for own in [&["bash", "--norc"], &["sleep", "600"]] {
        let rig = Rig::new("", "");
        rig.start();
        rig.tmux(&[&["new-window", "-t", "=agent:", "-n", "mine"][..], own].concat());
        let format = "#{pane_pid} #{pane_dead} #{window_active}";
        let mine = || rig.tmux(&["list-panes", "-t", "=agent:mine", "-F", format]);
        let before = mine();
        check(&rig.sandbox, 0).is_silent();
        rig.processes(1)[0].kill();
        wait_for("its window to close", || {
            rig.tmux(&["list-windows", "-t", "=agent:"]).lines().count() == 1
        });
        check(&rig.sandbox, 0).says("was dead (its pane has closed), was restarted");
        wait_for("its screen", || run(&rig.sandbox, &["logs"], 0).stdout.contains("a fresh start"));
        rig.processes(2)[0].kill();
        wait_for("a restart in the new window", || {
            rig.sandbox.prober(&[]).run().stdout.contains("was dead (its program has ended)")
        });
        assert_eq!(mine(), before);
    }
}

#[test]
#[ignore = "needs tmux: run tests/real-world"]
fn a_new_agent_is_not_charged_with_the_scrollback_of_the_last() {
    let rig = Rig::new("hung_after_seconds = 0", "");
    rig.start();
    rig.show(&"  ⎿  API Error: 500\n".repeat(70));
    check(&rig.sandbox, 1);
    check(&rig.sandbox, 0).says("errors in a row").says("back online");
    check(&rig.sandbox, 0).is_silent();
}

#[test]
#[ignore = "needs tmux: run tests/real-world"]
fn the_variables_of_the_agent_that_starts_the_server_reach_no_other_session_and_no_command_line() {
    let rig = Rig::new("", "");
    check(&rig.sandbox, 0).says("back online");
    rig.wait_for_text("a fresh start");
    assert!(rig.read("given").contains("S3CRET"));
    assert!(!rig.tmux(&["show-environment", "-g"]).contains("S3CRET"));
    let server = rig.tmux(&["display-message", "-p", "#{pid}"]);
    let command_line = std::fs::read(format!("/proc/{}/cmdline", server.trim())).unwrap();
    let command_line = String::from_utf8_lossy(&command_line);
    assert!(command_line.contains("tmux") && !command_line.contains("S3CRET"), "{command_line}");
    assert!(!crate::prober::journal(&rig.sandbox).contains("S3CRET"));
}

#[test]
#[ignore = "needs tmux: run tests/real-world"]
fn a_closed_port_waits_for_the_turn_to_end_and_restarts_the_agent_once() {
    let port = Port::reserve();
    let settings = format!(
        "[[host_check]]\nkind = 'port'\nport = {}\nrestart = 'agent'",
        port.address().port()
    );
    let rig = Rig::new("", &settings);
    rig.start();
    let ask = || {
        for target in ["host", "agent"] {
            rig.sandbox.prober(&["--target", target]).run();
        }
        pass_time(&rig.sandbox, 61);
    };
    rig.show("✻ Thinking…");
    ask();
    assert_eq!(rig.starts(), 1);
    rig.show("✻ Baked for 9s");
    ask();
    rig.processes(2);
    ask();
    assert_eq!(rig.starts(), 2);
}

#[test]
#[ignore = "needs tmux: run tests/real-world"]
fn an_agent_that_outlives_its_session_is_ended_and_one_that_was_moved_is_left() {
    let rig = Rig::new("", "");
    rig.tmux(&["new-session", "-d", "-s", "other", "sleep", "600"]);
    let stubborn = "trap '' HUP; echo ready; exec sleep 600";
    let pid = rig.tmux(&["new-session", "-dP", "-F", "#{pane_pid}", "-s", "agent", stubborn]);
    rig.wait_for_text("ready");
    let old = Process::with_pid(pid.trim().parse().unwrap()).unwrap();
    rig.tmux(&["new-window", "-d", "-t", "=agent:1", "cat"]);
    check(&rig.sandbox, 0);

    rig.tmux(&["move-window", "-d", "-s", "=agent:0", "-t", "=other:5"]);
    check(&rig.sandbox, 3);
    assert!(old.is_alive() && rig.starts() == 0);
    rig.tmux(&["kill-window", "-t", "=other:5"]);
    rig.sandbox.prober(&["--dry-run"]).run().says("would stop").says("would start: ");
    check(&rig.sandbox, 0).says("was restarted");
    rig.processes(1);
    old.expect_gone();
}

#[test]
#[ignore = "needs tmux: run tests/real-world"]
fn an_agent_that_outlives_the_tmux_server_is_ended_before_another_is_started() {
    let rig = Rig::new("", "");
    let stubborn = "trap '' HUP; echo ready; exec sleep 600";
    let pid =
        rig.tmux(&["new-session", "-dP", "-F", "#{pane_pid} #{pid}", "-s", "agent", stubborn]);
    rig.wait_for_text("ready");
    let mut pids =
        pid.split_whitespace().map(|pid| Process::with_pid(pid.parse().unwrap()).unwrap());
    let (old, server) = (pids.next().unwrap(), pids.next().unwrap());
    check(&rig.sandbox, 0);

    rig.tmux(&["kill-server"]);
    readiness_tests::wait_for("the server to end", || !server.is_alive());
    assert!(old.is_alive());
    check(&rig.sandbox, 0).says("was restarted");
    rig.processes(1);
    old.expect_gone();
}
