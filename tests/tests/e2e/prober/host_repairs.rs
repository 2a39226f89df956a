//! The three repairs of host checks, and what each must leave alone.

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use readiness_tests::http::{Response, Server};
use readiness_tests::{Port, Process, Running, Sandbox, wait_for};
use rustix::fs::{FlockOperation, fcntl_lock};

use super::host::{backdate, checking, host};
use super::{Printed, check, configure, journal, pass_time, run, watched};

const LOCK_CHECK: &str = "kind = 'lock_file'\npath = '~/app.lock'";

fn old_lock(sandbox: &Sandbox, contents: &str) -> PathBuf {
    let lock = sandbox.write("app.lock", contents);
    backdate(&lock, Duration::from_mins(61));
    lock
}

#[test]
fn a_repair_is_off_at_first_then_foreseen_pausable_logged_and_limited_in_rate() {
    let sandbox = checking(LOCK_CHECK);
    let (lock, other) = (old_lock(&sandbox, "pid=4194305"), sandbox.write("other.lock", ""));
    host(&sandbox, 1).says("app.lock is over 1 h old, and no process holds it");
    configure(&sandbox, "", &format!("[[host_check]]\n{LOCK_CHECK}\nrepair = true"));
    run(&sandbox, &["--dry-run", "--target", "host"], 1).says("would remove /");
    run(&sandbox, &["pause", "1h"], 0);
    host(&sandbox, 0);
    assert!(lock.exists());

    run(&sandbox, &["resume"], 0);
    host(&sandbox, 1);
    assert!(!lock.exists() && other.exists());
    assert!(journal(&sandbox).contains(&format!("repair: remove {}", lock.display())));

    configure(
        &sandbox,
        "restart_cooldown_seconds = 600",
        &format!("[[host_check]]\n{LOCK_CHECK}\nrepair = true"),
    );
    old_lock(&sandbox, "");
    host(&sandbox, 1);
    assert!(lock.exists());
    pass_time(&sandbox, 600);
    host(&sandbox, 1);
    assert!(!lock.exists());
}

#[test]
fn a_lock_that_is_young_or_has_any_sign_of_a_holder_is_left() {
    let sandbox = checking(&format!("{LOCK_CHECK}\nrepair = true"));
    let pid = std::process::id();
    sandbox.write("app.lock", "");
    host(&sandbox, 0).is_silent();
    for text in
        [format!("\u{feff}{pid}\r\n"), format!("at=1 PID={pid}"), format!("{{\"pid\": {pid}}}")]
    {
        old_lock(&sandbox, &text);
        host(&sandbox, 0).is_silent();
    }
    let holds: [fn(&File); 3] = [
        |_| {},
        |file| file.lock().unwrap(),
        |file| fcntl_lock(file, FlockOperation::LockExclusive).unwrap(),
    ];
    for hold in holds {
        let file = File::options().write(true).open(old_lock(&sandbox, "")).unwrap();
        hold(&file);
        host(&sandbox, 0).is_silent();
    }
}

#[test]
fn a_browsers_link_is_removed_only_once_its_process_has_gone() {
    let sandbox = checking(&format!("{LOCK_CHECK}\nrepair = true\nolder_than = 0"));
    let (browser, link) = (sandbox.command("sleep").arg("600").start(), sandbox.path("app.lock"));
    std::os::unix::fs::symlink(format!("127.0.1.1:+{}", browser.process().pid), &link).unwrap();
    host(&sandbox, 0).is_silent();
    browser.kill();
    host(&sandbox, 1);
    assert!(!link.is_symlink());
}

/// A name that no other process has, and that is longer than the kernel keeps.
fn unique_program(sandbox: &Sandbox, real: PathBuf, tag: &str) -> String {
    let name = format!("{tag}{}-left-over-program", std::process::id());
    std::os::unix::fs::symlink(real, sandbox.bin().join(&name)).unwrap();
    name
}

#[test]
fn the_oldest_surplus_processes_of_the_exact_name_are_ended() {
    let sandbox = Sandbox::new();
    let program = unique_program(&sandbox, "/bin/sleep".into(), "a");
    let longer = format!("{program}-two");
    std::os::unix::fs::symlink("/bin/sleep", sandbox.bin().join(&longer)).unwrap();
    let start = |name: &str| sandbox.command(sandbox.bin().join(name)).arg("600").start();
    let namesake = start(&longer);
    let mut all: Vec<_> = (0..5).map(|_| start(&program)).collect();
    let settings =
        format!("[[host_check]]\nkind = 'processes'\nprogram = '{program}'\ninterval = 0");
    configure(&sandbox, "", &settings);
    host(&sandbox, 0).is_silent();

    all.extend([start(&program), start(&program)]);
    host(&sandbox, 1).says("7 processes of").says("over 5");
    configure(&sandbox, "", &format!("{settings}\nrepair = true"));
    run(&sandbox, &["--dry-run", "--target", "host"], 1).says("would end 2 of the");
    assert!(all.iter().all(Running::is_alive));
    host(&sandbox, 1);
    let alive: Vec<_> = all.iter().map(Running::is_alive).collect();
    assert_eq!(alive, [false, false, true, true, true, true, true]);
    assert!(namesake.is_alive());
    host(&sandbox, 0).says("no longer");
}

#[test]
fn the_process_tree_of_a_watched_target_is_never_surplus() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    let program = unique_program(&sandbox, "/bin/sleep".into(), "b");
    let script = format!("{program} 600 & echo $! >child; exec hermes gateway run");
    sandbox.command("sh").args(&["-c", &script]).start();
    home.wait_for_gateway("running");
    let child = std::fs::read_to_string(sandbox.path("child")).unwrap();
    let child = Process::with_pid(child.trim().parse().unwrap()).unwrap();
    let stray = sandbox.command(sandbox.bin().join(&program)).arg("600").start();
    let settings = format!("kind = 'processes'\nprogram = '{program}'\nmax = 0\nrepair = true");
    configure(&sandbox, "", &format!("[[host_check]]\n{settings}"));
    check(&sandbox, 1);
    let (foreseen, spared) = (sandbox.prober(&["doctor"]).run(), child.is_alive());
    child.kill();
    assert!(spared);
    stray.expect_gone();
    foreseen.says("The prober ends none");
}

#[test]
fn what_descends_from_the_listener_of_an_http_target_is_never_surplus() {
    let sandbox = Sandbox::new();
    // This process is the listener.
    let server = Server::start(|_| Response::new(200));
    let program = unique_program(&sandbox, "/bin/sleep".into(), "c");
    let worker = sandbox.command(sandbox.bin().join(&program)).arg("600").start();
    let target = format!("[[target]]\nkind = 'http'\nurl = '{}'", server.url("/"));
    let settings = format!("kind = 'processes'\nprogram = '{program}'\nmax = 0\nrepair = true");
    configure(&sandbox, "", &format!("{target}\n[[host_check]]\n{settings}"));
    check(&sandbox, 1).says("The prober ends none");
    assert!(worker.is_alive());
}

#[test]
fn nothing_is_surplus_beside_an_agent_on_maestro_since_it_could_be_that_agent() {
    let (sandbox, port) = (Sandbox::new(), Port::reserve());
    let program = unique_program(&sandbox, "/bin/sleep".into(), "d");
    let agent = sandbox.command(sandbox.bin().join(&program)).arg("600").start();
    let team =
        format!("[team]\nurl = '{}'\n[[target]]\nkind = 'maestro'\nagent = 'api'", port.url(""));
    let settings = format!("kind = 'processes'\nprogram = '{program}'\nmax = 0\nrepair = true");
    configure(&sandbox, "", &format!("{team}\n[[host_check]]\n{settings}"));
    host(&sandbox, 1).says("The prober ends none: it cannot tell which are api's");
    assert!(agent.is_alive());
}

#[test]
fn a_closed_port_restarts_its_target_within_budget_and_never_one_that_was_stopped() {
    let port = Port::reserve();
    let listen = || Server::start_on(port.address(), |_| Response::new(200)).unwrap();
    let settings = format!(
        "[[host_check]]\nkind = 'port'\nport = {}\nrestart = 'hermes'\ninterval = 0",
        port.address().port()
    );
    let server = listen();
    let sandbox = watched("max_restarts_per_hour = 1", &settings);
    let home = sandbox.home();
    let ask = || {
        pass_time(&sandbox, 60);
        host(&sandbox, 1)
    };
    let gateway = || sandbox.prober(&["--target", "hermes"]).run();

    drop(server);
    ask().says("nothing listens on port").says("have hermes restarted");
    let server = listen();
    gateway().expect_code(0).is_silent();
    assert_eq!(home.starts(), 1, "the port came back by itself");

    drop(server);
    ask();
    run(&sandbox, &["pause", "1h", "--target", "hermes"], 0);
    gateway();
    assert_eq!(home.starts(), 1, "it is paused");

    run(&sandbox, &["resume"], 0);
    ask();
    gateway()
        .says("(nothing listens on port")
        .says("was restarted, and is back online")
        .says("Not mended so far: nothing listens");
    assert_eq!(home.starts(), 2);
    let server = listen();
    for _ in 0..2 {
        gateway();
        pass_time(&sandbox, 360);
    }
    drop(server);
    ask();
    gateway();
    assert_eq!(home.starts(), 2, "the budget is spent");

    for _ in 0..2 {
        run(&sandbox, &["reset"], 0);
        ask();
        gateway();
        assert_eq!(home.starts(), 3, "one fault gets one restart");
    }
    pass_time(&sandbox, 1800);
    assert!(!gateway().stdout.contains("needs attention"), "the host has paged it");
    home.hermes(&["gateway", "stop"]).run().expect_code(0);
    wait_for("the gateway to stop", || home.gateway().is_none());
    ask();
    gateway().says("stopped on purpose");
    assert_eq!(home.starts(), 3);
}

#[test]
fn a_closed_port_restarts_an_http_target_only_if_that_has_a_command() {
    let (sandbox, port) = (Sandbox::new(), Port::reserve());
    let server = Server::start(|_| Response::new(200));
    let with = |command: &str| {
        let target = format!("[[target]]\nkind = 'http'\nurl = '{}'\n{command}", server.url("/"));
        let settings = format!("kind = 'port'\nport = {}\nrestart = 'http'", port.address().port());
        configure(&sandbox, "", &format!("{target}\n[[host_check]]\n{settings}"));
    };
    with("");
    assert!(host(&sandbox, 3).stderr.contains("names http, which has no `restart_command`"));
    with("restart_command = ['touch', 'restarted']");
    host(&sandbox, 1).says("have http restarted");
    sandbox.prober(&["--target", "http"]).run().says("was restarted");
    wait_for("the command", || sandbox.path("restarted").exists());
}
