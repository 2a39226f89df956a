//! A prober that cron has ceased to run says so.

use readiness_tests::{Cmd, Process, Sandbox, binary, wait_for};
use serde_json::Value;

use super::{Adopted, Printed, configure, kill_gateway, run};
use crate::pages::edit_json;
use crate::pages::services::{Kind, Service};

/// A watched gateway, a program named `cron` that runs its arguments, and minutes that pass quickly.
fn with_cron(hook: &Service) -> Sandbox {
    let sandbox = Sandbox::new();
    configure(&sandbox, "", &hook.table());
    sandbox.home().start_gateway();
    sandbox.install_script("cron", r#"sh -c '"$@"; exit' sh "$@"; exit"#);
    sandbox.install_script("sleep", "echo >>~/minutes; exec /bin/sleep 0.2");
    sandbox.install_script("crontab", "exit 0");
    sandbox
}

fn from_cron(sandbox: &Sandbox) -> Cmd {
    let prober = sandbox.bin().join("prober");
    if !prober.exists() {
        std::os::unix::fs::symlink(binary("prober"), &prober).unwrap();
    }
    sandbox.command(sandbox.bin().join("cron")).arg(prober)
}

fn run_from_cron(sandbox: &Sandbox) -> Option<Process> {
    from_cron(sandbox).run().expect_code(0);
    let schedule = std::fs::read(sandbox.state_dir().join("schedule.json")).unwrap();
    let schedule: Value = serde_json::from_slice(&schedule).unwrap();
    Process::with_pid(schedule["lookout"]["pid"].as_u64()?.try_into().unwrap())
}

fn wait_some_minutes(sandbox: &Sandbox) {
    let minutes = || std::fs::read(sandbox.path("minutes")).unwrap_or_default().len();
    let before = minutes();
    wait_for("three looks", || minutes() >= before + 3);
}

fn miss_five_runs(sandbox: &Sandbox) {
    edit_json(sandbox.state_dir().join("schedule.json"), |it| {
        let last = &mut it["last_run"]["awake_ms"];
        *last = last.as_u64().unwrap().saturating_sub(310_000).into();
    });
}

#[test]
fn a_prober_that_an_upgrade_has_removed_or_broken_is_paged_by_the_old_one() {
    let hook = Service::start(Kind::Webhook);
    let sandbox = with_cron(&hook);
    run_from_cron(&sandbox);
    let lookout = Adopted(run_from_cron(&sandbox).unwrap());
    wait_some_minutes(&sandbox);
    std::fs::remove_file(sandbox.bin().join("prober")).unwrap();
    wait_some_minutes(&sandbox);
    sandbox.install_script("prober", "exit 1");
    wait_some_minutes(&sandbox);
    hook.got(&[]);
    miss_five_runs(&sandbox);
    hook.wait_for("cron has not run the prober");
    assert!(lookout.0.is_alive());
}

#[test]
fn its_silence_is_paged_once_restarts_nothing_and_ends_with_the_next_run() {
    let hook = Service::start(Kind::Webhook);
    let sandbox = with_cron(&hook);
    run(&sandbox, &[], 0);
    assert!(!sandbox.state_dir().join("schedule.json").exists(), "a run by hand is no schedule");
    assert_eq!(run_from_cron(&sandbox), None);
    let lookout = Adopted(run_from_cron(&sandbox).unwrap());
    assert_eq!(run_from_cron(&sandbox), Some(lookout.0));
    wait_some_minutes(&sandbox);
    hook.got(&[]);

    kill_gateway(sandbox.home());
    miss_five_runs(&sandbox);
    hook.wait_for("cron has not run the prober for 5 min");
    wait_some_minutes(&sandbox);
    hook.got(&["prober init --install"]);
    assert_eq!(sandbox.home().starts(), 1);
    for command in ["status", "doctor", "incidents"] {
        sandbox.prober(&[command]).run().says("cron has not run the prober");
    }

    // A run that meets one of the lookout's looks leaves the fault to the next run.
    wait_for("a run to end the fault", || from_cron(&sandbox).run().code == 0);
    assert!(hook.texts().concat().contains("no longer has this trouble: cron has not run"));
}

#[test]
fn an_uninstall_dismisses_the_lookout_and_pages_nobody() {
    let hook = Service::start(Kind::Webhook);
    let sandbox = with_cron(&hook);
    run_from_cron(&sandbox);
    let first = run_from_cron(&sandbox).unwrap();
    first.kill();
    let lookout = Adopted(run_from_cron(&sandbox).unwrap());
    assert_ne!(lookout.0, first);
    run(&sandbox, &["init", "--uninstall"], 0);
    lookout.0.expect_gone();
    assert!(!sandbox.state_dir().join("schedule.json").exists());
    hook.got(&[]);
}

#[test]
fn plain_init_on_a_config_sends_nothing_and_says_that_there_is_no_dead_mans_switch() {
    let hook = Service::start(Kind::Webhook);
    let sandbox = with_cron(&hook);
    run(&sandbox, &["init"], 0).says("nobody is told if this host dies");
    run(&sandbox, &["doctor"], 0).says("dead man's switch: there is none");
    hook.got(&[]);
    assert_eq!(hook.server.requests().len(), 0);
}
