//! The `maestro` channel, and messages that cannot be delivered.

use std::fs;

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
