//! The daemon and the sidecar move to the program that an upgrade has put in their place.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use readiness_tests::{Running, Sandbox, binary, http, wait_for};
use serde_json::json;

use super::{configure, journal, kill_gateway};
use crate::pages::services::{Kind, Service};

/// Puts a new copy behind the link on `PATH`, and takes the old one away, as a tool's installer does.
fn install(sandbox: &Sandbox, program: &str) -> PathBuf {
    let link = sandbox.bin().join(program);
    let script = r#"old=$(readlink "$1"); new=$(mktemp -dp .)/program
        cp "$0" "$new" && rm -f "$old" "$1" && ln -s "$PWD/$new" "$1""#;
    let shell = sandbox.command("sh").args(&["-c", script]).arg(binary(program));
    shell.arg(&link).run().expect_code(0);
    link
}

fn wait_until_it_runs(running: &Running, program: &Path) {
    wait_for("the move to the new program", || {
        assert!(running.is_alive(), "{running}");
        running.process().runs(program)
    });
}

#[test]
fn the_sidecar_moves_and_refuses_nobody_but_stays_if_the_new_program_is_broken() {
    let sandbox = Sandbox::new();
    sandbox.home().start_gateway();
    install(&sandbox, "readiness-server");
    let sidecar = sandbox.command("readiness-server").start();
    let starts = || sidecar.stderr().matches("listening on").count();
    wait_for("the sidecar", || starts() == 1);
    let url = |route: &str| format!("{}{route}", sandbox.home().sidecar_url());
    wait_for("its first report", || http::get(&url("/readyz")).status == 200);

    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            wait_for("the upgrades", || {
                assert_eq!(http::get(&url("/readyz")).status, 200);
                is_done.load(Ordering::Relaxed)
            })
        });
        for (script, cause) in
            [("echo 'no library' >&2; exit 1", "no library"), ("", "does nothing")]
        {
            sandbox.install_script("readiness-server", script);
            wait_for(cause, || sidecar.stderr().contains(cause));
        }
        for count in [2, 3] {
            wait_until_it_runs(&sidecar, &install(&sandbox, "readiness-server"));
            wait_for("its start", || starts() == count);
        }
        is_done.store(true, Ordering::Relaxed);
    });
    let token = sandbox.server(&["token"]).run().stdout;
    let history = http::Request::get(&url("/health/history")).bearer(token.trim()).send().json();
    assert_eq!(history["unknown"], json!([]), "{history}");
}

#[test]
fn the_daemon_pages_a_broken_new_program_and_moves_to_a_sound_one_with_its_gateway() {
    let (sandbox, hook) = (Sandbox::new(), Service::start(Kind::Webhook));
    configure(&sandbox, "check_interval_seconds = 1\nhung_after_seconds = 3", &hook.table());
    sandbox.home().start_gateway();
    install(&sandbox, "prober");
    let daemon = sandbox.command("prober").args(&["daemon", "--unless-running"]).start();
    wait_for("its first run", || journal(&sandbox).contains("as the last good config"));
    let recover = |count| {
        kill_gateway(sandbox.home());
        wait_for("the recovery", || hook.texts().concat().matches("back online").count() == count);
    };

    sandbox.install_script("prober", "kill -SEGV $$");
    hook.wait_for("prober cannot take over: signal: 11");
    recover(1);

    wait_until_it_runs(&daemon, &install(&sandbox, "prober"));
    hook.wait_for("no longer");
    // The old program started this gateway, and the new one must hear of its end.
    let child = sandbox.home().gateway().unwrap();
    recover(2);
    wait_for("the zombie to go", || !Path::new(&format!("/proc/{}", child.pid)).exists());
    let told = hook.got(&["cannot take over", "back online", "no longer", "back online"]);
    assert!(told[3].contains("SIGKILL"), "{told:?}");
}
