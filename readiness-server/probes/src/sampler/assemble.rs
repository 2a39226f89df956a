//! Makes one report of the readings, weighing those that bear on each other.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use readiness_api::{Check, Detail, GatewayState, ProcessCheck, ProcessState, Report};

use super::round::Readings;
use super::{Look, platforms};
use crate::clock;
use crate::draft::{Cause, Draft, Staleness};
use crate::presence::{Gateway, LifeSigns, Pause};
use crate::probe::Setup;
use crate::probe::api::{Account, Contact};
use crate::probe::profiles::merge;

pub(super) struct Assembler {
    setup: Setup,
    staleness: Staleness,
}

impl Assembler {
    pub(super) fn new(setup: &Setup) -> Self {
        Self { setup: setup.clone(), staleness: Staleness::default() }
    }

    pub(super) fn report(&mut self, readings: Readings) -> Look {
        let mut report = Report::default();
        report.platform = self.setup.home.kind().definition().platform.to_owned();
        report.checked_at = Some(Timestamp::now());
        report.home_id = Some(self.setup.home.id().to_owned());
        let checks = &mut report.readiness.checks;
        let mut causes = Vec::new();
        match readings.disk {
            Ok((disk, cause)) => {
                checks.disk = disk;
                causes.extend(cause.map(|cause| Cause::own("disk", cause)));
            }
            Err(fault) => checks.disk.check = Check::degraded(fault),
        }

        let mut gateway = readings.gateway.unwrap_or_else(|fault| {
            let mut unseen = Gateway::default();
            unseen.presence.detail = Some(fault);
            unseen.into()
        });
        let presence = &gateway.presence;
        for cause in gateway.cause.iter() {
            causes.extend(["process", "gateway"].map(|check| Cause::own(check, cause.clone())));
        }
        causes.extend(gateway.exit_reason.clone().map(|words| Cause::quote("process", words)));
        if checks.disk.check.detail.is_some_and(Detail::is_disk_full)
            || presence.state == ProcessState::Hung
        {
            self.staleness.note_unable_to_write();
        }

        let api =
            readings.api.ok().filter(|api| presence.exists() && api.instance == presence.instance);
        let api = api.unwrap_or_default();
        let is_unheard = gateway.may_be_starting && !api.is_conclusive;
        let account = api.account.or(is_unheard.then(|| Account::in_phase(GatewayState::Starting)));
        if let Some(account) = account.filter(|_| presence.state == ProcessState::Alive) {
            account.apply(Arc::make_mut(&mut gateway));
        }
        let presence = &gateway.presence;
        let process = self.process(&gateway, api.contact);
        let state = process.state;
        checks.process = Some(process);
        checks.session_store =
            gateway.session_store_ok.filter(|_| presence.exists()).map(|is_ok| {
                if is_ok { Check::ok() } else { Check::degraded(Detail::SessionStoreDown) }
            });
        checks.background_queues = api.queues.unwrap_or_default();
        checks.background_queues.check = Check::ok();

        let (options, staleness) = (&self.setup.options, self.staleness);
        let mut draft = Draft {
            checks,
            options,
            process: state,
            staleness,
            has_shut_down: false,
            active_agents: gateway.active_agents,
            causes,
            profiles: BTreeMap::new(),
        };
        for add_reading in readings.checks {
            add_reading(&mut draft);
        }
        crate::usage::check::report(&self.setup.meter, &gateway, &mut draft);
        let Draft { mut causes, has_shut_down, active_agents, profiles, .. } = draft;
        profiles.values().for_each(|profile| merge(&mut report.readiness.checks, profile));

        report.version = api.version;
        describe_phase(&mut report, &gateway, has_shut_down, active_agents);
        report.metrics_today = api.server.as_ref().and_then(|it| it.metrics_today.clone());
        report.last_heartbeat = api.server.as_ref().and_then(|it| it.last_heartbeat);
        report.api_server = api.server;
        let deafness = platforms::take_deafness(&mut causes);
        causes.extend(platforms::describe(&mut report, &gateway, deafness));
        let mut gaps = gateway.not_understood.clone();
        if api.contact == Contact::None && self.lacks_life_signs(&gateway) {
            gaps.push((
                "gateway",
                "no recent heartbeat, socket or API shows whether it runs".into(),
            ));
        }
        causes.extend(describe_gaps(&mut report, gaps));
        causes.extend(describe_profiles(&mut report, &gateway));
        report.sum_up();
        let version = gateway.version.clone().or_else(|| report.version.clone());
        Look { report, causes, profiles, version }
    }

    /// Whether the heartbeat that this version should have is old or missing.
    fn lacks_life_signs(&self, gateway: &Gateway) -> bool {
        let silence = gateway.heartbeat_age.or(gateway.started_at.map(clock::age));
        let limit = self.setup.options.heartbeat_stale_after;
        gateway.life_signs != LifeSigns::None
            && silence.is_none_or(|silence| self.staleness.is_stale(silence, limit))
    }

    fn process(&self, gateway: &Gateway, contact: Contact) -> ProcessCheck {
        let presence = &gateway.presence;
        let limit = self.setup.options.heartbeat_stale_after;
        let hang = match contact {
            _ if presence.state != ProcessState::Alive => None,
            Contact::Answering => None,
            Contact::TimingOut => Some(Detail::ApiNotAnswering),
            Contact::LoopBlocked => Some(Detail::LoopBlocked),
            Contact::None if gateway.life_signs == LifeSigns::HeartbeatAndSockets => None,
            Contact::None => gateway
                .heartbeat_age
                .filter(|&age| self.staleness.is_stale(age, limit))
                .and(Some(Detail::HeartbeatStale)),
        };
        let mut process = ProcessCheck::default();
        process.check = hang.or(presence.detail).map_or(Check::ok(), Check::degraded);
        process.state = if hang.is_some() { ProcessState::Hung } else { presence.state };
        process.instance.clone_from(&presence.instance);
        process.recent_starts = gateway.recent_starts;
        process
    }
}

fn describe_phase(
    report: &mut Report,
    gateway: &Gateway,
    has_shut_down: bool,
    active_agents: Option<u64>,
) {
    use GatewayState::{Degraded, Draining, Running, Starting, StartupFailed, Stopped, Unknown};
    let presence = &gateway.presence;
    let has_platform_down =
        gateway.platforms.iter().flatten().any(|(_, it)| platforms::is_down(it.state));
    let (state, check) = match (presence.state, presence.gateway_state) {
        (ProcessState::Unknown, _) => {
            (Unknown, Check::degraded(presence.detail.unwrap_or(Detail::CannotTell)))
        }
        (_, StartupFailed) => (StartupFailed, Check::degraded(Detail::NotRunning)),
        (ProcessState::Dead | ProcessState::Stopped, _) => {
            (Stopped, Check::degraded(Detail::NotRunning))
        }
        (ProcessState::Starting, _) | (_, Starting) => {
            (Starting, Check::degraded(Detail::Starting))
        }
        // After a signal Hermes records `running` again, and its process lingers while a job runs.
        (_, Running | Degraded) if has_shut_down => (Draining, Check::noted(Detail::ShuttingDown)),
        (_, Running) => (Running, Check::ok()),
        (_, Draining) if gateway.drain_requested => {
            (Draining, Check::noted(Detail::DrainRequested))
        }
        (_, Draining) => (Draining, Check::noted(Detail::ShuttingDown)),
        // The process can outlive its `stopped` record while a turn waits for the model.
        (_, Stopped) => (Stopped, Check::degraded(Detail::ShuttingDown)),
        // Hermes says this of a platform that it has given up on, which has a check of its own.
        (_, Degraded) if has_platform_down => (Degraded, Check::ok()),
        (_, Degraded) => (Degraded, Check::degraded(Detail::SelfReported)),
        _ if gateway.cause.is_some() => (Unknown, Check::degraded(Detail::Unreadable)),
        _ => (Unknown, Check::degraded(Detail::StateUnknown)),
    };
    let has_ended = matches!(presence.state, ProcessState::Dead | ProcessState::Stopped);
    report.gateway_state = state;
    report.active_agents =
        if has_ended { Some(0) } else { active_agents.filter(|_| presence.exists()) };
    report.gateway_drainable = state == Running;
    report.gateway_busy = state == Running && report.active_agents > Some(0);
    report.updated_at = gateway.updated_at;
    report.pid = presence.identity.filter(|_| presence.exists()).map(|identity| identity.pid);
    report.readiness.checks.gateway.state = state;
    report.readiness.checks.gateway.check = check;
}

/// Says of a gateway that is otherwise running that it has dropped a profile, or is paused. Gives the reasons.
fn describe_profiles(report: &mut Report, gateway: &Gateway) -> Vec<Cause> {
    let check = &mut report.readiness.checks.gateway.check;
    let reasons = if *check != Check::ok() {
        Vec::new()
    } else if !gateway.unserved_profiles.is_empty() {
        *check = Check::degraded(Detail::ProfileNotServed);
        gateway.unserved_profiles.clone()
    } else if let Some(first) = gateway.pauses.first() {
        *check = Check::noted(Detail::Paused);
        check.other_profile = first.profile.is_some();
        let words = |pause: &Pause| {
            pause
                .profile
                .iter()
                .chain(&pause.reason)
                .cloned()
                .reduce(|name, why| format!("{name}: {why}"))
        };
        gateway.pauses.iter().filter_map(words).collect()
    } else {
        Vec::new()
    };
    reasons.into_iter().map(|text| Cause::quote("gateway", text)).collect()
}

/// Degrades each check whose record is not understood, unless the check has something else to tell. Gives the causes.
fn describe_gaps(report: &mut Report, gaps: Vec<(&'static str, String)>) -> Vec<Cause> {
    let phase = report.readiness.checks.gateway.check.detail;
    // A gateway that is coming or going has yet to write its records, or has taken them away.
    if report.process_state() != ProcessState::Alive || phase == Some(Detail::ShuttingDown) {
        return Vec::new();
    }
    let mut causes = Vec::new();
    for (name, cause) in gaps {
        let Some(check) = report.readiness.checks.entry(name) else { continue };
        if matches!(check.detail, None | Some(Detail::StateUnknown)) {
            *check = Check::degraded(Detail::NotUnderstood);
            causes.push(Cause::own(name, cause));
        }
    }
    causes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Home, Options};

    #[test]
    fn a_new_gateway_is_not_called_up_before_its_api_has_been_tried() {
        let setup = Setup::new(Home::new("unused"), Options::default(), false);
        for (is_conclusive, expected) in
            [(false, ProcessState::Starting), (true, ProcessState::Alive)]
        {
            let mut gateway = Gateway { may_be_starting: true, ..Gateway::default() };
            gateway.presence.state = ProcessState::Alive;
            let api = Ok(crate::probe::api::ApiReading { is_conclusive, ..Default::default() });
            let readings =
                Readings { gateway: Ok(gateway.into()), api, ..Readings::failed(&setup) };
            let Look { report, .. } = Assembler::new(&setup).report(readings);
            assert_eq!(report.readiness.checks.process.unwrap().state, expected);
        }
    }

    #[test]
    fn a_probe_that_fails_degrades_its_check_even_if_that_check_is_optional() {
        let setup = Setup::new(Home::new("unused"), Options::default(), true);
        let Look { report, .. } = Assembler::new(&setup).report(Readings::failed(&setup));
        for name in ["process", "state_db", "config", "disk", "scheduler", "error_log"] {
            let check = report.checks().find(|(of, _)| *of == name).map(|(_, check)| *check);
            assert_eq!(check, Some(Check::degraded(Detail::ProbeFailed)), "{name}");
        }
        assert_eq!(report.readiness.checks.model, Check::noted(Detail::ModelUnknown));
    }
}
