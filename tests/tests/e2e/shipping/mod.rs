//! What users install and deploy. Each test is `#[ignore]`d, and run by `tests/shipping` or `tests/wine`.

mod archive;
mod cargo;
mod cluster;
mod compose;
mod container;
mod image;
mod kubernetes;
mod packages;
mod wine;

use std::path::{Path, PathBuf};
use std::process::Command;

use readiness_tests::http::Request;
use readiness_tests::{Sandbox, wait_for};

use crate::prober::{Printed, configure, kill_gateway};

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const PROGRAMS: [&str; 2] = ["readiness-server", "prober"];
const TOKEN: &str = "a-static-token-for-these-tests";

fn in_repository(path: &str) -> PathBuf {
    Path::new(REPOSITORY).join(path).canonicalize().unwrap()
}

/// A path that the test's script has prepared.
fn prepared(variable: &str) -> PathBuf {
    std::env::var_os(variable).expect("run this test with its script").into()
}

/// Runs a command that must succeed, in the test's own environment and for as long as it takes.
#[track_caller]
fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Unpacks the release archive into `~/release`, as the manual does into `/usr/local`.
fn unpack_release(sandbox: &Sandbox) -> PathBuf {
    let prefix = sandbox.path("release");
    std::fs::create_dir_all(&prefix).unwrap();
    let tar = sandbox.command("tar").args(&["--strip-components=1", "-C", "release", "-xzf"]);
    tar.arg(prepared("SHIPPING_ARCHIVE")).run().expect_code(0);
    prefix
}

/// Waits for a server that may not be listening yet.
#[track_caller]
fn wait_for_status(url: &str, status: u16) {
    wait_for(&format!("{url} to answer {status}"), || {
        let answer = Request::get(url).try_send(std::time::Duration::from_secs(30));
        answer.is_ok_and(|answer| answer.status == status)
    });
}

/// The programs in `bin` notice a killed gateway and bring it back.
fn does_the_main_job(sandbox: &Sandbox, bin: &Path) {
    for program in PROGRAMS {
        let ask = |flag| sandbox.command(bin.join(program)).arg(flag).run().expect_code(0).stdout;
        assert_eq!(ask("--version"), format!("{program} {}\n", env!("CARGO_PKG_VERSION")));
        assert!(ask("--help").contains("Examples:"));
    }
    let home = sandbox.home().enable_api();
    let health = format!("{}/health", home.sidecar_url());
    configure(sandbox, "", &format!("[[target]]\nhome = '~/.hermes'\nurl = '{health}'"));
    home.start_gateway();
    sandbox.command(bin.join("readiness-server")).start();
    wait_for_status(&health, 200);
    wait_for_status(&format!("{}/status", home.sidecar_url()), 200);
    let check = || sandbox.command(bin.join("prober")).run().expect_code(0);
    check().is_silent();

    kill_gateway(home);
    wait_for_status(&health, 503);
    check().says("back online");
    wait_for_status(&health, 200);
}
