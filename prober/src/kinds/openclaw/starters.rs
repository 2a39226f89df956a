//! The commands that may be about to take a dead gateway's place.
//!
//! A new gateway takes its lock only after seconds, so until then only the process table shows it. OpenClaw
//! overwrites its command line with a title, which hides its verb and its profile.

use std::path::Path;
use std::time::Duration;

use readiness_probes::openclaw::profile_of;
use readiness_probes::{GatewayKind, Home};

use super::install::candidates;
use crate::gateway::home::OtherStarter;
use crate::sys::process_table::{ProcessEntry, variable_of};

/// A command has the bare title `openclaw` only while it loads.
const LOADING_FOR: Duration = Duration::from_mins(1);

/// The probes have tested the lock already, or they would not call the gateway dead.
pub(super) fn read(home: &Home, recent: &[ProcessEntry]) -> OtherStarter {
    let is_for_home = |process: &ProcessEntry| {
        let named = variable_of(process.identity.pid, GatewayKind::OpenClaw.home_variable());
        match named.filter(|it| !it.is_empty()) {
            Some(named) => Home::new(named).id() == home.id(),
            None => process.is_ours && profile_of(home.path()).is_some(),
        }
    };
    let serves_another = |process: &ProcessEntry| {
        let mut others = candidates(None).into_iter().filter(|other| other.id() != home.id());
        others.any(|other| readiness_probes::presence(&other).identity == Some(process.identity))
    };
    let is_claim = |it: &ProcessEntry| {
        may_act_on_gateway(&it.argv, it.age) && is_for_home(it) && !serves_another(it)
    };
    if recent.iter().any(is_claim) { OtherStarter::Found } else { OtherStarter::None }
}

pub(super) fn may_act_on_gateway(argv: &[String], age: Duration) -> bool {
    let program = argv.first().and_then(|word| Path::new(word).file_stem()?.to_str());
    let has = |wanted: fn(&str) -> bool| argv.iter().any(|word| wanted(word));
    match program.unwrap_or_default().trim_end() {
        "openclaw-gateway" | "openclaw-update" | "openclaw-doctor" => true,
        "openclaw" => age < LOADING_FOR,
        "node" | "bun" => {
            // The second is the script to which a gateway hands its own update.
            (has(|word| word.contains("openclaw"))
                && has(|word| ["gateway", "update"].contains(&word)))
                || has(|word| word.contains("openclaw-update") && word.ends_with("handoff.cjs"))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_openclaw_at_work_on_a_gateway_counts() {
        for (line, seconds, expected) in [
            ("/usr/bin/node /usr/bin/openclaw --profile work gateway run", 0, true),
            ("openclaw", 5, true),
            ("openclaw-gateway", 200, true),
            ("openclaw-update", 200, true),
            ("node /tmp/openclaw-update-run-handoff-a1/handoff.cjs /tmp/a1/handoff.json", 9, true),
            ("openclaw", 200, false),
            ("openclaw-tui", 5, false),
            ("node /lib/openclaw/dist/process/spawn-broker/worker.js", 5, false),
            ("tmux new openclaw gateway run", 5, false),
            ("", 5, false),
        ] {
            let argv: Vec<_> = line.split(' ').map(String::from).collect();
            assert_eq!(may_act_on_gateway(&argv, Duration::from_secs(seconds)), expected, "{line}");
        }
    }
}
