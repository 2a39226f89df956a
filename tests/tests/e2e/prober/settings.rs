//! Settings that the prober shares with the sidecar, and with Guardian Angel.

use readiness_tests::{API_KEY, Cmd, Fault, Sandbox, wait_for};
use serde_json::Value;

use super::{Printed, configure, run, state_files};

const VARIABLE: &str = "READINESS_DISK_PERCENT";

/// Whether the first target's disk is degraded, in the report that `prober status` goes by.
fn is_disk_degraded(prober: Cmd) -> bool {
    let status = prober.args(&["status", "--json"]).run().json();
    let target = &status["targets"][0];
    let is_degraded = target["report"]["readiness"]["checks"]["disk"]["status"] == "degraded";
    assert_eq!(
        target["findings"].to_string().contains("disk: almost full"),
        is_degraded,
        "{target}"
    );
    is_degraded
}

/// Any disk that can hold the tests is between 1% and 100% full.
#[test]
fn the_disk_threshold_means_the_same_with_no_sidecar() {
    let sandbox = Sandbox::new();
    sandbox.home().start_gateway();
    for (percent, is_degraded) in [("1", true), ("100%", false)] {
        let check = sandbox.server(&["check", "--json"]).env(VARIABLE, percent).run().json();
        assert_eq!(check["readiness"]["checks"]["disk"]["status"] == "degraded", is_degraded);
        let other = if is_degraded { "100" } else { "1" };
        for (table, variable) in [
            (String::new(), percent),
            (format!("env = {{ {VARIABLE} = '{percent}' }}"), other),
            (format!("disk_percent = '{percent}'\nenv = {{ {VARIABLE} = '{other}' }}"), other),
        ] {
            configure(&sandbox, "", &format!("[[target]]\n{table}"));
            assert_eq!(
                is_disk_degraded(sandbox.prober(&[]).env(VARIABLE, variable)),
                is_degraded,
                "{table}"
            );
        }
    }
}

#[test]
fn a_targets_own_disk_threshold_overrides_its_sidecars() {
    for (of_sidecar, of_target, is_degraded) in [("100", "1.5", true), ("1", "100", false)] {
        let sandbox = Sandbox::new();
        let home = sandbox.home().enable_api();
        home.start_gateway();
        let sidecar = home.start_sidecar_with(|command| command.env(VARIABLE, of_sidecar));
        sidecar.wait_for_status("/readyz", 200);
        let remote = format!("url = '{}'\ntoken = '{API_KEY}'", home.sidecar_url());
        for table in ["", &remote] {
            configure(&sandbox, "", &format!("[[target]]\n{table}"));
            assert_eq!(is_disk_degraded(sandbox.prober(&[])), !is_degraded, "{table}");
            configure(&sandbox, "", &format!("[[target]]\n{table}\ndisk_percent = {of_target}"));
            assert_eq!(is_disk_degraded(sandbox.prober(&[])), is_degraded, "{table}");
        }
    }
}

#[test]
fn a_wrong_disk_threshold_is_named_and_a_wrong_variable_leaves_the_gateway_watched() {
    let sandbox = Sandbox::new();
    sandbox.home().start_gateway();
    configure(&sandbox, "", "[[target]]\ndisk_percent = 0.9");
    run(&sandbox, &[], 3).says("`disk_percent` is wrong: write a percentage from 1 to 100");
    configure(&sandbox, "", "");
    let output = sandbox.prober(&[]).env(VARIABLE, "lots").run().expect_code(1);
    output.says("READINESS_DISK_PERCENT is ignored: write a percentage from 1 to 100");
}

#[test]
fn init_keeps_the_shells_disk_threshold_for_cron() {
    let sandbox = Sandbox::new();
    sandbox.home().start_gateway();
    sandbox.prober(&["init"]).env(VARIABLE, "1").run().expect_code(0);
    assert!(is_disk_degraded(sandbox.prober(&[])));
}

#[test]
fn signal_restart_goes_by_the_grace_that_is_inherited_from_guardian_angel() {
    let sandbox = Sandbox::new();
    sandbox.home().start_gateway();
    let inherited = r#"{"config": {"restart_grace_period_seconds": 1234}}"#;
    sandbox.home().write("guardian-angel-state.json", inherited);
    run(&sandbox, &[], 0);
    run(&sandbox, &["signal-restart"], 0);
    let windows = std::fs::read(state_files(&sandbox)[0].with_file_name("excuses.json")).unwrap();
    let windows: Value = serde_json::from_slice(&windows).unwrap();
    let [from, to] = [0, 1]
        .map(|end| windows["spans"][0][end].as_str().unwrap().parse::<jiff::Timestamp>().unwrap());
    assert_eq!(to.duration_since(from).as_secs(), 1234);
}

#[test]
fn a_targets_own_limit_for_a_turn_holds_with_a_sidecar_and_without() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.set_faults(&[Fault::Busy(1)]);
    home.start_gateway();
    let turns = |table: &str| {
        configure(&sandbox, "", &format!("[[target]]\n{table}"));
        let status = sandbox.prober(&["status", "--json"]).run().json();
        status["targets"][0]["report"]["readiness"]["checks"]["turns"].clone()
    };
    super::begin_turn(home);
    wait_for("the turn to stick", || turns("unanswered_after = '1s'")["detail"] == "turn stuck");
    assert_eq!(turns("")["status"], "ok");

    for (of_sidecar, of_target, status) in [("1s", "1h", "ok"), ("1h", "1s", "degraded")] {
        let sidecar =
            home.start_sidecar_with(|it| it.env("READINESS_UNANSWERED_AFTER", of_sidecar));
        sidecar.wait_for_status("/readyz", 200);
        assert_ne!(turns("")["status"], status);
        assert_eq!(turns(&format!("unanswered_after = '{of_target}'"))["status"], status);
        sidecar.kill();
    }
}
