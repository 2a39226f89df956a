//! The prober watching the real Claude Code. Most tests run in a narrow pane and in a wide one.

mod agent;
mod channels;

use readiness_tests::real::{Reply, isolated};
use readiness_tests::wait_for;
use serde_json::json;

use self::agent::{Agent, Setup};
use crate::prober::{Printed, check, journal, run};

const RETRY_LATER: &[(&str, &str)] = &[("retry-after", "55")];
const USED_UP: &[(&str, &str)] = &[
    ("anthropic-ratelimit-unified-status", "rejected"),
    ("anthropic-ratelimit-unified-representative-claim", "five_hour"),
    ("anthropic-ratelimit-unified-reset", "4102502400"),
];

fn at_both_widths(setup: Setup, test: fn(Agent)) {
    isolated(|| [80, 200].into_iter().for_each(|columns| test(Agent::start(columns, setup))));
}

/// The state has this name with and without Claude Code's files, and nothing is said or done about it.
#[track_caller]
fn is_left_alone(agent: &Agent, state: &str) {
    agent.is(state);
    agent.looks(state);
    (0..3).for_each(|_| check(&agent.rig.sandbox, 0).is_silent());
}

#[track_caller]
fn is_paged_once(agent: &Agent, state: &str) {
    let sandbox = &agent.rig.sandbox;
    agent.is(state);
    check(sandbox, 1).says("agent needs attention").says(state);
    (0..3).for_each(|_| run(sandbox, &["--quiet"], 1).is_silent());
    assert!(!journal(sandbox).contains("respawn-pane"), "{}", journal(sandbox));
}

#[track_caller]
fn is_restarted(agent: &Agent, why: &str) {
    let mut said = String::new();
    wait_for("a restart", || {
        said += &agent.rig.sandbox.prober(&[]).run().stdout;
        said.contains("was restarted, and is back online")
    });
    assert!(said.contains(why), "{said}");
}

#[test]
#[ignore = "needs Claude Code: run tests/real-world"]
fn the_trust_dialog_is_paged() {
    at_both_widths(Setup::Untrusted, |agent| {
        agent.rig.wait_for_text("I trust this folder");
        is_paged_once(&agent, "waiting on a dialog");
    });
}

#[test]
#[ignore = "needs Claude Code: run tests/real-world"]
fn work_is_left_alone_and_a_dialog_is_paged() {
    at_both_widths(Setup::Key, |agent| {
        let (sandbox, process) = (&agent.rig.sandbox, agent.process());
        is_left_alone(&agent, "idle");
        run(sandbox, &["doctor"], 0).says("ok    agent files: Claude Code's files");
        agent.converse("What is a 500?", "API Error: 500 is a fault of the server");
        agent.converse("Thanks.", "You are welcome.");

        agent.ask("Take your time.", Reply::Hang);
        is_left_alone(&agent, "working");
        agent.press("Escape");
        is_left_alone(&agent, "idle");
        agent.press("C-u");

        agent.ask("Be patient.", Reply::Error(529, "Overloaded", RETRY_LATER));
        is_left_alone(&agent, "retrying");
        agent.press("Escape");
        agent.is("idle");
        agent.press("C-u");

        agent.ask("Run it.", Reply::Shell("touch began; until [ -e done ]; do sleep 0.2; done"));
        is_paged_once(&agent, "waiting on a dialog");
        agent.looks("waiting on a dialog");
        wait_for("the tool", || {
            agent.press("Enter");
            sandbox.path("work/began").exists()
        });
        agent.is("working");
        check(sandbox, 0).says("no longer");
        is_left_alone(&agent, "working");
        sandbox.write("work/done", "");
        agent.rig.wait_for_text("It has run.");
        is_left_alone(&agent, "idle");
        assert!(process.is_alive());
    });
}

#[test]
#[ignore = "needs Claude Code: run tests/real-world"]
fn a_request_that_hangs_behind_a_ticking_timer_is_paged() {
    at_both_widths(Setup::Key, |agent| {
        let sandbox = &agent.rig.sandbox;
        let target = agent.rig.target("stalled_after = 2\nstart_command = ['sleep', '600']", "");
        crate::prober::configure(sandbox, "hung_after_seconds = 0", &target);
        agent.ask("Take your time.", Reply::Hang);
        let mut said = String::new();
        wait_for("the page", || {
            said += &sandbox.prober(&[]).run().stdout;
            said.contains("needs attention") && said.contains("working, with nothing new for 2 s")
        });
        // A restart takes more than one failed check.
        (0..3).for_each(|_| run(sandbox, &["--quiet"], 1).is_silent());
        assert!(!journal(sandbox).contains("respawn-pane"), "{}", journal(sandbox));
        agent.press("Escape");
        agent.is("idle");
    });
}

#[test]
#[ignore = "needs Claude Code: run tests/real-world"]
fn each_error_is_named_and_paged_once_and_none_is_restarted() {
    at_both_widths(Setup::Key, |agent| {
        let unknown = "failing with an unknown error (API Error: 400 The moon is in the way)";
        for (nth, (status, message, state, looks)) in [
            (500, "Internal server error", "failing (API Error: 500", "failing (API Error: 500"),
            (401, "Invalid authentication credentials", "logged out", "logged out"),
            (401, "invalid x-api-key", "logged out", "logged out"),
            (429, "Too many requests", "at its usage limit", "at its usage limit"),
            (400, "Your credit balance is too low", "at its usage limit", "at its usage limit"),
            (404, "model: none", "failing (There's an issue with the", "failing with an unknown"),
            (400, "The moon is in the way", unknown, "failing (API Error: 400"),
        ]
        .into_iter()
        .enumerate()
        {
            agent.ask(&format!("Question {nth}."), Reply::Error(status, message, &[]));
            is_paged_once(&agent, state);
            agent.looks(looks);
            agent.converse(&format!("Again {nth}."), "Here it is.");
            check(&agent.rig.sandbox, 0).says("no longer");
        }

        // On the screen alone, errors in a row would pass for a stuck agent.
        for words in ["Once.", "Twice."] {
            agent.ask(words, Reply::Error(500, "Internal server error", &[]));
            agent.wait_until_at_rest();
        }
        agent.looks("stuck (2 errors in a row)");
        is_paged_once(&agent, "failing (API Error: 500");
    });
}

#[test]
#[ignore = "needs Claude Code: run tests/real-world"]
fn a_message_that_was_taken_back_stays_so_and_one_that_a_hook_blocks_is_paged() {
    isolated(|| {
        let agent = Agent::start(80, Setup::Key);
        agent.converse("Hello.", "Good day.");
        agent.ask("Drop the table.", Reply::Hang);
        agent.press("Escape");
        is_left_alone(&agent, "idle");
        let hook = json!([{"hooks": [{"type": "command", "command": "echo broken >&2; exit 2"}]}]);
        agent.rig.sandbox.write(
            ".claude/settings.json",
            json!({"hooks": {"UserPromptSubmit": hook}}).to_string(),
        );
        agent.process().kill();
        is_restarted(&agent, "dead");
        agent.rig.wait_for_text("Good day.");
        agent.process();
        agent.is("idle");
        check(&agent.rig.sandbox, 0).is_silent();

        agent.type_in("Anyone there?");
        agent.is("failing (UserPromptSubmit operation blocked");
    });
}

#[test]
#[ignore = "needs Claude Code: run tests/real-world"]
fn a_subscriptions_limit_is_paged_with_its_reset() {
    at_both_widths(Setup::Subscription, |agent| {
        agent.ask("One more.", Reply::Error(429, "Used up", USED_UP));
        is_paged_once(&agent, "at its usage limit (resets Jan 1, 2100, 4pm (UTC))");
        agent.looks("at its usage limit (resets ");
    });
}

#[test]
#[ignore = "needs Claude Code: run tests/real-world"]
fn the_frozen_and_the_dead_are_restarted_in_their_own_conversation() {
    at_both_widths(Setup::Key, |agent| {
        let sandbox = &agent.rig.sandbox;
        let remembers = |words: &str| {
            agent.converse(words, "Of course.");
            assert!(agent.model.last_conversation().contains("The word is quince."));
        };
        agent.converse("The word is quince.", "Noted.");
        agent.ask("Freeze on this.", Reply::Hang);
        agent.rig.wait_for_text("s)");
        let frozen = agent.process();
        frozen.freeze();
        agent.looks("stuck (its spinner has not moved");
        agent.model.set(Reply::Text("Taken up again."));
        is_restarted(&agent, "stuck (its process is suspended)");
        frozen.expect_gone();
        agent.rig.wait_for_text("Taken up again.");
        remembers("After the freeze?");

        // No probe sees this turn begin.
        check(sandbox, 0);
        agent.ask("Die on this.", Reply::Hang);
        agent.is("working");
        agent.process().kill();
        agent.model.set(Reply::Text("Finished after all."));
        is_restarted(&agent, "dead (its program has ended)");
        agent.rig.wait_for_text("Finished after all.");

        agent.is("idle");
        check(sandbox, 0);
        agent.type_in("/exit");
        is_restarted(&agent, "dead (its program has ended)");
        remembers("After the exit?");

        // `--continue` would go back to the conversation before this one, which is still empty.
        agent.type_in("/clear");
        wait_for("a clear screen", || !agent.screen().contains("After the exit?"));
        check(sandbox, 0);
        agent.rig.tmux(&["kill-server"]);
        is_restarted(&agent, "dead (there is no such session)");
        agent.converse("Who are you?", "Someone new.");
        assert!(!agent.model.last_conversation().contains("quince"));
    });
}
