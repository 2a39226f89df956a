//! One row of Maestro's list of agents.

use jiff::Timestamp;
use serde_json::Value;

use super::{is_id, text, time};
use crate::team::settings::is_agent_name;

/// It has no `lastActive`, because the list gives the time of the request for every agent that is online.
#[derive(Clone, Debug)]
pub(crate) struct Agent {
    pub id: String,
    /// In lower case.
    pub name: String,
    pub status: String,
    pub presence: Presence,
    /// Maestro has a session of it on record, running or not.
    pub has_had_session: bool,
    /// Maestro starts and stops a container for it.
    pub in_container: bool,
    /// Its session is meant to have only a shell.
    pub is_terminal: bool,
}

/// Why Maestro takes an agent to be online.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Presence {
    /// Its tmux session exists, whatever runs in it.
    Session,
    /// It has no tmux session, and last called Maestro at this time.
    Standalone(Option<Timestamp>),
    Offline,
}

impl Agent {
    /// `None` for a row that is malformed or deleted.
    pub(super) fn read(row: &Value) -> Option<Agent> {
        let (id, name, status) = (text(&row["id"]), text(&row["name"]), text(&row["status"]));
        let session = &row["session"];
        let is_online = session["status"] == "online" || matches!(&*status, "active" | "idle");
        // Only later versions give a `runtime`, and they list such an agent as offline between its calls.
        let runs_elsewhere = matches!(session["runtime"].as_str(), Some("outside" | "streaming"));
        let presence = if runs_elsewhere || (is_online && session["standalone"] == true) {
            Presence::Standalone(time(&session["lastActivity"]))
        } else if is_online {
            Presence::Session
        } else {
            Presence::Offline
        };
        (is_id(&id) && is_agent_name(&name) && status != "deleted").then(|| Agent {
            id,
            name: name.to_ascii_lowercase(),
            status,
            presence,
            has_had_session: row["sessions"][0].is_object(),
            in_container: row["deployment"]["type"] == "cloud",
            is_terminal: matches!(&*text(&row["program"]).to_lowercase(), "none" | "terminal"),
        })
    }

    pub(crate) fn is_online(&self) -> bool {
        self.presence != Presence::Offline
    }

    /// The agent whose session Maestro takes for this one's, once this one's is gone. Maestro lets tmux
    /// complete a session's name, which tmux does when exactly one name begins that way.
    pub(crate) fn lookalike<'a>(&self, agents: &'a [Agent]) -> Option<&'a Agent> {
        let mut longer = agents.iter().filter(|it| {
            it.presence == Presence::Session && it.id != self.id && it.name.starts_with(&self.name)
        });
        longer.next().filter(|_| !self.in_container && longer.next().is_none())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn agent(name: &str, session: &Value) -> Agent {
        Agent::read(&json!({"id": name, "name": name, "session": session})).unwrap()
    }

    #[test]
    fn only_an_agent_that_nothing_shows_to_run_is_offline() {
        for (session, presence) in [
            (json!({"status": "online"}), Presence::Session),
            (json!({"status": "online", "standalone": true}), Presence::Standalone(None)),
            (json!({"status": "offline", "runtime": "streaming"}), Presence::Standalone(None)),
            (json!({"status": "offline", "runtime": "outside"}), Presence::Standalone(None)),
            (json!({"status": "offline", "standalone": true}), Presence::Offline),
            (json!(7), Presence::Offline),
        ] {
            assert_eq!(agent("api", &session).presence, presence, "{session}");
        }
    }

    #[test]
    fn a_lookalike_is_the_only_other_session_that_begins_with_the_name() {
        for (names, expected) in [
            (&["api", "shop-api"][..], None),
            (&["api", "api-2"], Some("api-2")),
            (&["api", "api-2", "apiary"], None),
        ] {
            let mut agents: Vec<_> =
                names.iter().map(|name| agent(name, &json!({"status": "online"}))).collect();
            agents.push(agent("api-asleep", &json!({"status": "offline"})));
            assert_eq!(agents[0].lookalike(&agents).map(|it| &*it.name), expected);
        }
    }
}
