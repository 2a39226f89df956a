//! What is made of an agent's status, heartbeats, tasks and inbox.

use readiness_tests::{Process, wait_for, wait_for_some};

use super::*;

const HEARTBEATS: &str = "project/.ecos/agent-health/heartbeat-config.json";

#[test]
fn a_crashed_agent_is_woken_and_the_manager_is_told() {
    let rig = Rig::new("", "");
    assert_eq!(rig.maestro.changes(""), [""; 0], "a healthy run sends nothing");
    rig.maestro.set("api", |agent| agent.online = false);
    rig.run(&["--dry-run"], 2);
    assert_eq!(rig.maestro.changes(""), [""; 0]);

    rig.check(0).says("api was offline, was restarted, and is back online");
    assert_eq!(rig.maestro.changes("wake"), ["wake api"]);
    let report = &rig.maestro.received(MANAGER, "failure-report")[0];
    let context = &report["content"]["context"];
    assert_eq!(
        json!([
            report["priority"],
            context["agent"],
            context["failure_type"],
            context["incident_id"]
        ]),
        json!(["high", "api", "recoverable", latest_id(&rig.sandbox)])
    );
    assert_eq!(incidents(&rig.sandbox)[0]["recovery_action"], "hard-restart");
}

/// `api` was last heard of an hour ago, and has let a heartbeat go unanswered.
fn fallen_silent() -> Rig {
    let rig = Rig::new("", "");
    rig.maestro.set("api", |agent| agent.last_active = in_minutes(-60));
    rig.check(0).is_silent();
    let config =
        "\u{feff}{\"agents\": {\"API\": {\"role\": \"batch\", \"missed_threshold\": \"2\"}}}\r\n";
    rig.sandbox.write(HEARTBEATS, config);
    rig.check(0).is_silent();
    assert_eq!(rig.only("api", "heartbeat")["priority"], "low");
    rig.check_after(300, 1).says("api is silent");
    rig
}

#[test]
fn a_transient_fault_is_waited_out_and_nothing_is_restarted() {
    let rig = fallen_silent();
    rig.check_after(30, 1);
    assert_eq!(rig.count("api", "heartbeat"), 3);
    rig.says("api", "heartbeat-response", json!({"status": "healthy"}));
    rig.check(0).is_silent();
    let incident = &incidents(&rig.sandbox)[0];
    assert_eq!(
        json!([
            incident["failure_type"],
            incident["recovery_action"],
            incident["detection_method"]
        ]),
        json!(["transient", "wait-and-retry", "heartbeat-timeout"])
    );
    assert!(rig.maestro.changes("").iter().all(|it| it.starts_with("send heartbeat")));
}

#[test]
fn an_agent_that_stays_silent_is_asked_to_restart_then_hibernated_and_woken_and_is_back_once_it_answers()
 {
    let rig = fallen_silent();
    rig.configure("restart_grace_period_seconds = 3", "", "");
    rig.check_after(30, 1);
    pass_time(&rig.sandbox, 180);
    let restarting = rig.sandbox.prober(&[]).start();
    wait_for("a heartbeat after the wake", || {
        let mut changes = rig.maestro.changes("").into_iter();
        changes.any(|it| it == "wake api") && changes.any(|it| it == "send heartbeat api")
    });
    let changes = rig.maestro.changes("");
    assert!(!restarting.wait().expect_code(2).stdout.contains("worked"));
    let mut strategies = timeline(&rig.sandbox);
    assert!(
        !incidents(&rig.sandbox)[0]["classification_reasoning"].to_string().contains("missing")
    );
    rig.configure("restart_grace_period_seconds = 3", "", "heartbeat_interval = '1h'");
    for _ in 0..4 {
        rig.check_after(300, 2);
    }
    assert_eq!(rig.count("api", "system-command"), 1, "it has an interval to answer in");
    rig.says("api", "heartbeat-response", json!({}));
    rig.check(0).says("back online");
    let ladder: Vec<_> =
        changes.iter().filter(|it| it.ends_with(" api") && !it.contains("heartbeat")).collect();
    assert_eq!(ladder, ["send system-command api", "hibernate api", "wake api"]);
    assert_eq!(
        rig.only("api", "system-command")["content"]["context"]["command"],
        "graceful_restart"
    );
    strategies.retain(|it| it.ends_with("started"));
    assert_eq!(
        strategies,
        ["wait-and-retry started", "soft-restart started", "hard-restart started"]
    );
}

#[test]
fn a_new_session_that_misses_its_first_heartbeat_is_asked_again_within_its_grace() {
    let rig = Rig::new("", "");
    rig.configure("hung_after_seconds = 1", "", "heartbeat_interval = '1h'");
    rig.maestro.set("api", |agent| agent.online = false);
    let restarting = rig.sandbox.prober(&[]).start();
    wait_for("a second heartbeat", || rig.count("api", "heartbeat") > 1);
    rig.says("api", "heartbeat-response", json!({}));
    restarting.wait().expect_code(0).says("was restarted, and is back online");
    assert_eq!(incidents(&rig.sandbox)[0]["recovery_action"], "hard-restart");
}

#[test]
fn a_stalled_task_or_an_unread_message_brings_an_inquiry_and_never_a_restart() {
    let rig = Rig::new("", "");
    let late = |id, status| {
        let mut task = task(id, -10);
        (task["last_progress_update"], task["status"]) = (json!(in_minutes(-45)), json!(status));
        task
    };
    rig.set_tasks(&[
        late("T1", "in-progress"),
        late("T2", "blocked"),
        late("T3", "Completed"),
        task("T4", -10),
    ]);
    rig.check(0).is_silent();
    assert_eq!(rig.only("api", "status-inquiry")["content"]["context"]["task_id"], "T1");

    rig.maestro.send(
        "web",
        "api",
        json!({"type": "request", "message": "Hello?"}),
        json!({"priority": "high"}),
    );
    rig.check(0);
    assert_eq!(rig.count("api", "status-inquiry"), 1);
    rig.maestro.age_messages(301);
    rig.check(0);
    rig.check_after(300, 1)
        .says("task T1 is late")
        .says("is not acknowledged, and an inquiry got no answer");
    rig.run(&["status"], 1).says("task T1 is late");
    (0..3).for_each(|_| drop(rig.check_after(7200, 1)));
    rig.says("api", "response", json!({}));
    rig.check(0).says("no longer has this trouble");
    assert_eq!(rig.count("api", "status-inquiry"), 2);
    assert!(rig.maestro.changes("hibernate").is_empty() && incidents(&rig.sandbox).is_empty());
}

#[test]
fn a_name_that_only_ends_like_an_agents_or_a_server_that_is_down_restarts_nothing() {
    let rig = Rig::new("", "");
    rig.maestro.state().down = true;
    (0..4).for_each(|_| drop(rig.check_after(300, 3)));
    rig.maestro.state().down = false;
    rig.maestro.set("api", |agent| (agent.name, agent.online) = ("shop-api".into(), false));
    (0..4).for_each(|_| drop(rig.check_after(300, 3)));
    rig.run(&["status"], 3).says("has no agent called api");
    assert!(rig.maestro.changes("wake").is_empty() && incidents(&rig.sandbox).is_empty());
}

#[test]
fn a_deletion_holds_when_the_registry_forgets_it_and_a_loss_is_escalated() {
    for (is_deleted, code) in [(true, 0), (false, 2)] {
        let rig = Rig::new("", "");
        rig.maestro.set("api", |agent| agent.deleted = is_deleted);
        rig.check(0);
        rig.maestro.state().agents.retain(|agent| agent.name != "api");
        rig.check(code);
        let escalations = rig.maestro.received(MANAGER, "escalation");
        assert_eq!(escalations.iter().any(|it| it["priority"] == "urgent"), !is_deleted);
    }
}

#[test]
fn a_wake_that_admits_to_starting_no_program_has_failed_and_leaves_no_empty_session() {
    let rig = Rig::new("", "");
    rig.maestro.state().program_error = Some("codex is not installed".into());
    rig.maestro.set("api", |agent| agent.online = false);
    rig.check(2).says("started no program in the session: codex is not installed");
    rig.maestro.set("api", |agent| assert!(!agent.online));
}

#[test]
fn doctor_names_what_is_wrong_with_a_team() {
    let rig = Rig::new("", "");
    rig.run(&["doctor"], 0).says("api restart: through AI Maestro").says("maestro manager: eama");
    rig.configure("", "orchestrator = 'nobody'", "replace_command = ['no-such-program']");
    rig.set_tasks(&[json!({"task_id": "T1", "deadline": "Friday"}), json!({"task_id": "T2"})]);
    rig.run(&["doctor"], 1)
        .says("there is no agent called nobody")
        .says("`no-such-program` was not found")
        .says("a time in T1 that was skipped: `deadline` is not a time")
        .says("T2 of no one, no deadline, has no acceptance criteria");
}

#[test]
fn with_no_heartbeats_a_program_that_is_suspended_or_has_left_its_shell_is_restarted() {
    for (end, trouble) in
        [(Process::freeze as fn(_), "is suspended"), (Process::kill, "has exited")]
    {
        let rig = Rig::new("", "");
        // No other test's agent has this id.
        let id = format!("agent-{}", std::process::id());
        rig.maestro.set("api", |agent| agent.id.clone_from(&id));
        // What AI Maestro types. The shell then waits for more.
        let typed = format!("export AIM_AGENT_ID={id}; sh -c 'echo $$ >pid; exec sleep 600'");
        let shell = r#"mkfifo keys; exec 3<>keys; echo "$0" >&3; exec sh <&3"#;
        let shell = rig.sandbox.command("sh").args(&["-c", shell, &typed]).start();
        let program = wait_for_some("the program", || {
            Process::with_pid(
                std::fs::read_to_string(rig.sandbox.path("pid")).ok()?.trim().parse().ok()?,
            )
        });
        rig.check(0).is_silent();
        end(program);
        let runs =
            |program| rig.maestro.set("api", |agent| agent.definition["program"] = json!(program));
        runs("terminal");
        rig.check(0).is_silent();
        runs("codex");
        rig.check(1).says(&format!("api is in its session, but its program {trouble}"));
        rig.check_after(60, 1);
        assert_eq!(rig.maestro.changes("hibernate"), [""; 0]);
        pass_time(&rig.sandbox, 180);
        let restart = rig.sandbox.prober(&[]).start();
        wait_for("a new session", || rig.maestro.changes("wake") == ["wake api"]);
        // The stand-in's hibernation ends no process.
        shell.kill();
        restart.wait().expect_code(0).says("back online");
    }
}
