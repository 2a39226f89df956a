//! Profiles that have no gateway of their own, because the gateway of the home above them serves them.

use std::collections::BTreeMap;
use std::time::Duration;

use super::records::{self, StateFile};
use crate::hermes::install;
use crate::hermes::layout::{
    CONFIG, PID_FILE, STATE_FILE, STOPPED_MARKER, profile_entries, profile_home, root_of,
};
use crate::yaml::{self, Node};
use crate::{Home, Version, clock, dotenv, files};

/// From this version on, the state file's list is of the present process, whatever the settings say.
const KEEPS_LIST_FRESH: Version = Version([0, 22, 0]);
/// So it is in the versions that have this file.
const ALWAYS_SERVES: &str = "hermes_cli/gateway_multiplex_mode.py";
/// Two of the scheduler's ticks, and less than it takes to count as stalled.
const TICKED_WITHIN: Duration = Duration::from_secs(140);

pub(super) fn is_served(home: &Home) -> bool {
    root_of(home.path()).is_some_and(|root| served_profiles(&Home::new(root)).contains(home))
}

/// The homes of the other profiles that this home's gateway serves.
pub fn served_profiles(home: &Home) -> Vec<Home> {
    let state = records::load_state(&home.join(STATE_FILE)).unwrap_or_default();
    served(home, &state).into_values().collect()
}

/// The same, by name. A profile that the gateway has set aside counts, since its own checks show why.
pub(super) fn served(home: &Home, state: &StateFile) -> BTreeMap<String, Home> {
    let argv = state.record.as_ref().map_or(&[][..], |record| &record.argv);
    // In older versions the list stays in the file after the setting is turned off.
    let is_fresh = || {
        state.version.as_deref().and_then(Version::parse) >= Some(KEEPS_LIST_FRESH)
            || is_turned_on(home)
            || install::has_file(home, argv, ALWAYS_SERVES)
    };
    let names = state.served_profiles.iter().chain(set_aside(home, state).map(|(name, _)| name));
    let folders = names.map(|name| (name.clone(), profile_home(home.path(), name)));
    let found: Vec<_> = folders.filter(|(_, folder)| folder.is_dir()).collect();
    if found.is_empty() || !is_fresh() {
        return BTreeMap::new();
    }
    found.into_iter().map(|(name, folder)| (name, Home::new(folder))).collect()
}

/// Adds the profiles whose jobs it runs. Its scheduler takes up a new profile at once, though it lists that
/// profile only from its next start.
pub(super) fn with_scheduled(
    home: &Home,
    mut served: BTreeMap<String, Home>,
) -> BTreeMap<String, Home> {
    for folder in profile_entries(home.path()).take(records::MAX_PROFILES) {
        let (path, name) = (folder.path(), folder.file_name().to_string_lossy().into_owned());
        let is_ticked = || {
            let tick = path.join("cron/ticker_heartbeat").metadata();
            tick.is_ok_and(|it| clock::age(clock::modified(&it)) < TICKED_WITHIN)
        };
        let is_apart = || [PID_FILE, STOPPED_MARKER].iter().any(|it| path.join(it).exists());
        if !served.contains_key(&name) && is_ticked() && !is_apart() {
            served.insert(name, Home::new(path));
        }
    }
    served
}

/// The profiles that the gateway does not serve though no person has stopped them, each with its reason.
pub(super) fn set_aside<'a>(
    home: &'a Home,
    state: &'a StateFile,
) -> impl Iterator<Item = &'a (String, String)> {
    let is_stopped = |name: &str| profile_home(home.path(), name).join(STOPPED_MARKER).exists();
    state.parked_profiles.iter().filter(move |(name, _)| !is_stopped(name))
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
    let Ok(Ok(config)) = yaml::load(&home.join(CONFIG)) else { return false };
    let path = ["gateway", "multiplex_profiles"];
    let setting = config.get(&path[1..]).or_else(|| config.get(&path));
    setting.is_some_and(|it| *it == Node::Bool(true) || it.scalar().is_some_and(is_yes))
}
