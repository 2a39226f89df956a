//! Times, uptime and incidents in words.

use std::time::Duration;

use jiff::Timestamp;
use prober_policy::{format_duration, format_length};
use readiness_api::{
    Fault, FleetEpisode, FleetIncident, IncidentOutcome, Remedy, TargetUptime, Work,
};

use crate::engine::age_of;
use crate::sys::clock::local;

/// `Fri 2026-01-02 03:12:07 CET (5 h ago)`
pub(super) fn moment(at: Timestamp) -> String {
    format!("{} ({} ago)", local(at), age_of(at))
}

fn span(seconds: u64) -> String {
    format_duration(Duration::from_secs(seconds))
}

/// A range for which the target has not been watched would only repeat the one before.
pub(super) fn uptime(uptime: &TargetUptime, watched: Duration) -> Option<String> {
    let mut parts = Vec::new();
    let ranges = [(1, uptime.day), (7, uptime.week), (30, uptime.month), (90, uptime.quarter)];
    for (days, percent) in ranges {
        let range = Duration::from_hours(24 * days);
        parts.push(format!("{}% over {}", percent?, format_duration(range.min(watched))));
        if watched <= range {
            break;
        }
    }
    Some(parts.join(", "))
}

pub(super) fn work(work: &Work) -> Option<String> {
    let (answered, failed, window) = (work.answered?, work.failed?, span(work.window_seconds?));
    let waiting = work.waiting.map(|count| format!(", and {count} waiting")).unwrap_or_default();
    Some(format!("{answered} answered and {failed} failed in the last {window}{waiting}"))
}

/// `Fri 2026-01-02 03:12:07 CET, down 14 s: killed, out of memory. Restarted. Telegram told.`
pub(super) fn incident(it: &FleetIncident) -> String {
    let down = match (it.outcome, it.down_seconds) {
        (IncidentOutcome::Open, 0) => ", not over".into(),
        (IncidentOutcome::Open, seconds) => {
            format!(", down {} so far", format_length(seconds, it.down_bound))
        }
        (_, 0) => String::new(),
        (_, seconds) => format!(", down {}", format_length(seconds, it.down_bound)),
    };
    let mut causes = vec![it.death.map_or(it.cause.as_str(), |death| death.as_str()).to_owned()];
    causes.extend(it.faults.iter().map(fault));
    let mut sentences = vec![format!("{}{down}: {}", local(it.started_at), causes.join("; "))];
    // An obstacle is where an open incident stands, and came before the end of any other.
    let is_open = it.outcome == IncidentOutcome::Open;
    sentences.extend(it.obstacle.filter(|_| !is_open).map(|it| format!("Held up: {it}")));
    sentences.extend(it.action.map(|action| match (action, it.attempts) {
        (Remedy::Waited, _) if it.outcome == IncidentOutcome::Recovered => {
            "It passed by itself".into()
        }
        (Remedy::Waited, _) | (_, 0 | 1) => capitalised(action.as_str()),
        (_, attempts) => format!("{}, {attempts} attempts", capitalised(action.as_str())),
    }));
    sentences.extend(it.obstacle.filter(|_| is_open).map(|it| capitalised(it.as_str())));
    sentences
        .extend((it.outcome == IncidentOutcome::Stopped).then(|| "Then stopped on purpose".into()));
    sentences.extend(told(&it.told, &it.not_yet_told));
    format!("{}. ({})", sentences.join(". "), it.id)
}

/// `Fri 2026-01-02 03:12:07 CET, for 4 min: invalid config. Telegram told.`
pub(super) fn episode(it: &FleetEpisode) -> String {
    let what = it.fault.as_ref().map(fault).or(it.problem.map(|it| it.to_string()));
    let first = format!(
        "{}, for {}: {}",
        local(it.started_at),
        format_length(it.seconds, it.bound),
        what.unwrap_or(it.kind.to_string())
    );
    [first].into_iter().chain(told(&it.told, &it.not_yet_told)).collect::<Vec<_>>().join(". ") + "."
}

fn told<'a>(told: &'a [String], waiting: &'a [String]) -> impl Iterator<Item = String> {
    let each =
        [(told, "told"), (waiting, "not yet told")].into_iter().filter(|it| !it.0.is_empty());
    each.map(|(kinds, verb)| format!("{} {verb}", capitalised(&kinds.join(", "))))
}

fn fault(fault: &Fault) -> String {
    let what =
        fault.detail.map_or(format!("{} degraded", fault.check), |detail| detail.to_string());
    match &fault.platforms[..] {
        [] => what,
        platforms => format!("{what} ({})", platforms.join(", ")),
    }
}

fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_incident_that_is_over_has_passed_by_itself() {
        let mut it = FleetIncident::default();
        (it.action, it.outcome) = (Some(Remedy::Waited), IncidentOutcome::Open);
        assert!(incident(&it).contains(". Waited."), "{}", incident(&it));
        it.outcome = IncidentOutcome::Recovered;
        assert!(incident(&it).contains(". It passed by itself."), "{}", incident(&it));
    }
}
