//! A page quotes the cause that the gateway's home has, and the sidecar does not.

use readiness_tests::Fault;
use serde_json::json;

use super::{Printed, check, kill_gateway, stop_itself, watched};
use crate::probes::edit;

#[test]
fn a_configs_line_and_a_platforms_refusal_are_on_the_page_alone() {
    let sandbox = watched("hung_after_seconds = 0", "");
    let home = sandbox.home();
    let sidecar = home.start_sidecar();
    edit(home, "gateway_state.json", |state| {
        state["gateway_state"] = "degraded".into();
        state["platforms"]["telegram"] =
            json!({"state": "fatal", "error_message": "Bot was\nbanned"});
    });
    home.write("config.yaml", "model: m\n\tpassword: swordfish\n");
    let report = sidecar.wait_for_report("both faults", |it| {
        ["config", "platforms"].iter().all(|name| it["readiness"]["checks"][name]["status"] != "ok")
    });
    let page = check(&sandbox, 1);
    page.says("line 2 reads `\\tpassword: …`").says("telegram: Bot was banned");
    assert!(!page.stdout.contains("swordfish") && !page.stdout.contains("reports a fault"));
    let told = format!("{report}{}", sidecar.stderr());
    assert!(!told.contains("banned") && !told.contains("password"), "{told}");
}

#[test]
fn a_gateway_that_gave_up_has_its_reason_on_the_page() {
    let sandbox = watched("", "");
    let home = sandbox.home();
    stop_itself(home);
    check(&sandbox, 0).says("was down (stopped itself: All messaging adapters disconnected)");

    home.set_faults(&[Fault::FatalStartup]);
    kill_gateway(home);
    check(&sandbox, 2).says("start-up failed: api_server: Port already in use.");
}

#[test]
fn a_command_that_prints_only_a_banner_has_the_logs_reason_or_none() {
    let line = "2026-01-01 00:00:00,000 ERROR gateway.run: It is not ours.";
    let logs = format!("echo '{line}' >>$HERMES_HOME/logs/errors.log");
    for (more, expected) in
        [("", "restart: exit 1\n"), (&logs, "restart: exit 1 (It is not ours.)\n")]
    {
        let sandbox = watched("", "[[target]]\nrestart_command = ['refuse']");
        sandbox
            .install_script("refuse", &format!("printf '│ Starting │\\n└──┘\\n'\n{more}\nexit 1"));
        sandbox.home().log("ERROR gateway.run: This is older.");
        kill_gateway(sandbox.home());
        check(&sandbox, 0).says(expected);
    }
}
