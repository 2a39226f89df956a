//! A running `readiness-server`.

use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::Value;

use crate::http::{self, Request, Response};
use crate::{Cmd, Running, wait_for, wait_for_ok, wait_for_some};

/// A sidecar that is listening. It is also its [`Running`] process.
pub struct Sidecar {
    running: Running,
    address: SocketAddr,
    token: LazyLock<String, Box<dyn FnOnce() -> String + Send>>,
}

impl Sidecar {
    #[track_caller]
    pub(crate) fn start(serve: Cmd, print_token: Cmd) -> Self {
        let running = serve.start();
        let address = wait_for_some("the sidecar to listen", || {
            assert!(running.is_alive(), "the sidecar exited: {running}");
            listening_address(&(running.stderr() + &running.stdout()))
        });
        let token = move || print_token.run().expect_code(0).stdout.trim().to_owned();
        Self { running, address, token: LazyLock::new(Box::new(token)) }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The address of `path` on it.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// A JWT from `readiness-server token`, signed with the secret in the sandbox's state folder.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// GETs `path` with [`Sidecar::token`].
    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        Request::get(&self.url(path)).bearer(self.token()).send()
    }

    /// The body of `/health/detailed`.
    #[track_caller]
    pub fn report(&self) -> Value {
        let response = self.get("/health/detailed");
        assert_eq!(response.status, 200, "{response:?}");
        response.json()
    }

    /// Waits until the open route `path` answers `status`, and returns how long that took.
    #[track_caller]
    pub fn wait_for_status(&self, path: &str, status: u16) -> Duration {
        wait_for(&format!("{path} to answer {status}"), || {
            http::get(&self.url(path)).status == status
        })
    }

    /// Waits for a report that satisfies `condition`, and returns it.
    #[track_caller]
    pub fn wait_for_report(&self, what: &str, mut condition: impl FnMut(&Value) -> bool) -> Value {
        wait_for_ok(what, || {
            let report = self.report();
            if condition(&report) { Ok(report) } else { Err(report) }
        })
    }
}

impl Deref for Sidecar {
    type Target = Running;

    fn deref(&self) -> &Running {
        &self.running
    }
}

fn listening_address(log: &str) -> Option<SocketAddr> {
    let rest = log.split_once("listening on ")?.1.trim_start_matches("http://");
    // Only a finished line has the whole port number.
    let line = rest.split_once('\n')?.0;
    line.split(|c: char| c.is_whitespace() || "\",;/".contains(c)).next()?.parse().ok()
}
