//! Profiles that have no gateway of their own, because the gateway of the home above them serves them.

use std::path::Path;

use super::records;
use crate::hermes::install;
use crate::yaml::{self, Node};
use crate::{Home, dotenv, files};

/// Versions that have this file always serve every profile.
const ALWAYS_SERVES: &str = "hermes_cli/gateway_multiplex_mode.py";

/// The home that `home` is a profile of.
pub(super) fn root_of(home: &Home) -> Option<&Path> {
    home.path().parent().filter(|parent| parent.ends_with("profiles"))?.parent()
}

pub(super) fn is_served(home: &Home) -> bool {
    root_of(home).is_some_and(|root| served_profiles(&Home::new(root)).contains(home))
}

/// The homes of the other profiles that this home's gateway serves.
pub fn served_profiles(home: &Home) -> Vec<Home> {
    let state = records::load_state(&home.join("gateway_state.json")).unwrap_or_default();
    let argv = state.record.map(|record| record.argv).unwrap_or_default();
    // The list stays in the file after the setting is turned off.
    if state.served_profiles.is_empty()
        || !(is_turned_on(home) || install::has_file(home, &argv, ALWAYS_SERVES))
    {
        return Vec::new();
    }
    let folders = state.served_profiles.iter().map(|name| home.join("profiles").join(name));
    folders.filter(|folder| folder.is_dir()).map(Home::new).collect()
}

fn is_turned_on(home: &Home) -> bool {
    let is_yes = |word: &str| {
        ["1", "true", "yes", "on"].iter().any(|it| word.trim().eq_ignore_ascii_case(it))
    };
    let env =
        dotenv::parse(&files::read_text(&home.join(".env"), yaml::MAX_BYTES).unwrap_or_default());
    if let Some(value) = env.get("GATEWAY_MULTIPLEX_PROFILES").filter(|value| !value.is_empty()) {
        return is_yes(value);
    }
    let Ok(Ok(config)) = yaml::load(&home.join("config.yaml")) else { return false };
    let path = ["gateway", "multiplex_profiles"];
    let setting = config.get(&path[1..]).or_else(|| config.get(&path));
    setting.is_some_and(|it| *it == Node::Bool(true) || it.scalar().is_some_and(is_yes))
}
