//! Running programs in a sandbox.

use std::ffi::OsStr;
use std::fmt;
use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};
use std::thread;

use serde_json::Value;

use crate::sandbox::Shared;
use crate::{Process, Signal, wait_for_some};

/// A command with the sandbox's environment and nothing of the test's own.
#[must_use = "a command does nothing until `run` or `start`"]
pub struct Cmd {
    command: Command,
    sandbox: Arc<Shared>,
}

impl Cmd {
    pub(crate) fn new(sandbox: &Arc<Shared>, program: &OsStr) -> Self {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(sandbox.environment())
            .current_dir(sandbox.user_home())
            .stdin(Stdio::null());
        Self { command, sandbox: Arc::clone(sandbox) }
    }

    /// Adds an argument.
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    /// Adds arguments.
    pub fn args(mut self, args: &[&str]) -> Self {
        self.command.args(args);
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Unsets a variable.
    pub fn env_remove(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    /// Gives it cron's `PATH`, on which there is no `hermes`.
    pub fn under_cron(self) -> Self {
        self.env("PATH", "/usr/bin:/bin")
    }

    /// Runs it to its end.
    #[track_caller]
    pub fn run(self) -> Output {
        self.start().wait()
    }

    /// Starts it. It runs until it exits or the sandbox is dropped.
    #[track_caller]
    pub fn start(mut self) -> Running {
        let name =
            Path::new(self.command.get_program()).file_name().unwrap_or_default().to_string_lossy();
        let args = self.command.get_args().map(OsStr::to_string_lossy);
        let line = [name].into_iter().chain(args).collect::<Vec<_>>().join(" ");
        // Files, not pipes: a grandchild that inherits them can't make the test wait.
        let (stdout, stderr) = (self.sandbox.new_output_file(), self.sandbox.new_output_file());
        self.command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        let mut child =
            self.command.spawn().unwrap_or_else(|error| panic!("start `{line}`: {error}"));
        let process =
            Process::with_pid(child.id()).expect("a child is in /proc until it is reaped");
        let running = Running { line, process, stdout, stderr, code: Arc::default() };
        let code = Arc::clone(&running.code);
        thread::spawn(move || {
            let status = child.wait().expect("wait for a child");
            code.get_or_init(|| {
                status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
            });
        });
        self.sandbox.adopt(running.clone());
        running
    }
}

/// A program that a sandbox started. Dropping this handle leaves it running.
#[derive(Clone, Debug)]
pub struct Running {
    line: String,
    process: Process,
    stdout: PathBuf,
    stderr: PathBuf,
    code: Arc<OnceLock<i32>>,
}

impl Running {
    /// Its identity.
    pub fn process(&self) -> Process {
        self.process
    }

    /// Whether it has yet to exit.
    pub fn is_alive(&self) -> bool {
        self.process.is_alive()
    }

    /// Waits for it to have exited.
    #[track_caller]
    pub fn expect_gone(&self) {
        self.process().expect_gone();
    }

    /// Its standard output so far.
    pub fn stdout(&self) -> String {
        text_of(&self.stdout)
    }

    /// Its standard error so far.
    pub fn stderr(&self) -> String {
        text_of(&self.stderr)
    }

    /// Sends `signal` and waits for it to exit.
    #[track_caller]
    pub fn end_with(&self, signal: Signal) -> Output {
        self.process.signal(signal);
        self.wait()
    }

    /// Sends SIGKILL and waits for it to exit.
    #[track_caller]
    pub fn kill(&self) {
        self.end_with(Signal::KILL);
    }

    /// Waits for it to exit.
    #[track_caller]
    pub fn wait(&self) -> Output {
        let code = wait_for_some(&format!("`{}` to exit", self.line), || self.code.get().copied());
        Output { code, stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl fmt::Display for Running {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ending = self.code.get().map_or("running".to_owned(), |code| format!("exit {code}"));
        write!(
            f,
            "$ {} (pid {}, {ending})\n{}{}",
            self.line,
            self.process.pid,
            self.stdout(),
            self.stderr()
        )
    }
}

fn text_of(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// How a program ended, and what it printed.
#[derive(Clone, Debug)]
pub struct Output {
    /// Its exit code, or 128 plus the signal that ended it, as a shell has it.
    pub code: i32,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Output {
    /// Asserts the exit code.
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(
            self.code, code,
            "wrong exit code\nstdout: {}\nstderr: {}",
            self.stdout, self.stderr
        );
        self
    }

    /// Standard output, parsed.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("not JSON ({error}): {self:?}"))
    }
}
