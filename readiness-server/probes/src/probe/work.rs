//! What the checks `turns` and `deliveries` have in common, whatever the kind of gateway.

use std::time::Duration;

use readiness_api::{Check, Detail, Report};

use crate::Options;

/// How far back turns and replies are counted.
pub(crate) const WINDOW: Duration = Duration::from_hours(1);
/// Judges a report's turns and replies again, by another `unanswered_after`.
pub(crate) fn rejudge(report: &mut Report, options: &Options) {
    let checks = &mut report.readiness.checks;
    let apply = |check: &mut Check, stuck: &mut Option<u64>, longest: Option<u64>, detail| {
        let Some(longest) = longest else { return };
        let is_stuck = longest >= options.unanswered_after.as_secs();
        *stuck = if is_stuck { Some(1).max(*stuck) } else { Some(0) };
        if check.is_ok() == is_stuck && (is_stuck || check.detail == Some(detail)) {
            *check = if is_stuck { Check::degraded(detail) } else { Check::ok() };
        }
    };
    if let Some(it) = &mut checks.turns {
        apply(&mut it.check, &mut it.stuck, it.stalled_seconds, Detail::TurnStuck);
    }
    if let Some(it) = &mut checks.deliveries {
        apply(&mut it.check, &mut it.stuck, it.oldest_wait_seconds, Detail::RepliesStuck);
    }
}
