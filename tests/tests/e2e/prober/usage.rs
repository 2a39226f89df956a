//! Spending: its pages, the brake on a gateway that has no pause, the chat commands and the weekly note.

use readiness_tests::{Sandbox, wait_for};
use serde_json::json;

use super::{Printed, check, run, watched};
use crate::pages::edit_json;
use crate::pages::services::{Kind, Service};

/// Adds a call of 1,000 tokens by one run of a job.
pub(crate) fn spend(sandbox: &Sandbox, run: &str, usd: f64) {
    let sql = "INSERT INTO session_model_usage (session_id, model, api_call_count, input_tokens, estimated_cost_usd, first_seen, last_seen)
        VALUES ('cron_digest_0_' || ?1, 'big' || char(27, 10) || 'model', 1, 1000, ?2, unixepoch(), unixepoch())";
    rusqlite::Connection::open(sandbox.home().join("state.db"))
        .unwrap()
        .execute(sql, (run, usd))
        .unwrap();
}

fn target_file(sandbox: &Sandbox, name: &str) -> std::path::PathBuf {
    let folders = std::fs::read_dir(sandbox.state_dir().join("targets")).unwrap().flatten();
    folders.map(|it| it.path().join(name)).find(|it| it.exists()).expect(name)
}

#[test]
fn a_page_says_what_spends_and_offers_the_brake_which_chat_applies_and_releases() {
    let service = Service::start(Kind::Telegram);
    let sandbox = watched("", &service.obeying());
    spend(&sandbox, "a", 19.5);
    check(&sandbox, 0).is_silent();
    // What was counted outlasts the gateway's records.
    rusqlite::Connection::open(sandbox.home().join("state.db"))
        .unwrap()
        .execute_batch("DELETE FROM session_model_usage")
        .unwrap();
    spend(&sandbox, "b", 1.0);
    check(&sandbox, 1);
    let sent = service.got(&["From this chat, send: /brake · /usage"]);
    let figures = "20.50 USD for 2k tokens in 2 calls";
    let page = format!(
        "over daily cost: {figures} in 24 h, against a limit of 20 USD; {figures} in the last hour; most by job digest on big"
    );
    assert!(sent[0].contains(&page) && !sent[0].contains('\u{1b}'), "{sent:?}");
    assert!(sandbox.home().gateway().is_some());

    let table = run(&sandbox, &["usage"], 0);
    table.says("       2       2k        0     20.50  job digest");
    assert!(!table.stdout.contains('\u{1b}'));
    let json = run(&sandbox, &["usage", "--json", "--days", "90"], 0).json();
    assert_eq!(json["targets"][0]["days"][0]["sources"][0]["name"], "job digest");
    run(&sandbox, &["usage", "--days", "91"], 3);

    for (command, answer, runs) in [
        ("/usage", "job digest: 20.50 USD", true),
        ("/backup", "hermes: snapshot ", true),
        ("/brake", "To resume, send /start hermes.", false),
        ("/start", "/start now: start it", false),
        ("/start now", "starting hermes", true),
        ("/stop", "hermes is stopped. To start it", false),
        ("/halt", "no such command; the prober watches hermes.\n/status", false),
    ] {
        service.say(command);
        sandbox.prober(&[]).run();
        service.wait_for(answer);
        assert_eq!(sandbox.home().gateway().is_some(), runs, "{command}");
    }
}

#[test]
fn on_overspend_brakes_once_unless_paused_and_again_only_after_another_limit() {
    let sandbox =
        watched("", "[[target]]\nhome = '~/.hermes'\ndaily_cost = 5\non_overspend = 'pause'\n");
    run(&sandbox, &["pause", "1h"], 0);
    spend(&sandbox, "a", 6.0);
    sandbox.prober(&[]).run().says("against a limit of 5 USD");
    sandbox.prober(&["--dry-run"]).run();
    assert!(sandbox.home().gateway().is_some());
    run(&sandbox, &["resume"], 0);
    check(&sandbox, 1)
        .says("has been braked, since it is over daily cost")
        .says("To resume, run `prober start`");
    sandbox.prober(&[]).run();
    assert!(sandbox.home().gateway().is_none());

    sandbox.prober(&["start"]).run();
    check(&sandbox, 1);
    assert!(sandbox.home().gateway().is_some());
    // As if the release had come before that spending.
    let earlier = jiff::Timestamp::now() - std::time::Duration::from_hours(1);
    edit_json(target_file(&sandbox, "brake.json"), |it| it["limit_at"] = json!(earlier));
    let _daemon = sandbox.prober(&["daemon"]).start();
    wait_for("the daemon to brake", || sandbox.home().gateway().is_none());
}

#[test]
fn a_gateway_that_goes_on_spending_under_the_brakes_pause_is_stopped() {
    let sandbox =
        watched("", "[[target]]\nhome = '~/.hermes'\ndaily_cost = 5\non_overspend = 'pause'\n");
    sandbox.home().write("ESTOP", "{}");
    (0..16).for_each(|run| spend(&sandbox, &run.to_string(), 0.5));
    check(&sandbox, 1);
    assert!(sandbox.home().gateway().is_some(), "a person's own pause is left as it is");

    let earlier = jiff::Timestamp::now() - std::time::Duration::from_hours(1);
    let brake = json!({"version": 1, "at": earlier, "is_on": true});
    std::fs::write(
        target_file(&sandbox, "state.json").with_file_name("brake.json"),
        brake.to_string(),
    )
    .unwrap();
    sandbox.prober(&[]).run().says("its pause did not end the turn that spends");
    assert!(sandbox.home().gateway().is_none());
}

#[test]
fn the_weekly_note_has_five_lines_comes_once_and_can_be_turned_off() {
    let sandbox = watched("", "");
    spend(&sandbox, "a", 1.25);
    let pass_a_week = || {
        edit_json(target_file(&sandbox, "week.json"), |it| {
            (it["began"]["boot"], it["began"]["wall"]) =
                (json!("earlier"), json!("2020-01-01T00:00:00Z"));
        });
    };
    check(&sandbox, 0).is_silent();
    pass_a_week();
    let note = run(&sandbox, &["--json"], 0).json()["targets"][0]["notices"][0].take();
    let lines: Vec<_> =
        note["details"].as_array().unwrap().iter().filter_map(|it| it.as_str()).collect();
    assert_eq!(
        lines[..4],
        [
            "Uptime: 100%.",
            "Turns: 0 answered.",
            "Jobs: none.",
            "Usage: 1.25 USD for 1k tokens in 1 call."
        ]
    );
    assert!(
        lines.len() == 5 && lines[4].starts_with("Newest snapshot: ") && note["priority"] == "low",
        "{note}"
    );
    check(&sandbox, 0).is_silent();
    pass_a_week();
    super::configure(&sandbox, "", "[[target]]\nhome = '~/.hermes'\nweekly_note = false\n");
    check(&sandbox, 0).is_silent();
}
