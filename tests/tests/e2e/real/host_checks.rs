//! Host checks on what Hermes itself has written, and among other users.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, lchown, symlink};

use readiness_tests::real::{isolated, with_hermes};
use readiness_tests::{Cmd, Port, Running, Sandbox, binary, wait_for};
use serde_json::json;

use crate::prober::{Printed, configure, run};

const AGENT: u32 = 54321;

/// Root's, with a folder `agent` that is another user's and a folder `private` that is closed to them.
fn shared_sandbox() -> Sandbox {
    assert!(rustix::process::geteuid().is_root(), "this test needs root");
    let sandbox = Sandbox::new();
    for (folder, mode) in [("..", 0o755), ("", 0o755), ("agent", 0o755), ("private", 0o700)] {
        let folder = if folder == ".." { sandbox.bin().join(folder) } else { sandbox.path(folder) };
        fs::create_dir_all(&folder).unwrap();
        fs::set_permissions(folder, Permissions::from_mode(mode)).unwrap();
    }
    lchown(sandbox.path("agent"), Some(AGENT), Some(AGENT)).unwrap();
    sandbox
}

#[track_caller]
fn ask(sandbox: &Sandbox, settings: &str, code: i32) -> readiness_tests::Output {
    configure(sandbox, "", &format!("[[host_check]]\ninterval = 0\n{settings}"));
    run(sandbox, &["--target", "host"], code)
}

/// A copy of one of our programs, run by the user `AGENT`.
fn as_agent(sandbox: &Sandbox, program: &str, mode: u32) -> Cmd {
    let copy = sandbox.path(&format!("own-{program}"));
    if !copy.exists() {
        fs::copy(binary(program), &copy).unwrap();
        fs::set_permissions(&copy, Permissions::from_mode(mode)).unwrap();
    }
    let id = AGENT.to_string();
    // setpriv keeps root's rights until it has run a program, so that one is `env`.
    let words = ["--reuid", &id, "--regid", &id, "--clear-groups", "env", copy.to_str().unwrap()];
    sandbox.command("setpriv").args(&words).env("HOME", sandbox.path("agent"))
}

/// The host checks of `config`, made by the user `AGENT`.
fn check_as_agent(sandbox: &Sandbox, config: &str) -> readiness_tests::Output {
    let file = sandbox.write("agent/prober.toml", config);
    lchown(&file, Some(AGENT), Some(AGENT)).unwrap();
    as_agent(sandbox, "prober", 0o755).args(&["--target", "host"]).env("PROBER_CONFIG", file).run()
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn a_scheduled_job_that_fails_in_hermes_is_reported() {
    with_hermes(|lab| {
        let home = lab.home();
        configure(lab, "", "[[host_check]]\nkind = 'hermes_cron'\ninterval = 0");
        home.write("scripts/fail.sh", "exit 1\n");
        let job = ["every 1h", "--name", "digest", "--script", "fail.sh", "--no-agent"];
        home.hermes(&["cron", "create"]).args(&job).run().expect_code(0);
        run(lab, &["--target", "host"], 0);

        home.hermes(&["cron", "run", "digest"]).run();
        home.hermes(&["cron", "tick"]).run();
        run(lab, &["--target", "host"], 1).says("jobs of Hermes have failed: digest");
    });
}

#[test]
#[ignore = "needs real root: run by tests/real-world"]
fn as_root_it_reads_and_removes_nothing_of_roots_through_another_users_link() {
    let sandbox = shared_sandbox();
    let job = json!({"name": "S3CRET", "last_status": "error", "last_run_at": jiff::Timestamp::now().to_string()});
    let file = sandbox.write("private/jobs.json", json!([job]).to_string());
    symlink(sandbox.path("private"), sandbox.path("agent/cron")).unwrap();
    // Root's own link may lead through the other user's folder too.
    symlink("agent/cron", sandbox.path("by-root")).unwrap();
    for settings in [
        "kind = 'hermes_cron'\nhome = '~/agent'",
        "kind = 'log'\npath = '~/agent/cron/jobs.json'\npattern = 'S3'",
        "kind = 'yaml'\npath = '~/by-root/jobs.json'",
        "kind = 'env_keys'\npath = '~/agent/cron/jobs.json'\nkeys = 'A'",
        "kind = 'lock_file'\npath = '~/agent/cron/jobs.json'\nolder_than = 0\nrepair = true",
    ] {
        let output = ask(&sandbox, settings, 3);
        assert!(!output.says("Permission denied").stdout.contains("S3CRET"));
    }
    assert!(file.exists());
    ask(&sandbox, "kind = 'yaml'\npath = '~/private/jobs.json'", 0);
}

#[test]
#[ignore = "needs real root: run by tests/real-world"]
fn as_root_it_removes_another_users_lock_once_nobody_has_it_open() {
    for name in ["agent/app.lock", "app.lock"] {
        let sandbox = shared_sandbox();
        let lock = sandbox.write(name, "");
        lchown(&lock, Some(AGENT), Some(AGENT)).unwrap();
        let settings =
            format!("kind = 'lock_file'\npath = '~/{name}'\nolder_than = 0\nrepair = true");
        let open = File::open(&lock).unwrap();
        ask(&sandbox, &settings, 0).is_silent();
        drop(open);
        wait_for("its removal", || {
            sandbox.prober(&["--target", "host"]).run();
            !lock.exists()
        });
    }
}

#[test]
#[ignore = "needs real root: run by tests/real-world"]
fn even_root_ends_no_surplus_process_of_another_user() {
    isolated(|| {
        let sandbox = shared_sandbox();
        let program = sandbox.path("agent/left-over-copy");
        fs::copy("/bin/sleep", &program).unwrap();
        let start = |uid: u32| {
            let words = ["--reuid", &uid.to_string(), program.to_str().unwrap(), "600"];
            sandbox.command("setpriv").args(&words).start()
        };
        let all = [AGENT, AGENT, 0, 0].map(start);
        let settings = "kind = 'processes'\nprogram = 'left-over-copy'\nmax = 1\nrepair = true";
        configure(&sandbox, "", &format!("[[host_check]]\n{settings}"));
        wait_for("all to be counted", || {
            sandbox.prober(&["--dry-run", "--target", "host"]).run().stdout.contains("4 processes")
        });
        ask(&sandbox, settings, 1).says("end 1 of the");
        all[2].expect_gone();
        assert_eq!(all.each_ref().map(Running::is_alive), [true, true, false, true]);
    });
}

#[test]
#[ignore = "needs real root: run by tests/real-world"]
fn an_ordinary_user_removes_a_lock_of_their_own_and_is_told_why_another_is_left() {
    let sandbox = shared_sandbox();
    for (name, owner, advice) in [
        ("agent/own.lock", AGENT, "will try to remove"),
        ("agent/roots.lock", 0, "leaves it: it is another user's"),
        ("outside.lock", AGENT, "leaves it: this user may not write in its folder"),
    ] {
        let lock = sandbox.write(name, "");
        fs::set_permissions(&lock, Permissions::from_mode(0o644)).unwrap();
        lchown(&lock, Some(owner), None).unwrap();
        let settings =
            format!("kind = 'lock_file'\npath = {lock:?}\nolder_than = 0\nrepair = true");
        check_as_agent(&sandbox, &format!("[[host_check]]\n{settings}")).says(advice);
        assert_eq!(lock.exists(), advice.starts_with("leaves"), "{name}");
    }
}

#[test]
#[ignore = "needs real root: run by tests/real-world"]
fn a_watched_listener_is_spared_though_its_user_may_not_see_its_sockets() {
    let (sandbox, port) = (shared_sandbox(), Port::reserve());
    // Linux hides the descriptors of a program that its user may run but not read.
    let server = as_agent(&sandbox, "readiness-server", 0o711);
    let server = server.args(&["--listen", &port.address().to_string()]).start();
    wait_for("it to listen", || std::net::TcpStream::connect(port.address()).is_ok());
    let target = format!("[[target]]\nkind = 'http'\nurl = '{}'", port.url("/livez"));
    let settings = "kind = 'processes'\nprogram = 'own-readiness-server'\nmax = 0\nrepair = true";
    check_as_agent(&sandbox, &format!("{target}\n[[host_check]]\n{settings}"))
        .says("The prober ends none");
    assert!(server.is_alive());
}
