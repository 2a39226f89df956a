//! One gateway can serve several profiles, each with a home of its own. A report has one set of checks for all.

use std::collections::BTreeMap;

use readiness_api::{Check, Checks, DeliveriesCheck, Detail, ErrorLogCheck, JobsCheck, TurnsCheck};

use super::{CheckProbe, Probe, Setup};
use crate::draft::Draft;
use crate::presence::Gateway;

/// Runs a probe in the home, and in each other profile that its gateway serves.
pub(crate) struct EachProfile<P> {
    own: P,
    others: BTreeMap<String, (Setup, P)>,
    /// How many times slow work has been done. Each profile gets its turn.
    rounds: usize,
}

impl<P: Probe> Probe for EachProfile<P> {
    const NAME: &'static str = P::NAME;
    type Reading = (P::Reading, Vec<(String, P::Reading)>);

    fn new(setup: &Setup) -> Self {
        Self { own: P::new(setup), others: BTreeMap::new(), rounds: 0 }
    }

    fn read(&mut self, setup: &Setup, gateway: &Gateway) -> Self::Reading {
        self.others.retain(|name, _| gateway.profiles.contains_key(name));
        let others = gateway.profiles.iter().map(|(name, home)| {
            let (setup, probe) = self.others.entry(name.clone()).or_insert_with(|| {
                let served_by = Some(setup.home.clone());
                let setup = Setup { home: home.clone(), served_by, ..setup.clone() };
                let probe = P::new(&setup);
                (setup, probe)
            });
            (name.clone(), probe.read(setup, gateway))
        });
        let others = others.collect();
        (self.own.read(setup, gateway), others)
    }

    fn after_reading(&mut self, setup: &Setup) {
        self.rounds = (self.rounds + 1) % (self.others.len() + 1);
        match self.others.values_mut().nth(self.rounds) {
            Some((setup, probe)) => probe.after_reading(setup),
            None => self.own.after_reading(setup),
        }
    }
}

impl<P: CheckProbe> CheckProbe for EachProfile<P> {
    fn report((own, others): Self::Reading, draft: &mut Draft<'_>) {
        P::report(own, draft);
        for (name, reading) in others {
            draft.in_profile(name, |draft| P::report(reading, draft));
        }
    }

    fn report_fault(fault: Detail, draft: &mut Draft<'_>) {
        P::report_fault(fault, draft);
    }
}

/// The checks of a profile before any probe has reported.
pub(crate) fn no_checks() -> Checks {
    let mut checks = Checks::default();
    checks.iter_mut().for_each(|(_, check)| *check = Check::ok());
    checks
}

/// Adds a profile's checks to those of the whole gateway. The first fault of each check stands.
pub(crate) fn merge(all: &mut Checks, profile: &Checks) {
    merge_counts(&mut all.turns, &profile.turns, add_turns);
    merge_counts(&mut all.deliveries, &profile.deliveries, add_deliveries);
    merge_counts(&mut all.jobs, &profile.jobs, add_jobs);
    merge_counts(&mut all.error_log, &profile.error_log, add_errors);
    merge_counts(&mut all.chats, &profile.chats, |all, one| add(&mut all.failing, one.failing));
    merge_counts(&mut all.fallback, &profile.fallback, |all, one| {
        all.turns_in_a_row = all.turns_in_a_row.max(one.turns_in_a_row);
    });
    merge_counts(&mut all.mcp, &profile.mcp, |all, one| {
        add(&mut all.servers, one.servers);
        add(&mut all.failed, one.failed);
    });
    // The gateway's API counts those of every profile, and its databases each count their own.
    let (ours, theirs) = (&mut all.background_queues, &profile.background_queues);
    ours.active_delegations = ours.active_delegations.max(theirs.active_delegations);
    for (name, theirs) in profile.iter() {
        let is_new = all.iter().all(|(known, it)| known != name || *it == Check::default());
        if let Some(ours) = all.entry(name)
            && (is_new || ours.is_ok() && !theirs.is_ok())
        {
            *ours = *theirs;
            ours.other_profile = !theirs.is_ok();
        }
    }
}

fn merge_counts<T: Default>(all: &mut Option<T>, profile: &Option<T>, add: fn(&mut T, &T)) {
    if let Some(profile) = profile {
        add(all.get_or_insert_default(), profile);
    }
}

/// The sum of the counts that are known. A profile that cannot be counted degrades the check.
fn add(total: &mut Option<u64>, count: Option<u64>) {
    *total = total.zip(count).map(|(a, b)| a.saturating_add(b)).or(*total).or(count);
}

fn add_turns(all: &mut TurnsCheck, one: &TurnsCheck) {
    add(&mut all.waiting, one.waiting);
    add(&mut all.stuck, one.stuck);
    add(&mut all.answered, one.answered);
    add(&mut all.failed, one.failed);
    add(&mut all.awaiting_model, one.awaiting_model);
    add(&mut all.background, one.background);
    add(&mut all.retrying, one.retrying);
    add(&mut all.past_timeouts, one.past_timeouts);
    all.failed_in_a_row = all.failed_in_a_row.max(one.failed_in_a_row);
    all.oldest_wait_seconds = all.oldest_wait_seconds.max(one.oldest_wait_seconds);
    all.stalled_seconds = all.stalled_seconds.max(one.stalled_seconds);
    all.window_seconds = all.window_seconds.or(one.window_seconds);
}

fn add_deliveries(all: &mut DeliveriesCheck, one: &DeliveriesCheck) {
    add(&mut all.delivered, one.delivered);
    add(&mut all.failed, one.failed);
    add(&mut all.stuck, one.stuck);
    all.oldest_wait_seconds = all.oldest_wait_seconds.max(one.oldest_wait_seconds);
    all.window_seconds = all.window_seconds.or(one.window_seconds);
    all.failing_platforms.extend_from_slice(&one.failing_platforms);
}

fn add_jobs(all: &mut JobsCheck, one: &JobsCheck) {
    add(&mut all.enabled, one.enabled);
    add(&mut all.failed, one.failed);
    add(&mut all.undelivered, one.undelivered);
    add(&mut all.overdue, one.overdue);
    add(&mut all.stuck, one.stuck);
    add(&mut all.running, one.running);
    add(&mut all.unscheduled, one.unscheduled);
}

fn add_errors(all: &mut ErrorLogCheck, one: &ErrorLogCheck) {
    add(&mut all.errors, one.errors);
    add(&mut all.provider, one.provider);
    add(&mut all.lost_writes, one.lost_writes);
    all.window_seconds = all.window_seconds.or(one.window_seconds);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with_jobs(jobs: serde_json::Value) -> Checks {
        let mut checks = no_checks();
        checks.jobs = serde_json::from_value(jobs).unwrap();
        checks
    }

    #[test]
    fn counts_add_up_and_the_first_fault_says_whose_it_is() {
        let fine = json!({"status": "ok", "enabled": 2, "failed": 0});
        let failed =
            json!({"status": "degraded", "detail": "job failed", "enabled": 1, "failed": 1});
        let blind = json!({"status": "degraded", "detail": "unreadable"});
        for (own, other, detail, other_profile, enabled) in [
            (&fine, &fine, None, false, 4),
            (&fine, &failed, Some(Detail::JobFailed), true, 3),
            (&failed, &blind, Some(Detail::JobFailed), false, 1),
            (&json!(null), &fine, None, false, 2),
            (&json!(null), &failed, Some(Detail::JobFailed), true, 1),
        ] {
            let mut all = with_jobs(own.clone());
            merge(&mut all, &with_jobs(other.clone()));
            let jobs = all.jobs.unwrap();
            assert_eq!(
                (jobs.check.is_ok(), jobs.check.detail, jobs.check.other_profile, jobs.enabled),
                (detail.is_none(), detail, other_profile, Some(enabled)),
                "{own} {other}"
            );
        }
    }
}
