//! The bodies of `/health` and `/health/detailed`, and what follows from them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::lenient::or_none;
use crate::{
    ApiMetrics, ApiServer, Check, Checks, Detail, GatewayState, PlatformState, ProcessState,
    Status, Withheld,
};

/// The answer of a probe route.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Health {
    /// `ok` or `down`.
    pub status: Status,
    /// The kind of gateway.
    #[serde(default)]
    pub platform: String,
    /// The gateway's version. Null without its API.
    pub version: Option<String>,
}

/// How a gateway is. It has the counts and states of Hermes's own `/health/detailed`, by the same keys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Report {
    /// `degraded` if any check is.
    pub status: Status,
    /// The checks.
    pub readiness: Readiness,
    /// The kind of gateway.
    #[serde(default)]
    pub platform: String,
    /// The gateway's version. Null without its API.
    pub version: Option<String>,
    /// The gateway's phase.
    #[serde(default)]
    pub gateway_state: GatewayState,
    /// The platforms of the last known process, by name.
    #[serde(default)]
    pub platforms: BTreeMap<String, Platform>,
    /// What the gateway's own API counts. Null without that API, and for a version that counts nothing.
    #[serde(default, deserialize_with = "or_none")]
    pub api_server: Option<ApiServer>,
    /// The same as in `api_server`.
    #[serde(default, deserialize_with = "or_none")]
    pub metrics_today: Option<ApiMetrics>,
    /// The same as in `api_server`.
    #[serde(default, deserialize_with = "or_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_heartbeat: Option<Timestamp>,
    /// Messaging turns in hand.
    pub active_agents: Option<u64>,
    /// Whether it is running and has a messaging turn in hand.
    #[serde(default)]
    pub gateway_busy: bool,
    /// Whether it is running, and so could be asked to drain.
    #[serde(default)]
    pub gateway_drainable: bool,
    /// Always null.
    #[serde(default)]
    pub exit_reason: Withheld,
    /// When the gateway last recorded a change. This is no heartbeat.
    #[serde(default, deserialize_with = "or_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub updated_at: Option<Timestamp>,
    /// The live process's id in its own PID namespace.
    pub pid: Option<u32>,
    /// When this report was made.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub checked_at: Option<Timestamp>,
    /// An opaque name of the gateway's home.
    pub home_id: Option<String>,
    /// How the disk and the queues are moving. Absent until a sidecar has watched for a minute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trends: Option<crate::Trends>,
}

/// The checks and their sum.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Readiness {
    /// The same as the report's status.
    pub status: Status,
    /// Each check by name.
    pub checks: Checks,
}

/// One platform of the gateway.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Platform {
    /// Whether it is connected.
    #[serde(default)]
    pub state: PlatformState,
    /// Always null.
    #[serde(default)]
    pub error_code: Withheld,
    /// Always null.
    #[serde(default)]
    pub error_message: Withheld,
    /// When its state last changed.
    #[serde(default, deserialize_with = "or_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub updated_at: Option<Timestamp>,
    /// Whether the gateway thinks that it needs a person. Null for a version that does not say.
    #[serde(default, deserialize_with = "or_none")]
    pub needs_attention: Option<bool>,
    /// Since when it has been trying to connect again.
    #[serde(default, deserialize_with = "or_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub retrying_since: Option<Timestamp>,
}

impl Report {
    /// Each check that is present, by its wire name, the gravest subjects first.
    pub fn checks(&self) -> impl Iterator<Item = (&'static str, &Check)> {
        self.readiness.checks.iter()
    }

    /// Whether any check gives this detail.
    pub fn has(&self, detail: Detail) -> bool {
        self.checks().any(|(_, check)| check.detail == Some(detail))
    }

    /// Sets both overall statuses from the checks.
    #[doc(hidden)]
    pub fn sum_up(&mut self) {
        let all_ok = self.checks().all(|(_, check)| check.is_ok());
        self.status = if all_ok { Status::Ok } else { Status::Degraded };
        self.readiness.status = self.status;
    }

    /// What the process is doing. A report with no `process` check came from the gateway itself, which
    /// therefore lives.
    pub fn process_state(&self) -> ProcessState {
        match (&self.readiness.checks.process, self.status, self.gateway_state) {
            (Some(process), ..) => process.state,
            (None, Status::Unknown, _) => ProcessState::Unknown,
            (None, _, GatewayState::Starting) => ProcessState::Starting,
            (None, ..) => ProcessState::Alive,
        }
    }

    /// Whether the gateway is alive: the question of `/health`.
    pub fn is_live(&self) -> bool {
        matches!(self.process_state(), ProcessState::Alive | ProcessState::Starting)
    }

    /// Whether the gateway should get traffic: the question of `/readyz`.
    ///
    /// A check that could not be made does not take a live gateway out of service, and neither does a lost
    /// state file, or the database of one profile among several.
    pub fn is_ready(&self) -> bool {
        let Checks { state_db, disk, gateway, .. } = &self.readiness.checks;
        let takes_work = matches!(
            self.gateway_state,
            GatewayState::Running | GatewayState::Degraded | GatewayState::Unknown
        );
        let db_usable = state_db.is_ok()
            || state_db.other_profile
            || state_db.detail.is_some_and(Detail::is_own_fault);
        let disk_full = disk.check.detail.is_some_and(Detail::is_disk_full);
        let cut_off = gateway.platforms > Some(0) && gateway.connected_platforms == Some(0);
        self.process_state() == ProcessState::Alive
            && takes_work
            && db_usable
            && !disk_full
            && !cut_off
    }

    /// The body of a probe route whose question has this answer.
    #[doc(hidden)]
    pub fn health(&self, answer: bool) -> Health {
        Health {
            status: if answer { Status::Ok } else { Status::Down },
            platform: self.platform.clone(),
            version: self.version.clone(),
        }
    }
}

#[cfg(test)]
mod tests;
