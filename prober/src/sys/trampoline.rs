//! The prober run by itself, to do between fork and exec what safe Rust cannot: leave the session,
//! drop inherited descriptors and change user.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use tokio::process::Command;

use super::account::Account;

/// The arguments of the hidden `internal` command.
#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    #[arg(long, num_args = 2)]
    user: Vec<u32>,
    /// A folder of that user's, which must be in their reach.
    #[arg(long)]
    folder: Option<PathBuf>,
    #[arg(long)]
    cwd: Option<PathBuf>,
    /// The soft limit on open files.
    #[arg(long)]
    descriptors: Option<u64>,
    /// The program to become. Without one, it does the job that its standard input names.
    #[arg(last = true)]
    pub argv: Vec<OsString>,
}

/// `prober internal`, as `account`, and with room for so many `descriptors` if it can have that.
pub(crate) fn command(account: Option<&Account>, descriptors: Option<u64>) -> io::Result<Command> {
    // This name still works after an upgrade has replaced the file.
    let program =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(program);
    command.arg("internal");
    if let Some(limit) = super::descriptors::limit_for_program(descriptors) {
        command.args(["--descriptors", &limit.to_string()]);
    }
    if let Some(account) = account {
        command.arg("--user").args([account.uid.to_string(), account.gid.to_string()]);
        #[cfg(all(unix, not(target_os = "linux")))]
        command.uid(account.uid).gid(account.gid);
    }
    Ok(command)
}

#[cfg(unix)]
impl Arguments {
    /// Detaches and changes user. With a program to become, it returns only if that fails.
    pub(crate) fn enter(&self) -> io::Result<()> {
        use std::os::unix::process::CommandExt;
        rustix::process::setsid()?;
        close_fds::set_fds_cloexec(3, &[]);
        self.descriptors.map_or(Ok(()), super::descriptors::set_soft_limit)?;
        if let [uid, gid] = self.user[..] {
            super::account::take_groups(uid, gid)?;
            #[cfg(target_os = "linux")]
            if let Some(folder) = &self.folder {
                super::passage::open(folder, uid)?;
            }
            nix::unistd::setuid(uid.into())?;
        }
        let named = |what: &dyn std::fmt::Debug, error: io::Error| {
            io::Error::other(format!("{what:?}: {error}"))
        };
        if let Some(cwd) = &self.cwd {
            std::env::set_current_dir(cwd).map_err(|error| named(cwd, error))?;
        }
        match self.argv.split_first() {
            Some((program, arguments)) => {
                Err(named(program, std::process::Command::new(program).args(arguments).exec()))
            }
            None => Ok(()),
        }
    }
}

#[cfg(not(unix))]
impl Arguments {
    pub(crate) fn enter(&self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
