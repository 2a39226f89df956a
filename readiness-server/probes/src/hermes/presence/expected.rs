//! What each version of Hermes should have recorded, and what of that is missing or unknown to us.

use readiness_api::GatewayState;

use super::records::{Heartbeat, StateFile};
use crate::Version;
use crate::presence::{Gateway, LifeSigns};

// Each is the first version that was seen to have it.
const HEARTBEAT: Version = Version([0, 19, 0]);
const SOCKETS: Version = Version([0, 21, 5]);
const SESSION_STORE: Version = Version([0, 21, 5]);

pub(super) fn life_signs(gateway: &Gateway, heartbeat: Option<Heartbeat>) -> LifeSigns {
    if gateway.is_at_least(SOCKETS) || heartbeat.is_some_and(|beat| beat.tells_of_socket) {
        LifeSigns::HeartbeatAndSockets
    } else if gateway.is_at_least(HEARTBEAT) || heartbeat.is_some() {
        LifeSigns::Heartbeat
    } else {
        LifeSigns::None
    }
}

/// Each check that the process's own state file leaves blind, with the cause.
pub(super) fn gaps(gateway: &Gateway, state: &StateFile) -> Vec<(&'static str, &'static str)> {
    let has_store = state.has_session_store || gateway.is_at_least(SESSION_STORE);
    [
        (
            state.state == GatewayState::Unknown,
            ("gateway", "gateway_state.json has no known gateway_state"),
        ),
        (state.platforms.is_none(), ("platforms", "gateway_state.json has no map of platforms")),
        (
            has_store && state.session_store_ok.is_none(),
            ("session_store", "gateway_state.json has no known status of its session_store"),
        ),
    ]
    .into_iter()
    .filter_map(|(is_missing, gap)| is_missing.then_some(gap))
    .collect()
}
