//! Builds the workspace's binaries: Cargo offers a test only those of its own crate.

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

/// Names a folder of ready-made binaries, to test in place of a fresh debug build.
pub(crate) const PREBUILT: &str = "READINESS_TEST_BINARIES";

const WORKSPACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

static BUILT: LazyLock<HashMap<String, PathBuf>> = LazyLock::new(build);

/// The path of one of the workspace's binaries. The first call brings them all up to date.
pub fn binary(name: &str) -> PathBuf {
    match env::var_os(PREBUILT) {
        Some(folder) => Path::new(WORKSPACE).join(folder).join(name),
        None => BUILT
            .get(name)
            .unwrap_or_else(|| panic!("the workspace has no binary `{name}`"))
            .clone(),
    }
}

fn build() -> HashMap<String, PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| env!("CARGO").into()));
    cargo.args(["build", "--workspace", "--bins", "--message-format=json-render-diagnostics"]);
    cargo.current_dir(WORKSPACE);
    // Naming a test makes Cargo resolve features as `cargo test` did, so nothing is built twice.
    let in_a_test =
        env::current_exe().unwrap().parent().is_some_and(|folder| folder.ends_with("deps"));
    if in_a_test {
        cargo.args(["--test", "e2e"]);
    }
    // Cargo describes this crate to its tests in variables that build scripts watch for changes.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            cargo.env_remove(name);
        }
    }
    let output = cargo.output().expect("run cargo");
    assert!(
        output.status.success(),
        "cargo build failed:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).lines().filter_map(executable).collect()
}

fn executable(message: &str) -> Option<(String, PathBuf)> {
    let message: Value = serde_json::from_str(message).ok()?;
    Some((message["target"]["name"].as_str()?.to_owned(), message["executable"].as_str()?.into()))
}
