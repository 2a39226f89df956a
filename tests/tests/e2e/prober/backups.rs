//! Backups, the last good config, and what blocks a restart.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use readiness_tests::{Fault, Home};

use super::{Printed, check, kill_gateway, run, watched};

fn backups(home: &Home) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(home.join("guardian-backups"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut dated: Vec<_> = entries.filter(|path| !path.ends_with("last-good")).collect();
    dated.sort();
    dated
}

#[test]
fn a_backup_is_made_before_a_restart_and_on_request_and_is_private() {
    let sandbox = watched("", "");
    let home = sandbox.home();
    check(&sandbox, 0);
    assert!(!home.join("guardian-backups").exists());

    home.write(".env", "KEY=value\n");
    home.write("logs/errors.log", (1..=600).map(|n| format!("line {n}\n")).collect::<String>());
    kill_gateway(home);
    let state_when_dead = home.read("gateway_state.json");
    check(&sandbox, 0);
    let folder = backups(home).remove(0);
    let read = |name: &str| std::fs::read_to_string(folder.join(name)).unwrap();
    assert_eq!(
        [read("config.yaml"), read(".env"), read("gateway_state.json")],
        [home.read("config.yaml"), home.read(".env"), state_when_dead]
    );
    assert!(read("prober-state.json").contains("\"version\": 2"));
    assert_eq!(
        (read("errors-tail.log").lines().count(), read("errors-tail.log").lines().next()),
        (500, Some("line 101"))
    );
    let mode = |path: PathBuf| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(folder.clone()), mode(folder.join(".env"))), (0o700, 0o600));

    run(&sandbox, &["--backup"], 0).says("backed up to");
    assert_eq!(backups(home).len(), 2);
}

#[test]
fn only_dated_backups_older_than_seven_days_are_pruned() {
    let sandbox = watched("", "");
    let home = sandbox.home();
    let days_ago = |days: i64| {
        (jiff::Timestamp::now() - jiff::SignedDuration::from_hours(days * 24))
            .strftime("%Y%m%d_%H%M%S")
            .to_string()
    };
    let names = [days_ago(9), days_ago(5), "my-notes".into(), "last-good".into()]
        .map(|name| format!("guardian-backups/{name}/kept"));
    names.iter().for_each(|name| home.write(name, ""));
    run(&sandbox, &["backup"], 0);
    assert_eq!(names.map(|name| home.join(&name).exists()), [false, true, true, true]);
}

#[test]
fn a_backup_that_cannot_be_made_does_not_keep_the_gateway_down() {
    let sandbox = watched("", "");
    sandbox.home().write("guardian-backups", "a file in the way");
    run(&sandbox, &["backup"], 3).says("cannot write");
    kill_gateway(sandbox.home());
    check(&sandbox, 0).says("back online");
}

#[test]
fn a_broken_config_is_paged_blocks_a_restart_and_is_undone_by_restore() {
    let sandbox = watched("", "");
    let home = sandbox.home();
    let good = home.read("config.yaml");
    home.write("config.yaml", "model: [unclosed");
    check(&sandbox, 1).says("config: invalid config").says("prober restore");
    run(&sandbox, &["restart"], 2).says("invalid config").says("--force");
    kill_gateway(home);
    check(&sandbox, 2).says("a restart would fail (config: invalid config");
    assert_eq!(home.starts(), 1);

    run(&sandbox, &["restore"], 0).says("the last good config is back");
    assert_eq!(home.read("config.yaml"), good);
    assert_eq!(
        std::fs::read_to_string(backups(home).pop().unwrap().join("config.yaml")).unwrap(),
        "model: [unclosed"
    );
    check(&sandbox, 0).says("back online");
}

#[test]
fn force_passes_a_blocker() {
    let sandbox = watched("", "");
    sandbox.home().write("config.yaml", "- a list");
    run(&sandbox, &["restart", "--force"], 1).says("was restarted on request");
    assert_eq!(sandbox.home().starts(), 2);
}

#[test]
fn a_config_becomes_the_last_good_one_only_when_a_gateway_has_come_up_on_it() {
    let sandbox = watched("", "");
    let home = sandbox.home();
    let copy = crate::snapshots::folder(&sandbox).join("last-good/config.yaml");
    let last_good = || std::fs::read_to_string(&copy).unwrap();
    let first = home.read("config.yaml");
    home.write("config.yaml", "model: another\n");
    check(&sandbox, 0);
    assert_eq!(last_good(), first);
    run(&sandbox, &["restart"], 0);
    assert_eq!(last_good(), "model: another\n");
}

#[test]
fn a_fatal_start_is_paged_and_not_tried_again_until_the_settings_change() {
    let sandbox = watched("", "");
    let home = sandbox.home();
    kill_gateway(home);
    home.set_next_faults(&[Fault::FatalStartup]);
    home.hermes(&["gateway", "run"]).run().expect_code(78);
    check(&sandbox, 2).says("start-up failed");
    assert_eq!(home.invocations().len(), 2);
    home.write(".env", "A_MENDED_PORT=1\n");
    check(&sandbox, 0).says("back online");
}

#[test]
fn a_repeated_key_is_invalid_only_to_a_version_that_refuses_it() {
    let sandbox = watched("", "");
    let home = sandbox.home();
    home.append("config.yaml", "a: &a {x: 1}\nb: {<<: *a, x: 2}\n");
    home.write("hermes-agent/hermes_cli/main.py", "");
    home.write("hermes-agent/hermes_yaml.py", "");
    check(&sandbox, 0).is_silent();

    home.append("config.yaml", "a: again\n");
    kill_gateway(home);
    check(&sandbox, 2).says("invalid config");
    std::fs::remove_file(home.join("hermes-agent/hermes_yaml.py")).unwrap();
    check(&sandbox, 0).says("back online");
}
