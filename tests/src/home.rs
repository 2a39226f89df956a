//! One Hermes home, and the gateway and sidecar that belong to it.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::http::Request;
use crate::sandbox::{Shared, replace_file};
use crate::{
    Cmd, Fault, Invocation, Port, Process, Running, Sidecar, binary, script, wait_for,
    wait_for_some,
};

/// The `API_SERVER_KEY` that [`Home::enable_api`] sets.
pub const API_KEY: &str = "test-api-key-0123456789abcdef";

/// A Hermes home in a [`Sandbox`](crate::Sandbox). File names are relative to it.
#[derive(Clone)]
pub struct Home {
    sandbox: Arc<Shared>,
    path: PathBuf,
    api_port: Arc<Port>,
    sidecar_port: Arc<Port>,
    _owner_lock: Arc<File>,
}

/// Files.
impl Home {
    pub(crate) fn create(sandbox: &Arc<Shared>, path: PathBuf, sidecar_port: Arc<Port>) -> Self {
        DirBuilder::new().recursive(true).mode(0o700).create(path.join(script::FOLDER)).unwrap();
        let owner_lock = File::create(path.join(script::OWNER_LOCK)).unwrap();
        owner_lock.lock().unwrap();
        let (sandbox, api_port) = (Arc::clone(sandbox), Arc::new(Port::reserve()));
        let home =
            Self { sandbox, path, api_port, sidecar_port, _owner_lock: Arc::new(owner_lock) };
        // What steers the stand-in is no data of the agent's, so this keeps it out of snapshots.
        let tag = "Signature: 8a477f597d28d172789f06886806bc55";
        home.write(&format!("{}/CACHEDIR.TAG", script::FOLDER), tag);
        home.write("config.yaml", "model:\n  default: test-model\n");
        home
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where one of its files is.
    pub fn join(&self, file: &str) -> PathBuf {
        self.path.join(file)
    }

    /// Replaces a file in one step, making its folders.
    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) {
        replace_file(&self.join(file), contents.as_ref());
    }

    /// Adds to a file, making it if need be.
    pub fn append(&self, file: &str, text: &str) {
        let path = self.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        OpenOptions::new()
            .create(true)
            .append(true)
            .open(path)
            .unwrap()
            .write_all(text.as_bytes())
            .unwrap();
    }

    /// A file's text; empty if there is none.
    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.join(file)).unwrap_or_default()
    }

    /// A file's JSON; null if there is none.
    pub fn json(&self, file: &str) -> Value {
        serde_json::from_str(&self.read(file)).unwrap_or_default()
    }

    /// Adds a line to `logs/errors.log`, dated now. `entry` is like `ERROR gateway.run: it broke`.
    pub fn log(&self, entry: &str) {
        let now = jiff::ZonedDateTime::now().strftime("%F %T,%3f");
        self.append("logs/errors.log", &format!("{now} {entry}\n"));
    }
}

/// The gateway, stand-in or real.
impl Home {
    /// Gives gateways started from now on an API, with [`API_KEY`], at [`Home::api_url`].
    pub fn enable_api(&self) -> &Self {
        self.append(
            ".env",
            &format!(
                "API_SERVER_KEY={API_KEY}\nAPI_SERVER_PORT={}\n",
                self.api_port.address().port()
            ),
        );
        self
    }

    /// The address of `path` on the gateway's own API.
    pub fn api_url(&self, path: &str) -> String {
        self.api_port.url(path)
    }

    /// `hermes ARGS`, for this home.
    pub fn hermes(&self, args: &[&str]) -> Cmd {
        Cmd::new(&self.sandbox, self.sandbox.bin().join("hermes").as_ref())
            .env("HERMES_HOME", &self.path)
            .args(args)
    }

    /// Starts `hermes gateway run`, and waits until it is `running`.
    #[track_caller]
    pub fn start_gateway(&self) -> Running {
        let gateway = self.hermes(&["gateway", "run"]).start();
        wait_for("the gateway to be running", || {
            let alive = gateway.is_alive();
            let running = self.recorded("running") == Some(gateway.process());
            assert!(alive || running, "the gateway exited: {gateway}");
            running
        });
        gateway
    }

    /// The same, under a parent that could not be a supervisor, as the test itself could.
    #[track_caller]
    pub fn start_unsupervised_gateway(&self) -> Process {
        let shell = Cmd::new(&self.sandbox, "sh".as_ref()).env("HERMES_HOME", &self.path);
        shell.args(&["-c", "hermes gateway run & exec sleep infinity"]).start();
        self.wait_for_gateway("running")
    }

    /// `gateway_state.json`; null if there is none.
    pub fn state(&self) -> Value {
        self.json("gateway_state.json")
    }

    /// The live process that `gateway_state.json` names, whoever started it.
    pub fn gateway(&self) -> Option<Process> {
        serde_json::from_value(self.state()).ok().filter(|process: &Process| process.is_alive())
    }

    /// Waits for a live gateway whose `gateway_state` is `state`.
    #[track_caller]
    pub fn wait_for_gateway(&self, state: &str) -> Process {
        wait_for_some(&format!("a gateway that is {state}"), || {
            self.recorded(state).filter(|found| found.is_alive())
        })
    }

    /// How many gateways have started here, by `gateway-starts.log`.
    pub fn starts(&self) -> usize {
        self.read("gateway-starts.log").lines().count()
    }

    fn recorded(&self, state: &str) -> Option<Process> {
        recorded(&self.path, state)
    }
}

/// The process that has recorded this state in the home at `path`, alive or not.
pub fn recorded(path: &Path, state: &str) -> Option<Process> {
    let json = |file| serde_json::from_slice::<Value>(&fs::read(path.join(file)).ok()?).ok();
    let record = json("gateway_state.json").filter(|record| record["gateway_state"] == state)?;
    // A later Hermes puts its name on the `running` of the one before. Its heartbeat comes after its own.
    let may_be_inherited = state == "running"
        && record.get("code_version").is_some()
        && json("state/gateway.heartbeat").is_none_or(|beat| beat["pid"] != record["pid"]);
    serde_json::from_value(record).ok().filter(|_| !may_be_inherited)
}

/// The sidecar.
impl Home {
    /// Starts a sidecar for this home. The default home's is where the sandbox's prober looks for one.
    #[track_caller]
    pub fn start_sidecar(&self) -> Sidecar {
        self.start_sidecar_with(|command| command)
    }

    /// As [`Home::start_sidecar`], with more flags or variables.
    #[track_caller]
    pub fn start_sidecar_with(&self, adjust: impl FnOnce(Cmd) -> Cmd) -> Sidecar {
        let server = || {
            let command = Cmd::new(&self.sandbox, binary("readiness-server").as_ref());
            command
                .env("HERMES_HOME", &self.path)
                .env("READINESS_STATE_DIR", self.sandbox.state_dir())
        };
        let serve = server().env("READINESS_LISTEN", self.sidecar_port.address().to_string());
        Sidecar::start(adjust(serve), server().arg("token"))
    }

    /// Where this home's sidecar listens, or will. Without one, connections are refused.
    pub fn sidecar_url(&self) -> String {
        self.sidecar_port.url("")
    }
}

/// Steering the stand-in, and what it saw. Each list of faults replaces the last of its kind.
impl Home {
    /// Sets the faults of every gateway: the one that is running, and all later ones.
    pub fn set_faults(&self, faults: &[Fault]) {
        self.write(script::FAULTS, serde_json::to_vec(faults).unwrap());
    }

    /// Sets the faults of the running gateway alone, so that a restart mends them.
    #[track_caller]
    pub fn set_present_faults(&self, faults: &[Fault]) {
        let gateway = self.gateway().expect("a gateway is running");
        self.write(&script::faults_of(gateway), serde_json::to_vec(faults).unwrap());
    }

    /// Sets the faults of the next gateway to start, and of no other.
    pub fn set_next_faults(&self, faults: &[Fault]) {
        self.write(script::NEXT_FAULTS, serde_json::to_vec(faults).unwrap());
    }

    /// Each run of `hermes` for this home, oldest first.
    pub fn invocations(&self) -> Vec<Invocation> {
        self.lines(script::INVOCATIONS)
    }

    /// The children that gateways spawned for [`Fault::Child`] and [`Fault::ChildInOwnSession`].
    pub fn children(&self) -> Vec<Process> {
        self.lines(script::CHILDREN)
    }

    /// Each request that the gateway's API received.
    pub fn api_requests(&self) -> Vec<Request> {
        self.lines(script::REQUESTS)
    }

    fn lines<T: DeserializeOwned>(&self, file: &str) -> Vec<T> {
        self.read(file).lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}
