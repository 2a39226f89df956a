//! The running program's own file, and the move to one that an upgrade has put in its place.

use std::fs;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};
use std::{env, io};

use tokio::time::{Instant, sleep, timeout};

use crate::files::{FileId, Stamp};

/// With this added to its arguments, a program does its first work with no side effect, and exits with 0.
const TRIAL_FLAG: &str = "--trial";
const POLL_INTERVAL: Duration = Duration::from_secs(2);
const TRIAL_LIMIT: Duration = Duration::from_mins(2);
/// A trial may have failed for a cause outside the file, such as a lack of memory.
const RETRY_INTERVAL: Duration = Duration::from_mins(1);
/// uv and pipx remove the old program before they install the new one.
const LONGEST_ABSENCE: Duration = Duration::from_secs(30);

static PATH: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let real = env::current_exe().ok()?;
    let is_it = |path: &PathBuf| match real.canonicalize() {
        Ok(real) => path.canonicalize().is_ok_and(|it| it == real),
        // It has been replaced since it began.
        Err(_) => path.exists(),
    };
    Some(called_as().into_iter().find(is_it).unwrap_or(real))
});

/// The path by which this program was started. Installers keep such a link in place, and move what is behind it.
pub fn path() -> Option<&'static Path> {
    PATH.as_deref()
}

fn called_as() -> Vec<PathBuf> {
    let name = PathBuf::from(env::args_os().next().unwrap_or_default());
    let paths = match name.components().count() {
        1 => env::split_paths(&env::var_os("PATH").unwrap_or_default())
            .map(|folder| folder.join(&name))
            .collect(),
        _ => vec![name],
    };
    let absolute = paths.into_iter().filter_map(|path| std::path::absolute(path).ok());
    absolute.filter(|path| path.components().all(|it| it != Component::ParentDir)).collect()
}

/// Unlike a [`Stamp`], it stays the same when a file gains a link or another mode.
type Content = (FileId, u64, Option<SystemTime>);

fn content(metadata: &fs::Metadata) -> Content {
    (FileId::of(metadata), metadata.len(), metadata.modified().ok())
}

/// How the file at [`path`] stands to the running program.
#[derive(Debug)]
pub enum Installed {
    /// It is the running program.
    Same,
    /// It is another, which has passed a trial with this one's arguments.
    Ready,
    /// It could not take over, for this reason.
    Unfit(String),
}

/// Watches the file at [`path`].
pub struct Successor {
    path: PathBuf,
    running: Option<Content>,
    /// The file that was last found unfit, and when.
    unfit: Option<(Option<Stamp>, Instant)>,
}

impl Successor {
    /// `None` where a process cannot become another program.
    pub fn watch() -> Option<Self> {
        let path = path().filter(|_| cfg!(unix))?.to_owned();
        let running = env::current_exe().and_then(fs::metadata).ok();
        Some(Self { path, running: running.as_ref().map(content), unfit: None })
    }

    /// Waits for news of the file.
    pub async fn next(&mut self) -> Installed {
        let (mut before, mut since) = (None, Instant::now());
        loop {
            sleep(POLL_INTERVAL).await;
            let path = self.path.clone();
            // Its disk may stall.
            let found =
                tokio::task::spawn_blocking(|| fs::metadata(path).ok()).await.ok().flatten();
            let stamp = found.as_ref().map(Stamp::of);
            if std::mem::replace(&mut before, stamp) != stamp {
                // It may not be whole yet.
                since = Instant::now();
                continue;
            }
            let is_known = |(unfit, at): (Option<Stamp>, Instant)| {
                unfit == stamp && at.elapsed() < RETRY_INTERVAL
            };
            let outcome = match found {
                Some(file) if Some(content(&file)) == self.running => match self.unfit.take() {
                    Some(_) => return Installed::Same,
                    None => continue,
                },
                _ if self.unfit.is_some_and(is_known) => continue,
                None if since.elapsed() < LONGEST_ABSENCE => continue,
                None => Err("it is gone".into()),
                Some(_) => self.trial().await,
            };
            self.unfit = Some((stamp, Instant::now()));
            return outcome.map_or_else(|cause| self.unfit_for(&cause), |()| Installed::Ready);
        }
    }

    fn unfit_for(&self, cause: &str) -> Installed {
        Installed::Unfit(format!("{} cannot take over: {cause}", self.path.display()))
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.args(env::args_os().skip(1));
        command
    }

    async fn trial(&self) -> Result<(), String> {
        let mut command = tokio::process::Command::from(self.command());
        command.arg(TRIAL_FLAG).env_remove("NOTIFY_SOCKET").stdin(Stdio::null()).kill_on_drop(true);
        let output = timeout(TRIAL_LIMIT, command.output()).await;
        let output = output.map_err(|_| "it hangs")?.map_err(|error| error.to_string())?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        match complaint.lines().find(|line| !line.trim().is_empty()) {
            // An empty file passes for a shell script that succeeds.
            _ if output.status.success() && output.stdout.trim_ascii() == PASSED.as_bytes() => {
                Ok(())
            }
            Some(line) => Err(format!("{} ({line})", output.status)),
            None if output.status.success() => Err("it does nothing".into()),
            None => Err(output.status.to_string()),
        }
    }

    /// Makes this process the new program, with the same id and arguments. It returns only if that fails.
    pub fn take_over(&self, input: Stdio) -> Installed {
        self.unfit_for(&exec(self.command().stdin(input)).to_string())
    }
}

/// What a program prints at the end of its trial.
pub const PASSED: &str = "ready";

#[cfg(unix)]
fn exec(command: &mut Command) -> io::Error {
    use tokio::signal::unix::{SignalKind, signal};
    let error = std::os::unix::process::CommandExt::exec(command);
    // The attempt has made a closed pipe fatal again.
    drop(signal(SignalKind::pipe()));
    error
}

#[cfg(not(unix))]
fn exec(_: &mut Command) -> io::Error {
    io::ErrorKind::Unsupported.into()
}
