//! What a home says of how its last gateway ended.

use readiness_api::{Detail, GatewayState};
use readiness_probes::hermes_layout::STATE_FILE;
use readiness_probes::{Home, Presence, exit_log};

use crate::gateway::home::modified;
use crate::supervisor::Ending;

pub(super) fn read(home: &Home, presence: &Presence) -> Ending {
    if matches!(presence.detail, Some(Detail::StartupFailed | Detail::StoppedItself)) {
        return Ending::GaveUp;
    }
    let was_told = match presence.gateway_state {
        _ if presence.exists() || presence.restart_requested => false,
        GatewayState::Stopped => true,
        // After a bare SIGTERM, Hermes shuts down in order and records `running` again. It leaves no
        // marker if it had to cut work off.
        GatewayState::Running => {
            home.join(".clean_shutdown").exists()
                || exit_log::run_of(home, presence.identity)
                    .is_some_and(|it| it.ended_unannounced())
        }
        _ => false,
    };
    let last_word = modified(home, STATE_FILE).and_then(|at| at.try_into().ok());
    last_word.filter(|_| was_told).map_or(Ending::Unknown, Ending::Told)
}
