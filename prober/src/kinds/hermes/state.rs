//! What the prober reads in a Hermes home at every probe, beside the report.

use std::path::PathBuf;

use readiness_api::Detail;
use readiness_probes::hermes_layout::{CONFIG, HEARTBEAT, STATE_FILE};
use readiness_probes::{Home, drops_waiting_messages, served_profiles};

use super::{announcements, ending, error_log, guardian_angel, starting, starts};
use crate::gateway::home::{AbandonedUpdate, HomeState, LogCursor, modified, read_json};

pub(super) fn read(home: &Home, log: Option<LogCursor>) -> HomeState {
    let presence = readiness_probes::presence(home);
    let (new_errors, error_log) = error_log::count_new(home, log);
    let last_word = modified(home, STATE_FILE);
    HomeState {
        plan: announcements::read(home, &presence),
        stop_requested: announcements::is_stop_requested(home, &presence)
            || (presence.has_accepted_stop && presence.exists()),
        starts: starts::read(home, presence.identity.map(|it| it.pid)),
        drops_messages: drops_waiting_messages(home)
            || served_profiles(home).iter().any(drops_waiting_messages),
        start: starting::effort(home, &presence),
        ending: ending::read(home, &presence),
        heartbeat: modified(home, HEARTBEAT).and_then(|at| at.try_into().ok()),
        background: background_pids(home),
        settings_changed: [CONFIG, ".env"].iter().any(|name| modified(home, name) > last_word),
        new_errors,
        error_log,
        inherited_restarts: guardian_angel::restarts(home),
        process: presence.state,
        recorded: presence.identity,
        visible: presence.visible,
        argv0: presence.argv.first().map(PathBuf::from),
        abandoned_update: presence
            .update_marker
            .filter(|_| presence.detail != Some(Detail::UpdateInProgress))
            .map(|marker| AbandonedUpdate {
                summary: format!("an interrupted update left {}", marker.display()),
                advice: "Run `hermes update` again, or delete that file.".into(),
            }),
        untested_config: None,
        instance: presence.instance,
    }
}

fn background_pids(home: &Home) -> Vec<u32> {
    let listed = read_json(home, "processes.json");
    let entries = listed.as_array().into_iter().flatten();
    entries.filter_map(|entry| entry["pid"].as_u64()?.try_into().ok()).collect()
}
