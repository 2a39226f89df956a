//! `hermes pause`, which holds new turns and jobs back for as long as its file is there.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::hermes::layout::PAUSE_FILE;
use crate::hermes::layout::root_of;
use crate::presence::{Finder, Pause};
use crate::{Home, Version, files};

/// The oldest version that is known to obey the file.
const OBEYS: Version = Version([0, 22, 0]);

/// Whether the gateway of this home is known to obey a pause.
pub fn can_pause(home: &Home) -> bool {
    super::ProcessFinder::new(home).find().is_at_least(OBEYS)
}

/// The pause of the whole gateway, or else those of its profiles. A root's pause covers every profile.
pub(super) fn find(home: &Home, served: &BTreeMap<String, Home>) -> Vec<Pause> {
    let root = root_of(home.path()).map(Home::new);
    if let Some(pause) = root.iter().chain([home]).find_map(|home| read(home, None)) {
        return vec![pause];
    }
    served.iter().filter_map(|(name, home)| read(home, Some(name))).collect()
}

/// Hermes is paused whatever the file holds.
fn read(home: &Home, profile: Option<&String>) -> Option<Pause> {
    let path = Some(home.join(PAUSE_FILE)).filter(|path| path.exists())?;
    let text = files::read_text(&path, 64 * 1024).unwrap_or_default();
    let content: Value = serde_json::from_str(&text).unwrap_or_default();
    Some(Pause { profile: profile.cloned(), reason: content["reason"].as_str().map(Into::into) })
}
