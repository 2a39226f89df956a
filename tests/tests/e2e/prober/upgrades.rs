//! `prober maintain` as an upgrade, and upgrades that are made without it.

use std::fs;
use std::time::Duration;

use readiness_tests::{Process, Running, Sandbox, Signal, wait_for};
use serde_json::Value;

use super::{Printed, check, configure, kill_gateway, run, state_files, status, stop_gateway};

const CODE: &str = "hermes-agent/hermes_cli/__init__.py";
const ROLLBACK: &str = "rollback_command = ['install-hermes', '{version}']";
const CONFIG: &str = "model: first\nmcp_servers: {files: {command: serve}}\n";
/// It installs 0.18.1, which loses a server and changes the data.
const BAD_UPGRADE: &str =
    "install-hermes 0.18.1; cd ~/.hermes; echo 'model: first' >config.yaml; echo new >notes";

/// A gateway of version 0.18.0. `install-hermes VERSION` changes that, and a version that is a word does not start.
fn installed(settings: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    configure(&sandbox, "hung_after_seconds = 0", &format!("[[target]]\n{settings}"));
    sandbox.install_script(
        "install-hermes",
        &format!("echo \"__version__ = \\\"$1\\\"\" >~/.hermes/{CODE}; rm -f ~/.hermes/stand-in/faults.json"),
    );
    home.write(CODE, "__version__ = \"0.18.0\"\n");
    home.write("config.yaml", CONFIG);
    home.write("notes", "old\n");
    home.start_gateway();
    check(&sandbox, 0).is_silent();
    sandbox
}

#[track_caller]
fn maintain(sandbox: &Sandbox, script: &str, code: i32) -> readiness_tests::Output {
    run(sandbox, &["maintain", "--", "sh", "-c", script], code)
}

#[track_caller]
pub(crate) fn assert_no_outage_was_counted(sandbox: &Sandbox) {
    assert_eq!(status(sandbox)["restarts"], 0, "{}", super::journal(sandbox));
    let incidents = run(sandbox, &["incidents"], 0).stdout;
    assert!(!incidents.contains("inc-"), "{incidents}{}", super::journal(sandbox));
}

#[track_caller]
fn assert_is_as_before(sandbox: &Sandbox) {
    let home = sandbox.home();
    assert!(home.read(CODE).contains("0.18.0"));
    assert_eq!((home.read("config.yaml"), home.read("notes")), (CONFIG.into(), "old\n".into()));
    check(sandbox, 0).is_silent();
    assert!(home.gateway().is_some());
}

/// The step of the maintenance that is on disk, if there is one.
pub(crate) fn saved_step(sandbox: &Sandbox) -> Option<String> {
    let file = fs::read(state_files(sandbox)[0].with_file_name("upgrade.json")).ok()?;
    Some(serde_json::from_slice::<Value>(&file).ok()?["upgrade"]["step"].as_str()?.into())
}

/// Returns whether it was killed in that step, and did not get past it first.
pub(crate) fn kill_at(sandbox: &Sandbox, prober: &Running, step: &str) -> bool {
    let is_there = || saved_step(sandbox).as_deref() == Some(step);
    while prober.is_alive() && !is_there() {
        std::thread::sleep(Duration::from_millis(1));
    }
    prober.kill();
    is_there()
}

#[test]
fn an_upgrade_ends_on_the_new_code_and_says_what_differs() {
    let sandbox = installed("");
    let old = sandbox.home().gateway();
    let script = "install-hermes 0.18.1; echo NEW_API_KEY=1 >>~/.hermes/.env";
    let said = maintain(&sandbox, script, 0);
    said.says("Version: from 0.18.0 to 0.18.1")
        .says("it has the new secret NEW_API_KEY")
        .says("hermes is up");
    assert!(!said.stdout.contains("now runs") && !said.stdout.contains("back online"), "{said:?}");
    assert_ne!(sandbox.home().gateway(), old);
    check(&sandbox, 0).is_silent();
    assert_no_outage_was_counted(&sandbox);
    let listed = run(&sandbox, &["backups", "--json"], 0).json();
    let newest = &listed["targets"][0]["snapshots"][0];
    assert_eq!([&newest["reason"], &newest["gateway_version"]], ["before maintenance", "0.18.0"]);
}

#[test]
fn a_gateway_that_the_command_stops_or_restarts_gets_one_start_and_no_incident() {
    let sandbox = installed("[target.thresholds]\nrestart_cooldown_seconds = 600");
    let restart = "hermes gateway stop; hermes gateway run >/dev/null 2>&1 &";
    for (before, script) in
        ["hermes gateway stop", "hermes gateway stop", restart].iter().enumerate()
    {
        let said = maintain(&sandbox, script, 0);
        said.says("Nothing differs").says("hermes is up");
        assert!(!said.stdout.contains("back online"), "{said:?}");
        assert_eq!(sandbox.home().starts(), before + 2);
    }
    assert_no_outage_was_counted(&sandbox);
}

#[test]
fn a_broken_install_leaves_the_old_process_running_and_is_paged_with_the_way_back() {
    let sandbox = installed("");
    let old = sandbox.home().gateway();
    maintain(&sandbox, "install-hermes broken", 1)
        .says("failed its maintenance by sh: its installed program does not start: exit 1 (ImportError")
        .says("install version 0.18.0 again, run `prober restore --all --from 20");
    run(&sandbox, &["doctor"], 1).says("FAIL  hermes program");
    run(&sandbox, &["restart"], 2).says("its installed program does not start");
    assert_eq!(sandbox.home().gateway(), old);
    sandbox.command("install-hermes").arg("0.18.0").run().expect_code(0);
    check(&sandbox, 0);

    maintain(&sandbox, "rm \"$(command -v hermes)\"", 1).says("its program is no longer found");
    assert_eq!(sandbox.home().gateway(), old);
}

#[test]
fn each_kind_of_failure_is_rolled_back() {
    let sandbox = installed(ROLLBACK);
    let home = sandbox.home();
    for (script, cause) in [
        (BAD_UPGRADE, "it has lost the MCP server files"),
        ("hermes gateway stop; install-hermes broken", "its installed program does not start"),
        (
            "hermes gateway stop; install-hermes 0.18.1; echo new >~/.hermes/notes; exit 7",
            "sh failed: exit 7",
        ),
        (
            "install-hermes 0.18.1; echo '[' >~/.hermes/config.yaml",
            "it was not restarted (config: invalid",
        ),
    ] {
        maintain(&sandbox, script, 1).says(&format!("and was rolled back: {cause}"));
        assert_is_as_before(&sandbox);
    }
    let fatal = r#"install-hermes 0.18.1; echo '["FatalStartup"]' >~/.hermes/stand-in/faults.json"#;
    maintain(&sandbox, fatal, 1).says("and was rolled back: it did not start");
    assert_is_as_before(&sandbox);
    assert_no_outage_was_counted(&sandbox);

    let old = home.gateway();
    assert!(!maintain(&sandbox, "exit 1", 1).stdout.contains("rolled back"));
    assert_eq!(home.gateway(), old, "a command that changed nothing needs no way back");
    run(&sandbox, &["maintain", "--no-rollback", "--", "sh", "-c", BAD_UPGRADE], 1)
        .says("prober accept");
    assert_eq!(home.read("notes"), "new\n");
}

#[test]
fn what_the_old_process_does_meanwhile_fails_no_upgrade_and_is_not_rewound() {
    let sandbox = installed(ROLLBACK);
    let (home, old) = (sandbox.home(), sandbox.home().gateway());
    maintain(&sandbox, "install-hermes broken; echo live >~/.hermes/notes", 1)
        .says("its data is as it was left");
    assert_eq!((home.gateway(), &*home.read("notes")), (old, "live\n"));
    assert!(home.read(CODE).contains("0.18.0"));

    let job = |id| {
        format!(r#"{{"id": "{id}", "name": "job-{id}", "next_run_at": "2099-01-01T00:00:00Z"}}"#)
    };
    home.write("cron/jobs.json", format!("[{}, {}, {}]", job(1), job(2), job(3)));
    check(&sandbox, 0);
    sandbox.write("fewer", format!("[{}, {}]", job(1), job(2)));
    let said = maintain(&sandbox, "install-hermes 0.18.1; cp ~/fewer ~/.hermes/cron/jobs.json", 1);
    assert!(!said.says("it has lost the job job-3").stdout.contains("failed its"), "{said:?}");
    assert!(home.read(CODE).contains("0.18.1"));
}

#[test]
fn a_command_that_is_interrupted_has_failed() {
    let sandbox = installed("");
    let prober = sandbox
        .prober(&["maintain", "--", "sh", "-c", "echo $$ >~/shell; exec sleep 1000"])
        .start();
    let order = state_files(&sandbox)[0].with_file_name("upgrade.json");
    wait_for("the command", || fs::read_to_string(&order).is_ok_and(|it| it.contains("\"pid\"")));
    let command = readiness_tests::wait_for_some("its pid", || {
        Process::with_pid(fs::read_to_string(sandbox.path("shell")).ok()?.trim().parse().ok()?)
    });
    wait_for("the prober to catch SIGINT", || {
        let status = fs::read_to_string(format!("/proc/{}/status", prober.process().pid)).unwrap();
        let caught = status.lines().find_map(|it| it.strip_prefix("SigCgt:")).unwrap();
        u64::from_str_radix(caught.trim(), 16).unwrap() & 2 != 0
    });
    prober.process().signal(Signal::INT);
    // Where the tests run in the background, the command has inherited that SIGINT is ignored.
    command.signal(Signal::TERM);
    prober.wait().expect_code(1).says("failed its maintenance by sh");
}

#[test]
fn a_rollback_that_leaves_the_new_version_restores_nothing() {
    let sandbox = installed("rollback_command = ['true']");
    maintain(&sandbox, BAD_UPGRADE, 1)
        .says("Going back failed too: the `rollback_command` left version 0.18.1");
    assert_eq!(sandbox.home().read("notes"), "new\n");
}

#[test]
fn a_stopped_gateway_is_rolled_back_and_stays_stopped() {
    let sandbox = installed(ROLLBACK);
    stop_gateway(sandbox.home());
    check(&sandbox, 0);
    let script = "install-hermes broken; echo new >~/.hermes/notes; echo >~/.hermes/state.db";
    maintain(&sandbox, script, 1).says("and was rolled back");
    check(&sandbox, 0).is_silent();
    assert_eq!((sandbox.home().starts(), sandbox.home().read("notes")), (1, "old\n".into()));
}

#[test]
fn without_a_snapshot_the_command_is_run_only_by_force() {
    let sandbox = installed("");
    configure(&sandbox, "", "[[target]]\nbackup_dir = '~/unmounted/snapshots'");
    maintain(&sandbox, "touch ~/ran", 3).says("no snapshot was made").says("--force");
    assert!(!sandbox.path("ran").exists());
    sandbox
        .prober(&["maintain", "--force", "--", "sh", "-c", "touch ~/ran"])
        .run()
        .says("as before");
    assert!(sandbox.path("ran").exists());
}

/// Kills `prober maintain` in a step, and leaves the rest to runs from cron. Returns what those printed.
fn cut_off(step: &str, script: &str) -> (Sandbox, String) {
    // A step can be over before the kill arrives.
    for _ in 0..20 {
        let sandbox = installed(ROLLBACK);
        let script = format!("touch ~/begun; until [ -e ~/go ]; do sleep 0.02; done; {script}");
        let prober = sandbox.prober(&["maintain", "--", "sh", "-c", &script]).start();
        let order = state_files(&sandbox)[0].with_file_name("upgrade.json");
        wait_for("the command", || {
            fs::read_to_string(&order).is_ok_and(|it| it.contains("\"pid\""))
        });
        if step == "command" {
            prober.kill();
            kill_gateway(sandbox.home());
            check(&sandbox, 0).is_silent();
            assert_eq!(sandbox.home().gateway(), None, "the command is still at work");
        }
        sandbox.write("go", "");
        if kill_at(&sandbox, &prober, step) {
            let mut said = prober.stdout();
            wait_for("a run to finish it", || {
                said += &sandbox.prober(&[]).run().stdout;
                saved_step(&sandbox).is_none()
            });
            return (sandbox, said);
        }
    }
    panic!("it was never killed in the step {step}");
}

#[test]
fn the_next_run_finishes_an_upgrade_that_was_killed_at_any_step() {
    for step in ["command", "trial", "start", "compare", "tell"] {
        let (sandbox, said) = cut_off(step, "install-hermes 0.18.1");
        assert!(said.contains("Version: from 0.18.0 to 0.18.1"), "{step}: {said}");
        check(&sandbox, 0).is_silent();
        assert_eq!(sandbox.home().starts(), 2, "{step}");
        assert_no_outage_was_counted(&sandbox);
    }
}

#[test]
fn the_next_run_finishes_a_rollback_that_was_killed_at_any_step() {
    for step in
        ["command", "compare", "roll_back", "trial_of_old", "restore", "start_of_old", "tell"]
    {
        let (sandbox, said) = cut_off(step, BAD_UPGRADE);
        assert!(said.contains("and was rolled back"), "{step}: {said}");
        assert_is_as_before(&sandbox);
        assert_no_outage_was_counted(&sandbox);
    }
}

#[test]
fn an_upgrade_by_someone_else_is_compared_and_the_last_old_snapshot_is_kept() {
    let sandbox = installed("backup_max_size = '1KB'");
    let home = sandbox.home();
    sandbox.command("install-hermes").arg("0.18.1").run().expect_code(0);
    check(&sandbox, 0).is_silent();
    run(&sandbox, &["backup"], 0);
    run(&sandbox, &["backups"], 0).says("0.18.0     on request");
    stop_gateway(home);
    sandbox.command("sh").args(&["-c", BAD_UPGRADE]).run().expect_code(0);
    home.start_gateway();
    check(&sandbox, 1)
        .says("now runs version 0.18.1, in place of 0.18.0")
        .says("needs attention: it has lost the MCP server files");
    (0..2).for_each(|_| drop(run(&sandbox, &["backup"], 0)));
    let listed = run(&sandbox, &["backups", "--json"], 0).json();
    let snapshots = listed["targets"][0]["snapshots"].as_array().unwrap();
    let versions: Vec<_> = snapshots.iter().map(|it| &it["gateway_version"]).collect();
    assert_eq!(versions, ["0.18.1", "0.18.0"]);
}

#[test]
fn a_rollback_ends_well_however_often_it_is_killed_within_its_steps() {
    let sandbox = installed(ROLLBACK);
    let mut prober = sandbox.prober(&["maintain", "--", "sh", "-c", BAD_UPGRADE]).start();
    wait_for("the command", || sandbox.home().read("notes") == "new\n");
    let (mut step, mut life) = (None, Duration::ZERO);
    wait_for("the runs to finish it", || {
        // Each run lives a little longer than the last, until one gets past the step.
        std::thread::sleep(life);
        prober.kill();
        let reached = saved_step(&sandbox);
        life =
            if reached == step { life * 5 / 4 + Duration::from_millis(5) } else { Duration::ZERO };
        step = reached;
        prober = sandbox.prober(&[]).start();
        step.is_none()
    });
    prober.wait();
    assert!(
        super::journal(&sandbox).contains("and was rolled back"),
        "{}",
        super::journal(&sandbox)
    );
    assert_is_as_before(&sandbox);
    assert_no_outage_was_counted(&sandbox);
}
