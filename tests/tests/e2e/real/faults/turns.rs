//! A gateway that is alive and gets no work done, and the healthy cases that look like one.

use std::time::Duration;

use jiff::Timestamp;
use readiness_tests::real::{GROUP, Lab, Mode, Sending, Telegram, with_hermes};
use readiness_tests::{Running, wait_for};
use serde_json::{Value, json};

use super::Trial;
use crate::probes::Watch;
use crate::real::stopwatch::{fault_begins, unless_timed};

/// Longer than any step of a healthy turn takes on a loaded machine.
const UNANSWERED_AFTER: Duration = Duration::from_secs(20);

/// A gateway with Telegram, and a sidecar with a short `--unanswered-after`.
struct Chat {
    trial: Trial,
    telegram: Telegram,
    gateway: Running,
}

impl Chat {
    fn start(lab: &Lab, config: &str) -> Self {
        let Trial { home, sidecar } = Trial::new(lab, "volume");
        sidecar.kill();
        home.append("config.yaml", config);
        let telegram = Telegram::start(&home);
        let gateway = home.start_gateway();
        // Its first turn loads the agent, which can take longer than the limit.
        telegram.ask(2, "Hello.", "Done");
        let limit = unless_timed(UNANSWERED_AFTER.as_secs().to_string(), String::new());
        let sidecar = home.start_sidecar_with(|it| it.env("READINESS_UNANSWERED_AFTER", limit));
        let trial = Trial { home, sidecar };
        trial.arm_stopwatch();
        Self { trial, telegram, gateway }
    }

    /// Waits until the check `name` has these fields.
    #[track_caller]
    fn expect(&self, name: &str, fields: &Value) {
        self.trial.sidecar.wait_for_report(&format!("{name} with {fields}"), |report| {
            let check = &report["readiness"]["checks"][name];
            fields.as_object().unwrap().iter().all(|(key, value)| check[key] == *value)
        });
    }

    /// Asserts that nothing is degraded in any report until the limit has passed.
    #[track_caller]
    fn expect_no_alarm(&self) -> Value {
        let end = Timestamp::now() + UNANSWERED_AFTER + Duration::from_secs(3);
        let report = self.trial.sidecar.wait_for_report("the limit to pass", |report| {
            assert_eq!(report["status"], "ok", "{report}");
            report["checked_at"].as_str().unwrap().parse::<Timestamp>().unwrap() > end
        });
        report["readiness"]["checks"]["turns"].clone()
    }

    #[track_caller]
    fn recover(&self, lab: &Lab) {
        lab.model.set(Mode::Answer);
        self.telegram.set(Sending::Accept);
        self.telegram.ask(2, "Hello again.", "Done");
        self.trial.expect_well();
        // This ends the pages that are open.
        lab.prober(&["--home", self.trial.home.path().to_str().unwrap()]).run();
    }
}

pub(super) fn turns_that_get_no_answer(lab: &Lab) {
    // By default, Hermes itself ends a tool call before the turn counts as stuck.
    let config = "agent: {api_max_retries: 1}\napprovals: {timeout: 1}\nterminal: {timeout: 1500}\n\
                  timeouts: {tools: {concurrent_batch: 1500}}\n";
    let chat = Chat::start(lab, config);
    chat.expect("turns", &json!({"status": "ok", "waiting": 0, "answered": 1, "failed": 0}));

    lab.model.set(Mode::Hold);
    chat.telegram.write(3, "A private question.");
    chat.trial.confirm("model never answers");
    chat.expect("turns", &json!({"waiting": 1, "stuck": 1}));
    let said = ["/health/detailed", "/metrics"].map(|path| chat.trial.sidecar.get(path).body);
    assert!(said[1].contains("\nreadiness_turns_stuck 1\n"), "{}", said[1]);
    assert!(!["private", "agent:main"].iter().any(|word| said.concat().contains(word)));
    lab.model.set(Mode::Answer);
    chat.expect("turns", &json!({"status": "ok", "waiting": 0, "answered": 2}));
    chat.trial.expect_well();

    lab.model.set(Mode::Tool("terminal", r#"{"command": "sleep 1400"}"#, 1));
    chat.telegram.write(3, "Use a tool.");
    chat.trial.confirm("tool never returns");
    // The gateway still gives the tool time, so the turn is paged and not restarted.
    chat.trial.expect_page(lab, &["needs attention: turns: turn stuck"]);
    chat.telegram.ask(3, "/stop", "topped");
    chat.trial.expect_well();

    lab.model.set(Mode::Empty);
    fault_begins();
    [4, 5].into_iter().for_each(|person| chat.telegram.write(person, "Hello?"));
    chat.expect("turns", &json!({"failed": 2, "waiting": 0}));
    chat.trial.confirm("model answers with no content");
    chat.trial.expect_page(lab, &["turns failing", "Empty response"]);
    chat.recover(lab);
}

pub(super) fn turns_that_the_provider_refuses(lab: &Lab) {
    let mut chat = Chat::start(lab, "agent: {api_max_retries: 1}\n");
    for status in [400, 429, 401] {
        lab.model.set(Mode::Reject(status));
        fault_begins();
        for failed in 1..=3 {
            // Telegram dates a message to the second, and no person writes twice in one.
            let now = Timestamp::now().as_second();
            wait_for("the next second", || Timestamp::now().as_second() > now);
            chat.telegram.write(2, &format!("Attempt {failed}."));
            // Hermes now and then takes a message twice.
            chat.trial.sidecar.wait_for_report("the turn to fail", |report| {
                let turns = &report["readiness"]["checks"]["turns"];
                turns["failed_in_a_row"].as_u64() >= Some(failed) && turns["waiting"] == 0
            });
        }
        chat.trial.confirm(&format!("model answers {status}"));
        chat.trial
            .expect_page(lab, &["turns failing (", " in a row", &status.to_string(), "Rejected"]);
        let said = chat.trial.sidecar.get("/health/detailed").body + &chat.trial.sidecar.stderr();
        assert!(!said.contains("Rejected"), "{said}");
        if status == 401 {
            // A restart proves nothing, with a sidecar or without.
            chat.gateway.kill();
            chat.gateway = chat.trial.home.start_gateway();
            chat.expect("process", &json!({"status": "ok"}));
            chat.expect("turns", &json!({"detail": "turns failing"}));
            let own = lab.server(&["check", "--home"]).arg(chat.trial.home.path()).run().stdout;
            assert!(own.contains("turns failing"), "{own}");
        }
        chat.recover(lab);
    }
}

pub(super) fn a_provider_that_is_retried_and_a_pause(lab: &Lab) {
    let chat = Chat::start(lab, "");
    let home = &chat.trial.home;
    lab.model.set(Mode::Reject(503));
    chat.telegram.write(2, "Hello?");
    chat.trial.confirm("model answers 503, and is retried");
    chat.trial.expect_page(lab, &["provider failing", "HTTP 503: Rejected"]);
    chat.telegram.ask(2, "/stop", "topped");
    chat.recover(lab);

    fault_begins();
    home.hermes(&["pause", "--reason", "the bill"]).run().expect_code(0);
    chat.trial.confirm("paused on purpose");
    chat.trial.expect_page(lab, &["is paused on purpose (the bill)"]);
    (0..2).for_each(|_| chat.telegram.ask(2, "Anyone there?", "paused"));
    super::jobs::create(home, "waits", "true\n", "local");
    super::jobs::make_all_due(home);
    let impatient = Watch::with(home, |it| it.job_overdue_after = Duration::ZERO);
    assert_eq!(
        impatient.expect_steadily(&[]).readiness.checks.jobs.as_ref().unwrap().enabled,
        Some(1)
    );
    lab.prober(&[]).run().expect_code(0);
    home.hermes(&["resume"]).run().expect_code(0);
    chat.trial.expect_page(lab, &["is no longer paused on purpose"]);
}

pub(super) fn replies_that_do_not_arrive(lab: &Lab) {
    let chat = Chat::start(lab, "");
    chat.telegram.set(Sending::Refuse(400, "Bad Request: not enough rights to send text messages"));
    fault_begins();
    for failed in [1, 2] {
        chat.telegram.write(2, &format!("Message {failed}."));
        chat.expect("deliveries", &json!({"failed": failed}));
    }
    chat.trial.confirm("every reply to the only chat refused");
    chat.trial.expect_page(lab, &["replies failing (on telegram", "enough rights"]);
    chat.recover(lab);

    chat.telegram.set(Sending::Refuse(403, "Forbidden: bot was blocked by the user"));
    for failed in [3, 4] {
        chat.telegram.write(3, &format!("Message {failed}."));
        chat.expect("deliveries", &json!({"failed": failed}));
    }
    chat.expect("deliveries", &json!({"status": "ok", "delivered": 2, "failed": 4}));

    chat.telegram.set(Sending::Refuse(400, "Bad Request: refused"));
    [4, 5].into_iter().for_each(|person| chat.telegram.write(person, "Hello?"));
    chat.trial.confirm("Telegram refuses every reply");
    chat.expect("turns", &json!({"status": "ok", "failed": 0}));
    chat.recover(lab);
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn people_who_stop_approve_and_chatter_raise_no_alarm() {
    with_hermes(|lab| {
        let chat = Chat::start(lab, "approvals: {mode: manual, timeout: 600}\n");
        let Chat { trial: Trial { home, .. }, telegram, .. } = &chat;
        home.hermes(&["chat", "-q", "From the command line."]).run().expect_code(0);
        telegram.ask(2, "/status", "ession");
        telegram.write(GROUP, "Nothing for the bot.");

        lab.model.set(Mode::Tool("terminal", r#"{"command": "rm -rf /run/nothing"}"#, 1));
        telegram.ask(3, "Delete it.", "pprov");
        lab.model.set(Mode::Tool(
            "clarify",
            r#"{"question": "Which one?", "questions": [{"question": "Which one?"}]}"#,
            1,
        ));
        telegram.ask(4, "Choose.", "Which");

        lab.model.set(Mode::Hold);
        let held = home.hermes(&["chat", "-q", "This one hangs."]).start();
        for (person, command, answer) in [(5, "/stop", "topped"), (6, "/new", "ession")] {
            let words = format!("Never mind {person}.");
            telegram.write(person, &words);
            lab.model.wait_for_question(&words);
            telegram.ask(person, command, answer);
        }
        lab.model.wait_for_question("This one hangs.");
        held.kill();

        lab.model.set(Mode::Tool("terminal", r#"{"command": "sleep 4 # {n}"}"#, 40));
        telegram.write(7, "A long task.");
        chat.expect("turns", &json!({"waiting": 3}));
        let turns = chat.expect_no_alarm();
        assert_eq!(["waiting", "answered", "failed"].map(|key| &turns[key]), [3, 1, 0], "{turns}");
        let database = rusqlite::Connection::open(home.join("state.db")).unwrap();
        let chatter = "SELECT count(*) FROM messages WHERE observed";
        assert_eq!(database.query_row(chatter, [], |row| row.get(0)), Ok(1));
    });
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn what_an_earlier_process_left_and_an_idle_gateway_raise_no_alarm() {
    with_hermes(|lab| {
        let chat = Chat::start(lab, "agent: {api_max_retries: 1}\n");
        lab.model.set(Mode::Hold);
        for person in [4, 5] {
            let words = format!("Left behind {person}.");
            chat.telegram.write(person, &words);
            lab.model.wait_for_question(&words);
        }
        chat.gateway.kill();

        // Or Hermes would take the turn up again, and leave nothing behind.
        chat.trial.home.write(".clean_shutdown", "");
        chat.trial.home.start_gateway();
        chat.trial.expect_well();
        let turns = chat.expect_no_alarm();
        assert_eq!(["waiting", "answered", "failed"].map(|key| &turns[key]), [0, 1, 0], "{turns}");
    });
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn turns_and_replies_that_hermes_records_only_in_its_log_are_counted() {
    with_hermes(|lab| {
        let chat = Chat::start(lab, "agent: {api_max_retries: 1}\nstreaming: {enabled: true}\n");
        lab.model.set(Mode::Reject(400));
        for (text, failed) in [("Hello?", 1), ("/retry", 2), ("/retry", 3)] {
            chat.telegram.write(2, text);
            chat.expect("turns", &json!({"answered": 1, "failed": failed, "waiting": 0}));
        }
        chat.expect("turns", &json!({"detail": "turns failing", "failed_in_a_row": 3}));
        lab.model.set(Mode::Hold);
        chat.telegram.write(3, "/bg Aside.");
        lab.model.wait_for_question("Aside.");
        chat.expect("turns", &json!({"background": 1, "waiting": 0}));
        lab.model.set(Mode::Reject(400));
        chat.expect("turns", &json!({"background": 0, "waiting": 0, "failed": 3}));
        lab.model.set(Mode::Answer);
        chat.telegram.ask(2, "/retry", "Done");
        chat.expect("turns", &json!({"status": "ok", "answered": 2, "failed": 3, "waiting": 0}));

        lab.model.set(Mode::Hold);
        [4, 5].into_iter().for_each(|person| chat.telegram.write(person, "Hello?"));
        chat.expect("turns", &json!({"waiting": 2, "awaiting_model": 2}));
        chat.telegram.set(Sending::Refuse(400, "Bad Request: refused"));
        lab.model.set(Mode::Answer);
        chat.expect("deliveries", &json!({"failed": 2, "failing_platforms": ["telegram"]}));
        chat.recover(lab);
        let log = chat.trial.home.read("logs/gateway.log");
        let after_refusals = log.rsplit("Hello again.").next().unwrap();
        assert!(after_refusals.contains("streamed=True"), "{after_refusals}");
    });
}
