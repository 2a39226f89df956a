//! Pages and chat commands, against stand-ins for the services.

mod approvals;
mod commands;
mod delivery;
pub(crate) mod services;
mod setup;
mod wording;

use std::path::PathBuf;

use readiness_tests::Sandbox;
use serde_json::Value;

use self::services::{Kind, Service};
use crate::prober::{check, kill_gateway, watched};

/// With no restarts to make, each death is a page and each start another.
pub(crate) const PAGE_ONLY: &str = "max_restarts_per_hour = 0";
pub(crate) const DOWN: &str = "hermes is dead";
const BACK: &str = "hermes is back online after";

fn tables(services: &[Service]) -> String {
    services.iter().map(Service::table).collect()
}

fn all_services() -> [Service; 7] {
    use Kind::*;
    [Discord, DiscordHook, Telegram, Slack, SlackHook, Ntfy, Webhook].map(Service::start)
}

/// A sandbox whose gateway has just died, and will not be restarted.
pub(crate) fn bereaved(channels: &str) -> Sandbox {
    let sandbox = watched(PAGE_ONLY, channels);
    kill_gateway(sandbox.home());
    sandbox
}

fn revive(sandbox: &Sandbox, code: i32) {
    sandbox.home().start_gateway();
    check(sandbox, code);
}

fn channel_file(sandbox: &Sandbox, channel: &str, name: &str) -> PathBuf {
    sandbox.state_dir().join("channels").join(channel).join(name)
}

fn edit_json(file: PathBuf, edit: impl FnOnce(&mut Value)) {
    let mut value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    edit(&mut value);
    std::fs::write(file, value.to_string()).unwrap();
}

/// Changes the config file, and no setting.
fn touch_config(sandbox: &Sandbox) {
    let config = std::fs::read_to_string(sandbox.path(".config/readiness/prober.toml")).unwrap();
    sandbox.write_config(&format!("{config}\n# changed\n"));
}
