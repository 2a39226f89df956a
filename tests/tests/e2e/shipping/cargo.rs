//! `cargo install` and `cargo package`. They share a target folder, and build with no optimisation.

use std::path::{Path, PathBuf};
use std::process::Command;

use readiness_tests::Sandbox;

use super::{PROGRAMS, REPOSITORY, does_the_main_job, stdout_of};

const CRATES: [&str; 5] =
    ["readiness-api", "readiness-probes", "readiness-server", "prober-policy", "prober"];

fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    // A package has lost the workspace's profile, so this keeps its dependencies the same builds.
    cargo.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0");
    cargo.env("CARGO_TARGET_DIR", scratch("install-target"));
    cargo
}

/// A new repository with the files that git knows here, committed or not.
fn copy_of_the_source() -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    let script = r#"set -eo pipefail
        git ls-files -z | tar --null --files-from - --create | tar --extract -C "$0"
        cd "$0" && git init -q && git add -A
        git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit -qm copy"#;
    stdout_of(Command::new("bash").args(["-c", script]).arg(copy.path()).current_dir(REPOSITORY));
    copy
}

fn install(sandbox: &Sandbox) -> Command {
    let mut cargo = cargo();
    cargo.args(["install", "--locked", "--debug", "--root"]).arg(sandbox.path(".cargo"));
    cargo.current_dir(sandbox.path(""));
    cargo
}

/// Cargo checks a package against its siblings in a stand-in registry, and takes a version there to be unchanging.
/// So it would use what an earlier run built in the target folder, or unpacked in Cargo's home.
fn forget_earlier_packages(source: &Path) {
    stdout_of(cargo().args(["clean", "--workspace"]).current_dir(source));
    let usual = || std::env::home_dir().unwrap().join(".cargo");
    let cargo_home = std::env::var_os("CARGO_HOME").map_or_else(usual, PathBuf::from);
    let registries = cargo_home.join("registry/src").read_dir().unwrap();
    // The folder of a registry is named for its host, and a stand-in has none.
    let stand_ins = registries.flatten().filter(|it| it.file_name().as_encoded_bytes()[0] == b'-');
    for registry in stand_ins {
        for name in CRATES {
            let unpacked = registry.path().join(format!("{name}-{}", env!("CARGO_PKG_VERSION")));
            if unpacked.exists() {
                std::fs::remove_dir_all(unpacked).unwrap();
            }
        }
    }
}

fn only_the_programs_were_installed_and_they_work(sandbox: &Sandbox) {
    let bin = sandbox.path(".cargo/bin");
    assert_eq!(bin.read_dir().unwrap().count(), PROGRAMS.len());
    does_the_main_job(sandbox, &bin);
}

/// One test, since the steps would overwrite each other's binaries in the target folder.
#[test]
#[ignore = "builds for minutes: run tests/shipping"]
fn it_installs_from_a_path_and_from_git_and_packages() {
    let (from_path, from_git, source) = (Sandbox::new(), Sandbox::new(), copy_of_the_source());
    for program in PROGRAMS {
        stdout_of(install(&from_path).arg("--path").arg(source.path().join(program)));
    }
    let url = format!("file://{}", source.path().display());
    stdout_of(install(&from_git).args(["--git", &url]).args(PROGRAMS));

    forget_earlier_packages(source.path());
    stdout_of(cargo().args(["package", "--workspace", "--locked"]).current_dir(source.path()));
    for name in CRATES {
        let package = format!("install-target/package/{name}-{}.crate", env!("CARGO_PKG_VERSION"));
        let listing = stdout_of(Command::new("tar").arg("-tf").arg(scratch(&package)));
        for file in ["LICENSE-MIT", "LICENSE-APACHE", "README.md"] {
            assert!(listing.contains(file), "{name} has no {file}");
        }
    }

    drop(source);
    only_the_programs_were_installed_and_they_work(&from_path);
    only_the_programs_were_installed_and_they_work(&from_git);
}
