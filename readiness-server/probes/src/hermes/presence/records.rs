//! The files in which a gateway describes its process. Any field may be absent or of another type.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use readiness_api::internal::{MAX_PLATFORMS, platform_name};
use readiness_api::{GatewayState, PlatformState};
use serde_json::Value;

use crate::files::{self, ReadError};
use crate::presence::PlatformEntry;
use crate::process::Identity;
use crate::{clock, version};

const MAX_BYTES: u64 = 256 * 1024;
pub(super) const MAX_PROFILES: usize = 64;

/// A process, as the pid file, the lock file and the state file each name it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Record {
    /// With a start time of 0 where none was recorded.
    pub(crate) identity: Identity,
    pub(crate) argv: Vec<String>,
    pub(crate) written: Timestamp,
    /// The file's owner, and so the gateway's user.
    pub(crate) owner: Option<u32>,
    /// It names a purpose, as a command does that has locked the home for maintenance.
    pub(crate) has_purpose: bool,
}

impl Record {
    pub(crate) fn names(&self, process: Identity) -> bool {
        let is_vague = self.identity.start_time == 0 || process.start_time == 0;
        self.identity == process || (is_vague && self.identity.pid == process.pid)
    }
}

/// `gateway_state.json`.
#[derive(Clone, Debug, Default)]
pub(crate) struct StateFile {
    pub(crate) record: Option<Record>,
    pub(crate) state: GatewayState,
    pub(crate) restart_requested: bool,
    /// It gave a reason of its own for exiting. A person's stop has none.
    pub(crate) exit_reason: Option<String>,
    pub(crate) active_agents: Option<u64>,
    pub(crate) updated_at: Option<Timestamp>,
    pub(crate) platforms: Option<BTreeMap<String, PlatformEntry>>,
    /// `None` unless it has a word that we know.
    pub(crate) session_store_ok: Option<bool>,
    pub(crate) has_session_store: bool,
    /// Each is one plain folder name.
    pub(crate) served_profiles: Vec<String>,
    /// The profiles that it could not serve, each with its reason.
    pub(crate) parked_profiles: Vec<(String, String)>,
    pub(crate) version: Option<String>,
}

/// `state/gateway.heartbeat`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Heartbeat {
    pub(crate) pid: Option<u32>,
    pub(crate) at: Timestamp,
    pub(crate) monotonic: Option<f64>,
    pub(crate) process_started: Option<Timestamp>,
    /// It is of a version whose event loop has a socket.
    pub(crate) tells_of_socket: bool,
    pub(crate) loop_port: Option<u16>,
    pub(crate) written: Timestamp,
}

struct Json {
    value: Value,
    written: Timestamp,
    owner: Option<u32>,
}

impl Json {
    /// Junk reads as `null`.
    fn load(path: &Path) -> Result<Self, ReadError> {
        let (bytes, metadata) = files::read_with_metadata(path, MAX_BYTES)?;
        let value = serde_json::from_str(&files::text(&bytes)).unwrap_or_default();
        Ok(Self { value, written: clock::modified(&metadata), owner: files::owner(&metadata) })
    }

    fn record(&self) -> Option<Record> {
        // Old gateways wrote a bare pid.
        let pid = self.value.get("pid").unwrap_or(&self.value);
        let argv = self.value["argv"].as_array().into_iter().flatten().filter_map(Value::as_str);
        Some(Record {
            identity: identity(pid, &self.value["start_time"])?,
            argv: argv.take(16).map(str::to_owned).collect(),
            written: self.written,
            owner: self.owner,
            has_purpose: words(&self.value["purpose"]).is_some(),
        })
    }
}

fn pid(value: &Value) -> Option<u32> {
    let pid = value.as_u64().or_else(|| value.as_str()?.parse().ok())?;
    u32::try_from(pid).ok().filter(|&pid| pid > 0)
}

fn identity(pid_value: &Value, start_time: &Value) -> Option<Identity> {
    Some(Identity { pid: pid(pid_value)?, start_time: start_time.as_u64().unwrap_or(0) })
}

/// Free text, or whatever stands in its place.
fn words(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
        other => Some(other.to_string()),
    }
}

fn time(value: &Value) -> Option<Timestamp> {
    let at = match value {
        Value::String(text) => text.parse().ok(),
        other => clock::from_epoch(other.as_f64()?),
    };
    at.filter(|&at| at >= Timestamp::UNIX_EPOCH)
}

pub(super) fn load_record(path: &Path) -> Result<Option<Record>, ReadError> {
    Json::load(path).map(|json| json.record())
}

pub(super) fn load_state(path: &Path) -> Result<StateFile, ReadError> {
    Json::load(path).map(|json| state_file(&json))
}

fn state_file(json: &Json) -> StateFile {
    let value = &json.value;
    let store = &value["session_store"];
    let platforms = value["platforms"].as_object().map(|all| {
        let named = |(index, (name, entry)): (_, (&String, _))| {
            (platform_name(name, index), platform(entry))
        };
        all.iter().take(MAX_PLATFORMS).enumerate().map(named).collect()
    });
    StateFile {
        record: value.is_object().then(|| json.record()).flatten(),
        state: GatewayState::parse(value["gateway_state"].as_str().unwrap_or("")),
        restart_requested: value["restart_requested"] == true,
        exit_reason: words(&value["exit_reason"]),
        active_agents: value["active_agents"].as_u64(),
        updated_at: time(&value["updated_at"]),
        platforms,
        served_profiles: profiles(&value["served_profiles"]).map(|(name, _)| name).collect(),
        parked_profiles: profiles(&value["parked_profiles"]).collect(),
        version: value["code_version"].as_str().and_then(version::numbers_of).map(Into::into),
        session_store_ok: match store.get("status").unwrap_or(store).as_str() {
            Some("ok") => Some(true),
            Some("unavailable" | "retrying") => Some(false),
            _ => None,
        },
        has_session_store: !store.is_null(),
    }
}

/// The names in a list, or the keys of a map with their values.
fn profiles(value: &Value) -> impl Iterator<Item = (String, String)> {
    let listed = value.as_array().into_iter().flatten().filter_map(|it| Some((it.as_str()?, "")));
    let mapped = value.as_object().into_iter().flatten();
    listed
        .chain(mapped.map(|(name, it)| (name.as_str(), it.as_str().unwrap_or_default())))
        // The profile `default` is the home itself, though a folder of that name may exist.
        .filter(|(name, _)| {
            *name != "default" && Path::new(name).file_name() == Some(name.as_ref())
        })
        .take(MAX_PROFILES)
        .map(|(name, reason)| (name.into(), reason.into()))
}

fn platform(entry: &Value) -> PlatformEntry {
    let state = entry["state"].as_str().or(entry["status"].as_str());
    PlatformEntry {
        state: PlatformState::parse(state.unwrap_or("")),
        updated_at: time(&entry["updated_at"]),
        writer: identity(&entry["writer_pid"], &entry["writer_start_time"]),
        error: words(&entry["error_message"]).or_else(|| words(&entry["error_code"])),
        needs_attention: entry["needs_attention"].as_bool(),
        retrying_since: time(&entry["retrying_since"]),
    }
}

pub(super) fn load_heartbeat(path: &Path) -> Result<Heartbeat, ReadError> {
    let Json { value, written, .. } = Json::load(path)?;
    Ok(Heartbeat {
        pid: pid(&value["pid"]),
        at: time(&value["updated_at"]).unwrap_or(written),
        monotonic: value["monotonic"].as_f64(),
        process_started: time(&value["start_time"]),
        tells_of_socket: value.get("loop_tick_socket").is_some(),
        loop_port: value["loop_tick_tcp_port"].as_u64().and_then(|port| port.try_into().ok()),
        written,
    })
}

pub(super) fn load_starts(path: &Path) -> Result<Vec<Timestamp>, ReadError> {
    let text = files::tail(path, 64 * 1024, 1000)?;
    let mut starts: Vec<_> =
        text.lines().filter_map(|line| clock::from_epoch(line.trim().parse().ok()?)).collect();
    starts.sort_unstable();
    Ok(starts)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use readiness_api::internal::MAX_NAME_LENGTH;
    use serde_json::json;

    use super::*;

    fn any_json() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<i64>().prop_map(Value::from),
            any::<f64>().prop_map(Value::from),
            "\\PC{0,60}".prop_map(Value::from),
        ];
        let key =
            "pid|start_time|argv|platforms|state|updated_at|session_store|writer_pid|\\PC{0,60}";
        leaf.prop_recursive(3, 30, 6, move |inner| {
            prop::collection::btree_map(key, inner, 0..6).prop_map(|map| json!(map))
        })
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_json_is_read_and_gives_only_plain_names(mut value in any_json(), platforms in any_json()) {
            if value.is_object() {
                value["platforms"] = platforms;
            }
            let state = state_file(&Json { value, written: Timestamp::UNIX_EPOCH, owner: None });
            for name in state.platforms.unwrap_or_default().keys() {
                prop_assert!(name.len() <= MAX_NAME_LENGTH);
                prop_assert!(name.chars().all(|c| c.is_ascii_graphic() && !"<>\"'&/\\".contains(c)));
            }
        }
    }
}
