//! What a Hermes gateway has: its profiles, and the settings and jobs of each.

use prober_policy::{Item, Part};
use readiness_api::internal::is_loopback;
use readiness_probes::files::{self, ReadError};
use readiness_probes::hermes_layout::{CONFIG, STOPPED_MARKER, profile_entries};
use readiness_probes::{ApiSettings, Home, served_profiles, yaml};
use serde_json::Value;

use crate::gateway::home::read_json;
use crate::gateway::inventory::{Lister, Variables, read_variables};

const WEBHOOK_PORT: u16 = 8644;
/// How the variables that say who may talk to it end, the longest first, and whether each is for groups.
const LISTS: [(&str, bool); 4] = [
    ("_GROUP_ALLOWED_USERS", true),
    ("_GROUP_ALLOWED_CHATS", true),
    ("_ALLOWED_USERS", false),
    ("_ALLOWED_ROLES", false),
];
/// The same, among a platform's settings.
const LIST_KEYS: [(&str, bool); 5] = [
    ("group_allow_from", true),
    ("group_allowed_chats", true),
    ("allow_from", false),
    ("allowed_users", false),
    ("allowed_roles", false),
];

pub(super) fn list(home: &Home, lister: &mut Lister) {
    list_profile(home, lister);
    let served = served_profiles(home);
    for folder in profile_entries(home.path()) {
        let (profile, name) = (Home::new(folder.path()), folder.file_name());
        let is_stopped = profile.join(STOPPED_MARKER).exists();
        if !is_stopped && !served.contains(&profile) {
            continue;
        }
        lister.profile.clear();
        lister.add(Part::Profile, &name.to_string_lossy());
        lister.profile = name.to_string_lossy().into();
        list_profile(&profile, lister);
        if is_stopped {
            lister.cannot_see(&[Part::Platform]);
        }
    }
}

fn list_profile(home: &Home, lister: &mut Lister) {
    list_jobs(home, lister);
    let (Some(variables), Some(config)) = (read_variables(home), yaml::to_json(&home.join(CONFIG)))
    else {
        return lister.cannot_see(&Part::IN_SETTINGS);
    };
    let model = &config["model"];
    let names = [model, &model["default"], &model["model"], &model["name"]];
    if let Some(name) = names.iter().filter_map(|it| it.as_str()).find(|it| !it.trim().is_empty()) {
        lister.add_with_id(Part::Model, name, "");
    }
    lister.mcp_servers(&config["mcp_servers"]);
    lister.secrets(&variables, &config);
    list_access(&variables, &config, lister);
    list_paired(home, lister);
    list_listeners(home, &variables, &config, lister);
}

/// A job that runs once, or so many times, is removed by Hermes when it is done.
fn list_jobs(home: &Home, lister: &mut Lister) {
    let file = match files::read_text(&home.join("cron/jobs.json"), 8 << 20) {
        Err(ReadError::Missing) => return,
        read => read.ok().and_then(|text| serde_json::from_str::<Value>(&text).ok()),
    };
    let Some(jobs) = file.as_ref().and_then(|it| it.as_array().or(it["jobs"].as_array())) else {
        return lister.cannot_see(&[Part::Job]);
    };
    let recurs = |it: &&Value| it["schedule"]["kind"] != "once" && it["repeat"]["times"].is_null();
    for job in jobs.iter().filter(recurs) {
        if let Some(id) = job["id"].as_str() {
            lister.add_with_id(Part::Job, job["name"].as_str().unwrap_or(id), id);
        }
    }
}

fn list_access(variables: &Variables, config: &Value, lister: &mut Lister) {
    let platform = |prefix: &str| match prefix {
        "GATEWAY" => Item::EVERY_PLATFORM.into(),
        "QQ" => "qqbot".into(),
        prefix => prefix.to_lowercase(),
    };
    for (name, value) in variables {
        let value = Value::from(value.as_str());
        let list = LISTS.iter().find_map(|(end, groups)| Some((name.strip_suffix(end)?, *groups)));
        if let Some((prefix, in_groups)) = list {
            lister.allow(&platform(prefix), in_groups, &value);
        } else if let Some(prefix) =
            name.strip_suffix("_ALLOW_ALL_USERS").filter(|_| is_yes(&value))
        {
            lister.open(&platform(prefix), false);
        } else if let Some(prefix) = name.strip_suffix("_ALLOW_BOTS") {
            allow_bots(&platform(prefix), &value, lister);
        }
    }
    for (name, settings) in sections(config) {
        let name = if name == "gateway" { Item::EVERY_PLATFORM } else { name };
        for (key, in_groups) in LIST_KEYS {
            lister.allow(name, in_groups, &settings[key]);
        }
        allow_bots(name, &settings["allow_bots"], lister);
        if is_yes(&settings["allow_all_users"]) {
            lister.open(name, false);
        }
    }
    if is_yes(&config["allow_all_users"]) {
        lister.open(Item::EVERY_PLATFORM, false);
    }
}

/// A bot that is let in need not be on any list.
fn allow_bots(platform: &str, setting: &Value, lister: &mut Lister) {
    let word = setting.as_str().unwrap_or_default().trim().to_lowercase();
    if word == "all" || word == "mentions" {
        lister.add(Part::OpenAccess, &format!("{platform}, through any bot"));
    }
}

fn list_paired(home: &Home, lister: &mut Lister) {
    for folder in ["platforms/pairing", "pairing"] {
        for file in std::fs::read_dir(home.join(folder)).into_iter().flatten().flatten() {
            let name = file.file_name().to_string_lossy().into_owned();
            let Some(platform) = name.strip_suffix("-approved.json") else { continue };
            match read_json(home, &format!("{folder}/{name}")) {
                Value::Object(people) => {
                    lister.allow(platform, false, &people.keys().cloned().collect())
                }
                _ => lister.cannot_see(&[Part::Person]),
            }
        }
    }
}

fn list_listeners(home: &Home, variables: &Variables, config: &Value, lister: &mut Lister) {
    let of = |platform: &'static str| {
        sections(config).filter(move |(name, _)| *name == platform).map(|it| it.1)
    };
    let setting = |platform: &'static str, key: &str| {
        let variable = variables.get(&format!("{platform}_{key}").to_uppercase());
        let variable = variable.filter(|it| !it.trim().is_empty()).map(|it| it.as_str().into());
        variable.or_else(|| of(platform).find_map(|it| it.get(key).cloned())).unwrap_or_default()
    };
    let api = ApiSettings::read(home);
    if api.key.is_some() || is_yes(&setting("api_server", "enabled")) {
        lister.listens("api_server", api.port, !is_loopback(&api.host), api.key.is_some());
    }
    if is_yes(&setting("webhook", "enabled")) {
        let port = setting("webhook", "port").as_str().and_then(|it| it.trim().parse().ok());
        let routes = setting("webhook", "routes");
        let of_routes = routes.as_object().into_iter().flatten().map(|(_, it)| &it["secret"]);
        let shared = setting("webhook", "secret");
        let has_key = of_routes.chain([&shared]).all(|it| it != "INSECURE_NO_AUTH");
        let is_exposed = !setting("webhook", "host").as_str().is_some_and(is_loopback);
        lister.listens("webhook", port.unwrap_or(WEBHOOK_PORT), is_exposed, has_key);
    }
}

/// Each map that may have a platform's settings, with the platform's name.
fn sections(config: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let places =
        [config, &config["platforms"], &config["gateway"], &config["gateway"]["platforms"]];
    let all = places.into_iter().filter_map(Value::as_object).flatten();
    all.flat_map(|(name, it)| [(name.as_str(), it), (name, &it["extra"])])
}

fn is_yes(value: &Value) -> bool {
    let is_word = |text: &str| ["true", "1", "yes", "on"].contains(&&*text.trim().to_lowercase());
    *value == true || value.as_str().is_some_and(is_word)
}
