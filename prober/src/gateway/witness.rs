//! When a gateway fell and rose. Its sidecar looks every second, and so knows that better than a run from cron.

use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use prober_policy::Stretch;
use readiness_api::{CheckName, History, ProcessState, Report};

use super::{Gateway, Product};
use crate::sys::http::Http;

/// Probes that are closer together than this know as much as the sidecar does.
const CLOSE: SignedDuration = SignedDuration::from_secs(2);

impl<P: Product> Gateway<P> {
    /// The times since the last probe for which the gateway was not up. `last` is the time of that probe's report,
    /// and is moved on. The sidecar is asked only if its report shows that something has happened.
    pub(super) async fn witnessed(
        &self,
        report: &Report,
        last: &mut Option<Timestamp>,
        http: &Http,
        state_dir: &Path,
    ) -> Option<Vec<Stretch>> {
        let (last, now) = (std::mem::replace(last, report.checked_at)?, report.checked_at?);
        let changed = report.readiness.checks.process.as_ref()?.check.since?;
        if changed <= last || now.duration_since(last) < CLOSE {
            return None;
        }
        stretches(&self.fetch_history(http, state_dir).await.ok()?, last, Timestamp::now())
    }
}

/// `None` unless the sidecar has watched for the whole time. Its clock may be another host's, so the times that are
/// returned go by `now`.
fn stretches(history: &History, last: Timestamp, now: Timestamp) -> Option<Vec<Stretch>> {
    let changes = history.changes.iter().filter(|it| it.check == CheckName::Process.as_str());
    let changes: Vec<_> = changes.filter(|it| it.until.is_none_or(|until| until > last)).collect();
    if changes.first()?.at > last || history.unknown.iter().any(|gap| gap.to > last) {
        return None;
    }
    let skew = now.duration_since(history.to?);
    let here = |at: Timestamp| at.checked_add(skew).unwrap_or(now);
    let mut stretches: Vec<Stretch> = Vec::new();
    for change in changes.into_iter().filter(|it| it.state != Some(ProcessState::Alive)) {
        let (from, to) = (here(change.at), change.until.map(here));
        match stretches.last_mut().filter(|it| it.to == Some(from)) {
            Some(earlier) => earlier.to = to,
            None => stretches.push(Stretch { from, to }),
        }
    }
    Some(stretches)
}
