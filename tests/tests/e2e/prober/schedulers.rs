//! `prober init --install` and `--uninstall`, against stand-ins that refuse what the real programs would.

use std::fs;

use readiness_tests::{Sandbox, binary, wait_for};

use super::{Adopted, Printed, check, journal, kill_gateway, run};

const CRONTAB: &str = r#"case "$*" in
-l) cat ~/crontab 2>/dev/null || { echo 'no crontab for you' >&2; exit 1; } ;;
-) cat >~/crontab ;;
*) exit 64 ;;
esac"#;

/// A job is a file in `~/loaded`. One that is booted out stays there for one more `print`.
const LAUNCHCTL: &str = r#"mkdir -p ~/loaded; domain=gui/$(id -u); job=~/loaded/${2##*/}
case $#:$1:$2 in 2:print:$domain/* | 2:bootout:$domain/* | 2:enable:$domain/* | 3:bootstrap:$domain) ;;
*) echo "Unrecognized subcommand: $*" >&2; exit 64 ;;
esac
[ ! -e ~/logged-out ] || { echo 'Domain does not support specified action' >&2; exit 125; }
case $1 in
print) [ -e "$job" ] || exit 113; if [ ! -s "$job" ]; then rm "$job"; fi ;;
bootout) [ -s "$job" ] || exit 3; : >"$job"; exit 36 ;;
enable) rm -f ~/disabled ;;
bootstrap) job=~/loaded/$(basename "$3" .plist)
  if [ -e "$job" ] || [ -e ~/disabled ]; then echo 'Bootstrap failed: 5' >&2; exit 5; fi
  cp "$3" "$job" ;;
esac"#;

/// A task is a file in `~/tasks`. Only an administrator may add or delete one that runs in the background.
const SCHTASKS: &str = r#"mkdir -p ~/tasks
may() { [ -e ~/administrator ] || ! tr -d '\0' <"$1" | grep -qa S4U || { echo 'ERROR: Zugriff verweigert' >&2; exit 1; }; }
case "$*" in
"/create /tn $3 /xml $5 /f") may "$5"; cp "$5" ~/tasks/"$3" ;;
"/delete /tn $3 /f") [ -e ~/tasks/"$3" ] || exit 1; may ~/tasks/"$3"; rm ~/tasks/"$3" ;;
'/query /fo csv /nh') ls ~/tasks | sed 's/.*/"\\&","N\/A","Ready"/' ;;
*) echo 'ERROR: Invalid syntax.' >&2; exit 64 ;;
esac"#;

/// The name has what a shell, cron and XML each read as their own.
const OTHER_CONFIG: &str = "R&D's <other> prober.toml";

/// A sandbox with a gateway, a stand-in for `program`, and a second config.
fn with(program: &str, script: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.home().start_gateway();
    sandbox.install_script(program, script);
    sandbox.write(OTHER_CONFIG, "[[target]]\nhome = '~/.hermes'\n");
    sandbox
}

fn read(sandbox: &Sandbox, path: &str) -> String {
    fs::read_to_string(sandbox.path(path)).unwrap()
}

fn names_in(sandbox: &Sandbox, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(sandbox.path(folder)).into_iter().flatten();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

/// The text of each element called `name`.
fn elements(xml: &str, name: &str) -> Vec<String> {
    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    let document = roxmltree::Document::parse_with_options(xml, options).unwrap();
    let named = document.descendants().filter(|node| node.has_tag_name(name));
    named.map(|node| node.text().unwrap().to_owned()).collect()
}

#[test]
fn uninstall_removes_this_configs_crontab_lines_and_its_sidecar_and_nothing_else() {
    let sandbox = with("crontab", CRONTAB);
    let config = sandbox.path(".config/readiness/prober.toml");
    let line = format!("0 3 * * * prober --config {} backup", config.display());
    sandbox.write("crontab", format!("MAILTO=me\n\n{line}\n#{line} # prober init\n"));
    run(&sandbox, &["init", "--install", "--config", OTHER_CONFIG], 0);
    let before = read(&sandbox, "crontab");
    run(&sandbox, &["init", "--install"], 0);
    sandbox.prober(&[]).run();
    let (sidecar, gateway) = (Adopted::sidecar(&sandbox), sandbox.home().gateway());
    wait_for("the sidecar", || sandbox.server(&["healthcheck"]).run().code == 0);

    run(
        &sandbox,
        &["init", "--uninstall", "--cron", "--config", "./.config//readiness/prober.toml"],
        0,
    )
    .says("Removed the crontab line @reboot")
    .says("Ended the sidecar")
    .says("The config, the state and the backups are kept");
    assert_eq!(read(&sandbox, "crontab"), before);
    sidecar.0.expect_gone();
    assert!(gateway.is_some_and(|it| it.is_alive()));
    assert!(config.exists() && !super::state_files(&sandbox).is_empty());
    let status = sandbox.prober(&["status"]).run().stdout;
    assert!(status.contains("not running") && !status.contains("keeps watching"), "{status}");

    let by_hand = sandbox.home().start_sidecar();
    check(&sandbox, 0);
    run(&sandbox, &["init", "--uninstall"], 0).says("nothing installed");
    assert_eq!(read(&sandbox, "crontab"), before);
    assert_eq!(by_hand.get("/livez").status, 200);
}

#[test]
fn an_install_after_an_uninstall_starts_the_sidecar_again_and_pages_nobody() {
    let sandbox = with("crontab", CRONTAB);
    for _ in 0..2 {
        run(&sandbox, &["init", "--cron", "--install"], 0);
        let sidecar = Adopted::sidecar(&sandbox);
        wait_for("the sidecar", || sandbox.server(&["healthcheck"]).run().code == 0);
        check(&sandbox, 0).is_silent();
        run(&sandbox, &["init", "--cron", "--uninstall"], 0).says("Ended the sidecar");
        sidecar.0.expect_gone();
    }
    let log = journal(&sandbox);
    assert!(!log.contains("needs attention"), "{log}");
}

#[test]
fn doctor_fails_while_the_schedule_or_the_config_names_another_release() {
    let sandbox = with("crontab", CRONTAB);
    run(&sandbox, &["init", "--cron", "--install"], 0);
    let _sidecar = Adopted::sidecar(&sandbox);
    let doctor = |code| run(&sandbox, &["doctor", "--here"], code);
    for (name, file) in
        [("prober", "crontab"), ("readiness-server", ".config/readiness/prober.toml")]
    {
        let (old, good) =
            (sandbox.install_script(name, &format!("echo {name} 0.1.0")), read(&sandbox, file));
        let paths = [binary(name), old.clone()].map(|it| it.display().to_string());
        sandbox.write(file, good.replace(&paths[0], &paths[1]));
        doctor(1).says(&format!("it runs {}, which is version 0.1.0", paths[1]));
        fs::remove_file(old).unwrap();
        doctor(1).says(&paths[1]);
        sandbox.write(file, good);
        doctor(0);
    }
}

#[test]
fn a_sidecar_in_a_container_gets_no_unit() {
    let sandbox = Sandbox::new();
    let url = sandbox.home().sidecar_url();
    let target =
        format!("[[target]]\nhome = '~/.hermes'\nurl = '{url}'\ntoken = '0123456789abcdef'\n");
    for (more, has_unit) in [("", true), ("container = 'hermes'", false)] {
        sandbox.write_config(&format!("{target}{more}"));
        let printed = run(&sandbox, &["init", "--systemd"], 0).stdout;
        assert_eq!(printed.contains("readiness-server-hermes.service"), has_unit, "{printed}");
    }
}

#[test]
fn uninstall_needs_no_config_and_writes_none() {
    let sandbox = with("crontab", CRONTAB);
    run(&sandbox, &["init", "--uninstall"], 0).says("nothing installed");
    assert!(!sandbox.path("crontab").exists() && !sandbox.path(".config").exists());

    run(&sandbox, &["init", "--install", "--config", OTHER_CONFIG], 0);
    fs::remove_file(sandbox.path(OTHER_CONFIG)).unwrap();
    run(&sandbox, &["init", "--uninstall", "--config", OTHER_CONFIG], 0).says("Removed");
    assert_eq!(read(&sandbox, "crontab"), "");
    run(&sandbox, &["init", "--uninstall", "--install"], 3).says("cannot be used with");
}

#[test]
fn a_crontab_that_cannot_be_changed_safely_is_kept_and_so_is_the_sidecar() {
    let sandbox = with("crontab", CRONTAB);
    run(&sandbox, &["init", "--install"], 0);
    sandbox.prober(&[]).run();
    let sidecar = Adopted::sidecar(&sandbox);
    let in_latin_1 = [read(&sandbox, "crontab").as_bytes(), b"@daily backup caf\xe9\n"].concat();
    sandbox.write("crontab", &in_latin_1);
    run(&sandbox, &["init", "--uninstall"], 3).says("not UTF-8").says("may still be scheduled");
    assert_eq!(fs::read(sandbox.path("crontab")).unwrap(), in_latin_1);
    assert!(sidecar.0.is_alive());
}

#[test]
fn the_launchd_agent_is_printed_loaded_replaced_and_removed() {
    let sandbox = with("launchctl", LAUNCHCTL);
    let agents = || names_in(&sandbox, "Library/LaunchAgents");
    let init = |flag, code| run(&sandbox, &["init", "--launchd", flag], code);
    run(&sandbox, &["init", "--launchd"], 0).says("<key>AbandonProcessGroup</key>");
    sandbox.write("logged-out", "");
    init("--install", 3).says("logged in at the screen");
    assert_eq!(agents(), [""; 0]);
    fs::remove_file(sandbox.path("logged-out")).unwrap();

    run(&sandbox, &["init", "--launchd", "--install", "--config", OTHER_CONFIG], 0);
    let (others, other_label) = (agents(), names_in(&sandbox, "loaded").remove(0));
    let words = elements(&read(&sandbox, &format!("loaded/{other_label}")), "string");
    assert_eq!(
        [&words[0], &words[3]],
        [&other_label, sandbox.path(OTHER_CONFIG).to_str().unwrap()]
    );

    for _ in 0..2 {
        sandbox.write("disabled", "");
        init("--install", 0).says("now runs the prober");
    }
    let label = names_in(&sandbox, "loaded").into_iter().find(|it| *it != other_label).unwrap();
    let words = elements(&read(&sandbox, &format!("loaded/{label}")), "string");
    let arguments: Vec<_> = words[2..].iter().map(String::as_str).collect();
    let daemon = sandbox.command(&words[1]).args(&arguments).under_cron().start();
    wait_for("the sidecar", || super::journal(&sandbox).contains(" as process "));
    let sidecar = Adopted::sidecar(&sandbox);
    wait_for("its answer", || sandbox.server(&["healthcheck"]).run().code == 0);
    daemon.kill();

    init("--uninstall", 0).says("Removed the launchd agent");
    assert_eq!((agents(), names_in(&sandbox, "loaded")), (others, vec![other_label]));
    sidecar.0.expect_gone();
    init("--uninstall", 0).says("nothing installed");

    let own = format!("Library/LaunchAgents/{label}.plist");
    sandbox.write(&own, "mine");
    init("--install", 3).says("was not written by `prober init`");
    init("--uninstall", 0).says("nothing installed");
    assert_eq!(read(&sandbox, &own), "mine");
}

#[test]
fn the_scheduled_task_runs_in_the_background_where_windows_allows_it() {
    let sandbox = with("schtasks", SCHTASKS);
    let init = |flags: &[&str], code| {
        let prober = sandbox.prober(&["init", "--task-scheduler"]).args(flags);
        prober.env("USERNAME", "ann").run().expect_code(code)
    };
    let task = |element| {
        let [name] = &names_in(&sandbox, "tasks")[..] else { panic!("not one task") };
        let bytes = fs::read(sandbox.path("tasks").join(name)).unwrap();
        let units: Vec<_> = bytes.chunks(2).map(|it| u16::from_le_bytes([it[0], it[1]])).collect();
        elements(&String::from_utf16(&units).unwrap(), element).remove(0)
    };
    let (install, uninstall) =
        (["--config", OTHER_CONFIG, "--install"], ["--config", OTHER_CONFIG, "--uninstall"]);
    init(&install, 0).says("only while you are logged on").says("Zugriff verweigert");
    assert_eq!([task("LogonType"), task("UserId")], ["InteractiveToken", "ann"]);
    assert!(task("Arguments").contains(&format!("\"{}\"", sandbox.path(OTHER_CONFIG).display())));

    sandbox.write("administrator", "");
    init(&install, 0).says("whether or not you are logged on");
    assert_eq!([task("LogonType"), task("Interval")], ["S4U", "PT1M"]);
    init(&["--uninstall"], 0).says("nothing installed");
    fs::remove_file(sandbox.path("administrator")).unwrap();
    init(&uninstall, 3).says("try as an administrator");
    sandbox.write("administrator", "");
    init(&uninstall, 0).says("Removed the scheduled task");
    init(&["--install", "--state-dir", "%TEMP%"], 3).says("for a variable");
    assert_eq!(names_in(&sandbox, "tasks"), [""; 0]);
}

#[test]
fn init_gives_the_worst_case_of_each_mode_and_offers_the_daemon() {
    let sandbox = with("crontab", CRONTAB);
    run(&sandbox, &["init"], 0)
        .says("with a run a minute  61 s after a crash, 4 min after a hang shows (this setup)")
        .says("with the daemon      1 s after a crash, 4 min after a hang shows\n")
        .says("A crash soon after a restart waits up to 60 s more.\nA supervisor gets 30 s")
        .says("--cron-daemon");
    sandbox.write_config("[thresholds]\nrestart_cooldown_seconds = 600");
    run(&sandbox, &["init"], 0).says("waits up to 10 min more");
    sandbox.write_config("[thresholds]\nmax_restarts_per_hour = 0");
    run(&sandbox, &["init"], 0).says("never restarts hermes");
    sandbox.write_config("[thresholds]\nrecheck_interval_seconds = 5\ncheck_interval_seconds = 10");
    run(&sandbox, &["init", "--systemd"], 0)
        .says("with the daemon      10 s after a crash, 3 min after a hang shows (this setup)");
}

#[test]
fn cron_keeps_one_daemon_running_and_replaces_one_that_is_dead_or_stuck() {
    let sandbox = with("crontab", CRONTAB);
    sandbox.write_config("[[target]]\nhome = '~/.hermes'\n");
    run(&sandbox, &["init", "--cron-daemon", "--install"], 0);
    let crontab = read(&sandbox, "crontab");
    let line = crontab.lines().find_map(|line| line.strip_prefix("* * * * * ")).unwrap();
    let as_cron = || sandbox.command("/bin/sh").args(&["-c", &format!("exec {line}")]).under_cron();
    let starts = || journal(&sandbox).matches("the daemon is watching").count();
    let start_daemon = || {
        let (before, daemon) = (starts(), as_cron().start());
        wait_for("a daemon", || starts() > before);
        as_cron().run().expect_code(0).is_silent();
        assert!(daemon.is_alive() && starts() == before + 1);
        daemon
    };
    start_daemon().kill();

    let stuck = start_daemon();
    stuck.process().freeze();
    let mut files = fs::read_dir(sandbox.state_dir()).unwrap().map(|it| it.unwrap().path());
    let post = files.find(|it| it.to_string_lossy().contains("/daemon-")).unwrap();
    let mut record: serde_json::Value = serde_json::from_slice(&fs::read(&post).unwrap()).unwrap();
    let renewed = record["renewed"]["awake_ms"].as_u64().unwrap();
    record["renewed"]["awake_ms"] = renewed.saturating_sub(3_600_000).into();
    fs::write(post, record.to_string()).unwrap();
    let daemon = start_daemon();
    stuck.expect_gone();

    kill_gateway(sandbox.home());
    wait_for("the recovery", || journal(&sandbox).contains("back online"));
    run(&sandbox, &["init", "--uninstall", "--cron"], 0)
        .says("Removed the daemon that cron started");
    daemon.expect_gone();
    assert!(sandbox.home().gateway().is_some());
    assert_eq!(read(&sandbox, "crontab"), "");
}
