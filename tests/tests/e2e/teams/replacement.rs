//! A terminal failure, from the request to the successor's acknowledgement.

use std::fs;

use readiness_tests::http::{Response, Server};
use readiness_tests::wait_for;

use super::*;
use crate::prober::state_files;

/// Three climbs have failed, and approval has been asked for. Returns the incident's id.
fn asked(team: &str) -> (Rig, String) {
    let rig = Rig::new(team, "replace = true\nartifacts = ['~/work', '~/missing']");
    rig.sandbox.write("work/notes/plan.txt", "half done");
    std::os::unix::fs::symlink(rig.sandbox.write("private", "no"), rig.sandbox.path("work/link"))
        .unwrap();
    rig.set_tasks(&[task("T1", 600)]);
    rig.wreck();
    (0..2).for_each(|_| drop(rig.check(2)));
    assert_eq!(rig.count(MANAGER, "replacement-request"), 0);
    rig.check(2);
    let request = rig.only(MANAGER, "replacement-request")["content"]["message"].to_string();
    assert!(request.contains("api should be replaced"), "{request}");
    assert!(request.contains("missing is missing there"), "{request}");
    let id = latest_id(&rig.sandbox);
    (rig, id)
}

#[test]
fn a_terminal_failure_ends_with_an_approved_successor_that_has_the_work_and_is_watched() {
    let (rig, id) = asked("");
    let request = rig.only(MANAGER, "replacement-request");
    let context = &request["content"]["context"];
    assert_eq!(
        json!([
            request["priority"],
            context["incident_id"],
            context["failure_type"],
            context["awaiting_approval"]
        ]),
        json!(["urgent", id, "terminal", true])
    );
    let kept =
        rig.sandbox.path(&format!("project/thoughts/shared/handoffs/api/artifacts-{id}/work"));
    assert_eq!(fs::read_to_string(kept.join("notes/plan.txt")).unwrap(), "half done");
    assert!(kept.join("link").symlink_metadata().is_err());

    rig.run(&["approve", &id], 0);
    let handoff = rig.only("api-2", "handoff");
    let path = handoff["content"]["context"]["handoff_document_path"].as_str().unwrap();
    let document = fs::read_to_string(path).unwrap();
    for part in ["to: api-2", "Compute bounding boxes", "Progress: 60%", "All tests pass", &id] {
        assert!(document.contains(part), "no {part} in {document}");
    }
    rig.run(&["handoff", "validate", path], 0);
    rig.maestro.set("api-2", |it| assert_eq!(it.definition["program"], "codex"));
    let told = rig.only(ORCHESTRATOR, "replacement-notification");
    assert_eq!(told["content"]["context"]["affected_tasks"], json!(["T1"]));

    rig.says("web", "handoff-acknowledgment", json!({"ready_to_begin": true}));
    rig.check_after(900, 1);
    rig.only("api-2", "status-inquiry");
    rig.check_after(900, 1).says("api-2 has not taken on its work");
    rig.says("api-2", "handoff-acknowledgment", json!({"ready_to_begin": true}));
    rig.check(0).says("api was replaced by api-2");
    assert_eq!(rig.only(MANAGER, "replacement-complete")["priority"], "normal");
    assert_eq!(incidents(&rig.sandbox)[0]["recovery_result"], "success");

    rig.maestro.set("api-2", |agent| agent.online = false);
    rig.check(0).says("api was offline (as api-2), was restarted");
    assert_eq!(rig.maestro.changes("create"), ["create api-2"]);
}

#[test]
fn silence_and_a_message_are_not_approval() {
    let (rig, id) = asked("");
    rig.says(MANAGER, "replacement-approval", json!({"decision": "approved", "incident_id": id}));
    rig.check(2).says("`approve_by_message` is not set");
    rig.check_after(900, 2).says("still waits for approval");
    rig.check_after(900, 2).says("needs a person: nobody has answered");
    rig.check_after(86_400, 2);
    assert!(rig.maestro.changes("create").is_empty());

    rig.maestro.set("api", |agent| agent.broken = false);
    rig.check_after(3600, 0).says("the request is withdrawn");
    rig.run(&["approve", &id], 3).says("no replacement waits");
}

#[test]
fn where_the_config_opts_in_only_the_managers_answer_to_this_request_approves() {
    let (rig, id) = asked("approve_by_message = true");
    rig.says("web", "replacement-approval", json!({"decision": "approved", "incident_id": id}));
    rig.says(
        MANAGER,
        "replacement-approval",
        json!({"decision": "approved", "incident_id": "inc-20200101-001"}),
    );
    rig.says(MANAGER, "replacement-approval", json!({"decision": "approved"}));
    let dropped = json!({"type": "replacement-approval", "message": id, "decision": "approved"});
    rig.maestro.send(MANAGER, PROBER, dropped, json!({}));
    rig.check(2).says("names no incident").says("its context has no `decision`");
    assert!(rig.maestro.changes("create").is_empty());

    let content = json!({"type": "replacement-approval", "message": "Go on", "context": {"decision": "approved"}});
    let request = rig.only(MANAGER, "replacement-request");
    rig.maestro.send(MANAGER, PROBER, content, json!({"inReplyTo": request["id"]}));
    rig.check(1);
    rig.only("api-2", "handoff");
}

#[test]
fn a_kill_after_any_step_does_none_twice() {
    let steps = [
        "create api-2",
        "wake api-2",
        "send replacement-notification eoa-orchestrator",
        "send handoff api-2",
    ];
    for killed_at in 1.. {
        let (rig, id) = asked("");
        let before = rig.maestro.changes("").len();
        rig.maestro.state().hang_at_change = Some(before + killed_at);
        let approving = rig.sandbox.prober(&["approve", &id]).start();
        let is_reached = || rig.maestro.changes("").len() >= before + killed_at;
        wait_for("the step or the end", || is_reached() || !approving.is_alive());
        let was_reached = is_reached();
        approving.kill();
        rig.maestro.state().hang_at_change = None;

        rig.check(1);
        rig.says("api-2", "handoff-acknowledgment", json!({}));
        rig.check(0);
        let mut changes = rig.maestro.changes("").split_off(before);
        changes.retain(|it| !it.ends_with(MANAGER) && !it.ends_with(PROBER));
        assert_eq!(changes, steps, "killed at {killed_at}");
        rig.only(MANAGER, "replacement-complete");
        if !was_reached {
            return assert!(killed_at > steps.len());
        }
    }
}

#[test]
fn a_manager_who_may_approve_is_asked_and_reminded_before_a_person_is_paged() {
    for (team, pages) in [("approve_by_message = true", [0, 0, 1]), ("", [1, 2, 3])] {
        let (rig, webhook) = (Rig::new("", ""), Server::start(|_| Response::new(204)));
        let channel = format!("[[channel]]\nkind = 'webhook'\nurl = '{}'", webhook.url("/"));
        rig.configure("", team, &format!("replace = true\n{channel}"));
        rig.wreck();
        (0..2).for_each(|_| drop(rig.check(2)));
        let counts = [0, 900, 900].map(|seconds| {
            rig.check_after(seconds, 2);
            let all = webhook.requests().into_iter().map(|it| it.json());
            all.filter(|it| it["notices"][0]["type"] == "replacement-request").count()
        });
        assert_eq!((counts, rig.count(MANAGER, "replacement-request")), (pages, 3), "{team}");
    }
}

/// `api-2` has taken over from `api`.
fn replaced() -> Rig {
    let (rig, id) = asked("");
    rig.run(&["approve", &id], 0);
    rig.says("api-2", "handoff-acknowledgment", json!({"incident_id": id}));
    rig.check(0).says("api was replaced by api-2");
    rig
}

#[test]
fn lost_state_does_not_wake_the_replaced_agent_beside_its_successor() {
    let rig = replaced();
    rig.maestro.set("api", |agent| agent.broken = false);
    rig.maestro.state().agents.push({
        let mut stranger = Maestro::start(&["api-7"]).state().agents.remove(0);
        stranger.id = "stranger".into();
        stranger
    });
    fs::remove_dir_all(rig.sandbox.state_dir()).unwrap();
    rig.check(0).is_silent();
    rig.run(&["status"], 0).says("online (as api-2)");
    assert_eq!(rig.maestro.changes("wake"), ["wake api-2"]);
}

#[test]
fn a_successor_never_takes_the_name_of_an_earlier_one() {
    let rig = replaced();
    for (old, new) in [("api-2", "api-3"), ("api-3", "api-4")] {
        rig.maestro.set(old, |agent| (agent.online, agent.broken) = (false, true));
        (0..3).for_each(|_| drop(rig.check(2)));
        rig.run(&["approve", &latest_id(&rig.sandbox)], 0);
        rig.says(new, "handoff-acknowledgment", json!({}));
        rig.check(0).says(&format!("was replaced by {new}"));
        rig.maestro.set(old, |agent| agent.deleted = true);
    }
}

#[test]
fn a_task_file_that_cannot_be_read_holds_the_handoff_back_and_loses_no_task() {
    let (rig, id) = asked("");
    rig.sandbox.write(TASKS, "{\"tasks\": [");
    rig.run(&["approve", &id], 0).says("is not valid, and was not sent");
    assert_eq!(rig.count("api-2", "handoff"), 0);
    let told = rig.only(ORCHESTRATOR, "replacement-notification");
    assert!(told["content"]["context"]["affected_tasks"].is_null());

    rig.set_tasks(&[task("T1", 600)]);
    rig.check_after(30, 1);
    assert_eq!(rig.only("api-2", "handoff")["content"]["context"]["tasks"], json!(["T1"]));
}

#[test]
fn a_person_who_handed_the_work_over_themselves_ends_a_handoff_that_is_not_valid() {
    let (rig, id) = asked("");
    rig.set_tasks(&[json!({"task_id": "T1", "agent": "api"})]);
    let handoff = id.replace("inc", "RH").replace("-001", "-api-001");
    rig.run(&["approve", &id], 0).says("is not valid").says(&format!("handoff ack {handoff}"));
    rig.run(&["handoff", "ack", &handoff], 0).says("api was replaced by api-2");
    assert_eq!(rig.count("api-2", "handoff"), 0);
}

#[test]
fn a_kill_just_after_the_artifacts_were_copied_does_not_hide_what_is_missing() {
    let (rig, _) = asked("");
    rig.sandbox.write("work/notes/plan.txt", "changed since");
    for file in state_files(&rig.sandbox) {
        let mut state: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        if let Some(stage) = state.pointer_mut("/state/team/replacement/stage") {
            *stage = json!("preserving");
            fs::write(file, state.to_string()).unwrap();
        }
    }
    rig.check(2).says("api should be replaced").says("missing is missing there");
    let kept =
        format!("project/thoughts/shared/handoffs/api/artifacts-{}", latest_id(&rig.sandbox));
    let plan = rig.sandbox.path(&kept).join("work/notes/plan.txt");
    assert_eq!(fs::read_to_string(plan).unwrap(), "half done");
}

#[test]
fn a_successor_that_fails_before_it_takes_over_is_replaced_with_another_approval() {
    for is_lost in [false, true] {
        let (rig, id) = asked("");
        rig.run(&["approve", &id], 0);
        rig.maestro.set("api-2", |agent| (agent.online, agent.broken) = (false, true));
        if is_lost {
            rig.maestro.state().agents.retain(|agent| agent.name != "api-2");
        }
        rig.check(2).says("should be replaced: its successor is").says("never took over");
        assert_eq!(rig.maestro.changes("create"), ["create api-2"]);
        rig.run(&["approve", &id], 0);
        assert_eq!(rig.only("api-3", "handoff")["content"]["context"]["tasks"], json!(["T1"]));
    }
}

#[test]
fn a_successor_has_the_tasks_that_still_bear_the_old_name_though_a_time_in_them_is_bad() {
    let rig = replaced();
    let mut due = task("T1", 30);
    due["assigned_at"] = json!("yesterday");
    rig.set_tasks(&[due]);
    rig.maestro.set("api-2", |agent| (agent.online, agent.broken) = (false, true));
    rig.check(2).says("so T1 went to web");
    rig.check_after(120, 2).says("has a time in T1 that was skipped");
}

#[test]
fn a_successor_is_told_which_tasks_another_agent_has() {
    let (rig, id) = asked("");
    rig.set_tasks(&[task("T1", -30)]);
    rig.check(2).says("so T1 went to web");
    rig.run(&["approve", &id], 0);
    let path = &rig.only("api-2", "handoff")["content"]["context"]["handoff_document"];
    let document = fs::read_to_string(path.as_str().unwrap()).unwrap();
    assert!(document.contains("who keeps them\n\n- T1: with web, by EH-"), "{document}");

    rig.maestro.set("api-2", |agent| (agent.online, agent.broken) = (false, true));
    rig.check(2).says("never took over");
    rig.only("web", "emergency-handoff");
}

#[test]
fn an_answer_can_be_changed_until_it_is_acted_on_but_no_message_overrules_a_person() {
    let decide = |rig: &Rig, id: &str, decision: &str| {
        rig.says(MANAGER, "replacement-approval", json!({"decision": decision, "incident_id": id}));
        rig.sandbox.prober(&[]).run();
    };
    let (rig, id) = asked("approve_by_message = true");
    ["rejected", "approved"].iter().for_each(|decision| decide(&rig, &id, decision));
    assert_eq!(rig.maestro.changes("create"), ["create api-2"]);

    let (rig, id) = asked("approve_by_message = true");
    for command in [&["pause", "1h"][..], &["approve", &id], &["reject", &id], &["resume"]] {
        rig.run(command, 0);
    }
    decide(&rig, &id, "approved");
    assert!(rig.maestro.changes("create").is_empty());
}
