//! What is said of a difference from the baseline, and of an upgrade.

use std::fmt;

use readiness_api::Problem;
use readiness_api::meaning::Command;

use super::Text;
use crate::baseline::Change;
use crate::{Advice, Difference, Fault, Item, Part, Priority, Upgrade};

pub(crate) const TOO_LATE: &str = "it was cut off too long ago";
const MOST_ON_A_PAGE: usize = 20;

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Item { part, profile, name, .. } = &self.item;
        let has_come = !matches!(self.change, Change::Lost | Change::Removed);
        if !profile.is_empty() {
            write!(f, "in the profile {profile}, ")?;
        }
        match (part, has_come, self.change) {
            (Part::OpenAccess, true, _) => write!(f, "anyone may now talk to it on {name}"),
            (Part::OpenAccess, false, _) => write!(f, "it is no longer open to all on {name}"),
            (Part::Keyless, true, _) => write!(f, "{name} now takes requests with no key"),
            (Part::Keyless, false, _) => write!(f, "{name} no longer takes requests with no key"),
            (Part::Exposed, true, _) => write!(f, "{name} now listens beyond loopback"),
            (Part::Exposed, false, _) => write!(f, "{name} no longer listens beyond loopback"),
            (Part::Person, true, _) => write!(f, "someone new may talk to it on {name}"),
            (Part::Person, false, _) => write!(f, "someone may no longer talk to it on {name}"),
            (.., Change::Renamed) => write!(f, "its {} is now {name}", noun(*part)),
            (.., Change::Lost) => write!(f, "it has lost the {} {name}", noun(*part)),
            (_, true, _) => write!(f, "it has the new {} {name}", noun(*part)),
            (_, false, _) => write!(f, "it no longer needs the {} {name}", noun(*part)),
        }
    }
}

fn noun(part: Part) -> &'static str {
    match part {
        Part::OpenAccess => "anyone on",
        Part::Keyless => "no key for",
        Part::Exposed => "exposed",
        Part::Profile => "profile",
        Part::Platform => "platform",
        Part::Model => "model",
        Part::McpServer => "MCP server",
        Part::Job => "job",
        Part::Secret => "secret",
        Part::Person => "someone on",
        Part::Listener => "listener",
    }
}

pub(crate) fn fault(difference: &Difference) -> Fault {
    let Item { part, profile, name, id, .. } = &difference.item;
    let problem =
        if difference.change == Change::Lost { Problem::Lost } else { Problem::AccessWidened };
    // So few digits tell two people apart, and identify nobody.
    let tag = id.as_ref().filter(|_| matches!(part, Part::Person | Part::Job));
    let tag = tag.and_then(|it| it.get(..4)).map(|it| format!(" #{it}")).unwrap_or_default();
    let mut fault =
        Fault::new(problem, difference.to_string()).about(format!("{} {name}{tag}", noun(*part)));
    if !profile.is_empty() || matches!(part, Part::Job | Part::Profile) {
        let text = "If that is meant, run `prober accept`. Otherwise find an earlier snapshot with `prober backups`, and run `prober restore PATH --from ID`.";
        fault.advice = Advice::new(text, &[Command::Accept]);
    }
    if *part == Part::Person {
        let text = "If that is meant, run `prober accept`. Otherwise mend the list, or revoke the pairing with the gateway's own command. `prober restore` brings back only the config and .env.";
        fault.advice = Advice::new(text, &[Command::Accept]);
    }
    fault.id.profile = Some(profile.clone()).filter(|it| !it.is_empty());
    fault
}

pub(crate) fn new_version(old: &str, new: &str, differences: &[Difference]) -> Text {
    Text::new(format!("now runs version {new}, in place of {old}"))
        .details(listed(differences))
        .detail(format!(
            "`prober backups` lists the last snapshot of {old}, which is kept for 30 days."
        ))
}

fn listed(differences: &[Difference]) -> impl Iterator<Item = String> {
    let rest = differences.len().checked_sub(MOST_ON_A_PAGE).filter(|it| *it > 0);
    let shown = differences.iter().take(MOST_ON_A_PAGE).map(|it| format!("Difference: {it}"));
    shown.chain(rest.map(|it| format!("There are {it} more differences.")))
}

pub(crate) fn other_version(found: &str) -> String {
    format!("the `rollback_command` left version {found} installed")
}

pub(crate) fn not_restarted(refusal: &str) -> String {
    format!("it was not restarted ({refusal})")
}

/// One that went well is news only if nobody saw it end.
pub(crate) fn page(upgrade: &Upgrade) -> Option<(Priority, Text)> {
    let Upgrade { program, failures, rollback, .. } = upgrade;
    let Some((first, rest)) = failures.split_first() else {
        let text = Text::good_news(format!(
            "has finished its maintenance by {program}, which was cut off"
        ));
        let text = text.detail("If the command was still at work then, how it ended is not known.");
        let text = text.details(upgrade.versions()).details(listed(&upgrade.differences));
        return upgrade.was_cut_off.then_some((Priority::Normal, text));
    };
    let ending = if rollback == &Some(Ok(())) { ", and was rolled back" } else { "" };
    let setback = rollback.iter().filter_map(|it| it.as_ref().err());
    let text = Text::new(format!("failed its maintenance by {program}{ending}: {first}"))
        .details(rest.iter().map(|it| format!("Also: {it}")))
        .details(setback.map(|it| format!("Going back failed too: {it}")))
        .details(upgrade.versions())
        .details(listed(&upgrade.differences));
    Some((Priority::High, text.advice(upgrade.way_back())))
}

impl Upgrade {
    /// The versions and every difference, a line each.
    pub fn account(&self) -> Vec<String> {
        let differences = self.differences.iter().map(|it| format!("Difference: {it}"));
        let is_same = self.differences.is_empty() && !self.has_failed() && !self.was_stopped;
        let is_same = is_same && !self.before.is_blank();
        let none = is_same.then(|| "Nothing differs from the baseline.".into());
        self.versions().into_iter().chain(differences).chain(none).collect()
    }

    fn versions(&self) -> Option<String> {
        Some(match (self.old_version(), self.new_version.as_deref()) {
            (None, None) => return None,
            (Some(old), Some(new)) if old == new => format!("Version: {old}, as before"),
            (Some(old), None) => format!("Version before: {old}"),
            (old, Some(new)) => format!("Version: from {} to {new}", old.unwrap_or("unknown")),
        })
    }

    fn way_back(&self) -> String {
        let old = self.old_version().map_or("the old version".into(), |it| format!("version {it}"));
        match (&self.rollback, &self.snapshot) {
            (Some(Ok(())), _) if self.was_left_running => {
                format!(
                    "It is back on {old}. Its process ran throughout, and its data is as it was left."
                )
            }
            (Some(Ok(())), Some(id)) => format!(
                "It is back on {old}, with the config and data of the snapshot {id}. What those replaced is kept, and `prober backups` says where."
            ),
            (Some(Ok(())), None) => {
                format!("It is back on {old}. There was no snapshot to restore.")
            }
            (_, Some(id)) => format!(
                "To go back, install {old} again, run `prober restore --all --from {id}`, and then `prober restart`."
            ),
            (_, None) => format!("To go back, install {old} again, and run `prober restart`."),
        }
    }
}
