//! A snapshot in Prometheus's text format. A count that is unknown has no sample.

pub(super) mod fleet;

use std::borrow::Cow;
use std::fmt::Write;

use readiness_api::internal::{DeclaredCheck, FLEET_ONLY};
use readiness_api::{Checks, PlatformState, ProcessState, Report};

use crate::publish::Snapshot;

/// `counts` publishes the fields of these checks under names of their own, or leaves them out.
const NAMED_BY_HAND: [&str; 5] = ["disk", "gateway", "background_queues", "process", "error_log"];

pub(super) fn render(snapshot: &Snapshot, refusals: u64) -> String {
    let mut text = Text::default();
    let report = &snapshot.report;
    text.family("build_info", "The sidecar's version.")
        .sample(&[("version", env!("CARGO_PKG_VERSION"))], flag(true));
    text.family("report_fresh", "1 while the checks are refreshing, as /livez says.")
        .sample(&[], flag(snapshot.working));
    text.family("auth_refusals_total", "Requests answered with 401.")
        .sample(&[], count(Some(refusals)));
    if report.platform == FLEET_ONLY {
        return text.out;
    }
    text.family("gateway_live", "1 while the gateway is alive, as /health says.")
        .sample(&[], flag(snapshot.live));
    text.family("gateway_ready", "1 while the gateway should get traffic, as /readyz says.")
        .sample(&[], flag(snapshot.ready));
    verdicts(&mut text, report);
    counts(&mut text, report);
    for check in Checks::DECLARED {
        if !check.fields.is_empty() && !NAMED_BY_HAND.contains(&check.name) {
            numeric_fields(&mut text, &report.readiness.checks, check);
        }
    }
    trends(&mut text, report);
    text.out
}

fn verdicts(text: &mut Text, report: &Report) {
    text.family("check_ok", "1 while a check is ok, 0 while it is degraded.");
    for (name, check) in report.checks() {
        text.sample(&[("check", name)], flag(check.is_ok()));
    }
    text.family("check_detail_info", "The detail of each check that has one.");
    for (name, check) in report.checks() {
        if let Some(detail) = check.detail {
            text.sample(&[("check", name), ("detail", detail.as_str())], flag(true));
        }
    }
    text.family("process_state", "1 for the state that the gateway's process is in.");
    for &state in ProcessState::ALL {
        text.sample(&[("state", state.as_str())], flag(state == report.process_state()));
    }
    text.family("platform_connected", "1 while a platform is connected.");
    for (name, platform) in &report.platforms {
        text.sample(&[("platform", name)], flag(platform.state == PlatformState::Connected));
    }
}

fn counts(text: &mut Text, report: &Report) {
    let checks = &report.readiness.checks;
    let (disk, queues) = (&checks.disk, &checks.background_queues);
    text.family("disk_used_ratio", "The share of the disk in use, as df has it.")
        .sample(&[], disk.used_percent.map(|percent| (percent * 10.0).round() / 1000.0));
    text.family("disk_free_bytes", "Bytes that may still be written.")
        .sample(&[], count(disk.free_bytes));
    text.family("disk_free_inodes", "Files that may still be made.")
        .sample(&[], count(disk.free_inodes));
    text.family("queue_items", "Work in hand.")
        .sample(&[("queue", "active_api_runs")], count(queues.active_api_runs))
        .sample(&[("queue", "process_completions")], count(queues.process_completions))
        .sample(&[("queue", "active_delegations")], count(queues.active_delegations));
    text.family("active_agents", "Messaging turns in hand.")
        .sample(&[], count(report.active_agents));
    text.family("recent_starts", "Starts of the gateway in the last hour.")
        .sample(&[], count(checks.process.as_ref().and_then(|process| process.recent_starts)));
    if let Some(log) = &checks.error_log {
        text.family("recent_errors", "Recent lines of the gateway's error log.")
            .sample(&[("kind", "errors")], count(log.errors))
            .sample(&[("kind", "provider")], count(log.provider))
            .sample(&[("kind", "lost_writes")], count(log.lost_writes));
    }
}

/// Publishes each field that holds a number as `readiness_CHECK_FIELD`.
fn numeric_fields(text: &mut Text, checks: &Checks, check: &DeclaredCheck) {
    let values = serde_json::to_value(checks).unwrap_or_default();
    for (field, help) in check.fields {
        if let value @ Some(_) = values[check.name][field].as_f64() {
            text.family(format!("{}_{field}", check.name), help.trim()).sample(&[], value);
        }
    }
}

fn trends(text: &mut Text, report: &Report) {
    let Some(disk) = report.trends.as_ref().and_then(|trends| trends.disk) else { return };
    text.family("disk_growth_bytes_per_second", "How fast the disk has filled in the last hour.")
        .sample(&[], Some(disk.growth_bytes_per_hour as f64 / 3600.0));
    text.family("disk_time_to_full_seconds", "When the disk will be full at that rate.")
        .sample(&[], count(disk.seconds_to_full));
}

fn flag(value: bool) -> Option<f64> {
    Some(f64::from(value))
}

fn count(value: Option<u64>) -> Option<f64> {
    value.map(|value| value as f64)
}

/// Writing to a `String` can't fail, so the results are dropped.
#[derive(Default)]
struct Text {
    out: String,
    name: Cow<'static, str>,
}

impl Text {
    fn family(&mut self, name: impl Into<Cow<'static, str>>, help: &str) -> &mut Self {
        let name = name.into();
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ =
            writeln!(self.out, "# HELP readiness_{name} {help}\n# TYPE readiness_{name} {kind}");
        self.name = name;
        self
    }

    fn sample(&mut self, labels: &[(&str, &str)], value: Option<f64>) -> &mut Self {
        let Some(value) = value else { return self };
        let pairs = labels.iter().map(|(label, text)| {
            let text = text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            format!("{label}=\"{text}\"")
        });
        let _ = match pairs.collect::<Vec<_>>().join(",").as_str() {
            "" => writeln!(self.out, "readiness_{} {value}", self.name),
            pairs => writeln!(self.out, "readiness_{}{{{pairs}}} {value}", self.name),
        };
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_field_that_holds_a_number_becomes_a_gauge() {
        let mut checks = Checks::default();
        checks.gateway.platforms = Some(2);
        let gateway = Checks::DECLARED.iter().find(|check| check.name == "gateway").unwrap();
        let mut text = Text::default();
        numeric_fields(&mut text, &checks, gateway);
        let expected = "# HELP readiness_gateway_platforms How many platforms it has.\n\
                        # TYPE readiness_gateway_platforms gauge\n\
                        readiness_gateway_platforms 2\n";
        assert_eq!(text.out, expected);
    }
}
