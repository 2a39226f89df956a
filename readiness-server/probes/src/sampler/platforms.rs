//! Puts a gateway's platforms into a report, and judges them.

use std::collections::BTreeMap;

use readiness_api::internal::judge_platforms;
use readiness_api::{Check, Detail, GatewayState, Platform, PlatformState, ProcessState, Report};

use crate::draft::Cause;
use crate::presence::Gateway;

const CHECK: &str = "platforms";

/// Whether a platform is known to be wanted and not connected.
pub(super) fn is_down(state: PlatformState) -> bool {
    !matches!(state, PlatformState::Connected | PlatformState::Disabled | PlatformState::Unknown)
}

/// Takes out what the probes have found of platforms that cannot hear, by each platform's name in the report.
pub(super) fn take_deafness(causes: &mut Vec<Cause>) -> BTreeMap<String, Cause> {
    let by_name = |cause: Cause| {
        let (name, detail) = cause.subject.clone()?;
        let prefix = cause.profile.as_ref().map(|it| format!("{it}:")).unwrap_or_default();
        let (name, text) = (prefix.clone() + &name, prefix + &cause.text);
        Some((name.clone(), Cause { profile: None, subject: Some((name, detail)), text, ..cause }))
    };
    causes.extract_if(.., |cause| cause.check == CHECK).filter_map(by_name).collect()
}

/// Gives the names of those that are not connected, for the log, and the gateway's reasons, for a page.
pub(super) fn describe(
    report: &mut Report,
    gateway: &Gateway,
    mut deafness: BTreeMap<String, Cause>,
) -> Vec<Cause> {
    let presence = &gateway.presence;
    let is_known = gateway.platforms.is_some() && presence.state != ProcessState::Unknown;
    let (mut total, mut names, mut causes, mut unknown) = (0, Vec::new(), Vec::new(), 0);
    let mut gravest = None;
    for (name, entry) in gateway.platforms.iter().flatten() {
        let mut platform = Platform::default();
        platform.updated_at = entry.updated_at;
        platform.needs_attention = entry.needs_attention;
        platform.retrying_since = entry.retrying_since;
        platform.state = match entry.state {
            _ if !is_known => PlatformState::Unknown,
            PlatformState::Connected if !presence.exists() => PlatformState::Disconnected,
            PlatformState::Connected if deafness.contains_key(name) => PlatformState::Deaf,
            state => state,
        };
        let deaf = deafness.remove(name).filter(|_| presence.exists() && is_down(platform.state));
        gravest = gravest.or(deaf.as_ref().and_then(|it| Some(it.subject.as_ref()?.1)));
        total += u64::from(platform.state != PlatformState::Disabled);
        unknown += u64::from(platform.state == PlatformState::Unknown);
        if is_down(platform.state) || platform.state == PlatformState::Unknown {
            names.push(name.as_str());
            let own = entry.error.as_ref().map(|it| Cause::quote(CHECK, format!("{name}: {it}")));
            causes.extend(deaf.or(own));
        }
        report.platforms.insert(name.clone(), platform);
    }
    let connected = total - names.len() as u64;
    let checks = &mut report.readiness.checks;
    checks.gateway.platforms = is_known.then_some(total);
    checks.gateway.connected_platforms = (is_known && unknown == 0).then_some(connected);
    // Outside its working life a gateway's platforms are down as a matter of course.
    let is_shutting_down = checks.gateway.check.detail == Some(Detail::ShuttingDown);
    checks.platforms = Some(match report.gateway_state {
        _ if is_shutting_down => Check::noted(Detail::ShuttingDown),
        _ if !presence.exists() => Check::noted(Detail::NotRunning),
        GatewayState::StartupFailed => Check::noted(Detail::NotRunning),
        GatewayState::Starting => Check::noted(Detail::Starting),
        _ if !is_known => Check::noted(Detail::StateUnknown),
        _ if unknown > 0 && connected + unknown == total => {
            let text = format!("the state of {} is a word that is not known", names.join(", "));
            causes.push(Cause::quote(CHECK, text));
            Check::degraded(Detail::NotUnderstood)
        }
        // One in an unknown state may well be connected.
        _ => gravest.map_or(judge_platforms(connected + unknown, total), Check::degraded),
    });
    causes.extend((!names.is_empty()).then(|| Cause::own(CHECK, names.join(", "))));
    causes
}
