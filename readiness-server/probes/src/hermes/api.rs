//! The gateway's own API: the only source of some counts, and the quickest sign of a hang. Where there is no API
//! to ask, the event loop's sockets are asked in its place.

use std::net::SocketAddr;
use std::time::Instant;

use hyper::StatusCode;
use readiness_api::{ApiServer, PlatformState, ProcessState, QueuesCheck};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;

use super::event_loop;
use crate::cached::Freshness;
use crate::files::{ReadError, Stamp};
use crate::presence::Gateway;
use crate::probe::Setup;
use crate::probe::api::{
    Api, ApiReading, Client, Contact, Failure, TIMEOUTS_FOR_A_HANG, other, version,
};
use crate::yaml::{self, Verdict};
use crate::{ApiSettings, process};

pub(super) struct HermesApi {
    client: Client,
    freshness: Freshness<[Option<Stamp>; 2]>,
    settings: Option<ApiSettings>,
    config_is_safe: bool,
    state: ApiState,
}

/// What is known of one process's API.
#[derive(Default)]
struct ApiState {
    reading: ApiReading,
    asked: Option<Instant>,
    /// Files that are edited take effect at the next start, so what was proved is kept.
    listener: Option<(SocketAddr, u64)>,
    accepted_key: Option<SecretString>,
    /// Each refusal adds a line to the gateway's error log, so a key is tried once.
    refused_key: Option<SecretString>,
    /// Another gateway answered: ours has a network of its own.
    reached_other_gateway: bool,
    timeouts: u32,
    last_logged: Option<String>,
}

impl Api for HermesApi {
    fn read(&mut self, setup: &Setup, gateway: &Gateway) -> ApiReading {
        let instance = &gateway.presence.instance;
        if self.state.reading.instance != *instance {
            self.state = ApiState::default();
            self.state.reading.instance.clone_from(instance);
        }
        // A question that got no answer is asked again at once, so that a hang and its end both show soon.
        let is_due = self.state.timeouts > 0
            || self.state.reading.contact == Contact::LoopBlocked
            || self.state.asked.is_none_or(|at| at.elapsed() >= setup.options.api_interval);
        if gateway.presence.state != ProcessState::Alive {
            self.state.lose_contact();
        } else if is_due {
            self.state.asked = Some(Instant::now());
            if !self.try_api(setup, gateway) {
                self.state.lose_contact();
                let heard = self.client.run(event_loop::ask(setup, gateway));
                self.state.reading.contact = heard.unwrap_or_default();
            }
        }
        self.state.reading.clone()
    }
}

impl HermesApi {
    pub(super) fn new() -> Self {
        let (client, freshness, state) = (Client::default(), Freshness::new(), ApiState::default());
        Self { client, freshness, settings: None, config_is_safe: false, state }
    }

    /// Returns whether there is an API, answering or not.
    fn try_api(&mut self, setup: &Setup, gateway: &Gateway) -> bool {
        if !may_have_api(gateway) || self.state.reached_other_gateway {
            return false;
        }
        self.refresh_settings(setup);
        match self.ask(setup, gateway) {
            Ok(()) => {}
            Err(Failure::Timeout) => self.state.note_timeout(setup, gateway),
            Err(Failure::Other(why)) => {
                self.state.log_once(setup, why);
                return false;
            }
        }
        true
    }

    fn refresh_settings(&mut self, setup: &Setup) {
        let stamps = ApiSettings::FILES.map(|name| Stamp::at(&setup.home.join(name)));
        if self.freshness.is_due(stamps) {
            let config = yaml::load(&setup.home.join("config.yaml"));
            if matches!(config, Err(ReadError::Unreadable(_))) {
                self.freshness.expire();
            }
            self.config_is_safe = match &config {
                Ok(parsed) => !matches!(parsed, Err(Verdict::PastLimits)),
                Err(error) => matches!(error, ReadError::Missing),
            };
            self.settings = Some(ApiSettings::with_config(&setup.home, &config));
        }
    }

    /// The gateway reads three files to answer `/health/detailed`. A huge one or a pipe would hang it.
    fn is_safe_to_ask(&self, setup: &Setup, gateway: &Gateway) -> bool {
        let database = setup.home.join("state.db").metadata();
        self.config_is_safe
            && gateway.platforms.is_some()
            && !database.is_ok_and(|it| !it.is_file())
    }

    fn ask(&mut self, setup: &Setup, gateway: &Gateway) -> Result<(), Failure> {
        let check = |address, known| {
            Some((
                address,
                process::own_listener(address, known, gateway.visible_pid(), gateway.user)?,
            ))
        };
        let configured = self.settings.as_ref().and_then(ApiSettings::address);
        // The key can run the agent, so the listener is checked before every request.
        let still = self.state.listener.and_then(|(address, socket)| check(address, Some(socket)));
        self.state.listener = still.or_else(|| check(configured?, None));
        let (address, _) = self.state.listener.ok_or_else(|| {
            other("it does not listen where its settings say, or has a network of its own")
        })?;

        let refused = self.state.refused_key.as_ref().map(ExposeSecret::expose_secret);
        let configured = self.settings.as_ref().and_then(|settings| settings.key.clone());
        let untried = configured.filter(|key| Some(key.expose_secret()) != refused);
        let key = self
            .state
            .accepted_key
            .clone()
            .or(untried)
            .filter(|_| self.is_safe_to_ask(setup, gateway));
        let route = if key.is_some() { "/health/detailed" } else { "/health" };
        let (status, body) = self.client.get(setup, address, route, key.as_ref())?;

        let expected_pid = gateway.presence.identity.map(|identity| u64::from(identity.pid));
        if !gateway.presence.visible
            && body["pid"].as_u64().is_some_and(|pid| Some(pid) != expected_pid)
        {
            self.state.reached_other_gateway = true;
            return Err(other("another gateway answers at its address"));
        }
        let state = &mut self.state;
        state.timeouts = 0;
        state.reading.contact = Contact::Answering;
        state.reading.version = version(&body).or(state.reading.version.take());
        state.reading.queues = queues(&body);
        state.reading.server = ApiServer::deserialize(&body["api_server"]).ok();
        if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) && key.is_some() {
            (state.accepted_key, state.refused_key) = (None, key);
            state.log_once(setup, "it refuses the key in its home".to_owned());
        } else if status.is_success() && key.is_some() {
            (state.accepted_key, state.last_logged) = (key, None);
        }
        Ok(())
    }
}

impl ApiState {
    fn lose_contact(&mut self) {
        (self.reading.contact, self.timeouts) = (Contact::None, 0);
        (self.reading.queues, self.reading.server) = (None, None);
    }

    fn note_timeout(&mut self, setup: &Setup, gateway: &Gateway) {
        // A listener that never showed its pid may be another gateway's, unless ours has missed a beat too.
        let is_ours = gateway.presence.visible
            || self.accepted_key.is_some()
            || gateway.heartbeat_age > Some(setup.options.heartbeat_stale_after / 2);
        self.timeouts = self.timeouts.saturating_add(1);
        (self.reading.queues, self.reading.server) = (None, None);
        if setup.once || self.timeouts >= TIMEOUTS_FOR_A_HANG {
            self.reading.contact = if is_ours { Contact::TimingOut } else { Contact::None };
        }
    }

    fn log_once(&mut self, setup: &Setup, why: String) {
        if !setup.once && self.last_logged.as_ref() != Some(&why) {
            tracing::info!("no queue counts from the gateway's API: {why}");
        }
        self.last_logged = Some(why);
    }
}

/// Whether the live process says that its API listens. Without a state file it may.
pub(super) fn may_have_api(gateway: &Gateway) -> bool {
    let listed = gateway.platforms.as_ref().map(|platforms| {
        platforms.get("api_server").is_some_and(|api| api.state == PlatformState::Connected)
    });
    gateway.presence.state == ProcessState::Alive && listed.unwrap_or(gateway.presence.visible)
}

fn queues(body: &Value) -> Option<QueuesCheck> {
    let counts = body.pointer("/readiness/checks/background_queues")?;
    let mut queues = QueuesCheck::default();
    queues.active_api_runs = counts["active_api_runs"].as_u64();
    queues.process_completions = counts["process_completions"].as_u64();
    queues.active_delegations = counts["active_delegations"].as_u64();
    Some(queues)
}
