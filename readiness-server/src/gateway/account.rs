//! What a gateway says of itself, through a handle or a status file, and the report that follows.

use std::collections::BTreeMap;

use jiff::Timestamp;
use readiness_api::{
    Check, Checks, Detail, GatewayState, Platform, PlatformState, ProcessCheck, ProcessState,
    Report,
};

const MAX_PLATFORMS: usize = 64;
const MAX_NAME_BYTES: usize = 64;

/// A part of a gateway that the gateway judges for itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Subsystem {
    /// Its database. A fault here fails `/readyz`.
    StateDb,
    /// Its settings.
    Config,
    /// Its model.
    Model,
    /// Its disk. [`Detail::DiskFull`] and [`Detail::DiskNoInodes`] fail `/readyz`.
    Disk,
    /// Its scheduler.
    Scheduler,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Account {
    pub(crate) name: String,
    pub(crate) version: Option<String>,
    pub(crate) pid: Option<u32>,
    /// Already opaque.
    pub(crate) instance: Option<String>,
    pub(crate) state: GatewayState,
    pub(crate) platforms: BTreeMap<String, PlatformState>,
    pub(crate) faults: BTreeMap<Subsystem, Option<Detail>>,
    pub(crate) active_runs: Option<u64>,
    pub(crate) process_completions: Option<u64>,
    pub(crate) active_delegations: Option<u64>,
}

impl Account {
    /// `silence` is why the account can no longer be believed, if it can't.
    pub(crate) fn report(&self, silence: Option<Detail>) -> Report {
        let mut report = Report::default();
        let process = self.process(silence);
        let present = matches!(process.state, ProcessState::Alive | ProcessState::Starting);
        report.platform = plain_name(&self.name).unwrap_or("gateway").into();
        report.version = self.version.as_deref().and_then(plain_name).map(Into::into);
        report.pid = self.pid.filter(|_| present);
        report.gateway_state = match process.state {
            ProcessState::Hung | ProcessState::Unknown => GatewayState::Unknown,
            _ => self.state,
        };
        report.gateway_drainable = report.gateway_state == GatewayState::Running;
        self.list_platforms(&mut report, present);

        let checks = &mut report.readiness.checks;
        checks.process = Some(process);
        checks.gateway.state = report.gateway_state;
        checks.gateway.check = match report.gateway_state {
            GatewayState::Running => Check::ok(),
            GatewayState::Draining => Check::noted(Detail::ShuttingDown),
            GatewayState::Starting => Check::degraded(Detail::Starting),
            GatewayState::Degraded => Check::degraded(Detail::SelfReported),
            _ => Check::degraded(Detail::NotRunning),
        };
        self.judge_subsystems(checks);
        let queues = &mut checks.background_queues;
        queues.check = Check::ok();
        queues.active_api_runs = self.active_runs.filter(|_| present);
        queues.process_completions = self.process_completions.filter(|_| present);
        queues.active_delegations = self.active_delegations.filter(|_| present);
        report
    }

    fn process(&self, silence: Option<Detail>) -> ProcessCheck {
        let (state, detail) = match (self.state, silence) {
            (GatewayState::Stopped, _) => (ProcessState::Stopped, Some(Detail::StoppedOnPurpose)),
            (GatewayState::StartupFailed, _) => (ProcessState::Dead, Some(Detail::StartupFailed)),
            (_, Some(Detail::HeartbeatStale)) => (ProcessState::Hung, silence),
            (_, Some(_)) => (ProcessState::Unknown, silence),
            (GatewayState::Unknown, None) => (ProcessState::Unknown, Some(Detail::CannotTell)),
            (GatewayState::Starting, None) => (ProcessState::Starting, Some(Detail::Starting)),
            _ => (ProcessState::Alive, None),
        };
        let mut process = ProcessCheck::default();
        process.check = detail.map_or(Check::ok(), Check::degraded);
        process.state = state;
        process.instance.clone_from(&self.instance);
        process
    }

    fn list_platforms(&self, report: &mut Report, present: bool) {
        let (mut total, mut connected) = (0, 0);
        for (name, &said) in self.platforms.iter().filter(|(_, it)| **it != PlatformState::Disabled)
        {
            let mut platform = Platform::default();
            platform.state = if present { said } else { PlatformState::Disconnected };
            total += 1;
            connected += u64::from(platform.state == PlatformState::Connected);
            if report.platforms.len() < MAX_PLATFORMS {
                let name = plain_name(name).map_or_else(|| format!("unnamed-{total}"), Into::into);
                report.platforms.insert(name, platform);
            }
        }
        let checks = &mut report.readiness.checks;
        checks.gateway.platforms = Some(total);
        checks.gateway.connected_platforms = Some(connected);
        checks.platforms = Some(match connected {
            _ if !present => Check::noted(Detail::NotRunning),
            _ if connected == total => Check::ok(),
            // Outside its working life a gateway's platforms are down as a matter of course.
            _ if self.state == GatewayState::Starting => Check::noted(Detail::Starting),
            _ if self.state == GatewayState::Draining => Check::noted(Detail::ShuttingDown),
            0 => Check::degraded(Detail::NoPlatformConnected),
            _ => Check::degraded(Detail::PlatformDown),
        });
    }

    fn judge_subsystems(&self, checks: &mut Checks) {
        let said =
            |part| self.faults.get(&part).map(|fault| fault.map_or(Check::ok(), Check::degraded));
        let unsaid = Check::noted(Detail::NotReported);
        checks.state_db = said(Subsystem::StateDb).unwrap_or(unsaid);
        checks.config = said(Subsystem::Config).unwrap_or(unsaid);
        checks.model = said(Subsystem::Model).unwrap_or(unsaid);
        checks.disk.check = said(Subsystem::Disk).unwrap_or(unsaid);
        checks.scheduler = said(Subsystem::Scheduler);
    }
}

/// Sums a report up, and dates it and each check. A check that has changed gets a new `since` and a
/// line in the log.
pub(crate) fn finish(mut report: Report, previous: &Report) -> Report {
    let now = Timestamp::now();
    for (name, check) in report.readiness.checks.iter_mut() {
        let old = previous.checks().find(|(old, _)| *old == name).map(|(_, old)| old);
        let old = old.filter(|old| old.since.is_some());
        let unchanged = old.filter(|old| (old.status, old.detail) == (check.status, check.detail));
        check.since = unchanged.map_or(Some(now), |old| old.since);
        let detail = check.detail.map(Detail::as_str);
        match (unchanged, check.is_ok()) {
            (None, false) => tracing::warn!(check = name, detail, "degraded"),
            (None, true) if old.is_some() => tracing::info!(check = name, detail, "ok"),
            _ => {}
        }
    }
    report.checked_at = Some(now);
    report.sum_up();
    report
}

/// Outside text is shown only if it is short and can't be a path, a URL or a sentence.
fn plain_name(text: &str) -> Option<&str> {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.:+".contains(&byte);
    ((1..=MAX_NAME_BYTES).contains(&text.len()) && text.bytes().all(plain)).then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_platform_that_is_down_is_a_fault_only_while_the_gateway_works() {
        let platforms = BTreeMap::from([("chat".to_owned(), PlatformState::Disconnected)]);
        for (state, expected) in [
            (GatewayState::Starting, Check::noted(Detail::Starting)),
            (GatewayState::Running, Check::degraded(Detail::NoPlatformConnected)),
            (GatewayState::Draining, Check::noted(Detail::ShuttingDown)),
        ] {
            let account = Account { state, platforms: platforms.clone(), ..Account::default() };
            assert_eq!(account.report(None).readiness.checks.platforms, Some(expected));
        }
    }
}
