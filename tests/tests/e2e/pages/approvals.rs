//! Incidents and approvals from chat.

use super::services::Author;
use super::*;
use crate::prober::incidents::{latest_id, timeline};
use crate::prober::run;

#[test]
fn only_an_allowed_user_approves_and_the_timeline_names_them() {
    let service = Service::start(Kind::Discord);
    let target = "[[target]]\nrestart_command = ['false']\nstart_command = ['false']\n\
                  replace_command = ['hermes', 'gateway', 'run']\n";
    let sandbox = watched("", &format!("{target}{}", service.obeying()));
    kill_gateway(sandbox.home());
    (0..3).for_each(|_| drop(check(&sandbox, 2)));
    let id = latest_id(&sandbox);
    service.wait_for(&format!("approve {id} · reject {id}"));

    service.say_as(Author::Stranger, 0, &format!("approve {id}"));
    service.say("approve");
    service.say("incidents");
    check(&sandbox, 2);
    service.wait_for("name an incident that waits for approval");
    service.wait_for("1 incident");
    assert_eq!(sandbox.home().starts(), 1);

    service.say(&format!("Approve {id}"));
    sandbox.prober(&[]).run();
    service.wait_for("hermes was replaced");
    assert_eq!(timeline(&sandbox).last().unwrap(), "closed");
    assert!(run(&sandbox, &["incidents", &id], 0).stdout.contains("approved by user "));
}
