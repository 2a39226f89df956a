//! `prober handoff validate`.

use super::*;

const FILE: &str = "project/thoughts/shared/handoffs/web/handoff.md";
const VALID: &str = "\
# Handoff

**From:** ecos-chief-of-staff
- **To**: `Web`
| type | emergency-handoff |
Handoff UUID: EH-20260131-api-001
task: Compute bounding boxes
Failed agent: api
failure_reason: Disk corruption

## Acceptance Criteria
- [ ] All tests pass

## Key files
1. `src/box.rs:12` has the start of it
2. See the [notes](notes.txt#top) and <https://example.invalid/a>
";

#[test]
fn each_item_of_the_checklist_can_fail_a_handoff() {
    let rig = Rig::new("", "");
    rig.sandbox.write("project/src/box.rs", "");
    rig.sandbox.write("project/thoughts/shared/handoffs/web/notes.txt", "");
    rig.sandbox
        .write("project/thoughts/shared/handoffs/emergency/old.md", "uuid: EH-20260131-api-002");
    rig.maestro.set("api", |agent| agent.online = false);
    let faults = |text: &str, code| {
        rig.sandbox.write(FILE, text);
        rig.run(&["handoff", "validate", FILE, "--json"], code).json()["faults"].take()
    };
    assert_eq!(faults(VALID, 0), json!([]));
    assert_eq!(faults(&format!("\u{feff}{}", VALID.replace('\n', "\r\n")), 0), json!([]));
    for (old, new, fault) in [
        ("Failed agent: api", "Failed agent:", "the field `failed_agent` is missing"),
        ("api-001", "API-002", "its UUID is also that of"),
        ("`Web`", "api", "its recipient api is offline"),
        ("`Web`", "orchestrator", "its recipient orchestrator is not an agent"),
        ("box.rs", "gone.rs", "line 15 names src/gone.rs:12, which does not exist"),
        ("notes.txt", "lost.txt", "line 16 names lost.txt"),
        ("Disk corruption", "[tbd]", "line 9 still has a [TBD]"),
        ("- [ ] All tests pass", "", "it has no acceptance criteria"),
        ("/a>", "/a>\n```", "a code block is never closed"),
    ] {
        let found = faults(&VALID.replace(old, new), 1);
        assert!(found[1].is_null() && found[0].as_str().unwrap().starts_with(fault), "{found}");
    }
    rig.maestro.state().down = true;
    assert!(faults(VALID, 1)[0].as_str().unwrap().contains("cannot be looked for"));
    rig.run(&["handoff", "validate", "absent.md"], 3).says("absent.md");
}
