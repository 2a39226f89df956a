//! A sandbox whose `hermes` is the real one.

use std::net::SocketAddr;
use std::ops::Deref;
use std::path::PathBuf;
use std::{env, fs};

use serde_json::{Value, json};

use super::namespaces::PID_NAMESPACE;
use super::{Model, isolated};
use crate::http::Request;
use crate::{API_KEY, Home, Port, Running, Sandbox, recorded, wait_for};

/// Names the virtual environment that Hermes is installed in.
const VENV: &str = "READINESS_HERMES_VENV";

/// These keep Hermes from trying to download things, or to ask a cloud who it is.
const QUIET: &[(&str, &str)] =
    &[("HERMES_DISABLE_LAZY_INSTALLS", "1"), ("AWS_EC2_METADATA_DISABLED", "true")];

/// Runs `body` with a [`Lab`], [`isolated`]. This call must be all that the test does.
pub fn with_hermes(body: impl FnOnce(&Lab)) {
    isolated(|| body(&Lab::new()));
}

/// A [`Sandbox`] with Hermes itself on its `PATH`, and homes that are set up for it.
///
/// What [`Home`] offers for steering the stand-in has no effect here.
pub struct Lab {
    sandbox: Sandbox,
    /// The provider that its gateways ask.
    pub model: Model,
}

impl Lab {
    fn new() -> Self {
        let venv = env::var_os(VENV)
            .unwrap_or_else(|| panic!("{VENV} is not set: run this test with tests/real-world"));
        let sandbox = Sandbox::with_hermes(&PathBuf::from(venv).join("bin/hermes"), QUIET);
        // A program with no HOME, as under `env -i`, looks its home up, and must find the sandbox's.
        let others = fs::read_to_string("/etc/passwd").unwrap();
        let passwd = sandbox.write(
            ".passwd",
            format!("root:x:0:0::{}:/bin/sh\n{others}", sandbox.path("").display()),
        );
        sandbox.command("mount").arg("--bind").arg(passwd).arg("/etc/passwd").run().expect_code(0);

        let lab = Self { sandbox, model: Model::start() };
        lab.configure(lab.home());
        lab
    }

    /// Makes another home at `~/PATH`, set up like the first.
    pub fn add_home(&self, path: &str) -> Home {
        let home = self.sandbox.add_home(path);
        self.configure(&home);
        home
    }

    fn configure(&self, home: &Home) {
        let config = format!(
            "model: {{default: test-model, provider: custom, base_url: '{}', api_key: test, context_length: 128000}}\n\
             security: {{tirith_enabled: false, allow_lazy_installs: false}}\n\
             model_catalog: {{enabled: false}}\n",
            self.model.url()
        );
        home.write("config.yaml", config);
        // Also here, for a gateway that the prober starts with a scrubbed environment.
        QUIET.iter().for_each(|(name, value)| home.append(".env", &format!("{name}={value}\n")));
    }

    /// Gives gateways started from now on a `webhook` platform.
    pub fn enable_webhook(&self, home: &Home) -> Webhook {
        let port = Port::reserve();
        let route = json!({"secret": "INSECURE_NO_AUTH", "prompt": "Say hello.", "deliver": "log"});
        let extra =
            json!({"host": "127.0.0.1", "port": port.address().port(), "routes": {"test": route}});
        home.append(
            "config.yaml",
            &format!("platforms: {}\n", json!({"webhook": {"enabled": true, "extra": extra}})),
        );
        Webhook(port)
    }

    /// Starts a gateway in a PID namespace of its own, as in a container, and waits until it is `running`.
    ///
    /// The process returned is the namespace's keeper, which exits when the gateway does and takes it
    /// along when killed. The pid in the home's files means nothing out here.
    #[track_caller]
    pub fn start_contained_gateway(&self, home: &Home) -> Running {
        let earlier = home.state()["start_time"].clone();
        let command =
            self.command("unshare").args(&PID_NAMESPACE).arg("hermes gateway run; exit $?");
        let keeper = command.env("HERMES_HOME", home.path()).start();
        wait_for("the contained gateway to be running", || {
            assert!(keeper.is_alive(), "the gateway exited: {keeper}");
            recorded(home.path(), "running").is_some() && home.state()["start_time"] != earlier
        });
        keeper
    }

    /// Starts an agent run through the gateway's API. It lasts until the [`Model`] answers.
    #[track_caller]
    pub fn start_run(&self, home: &Home) {
        let response = Request::post(&home.api_url("/v1/runs"), &json!({"input": "Say hello."}))
            .bearer(API_KEY)
            .send();
        assert_eq!(response.status, 202, "{response:?}");
    }

    /// The gateway's own `/health/detailed`.
    #[track_caller]
    pub fn own_report(&self, home: &Home) -> Value {
        Request::get(&home.api_url("/health/detailed")).bearer(API_KEY).send().json()
    }
}

impl Deref for Lab {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

/// A gateway's `webhook` platform.
pub struct Webhook(Port);

impl Webhook {
    /// Where it listens. Listen there first, and the platform can't connect.
    pub fn address(&self) -> SocketAddr {
        self.0.address()
    }

    /// Starts a messaging turn, which counts in `active_agents` until the [`Model`] answers.
    #[track_caller]
    pub fn start_turn(&self) {
        wait_for("the webhook to listen", || std::net::TcpStream::connect(self.address()).is_ok());
        let response = Request::post(&self.0.url("/webhooks/test"), &json!({})).send();
        assert_eq!(response.status, 202, "{response:?}");
    }
}
