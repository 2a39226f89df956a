use std::time::Duration;

use prober_policy::Condition;

use super::client::Pane;
use super::probe::{Stillness, interpret};
use super::{Tmux, binding};
use crate::settings::Fields;
use crate::sys::clock;

pub(super) fn settings(patterns: &str) -> Tmux {
    let table = format!("session = 'a'\n[patterns]\n{patterns}").parse().unwrap();
    Tmux::read(&mut Fields::new("", table, "/".as_ref())).unwrap()
}

fn summary(screen: &str, tmux: &Tmux) -> String {
    interpret(screen, None, tmux, &mut Stillness::default(), &clock::now()).judge().summary
}

#[test]
fn each_sample_screen_is_read_as_it_should_be() {
    const INPUT_BOX: &str = "────────\n❯\n────────\n  ⏵⏵ accept edits on";
    let tmux = settings("");
    let samples: Vec<_> = include_str!("screens.txt").split("\n=== ").skip(1).collect();
    assert!(samples.len() > 30);
    for sample in samples {
        let (heading, screen) = sample.split_once('\n').unwrap();
        let (expected, _why) = heading.split_once(" | ").unwrap();
        let screen = screen.replace("\r\n", "\n").replace("[input box]", INPUT_BOX);
        assert_eq!(summary(&screen, &tmux), expected, "{heading}");
    }
}

#[test]
fn only_a_timer_that_stands_still_is_a_frozen_spinner() {
    let (tmux, began) = (settings(""), clock::now());
    let conditions = |screens: [&str; 3]| {
        let mut still = Stillness::default();
        let times = [0, 299, 300].map(|seconds| began.after(Duration::from_secs(seconds)));
        [0, 1, 2]
            .map(|at| interpret(screens[at], None, &tmux, &mut still, &times[at]).judge().condition)
    };
    use Condition::{Hung, Up};
    assert_eq!(conditions(["✶ Testing… (4s)"; 3]), [Up, Up, Hung]);
    assert_eq!(
        conditions(["✶ Testing… (4s)", "✶ Testing… (5m 3s)", "✶ Testing… (5m 4s)"]),
        [Up; 3]
    );
    for unmoving in ["✶ Testing… (thinking)", "✻ Baked for 9s", "  ⎿  API Error: 500"] {
        assert_eq!(conditions([unmoving; 3]), [Up; 3], "{unmoving}");
    }
}

#[test]
fn a_turn_in_which_only_timers_move_is_stalled() {
    let (tmux, began) = (settings(""), clock::now());
    let later = |seconds, above: &str, tokens: u32| {
        let mut still = Stillness::default();
        let first = "● Bash(make)\n  ⎿ step 1 (2s)\n✶ Testing… (4s · 9 tokens)\n  Tip: one";
        interpret(first, None, &tmux, &mut still, &began);
        let screen = format!("{above}\n✻ Musing… (30m 4s · {tokens} tokens)\n  Tip: another");
        let now = began.after(Duration::from_secs(seconds));
        interpret(&screen, None, &tmux, &mut still, &now).judge().summary
    };
    let same = "  Bash(make)\n  ⎿ step 1 (30m 2s)";
    assert_eq!(later(1799, same, 9), "working");
    assert_eq!(later(1800, same, 9), "working, with nothing new for 30 min");
    assert_eq!(later(1800, &same.replace("step 1", "step 2"), 9), "working");
    assert_eq!(later(1800, same, 10), "working");
}

#[test]
fn an_operators_patterns_come_before_the_built_in_ones_or_replace_them() {
    let (own, theirs) = ("FATAL a\nFATAL b", "API Error: 500\nAPI Error: 500");
    let (stuck, extended) = ("stuck (2 errors in a row)", settings("error = '^FATAL'"));
    assert_eq!([summary(own, &extended), summary(theirs, &extended)], [stuck, stuck]);
    let replaced = settings("built_in = false\nerror = ['^FATAL']");
    assert_eq!([summary(own, &replaced), summary(theirs, &replaced)], [stuck, "idle"]);
    assert_eq!(summary(theirs, &settings("limit = '500$'")), "at its usage limit");
    assert_eq!(summary(theirs, &settings("ignore = '500$'")), "idle");
}

#[test]
fn a_pane_that_was_beside_the_agents_is_taken_for_it_only_if_it_runs_the_same_program() {
    let mut binding = None;
    let mut find = |server_pid, panes: &[(&str, &str)]| {
        let pane = |(id, program): &(&str, &str)| Pane {
            server_pid,
            session_id: "$0".into(),
            id: (*id).into(),
            pid: 1,
            is_dead: false,
            session: "a".into(),
            program: (*program).into(),
        };
        let panes: Vec<_> = panes.iter().map(pane).collect();
        binding::find(&panes, &mut binding).map_or("none".into(), |pane| pane.id.clone())
    };
    assert_eq!(find(1, &[("%0", "claude"), ("%1", "bash")]), "%0");
    assert_eq!(find(1, &[("%2", "vim"), ("%0", "claude"), ("%1", "bash")]), "%0");
    assert_eq!(find(1, &[("%2", "vim"), ("%1", "bash")]), "none");
    assert_eq!(find(1, &[("%2", "vim"), ("%1", "claude")]), "%1");
    assert_eq!(find(1, &[("%3", "sh"), ("%2", "sh")]), "%3");
    assert_eq!(find(1, &[("%2", "sh")]), "none");
    assert_eq!(find(2, &[("%2", "sh")]), "%2");
}

#[test]
fn notes_of_version_1_are_read() {
    let stored = serde_json::json!({
        "seat": {
            "server_pid": 10, "pane": "%0", "program": "claude", "others": ["%1"],
            "process": {"pid": 11, "start_time": 379367},
        },
        "still_screen": {
            "digest": [61, 32, 210, 130, 150, 4, 94, 138],
            "since": {"wall": "2026-01-01T00:00:00Z", "boot": "a", "awake_ms": 1, "uptime_ms": 2},
        },
    });
    crate::store::assert_notes_are_read::<super::probe::TmuxNotes>(&stored);
}
