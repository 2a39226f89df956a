//! The gateway's own probe routes. They need no credential, and give their details to a caller on loopback.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use readiness_api::internal::{MAX_PLATFORMS, platform_name};
use readiness_api::{GatewayState, PlatformState, ProcessState};
use serde_json::Value;

use super::DEFAULT_PORT;
use super::config::ConfigWatch;
use crate::presence::{Gateway, PlatformEntry};
use crate::probe::Setup;
use crate::probe::api::{
    Account, Api, ApiReading, Client, Contact, Failure, TIMEOUTS_FOR_A_HANG, version,
};
use crate::{clock, process};

/// While it starts or drains, it is asked this often.
const CHANGING_INTERVAL: Duration = Duration::from_secs(1);
/// From another container, a gateway that has never listened here looks the same whether it is starting or has a
/// network of its own, and it records nothing when its start is over. It counts as starting for this long.
const LISTENS_WITHIN: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(super) struct OpenClawApi {
    client: Client,
    settings: Settings,
    state: ApiState,
    /// The last start that got as far as listening did so on our network.
    listens_here: bool,
}

/// What the config says.
#[derive(Default)]
struct Settings {
    config: ConfigWatch,
    channels: Vec<String>,
    port: Option<u16>,
}

/// What is known of one start's API.
#[derive(Default)]
struct ApiState {
    reading: ApiReading,
    asked: Option<Instant>,
    listener: Option<(SocketAddr, u64)>,
    has_started: bool,
    silences: u32,
}

impl Api for OpenClawApi {
    fn read(&mut self, setup: &Setup, gateway: &Gateway) -> ApiReading {
        let presence = &gateway.presence;
        if self.state.reading.instance != presence.instance {
            self.state = ApiState::default();
            self.state.reading.instance.clone_from(&presence.instance);
        }
        let interval = match self.state.phase() {
            Some(GatewayState::Starting | GatewayState::Draining) => CHANGING_INTERVAL,
            _ => Duration::MAX,
        };
        let interval = interval.min(setup.options.api_interval);
        if presence.state != ProcessState::Alive || presence.gateway_state != GatewayState::Running
        {
            (self.state.reading.contact, self.state.reading.account) = (Contact::None, None);
            self.state.asked = None;
        } else if self.state.asked.is_none_or(|at| at.elapsed() >= interval) {
            self.state.asked = Some(Instant::now());
            self.settings.refresh(setup, gateway);
            self.ask(setup, gateway);
        }
        self.state.reading.clone()
    }
}

impl OpenClawApi {
    fn ask(&mut self, setup: &Setup, gateway: &Gateway) {
        let state = &mut self.state;
        let port = gateway.presence.port.or(self.settings.port).unwrap_or(DEFAULT_PORT);
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let known = state.listener.filter(|(at, _)| *at == address).map(|(_, socket)| socket);
        let (pid, user) = (gateway.visible_pid(), gateway.user);
        // Without the lock, the port is only a guess.
        let is_closed_for =
            |pid| gateway.presence.port.is_some() && process::is_port_closed(pid, port);
        // This is asked first, since a port that opens between the two questions would seem to be out of reach.
        let awaits_port = gateway.may_be_starting
            && !state.has_started
            && pid.or(gateway.outer_pid).is_some_and(is_closed_for);
        state.listener = process::own_listener(address, known, pid, user).map(|it| (address, it));
        let answer = match state.listener {
            Some(_) => state.exchange(|route| Ok(self.client.get(setup, address, route, None)?.1)),
            None => Err(Failure::Other(String::new())),
        };
        let is_starting = gateway.may_be_starting && !state.has_started;
        let is_new = gateway.started_at.is_some_and(|at| clock::age(at) < LISTENS_WITHIN);
        let is_listening = state.listener.is_some();
        self.listens_here =
            is_listening || (self.listens_here && (is_starting || state.has_started));
        let is_closed = || match (pid, gateway.outer_pid) {
            (Some(pid), _) => awaits_port || is_closed_for(pid),
            (None, Some(_)) => awaits_port,
            (None, None) => is_starting && !is_listening && (self.listens_here || is_new),
        };
        match answer {
            Ok(body) => {
                let account = account(&body, &self.settings.channels, state.reading.account.take());
                let unknown = || Account {
                    not_understood: Some("the answer of /startupz or /readyz has another form"),
                    ..Account::in_phase(GatewayState::Unknown)
                };
                (state.reading.contact, state.silences) = (Contact::Answering, 0);
                state.reading.account = Some(account.unwrap_or_else(unknown));
            }
            // It has TLS, another address or a network of its own.
            Err(Failure::Other(_)) if !is_closed() => {
                (state.reading.contact, state.reading.account) = (Contact::None, None);
            }
            // It closes its listener before it lets go of its lock.
            Err(Failure::Other(_)) if state.phase() == Some(GatewayState::Draining) => {}
            Err(Failure::Other(_)) if is_starting => {
                state.reading.account = Some(Account::in_phase(GatewayState::Starting));
            }
            // Loading its plugins keeps its event loop busy for seconds at a time.
            Err(_) if is_starting && state.phase() == Some(GatewayState::Starting) => {}
            Err(_) => {
                state.silences = state.silences.saturating_add(1);
                if setup.once || state.silences >= TIMEOUTS_FOR_A_HANG {
                    state.reading.contact = Contact::TimingOut;
                    state.reading.account.take_if(|it| it.phase == GatewayState::Starting);
                }
            }
        }
        state.reading.is_conclusive |=
            state.silences == 0 || state.reading.contact == Contact::TimingOut;
    }
}

impl ApiState {
    fn phase(&self) -> Option<GatewayState> {
        self.reading.account.as_ref().map(|account| account.phase)
    }

    /// `/readyz` names the steps of a start as it names channels, so it is asked only once the start is over.
    fn exchange(
        &mut self,
        mut get: impl FnMut(&str) -> Result<Value, Failure>,
    ) -> Result<Value, Failure> {
        if !self.has_started {
            let body = get("/startupz")?;
            self.reading.version = version(&body);
            if body["status"] != "started" {
                return Ok(body);
            }
            self.has_started = true;
        }
        get("/readyz")
    }
}

impl Settings {
    /// A config that does not parse is not in force, so the last one that did is kept.
    fn refresh(&mut self, setup: &Setup, gateway: &Gateway) {
        let config = self.config.get(&setup.home, gateway);
        if let Some(channels) = config.channels() {
            (self.channels, self.port) = (channels, config.port());
        }
    }
}

/// `None` for an answer that we do not understand.
fn account(body: &Value, configured: &[String], earlier: Option<Account>) -> Option<Account> {
    let names = |key: &str| body[key].as_array().into_iter().flatten().filter_map(Value::as_str);
    let fails = |name| names("failing").any(|it| it == name);
    let mut known = earlier.and_then(|it| it.platforms).unwrap_or_default();
    let is_store_down =
        names("failing").any(|it| it == "state-database" || it.starts_with("agent-database:"));
    // It is ready exactly when it names nothing as failing.
    let failing = body["failing"].as_array().filter(|it| it.iter().all(Value::is_string));
    let is_whole = failing.is_some_and(|it| body["ready"] == it.is_empty());
    let is_reload_failing = fails("plugin-reload")
        && !matches!(body["pluginReload"]["phase"].as_str(), Some("reloading" | "recovering"));
    let phase = match body["status"].as_str() {
        Some("starting") => return Some(Account::in_phase(GatewayState::Starting)),
        Some("draining") => GatewayState::Draining,
        _ if fails("gateway-draining") => GatewayState::Draining,
        _ if !is_whole => return None,
        _ if is_reload_failing || fails("internal") => GatewayState::Degraded,
        _ => GatewayState::Running,
    };
    let session_store_ok = Some(!is_store_down);
    // With any of these, the answer says nothing of the channels.
    if phase != GatewayState::Running || is_store_down || fails("plugin-reload") {
        let platforms = (!known.is_empty()).then_some(known);
        return Some(Account { platforms, session_store_ok, ..Account::in_phase(phase) });
    }
    let mut states = BTreeMap::new();
    states.extend(configured.iter().map(|name| (name.as_str(), PlatformState::Connected)));
    states.extend(names("suppressed").map(|name| (name, PlatformState::Paused)));
    // Never `Retrying`, for which the prober would restart a gateway. OpenClaw restarts its own channels.
    states.extend(names("failing").map(|name| (name, PlatformState::Disconnected)));
    let entries =
        states.into_iter().take(MAX_PLATFORMS).enumerate().map(|(index, (name, state))| {
            let name = platform_name(name, index);
            let updated_at = match known.remove(&name) {
                Some(entry) if entry.state != state => Some(Timestamp::now()),
                entry => entry.and_then(|entry| entry.updated_at),
            };
            (name, PlatformEntry { state, updated_at, ..PlatformEntry::default() })
        });
    Some(Account {
        platforms: Some(entries.collect()),
        session_store_ok,
        ..Account::in_phase(phase)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(body: &Value) -> String {
        let mut body = body.clone();
        if let Some(failing) = body["failing"].as_array().filter(|_| body["ready"].is_null()) {
            body["ready"] = failing.is_empty().into();
        }
        let Some(account) = account(&body, &["slack".into(), "telegram".into()], None) else {
            return "none".into();
        };
        let platforms = account.platforms.iter().flatten();
        let platforms: String =
            platforms.map(|(name, it)| format!(", {name} {}", it.state)).collect();
        let store = if account.session_store_ok == Some(false) { ", store down" } else { "" };
        format!("{}{platforms}{store}", account.phase)
    }

    #[test]
    fn each_answer_gives_a_phase_and_only_channels_become_platforms() {
        for (body, expected) in [
            (json!({"failing": []}), "running, slack connected, telegram connected"),
            (json!({"failing": ["telegram"]}), "running, slack connected, telegram disconnected"),
            (
                json!({"failing": [], "suppressed": ["slack"]}),
                "running, slack paused, telegram connected",
            ),
            (
                json!({"failing": ["/a path"]}),
                "running, unnamed-1 disconnected, slack connected, telegram connected",
            ),
            (json!({"failing": ["gateway-draining"]}), "draining"),
            (json!({"failing": ["agent-database:secret"]}), "running, store down"),
            (
                json!({"failing": ["plugin-reload"], "pluginReload": {"phase": "reloading"}}),
                "running",
            ),
            (
                json!({"failing": ["plugin-reload"], "pluginReload": {"phase": "failed"}}),
                "degraded",
            ),
            (json!({"status": "starting"}), "starting"),
            (json!({"failing": ["plugin-reload"], "pluginReload": {"phase": "new"}}), "degraded"),
            (json!({"status": "warming"}), "none"),
            (json!({"ready": false, "failing": []}), "none"),
            (json!({"ready": false, "failing": [{"name": "slack"}]}), "none"),
            (json!({"ready": true}), "none"),
            (Value::Null, "none"),
        ] {
            let sorted = |text: &str| {
                text.split(", ").map(String::from).collect::<std::collections::BTreeSet<_>>()
            };
            assert_eq!(sorted(&read(&body)), sorted(expected), "{body}");
        }
    }
}
