//! A gateway's own HTTP API, which gives the quickest sign of a hang.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use hyper::StatusCode;
use readiness_api::{ApiServer, Detail, GatewayState, ProcessState, QueuesCheck};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::{Probe, Setup};
use crate::http::{self, NoReply};
use crate::presence::{Gateway, PlatformEntry};

/// One slow answer may be a busy moment.
pub(crate) const TIMEOUTS_FOR_A_HANG: u32 = 2;

#[derive(Clone, Debug, Default)]
pub(crate) struct ApiReading {
    /// The process that this is about.
    pub(crate) instance: Option<String>,
    pub(crate) contact: Contact,
    pub(crate) version: Option<String>,
    pub(crate) queues: Option<QueuesCheck>,
    pub(crate) server: Option<ApiServer>,
    pub(crate) account: Option<Account>,
    /// It has answered, has proved to be out of reach, or has been silent for too long.
    pub(crate) is_conclusive: bool,
}

/// What a gateway that keeps no state file says of itself.
#[derive(Clone, Debug)]
pub(crate) struct Account {
    pub(crate) phase: GatewayState,
    pub(crate) platforms: Option<BTreeMap<String, PlatformEntry>>,
    pub(crate) session_store_ok: Option<bool>,
    /// Names the answer, if it was not understood.
    pub(crate) not_understood: Option<&'static str>,
}

impl Account {
    pub(crate) fn in_phase(phase: GatewayState) -> Self {
        Self { phase, platforms: None, session_store_ok: None, not_understood: None }
    }

    /// Adds it to what is known of a living gateway.
    pub(crate) fn apply(self, gateway: &mut Gateway) {
        let presence = &mut gateway.presence;
        presence.gateway_state = self.phase;
        if self.phase == GatewayState::Starting {
            (presence.state, presence.detail) = (ProcessState::Starting, Some(Detail::Starting));
        }
        (gateway.platforms, gateway.session_store_ok) = (self.platforms, self.session_store_ok);
        for cause in self.not_understood.iter() {
            gateway
                .not_understood
                .extend(["gateway", "platforms"].map(|check| (check, (*cause).into())));
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Contact {
    /// There is no API, or none that we can reach. That says nothing about the gateway.
    #[default]
    None,
    Answering,
    /// It takes connections and does not answer.
    TimingOut,
    /// There is no API to ask, and the sockets of its event loop do not answer.
    LoopBlocked,
}

/// The way in which one kind of gateway is asked.
pub(crate) trait Api {
    fn read(&mut self, setup: &Setup, gateway: &Gateway) -> ApiReading;
}

pub(crate) struct ApiProbe(Box<dyn Api>);

impl Probe for ApiProbe {
    const NAME: &'static str = "api";
    type Reading = ApiReading;

    fn new(setup: &Setup) -> Self {
        Self((setup.home.kind().definition().api)())
    }

    fn read(&mut self, setup: &Setup, gateway: &Gateway) -> ApiReading {
        self.0.read(setup, gateway)
    }
}

pub(crate) enum Failure {
    Timeout,
    Other(String),
}

pub(crate) fn other(why: impl ToString) -> Failure {
    Failure::Other(why.to_string())
}

/// Makes blocking requests. It costs nothing until the first.
#[derive(Default)]
pub(crate) struct Client(Option<tokio::runtime::Runtime>);

impl Client {
    /// The body is null unless it is JSON.
    pub(crate) fn get(
        &mut self,
        setup: &Setup,
        address: SocketAddr,
        route: &str,
        key: Option<&SecretString>,
    ) -> Result<(StatusCode, Value), Failure> {
        let key = key.map(ExposeSecret::expose_secret);
        match self.run(http::get(address, route, key, setup.options.api_timeout))? {
            Ok((status, body)) => Ok((status, serde_json::from_slice(&body).unwrap_or_default())),
            Err(NoReply::Timeout) => Err(Failure::Timeout),
            Err(failed) => Err(other(failed)),
        }
    }

    /// Runs any exchange to its end.
    pub(crate) fn run<T>(&mut self, exchange: impl Future<Output = T>) -> Result<T, Failure> {
        let runtime = match &mut self.0 {
            Some(made) => made,
            unmade => {
                let runtime =
                    tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build();
                unmade.insert(runtime.map_err(other)?)
            }
        };
        Ok(runtime.block_on(exchange))
    }
}

pub(crate) fn version(body: &Value) -> Option<String> {
    crate::version::numbers_of(body["version"].as_str()?).map(Into::into)
}
