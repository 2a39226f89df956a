//! The prober's own faults: its state, its config, its death, and who runs it.

use readiness_tests::{Fault, Sandbox, binary, wait_for};

use super::{
    Printed, check, configure, edit_state, journal, kill_gateway, run, state_files, status, watched,
};

fn spend_the_budget(sandbox: &Sandbox) {
    for _ in 0..3 {
        kill_gateway(sandbox.home());
        assert!(sandbox.prober(&[]).run().stdout.contains("back online"));
    }
    kill_gateway(sandbox.home());
}

#[test]
fn a_missing_or_damaged_state_file_costs_no_budget_and_silences_nothing() {
    let sandbox = watched("", "");
    spend_the_budget(&sandbox);
    let file = state_files(&sandbox).remove(0);
    std::fs::remove_file(&file).unwrap();
    check(&sandbox, 2).says("crash loop");
    std::fs::write(&file, "{\"version\": 1, \"mem").unwrap();
    check(&sandbox, 2).says("crash loop").says("state file was damaged");
    assert_eq!(sandbox.home().starts(), 4);
    assert!(file.with_extension("damaged").exists());
}

#[test]
fn with_an_unwritable_state_folder_it_pages_once_and_keeps_its_budget() {
    let sandbox = Sandbox::new();
    configure(&sandbox, "", "");
    // Not even root can make a folder below a file.
    let obstacle = sandbox.write(".local/state/readiness", "");
    sandbox.home().start_gateway();
    check(&sandbox, 3).says("cannot write");
    run(&sandbox, &["--quiet"], 3).is_silent();
    run(&sandbox, &["status"], 3).says("cannot write");
    spend_the_budget(&sandbox);
    check(&sandbox, 2).says("crash loop");

    std::fs::remove_file(obstacle).unwrap();
    sandbox.home().start_gateway();
    run(&sandbox, &["reset"], 0);
    check(&sandbox, 0).says("no longer has this trouble: the prober cannot write");
}

#[test]
fn a_state_file_from_a_newer_version_is_refused_and_left_as_it_is() {
    let sandbox = watched("", "");
    edit_state(&sandbox, |state| state["version"] = 99.into());
    let file = state_files(&sandbox).remove(0);
    let before = std::fs::read(&file).unwrap();
    check(&sandbox, 3).says("written by a newer prober");
    kill_gateway(sandbox.home());
    check(&sandbox, 2).says("hermes is dead");
    assert_eq!((std::fs::read(&file).unwrap(), sandbox.home().starts()), (before, 1));
}

#[test]
fn a_run_that_is_killed_mid_climb_loses_no_budget_and_the_next_carries_on() {
    let sandbox = watched("", "");
    let home = sandbox.home();
    kill_gateway(home);
    home.set_faults(&[Fault::HangWhileStarting]);
    let doomed = sandbox.prober(&[]).start();
    let successor = home.wait_for_gateway("starting");
    doomed.kill();

    home.set_faults(&[]);
    check(&sandbox, 0).says("back online");
    assert_eq!((home.gateway(), &status(&sandbox)["restarts"]), (Some(successor), &1.into()));
}

#[test]
fn killed_at_any_line_of_its_log_it_still_makes_one_counted_restart() {
    for lines in 1..=6 {
        let sandbox = watched("stable_after_seconds = 0.5", "");
        let before = journal(&sandbox).lines().count();
        kill_gateway(sandbox.home());
        let doomed = sandbox.prober(&[]).start();
        wait_for("that line", || journal(&sandbox).lines().count() >= before + lines);
        doomed.kill();
        wait_for("the recovery", || sandbox.prober(&[]).run().code == 0);
        assert!(sandbox.home().gateway().is_some());
        assert_eq!(status(&sandbox)["restarts"], 1, "killed after {lines} lines");
    }
}

#[test]
fn a_config_that_stops_parsing_is_paged_once_and_the_last_good_one_stays_in_force() {
    let sandbox = watched("max_restarts_per_hour = 1", "");
    let path = sandbox.write_config("[thresholds]\nmax_restarts_per_huor = 9\n");
    check(&sandbox, 3)
        .says("prober needs attention: its config is broken")
        .says("did you mean `max_restarts_per_hour`?");
    run(&sandbox, &["--quiet"], 3).is_silent();
    kill_gateway(sandbox.home());
    check(&sandbox, 3).says("back online");
    kill_gateway(sandbox.home());
    check(&sandbox, 2).says("crash loop");

    let copy = path.with_added_extension("last-good");
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&copy.metadata().unwrap()) & 0o777, 0o600);
    configure(&sandbox, "", "");
    check(&sandbox, 0).says("prober no longer has this trouble");
}

#[test]
fn run_by_hermess_own_cron_it_says_to_use_the_systems() {
    let sandbox = watched("", "");
    sandbox.prober(&[]).env("_HERMES_GATEWAY", "1").run().expect_code(1).says("system's cron");
    kill_gateway(sandbox.home());
    sandbox.prober(&[]).env("_HERMES_GATEWAY", "1").run().says("back online");
    assert!(!sandbox.home().invocations()[1].env.contains_key("_HERMES_GATEWAY"));
}

#[test]
fn it_never_ends_the_gateway_that_it_descends_from() {
    let sandbox = Sandbox::new();
    configure(&sandbox, "", "");
    // The shell becomes the gateway, and its child runs the prober.
    let prober = binary("prober");
    let child = format!(
        "until [ -e ~/go ]; do sleep 0.05; done; {} restart --force >~/said 2>&1; touch ~/done",
        prober.display()
    );
    let gateway = sandbox
        .command("sh")
        .args(&["-c", &format!("({child}) & exec hermes gateway run")])
        .start();
    sandbox.home().wait_for_gateway("running");
    sandbox.write("go", "");
    wait_for("the prober", || sandbox.path("done").exists());
    assert!(
        std::fs::read_to_string(sandbox.path("said"))
            .unwrap()
            .contains("the prober runs inside this gateway")
    );
    assert!(gateway.is_alive());
}

#[test]
fn its_logs_are_bounded() {
    let sandbox = watched("", "");
    let (log, output) = (
        sandbox.state_dir().join("prober.log"),
        state_files(&sandbox)[0].with_file_name("output.log"),
    );
    for file in [&log, &output] {
        std::fs::write(file, "an old line\n".repeat(100_000)).unwrap();
    }
    kill_gateway(sandbox.home());
    check(&sandbox, 0);
    for file in [log, output] {
        assert!(file.metadata().unwrap().len() < 10_000 && file.with_added_extension("1").exists());
    }
}

#[test]
fn a_config_that_goes_blank_or_missing_is_paged_through_the_last_good_one() {
    let sandbox = watched("max_restarts_per_hour = 7", "");
    let path = sandbox.write_config("\r\n");
    check(&sandbox, 3).says("is empty");
    std::fs::remove_file(&path).unwrap();
    check(&sandbox, 3).says("is missing");
    assert_eq!(status(&sandbox)["restarts_left"], 7);
    std::fs::remove_file(path.with_added_extension("last-good")).unwrap();
    check(&sandbox, 0);
}

#[test]
fn a_run_that_stalls_with_the_lock_is_paged() {
    let sandbox = watched("recheck_interval_seconds = 60", "");
    kill_gateway(sandbox.home());
    let stalled = sandbox.prober(&[]).start();
    wait_for("its first look", || journal(&sandbox).contains("is dead"));
    stalled.process().freeze();
    run(&sandbox, &["--quiet"], 1).is_silent();

    let lock = std::fs::File::open(state_files(&sandbox)[0].with_file_name("lock")).unwrap();
    lock.set_modified(std::time::SystemTime::now() - std::time::Duration::from_hours(1)).unwrap();
    run(&sandbox, &["--quiet"], 3).says("hermes is not being watched");
    stalled.kill();
    configure(&sandbox, "", "");
    check(&sandbox, 0).says("back online").says("no longer");
}
