//! The prober watching a real gateway that is alive and gives no answers.

use std::time::Duration;

use readiness_tests::http::Request;
use readiness_tests::real::{Mode, Telegram, with_hermes};
use readiness_tests::{API_KEY, Home, wait_for};
use serde_json::json;

use super::faults::jobs;
use super::prober::{check, discord, pages};

/// A turn that has begun keeps the timeouts that it had, so to the prober it then outlasts them.
fn shorten_timeouts(home: &Home) {
    home.append(".env", "HERMES_AGENT_TIMEOUT=8\nHERMES_API_TIMEOUT=8\n");
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn a_stuck_turn_gets_one_restart_and_a_providers_outage_gets_none() {
    with_hermes(|lab| {
        let (home, (discord, channel)) = (lab.home(), discord());
        let restart = r#"restart_command = ['sh', '-c', 'sed -i /_TIMEOUT=/d "$HERMES_HOME/.env"; exec "$0" gateway run --replace', 'HERMES']"#;
        let restart = restart.replace("'HERMES'", &format!("{:?}", lab.bin().join("hermes")));
        lab.write_config(&format!(
            "[thresholds]\nhung_after_seconds = 1\nrestart_cooldown_seconds = 0\nerror_burst_threshold = 1000\n\
             [[target]]\nunanswered_after = '5s'\n{restart}\n{channel}"
        ));
        home.append("config.yaml", "agent: {api_max_retries: 1}\n");
        let telegram = Telegram::start(home);
        home.start_gateway();
        let check_until = |words: &str| {
            wait_for(words, || {
                check(lab);
                pages(&discord).contains(words)
            })
        };

        // Its first turn loads the agent, which can take longer than the limit.
        telegram.ask(2, "Hello.", "Done");
        lab.model.set(Mode::Reject(400));
        [2, 3].into_iter().for_each(|person| telegram.write(person, "Hello?"));
        check_until("turns failing");
        assert!(pages(&discord).contains("2 failed and 1 answered"), "{}", pages(&discord));
        check(lab).expect_code(1);
        assert_eq!(home.starts(), 1);
        lab.model.set(Mode::Answer);
        telegram.ask(2, "And now?", "Done");

        lab.model.set(Mode::Hold);
        telegram.write(2, "This one sticks.");
        check_until("needs attention: turns: turn stuck");
        check(lab).expect_code(1);
        assert_eq!(home.starts(), 1, "the gateway's own timeouts still allow the wait");
        shorten_timeouts(home);
        check_until("was restarted");
        assert_eq!(home.starts(), 2);

        // Hermes takes the turn up again by itself.
        check_until("again after a restart");
        shorten_timeouts(home);
        check(lab).expect_code(1);
        assert_eq!(home.starts(), 2);
        println!("{}", pages(&discord));
    });
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn the_restart_for_a_stuck_turn_waits_for_a_job_and_for_an_api_turn() {
    with_hermes(|lab| {
        let (home, (discord, channel)) = (lab.home(), discord());
        lab.write_config(&format!(
            "[thresholds]\nhung_after_seconds = 1\n[[target]]\nunanswered_after = '10s'\n{channel}"
        ));
        home.append("config.yaml", "approvals: {timeout: 1}\n");
        let script = format!("until [ -e {} ]; do sleep 0.2; done\n", home.join("done").display());
        jobs::create(home, "slow", &script, "local");
        jobs::make_all_due(home);
        let telegram = Telegram::start(home);
        home.enable_api().start_gateway();
        let sidecar = home.start_sidecar_with(|it| it.env("READINESS_UNANSWERED_AFTER", "10s"));
        // Runs the prober until the turn has been stuck, beside this work, for longer than a restart waits.
        let expect_no_restart = |running: u64, background: u64| {
            let mut first = None;
            sidecar.wait_for_report("the restart to be overdue", |report| {
                check(lab);
                assert_eq!(home.starts(), 1, "{report}");
                let checks = &report["readiness"]["checks"];
                let (turns, jobs) = (&checks["turns"], &checks["jobs"]);
                let stalled = turns["stalled_seconds"].as_u64().unwrap_or(0);
                (turns["stuck"] == 1
                    && jobs["running"] == running
                    && turns["background"] == background)
                    && stalled > *first.get_or_insert(stalled) + 3
            });
            let status = lab.prober(&["status"]).run().stdout;
            assert!(status.contains("gives healthy work time to end"), "{status}");
        };

        lab.model.set(Mode::Tool("terminal", r#"{"command": "sleep 170"}"#, 1));
        telegram.write(2, "This one sticks.");
        lab.model.wait_for_question("This one sticks.");
        shorten_timeouts(home);
        expect_no_restart(1, 0);
        assert!(pages(&discord).contains("Other work is in flight"), "{}", pages(&discord));

        lab.model.set(Mode::Tool("terminal", r#"{"command": "sleep 2 # {n}"}"#, 80));
        let body = json!({"messages": [{"role": "user", "content": "A long task."}]});
        let request = Request::post(&home.api_url("/v1/chat/completions"), &body).bearer(API_KEY);
        let client = std::thread::spawn(move || request.try_send(Duration::from_secs(180)));
        expect_no_restart(1, 1);
        home.write("done", "");
        expect_no_restart(0, 1);

        lab.model.set(Mode::Answer);
        assert_eq!(client.join().unwrap().unwrap().status, 200);
        wait_for("the restart", || {
            check(lab);
            home.starts() == 2
        });
    });
}
