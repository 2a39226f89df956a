//! Turns the degraded checks of a report into findings: what a page says of each, how soon, and whether a restart
//! may help.

use prober_policy::{Condition, Finding, FindingEffect, PendingFor, Priority, Reminders};
use readiness_api::{Check, Checks, Detail, PlatformState, Report};
use readiness_probes::{Cause, Look};

use super::report::loss;
use super::work;
use crate::sys::console::one_line;

/// The key of the finding that a gateway gave up while starting.
pub(super) const STARTUP_FAILED: &str = "startup_failed";
/// The key of the finding that a turn is stuck. It has another remedy than failing ones, so it is an alert of its own.
pub(super) const TURN_STUCK: &str = "turn_stuck";

/// Further jobs are paged once some of these are mended.
const MAX_JOBS: usize = 32;
const MAX_CAUSES: usize = 5;
/// All the causes of one finding share this, so that its summary fits a line of a page.
const CAUSE_CHARS: usize = 300;

/// The check that a finding's key is about. A key is `[PROFILE/]CHECK[ SUBJECT]`.
pub(crate) fn check_of(key: &str) -> &str {
    match key.split(' ').next().and_then(|first| first.rsplit('/').next()) {
        Some(TURN_STUCK) => "turns",
        check => check.unwrap_or(key),
    }
}

/// One degraded check, of the home or of another profile.
struct Fault<'a> {
    look: &'a Look,
    /// `None` for the home's own, and for a profile that only a sidecar has seen at fault.
    profile: Option<&'a str>,
    /// Those of its profile, or else of the whole gateway.
    checks: &'a Checks,
    name: &'static str,
    check: &'a Check,
}

pub(super) fn all(look: &Look, condition: Condition) -> Vec<Finding> {
    let mut faults = Vec::new();
    for (name, check) in look.report.checks().filter(|(_, check)| !check.is_ok()) {
        let of_profiles = look.profiles.iter().filter_map(|(profile, checks)| {
            let (_, check) = checks.iter().find(|(of, check)| *of == name && !check.is_ok())?;
            Some(Fault { look, profile: Some(profile), checks, name, check })
        });
        let of_profiles: Vec<_> = of_profiles.collect();
        if !check.other_profile || of_profiles.is_empty() {
            let checks = &look.report.readiness.checks;
            faults.push(Fault { look, profile: None, checks, name, check });
        }
        faults.extend(of_profiles);
    }
    faults.iter().flat_map(|fault| fault.findings(condition)).chain(pause(look)).collect()
}

impl Fault<'_> {
    /// Each job has a finding of its own, so that one which has been paged hides no other.
    fn findings(&self, condition: Condition) -> Vec<Finding> {
        let (name, detail) = (self.name, self.check.detail.unwrap_or_default());
        let profile = self.profile.map(|name| one_line(name, 64));
        let place = match &profile {
            Some(profile) => format!(" of the profile {profile}"),
            None if self.check.other_profile => " of a profile".into(),
            None => String::new(),
        };
        let of_jobs = causes_of(self.look, name, self.profile).filter_map(|cause| {
            let (job, detail) = cause.subject.as_ref()?;
            let key = format!("{name} {}", one_line(job, 64));
            let summary = format!("{name}{place}: {}", one_line(&cause.text, CAUSE_CHARS));
            self.weigh(*detail, Finding::new(key, summary, detail.advice()), condition)
        });
        let mut findings: Vec<_> = of_jobs.take(MAX_JOBS).collect();
        if findings.is_empty() {
            let summary = match self.check.detail {
                Some(detail) => format!("{name}{place}: {detail}"),
                None => format!("{name}{place} is degraded"),
            };
            findings.extend(self.weigh(
                detail,
                Finding::new(name, summary, detail.advice()),
                condition,
            ));
            for (finding, cause) in findings.iter_mut().zip(causes(self.look, name, self.profile)) {
                finding.summary += &format!(": {cause}");
            }
        }
        for finding in findings.iter_mut().filter(|_| !place.is_empty()) {
            finding.key = format!("{}/{}", profile.as_deref().unwrap_or_default(), finding.key);
        }
        findings
    }

    /// `None` for a check that only repeats the condition, or another check.
    fn weigh(&self, detail: Detail, plain: Finding, condition: Condition) -> Option<Finding> {
        let report = &self.look.report;
        let is_elsewhere = self.profile.is_some() || self.check.other_profile;
        let blocks = |finding: Finding, priority| {
            finding.paged(priority, PendingFor::Zero).with_effect(FindingEffect::BlocksRestart)
        };
        Some(match (self.name, detail) {
            ("process", Detail::StartupFailed) => blocks(
                Finding::new(STARTUP_FAILED, detail.as_str(), detail.advice()),
                Priority::Urgent,
            ),
            ("process", Detail::UpdateInProgress) => {
                blocks(Finding::new("update", detail.as_str(), detail.advice()), Priority::High)
            }
            ("process", _) | (_, Detail::ModelUnknown | Detail::NotChecked) => return None,
            ("gateway" | "platforms" | "scheduler", _) if condition != Condition::Up => {
                return None;
            }
            // It has a key of its own, so that it hides no fault that the check finds once it can see again.
            (name, Detail::NotUnderstood | Detail::Unreadable) => Finding {
                key: format!("{name} unread"),
                reminders: Reminders::Never,
                ..plain.paged(Priority::Normal, PendingFor::HungAfter)
            },
            _ if detail.is_own_fault() => plain,
            _ if detail.is_disk_full() => blocks(plain, Priority::Urgent),
            // One profile's fault blocks no restart, since the gateway still serves the others.
            _ if detail.is_config_invalid() && is_elsewhere => {
                plain.paged(Priority::High, PendingFor::Zero)
            }
            _ if detail.is_config_invalid() => invalid_config(plain.summary),
            (_, Detail::DbLocked | Detail::DbCannotOpen) => {
                plain.paged(Priority::Urgent, PendingFor::HungAfter)
            }
            // The usual advice is a restore of the home's own database.
            ("state_db", _) if is_elsewhere && loss(detail).is_some() => {
                let advice =
                    "Run `prober restore --all` to bring it back. That replaces nothing healthy.";
                Finding { advice: advice.into(), ..plain.paged(Priority::Urgent, PendingFor::Zero) }
            }
            ("state_db", _) => plain.paged(Priority::Urgent, PendingFor::Zero),
            (_, Detail::ProfileNotServed) => plain.paged(Priority::High, PendingFor::HungAfter),
            (_, Detail::NoPlatformConnected) => {
                about_platforms(report, plain).paged(Priority::High, PendingFor::HungAfter)
            }
            (_, Detail::PlatformDown) => about_platforms(report, plain),
            (_, Detail::SchedulerStalled) => plain.with_effect(FindingEffect::RestartMayHelp),
            _ => work::finding(report, self.checks, detail, plain),
        })
    }
}

/// Why a check is as it is, redacted and on one line.
pub(super) fn causes(look: &Look, check: &str, profile: Option<&str>) -> Option<String> {
    let of_check = causes_of(look, check, profile);
    // A page names the platforms that are down, each with its state.
    let is_listed = check == "platforms" && !look.report.platforms.is_empty();
    let all: Vec<_> = of_check.filter(|it| it.is_quote || !is_listed).collect();
    let each = CAUSE_CHARS.checked_div(all.len().min(MAX_CAUSES))?;
    let shown = all.iter().take(MAX_CAUSES).map(|cause| one_line(&cause.text, each));
    let rest = (all.len() > MAX_CAUSES).then(|| format!("and {} more", all.len() - MAX_CAUSES));
    Some(shown.chain(rest).collect::<Vec<_>>().join("; "))
}

fn causes_of<'a>(
    look: &'a Look,
    check: &'a str,
    profile: Option<&'a str>,
) -> impl Iterator<Item = &'a Cause> {
    look.causes.iter().filter(move |it| it.check == check && it.profile.as_deref() == profile)
}

fn pause(look: &Look) -> Option<Finding> {
    let check = look.report.readiness.checks.gateway.check;
    let detail = check.detail.filter(|detail| *detail == Detail::Paused)?;
    let (key, place) =
        if check.other_profile { ("paused profile", " in a profile") } else { ("paused", "") };
    let reason = causes(look, "gateway", None).map(|it| format!(" ({it})")).unwrap_or_default();
    let finding = Finding::new(key, format!("{detail}{place}{reason}"), detail.advice());
    let finding =
        finding.paged(Priority::Normal, PendingFor::Zero).with_effect(FindingEffect::Intended);
    Some(Finding { reminders: Reminders::Daily, ..finding })
}

pub(super) fn invalid_config(summary: String) -> Finding {
    let advice = "Mend the config, or run `prober restore` to bring back the last good one.";
    let finding = Finding::new("config", summary, advice).paged(Priority::High, PendingFor::Zero);
    finding.with_effect(FindingEffect::BlocksRestart)
}

/// A platform that has given up was refused its credentials or its port, which a restart does not change.
fn about_platforms(report: &Report, finding: Finding) -> Finding {
    let down = || {
        report.platforms.iter().filter(|(_, it)| {
            !matches!(it.state, PlatformState::Connected | PlatformState::Disabled)
        })
    };
    let named: Vec<_> = down()
        .take(8)
        .map(|(name, platform)| format!("{} is {}", one_line(name, 40), platform.state))
        .collect();
    let stuck = down().any(|(_, platform)| {
        matches!(platform.state, PlatformState::Retrying | PlatformState::Connecting)
    });
    let summary = format!("{} ({})", finding.summary, named.join(", "));
    Finding { summary, ..finding }.with_effect(if stuck {
        FindingEffect::RestartMayHelp
    } else {
        FindingEffect::None
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn checks(more: &Value) -> Checks {
        let names = ["state_db", "config", "model", "disk", "gateway", "background_queues"];
        let mut all: Value =
            names.into_iter().map(|name| (name, json!({"status": "ok"}))).collect();
        all.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        serde_json::from_value(all).unwrap()
    }

    fn look(all: &Value, quotes: &[(&str, Option<&str>, &str)]) -> Look {
        let mut look = Look::default();
        look.report.readiness.checks = checks(all);
        let cause = |&(check, profile, text): &(&str, Option<&str>, &str)| Cause {
            check: check.into(),
            profile: profile.map(Into::into),
            subject: None,
            text: text.into(),
            is_quote: true,
        };
        look.causes = quotes.iter().map(cause).collect();
        look
    }

    #[test]
    fn causes_are_redacted_put_on_one_line_and_counted_past_a_few() {
        let turns = json!({"turns": {"status": "degraded", "detail": "turns failing"}});
        let quote = ("turns", None, "HTTP 401:\nbad key sk-abcdefgh0123456789");
        let summary = &all(&look(&turns, &[quote; 7]), Condition::Up)[0].summary;
        assert!(
            summary.starts_with("turns: turns failing: HTTP 401: bad key [redacted]; "),
            "{summary}"
        );
        assert!(summary.ends_with("; and 2 more"), "{summary}");
    }

    #[test]
    fn a_profiles_fault_is_named_has_its_own_key_and_blocks_no_restart() {
        let config =
            json!({"status": "degraded", "detail": "invalid config", "other_profile": true});
        let mut look = look(&json!({"config": config}), &[("config", Some("work"), "line 3")]);
        assert_eq!(all(&look, Condition::Up)[0].summary, "config of a profile: invalid config");
        look.profiles.insert("work".into(), checks(&json!({"config": config})));
        let [finding] = &all(&look, Condition::Up)[..] else { panic!("one finding") };
        assert_eq!(finding.summary, "config of the profile work: invalid config: line 3");
        assert_eq!((&*finding.key, check_of(&finding.key)), ("work/config", "config"));
        assert_eq!(finding.effect, FindingEffect::None);
    }

    #[test]
    fn a_check_that_cannot_read_its_source_is_paged_once_and_restarts_nothing() {
        for name in Checks::DECLARED.iter().map(|it| it.name).filter(|name| *name != "process") {
            let blind = json!({name: {"status": "degraded", "detail": "records not understood"}});
            let [finding] = &all(&look(&blind, &[]), Condition::Up)[..] else { panic!("{name}") };
            assert_eq!(
                (finding.reminders, finding.effect),
                (Reminders::Never, FindingEffect::None)
            );
            assert_eq!(check_of(&finding.key), name);
        }
    }
}
