//! What a gateway has, by name. It holds no secret and no person's id, only digests of those.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inventory {
    /// Of the code that runs.
    pub version: Option<String>,
    pub items: Vec<Item>,
    /// What could not be looked at, by profile. Nothing of that has gone or come.
    pub unseen: Vec<(String, Part)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// Anyone may talk to it on the platform of this name.
    OpenAccess,
    /// A listener beyond loopback that asks for no key.
    Keyless,
    /// A listener beyond loopback.
    Exposed,
    Profile,
    Platform,
    Model,
    McpServer,
    Job,
    Secret,
    /// One who may talk to it on the platform of this name.
    Person,
    Listener,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Item {
    pub part: Part,
    /// Empty for the home's own.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub profile: String,
    pub name: String,
    /// What tells it from the others, if its name does not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The digest of a secret, by which it is known again after a migration has moved it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// It has yet to work, as a platform that is not connected.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unproved: bool,
}

impl Part {
    /// Those that are read from a gateway's settings.
    pub const IN_SETTINGS: [Part; 8] = [
        Part::OpenAccess,
        Part::Keyless,
        Part::Exposed,
        Part::Model,
        Part::McpServer,
        Part::Secret,
        Part::Person,
        Part::Listener,
    ];

    /// Whether the gateway is safer without it.
    pub(crate) fn is_risk(self) -> bool {
        matches!(self, Self::OpenAccess | Self::Keyless | Self::Exposed)
    }
}

impl Item {
    /// The name that stands for all platforms, in a right to talk to the gateway.
    pub const EVERY_PLATFORM: &str = "every platform";

    pub fn new(part: Part, profile: &str, name: impl Into<String>) -> Self {
        let (profile, name) = (profile.into(), name.into());
        Self { part, profile, name, id: None, digest: None, is_unproved: false }
    }

    /// Is the same for one thing at two times.
    pub(crate) fn key(&self) -> (Part, &str, &str) {
        (self.part, &self.profile, self.id.as_deref().unwrap_or(&self.name))
    }
}

impl Inventory {
    pub(crate) fn has_seen(&self, item: &Item) -> bool {
        !self.unseen.iter().any(|(profile, part)| *profile == item.profile && *part == item.part)
    }
}
