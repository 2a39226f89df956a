//! A scripted agent in a real tmux, through every state.

use std::fs;

use readiness_tests::{Process, wait_for};

use super::tmux_rig::{AGENT, Rig};
use crate::prober::{Printed, check, journal, pass_time, run};

const ERRORS: &str = "  ⎿  API Error: 500\n  ⎿\u{a0} Request timed out";

fn sees(rig: &Rig) -> String {
    let report = rig.sandbox.prober(&["--json"]).under_cron().run().json();
    report["targets"][0]["sees"].as_str().unwrap().into()
}

#[test]
#[ignore = "needs tmux: run tests/real-world"]
fn an_agent_at_work_at_rest_or_retrying_is_left_alone() {
    let rig = Rig::new("hung_after_seconds = 0", "");
    rig.start();
    for (screen, expected) in [
        ("⏺ Bash(make)\n✶ Building… (2h 1m 4s · esc to interrupt)", "working"),
        ("✻ Baked for 9s", "idle"),
        ("  ⎿  API Error (529) · Retrying in 8s · attempt 4/10", "retrying"),
        ("  ⎿  API Error: 500", "idle"),
        (&format!("{ERRORS}\n✶ {}… (3s)", "A phrase that wraps ".repeat(6).trim()), "working"),
    ] {
        rig.show(screen);
        assert_eq!(sees(&rig), expected);
        (0..4).for_each(|_| check(&rig.sandbox, 0).is_silent());
    }
    assert_eq!(rig.starts(), 1);
}

#[test]
#[ignore = "needs tmux: run tests/real-world"]
fn a_limit_a_logout_or_a_dialog_pages_once_and_nothing_is_restarted_or_typed() {
    let rig = Rig::new("", "");
    rig.start();
    for (screen, page) in [
        ("  ⎿  You've hit your session limit · resets 3:45pm", "usage limit (resets 3:45pm)"),
        ("  ⎿  Not logged in · Please run /login", "it is logged out"),
        (" Do you want to proceed?\n ❯ 1. Yes\n   2. No", "it is waiting on a dialog"),
    ] {
        rig.show(screen);
        check(&rig.sandbox, 1).says("agent needs attention").says(page);
        pass_time(&rig.sandbox, 86_400);
        run(&rig.sandbox, &["--quiet"], 1).is_silent();
        rig.show("✻ Baked for 9s");
        check(&rig.sandbox, 0).says("no longer");
    }
    assert_eq!((rig.starts(), rig.read("typed")), (1, String::new()));
}

#[test]
#[ignore = "needs tmux: run tests/real-world"]
fn a_stuck_agent_is_restarted_at_a_second_check_with_its_screen_saved_and_its_tree_ended() {
    let rig = Rig::new("hung_after_seconds = '1h'", "frozen_after = 0.001");
    rig.start();
    rig.tmux(&["new-window", "-t", "=agent:", "-n", "mine", "sleep 600"]);
    rig.tmux(&["select-window", "-t", "=agent:0"]);
    for (nth, screen, how) in [
        (1, ERRORS, "2 errors in a row"),
        (2, "← discord · ada: hello", "a message is unanswered"),
        (3, "✶ Testing… (4s)", "its spinner has not moved"),
    ] {
        let tree = rig.processes(nth);
        rig.show(screen);
        wait_for("it to be stuck", || sees(&rig).contains(how));
        check(&rig.sandbox, 1);
        assert_eq!(rig.starts(), nth, "it has not lasted");
        pass_time(&rig.sandbox, 3600);
        check(&rig.sandbox, 0).says(how).says("was restarted, and is back online");
        tree.into_iter().for_each(Process::expect_gone);
        rig.wait_for_text("a fresh start");
        let journal = journal(&rig.sandbox);
        let saved = journal.lines().filter_map(|line| line.split_once("screen: ")).next_back();
        let saved = fs::read_to_string(saved.unwrap().1).unwrap();
        assert!(saved.contains(screen.lines().next().unwrap()), "{saved}");
    }
    assert!(rig.tmux(&["list-windows", "-t", "=agent:"]).contains("1: mine"));
    assert_eq!(rig.read("typed"), "");
}

#[test]
#[ignore = "needs tmux: run tests/real-world"]
fn each_kind_of_death_is_restarted_and_a_longer_name_is_never_touched() {
    let rig = Rig::new("max_restarts_per_hour = 9", "");
    let neighbour =
        || rig.tmux(&["list-panes", "-t", "=agent-two:", "-F", "#{pane_pid}#{pane_dead}"]);
    rig.tmux(&["new-session", "-d", "-s", "agent-two", "sleep 600"]);
    let before = neighbour();
    check(&rig.sandbox, 0).says("agent was dead (there is no such session), was restarted");
    rig.processes(1)[0].kill();
    wait_for("a restart", || {
        rig.sandbox.prober(&[]).run().stdout.contains("was dead (its program has ended)")
    });
    rig.processes(2);

    for shell in [&["bash", "--norc"][..], &["sh", "-c", "sh; exit"]] {
        let started = rig.starts();
        rig.tmux(&["kill-session", "-t", "=agent"]);
        rig.tmux(&[&["new-session", "-d", "-s", "agent"], shell].concat());
        rig.tmux(&["send-keys", "-t", "=agent:", AGENT, "Enter"]);
        rig.wait_for_text("a fresh start");
        check(&rig.sandbox, 0).is_silent();
        rig.sandbox.write("quit", "");
        wait_for("a restart", || {
            rig.sandbox.prober(&[]).run().stdout.contains("was dead (it is back at a shell)")
        });
        rig.processes(started + 2);
    }
    assert_eq!(neighbour(), before);
}

#[test]
#[ignore = "needs tmux: run tests/real-world"]
fn a_session_that_dies_at_once_gets_three_restarts_and_then_a_page() {
    let rig = Rig::new("stable_after_seconds = 50", "");
    rig.sandbox.write("crash", "");
    check(&rig.sandbox, 2).says("the new process died");
    check(&rig.sandbox, 2);
    check(&rig.sandbox, 2);
    check(&rig.sandbox, 2).says("crash loop, 3 restarts in 30 min");
    check(&rig.sandbox, 2);
    assert_eq!(rig.starts(), 3);
    run(&rig.sandbox, &["logs"], 0).says("the agent is starting");
}

#[test]
#[ignore = "needs tmux: run tests/real-world"]
fn the_start_command_arrives_word_for_word_and_its_variables_are_not_logged() {
    let rig = Rig::new("", "");
    let folder = rig.sandbox.write("a #{b};/screen", "a fresh start");
    let words = ["two words", "$HOME", "end;", ";", "#{pid}", "-x"];
    let command =
        format!("start_command = {:?}\ncwd = '~/a #{{b}};'", [&[AGENT][..], &words].concat());
    rig.configure("", &command, "");
    rig.tmux(&["new-session", "-d", "-s", "other", "sleep 600"]);
    check(&rig.sandbox, 0);
    rig.wait_for_text("a fresh start");
    let given = fs::read_to_string(folder.with_file_name("given")).unwrap();
    run(&rig.sandbox, &["restart"], 0).says("was restarted on request");
    rig.wait_for_text("a fresh start");
    let starts = fs::read_to_string(folder.with_file_name("starts")).unwrap();
    rig.sandbox.write("starts", starts);
    assert_eq!(given, words.join("\n") + "\nS3CRET\n");
    assert_eq!(rig.starts(), 2);
    assert!(!journal(&rig.sandbox).contains("S3CRET"));
}

#[test]
#[ignore = "needs tmux: run tests/real-world"]
fn an_agent_whose_session_was_renamed_or_whose_socket_was_deleted_gets_no_twin() {
    let rig = Rig::new("", "");
    rig.start();
    check(&rig.sandbox, 0);
    let is_left_alone = |why: &str| {
        run(&rig.sandbox, &["--dry-run"], 3).says(why);
        check(&rig.sandbox, 3);
    };
    rig.tmux(&["rename-session", "-t", "=agent", "other"]);
    is_left_alone("it still runs, but in the session other");
    rig.tmux(&["rename-session", "-t", "=other", "agent"]);

    let socket = rig.tmux(&["display-message", "-p", "#{socket_path}"]);
    let aside = rig.sandbox.path("socket");
    std::fs::rename(socket.trim(), &aside).unwrap();
    is_left_alone("it still runs, but its tmux does not answer");
    std::fs::rename(&aside, socket.trim()).unwrap();
    check(&rig.sandbox, 0);
    assert_eq!(rig.starts(), 1);
}

#[test]
#[ignore = "needs tmux: run tests/real-world"]
fn it_holds_off_while_a_person_is_attached_and_active() {
    ["attach -t =agent", "new-session -t agent -s view"].into_iter().for_each(holds_off);
}

fn holds_off(attach: &str) {
    let thresholds = "hung_after_seconds = 0";
    let rig = Rig::new(thresholds, "");
    rig.start();
    // Another pane is the person's terminal.
    rig.tmux(&["new-session", "-d", "-s", "person", &format!("TMUX= tmux -L test {attach}")]);
    wait_for("them to attach", || !rig.tmux(&["list-clients"]).is_empty());
    rig.show(ERRORS);
    check(&rig.sandbox, 1);
    check(&rig.sandbox, 2).says("a person is attached to it, and active");
    assert_eq!(rig.starts(), 1);
    rig.configure(thresholds, &format!("start_command = ['{AGENT}']\ncwd = '~'"), "active_for = 1");
    wait_for("them to go idle", || rig.sandbox.prober(&[]).run().stdout.contains("back online"));
    rig.processes(2);
}

#[test]
#[ignore = "needs tmux: run tests/real-world"]
fn doctor_says_which_line_and_pattern_decide() {
    let rig = Rig::new("", "[target.patterns]\nworking = '^busy'");
    rig.start();
    run(&rig.sandbox, &["doctor"], 0).says("warn  agent screen: no pattern matches any line");
    rig.show(&format!("{ERRORS}\nbusy now"));
    run(&rig.sandbox, &["doctor"], 0)
        .says("ok    agent: working")
        .says("\"busy now\" decides, by the `working` pattern '^busy'")
        .says("error |   ⎿  API Error: 500");
    rig.show("API Error: 500");
    run(&rig.sandbox, &["doctor"], 0).says("agent: idle").says("one error alone is not stuck");
    rig.tmux(&["set-option", "-p", "-t", "=agent:", "remain-on-exit", "on"]);
    rig.sandbox.write("quit", "");
    wait_for("its end to be explained", || {
        rig.sandbox
            .prober(&["doctor"])
            .run()
            .stdout
            .contains("the agent has gone, so no line decides")
    });
}

#[test]
#[ignore = "needs tmux: run tests/real-world"]
fn init_watches_claude_and_offers_the_other_sessions() {
    let rig = Rig::new("", "");
    let config = rig.sandbox.path(".config/readiness/prober.toml");
    fs::remove_file(&config).unwrap();
    let claude = rig.sandbox.bin().join("claude");
    std::os::unix::fs::symlink("/bin/sleep", &claude).unwrap();
    rig.tmux(&[
        "new-session",
        "-d",
        "-s",
        "my bot",
        "-e",
        "CLAUDE_CONFIG_DIR=/srv/bot",
        "claude",
        "600",
    ]);
    rig.start();
    run(&rig.sandbox, &["init"], 0).says("Watching the tmux session my bot").says("session agent");
    let text = fs::read_to_string(config).unwrap();
    assert!(text.contains("\n# session = \"agent\"\n"), "{text}");
    assert!(text.contains(&format!("\nstart_command = [{claude:?}, \"600\"]\n")), "{text}");
    assert!(text.contains("CLAUDE_CONFIG_DIR = \"/srv/bot\""), "{text}");
    rig.tmux(&["kill-session", "-t", "=my bot"]);
    check(&rig.sandbox, 0).says("my_bot was dead").says("back online");
}

#[test]
#[ignore = "needs tmux: run tests/real-world"]
fn an_agents_processes_are_never_surplus() {
    let program = format!("tool{}", std::process::id());
    let settings = format!(
        "[[host_check]]\nkind = 'processes'\nprogram = '{program}'\nmax = 0\nrepair = true"
    );
    let rig = Rig::new("", &settings);
    std::os::unix::fs::symlink("/bin/sleep", rig.sandbox.bin().join(&program)).unwrap();
    rig.tmux(&["new-session", "-d", "-s", "agent", &format!("{program} 600; exit")]);
    wait_for("the tool to be counted", || {
        rig.sandbox.prober(&["doctor"]).run().stdout.contains("The prober ends none")
    });
    check(&rig.sandbox, 1).says("The prober ends none");
}
