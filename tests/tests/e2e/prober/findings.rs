//! Trouble in a gateway that is up.

use readiness_tests::{Fault, Sandbox, wait_for};

use super::{Printed, check, configure, kill_gateway, pass_time, run, status, watched};

#[test]
fn old_errors_page_nobody_and_a_burst_of_new_ones_ends_when_they_stop() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    let log = |count: usize, level: &str| {
        (0..count).for_each(|_| home.log(&format!("{level} gateway.run: it broke")))
    };
    home.start_gateway();
    log(50, "ERROR");
    check(&sandbox, 0).is_silent();
    log(9, "ERROR");
    log(20, "WARNING");
    home.log("ERROR agent.chat_completion_helpers: one attempt failed");
    check(&sandbox, 0).is_silent();
    log(1, "CRITICAL");
    check(&sandbox, 1).says("error burst: 10 errors").says("The last: it broke");

    check(&sandbox, 0).is_silent();
    pass_time(&sandbox, 300);
    check(&sandbox, 0).says("no longer");
    log(1, "ERROR");
    check(&sandbox, 0).is_silent();
    assert_eq!(home.starts(), 1);
}

#[test]
fn a_damaged_database_is_paged_restarts_no_live_gateway_and_keeps_no_dead_one_down() {
    let sandbox = watched("", "");
    let home = sandbox.home();
    home.write("state.db", "this is no database, though it is long enough for one".repeat(100));
    check(&sandbox, 1).says("needs attention: state_db");
    pass_time(&sandbox, 86_400);
    check(&sandbox, 1).says("still needs attention");
    assert_eq!(home.starts(), 1);
    kill_gateway(home);
    sandbox.prober(&[]).run();
    assert!(home.starts() >= 2);
}

#[test]
fn a_stuck_platform_pages_first_then_earns_one_restart_which_waits_for_work_in_flight() {
    let sandbox = watched("", "");
    let home = sandbox.home();
    let stuck = [
        Fault::PlatformConnected("slack".into()),
        Fault::PlatformRetrying("discord".into()),
        Fault::Busy(1),
    ];
    home.set_faults(&stuck);
    super::begin_turn(home);
    wait_for("the platform", || {
        home.state()["platforms"]["discord"]["state"] == "retrying"
            && home.state()["active_agents"] == 1
    });
    sandbox.prober(&["--quiet"]).run().expect_code(1).is_silent();
    pass_time(&sandbox, 600);
    check(&sandbox, 1).says("needs attention").says("discord is retrying");
    pass_time(&sandbox, 1200);
    check(&sandbox, 1);
    assert_eq!(home.starts(), 1, "work is in flight");
    pass_time(&sandbox, 900);
    check(&sandbox, 1).says("was restarted");
    pass_time(&sandbox, 86_400);
    check(&sandbox, 1);
    assert_eq!(home.starts(), 2);
}

#[test]
fn an_api_that_does_not_answer_is_a_hang() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    let thresholds = "missed_checks_before_action = 2\nhung_after_seconds = 120";
    configure(&sandbox, thresholds, "[[target]]\ntimeout = 2");
    home.enable_api().start_gateway();
    home.set_present_faults(&[Fault::ApiHangs]);
    wait_for("the hang", || sandbox.prober(&[]).run().stdout.contains("hung (api not answering)"));
    pass_time(&sandbox, 120);
    check(&sandbox, 0).says("back online");
}

#[test]
fn a_drain_that_an_operator_asked_for_is_told_when_it_lasts_and_is_never_a_hang() {
    let sandbox = watched("missed_checks_before_action = 1", "");
    sandbox.home().write(".drain_request.json", "{}");
    sandbox.home().wait_for_gateway("draining");
    check(&sandbox, 0).is_silent();
    for words in ["is draining on request", "is still draining on request"] {
        pass_time(&sandbox, 86_400);
        check(&sandbox, 0).says(words);
    }
    assert_eq!(
        (sandbox.home().starts(), &status(&sandbox)["sees"]),
        (1, &"draining on request".into())
    );
}

#[test]
fn any_file_in_the_home_may_be_missing_empty_junk_huge_or_a_folder() {
    let sandbox = watched("max_restarts_per_hour = 0\nrecheck_interval_seconds = 0", "");
    let home = sandbox.home();
    kill_gateway(home);
    let names = "config.yaml .env gateway_state.json gateway.pid gateway.lock gateway-starts.log state.db logs/errors.log \
                 logs/gateway-exit-diag.log guardian-angel-state.json guardian-angel-restart.flag .gateway-takeover.json";
    let spoilers: [&dyn Fn(&std::path::Path); 5] = [
        &|_| {},
        &|path| std::fs::write(path, "").unwrap(),
        &|path| std::fs::write(path, b"{\"pid\": \xff\x00").unwrap(),
        &|path| std::fs::File::create(path).unwrap().set_len(1 << 32).unwrap(),
        &|path| std::fs::create_dir(path).unwrap(),
    ];
    for spoil in spoilers {
        for path in names.split_whitespace().map(|name| home.join(name)) {
            let _ = std::fs::remove_file(&path);
            spoil(&path);
        }
        for command in ["check", "status", "backup", "logs"] {
            let output = sandbox.prober(&[command]).run();
            assert!(
                output.code <= 3 && output.stderr.is_empty() && !output.stdout.contains("a bug"),
                "{command}: {}",
                output.stderr
            );
        }
    }
}

#[test]
fn a_failed_job_is_paged_by_name_and_cause_and_leads_to_no_restart() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.start_gateway();
    let job = r#"{"name": "digest", "last_status": "error", "next_run_at": "2099-01-01T00:00:00Z",
        "last_error": "exit 3\nbad key sk-abcdefgh0123456789"}"#;
    home.write("cron/jobs.json", format!("[{job}]"));
    check(&sandbox, 1)
        .says("needs attention: jobs: digest (job failed): exit 3 bad key [redacted]");
    home.write("cron/jobs.json", format!("[{job}, {}]", job.replace("digest", "pay/roll")));
    check(&sandbox, 1).says("needs attention: jobs: pay/roll (job failed)");
    assert_eq!(home.starts(), 1);
}

#[test]
fn a_pause_is_said_once_and_then_daily_and_leaves_the_gateway_well() {
    let sandbox = watched("", "[[target]]\nbackup_every = 0");
    let home = sandbox.home();
    home.write("ESTOP", r#"{"reason": "the bill"}"#);
    check(&sandbox, 0).says("is paused on purpose (the bill)");
    run(&sandbox, &["status"], 0).says("hermes: paused on purpose");
    pass_time(&sandbox, 80_000);
    check(&sandbox, 0).is_silent();
    pass_time(&sandbox, 7_000);
    check(&sandbox, 0).says("is still paused on purpose");
    std::fs::remove_file(home.join("ESTOP")).unwrap();
    check(&sandbox, 0).says("is no longer paused on purpose");
}
