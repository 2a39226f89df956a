//! OpenClaw itself, in a [`Lab`].

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use serde_json::{Value, json};

use super::{Lab, Telegram, with_hermes};
use crate::http::Request;
use crate::{Cmd, Port, Process, Running, Sidecar, wait_for};

/// The credential in every config, which no reply of ours may hold.
pub const OPENCLAW_TOKEN: &str = "made-up-gateway-token-0123456789";
const CONFIG: &str = "openclaw.json";

/// Runs `body` with a [`Lab`] that has OpenClaw too, and with its default profile. This call must be all that the
/// test does.
pub fn with_openclaw(body: impl FnOnce(&Lab, &OpenClaw<'_>)) {
    with_hermes(|lab| {
        for (name, variable) in [("openclaw", "READINESS_OPENCLAW"), ("node", "READINESS_NODE")] {
            let program = env::var_os(variable).unwrap_or_else(|| {
                panic!("{variable} is not set: run this test with tests/real-world")
            });
            symlink(program, lab.bin().join(name)).unwrap();
        }
        // OpenClaw keeps its logs and some locks there, whatever TMPDIR says.
        for folder in ["/tmp/openclaw", "/tmp/openclaw-state-locks-0"] {
            mount_volume(lab, folder.into());
        }
        body(lab, &OpenClaw::new(lab, None));
    });
}

fn mount_volume(lab: &Lab, folder: PathBuf) {
    fs::create_dir_all(&folder).unwrap();
    let mount = lab.command("mount").args(&["-t", "tmpfs", "-o", "size=400m,mode=700", "tmpfs"]);
    mount.arg(folder).run().expect_code(0);
}

/// One profile, whose home is a volume of its own, so that no verdict depends on this machine's disk.
pub struct OpenClaw<'a> {
    lab: &'a Lab,
    profile: Option<&'static str>,
    /// Its state folder.
    pub home: PathBuf,
    /// Its config. Anywhere but the usual place, its commands get `OPENCLAW_CONFIG_PATH`.
    pub config: PathBuf,
    /// Where its gateway listens.
    pub port: Port,
    /// Its one channel.
    pub telegram: Telegram,
}

impl<'a> OpenClaw<'a> {
    /// Sets up a profile, or the default one. No gateway has run in it.
    pub fn new(lab: &'a Lab, profile: Option<&'static str>) -> Self {
        let home = lab.path(&profile.map_or(".openclaw".into(), |it| format!(".openclaw-{it}")));
        mount_volume(lab, home.clone());
        let config = home.join(CONFIG);
        let claw =
            Self { lab, profile, home, config, port: Port::reserve(), telegram: Telegram::serve() };
        claw.configure(|_| {});
        claw
    }

    /// Writes the usual config with a change. It has a comment and a last comma, which only JSON5 allows.
    pub fn configure(&self, change: impl FnOnce(&mut Value)) {
        let provider = json!({
            "baseUrl": self.lab.model.url(), "apiKey": "test", "api": "openai-completions",
            "models": [{"id": "test-model", "name": "test"}],
        });
        let mut config = json!({
            "gateway": {
                "mode": "local", "bind": "loopback", "port": self.port.address().port(),
                "auth": {"mode": "token", "token": OPENCLAW_TOKEN}, "controlUi": {"enabled": false},
            },
            "update": {"checkOnStart": false},
            "discovery": {"mdns": {"mode": "off"}},
            "models": {"providers": {"lab": provider}},
            "agents": {"defaults": {"model": {"primary": "lab/test-model"}, "heartbeat": {"every": "0m"}}},
            "plugins": {"allow": ["telegram"]},
            "channels": {"telegram": {
                "botToken": "1:made-up-for-a-test", "apiRoot": self.telegram.url(),
                "dmPolicy": "open", "allowFrom": ["*"],
            }},
        });
        change(&mut config);
        let text = format!("{config:#}");
        let text = format!("// For a test.\n{},\n}}\n", text.trim_end_matches("\n}"));
        crate::sandbox::replace_file(&self.config, text.as_bytes());
    }

    /// Replaces a file in the home.
    pub fn write(&self, file: &str, text: &str) {
        crate::sandbox::replace_file(&self.home.join(file), text.as_bytes());
    }

    /// `openclaw ARGS`, for this profile.
    pub fn command(&self, args: &[&str]) -> Cmd {
        let profile = self.profile.map(|name| ["--profile", name]);
        let command = self.lab.command("openclaw").args(profile.as_ref().map_or(&[], |it| it));
        if self.config == self.home.join(CONFIG) {
            return command.args(args);
        }
        command.args(args).env("OPENCLAW_CONFIG_PATH", &self.config)
    }

    /// Schedules a job named `digest` that sends its result nowhere, and gives its id.
    #[track_caller]
    pub fn add_job(&self, args: &[&str]) -> String {
        let add = self.command(&["cron", "add", "--name", "digest", "--no-deliver"]).args(args);
        add.run().expect_code(0).json()["id"].as_str().unwrap().into()
    }

    /// Starts the gateway, and waits until it says that it has started.
    #[track_caller]
    pub fn start_gateway(&self) -> Process {
        self.start_with(self.command(&["gateway", "run"]));
        self.gateway().expect("a live gateway")
    }

    /// The same, with a command of the test's own.
    #[track_caller]
    pub fn start_with(&self, command: Cmd) -> Running {
        let running = command.start();
        wait_for("OpenClaw to start", || {
            assert!(running.is_alive(), "the gateway exited: {running}");
            self.says("/startupz") == "200"
        });
        running
    }

    /// The process that its lock names, if that is alive.
    pub fn gateway(&self) -> Option<Process> {
        let lock = fs::read(self.home.join("tmp/openclaw-0/gateway.state.lock")).ok()?;
        let lock: Value = serde_json::from_slice(&lock).ok()?;
        let (pid, start_time) =
            (lock["pid"].as_u64()?.try_into().ok()?, lock["startTime"].as_u64()?);
        Some(Process { pid, start_time }).filter(|process| process.is_alive())
    }

    /// The status of one of its own routes, or `refused` or `no answer`.
    pub fn says(&self, route: &str) -> String {
        match Request::get(&self.port.url(route)).try_send(Duration::from_secs(3)) {
            Ok(response) => response.status.to_string(),
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionRefused => "refused".into(),
            Err(_) => "no answer".into(),
        }
    }

    /// How many such rows a database in the home has. `rows` is a table with a condition.
    #[track_caller]
    pub fn count(&self, database: &str, rows: &str) -> u32 {
        let database = rusqlite::Connection::open(self.home.join(database)).unwrap();
        database.query_row(&format!("SELECT count(*) FROM {rows}"), [], |it| it.get(0)).unwrap()
    }

    /// Starts a sidecar that is told the home and nothing of its kind.
    #[track_caller]
    pub fn start_sidecar(&self, args: &[&str]) -> Sidecar {
        let serve = self.lab.server(&["--listen", "127.0.0.1:0", "--home"]).arg(&self.home);
        Sidecar::start(serve.args(args), self.lab.server(&["token"]))
    }
}
