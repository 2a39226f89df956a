//! How the sidecar and the prober choose the kind of gateway.

use std::fs;

use readiness_tests::{Cmd, Sandbox};

use crate::prober::Printed;

fn platform(check: Cmd) -> String {
    check.run().json()["platform"].as_str().unwrap().to_owned()
}

#[test]
fn the_flag_outranks_the_files_and_hermes_stays_the_default() {
    let sandbox = Sandbox::new();
    let home = sandbox.write(".openclaw/openclaw.json", "{/* JSON5 */}").with_file_name("");
    let check = || sandbox.server(&["check", "--json"]);
    assert_eq!(platform(check()), "hermes-agent");
    assert_eq!(platform(check().arg("--home").arg(&home)), "openclaw");
    assert_eq!(
        platform(check().args(&["--gateway", "hermes", "--home"]).arg(&home)),
        "hermes-agent"
    );
    let named =
        check().env("READINESS_GATEWAY", "OpenClaw").env("HERMES_HOME", sandbox.home().path());
    let report = named.run().json();
    assert_eq!(report["readiness"]["checks"]["config"]["status"], "ok");
    assert_eq!(report["home_id"], check().arg("--home").arg(&home).run().json()["home_id"]);
    sandbox.server(&["--gateway", "other"]).run().expect_code(3).says("hermes, openclaw");

    sandbox.write_config("[[target]]\nhome = '~/.openclaw'");
    sandbox.prober(&["doctor"]).run().expect_code(1).says("kind = \"openclaw\"");
}

#[test]
fn with_no_config_the_only_home_is_watched() {
    let sandbox = Sandbox::new();
    sandbox.write(".openclaw/openclaw.json", "{}");
    fs::remove_dir_all(sandbox.home().path()).unwrap();
    assert_eq!(platform(sandbox.server(&["check", "--json"])), "openclaw");
    assert_eq!(sandbox.prober(&["--json"]).run().json()["targets"][0]["name"], "openclaw");
}

#[test]
fn a_home_that_was_empty_at_the_start_is_recognised_later() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    fs::remove_dir_all(home.path()).unwrap();
    let sidecar = home.start_sidecar();
    assert_eq!(sidecar.report()["platform"], "hermes-agent");
    home.write("openclaw.json", "{");
    sidecar.wait_for_report("OpenClaw's config to be read", |report| {
        report["platform"] == "openclaw"
            && report["readiness"]["checks"]["config"]["detail"] == "invalid config"
    });
}

/// SQLite takes such a lock whenever the last connection closes, as it does at every stop.
#[test]
fn an_openclaw_that_was_stopped_is_not_called_dead_while_its_record_is_locked() {
    let sandbox = Sandbox::new();
    sandbox.write(".openclaw/tmp/agent-cli/openclaw", "");
    let path = sandbox.write(".openclaw/state/openclaw.sqlite", "");
    let database = rusqlite::Connection::open(&path).unwrap();
    let record = "CREATE TABLE gateway_boot_lifecycle
        (boot_id, pid, started_at_ms, completed_at_ms, outcome, reason);
        INSERT INTO gateway_boot_lifecycle VALUES ('a', 1, 1000, 2000, 'clean_stop', 'SIGINT')";
    database.execute_batch(record).unwrap();
    let detail = || {
        let report = sandbox.server(&["check", "--json", "--gateway", "openclaw"]).run().json();
        report["readiness"]["checks"]["process"]["detail"].clone()
    };
    assert_eq!(detail(), "stopped on purpose");
    database.execute_batch("BEGIN EXCLUSIVE").unwrap();
    assert_eq!(detail(), "cannot tell");
}
