//! A sidecar with no gateway. Its report is about the prober, so that a probe can have a stuck one restarted.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use readiness_api::internal::FLEET_ONLY;
use readiness_api::{Detail, GatewayState, ProberState, Report};

use crate::auth::Authenticator;
use crate::gateway::self_report::{SelfReport, finish};
use crate::routes::Shared;

const INTERVAL: Duration = Duration::from_secs(1);

/// Returns with a first report, and keeps it fresh from then on.
pub(super) fn watch(auth: Authenticator) -> Arc<Shared> {
    let shared = Shared::new(finish(report(ProberState::NotSeen), &Report::default()), auth);
    let published = Arc::clone(&shared);
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(INTERVAL).await;
            let prober = published.fleet.at(Timestamp::now()).fleet.prober.state;
            let report = finish(report(prober), &published.publisher.latest().report);
            published.publisher.publish(report, Instant::now());
        }
    });
    shared
}

fn report(prober: ProberState) -> Report {
    let (state, outdated) = match prober {
        ProberState::Running => (GatewayState::Running, None),
        ProberState::Overdue => (GatewayState::Running, Some(Detail::HeartbeatStale)),
        _ => (GatewayState::Unknown, None),
    };
    SelfReport { name: FLEET_ONLY.into(), state, ..SelfReport::default() }.report(outdated)
}
