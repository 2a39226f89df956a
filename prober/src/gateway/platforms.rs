//! Notices a platform that did not survive a restart of ours. A gateway that took its settings from an
//! operator's shell comes back without them, and looks perfectly well.

use std::collections::BTreeSet;

use prober_policy::{Fault, Instance};
use readiness_api::{Problem, Report};
use serde::{Deserialize, Serialize};

/// The platforms of the gateway that was last seen up.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct KnownPlatforms {
    instance: Option<Instance>,
    platforms: BTreeSet<String>,
    /// Those that this process has had. One that it drops later went with its profile, which a person has stopped.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    seen: BTreeSet<String>,
    /// The next process is one that the prober started in place of one that was down.
    pub recovering: bool,
}

impl KnownPlatforms {
    /// Takes the report of a gateway that is up.
    pub(super) fn update(&mut self, instance: Option<&Instance>, report: &Report) -> Vec<Fault> {
        // Without its state file, nothing is known of its platforms.
        let gateway = &report.readiness.checks.gateway;
        if gateway.platforms.is_none() || !gateway.check.is_ok() {
            return Vec::new();
        }
        if self.instance.as_ref() != instance {
            self.instance = instance.cloned();
            self.seen.clear();
            if !std::mem::take(&mut self.recovering) {
                self.platforms.clear();
            }
        }
        self.platforms.retain(|name| !self.seen.contains(name));
        self.seen = report.platforms.keys().cloned().collect();
        self.platforms.extend(report.platforms.keys().cloned());
        let absent = self.platforms.iter().filter(|name| !report.platforms.contains_key(*name));
        let lost = |name| Fault::new(Problem::LostPlatform, format!("it came back without {name}"));
        absent.map(|name| lost(name).about(name)).collect()
    }
}
