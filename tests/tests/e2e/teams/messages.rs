//! The `maestro` channel, and messages that cannot be delivered.

use std::fs;
use std::time::{Duration, SystemTime};

use readiness_tests::http::{Response, Server};

use super::*;

fn filed(rig: &Rig) -> Vec<Value> {
    let files = fs::read_dir(rig.sandbox.path("project/.ecos/messages"))
        .unwrap()
        .map(|it| it.unwrap().path());
    let messages = files.filter(|path| path.extension().unwrap() == "json");
    messages.map(|path| serde_json::from_slice(&fs::read(path).unwrap()).unwrap()).collect()
}

#[test]
fn while_the_server_is_down_messages_go_to_files_which_are_sent_when_it_is_back() {
    let rig = Rig::new("", "");
    rig.maestro.state().down = true;
    rig.check(3);
    rig.check_after(300, 3).says("AI Maestro does not answer");
    let files = filed(&rig);
    assert!(files.len() == 2 && files.iter().all(|file| file["to"] == MANAGER), "{files:?}");

    rig.sandbox.write("project/.ecos/messages/prober-0-torn.json", "{\"to\":");
    rig.maestro.state().down = false;
    rig.check(0);
    let received = rig.maestro.received(MANAGER, "notification");
    for file in files {
        assert_eq!(received.iter().filter(|it| it["content"] == file["content"]).count(), 1);
    }
    assert!(
        filed(&rig).is_empty()
            && rig.sandbox.path("project/.ecos/messages/prober-0-torn.undelivered").exists()
    );
}

#[test]
fn a_message_never_goes_to_an_agent_whose_name_only_ends_like_its_recipients() {
    let rig = Rig::new("", "");
    rig.configure("", "manager = 'manager'", "");
    rig.says(ORCHESTRATOR, "blocker-escalation", json!({}));
    rig.check(0);
    let said = rig.sandbox.prober(&[]).run();
    said.says("messages to manager are not delivered (AI Maestro has no agent called manager)");
    assert!(rig.maestro.changes("send").iter().all(|it| !it.ends_with(MANAGER)));

    rig.maestro.set(MANAGER, |agent| agent.name = "manager".into());
    pass_time(&rig.sandbox, 30);
    rig.sandbox.prober(&[]).run();
    rig.only("manager", "blocker-escalation");
}

#[test]
fn a_person_is_not_woken_for_what_only_the_manager_needs() {
    let (rig, webhook) = (Rig::new("", ""), Server::start(|_| Response::new(204)));
    rig.configure("", "", &format!("[[channel]]\nkind = 'webhook'\nurl = '{}'", webhook.url("/")));
    rig.maestro.set("api", |agent| agent.online = false);
    rig.check(0);
    let pages: Vec<_> = webhook.requests().iter().map(|it| it.json()).collect();
    assert_eq!(
        json!([pages.len(), pages[0]["priority"], pages[0]["notices"][0]["type"]]),
        json!([1, "normal", "failure-report"])
    );
    assert_eq!(rig.count(MANAGER, "failure-report"), 2);
}

#[test]
fn a_manager_and_an_orchestrator_on_another_host_take_part_in_a_blockers_round_trip() {
    let rig = Rig::new("", "");
    let (manager, orchestrator) = ("boss@studio", "lead@studio");
    rig.maestro.state().elsewhere = Maestro::start(&[manager, orchestrator]).state().agents.clone();
    let roles = format!("manager = '{manager}'\norchestrator = '{orchestrator}'");
    rig.configure("", &format!("{roles}\napprove_by_message = true"), "");
    rig.says("lead", "blocker-escalation", json!({"blocker_issue_number": 7}));
    rig.check(0);
    rig.only(manager, "blocker-escalation");
    rig.says("boss", "blocker-resolution", json!({"blocker_issue_number": 7, "resolution": "Yes"}));
    rig.check(0).is_silent();
    assert_eq!(rig.only(orchestrator, "blocker-resolution")["content"]["message"], "Yes");
    rig.says(orchestrator, "acknowledgment", json!({}));
    rig.check(0);
    rig.run(&["blockers"], 0).says("resolved");
}

#[test]
fn only_a_recipient_can_be_on_another_host() {
    for (team, setting) in [("from = 'me@studio'", "from"), ("stand_ins = 'a@studio'", "stand_ins")]
    {
        let sandbox = Sandbox::new();
        sandbox.write_config(&format!("[team]\n{team}"));
        run(&sandbox, &["status"], 3).says(&format!("`{setting}` cannot be on another host"));
    }
}

#[test]
fn a_file_for_another_host_that_cannot_be_sent_holds_up_no_other_and_is_tried_for_a_day() {
    let rig = Rig::new("", "");
    for (number, to) in ["old@unreachable", "boss@unreachable", "web"].iter().enumerate() {
        let content = json!({"type": "notification", "message": "Hello"});
        let file =
            json!({"version": 1, "from": PROBER, "to": to, "subject": "Hi", "content": content});
        rig.sandbox
            .write(&format!("project/.ecos/messages/prober-{number}.json"), file.to_string());
    }
    let old = fs::File::open(rig.sandbox.path("project/.ecos/messages/prober-0.json")).unwrap();
    old.set_modified(SystemTime::now() - Duration::from_hours(25)).unwrap();
    rig.maestro.state().down = true;
    rig.check(3);
    assert_eq!(filed(&rig).len(), 3, "an outage of the server itself ends no file's wait");
    rig.maestro.state().down = false;
    rig.check(0);
    rig.only("web", "notification");
    assert!(rig.sandbox.path("project/.ecos/messages/prober-0.undelivered").exists());
    assert_eq!(filed(&rig).iter().map(|it| &it["to"]).collect::<Vec<_>>(), ["boss@unreachable"]);
}

#[test]
fn the_manager_hears_of_a_failed_attempt_at_high_priority_and_of_a_terminal_failure_at_urgent() {
    let rig = Rig::new("", "");
    rig.wreck();
    (0..3).for_each(|_| drop(rig.check(2)));
    let reports = rig.maestro.received(MANAGER, "failure-report");
    assert!(reports.iter().any(|it| it["subject"].to_string().contains("restarting it failed")));
    assert!(reports.iter().all(|it| it["priority"] == "high"), "{reports:#?}");
    assert_eq!(rig.only(MANAGER, "escalation")["priority"], "urgent");
}

#[test]
fn the_default_project_is_in_the_state_folder_that_was_chosen() {
    let rig = Rig::new("", "");
    configure(&rig.sandbox, "", &format!("[team]\nurl = '{}'", rig.maestro.url()));
    let said = rig.sandbox.prober(&["doctor", "--here", "--state-dir", "chosen"]).run();
    said.says("chosen/team/thoughts/shared/handoffs").says("chosen/team/.ecos/messages");
    assert!(!rig.sandbox.state_dir().join("team").exists());
}
