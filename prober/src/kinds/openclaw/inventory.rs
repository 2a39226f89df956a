//! What an OpenClaw gateway has, by its config and its shared database.

use prober_policy::Part;
use readiness_api::internal::is_loopback;
use readiness_probes::openclaw::{Config, DEFAULT_PORT, SHARED_DATABASE};
use readiness_probes::{Home, query_database};
use serde_json::Value;

use super::contents::JOBS;
use crate::gateway::inventory::{Lister, read_variables};

const PAIRED: &str = "SELECT channel_key, entry FROM channel_pairing_allow_entries";

pub(super) fn list(home: &Home, lister: &mut Lister) {
    match rows(home, JOBS) {
        Some(jobs) => jobs.iter().for_each(|(id, name)| lister.add_with_id(Part::Job, name, id)),
        None => lister.cannot_see(&[Part::Job]),
    }
    match rows(home, PAIRED) {
        Some(all) => all.into_iter().for_each(|(at, who)| lister.allow(&at, false, &who.into())),
        None => lister.cannot_see(&[Part::Person]),
    }
    let file = Config::read(home);
    let (Some(variables), Some(config), Some(channels)) =
        (read_variables(home), file.value(), file.channels())
    else {
        lister.cannot_see(&[Part::Platform, Part::Profile]);
        return lister.cannot_see(&Part::IN_SETTINGS);
    };
    for name in &channels {
        lister.add(Part::Platform, name);
        list_access(name, &config["channels"][name], lister);
    }
    let agents = &config["agents"];
    let entries = agents["entries"].as_object().into_iter().flat_map(|it| it.keys());
    let listed = agents["list"].as_array().into_iter().flatten().filter_map(|it| it["id"].as_str());
    entries.map(String::as_str).chain(listed).for_each(|it| lister.add(Part::Profile, it));
    let model = &agents["defaults"]["model"];
    if let Some(name) = model.as_str().or(model["primary"].as_str()) {
        lister.add_with_id(Part::Model, name, "");
    }
    lister.mcp_servers(&config["mcp"]["servers"]);
    lister.secrets(&variables, config);

    let gateway = &config["gateway"];
    let is_bound_beyond = match gateway["bind"].as_str() {
        None | Some("loopback") => false,
        Some("custom") => !gateway["customBindHost"].as_str().is_some_and(is_loopback),
        Some(_) => true,
    };
    let is_exposed =
        is_bound_beyond || gateway["tailscale"]["mode"].as_str().is_some_and(|it| it != "off");
    let port = file.port().unwrap_or(DEFAULT_PORT);
    lister.listens("gateway", port, is_exposed, gateway["auth"]["mode"] != "none");
}

/// A channel, each of its accounts and its `dm` have the same keys.
fn list_access(channel: &str, settings: &Value, lister: &mut Lister) {
    let accounts = settings["accounts"].as_object().into_iter().flat_map(|it| it.values());
    for account in accounts.chain([settings]).filter(|it| it["enabled"] != false) {
        for section in [account, &account["dm"]] {
            lister.allow(channel, false, &section["allowFrom"]);
            lister.allow(channel, true, &section["groupAllowFrom"]);
        }
        if account["groupPolicy"] == "open" {
            lister.open(channel, true);
        }
    }
}

fn rows(home: &Home, query: &str) -> Option<Vec<(String, String)>> {
    let read = query_database(&home.join(SHARED_DATABASE), |connection| {
        connection.prepare(query)?.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
    });
    read.ok()
}
