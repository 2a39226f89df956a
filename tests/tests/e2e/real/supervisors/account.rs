//! A user, whose commands get no more of an environment than cron would give them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use readiness_tests::{Cmd, Sandbox};

#[derive(Clone)]
pub(super) struct Account<'a> {
    sandbox: &'a Sandbox,
    name: Option<&'static str>,
    pub home: PathBuf,
    /// A folder of programs that take the place of the machine's.
    pub tools: Option<PathBuf>,
}

impl<'a> Account<'a> {
    /// The user that the test runs as, at home in the sandbox.
    pub(super) fn own(sandbox: &'a Sandbox) -> Self {
        Self {
            sandbox,
            name: None,
            home: sandbox.home().path().parent().unwrap().into(),
            tools: None,
        }
    }

    /// One of the machine's users. The sandbox only keeps what its commands print.
    pub(super) fn named(sandbox: &'a Sandbox, name: &'static str, home: &str) -> Self {
        Self { sandbox, name: Some(name), home: home.into(), tools: None }
    }

    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Cmd {
        let command = match self.name {
            Some(name) => {
                let identity = ["--reuid", name, "--regid", name, "--init-groups"];
                self.sandbox.command("setpriv").args(&identity).arg("env")
            }
            None => self.sandbox.command("env"),
        };
        let home = self.home.to_str().unwrap();
        let tools: String = self.tools.iter().map(|it| format!("{}:", it.display())).collect();
        let variables = [format!("HOME={home}"), format!("PATH={tools}/usr/bin:/bin")];
        command.args(&["-iC", home, &variables[0], &variables[1]]).arg(program)
    }

    /// Writes a file, with its folders, as this user. A relative path begins at the user's home.
    pub(super) fn write(&self, path: impl AsRef<Path>, text: &str) {
        let write = r#"mkdir -p "${1%/*}" && printf %s "$2" >"$1.new" && mv "$1.new" "$1""#;
        let path = self.home.join(path);
        self.command("sh").args(&["-c", write, "sh"]).arg(path).arg(text).run().expect_code(0);
    }

    pub(super) fn write_script(&self, path: &str, body: &str) {
        self.write(path, &format!("#!/bin/sh\n{body}\n"));
        self.command("chmod").args(&["+x", path]).run().expect_code(0);
    }
}
