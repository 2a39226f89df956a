//! With no supervisor, a gateway is started as the last one was.

use std::fs;
use std::path::{Path, PathBuf};

use readiness_tests::{Invocation, Sandbox, binary};

use super::{Printed, check, configure, edit_state, kill_gateway, run};

const KEY: &str = "words-from-the-shell-alone";

/// Removes what the prober keeps in memory-backed storage, when a test ends or asks.
pub(crate) struct Memory(PathBuf);

impl Memory {
    pub(crate) fn of(sandbox: &Sandbox) -> Self {
        Self(readiness_probes::spare::folder_for(&sandbox.state_dir()))
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// A gateway that a person has started from a shell of their own, with a program that is on no PATH of the prober's.
fn started_by_hand() -> (Sandbox, Memory) {
    let sandbox = Sandbox::new();
    configure(&sandbox, "max_restarts_per_hour = 9", "");
    let folder = sandbox.write("project/notes", "").with_file_name("");
    std::os::unix::fs::symlink(sandbox.bin().join("hermes"), folder.join("hermes")).unwrap();
    sandbox.home().append(".env", "IN_THE_FILE_KEY=the-same-in-both\n");
    let script = "cd project && exec ./hermes gateway run --quiet";
    let variables = [
        ("OPENAI_API_KEY", KEY),
        ("UNHEARD_OF", "hunter2-hunter2"),
        ("IN_THE_FILE_KEY", "the-same-in-both"),
        ("VIRTUAL_ENV", "/opt/venv"),
        ("INVOCATION_ID", "of-a-terminal"),
    ];
    let shell = sandbox.command("sh").args(&["-c", script]);
    variables.iter().fold(shell, |it, (name, value)| it.env(name, value)).start();
    sandbox.home().wait_for_gateway("running");
    let memory = Memory::of(&sandbox);
    (sandbox, memory)
}

fn last_start(sandbox: &Sandbox) -> Invocation {
    sandbox.home().invocations().pop().unwrap()
}

fn any_file_has(folder: &Path, text: &str) -> bool {
    let mut paths = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    paths.any(|path| match path.symlink_metadata().unwrap() {
        // The stand-in records its own environment.
        it if it.is_dir() => !path.ends_with("stand-in") && any_file_has(&path, text),
        it => it.is_file() && String::from_utf8_lossy(&fs::read(path).unwrap()).contains(text),
    })
}

#[test]
fn it_gets_its_program_arguments_folder_and_variables_and_no_secret_reaches_the_disk() {
    let (sandbox, memory) = started_by_hand();
    run(&sandbox, &["--dry-run"], 0);
    assert!(!memory.0.exists());
    check(&sandbox, 0).is_silent();
    for _ in 0..2 {
        kill_gateway(sandbox.home());
        check(&sandbox, 0).says("back online");
        let Invocation { args, env, cwd, .. } = last_start(&sandbox);
        assert_eq!(
            (args.join(" "), cwd),
            ("-p default gateway run --quiet".into(), sandbox.path("project"))
        );
        let values = ["OPENAI_API_KEY", "UNHEARD_OF", "VIRTUAL_ENV"].map(|name| &*env[name]);
        assert_eq!(values, [KEY, "hunter2-hunter2", "/opt/venv"]);
        assert!(!env.contains_key("IN_THE_FILE_KEY") && !env.contains_key("INVOCATION_ID"));
    }
    run(&sandbox, &["status"], 0).says("project/./hermes -p default gateway run --replace --quiet");
    assert!(!any_file_has(&sandbox.path(""), KEY) && !any_file_has(&sandbox.path(""), "hunter2"));

    sandbox.home().log(&format!("ERROR gateway.run: {KEY} was refused"));
    run(&sandbox, &["logs"], 0).says("[redacted] was refused");
}

#[test]
fn it_keeps_a_higher_limit_on_open_files_as_far_as_the_prober_can_give_that() {
    for (probers, expected) in [("200:900", "700"), ("200:500", "500"), ("800:900", "800")] {
        let sandbox = Sandbox::new();
        configure(&sandbox, "", "");
        let limited = |limits| sandbox.command("prlimit").arg(format!("--nofile={limits}"));
        limited("700:900").args(&["hermes", "gateway", "run"]).start();
        sandbox.home().wait_for_gateway("running");
        let _memory = Memory::of(&sandbox);
        check(&sandbox, 0);
        kill_gateway(sandbox.home());
        limited(probers).arg(binary("prober")).run().expect_code(0).says("back online");
        let pid = format!("--pid={}", sandbox.home().gateway().unwrap().pid);
        let shown = sandbox.command("prlimit").args(&[&pid, "-n", "-oSOFT", "--noheadings"]).run();
        assert_eq!(shown.stdout.trim(), expected);
    }
}

#[test]
fn a_variable_that_cannot_be_had_is_warned_of_and_then_paged_until_it_is_in_the_file() {
    let (sandbox, memory) = started_by_hand();
    sandbox.prober(&["doctor"]).run().says("only its environment has OPENAI_API_KEY,");
    run(&sandbox, &["init"], 0).says("only its environment has OPENAI_API_KEY,");
    check(&sandbox, 0).is_silent();

    kill_gateway(sandbox.home());
    drop(memory);
    edit_state(&sandbox, |state| state["state"]["last_step"]["boot"] = "an earlier one".into());
    check(&sandbox, 1).says("needs attention: it was started without OPENAI_API_KEY\n");
    assert_eq!(last_start(&sandbox).env["VIRTUAL_ENV"], "/opt/venv");
    kill_gateway(sandbox.home());
    check(&sandbox, 1);
    run(&sandbox, &["status"], 1).says("it was started without OPENAI_API_KEY");

    sandbox.home().append(".env", &format!("OPENAI_API_KEY={KEY}\n"));
    run(&sandbox, &["restart"], 0).says("no longer has this trouble");
    check(&sandbox, 0).is_silent();
}

#[test]
fn a_start_by_hand_replaces_what_was_known_and_the_targets_settings_go_first() {
    let (sandbox, memory) = started_by_hand();
    configure(&sandbox, "", "[[target]]\ncwd = '/'\nenv = { UNHEARD_OF = 'set' }");
    run(&sandbox, &["restart"], 0);
    let Invocation { env, cwd, .. } = last_start(&sandbox);
    assert_eq!((&*env["UNHEARD_OF"], &*env["OPENAI_API_KEY"], &*cwd), ("set", KEY, Path::new("/")));

    super::stop_gateway(sandbox.home());
    sandbox.home().start_gateway();
    check(&sandbox, 0);
    assert!(!any_file_has(&memory.0, KEY));
    kill_gateway(sandbox.home());
    check(&sandbox, 0);
    assert!(!last_start(&sandbox).env.contains_key("OPENAI_API_KEY"));
}
