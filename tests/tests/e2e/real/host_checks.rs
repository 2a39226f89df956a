//! Host checks on what Hermes itself has written, and among other users.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, lchown, symlink};

use readiness_tests::real::{isolated, with_hermes};
use readiness_tests::{Running, Sandbox, wait_for};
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
        assert_eq!(all.each_ref().map(Running::is_alive), [true, true, false, true]);
    });
}
