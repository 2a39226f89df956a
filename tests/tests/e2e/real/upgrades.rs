//! Upgrades of Hermes itself, and changes to its settings.

use std::path::PathBuf;
use std::{env, fs};

use readiness_tests::real::{Lab, Telegram, with_hermes};
use readiness_tests::{Output, wait_for};

use crate::prober::upgrades::{assert_no_outage_was_counted, kill_at, saved_step};
use crate::prober::{Printed, check, configure, run};

const OLD: &str = "READINESS_OLD_HERMES_VENV";
const NEW: &str = "READINESS_HERMES_VENV";
const PERSON: i64 = 9;
const BRISK: &str = "recheck_interval_seconds = 1\nhung_after_seconds = 20";
const ROLLBACK: &str = "[[target]]\nrollback_command = ['use-hermes', '{version}']";
/// As a bad migration would.
const DROP_TELEGRAM: &str =
    "sed -i '/^platforms:/,$d' ~/.hermes/config.yaml; sed -i /TELEGRAM/d ~/.hermes/.env";

fn venv(variable: &str) -> PathBuf {
    env::var_os(variable)
        .unwrap_or_else(|| panic!("{variable} is not set: run tests/real-world"))
        .into()
}

/// Starts Hermes 0.21.5 with a conversation. `use-hermes VERSION` installs that one, or else the usual one.
fn begin(lab: &Lab) -> Telegram {
    let [old, new] = [OLD, NEW].map(venv);
    let link = lab.bin().join("hermes");
    let script = format!(
        "venv={new:?}; [ $1 != 0.21.5 ] || venv={old:?}; ln -sfn $venv/bin/hermes {link:?}"
    );
    lab.install_script("use-hermes", &script);
    lab.command("use-hermes").arg("0.21.5").run().expect_code(0);
    configure(lab, BRISK, ROLLBACK);
    let telegram = Telegram::start(lab.home());
    let env =
        lab.home().read(".env").replace("ALLOW_ALL_USERS=true", &format!("ALLOWED_USERS={PERSON}"));
    lab.home().write(".env", env);
    lab.home().start_gateway();
    telegram.ask(PERSON, "The word is heron.", "Done");
    wait_for("a run that finds it well", || lab.prober(&[]).run().code == 0);
    telegram
}

#[track_caller]
fn assert_it_remembers(lab: &Lab, telegram: &Telegram, installation: &str, question: &str) {
    let running =
        fs::read_to_string(format!("/proc/{}/cmdline", lab.home().gateway().unwrap().pid));
    assert!(PathBuf::from(running.unwrap()).starts_with(venv(installation)));
    telegram.ask(PERSON, question, "Done");
    assert!(lab.model.question_with(question).contains("The word is heron."));
}

#[track_caller]
fn maintain(lab: &Lab, script: &str, code: i32) -> Output {
    let prober = lab.prober(&["maintain", "--", "sh", "-c", script]).start();
    // Each start takes a while, so each step gets a wait of its own.
    while prober.is_alive() {
        let step = saved_step(lab);
        wait_for("the next step", || !prober.is_alive() || saved_step(lab) != step);
    }
    let said = prober.wait();
    println!("{}", said.stdout);
    said.expect_code(code)
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn a_conversation_goes_on_through_a_rollback_and_an_upgrade() {
    with_hermes(|lab| {
        let (home, telegram) = (lab.home(), begin(lab));
        maintain(lab, &format!("use-hermes new; hermes gateway stop; {DROP_TELEGRAM}"), 1)
            .says("and was rolled back: it has lost the platform telegram");
        assert_it_remembers(lab, &telegram, OLD, "What was it, after the rollback?");

        maintain(lab, "use-hermes new", 0).says("Version: from 0.21.5 to 0.2");
        assert_it_remembers(lab, &telegram, NEW, "What was it, after the upgrade?");
        check(lab, 0).is_silent();
        assert_no_outage_was_counted(lab);

        home.write(".env", home.read(".env").replace("ALLOWED_USERS=9", "ALLOW_ALL_USERS=true"));
        check(lab, 1).says("anyone may now talk to it on telegram");
        run(lab, &["restart"], 1);
        telegram.ask(7, "I am a stranger.", "Done");
    });
}

mod trials {
    use super::*;

    #[test]
    #[ignore = "needs Hermes: run tests/versions"]
    fn an_upgrade_and_its_rollback_survive_a_kill_at_each_step() {
        with_hermes(|lab| {
            let telegram = begin(lab);
            let script = format!("use-hermes new; {DROP_TELEGRAM}");
            let mut prober = lab.prober(&["maintain", "--", "sh", "-c", &script]).start();
            for step in [
                "trial",
                "start",
                "compare",
                "roll_back",
                "trial_of_old",
                "restore",
                "start_of_old",
            ] {
                assert!(kill_at(lab, &prober, step), "{step}: {prober}");
                prober = lab.prober(&[]).start();
            }
            prober.wait().says("and was rolled back: it has lost the platform telegram");
            assert_it_remembers(lab, &telegram, OLD, "What was it?");
            check(lab, 0).is_silent();
            assert_no_outage_was_counted(lab);
        });
    }

    /// Lays a layer over the installed packages, so that this test alone sees its changes. Returns their folder.
    fn own_packages(lab: &Lab) -> PathBuf {
        let python = fs::read_dir(venv(NEW).join("lib")).unwrap().next();
        let packages = python.unwrap().unwrap().path().join("site-packages");
        let script = r#"mkdir ~/layer && mount -t tmpfs none ~/layer && cd ~/layer && mkdir upper work &&
            mount -t overlay none -o "lowerdir=$1,upperdir=$PWD/upper,workdir=$PWD/work" "$1""#;
        lab.command("sh").args(&["-c", script, "sh"]).arg(&packages).run().expect_code(0);
        packages
    }

    #[test]
    #[ignore = "needs Hermes: run tests/versions"]
    fn replaced_code_gets_one_restart_and_broken_code_gets_none() {
        with_hermes(|lab| {
            let (home, packages) = (lab.home(), own_packages(lab));
            configure(lab, "recheck_interval_seconds = 1\nhung_after_seconds = 0", "");
            let telegram = Telegram::start(home);
            let [late, part] =
                ["agent/conversation_loop.py", "old_part.py"].map(|it| packages.join(it));
            let new_code = fs::read_to_string(&late).unwrap();
            let old_turn = "def run_conversation(*_, **__):\n    import old_part";
            fs::write(&late, format!("{new_code}\n{old_turn}\n")).unwrap();
            fs::write(&part, "").unwrap();
            let old = home.start_gateway().process();
            wait_for("a run that finds it well", || lab.prober(&[]).run().code == 0);

            let run_py = packages.join("gateway/run.py");
            let whole = fs::read(&run_py).unwrap();
            maintain(lab, &format!("echo 'import not_installed' >>{run_py:?}"), 1)
                .says("its installed program does not start")
                .says("No module named 'not_installed'");
            run(lab, &["doctor"], 1).says("FAIL  hermes program");
            assert_eq!(home.gateway(), Some(old));
            fs::write(&run_py, whole).unwrap();

            // The upgrade takes away a module that the old code loads with its first turn.
            fs::write(&late, new_code).unwrap();
            fs::remove_file(part).unwrap();
            let mut said = String::new();
            telegram.ask(PERSON, "One.", "");
            telegram.ask(PERSON + 1, "Two.", "");
            wait_for("the restart", || {
                said += &lab.prober(&[]).run().stdout;
                said.contains("back online")
            });
            println!("{said}");
            assert!(said.contains("its code was replaced while it ran"), "{said}");
            assert!(!said.contains("will not help"), "{said}");
            old.expect_gone();
            check(lab, 0);
            telegram.ask(PERSON, "Three.", "Done");
        });
    }
}
