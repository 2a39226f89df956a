use std::fs;
use std::path::Path;
use std::time::Duration;

use readiness_probes::process::{Identity, identify};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Claude, FOLDER_VARIABLE};
use crate::kinds::tmux::probe::{Stillness, interpret};
use crate::kinds::tmux::tests::settings;
use crate::settings::{Argv, Commands};
use crate::sys::clock;
use crate::sys::process_table::ProcessTable;

const BEFORE_START: &str = "2026-01-01T00:00:00Z";
const AFTER_START: &str = "2026-03-01T00:00:00Z";

fn this_process() -> Identity {
    identify(std::process::id()).unwrap()
}

/// Claude Code's folder, as if this process were Claude Code. `changes` go into its record.
fn folder(changes: &Value, entries: &[Value]) -> TempDir {
    let (folder, process) = (TempDir::new().unwrap(), this_process());
    let write = |name: &str, text: String| {
        let file = folder.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    };
    let mut record = json!({"sessionId": "a-1", "cwd": "/", "startedAt": 1_770_000_000_000_u64,
        "procStart": process.start_time.to_string()});
    record.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    write(&format!("sessions/{}.json", process.pid), record.to_string());
    if !entries.is_empty() {
        let lines: String = entries.iter().map(|entry| format!("{entry}\n")).collect();
        write(
            "projects/-/a-1.jsonl",
            lines + "{\"type\":\"mode\"}\n{\"type\":\"user\",\"half writ",
        );
    }
    folder
}

fn find(folder: &Path) -> Option<Claude> {
    Claude::find(folder, std::process::id(), &ProcessTable::take().unwrap(), None)
}

fn entry(word: &str) -> Value {
    let said = |kind, content: Value| json!({"type": kind, "timestamp": AFTER_START, "message": {"content": content}});
    let text = |text| json!([{"type": "text", "text": text}]);
    let with = |mut entry: Value, key: &str, value: Value| {
        entry[key] = value;
        entry
    };
    match word {
        "ask" => said("user", "hello".into()),
        "asked" => with(entry("ask"), "timestamp", BEFORE_START.into()),
        "answer" => said("assistant", text("API Error: only prose")),
        "subagent" => with(entry("answer"), "isSidechain", true.into()),
        "filler" => with(entry("answer"), "message", json!({"model": "<synthetic>"})),
        "called" => {
            with(said("assistant", json!([{"type": "tool_use"}])), "timestamp", BEFORE_START.into())
        }
        "end" => json!({"type": "system", "subtype": "turn_duration"}),
        "esc" => said("user", text("[Request interrupted by user]")),
        "/login" => said("user", "<local-command-stdout>Login successful".into()),
        error => {
            let entry = said("assistant", text("No · resets 4pm"));
            with(with(entry, "isApiErrorMessage", true.into()), "error", error.into())
        }
    }
}

#[test]
fn the_files_and_the_screen_give_one_state() {
    const PILE: &str = "∷ API Error: 500\n∷ API Error: 500";
    const NO_ANSWER: &str = "failing with an unknown error (a message got no answer)";
    const CUT_OFF: &str = "not finishing a turn that was cut off";
    for (status, entries, screen, expected) in [
        ("idle", "", "", "idle"),
        ("busy", "ask", "a new spinner", "working"),
        ("busy", "ask", "✻ API error · retrying in 9s", "retrying"),
        ("idle", "ask answer end", "✻ Quoted… (3s)", "idle"),
        ("waiting", "ask", "a new dialog", "waiting on a dialog"),
        (
            "waiting",
            "ask rate_limit",
            " ❯ 1. Stop and wait for limit to reset",
            "at its usage limit",
        ),
        ("idle", "ask authentication_failed end", "● New words", "logged out"),
        ("idle", "ask billing_error subagent", "", "at its usage limit (resets 4pm)"),
        ("idle", "ask server_error ask server_error", PILE, "failing (No · resets 4pm)"),
        ("idle", "ask eclipse", "● No", "failing with an unknown error (No · resets 4pm)"),
        ("busy", "ask authentication_failed ask", "✻ Trying… (3s)", "logged out"),
        ("idle", "ask authentication_failed ask filler esc", "", "logged out"),
        ("idle", "ask authentication_failed /login", "", "idle"),
        ("idle", "ask server_error ask answer", PILE, "idle"),
        ("idle", "ask", "❯ hello\n¤ New words\n❯", NO_ANSWER),
        ("idle", "ask", PILE, NO_ANSWER),
        ("idle", "ask answer ask", "● Done.\n❯ taken back with Esc", "idle"),
        ("idle", "asked", "← discord: hello", CUT_OFF),
        ("idle", "asked called", "", CUT_OFF),
        ("idle", "asked esc", "", "idle"),
        ("idle", "ask answer", "← discord: hello", "stuck (a message is unanswered)"),
        ("idle", "ask answer", "FATAL\nFATAL", "stuck (2 errors in a row)"),
        ("new", "ask", "✻ Working… (3s)", "working"),
        ("new", "ask", " Do you want to proceed?", "waiting on a dialog"),
    ] {
        let transcript: Vec<_> = entries.split_whitespace().map(entry).collect();
        let claude = find(folder(&json!({"status": status}), &transcript).path()).unwrap();
        let tmux = settings("error = '^FATAL'");
        let seen =
            interpret(screen, Some(&claude), &tmux, &mut Stillness::default(), &clock::now());
        let prober_policy::Seen::Process(_, words) = seen.seen else { panic!("{seen:?}") };
        assert_eq!(words, expected, "{status}; {entries}; {screen}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_record_of_another_process_or_with_a_strange_id_is_not_used() {
    for changes in [
        json!({"procStart": "1"}),
        json!({"sessionId": "../../a"}),
        json!({"sessionId": "--help"}),
        json!({"sessionId": ""}),
        json!({"startedAt": i64::MAX}),
    ] {
        assert!(find(folder(&changes, &[]).path()).is_none(), "{changes}");
    }
}

#[test]
fn only_claude_itself_is_told_to_resume_and_only_a_turn_in_progress_is_finished() {
    for (status, entries, written, expected, finishes_turn) in [
        ("idle", "ask", "claude --channels a b", "--resume a-1 --channels a b", false),
        ("busy", "ask", "/bin/claude -c --model x", "--resume a-1 --model x", true),
        ("idle", "ask", "claude -r old --resume=old hi --resume -v", "--resume a-1 -v", false),
        ("waiting", "ask", "claude --session-id old -- -c", "--resume a-1", false),
        ("idle", "ask", "claude -w one --verbose deploy", "--resume a-1 --verbose", false),
        ("idle", "ask", "claude --model x go~on", "--resume a-1 --model x", false),
        (
            "idle",
            "ask",
            "claude --name a~b --tools a c~d",
            "--resume a-1 --name a b --tools a c d",
            false,
        ),
        ("idle", "", "claude -c deploy -w", "deploy -w", false),
        ("busy", "", "claude --continue -v", "-v", false),
        ("busy", "ask", "start.sh -c", "-c", false),
    ] {
        let transcript: Vec<_> = entries.split_whitespace().map(entry).collect();
        let folder = folder(&json!({"status": status}), &transcript);
        let commands = commands(written, folder.path());
        let resuming = find(folder.path()).unwrap().conversation.resuming(&commands);
        assert_eq!(resuming.start.unwrap().arguments.join(" "), expected, "{written}");
        assert_eq!(resuming.env.len() == 2, finishes_turn, "{written}");
    }
}

#[test]
fn a_message_that_was_taken_back_is_neither_run_nor_missed_after_a_restart() {
    let (tmux, table) = (settings(""), ProcessTable::take().unwrap());
    let seconds_later = BEFORE_START.parse::<jiff::Timestamp>().unwrap().as_millisecond() + 2000;
    let old =
        folder(&json!({"status": "idle", "promptedAt": 1, "statusUpdatedAt": seconds_later}), &[]);
    let (old, new) = (
        find(old.path()).unwrap().conversation,
        folder(&json!({"status": "idle"}), &[entry("asked")]),
    );
    let claude = Claude::find(new.path(), std::process::id(), &table, Some(&old));
    assert_eq!(
        interpret("", claude.as_ref(), &tmux, &mut Stillness::default(), &clock::now())
            .judge()
            .summary,
        "idle"
    );

    for (last, is_finished) in [("ask", false), ("called", true)] {
        let busy = folder(&json!({"status": "busy"}), &[entry(last)]);
        fs::create_dir_all(busy.path().join("projects/-/a-1/subagents")).unwrap();
        let commands = commands("claude", busy.path());
        assert_eq!(
            find(busy.path()).unwrap().conversation.resuming(&commands).env.len() == 2,
            is_finished
        );
    }
}

#[test]
fn a_long_wait_to_retry_is_not_frozen() {
    let (tmux, began, mut still) = (settings(""), clock::now(), Stillness::default());
    let claude = find(folder(&json!({"status": "busy"}), &[]).path());
    for seconds in [0, 3000] {
        let (screen, now) = (
            "✻ API error · retrying in 59m · attempt 1",
            began.after(Duration::from_secs(seconds)),
        );
        assert_eq!(
            interpret(screen, claude.as_ref(), &tmux, &mut still, &now).judge().summary,
            "retrying"
        );
    }
}

/// A `~` stands for a space within a word.
fn commands(written: &str, folder: &Path) -> Commands {
    let mut words = written.split(' ').map(|it| it.replace('~', " "));
    Commands {
        start: Some(Argv { program: words.next().unwrap().into(), arguments: words.collect() }),
        env: [(FOLDER_VARIABLE.into(), folder.display().to_string())].into(),
        ..Commands::default()
    }
}
