//! The rules that every maker of a report shares. They are for this project's own crates, and any
//! release may change them.

mod cause;
mod fit;

pub use self::cause::Cause;
pub use self::fit::Fit;
use crate::{Check, Checks, Detail, Report};

/// The `aud` of a JWT for the sidecar.
pub const AUDIENCE: &str = "readiness";
/// No shorter bearer token is accepted.
pub const MIN_TOKEN_LENGTH: usize = 16;
/// HS256 needs a key as long as its hash.
pub const MIN_JWT_SECRET_LENGTH: usize = 32;
/// The most platforms that a report lists.
pub const MAX_PLATFORMS: usize = 64;
/// The longest name that a report shows. A 256-bit key in hex does not fit.
pub const MAX_NAME_LENGTH: usize = 48;
/// Where in the state folder the prober leaves its summary: a [`Fleet`](crate::Fleet), with a `version`.
pub const FLEET_FILE: &str = "fleet.json";
/// The `kind` in `/fleet` of a target that only finds other targets.
pub const DISCOVERY_KIND: &str = "discovery";
/// The `platform` in the report of a sidecar that has no gateway. Its process is the prober.
pub const FLEET_ONLY: &str = "fleet-only";

/// What the list of checks says of one, for code that treats all checks alike.
#[derive(Clone, Copy, Debug)]
pub struct DeclaredCheck {
    /// Its key in the JSON.
    pub name: &'static str,
    /// Its name on the status page.
    pub title: &'static str,
    /// The gravest subject has the lowest number.
    pub rank: u32,
    /// The name and the description of each field beside the verdict.
    pub fields: &'static [(&'static str, &'static str)],
    /// Each detail that is declared with it, and that detail's doc comment.
    pub details: &'static [(crate::Detail, &'static str)],
}

/// Outside text is shown only if it is short and can't be a path, a URL or a sentence.
pub fn plain_name(text: &str) -> Option<&str> {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.:+".contains(&byte);
    ((1..=MAX_NAME_LENGTH).contains(&text.len()) && text.bytes().all(plain)).then_some(text)
}

/// A target's name is also a folder's, a word in chat, and a command's argument.
pub fn is_target_name(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.chars().all(is_name_char) && !text.starts_with('-')
}

/// Whether a target's name may hold it.
pub fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-".contains(c)
}

/// Whether a host's name or address, which may be in brackets, means this machine alone.
pub fn is_loopback(host: &str) -> bool {
    let host = host.trim().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost")
        || host.parse().is_ok_and(|it: std::net::IpAddr| it.is_loopback())
}

/// An odd name is withheld whole, and its platform still counts. `index` is its place in the list.
pub fn platform_name(name: &str, index: usize) -> String {
    plain_name(name).map_or_else(|| format!("unnamed-{}", index + 1), Into::into)
}

/// The verdict on a working gateway's platforms.
pub const fn judge_platforms(connected: u64, total: u64) -> Check {
    match connected {
        _ if connected == total => Check::ok(),
        0 => Check::degraded(Detail::NoPlatformConnected),
        _ => Check::degraded(Detail::PlatformDown),
    }
}

/// Gives each check its `since`, and logs each change from `previous` once. `causes` are for the log, by
/// the name of their check.
pub fn note_changes(report: &mut Report, previous: &Report, causes: &[(&str, String)]) {
    let instance = |checks: &Checks| checks.process.as_ref().and_then(|it| it.instance.clone());
    let checks = &mut report.readiness.checks;
    let is_new_process = instance(checks) != instance(&previous.readiness.checks);
    for (name, check) in checks.iter_mut() {
        let before = previous.checks().find(|(of, it)| *of == name && it.since.is_some());
        let before = before.map(|(_, it)| it);
        let same = before.filter(|it| (it.status, it.detail) == (check.status, check.detail));
        let carried = same.filter(|_| !(name == "process" && is_new_process));
        check.since = carried.map_or(report.checked_at, |before| before.since);
        if same.is_some() {
            continue;
        }
        let detail = check.detail.map(Detail::as_str);
        if !check.is_ok() {
            let cause = causes.iter().find(|(of, _)| *of == name).map(|(_, cause)| cause);
            tracing::warn!(check = name, detail, cause, "degraded");
        } else if before.is_some_and(|before| !before.is_ok() || name == "gateway") {
            tracing::info!(check = name, detail, "ok");
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::ProcessCheck;

    #[test]
    fn since_moves_with_a_change_of_verdict_or_of_process() {
        let mut previous = Report::default();
        for (now, instance, config, expected) in [
            (1, "a", Check::ok(), [1, 1]),
            (2, "a", Check::ok(), [1, 1]),
            (3, "a", Check::noted(Detail::UsingDefaults), [1, 3]),
            (4, "b", Check::noted(Detail::UsingDefaults), [4, 3]),
        ] {
            let at = |second| Timestamp::from_second(second).ok();
            let mut report = Report { checked_at: at(now), ..Report::default() };
            let checks = &mut report.readiness.checks;
            checks.config = config;
            checks.process =
                Some(ProcessCheck { instance: Some(instance.into()), ..ProcessCheck::default() });
            note_changes(&mut report, &previous, &[]);
            let checks = &report.readiness.checks;
            let process = checks.process.as_ref().unwrap();
            assert_eq!([process.check.since, checks.config.since], expected.map(at));
            previous = report;
        }
    }

    #[test]
    fn every_declared_check_can_be_added_by_name_and_is_listed_by_rank() {
        let mut checks = Checks::default();
        let mut declared = Checks::DECLARED.to_vec();
        for check in &declared {
            *checks.entry(check.name).unwrap() = Check::ok();
        }
        assert!(checks.entry("no such check").is_none());
        declared.sort_by_key(|check| check.rank);
        let expected: Vec<_> = declared.iter().map(|check| (check.name, true)).collect();
        let listed: Vec<_> = checks.iter().map(|(name, check)| (name, check.is_ok())).collect();
        assert_eq!(listed, expected);
        assert_eq!(listed[0].0, "process");
    }

    #[test]
    fn only_a_plain_name_is_shown() {
        assert_eq!(platform_name("irc:libera+tls", 0), "irc:libera+tls");
        for odd in ["", "a b", "/etc/passwd", "é", &"f".repeat(MAX_NAME_LENGTH + 1)] {
            assert_eq!(platform_name(odd, 2), "unnamed-3");
        }
    }
}
