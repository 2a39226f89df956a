//! Running a test again, inside namespaces of its own.

use std::process::{Command, Stdio};
use std::{env, fs, thread};

use crate::binaries::PREBUILT;
use crate::binary;

/// Set only inside: the file that the test makes when its body has passed.
const PASSED: &str = "READINESS_TEST_PASSED";

/// Arguments of `unshare` for a PID namespace that ends with it. A script and its arguments follow.
/// The shell stays as process 1, where it reaps orphans.
pub(super) const PID_NAMESPACE: [&str; 6] =
    ["--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c"];

/// An empty `/run` hides the sockets of the machine's systemd and Docker.
const INIT: &str = r#"PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && mount -t tmpfs tmpfs /run && "$@"; exit $?"#;

/// Runs `body` as root in fresh network, PID and mount namespaces, which end with all that it started.
///
/// The calling test is run again in there, so this call must be all that it does. For an ordinary
/// user, root is that user in a user namespace.
pub fn isolated(body: impl FnOnce()) {
    if let Some(passed) = env::var_os(PASSED) {
        assert_eq!(
            std::os::unix::process::parent_id(),
            1,
            "{PASSED} is set outside the test's namespaces"
        );
        body();
        return fs::write(passed, "").unwrap();
    }
    let test = thread::current().name().expect("a test's thread has its name").to_owned();
    let this_program = env::current_exe().unwrap();
    // Removed from out here, once nothing is left to write to it.
    let scratch = tempfile::Builder::new().prefix("readiness-").tempdir().unwrap();
    let (log, passed) = (scratch.path().join("log"), scratch.path().join("passed"));
    let output = fs::File::create(&log).unwrap();

    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", "KILL", "unshare", "--net"]);
    if !rustix::process::geteuid().is_root() {
        command.arg("--map-root-user");
    }
    command.args(PID_NAMESPACE).args([INIT, "init"]).arg(this_program);
    command.args([&test, "--exact", "--include-ignored", "--nocapture", "--quiet"]);
    command
        .env(PASSED, &passed)
        .env("TMPDIR", scratch.path())
        .env(PREBUILT, binary("stand-in").parent().unwrap());
    let status =
        command.stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(output).status();

    let log = fs::read(log).unwrap();
    let is_harness_chatter = |line: &&str| {
        ["", ".", "running 1 test"].contains(line) || line.starts_with("test result:")
    };
    String::from_utf8_lossy(&log)
        .lines()
        .filter(|line| !is_harness_chatter(line))
        .for_each(|line| println!("{line}"));
    let status = status.expect("run setpriv and unshare, from util-linux");
    assert!(status.success() && passed.exists(), "{test} failed in its namespaces ({status})");
}
