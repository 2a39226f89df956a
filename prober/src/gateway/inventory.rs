//! Lists what a gateway has, for its baseline. A kind says where its settings are, and this reads what they share.

use std::path::Path;
use std::time::Duration;

use prober_policy::{Inventory, Item, Part};
use readiness_api::internal::platform_name;
use readiness_api::{PlatformState, Report};
use readiness_probes::files::{self, ReadError};
use readiness_probes::{Home, dotenv};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Product;
use crate::sys::console::one_line;
use crate::sys::redact::is_secret_name;

/// A job's reply has a limit. A part that would pass this one counts as unseen.
const MOST_ITEMS: usize = 3000;
const NAME_CHARS: usize = 80;
/// An editor empties a file for a moment when it saves.
const SAVED_WITHIN: Duration = Duration::from_millis(100);

pub(crate) type Variables = std::collections::BTreeMap<String, String>;

/// Adds to an inventory, for one profile at a time.
pub(crate) struct Lister {
    inventory: Inventory,
    salt: String,
    /// Empty for the home's own.
    pub profile: String,
}

/// Runs as the home's owner.
pub(super) fn read<P: Product>(home: &Home) -> Inventory {
    let is_being_saved = |path: &Path| {
        let age = path.metadata().and_then(|it| it.modified()).map(|at| at.elapsed());
        matches!(age, Ok(Ok(age)) if age < SAVED_WITHIN)
    };
    if is_being_saved(&P::config_path(home)) || is_being_saved(&home.join(".env")) {
        std::thread::sleep(SAVED_WITHIN);
    }
    let (version, _) = readiness_probes::recorded_version(home);
    let inventory = Inventory { version, ..Inventory::default() };
    let mut lister = Lister { inventory, salt: home.id().into(), profile: String::new() };
    P::list(home, &mut lister);
    lister.inventory
}

/// Adds what only the report knows of the platforms.
pub(super) fn complete<P: Product>(inventory: &mut Inventory, report: &Report) {
    let profiles = inventory.items.iter().filter(|it| it.part == Part::Profile);
    let profiles: Vec<_> = profiles.map(|it| it.name.clone()).collect();
    let gateway = &report.readiness.checks.gateway;
    if P::LISTS_ALL_PLATFORMS && (gateway.platforms.is_none() || !gateway.check.is_ok()) {
        let all = profiles.iter().cloned().chain([String::new()]);
        inventory.unseen.extend(all.map(|profile| (profile, Part::Platform)));
    }
    for (index, (name, platform)) in report.platforms.iter().enumerate() {
        let name = platform_name(name, index);
        let of_profile = name.split_once(':').filter(|it| profiles.iter().any(|own| own == it.0));
        let (profile, name) = of_profile.unwrap_or(("", &name));
        let item = Item::new(Part::Platform, profile, name);
        let is_unproved = platform.state != PlatformState::Connected;
        match inventory.items.iter_mut().find(|it| **it == item) {
            Some(listed) => listed.is_unproved = is_unproved,
            None if P::LISTS_ALL_PLATFORMS && platform.state != PlatformState::Disabled => {
                inventory.items.push(Item { is_unproved, ..item })
            }
            None => {}
        }
    }
}

/// Makes the names fit for a page. `fit` is the digest of the last ones that needed no change, which are in the
/// state already, and are not redacted again.
pub(super) fn make_fit(inventory: &mut Inventory, fit: &mut Option<String>) {
    let of_items = inventory.items.iter_mut().flat_map(|it| [&mut it.name, &mut it.profile]);
    let names = of_items.chain(inventory.unseen.iter_mut().map(|it| &mut it.0));
    let mut names: Vec<_> = names.filter(|it| !it.is_empty()).collect();
    let digest = |names: &[_]| format!("{:.16x}", Sha256::digest(format!("{names:?}")));
    let as_read = Some(digest(&names));
    if *fit != as_read {
        names.iter_mut().for_each(|it| **it = one_line(it, NAME_CHARS));
        *fit = as_read.filter(|it| *it == digest(&names));
    }
}

/// `None` if the file is there and cannot be read.
pub(crate) fn read_variables(home: &Home) -> Option<Variables> {
    match files::read_text(&home.join(".env"), 1 << 20) {
        Ok(text) => Some(dotenv::parse(&text)),
        Err(ReadError::Missing) => Some(Variables::new()),
        Err(_) => None,
    }
}

impl Lister {
    pub(crate) fn add(&mut self, part: Part, name: &str) {
        self.push(part, name, None, None);
    }

    /// For what keeps its `id` when its name changes.
    pub(crate) fn add_with_id(&mut self, part: Part, name: &str, id: &str) {
        self.push(part, name, Some(self.digest(id)), None);
    }

    pub(crate) fn cannot_see(&mut self, parts: &[Part]) {
        for entry in parts.iter().map(|part| (self.profile.clone(), *part)) {
            if !self.inventory.unseen.contains(&entry) {
                self.inventory.unseen.push(entry);
            }
        }
    }

    /// Those who may talk to it on a platform: a list, or text with commas. `*` stands for anyone.
    pub(crate) fn allow(&mut self, platform: &str, in_groups: bool, who: &Value) {
        let text = match who {
            Value::Array(all) => {
                return all.iter().for_each(|it| self.allow(platform, in_groups, it));
            }
            Value::String(text) => text.clone(),
            Value::Number(number) => number.to_string(),
            _ => return,
        };
        let ids = text.split(',').map(|it| it.trim_matches([' ', '[', ']', '"', '\'']));
        for id in ids.filter(|it| !it.is_empty()) {
            match id {
                "*" => self.open(platform, in_groups),
                id => self.add_with_id(
                    Part::Person,
                    platform,
                    &format!("{platform} {in_groups} {id}"),
                ),
            }
        }
    }

    pub(crate) fn open(&mut self, platform: &str, in_groups: bool) {
        self.add(
            Part::OpenAccess,
            &format!("{platform}{}", if in_groups { ", in groups" } else { "" }),
        );
    }

    pub(crate) fn listens(&mut self, name: &str, port: u16, is_exposed: bool, has_key: bool) {
        self.add(Part::Listener, &format!("{name} on port {port}"));
        if is_exposed {
            self.add(Part::Exposed, name);
        }
        if is_exposed && !has_key {
            self.add(Part::Keyless, name);
        }
    }

    /// Each member of a map of MCP servers that is not turned off.
    pub(crate) fn mcp_servers(&mut self, servers: &Value) {
        let all = servers.as_object().into_iter().flatten();
        let enabled = all.filter(|(_, it)| it.is_object() && it["enabled"] != false);
        enabled.for_each(|(name, _)| self.add(Part::McpServer, name));
    }

    pub(crate) fn secrets(&mut self, variables: &Variables, config: &Value) {
        variables.iter().for_each(|(name, value)| self.secret(name, name, value));
        self.secrets_below("", "", config);
    }

    fn secrets_below(&mut self, path: &str, key: &str, value: &Value) {
        let below = |key: &str| if path.is_empty() { key.into() } else { format!("{path}.{key}") };
        match value {
            Value::String(text) => self.secret(path, key, text),
            Value::Object(all) => {
                all.iter().for_each(|(key, it)| self.secrets_below(&below(key), key, it))
            }
            Value::Array(all) => {
                for (index, it) in all.iter().enumerate() {
                    self.secrets_below(&below(&index.to_string()), key, it);
                }
            }
            _ => {}
        }
    }

    fn secret(&mut self, name: &str, key: &str, value: &str) {
        if is_secret_name(key) && !value.trim().is_empty() {
            self.push(Part::Secret, name, None, Some(self.digest(value.trim())));
        }
    }

    fn push(&mut self, part: Part, name: &str, id: Option<String>, digest: Option<String>) {
        if self.inventory.items.len() >= MOST_ITEMS && part != Part::OpenAccess {
            return self.cannot_see(&[part]);
        }
        // It is cut again once it has been redacted.
        let name: String = name.chars().take(NAME_CHARS * 3).collect();
        self.inventory.items.push(Item { id, digest, ..Item::new(part, &self.profile, name) });
    }

    fn digest(&self, text: &str) -> String {
        let digest = Sha256::digest(format!("{} {text}", self.salt));
        format!("{:08x}", u32::from_le_bytes(digest.first_chunk().copied().unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_a_secret_is_redacted_in_every_run() {
        let (mut fit, with_key) = (None, "ask sk-ant-Zq1Zq1Zq1Zq1");
        let (plain, secret) = (("payroll", "payroll"), (with_key, "ask [redacted]"));
        for (name, shown) in [plain, plain, secret, secret, plain] {
            let items = vec![Item::new(Part::McpServer, "", name)];
            let mut inventory = Inventory { items, ..Inventory::default() };
            make_fit(&mut inventory, &mut fit);
            assert_eq!(inventory.items[0].name, shown);
        }
    }
}
