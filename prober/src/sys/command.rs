//! Other programs: finding them, and running them with nothing of the prober's.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use super::account::{Account, own_home};
use super::console::one_line;
use super::redact::{self, redact};

/// Searched after `PATH`, which under cron is almost empty.
const USUAL_FOLDERS: &[&str] = &[
    "/usr/local/bin",
    "/usr/bin",
    "/bin",
    "/usr/sbin",
    "/opt/homebrew/bin",
    "/snap/bin",
    "/command",
];

/// All that a started program inherits. None of the prober's secrets is among them.
const INHERITED: &[&str] = &[
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "PATH",
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_CTYPE",
    "TZ",
    "TMPDIR",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
    "DOCKER_HOST",
    "DOCKER_CONTEXT",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "SYSTEMROOT",
    "SYSTEMDRIVE",
    "COMSPEC",
    "PATHEXT",
    "USERPROFILE",
    "USERNAME",
    "APPDATA",
    "LOCALAPPDATA",
    "TEMP",
    "TMP",
];

/// Of those, the ones that describe the machine and not the user.
const INHERITED_ACROSS_USERS: &[&str] = &["LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "PATH"];

const MAX_OUTPUT_BYTES: u64 = 1 << 20;

/// A program and everything that it is given. No shell is involved.
#[derive(Clone, Debug, Default)]
pub(crate) struct Launch {
    pub argv: Vec<OsString>,
    pub cwd: Option<PathBuf>,
    pub env: BTreeMap<String, OsString>,
    pub account: Option<Account>,
    pub input: Option<Input>,
    /// The limit on open files that it should have, if that is above the prober's.
    pub descriptors: Option<u64>,
}

/// What a program reads on its standard input, since every user can read its command line.
#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub text: String,
    /// What stands for it in a log.
    pub shown: String,
}

impl Input {
    /// A thread fills it, so that a program that does not read holds up nothing.
    fn pipe(&self) -> io::Result<Stdio> {
        let ((reader, mut writer), text) = (io::pipe()?, self.text.clone());
        std::thread::Builder::new()
            .spawn(move || io::Write::write_all(&mut writer, text.as_bytes()))?;
        Ok(reader.into())
    }
}

/// How a short command ended.
pub(crate) struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Its output if it succeeded, else its complaint.
    pub(crate) fn success(self) -> Result<String> {
        match self.code {
            Some(0) => Ok(self.stdout),
            code => Err(anyhow!(failure(code, &self.stderr))),
        }
    }
}

/// `exit 1 (the reason that it printed)`, or `exit 1` alone.
pub(crate) fn failure(code: Option<i32>, output: &str) -> String {
    let ending = code.map_or("ended by a signal".into(), |code| format!("exit {code}"));
    // Before a line is picked, so that a secret of several lines is still known.
    let output = redact::lines(output);
    let lines = || output.lines().filter(|line| may_be_reason(line));
    // What is indented belongs to the line above it, as a hint or a frame of a stack does.
    match lines().rfind(|line| !line.starts_with(char::is_whitespace)).or(lines().next_back()) {
        Some(line) => format!("{ending} ({})", one_line(line, 160)),
        None => ending,
    }
}

/// Whether a line is more than a banner, a rule or a routine line of a log.
pub(crate) fn may_be_reason(line: &str) -> bool {
    let is_framed = line.trim_start().starts_with(|c| matches!(c, '\u{2500}'..='\u{259f}' | '|'));
    let is_routine = |word| matches!(word, "DEBUG" | "INFO" | "WARNING");
    line.contains(char::is_alphanumeric)
        && !is_framed
        && !line.split_whitespace().take(3).any(is_routine)
}

impl Launch {
    /// `program` with `arguments`, if the program can be found.
    pub(crate) fn of(program: &str, arguments: &[&str]) -> Result<Launch> {
        let found =
            find_program(program, None).with_context(|| format!("`{program}` was not found"))?;
        let argv =
            std::iter::once(found.into()).chain(arguments.iter().map(OsString::from)).collect();
        Ok(Launch { argv, ..Launch::default() })
    }

    /// The command line, for a person. A variable that it passes on may be a secret, so has no value.
    pub(crate) fn shown(&self) -> String {
        let words = self.argv.iter().map(|word| word.to_string_lossy()).map(|word| {
            match word.split_once('=').filter(|(name, _)| self.env.contains_key(*name)) {
                Some((name, _)) => format!("{name}=…"),
                None => word.into_owned(),
            }
        });
        let words = words.chain(self.input.iter().map(|input| format!("< {}", input.shown)));
        redact(&words.collect::<Vec<_>>().join(" "))
    }

    /// A command that runs in a session of its own, with no other input than its own and only the allowed variables.
    pub(crate) fn command(&self) -> io::Result<Command> {
        let home = self.account.as_ref().map_or_else(own_home, |account| account.home.clone());
        let cwd = self
            .cwd
            .clone()
            .or(Some(home).filter(|home| home.is_dir()))
            .unwrap_or_else(|| "/".into());
        let mut command = self.detached(&cwd)?;
        command
            .env_clear()
            .envs(environment(self.account.as_ref()))
            .envs(&self.env)
            .stdin(self.input.as_ref().map_or_else(|| Ok(Stdio::null()), Input::pipe)?);
        Ok(command)
    }

    #[cfg(unix)]
    fn detached(&self, cwd: &Path) -> io::Result<Command> {
        let mut command = super::trampoline::command(self.account.as_ref(), self.descriptors)?;
        command.arg("--cwd").arg(cwd).arg("--").args(&self.argv);
        Ok(command)
    }

    #[cfg(windows)]
    fn detached(&self, cwd: &Path) -> io::Result<Command> {
        const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
        const CREATE_NO_WINDOW: u32 = 0x0800_0000;
        let (program, arguments) = self.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(cwd)
            .creation_flags(CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW);
        Ok(command)
    }

    /// Runs a command that should answer at once. It is killed at `limit`.
    pub(crate) async fn output(&self, limit: Duration) -> Result<Finished> {
        finish(self.command()?, self.input.as_ref().map(|it| it.text.as_bytes()), limit).await
    }
}

/// Runs `command` to its end with `input`, and keeps the start of what it prints.
pub(crate) async fn finish(
    command: Command,
    input: Option<&[u8]>,
    limit: Duration,
) -> Result<Finished> {
    finish_with_errors(command, input, Stdio::piped(), limit).await
}

/// As [`finish`], and says where its standard error goes.
pub(crate) async fn finish_with_errors(
    mut command: Command,
    input: Option<&[u8]>,
    errors: Stdio,
    limit: Duration,
) -> Result<Finished> {
    use tokio::io::AsyncWriteExt;
    command.stdin(if input.is_some() { Stdio::piped() } else { Stdio::null() });
    let mut child = command.stdout(Stdio::piped()).stderr(errors).kill_on_drop(true).spawn()?;
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let feed = async {
        if let (Some(mut stdin), Some(input)) = (stdin, input) {
            // It may well end without reading.
            let _ = stdin.write_all(input).await;
        }
    };
    let all = async { tokio::join!(feed, read_start(stdout), read_start(stderr), child.wait()) };
    let ((), stdout, stderr, status) = tokio::time::timeout(limit, all)
        .await
        .map_err(|_| anyhow!("no answer within {} s", limit.as_secs()))?;
    Ok(Finished { code: status?.code(), stdout, stderr })
}

async fn read_start(pipe: Option<impl AsyncRead + Unpin>) -> String {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        let _ = pipe.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes).await;
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The environment of a started program, before its target's own `env`.
pub(crate) fn environment(account: Option<&Account>) -> BTreeMap<String, OsString> {
    let names = if account.is_some() { INHERITED_ACROSS_USERS } else { INHERITED };
    let mut env: BTreeMap<_, _> =
        names.iter().filter_map(|name| Some((name.to_string(), std::env::var_os(name)?))).collect();
    env.entry("HOME".into())
        .or_insert_with(|| account.map_or_else(own_home, |account| account.home.clone()).into());
    if let Some(name) = account.and_then(|account| account.name.as_ref()) {
        env.extend(["USER", "LOGNAME"].map(|variable| (variable.into(), name.into())));
    }
    env.extend(std::env::join_paths(search_path(None)).map(|path| ("PATH".into(), path)));
    env
}

/// The folders of `path`, else of `PATH`, and then the usual ones.
pub(crate) fn search_path(path: Option<&OsStr>) -> Vec<PathBuf> {
    let path = path.map(OsString::from).or_else(|| std::env::var_os("PATH")).unwrap_or_default();
    let mut folders: Vec<_> =
        std::env::split_paths(&path).filter(|folder| folder.is_absolute()).collect();
    for usual in USUAL_FOLDERS.iter().map(PathBuf::from) {
        if usual.is_absolute() && !folders.contains(&usual) && usual.is_dir() {
            folders.push(usual);
        }
    }
    folders
}

/// The executable that `name` stands for: itself if it is a path, else the first in [`search_path`].
pub(crate) fn find_program(name: impl AsRef<Path>, path: Option<&OsStr>) -> Option<PathBuf> {
    let name = name.as_ref();
    if name.components().count() > 1 {
        return executable(name);
    }
    search_path(path).iter().find_map(|folder| executable(&folder.join(name)))
}

#[cfg(unix)]
pub(crate) fn executable(path: &Path) -> Option<PathBuf> {
    (path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok())
        .then(|| path.to_owned())
}

#[cfg(not(unix))]
pub(crate) fn executable(path: &Path) -> Option<PathBuf> {
    let with_extensions =
        ["exe", "cmd", "bat"].map(|extension| path.with_added_extension(extension));
    let found = with_extensions.into_iter().chain([path.to_owned()]).find(|it| it.is_file());
    found.map(readiness_probes::path::native)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_has_its_reason_or_nothing() {
        let banner = "┌────┐\n│ Starting... │\n└────┘\n\n";
        for (output, expected) in [
            (banner.into(), "exit 1"),
            ("+----+\n| Starting |\n+----+\n=====\n".into(), "exit 1"),
            (format!("No such profile.\n{banner}"), "exit 1 (No such profile.)"),
            (format!("{banner}It runs already.\n  Stop it first.\n"), "exit 1 (It runs already.)"),
            ("Traceback:\n  File a\nKeyError: 1\n".into(), "exit 1 (KeyError: 1)"),
            ("\x1b[31m└──┘\x1b[0m\n2026-01-01 00:00:00 WARNING a: root\n".into(), "exit 1"),
            ("  no room\n".into(), "exit 1 (no room)"),
        ] {
            assert_eq!(failure(Some(1), &output), expected);
        }
    }
}
