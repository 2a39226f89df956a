//! The Windows programs and Hermes for Windows, under Wine. `tests/wine` runs these.

mod machine;

use readiness_tests::http::{self, Request, Response, Server};
use readiness_tests::wait_for;

use self::machine::{HOME, Machine, PROGRAM_FOLDER, USER, assert_one_separator, with_machine};
use super::wait_for_status;
use crate::prober::Printed;

const HEALTH: &str = "http://127.0.0.1:8641/health";
/// On the Python that Wine can run, Hermes logs errors at each start.
const BRISK: &str = "[thresholds]\nrecheck_interval_seconds = 0.2\nstable_after_seconds = 0\n\
                     restart_cooldown_seconds = 0\nresolve_after_seconds = 0\nerror_burst_threshold = 1000\n";

fn config_path() -> String {
    format!(r"{USER}\.config\readiness\prober.toml")
}

fn journal(machine: &Machine) -> String {
    machine.read(&format!(r"{USER}\.local\state\readiness\prober.log"))
}

#[test]
#[ignore = "needs Wine: run tests/wine"]
fn a_killed_gateway_is_seen_backed_up_recovered_and_paged() {
    with_machine(|machine| {
        let webhook = Server::start(|_| Response::new(200));
        machine.start_gateway();
        machine.run("prober", &["init"], 0).says("schtasks /create").says(HOME);
        let channel = format!("[[channel]]\nkind = 'webhook'\nurl = '{}'\n", webhook.url("/page"));
        machine.write(&config_path(), &(machine.read(&config_path()) + BRISK + &channel));

        // The first run starts the sidecar.
        machine.wine(&format!(r"{PROGRAM_FOLDER}\prober.exe")).run();
        wait_for_status("http://127.0.0.1:8641/readyz", 200);
        machine.run("prober", &[], 0);
        machine.run("prober", &["doctor"], 0).says("it answers, and takes the token");
        let token = machine.run("readiness-server", &["token"], 0).stdout;
        let report = Request::get(&format!("{HEALTH}/detailed")).bearer(token.trim()).send().json();
        assert_eq!(report["readiness"]["checks"]["process"]["state"], "alive", "{report}");
        assert_eq!(report["readiness"]["checks"]["state_db"]["status"], "ok", "{report}");

        let (first, pages) = (machine.gateway(), webhook.requests().len());
        machine.kill_gateway();
        wait_for_status(HEALTH, 503);
        machine.run("readiness-server", &["check"], 2);
        machine.run("prober", &[], 0).says("back online");
        assert!(machine.gateway().is_some() && machine.gateway() != first);
        // The new gateway has outlived the prober that started it.
        wait_for_status(HEALTH, 200);
        assert_eq!(http::get("http://127.0.0.1:8642/health").status, 200);
        let paged: String = webhook.requests()[pages..].iter().map(|it| it.body.as_str()).collect();
        assert!(paged.contains("back online"), "{paged}");

        let log = journal(machine);
        let backup =
            log.lines().find_map(|line| line.split_once("hermes: backup: ")).expect(&log).1;
        for name in ["config.yaml", ".env"] {
            let copy = machine.read(&format!(r"{backup}\{name}"));
            assert_eq!(copy, machine.read(&format!(r"{HOME}\{name}")), "{name}");
        }

        // A live gateway is replaced, too.
        let second = machine.gateway();
        machine.run("prober", &["restart"], 0);
        assert!(machine.gateway().is_some() && machine.gateway() != second);
        assert_one_separator(&journal(machine));
    });
}

#[test]
#[ignore = "needs Wine: run tests/wine"]
fn the_script_for_every_system_passes() {
    with_machine(|machine| {
        machine.main_job().says("The main job has passed.");
    });
}

#[test]
#[ignore = "needs Wine: run tests/wine"]
fn snapshots_of_a_running_gateway_bring_back_its_whole_home() {
    with_machine(|machine| {
        let (memory, skill) =
            (format!(r"{HOME}\memories\MEMORY.md"), format!(r"{HOME}\skills\café\SKILL.md"));
        machine.write(&config_path(), BRISK);
        machine.write(&skill, "Grind the beans.\r\n");
        machine.start_gateway();
        for text in ["The owner takes tea.", "The owner takes coffee now."] {
            machine.write(&memory, text);
            machine.run("prober", &["backup"], 0);
        }
        machine.run("prober", &["backups", "--verify"], 0);

        machine.run("prober", &["stop"], 0);
        let program = machine.file(&format!(r"{HOME}\hermes-agent"));
        for entry in machine.file(HOME).read_dir().unwrap().map(|it| it.unwrap().path()) {
            if entry != program {
                std::fs::remove_file(&entry).or_else(|_| std::fs::remove_dir_all(&entry)).unwrap();
            }
        }
        machine.run("prober", &["restore", "--all"], 0);
        assert_eq!(machine.read(&memory), "The owner takes coffee now.");
        assert_eq!(machine.read(&skill), "Grind the beans.\r\n");
        machine.run("prober", &["start"], 0);
        assert!(machine.gateway().is_some());
        machine.run("prober", &[], 0);
    });
}

#[test]
#[ignore = "needs Wine: run tests/wine"]
fn a_gateway_that_hermes_was_asked_to_stop_is_left_stopped() {
    with_machine(|machine| {
        machine.write(&config_path(), BRISK);
        machine.start_gateway();
        machine.run("prober", &[], 0).is_silent();
        machine.hermes(&["gateway", "stop"]).run();
        machine.run("prober", &[], 0).says("stopped on purpose");
        assert_eq!(machine.gateway(), None);
    });
}

/// Wine stores a task without its trigger and its action. So the test runs the command line that is printed.
#[test]
#[ignore = "needs Wine: run tests/wine"]
fn the_task_that_init_registers_starts_the_sidecar_and_uninstall_removes_both() {
    with_machine(|machine| {
        let tasks = || {
            let entries = machine.file(r"C:\windows\system32\tasks").read_dir().unwrap();
            entries.map(|entry| entry.unwrap().path()).collect::<Vec<_>>()
        };
        machine.start_gateway();
        machine.run("prober", &["init"], 0);
        machine.write(&config_path(), &(machine.read(&config_path()) + BRISK));
        for _ in 0..2 {
            machine.run("prober", &["init", "--install"], 0).says("every minute");
        }
        let [ours] = &tasks()[..] else { panic!("{:?}", tasks()) };
        let printed = machine.run("prober", &["init"], 0).stdout;
        let task = printed.split("\n\n").find(|part| part.starts_with("<Task ")).unwrap();
        let task = roxmltree::Document::parse(task).unwrap();
        let text = |name| task.descendants().find(|it| it.has_tag_name(name)).unwrap().text();
        let line = format!("@{} {}\r\n", text("Command").unwrap(), text("Arguments").unwrap());
        machine.write(r"C:\task.bat", &line);
        machine.wine("cmd").args(&["/c", r"C:\task.bat"]).run().is_silent();
        wait_for_status(HEALTH, 200);

        let other = r"C:\other.toml";
        machine.write(other, "[[target]]\nkind = 'http'\nurl = 'http://127.0.0.1:8642/health'\n");
        machine.run("prober", &["init", "--install", "--config", other], 0);
        assert_eq!(tasks().len(), 2);

        let uninstall = || machine.run("prober", &["init", "--uninstall"], 0);
        uninstall().says("Removed the scheduled task").says("Ended the sidecar");
        assert!(tasks().len() == 1 && !ours.exists(), "{:?}", tasks());
        wait_for("the port to close", || std::net::TcpStream::connect("127.0.0.1:8641").is_err());
        uninstall().says("nothing installed");
        machine.run("readiness-server", &["check"], 0);
    });
}

#[test]
#[ignore = "needs Wine: run tests/wine"]
fn paths_that_are_given_with_slashes_print_with_backslashes() {
    with_machine(|machine| {
        machine.write(
            &format!(r"{USER}\etc\prober.toml"),
            "[[target]]\nhome = '~/AppData/Local/hermes'\nstart_command = ['bin/start']\n\
             artifacts = ['work/notes']\n",
        );
        machine.start_gateway();
        let prober = |command: &[&str], code| {
            let flags = ["--config", "~/etc/prober.toml", "--state-dir", "C:/var/state"];
            machine.run("prober", &[&flags, command].concat(), code)
        };
        prober(&["status"], 0).says(r"C:\var\state\prober.log").says(HOME);
        prober(&["backup"], 0).says(&format!(r"{HOME}\guardian-backups\"));
        prober(&["doctor"], 1).says(r"\etc\prober.toml").says(r"\etc\bin\start");
        prober(&["init"], 0).says(r"--state-dir C:\var\state ");
        let server = ["check", "--home", "C:/users/root/AppData/Local/hermes"];
        machine.run("readiness-server", &server, 0).says(HOME);
    });
}
