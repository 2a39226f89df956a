//! What a gateway had when it last worked, and what has gone or been opened up since.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::messages::upgrades;
use crate::{
    Condition, Fault, FaultId, Instance, Inventory, Item, NotificationKind, Observation, Part,
    Priority, Request,
};

/// The rest wait until these have been accepted or mended.
const MOST_FAULTS: usize = 40;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Baseline {
    /// The process that was last compared. Until one has worked, there is no baseline.
    pub instance: Option<Instance>,
    pub version: Option<String>,
    items: Vec<Item>,
    /// The losses and widenings that nobody has accepted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pending: Vec<Difference>,
    /// The last probe could compare its settings, and found nothing lost or widened.
    pub is_intact: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Difference {
    pub(crate) item: Item,
    pub(crate) change: Change,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    Widened,
    Lost,
    Added,
    /// It has gone, and that is no loss.
    Removed,
    Renamed,
}

impl Difference {
    /// Whether it needs a person's consent.
    pub(crate) fn is_harm(&self) -> bool {
        matches!(self.change, Change::Widened | Change::Lost)
    }

    /// Whether an agent at work makes such a change: it removes a job, or is paired with someone.
    pub(crate) fn is_everyday(&self) -> bool {
        matches!(
            (self.item.part, self.change),
            (Part::Job, Change::Lost) | (Part::Person, Change::Widened)
        )
    }
}

impl Baseline {
    pub(crate) fn is_blank(&self) -> bool {
        self.instance.is_none()
    }

    /// A fault for each loss and each widening that nobody has accepted.
    pub fn faults(&self) -> impl Iterator<Item = Fault> {
        self.pending.iter().take(MOST_FAULTS).map(upgrades::fault)
    }

    /// How the gateway differs now, less what was known to be lost or widened. The gravest comes first.
    pub(crate) fn news(&self, now: &Inventory) -> Vec<Difference> {
        let mut all = if self.is_blank() { Vec::new() } else { self.compare(now, false) };
        all.retain(|it| !self.pending.contains(it));
        all
    }

    /// Takes in a probe. During planned work nothing is compared, since files come and go.
    pub(crate) fn update(&mut self, probe: &Observation, is_planned: bool, cx: &mut Context) {
        let is_steady = probe.condition == Condition::Up && !is_planned;
        let now = probe.facts.inventory.as_deref().filter(|_| is_steady);
        let has_settings = now.is_some_and(|now| self.take_in(now, probe, cx));
        for request in &cx.controls.requests {
            if let Request::Accept { faults } = request {
                self.accept(faults);
            }
        }
        self.is_intact = has_settings && self.pending.is_empty();
    }

    /// Returns whether the home's own settings were compared.
    fn take_in(&mut self, now: &Inventory, probe: &Observation, cx: &mut Context) -> bool {
        let has_settings = now.has_seen(&Item::new(Part::OpenAccess, "", ""));
        let works = probe.facts.report().is_some_and(|it| it.is_ready());
        if self.is_blank() {
            if !(works && has_settings) {
                return false;
            }
            self.items = now.items.iter().filter(|it| !it.is_unproved).cloned().collect();
        }

        let is_same_process = self.instance == probe.facts.instance;
        let differences = self.compare(now, is_same_process);
        if !is_same_process || self.version.is_none() {
            self.note_version(now, &differences, cx);
        }
        self.instance.clone_from(&probe.facts.instance);
        self.pending.retain(|it| !now.has_seen(&it.item));
        // What came with a widening would be missed when that is undone.
        let is_widened =
            differences.iter().any(|it| it.change == Change::Widened && !it.is_everyday());
        for difference in differences {
            match difference.change {
                Change::Widened | Change::Lost => self.pending.push(difference),
                Change::Added if !works || is_widened || difference.item.is_unproved => {}
                _ => self.adopt(difference),
            }
        }
        // A secret may have a new value.
        let present: BTreeMap<_, _> = now.items.iter().map(|it| (it.key(), it)).collect();
        for item in self.items.iter_mut().filter(|it| it.part == Part::Secret) {
            if let Some(digest) = present.get(&item.key()).map(|it| it.digest.clone()) {
                item.digest = digest;
            }
        }
        has_settings
    }

    fn note_version(&mut self, now: &Inventory, differences: &[Difference], cx: &mut Context) {
        let Some(new) = &now.version else { return };
        let is_told =
            cx.controls.requests.iter().any(|it| matches!(it, Request::Maintained { .. }));
        if let Some(old) = self.version.replace(new.clone()).filter(|old| old != new && !is_told) {
            let text = upgrades::new_version(&old, new, differences);
            cx.notify(NotificationKind::Event, Priority::Low, text);
        }
    }

    fn accept(&mut self, faults: &[FaultId]) {
        let is_meant = |it: &mut Difference| faults.contains(&upgrades::fault(it).id);
        let accepted: Vec<_> = self.pending.extract_if(.., is_meant).collect();
        accepted.into_iter().for_each(|it| self.adopt(it));
    }

    fn adopt(&mut self, Difference { item, change }: Difference) {
        self.items.retain(|it| it.key() != item.key());
        match change {
            Change::Widened | Change::Added | Change::Renamed => {
                self.items.push(Item { is_unproved: false, ..item })
            }
            Change::Lost | Change::Removed if item.part == Part::Profile => {
                self.items.retain(|it| it.profile != item.name)
            }
            Change::Lost | Change::Removed => {}
        }
    }

    fn compare(&self, now: &Inventory, is_same_process: bool) -> Vec<Difference> {
        let had: BTreeMap<_, _> = self.items.iter().map(|it| (it.key(), it)).collect();
        let has: BTreeMap<_, _> = now.items.iter().map(|it| (it.key(), it)).collect();
        let new = || has.values().filter(|it| !had.contains_key(&it.key()));
        let is_open = |all: &BTreeMap<(Part, &str, &str), &Item>, it: &Item| {
            [&it.name, Item::EVERY_PLATFORM]
                .iter()
                .any(|name| all.contains_key(&(Part::OpenAccess, &it.profile, name)))
        };
        let was_in_use = |it: &Item| {
            let is_of_it = |old: &&Item| {
                matches!(old.part, Part::Platform | Part::Person)
                    && old.profile == it.profile
                    && (old.name == it.name || it.name == Item::EVERY_PLATFORM)
            };
            had.values().any(is_of_it)
        };
        let was_lost = |item: &Item| self.pending.iter().any(|it| it.item == *item);

        let mut all = Vec::new();
        for &item in had.values().filter(|it| !has.contains_key(&it.key())) {
            let change = match item.part {
                // The loss of its profile is the one that is told.
                _ if !item.profile.is_empty()
                    && !has.contains_key(&(Part::Profile, "", &item.profile)) =>
                {
                    continue;
                }
                part if part.is_risk() => Change::Removed,
                // An agent removes jobs whenever its users ask.
                Part::Job if is_same_process && !was_lost(item) => Change::Removed,
                Part::Secret if new().any(|it| it.digest == item.digest) => Change::Removed,
                // The list is kept for when the gateway is closed again.
                Part::Person if is_open(&has, item) => continue,
                _ => Change::Lost,
            };
            all.push(Difference { item: item.clone(), change });
        }
        for &item in has.values() {
            let change = match (had.get(&item.key()), item.part) {
                (Some(old), _) if old.name == item.name => continue,
                (Some(_), _) => Change::Renamed,
                (None, part) if part.is_risk() => Change::Widened,
                (None, Part::Person) if was_in_use(item) && !is_open(&had, item) => Change::Widened,
                (None, _) => Change::Added,
            };
            all.push(Difference { item: item.clone(), change });
        }
        all.retain(|it| now.has_seen(&it.item));
        all.sort_by_key(|it| (it.change, it.item.part));
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From words such as `secret:NAME=digest`, `job:name#id` or `work/platform:telegram`.
    fn items(words: &str) -> Vec<Item> {
        let item = |word: &str| {
            let (profile, word) = word.split_once('/').unwrap_or(("", word));
            let (part, word) = word.split_once(':').unwrap();
            let (word, digest) = word.split_once('=').map_or((word, None), |it| (it.0, Some(it.1)));
            let (name, id) = word.split_once('#').map_or((word, None), |it| (it.0, Some(it.1)));
            let part = serde_json::from_value(part.into()).unwrap();
            let (id, digest) = (id.map(Into::into), digest.map(Into::into));
            Item { id, digest, ..Item::new(part, profile, name) }
        };
        words.split_whitespace().map(item).collect()
    }

    #[test]
    fn only_a_loss_or_wider_access_needs_consent() {
        use Change::{Added, Lost, Removed, Renamed, Widened};
        let table: &[(&str, &str, &[Change])] = &[
            ("platform:a", "platform:b", &[Lost, Added]),
            ("model:a#m", "model:b#m", &[Renamed]),
            ("model:a#m", "", &[Lost]),
            ("secret:A=1", "secret:A=2", &[]),
            ("secret:A=1", "secret:B=1", &[Added, Removed]),
            ("secret:A=1 secret:B=1", "secret:B=1", &[Lost]),
            ("person:a#1", "open_access:a", &[Widened]),
            ("open_access:a platform:a", "person:a#1 platform:a", &[Added, Removed]),
            ("person:a#1", "person:a#1 person:a#2", &[Widened]),
            ("platform:a", "platform:a person:a#1", &[Widened]),
            ("person:a#1", "person:a#1 person:b#2", &[Added]),
            ("person:a#1", "", &[Lost]),
            ("", "platform:b open_access:b", &[Widened, Added]),
            ("exposed:a", "exposed:a keyless:a", &[Widened]),
            ("profile:w w/platform:a w/secret:A=1", "", &[Lost]),
            ("profile:w w/platform:a", "profile:w platform:a", &[Lost, Added]),
            ("job:a#1", "", &[Lost]),
        ];
        for (had, has, expected) in table {
            let baseline = Baseline { items: items(had), ..Baseline::default() };
            let now = Inventory { items: items(has), ..Inventory::default() };
            let found: Vec<_> = baseline.compare(&now, false).iter().map(|it| it.change).collect();
            assert_eq!(found, *expected, "{had} -> {has}");
        }
    }

    #[test]
    fn what_cannot_be_seen_has_not_gone_and_a_running_agent_may_remove_a_job() {
        let baseline = Baseline { items: items("job:a#1 model:m"), ..Baseline::default() };
        let now = Inventory { unseen: vec![(String::new(), Part::Model)], ..Inventory::default() };
        let found: Vec<_> = baseline.compare(&now, true).iter().map(|it| it.change).collect();
        assert_eq!(found, [Change::Removed]);
    }
}
