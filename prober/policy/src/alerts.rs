//! Findings over time: when one has lasted long enough to page, and when it is resolved.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::bounded::keep_last;
use crate::context::Context;
use crate::deadlines::Deadline;
use crate::messages::{findings, pages};
use crate::notification::LastNotified;
use crate::time::Tick;
use crate::{
    Action, Finding, FindingEffect, Instance, NotificationKind, Observation, PendingFor, Priority,
    Request,
};

const ERROR_BURST: &str = "error_burst";
const ERROR_SAMPLES_KEPT: usize = 256;

/// The alerts of one target, by the key of their finding.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Alerts(BTreeMap<String, AlertState>);

/// A finding that is present, or was until lately. Gaps shorter than `resolve_after` do not end it,
/// so a check that hovers at its threshold stays one alert.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct AlertState {
    summary: String,
    since: Tick,
    /// Since when one process has had the finding at every probe.
    unbroken_since: Option<Tick>,
    clear_since: Option<Tick>,
    /// It is not about the target.
    #[serde(rename = "apart")]
    independent: bool,
    /// A person wants it so.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    intended: bool,
    #[serde(rename = "told")]
    last_notified: Option<LastNotified>,
    /// It has had the one restart that it is allowed.
    restarted: bool,
    /// When that was, if the finding needed it. The alert is then kept after its end, to know a relapse.
    #[serde(skip_serializing_if = "Option::is_none")]
    needed_restart: Option<Tick>,
    repaired: Option<Tick>,
}

/// Counts of logged errors within the burst window.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct ErrorCounts(Vec<(Tick, u32)>);

impl Alerts {
    /// A process is not charged with the time that the last one was degraded, or that its own
    /// condition was unknown.
    pub(crate) fn restart_timers(&mut self) {
        self.0.retain(|_, alert| {
            alert.unbroken_since = None;
            alert.independent || alert.last_notified.is_some() || alert.restarted
        });
    }

    pub(crate) fn forget_if_pending(&mut self, key: &str) {
        self.0.retain(|it, alert| it != key || alert.last_notified.is_some());
    }

    /// Pages the findings that have lasted, in one notification, and runs the repairs that are due.
    pub(crate) fn trigger(&mut self, findings: &[&Finding], cx: &mut Context) {
        let mut due = Vec::new();
        for &finding in findings {
            if self.0.get(&finding.key).is_none_or(|alert| alert.clear_since.is_some()) {
                cx.log(&finding.summary);
            }
            let alert = self.open(finding, cx);
            alert.record(finding, cx);
            alert.repair_if_due(finding, cx);
            let is_relapse = alert.needed_restart.is_some();
            let finding = if is_relapse { findings::relapse(finding) } else { finding.clone() };
            due.extend(alert.take_due(&finding, cx).map(|kind| (kind, finding)));
        }
        due.sort_by_key(|(kind, it)| {
            (*kind == NotificationKind::Reminder, it.is_intended(), Reverse(it.priority))
        });
        if let Some((&(kind, ref first), rest)) = due.split_first() {
            let rest = rest.iter().map(|(_, finding)| finding);
            let priority = rest.clone().map(|it| it.priority).fold(first.priority, Ord::max);
            let keys = due.iter().map(|(_, finding)| finding.key.clone()).collect();
            cx.notify_of_findings(keys, kind, priority, pages::needs_attention(kind, first, rest));
        }
    }

    /// Resolves the alerts whose findings have stayed away, in one notification. While the target
    /// is not up, its own findings cannot be seen, which does not mean that they have gone.
    pub(crate) fn resolve(
        &mut self,
        findings: &[&Finding],
        is_up: bool,
        errors: &mut ErrorCounts,
        cx: &mut Context,
    ) {
        let over = self.0.extract_if(.., |key, alert| {
            if !(is_up || alert.independent) || findings.iter().any(|it| it.key == *key) {
                return false;
            }
            alert.unbroken_since = None;
            let clear_since = *alert.clear_since.get_or_insert(cx.tick);
            alert.intended || cx.has_passed(Deadline::Resolve, clear_since)
        });
        let mut resolved = Vec::new();
        for (key, alert) in over.collect::<Vec<_>>() {
            if key == ERROR_BURST {
                errors.0.clear();
            }
            if let Some(last) = alert.last_notified {
                let lasted = alert.clear_since.unwrap_or(cx.tick).since(alert.since);
                let line = pages::resolved_alert(&alert.summary, lasted);
                resolved.push((last.priority, line, alert.intended, key.clone()));
            }
            if alert.needed_restart.is_some_and(|at| !cx.has_passed(Deadline::Relapse, at)) {
                self.0.insert(key, AlertState { last_notified: None, ..alert });
            }
        }
        resolved.sort_by_key(|(priority, ..)| Reverse(*priority));
        if let Some(((priority, first, was_intended, _), rest)) = resolved.split_first() {
            let text =
                pages::alerts_resolved(first, *was_intended, rest.iter().map(|(_, line, ..)| line));
            let keys = resolved.iter().map(|(.., key)| key.clone()).collect();
            cx.notify_of_findings(keys, NotificationKind::Resolved, *priority, text);
        }
    }

    /// The finding that is due its one restart: it was paged, it has lasted, and work in flight has
    /// been given its time.
    pub(crate) fn due_restart<'p>(
        &self,
        probe: &'p Observation,
        last_instance: Option<&Instance>,
        cx: &Context,
    ) -> Option<&'p Finding> {
        let is_enabled = !cx.length(Deadline::DegradedRestart { busy: false }).is_zero();
        if !is_enabled || probe.instance.as_ref() != last_instance {
            return None;
        }
        let is_due = |alert: &AlertState, deadline| {
            !alert.restarted
                && (alert.last_notified.is_some() || cx.is_muted())
                && alert.unbroken_since.is_some_and(|since| cx.has_passed(deadline, since))
        };
        probe.findings.iter().find(|finding| {
            let deadline = match finding.effect {
                FindingEffect::RestartMayHelp => Deadline::DegradedRestart { busy: probe.busy },
                FindingEffect::NeedsRestart if !probe.busy => Deadline::NeededRestart,
                _ => return false,
            };
            self.0.get(&finding.key).is_some_and(|alert| is_due(alert, deadline))
        })
    }

    /// The finding that a host check wants a restart for. It too gets one, and waits for work in flight.
    pub(crate) fn requested_restart<'p>(
        &self,
        probe: &'p Observation,
        cx: &Context,
    ) -> Option<&'p Finding> {
        probe.findings.iter().find(|finding| {
            let alert = self.0.get(&finding.key);
            let since = alert.and_then(|alert| alert.unbroken_since).unwrap_or(cx.tick);
            cx.controls
                .requests
                .contains(&Request::RestartForFinding { finding: finding.key.clone() })
                && alert.is_none_or(|alert| !alert.restarted)
                && (!probe.busy || cx.has_passed(Deadline::Busy, since))
        })
    }

    /// A restart for one finding counts as the one restart of every present alert.
    pub(crate) fn mark_restarted(&mut self, cause: &Finding, cx: &Context) {
        self.open(cause, cx).needed_restart =
            (cause.effect == FindingEffect::NeedsRestart).then_some(cx.tick);
        self.0.values_mut().for_each(|alert| alert.restarted = true);
    }

    fn open(&mut self, finding: &Finding, cx: &Context) -> &mut AlertState {
        self.0.entry(finding.key.clone()).or_insert_with(|| AlertState {
            summary: finding.summary.clone(),
            since: cx.tick,
            ..AlertState::default()
        })
    }
}

impl AlertState {
    fn record(&mut self, finding: &Finding, cx: &Context) {
        if self.clear_since.is_some_and(|since| cx.has_passed(Deadline::Resolve, since))
            && self.needed_restart.is_some()
            && self.last_notified.is_none()
        {
            self.since = cx.tick;
        }
        self.summary.clone_from(&finding.summary);
        self.unbroken_since.get_or_insert(cx.tick);
        (self.clear_since, self.independent) = (None, finding.is_independent());
        self.intended = finding.is_intended();
    }

    fn take_due(&mut self, finding: &Finding, cx: &Context) -> Option<NotificationKind> {
        let is_pending = !cx.has_passed(Deadline::Pending(finding.pending_for), self.since);
        if is_pending || cx.is_muted() {
            return None;
        }
        LastNotified::take_due(
            &mut self.last_notified,
            finding.priority,
            false,
            finding.reminders,
            cx,
        )
    }

    fn repair_if_due(&mut self, finding: &Finding, cx: &mut Context) {
        let is_due = self.repaired.is_none_or(|last| cx.has_passed(Deadline::Repair, last));
        if finding.effect == FindingEffect::Repairable && is_due && !cx.is_paused() {
            self.repaired = Some(cx.tick);
            cx.act(Action::Repair(finding.key.clone()));
        }
    }
}

impl ErrorCounts {
    /// Returns a finding only at a probe that adds errors to a burst, so that it ends when they stop.
    pub(crate) fn record(
        &mut self,
        new_errors: u32,
        last: Option<&str>,
        cx: &Context,
    ) -> Option<Finding> {
        self.0.retain(|(at, _)| !cx.has_passed(Deadline::ErrorBurstWindow, *at));
        if new_errors == 0 {
            return None;
        }
        self.0.push((cx.tick, new_errors));
        keep_last(&mut self.0, ERROR_SAMPLES_KEPT);
        let total = self.0.iter().fold(0u32, |total, (_, count)| total.saturating_add(*count));
        (total >= cx.thresholds.error_burst_threshold).then(|| {
            findings::error_burst(ERROR_BURST, total, last, cx.length(Deadline::ErrorBurstWindow))
                .paged(Priority::High, PendingFor::Zero)
        })
    }
}
