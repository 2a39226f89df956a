//! A readiness report as the facts of a probe.

use prober_policy::{Facts, Reported, Seen};
use readiness_api::{Detail, Report};
use readiness_probes::Look;

use crate::sys::console::one_line;
use crate::target::ProbeResult;

const NAME_CHARS: usize = 64;
const CAUSE_CHARS: usize = 300;

/// `source` says who gave the report.
pub(super) fn probe_of(look: Look, source: &'static str) -> ProbeResult {
    let Look { report, mut causes, profiles, .. } = look;
    for cause in &mut causes {
        cause.text = one_line(&cause.text, CAUSE_CHARS);
        let names = cause.profile.iter_mut().chain(cause.subject.iter_mut().map(|it| &mut it.0));
        names.for_each(|name| *name = one_line(name, NAME_CHARS));
    }
    let profiles =
        profiles.into_iter().map(|(name, it)| (one_line(&name, NAME_CHARS), it)).collect();
    let checks = &report.readiness.checks;
    let instance = checks.process.as_ref().and_then(|it| it.instance.as_deref());
    // Redaction begins by reading every secret, and a healthy run should have no need of that.
    let is_opaque = |it: &str| it.len() == 16 && it.bytes().all(|it| it.is_ascii_hexdigit());
    let instance =
        instance.map(|it| if is_opaque(it) { it.into() } else { one_line(it, NAME_CHARS) });
    let out_of_disk = checks.disk.check.detail.is_some_and(Detail::is_disk_full);
    let facts = Facts::of(Seen::Report(Reported { report, causes, profiles }.into()));
    ProbeResult {
        source: Some(source),
        out_of_disk,
        ..ProbeResult::new(Facts { instance, ..facts })
    }
}

/// The verdicts of a report, and the counts that tell a second fault of a kind from the first.
pub(super) fn gist(report: &Report) -> String {
    let checks = &report.readiness.checks;
    let verdicts = report.checks().map(|(_, it)| (it.status, it.detail, it.other_profile));
    let platforms = report.platforms.values().map(|it| it.state);
    let subjects = (
        checks.process.as_ref().map(|it| &it.instance),
        checks.jobs.as_ref().map(|it| [it.failed, it.undelivered, it.unscheduled]),
        checks.deliveries.as_ref().map(|it| &it.failing_platforms),
        checks.chats.as_ref().map(|it| it.failing),
        checks.mcp.as_ref().map(|it| it.failed),
    );
    format!("{:?}", (verdicts.collect::<Vec<_>>(), platforms.collect::<Vec<_>>(), subjects))
}
