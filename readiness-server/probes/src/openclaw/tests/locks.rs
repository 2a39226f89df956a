use readiness_api::{Detail, ProcessState};
use serde_json::json;

use super::{LOCK, NO_PID, Written, verdict};

fn presence(written: &Written) -> (ProcessState, Option<Detail>) {
    let presence = crate::presence(&written.home);
    (presence.state, presence.detail)
}

#[test]
fn a_lock_with_no_database_beside_it_shows_life_while_it_is_renewed() {
    let written = Written::new();
    written.lock(json!({"processNamespace": {"platform": "linux", "pidNsInode": "1"}}));
    written.age(LOCK, 1);
    assert_eq!(presence(&written), (ProcessState::Alive, None));
    written.age(LOCK, 2);
    assert_eq!(presence(&written), (ProcessState::Dead, Some(Detail::Died)));
}

#[cfg(target_os = "linux")]
#[test]
fn the_death_of_an_owner_in_our_own_namespace_shows_at_once() {
    let written = Written::new();
    let namespace =
        std::os::unix::fs::MetadataExt::ino(&std::fs::metadata("/proc/self/ns/pid").unwrap());
    let own_boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
    for (boot, expected) in
        [(own_boot.trim(), ProcessState::Dead), ("another", ProcessState::Alive)]
    {
        let recorded =
            json!({"platform": "linux", "pidNsInode": namespace.to_string(), "identity": boot});
        written.lock(json!({"processNamespace": recorded}));
        assert_eq!(presence(&written).0, expected);
    }
}

#[test]
fn maintenance_that_calls_itself_an_agent_is_known_by_its_second_lock() {
    let written = Written::new();
    written.write("tmp/agent-cli/openclaw", &json!(0));
    written.lock(json!({"role": "agent-embedded"}));
    assert_eq!(presence(&written).1, Some(Detail::Died));
    written.write(
        "tmp/openclaw-0/state.0a1b.lock",
        &json!({"pid": NO_PID, "role": "sqlite-maintenance"}),
    );
    assert_eq!(presence(&written).1, Some(Detail::UpdateInProgress));
}

#[test]
fn a_lock_that_is_not_understood_is_no_death() {
    for lock in [json!({"owner": NO_PID}), json!({"pid": NO_PID, "role": "server"})] {
        let written = Written::new();
        written.write(LOCK, &lock);
        assert_eq!(presence(&written), (ProcessState::Unknown, Some(Detail::NotUnderstood)));
        assert!(verdict(&written.look(), "process").contains("gateway.state.lock"));
    }
}
