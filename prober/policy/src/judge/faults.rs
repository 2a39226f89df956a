//! The target's faults: one for each subject of each degraded check, and those that its kind has found.

use readiness_api::internal::{Cause, platform_name};
use readiness_api::meaning::{Effect, Wait};
use readiness_api::{Check, CheckName, Checks, Detail, PlatformState, Problem, Report};

use super::{Condition, work};
use crate::{Advice, Facts, Fault, FaultId, Imports, Reported, RestoreStage, What, is_telegram};

/// One check has no more faults than this. The last stands for all the rest.
const MAX_SUBJECTS: usize = 64;
const MAX_CAUSES: usize = 5;
/// All the causes of one fault share this, so that its summary fits a line of a page.
const CAUSE_CHARS: usize = 300;

pub(super) fn all(facts: &Facts, condition: Condition) -> Vec<Fault> {
    let mut faults = Vec::new();
    if let Some(reported) = facts.reported() {
        let each = degraded(reported).into_iter();
        faults.extend(each.flat_map(|it| it.faults(facts, condition)));
        let report = &reported.report;
        faults.extend(
            [pause(reported), drain(report), unseen_spending(report)].into_iter().flatten(),
        );
    }
    faults.extend_from_slice(&facts.faults);
    if let Some(RestoreStage::Blocked(obstacle)) = &facts.orders.restore {
        faults.push(Fault::new(Problem::Restore, format!("a restore is unfinished: {obstacle}")));
    }
    faults
}

/// One degraded check, of the home or of another profile.
struct Degraded<'a> {
    reported: &'a Reported,
    /// `None` for the home's own, and for a profile that only a sidecar has seen at fault.
    profile: Option<&'a str>,
    /// Those of its profile, or else of the whole gateway.
    checks: &'a Checks,
    name: CheckName,
    check: &'a Check,
}

fn degraded(reported: &Reported) -> Vec<Degraded<'_>> {
    let (mut all, checks) = (Vec::new(), &reported.report.readiness.checks);
    for (name, check) in checks.named().filter(|(_, check)| !check.is_ok()) {
        let of_profiles = reported.profiles.iter().filter_map(|(profile, checks)| {
            let (_, check) = checks.named().find(|(of, check)| *of == name && !check.is_ok())?;
            Some(Degraded { reported, profile: Some(profile), checks, name, check })
        });
        let of_profiles: Vec<_> = of_profiles.collect();
        if !check.other_profile || of_profiles.is_empty() {
            all.push(Degraded { reported, profile: None, checks, name, check });
        }
        all.extend(of_profiles);
    }
    all
}

impl Degraded<'_> {
    fn faults(&self, facts: &Facts, condition: Condition) -> Vec<Fault> {
        use CheckName::{Gateway, Platforms, Scheduler};
        if condition != Condition::Up && matches!(self.name, Gateway | Platforms | Scheduler) {
            return Vec::new();
        }
        let detail = self.check.detail.unwrap_or_default();
        let mut faults = self.by_subject(detail);
        if faults.len() > MAX_SUBJECTS {
            let rest = format!("{} more like it", faults.split_off(MAX_SUBJECTS - 1).len());
            faults.push(self.fault(detail, format!("{detail}: {rest}")).about(rest));
        }
        if faults.is_empty() {
            faults.push(self.fault(detail, self.words(detail, "")));
        }
        faults.into_iter().filter_map(|it| self.weigh(it, facts)).collect()
    }

    /// Each job and each platform has a fault of its own, so that one which has been paged hides no other.
    fn by_subject(&self, detail: Detail) -> Vec<Fault> {
        use Detail::{BotRefused, NoPlatformConnected, PlatformDown, SecondPoller};
        let named = causes_of(self.reported, self.name, self.profile).filter_map(|cause| {
            let (subject, detail) = cause.subject.as_ref()?;
            Some(self.fault(*detail, cut(&cause.text, CAUSE_CHARS)).about(subject))
        });
        let mut faults: Vec<_> = named.collect();
        let of_platform = |detail, name: String, words: String| {
            self.fault(detail, self.words(detail, &format!(" ({words})"))).about(name)
        };
        match (detail, &self.checks.deliveries) {
            (PlatformDown | NoPlatformConnected | SecondPoller | BotRefused, _) => {
                let (is_deaf, deaf) = (matches!(detail, SecondPoller | BotRefused), faults.len());
                for (index, (name, platform)) in self.reported.report.platforms.iter().enumerate() {
                    let (name, state) = (platform_name(name, index), platform.state);
                    // Without causes, only the report's detail says why a platform cannot hear.
                    let is_meant = !is_deaf || deaf == 0 && is_telegram(&name);
                    let detail = if is_meant { detail } else { PlatformDown };
                    let fault = of_platform(detail, name.clone(), format!("{name} is {state}"));
                    faults.extend(match state {
                        _ if faults[..deaf].iter().any(|it| it.id.subject == fault.id.subject) => {
                            None
                        }
                        PlatformState::Connected | PlatformState::Disabled => None,
                        PlatformState::Retrying | PlatformState::Connecting => Some(fault),
                        // It was refused its credentials or its port, which a restart does not change.
                        _ => Some(Fault { effect: Effect::Pages, ..fault }),
                    });
                }
            }
            _ if !faults.is_empty() => {}
            (Detail::RepliesFailing, Some(replies)) => {
                for (index, name) in replies.failing_platforms.iter().enumerate() {
                    let name = platform_name(name, index);
                    faults.push(of_platform(detail, name.clone(), format!("on {name}")));
                }
            }
            _ => {}
        }
        faults
    }

    fn fault(&self, detail: Detail, words: String) -> Fault {
        let profile = self.profile.or(self.check.other_profile.then_some(""));
        let place = match profile {
            Some("") => " of a profile".into(),
            Some(profile) => format!(" of the profile {profile}"),
            None => String::new(),
        };
        let what = What::Check(self.name, detail);
        let id = FaultId { what, profile: profile.map(Into::into), subject: None };
        let summary = match self.name {
            CheckName::Process => words,
            name => format!("{}{place}: {words}", name.as_str()),
        };
        Fault { since: self.check.since, ..Fault::of(id, summary) }
    }

    fn words(&self, detail: Detail, subject: &str) -> String {
        let phrase = self.check.detail.map_or("degraded", |_| detail.as_str());
        let cause = causes(self.reported, self.name, self.profile).map(|it| format!(": {it}"));
        let figures = work::figures(self.checks, detail).map(|it| format!(" ({it})"));
        format!("{phrase}{subject}{}{}", figures.unwrap_or_default(), cause.unwrap_or_default())
    }

    /// Changes the declared meaning where other facts say more. `None` for what is no fault.
    fn weigh(&self, fault: Fault, facts: &Facts) -> Option<Fault> {
        let What::Check(name, detail) = fault.id.what else { return None };
        let is_elsewhere = fault.id.profile.is_some();
        Some(match (fault.effect, &facts.restore_advice) {
            (Effect::Echoes, _) => return None,
            // Someone has been mending it, so it may start now.
            _ if detail == Detail::StartupFailed && facts.settings_changed => return None,
            _ if detail == Detail::TurnsFailing && facts.code.imports == Imports::Mended => {
                return None;
            }
            _ if detail == Detail::TurnsFailing && facts.code.imports == Imports::Failing => {
                let summary = format!(
                    "its code was replaced while it ran, and imports fail. {}",
                    fault.summary
                );
                Fault { since: fault.since, ..Fault::new(Problem::StaleCode, summary) }
            }
            // The condition says the rest.
            (effect, _) if name == CheckName::Process && effect != Effect::BlocksRestart => {
                Fault { effect: Effect::Explains, wait: Wait::Never, ..fault }
            }
            // The gateway still serves the other profiles.
            (Effect::BlocksRestart, _) if is_elsewhere && detail.is_config_invalid() => {
                let advice = Advice::new("Mend that profile's config.", &[]);
                Fault { effect: Effect::Pages, advice, ..fault }
            }
            (Effect::LosesData, _) if is_elsewhere => {
                Fault { advice: Problem::DataLost.meaning().into(), ..fault }
            }
            (Effect::LosesData, Some(advice)) => Fault { advice: advice.clone(), ..fault },
            _ => work::weigh(&self.reported.report, self.checks, detail, fault),
        })
    }
}

/// Why a check is as it is, on one line.
pub(super) fn causes(
    reported: &Reported,
    check: CheckName,
    profile: Option<&str>,
) -> Option<String> {
    // Each platform that is down has a fault of its own, with its state.
    let is_listed = check == CheckName::Platforms && !reported.report.platforms.is_empty();
    let all = causes_of(reported, check, profile)
        .filter(|it| !is_listed || it.is_quote && it.subject.is_none());
    let all: Vec<_> = all.collect();
    let each = CAUSE_CHARS.checked_div(all.len().min(MAX_CAUSES))?;
    let shown = all.iter().take(MAX_CAUSES).map(|cause| cut(&cause.text, each));
    let rest = (all.len() > MAX_CAUSES).then(|| format!("and {} more", all.len() - MAX_CAUSES));
    Some(shown.chain(rest).collect::<Vec<_>>().join("; "))
}

fn causes_of<'a>(
    reported: &'a Reported,
    check: CheckName,
    profile: Option<&'a str>,
) -> impl Iterator<Item = &'a Cause> {
    let is_of_it =
        move |it: &&Cause| it.check == check.as_str() && it.profile.as_deref() == profile;
    reported.causes.iter().filter(is_of_it)
}

fn cut(text: &str, most_chars: usize) -> String {
    text.char_indices().nth(most_chars).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// The report calls a pause `ok`, and a person must still hear of one.
fn pause(reported: &Reported) -> Option<Fault> {
    let check = reported.report.readiness.checks.gateway.check;
    let detail = check.detail.filter(|detail| *detail == Detail::Paused)?;
    let place = if check.other_profile { " in a profile" } else { "" };
    let reason = causes(reported, CheckName::Gateway, None).map(|it| format!(" ({it})"));
    let mut fault =
        Fault::new(Problem::Paused, format!("{detail}{place}{}", reason.unwrap_or_default()));
    (fault.id.profile, fault.since) = (check.other_profile.then(String::new), check.since);
    Some(fault)
}

/// The same holds for a drain that has been forgotten.
fn drain(report: &Report) -> Option<Fault> {
    let (check, detail) = (report.readiness.checks.gateway.check, Detail::DrainRequested);
    let fault =
        Fault::of(What::Check(CheckName::Gateway, detail).into(), "draining on request".into());
    (check.detail == Some(detail)).then_some(Fault { since: check.since, ..fault })
}

/// And for a limit that cannot be held.
fn unseen_spending(report: &Report) -> Option<Fault> {
    let usage = report.readiness.checks.usage.as_ref()?;
    let has_limit = usage.daily_cost.is_some() || usage.daily_tokens.is_some();
    let detail = usage.check.detail.filter(|it| *it == Detail::UsageNotRecorded && has_limit)?;
    Some(Fault::of(
        What::Check(CheckName::Usage, detail).into(),
        format!("spending unseen ({detail})"),
    ))
}

pub(super) fn lost_database(report: &Report) -> Option<String> {
    let check = report.readiness.checks.state_db;
    let is_loss = |it: &Detail| it.meaning().effect == Effect::LosesData && !check.other_profile;
    let how = match check.detail.filter(is_loss)? {
        Detail::DbEmptied => "was emptied",
        Detail::DbDeleted => "was deleted",
        _ => "is corrupt",
    };
    Some(format!("its database {how}"))
}
