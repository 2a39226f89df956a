//! Feeds the routes from the probes of a gateway's home.

use std::sync::Arc;
use std::time::Instant;

use readiness_api::Report;
use readiness_probes::usage::Meter;
use readiness_probes::{Home, Options, Sampler};

use crate::auth::Authenticator;
use crate::routes::Shared;

/// Blocks for the first report, up to two seconds. The probes stop when the routes are dropped.
pub(crate) fn watch(
    home: Home,
    options: Options,
    meter: Meter,
    auth: Authenticator,
) -> Arc<Shared> {
    let sampler = Sampler::start_with(home, options, meter.clone());
    let mut reports = sampler.subscribe();
    let shared = Shared::new(Report::clone(&reports.borrow_and_update()), auth);
    shared.publisher.take_usage_from(move || meter.days());
    let weak = Arc::downgrade(&shared);
    tokio::spawn(async move {
        let _sampling = sampler;
        while reports.changed().await.is_ok() {
            let Some(shared) = weak.upgrade() else { return };
            let report = Report::clone(&reports.borrow_and_update());
            shared.publisher.publish(report, Instant::now());
        }
    });
    shared
}
