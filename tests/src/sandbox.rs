//! A scratch user account: its own `HOME`, `PATH` and ports.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use tempfile::TempDir;

use crate::{Cmd, Home, Port, Process, Running, binary};

/// Everything one test touches. Dropping it ends what it started and removes its files; if the test
/// is failing, it first prints what each program wrote.
///
/// The Hermes home, state folder and config are in their default places under the scratch `HOME`, and
/// `READINESS_LISTEN` names a port of the sandbox's own, so both programs work with no flags.
pub struct Sandbox {
    shared: Arc<Shared>,
    home: Home,
    other_homes: Mutex<Vec<Home>>,
    _root: TempDir,
}

impl Sandbox {
    /// A sandbox whose `hermes` is the stand-in. Its home has a valid config, and has never had a gateway.
    #[expect(clippy::new_without_default, reason = "it builds binaries and makes files")]
    pub fn new() -> Self {
        Self::with_hermes(&binary("stand-in"), &[])
    }

    pub(crate) fn with_hermes(
        hermes: &Path,
        variables: &'static [(&'static str, &'static str)],
    ) -> Self {
        let root =
            tempfile::Builder::new().prefix("readiness-").tempdir().expect("make a scratch folder");
        let listen = Arc::new(Port::reserve());
        let shared = Arc::new(Shared {
            root: root.path().canonicalize().unwrap(),
            listen: Arc::clone(&listen),
            variables,
            started: Mutex::default(),
        });
        for folder in [shared.user_home(), shared.bin(), shared.root.join("output")] {
            fs::create_dir(folder).unwrap();
        }
        symlink(hermes, shared.bin().join("hermes")).unwrap();
        // Keeps a test away from the machine's own services.
        for manager in ["systemctl", "loginctl", "docker", "crontab"] {
            symlink("/bin/false", shared.bin().join(manager)).unwrap();
        }
        let home = Home::create(&shared, shared.user_home().join(".hermes"), listen);
        Self { shared, home, other_homes: Mutex::default(), _root: root }
    }

    /// The default Hermes home, `~/.hermes`.
    pub fn home(&self) -> &Home {
        &self.home
    }

    /// Makes another Hermes home at `~/PATH`; a profile's is `.hermes/profiles/NAME`.
    pub fn add_home(&self, path: &str) -> Home {
        let home = Home::create(&self.shared, self.path(path), Arc::new(Port::reserve()));
        self.other_homes.lock().unwrap().push(home.clone());
        home
    }

    /// `~/PATH`.
    pub fn path(&self, path: &str) -> PathBuf {
        self.shared.user_home().join(path)
    }

    /// The default state folder, which the programs make when they need it.
    pub fn state_dir(&self) -> PathBuf {
        self.shared.state_dir()
    }

    /// The sidecars that the prober has started, and that still run.
    pub fn started_sidecars(&self) -> Vec<Process> {
        let folders =
            fs::read_dir(self.state_dir().join("targets")).into_iter().flatten().flatten();
        let lists = folders.filter_map(|folder| {
            let record = fs::read(folder.path().join("sidecar.json")).ok()?;
            let mut record: serde_json::Value = serde_json::from_slice(&record).ok()?;
            serde_json::from_value::<Vec<Process>>(record["processes"].take()).ok()
        });
        lists.flatten().filter(|sidecar| sidecar.is_alive()).collect()
    }

    /// The folder at the front of `PATH`.
    pub fn bin(&self) -> PathBuf {
        self.shared.bin()
    }

    /// Writes `~/PATH`, with its folders, and returns where that is.
    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        replace_file(&path, contents.as_ref());
        path
    }

    /// Writes the prober's default config file.
    pub fn write_config(&self, toml: &str) -> PathBuf {
        self.write(".config/readiness/prober.toml", toml)
    }

    /// Puts a shell script on `PATH`, in place of any program of that name.
    pub fn install_script(&self, name: &str, body: &str) -> PathBuf {
        let path = self.bin().join(name);
        // A shell writes it: a descriptor of ours could leak into another test's fork and make it "text file busy".
        let write = r#"rm -f "$1" && printf '#!/bin/sh\n%s\n' "$2" >"$1" && chmod 755 "$1""#;
        assert!(
            Command::new("/bin/sh")
                .args(["-c", write, "sh"])
                .arg(&path)
                .arg(body)
                .status()
                .unwrap()
                .success()
        );
        path
    }

    /// Any program, by path or from the sandbox's `PATH`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Cmd {
        Cmd::new(&self.shared, program.as_ref())
    }

    /// `prober ARGS`.
    pub fn prober(&self, args: &[&str]) -> Cmd {
        self.command(binary("prober")).args(args)
    }

    /// `readiness-server ARGS`. To serve, see [`Home::start_sidecar`].
    pub fn server(&self, args: &[&str]) -> Cmd {
        self.command(binary("readiness-server")).args(args)
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let started = self.shared.started.lock().unwrap().clone();
        if thread::panicking() {
            started.iter().for_each(|program| eprintln!("{program}"));
        }
        // Ours first, so that no prober is left to start another gateway.
        started.iter().for_each(|program| program.process().kill());
        self.started_sidecars().iter().for_each(|sidecar| sidecar.kill());
        for home in self.other_homes.lock().unwrap().iter().chain([&self.home]) {
            home.invocations().iter().for_each(|invocation| invocation.process.kill());
            home.children().iter().for_each(|child| child.kill());
        }
    }
}

/// The part of a sandbox that its homes and commands use.
pub(crate) struct Shared {
    root: PathBuf,
    listen: Arc<Port>,
    variables: &'static [(&'static str, &'static str)],
    started: Mutex<Vec<Running>>,
}

impl Shared {
    pub(crate) fn user_home(&self) -> PathBuf {
        self.root.join("user")
    }

    pub(crate) fn state_dir(&self) -> PathBuf {
        self.user_home().join(".local/state/readiness")
    }

    pub(crate) fn bin(&self) -> PathBuf {
        self.root.join("bin")
    }

    pub(crate) fn environment(&self) -> impl Iterator<Item = (&'static str, OsString)> {
        let own = [
            ("HOME", self.user_home().into()),
            ("PATH", format!("{}:/usr/bin:/bin", self.bin().display()).into()),
            // Keeps a test away from the machine's own tmux servers.
            ("TMUX_TMPDIR", self.root.clone().into()),
            ("READINESS_LISTEN", self.listen.address().to_string().into()),
        ];
        own.into_iter().chain(self.variables.iter().map(|&(name, value)| (name, value.into())))
    }

    pub(crate) fn new_output_file(&self) -> PathBuf {
        tempfile::NamedTempFile::new_in(self.root.join("output")).unwrap().keep().unwrap().1
    }

    pub(crate) fn adopt(&self, program: Running) {
        self.started.lock().unwrap().push(program);
    }
}

/// Writes by renaming, so that a program never reads half of the file.
pub(crate) fn replace_file(path: &Path, contents: &[u8]) {
    let folder = path.parent().unwrap();
    fs::create_dir_all(folder).unwrap();
    let draft = tempfile::NamedTempFile::new_in(folder).unwrap();
    fs::write(draft.path(), contents).unwrap();
    draft.persist(path).unwrap_or_else(|error| panic!("write {}: {error}", path.display()));
}
