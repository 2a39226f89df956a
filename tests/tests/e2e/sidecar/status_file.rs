//! A gateway in another language, which writes a status file.

use readiness_tests::{Sandbox, http};
use serde_json::{Value, json};

/// The sample in the manual.
fn sample() -> Value {
    let manual = include_str!("../../../../docs/embedding.md");
    let block = manual.split_once("```json").unwrap().1.split_once("```").unwrap().0;
    serde_json::from_str(block).unwrap()
}

#[test]
fn the_routes_follow_the_documented_file() {
    let sandbox = Sandbox::new();
    let file = sandbox.path("status.json");
    let sidecar = sandbox.home().start_sidecar_with(|serve| serve.arg("--status-file").arg(&file));
    let process = |detail: &str| {
        sidecar
            .wait_for_report(detail, |it| it["readiness"]["checks"]["process"]["detail"] == detail)
    };
    process("no gateway found");

    let mut status = sample();
    status["valid_for_seconds"] = json!(3600);
    sandbox.write("status.json", status.to_string());
    sidecar.wait_for_status("/readyz", 200);
    let report = sidecar.report();
    assert_eq!(report["platform"], "my-gateway");
    assert_eq!(report["readiness"]["checks"]["background_queues"]["active_api_runs"], 3);
    assert!(report["readiness"]["checks"]["disk"]["free_bytes"].is_u64(), "{report}");
    let check = sandbox.server(&["check", "--json", "--status-file"]).arg(&file);
    assert_eq!(check.run().expect_code(1).json()["platforms"]["telegram"]["state"], "retrying");

    status["valid_for_seconds"] = json!(2);
    sandbox.write("status.json", status.to_string());
    process("heartbeat stale");
    assert_eq!(["/health", "/livez"].map(|path| http::get(&sidecar.url(path)).status), [503, 200]);

    status["state"] = json!("stopped");
    sandbox.write("status.json", status.to_string());
    process("stopped on purpose");
}
