//! Whether an agent runs under Maestro or outside it. Once the agent is offline, Maestro no longer says.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::team::{Agent, Presence};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Place {
    Managed,
    /// Its session is gone, and its last call, at this time, keeps it online for a while.
    Left(Option<Timestamp>),
    Outside,
}

impl Place {
    pub(super) fn of(agent: &Agent, before: Option<Place>) -> Place {
        match (agent.presence, before) {
            _ if agent.in_container => Place::Managed,
            (Presence::Session, _) => Place::Managed,
            (Presence::Standalone(call), Some(Place::Managed)) => Place::Left(call),
            (Presence::Standalone(call), Some(Place::Left(last))) if call == last => {
                Place::Left(last)
            }
            (Presence::Standalone(_), _) | (Presence::Offline, Some(Place::Outside)) => {
                Place::Outside
            }
            (Presence::Offline, None) if !agent.has_had_session => Place::Outside,
            (Presence::Offline, _) => Place::Managed,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Place::{Managed, Outside};
    use super::Presence::{Offline, Session};
    use super::*;

    #[test]
    fn an_agent_is_outside_once_it_calls_with_no_session_or_if_it_never_had_one() {
        let call = |second| Presence::Standalone(Timestamp::from_second(second).ok());
        for (has_had_session, in_container, seen, expected) in [
            (true, false, &[Offline][..], Managed),
            (false, false, &[Offline], Outside),
            (false, false, &[Offline, Session, Offline], Managed),
            (true, false, &[call(1), Offline], Outside),
            (true, false, &[Session, call(1), call(1), Offline], Managed),
            (true, false, &[Session, call(1), call(2), Offline], Outside),
            (false, true, &[call(1), call(2), Offline], Managed),
        ] {
            let place = seen.iter().fold(None, |before, &presence| {
                let [id, name, status] = ["7", "api", ""].map(String::from);
                let agent = Agent {
                    id,
                    name,
                    status,
                    presence,
                    has_had_session,
                    in_container,
                    is_terminal: false,
                };
                Some(Place::of(&agent, before))
            });
            assert_eq!(place, Some(expected), "{seen:?}");
        }
    }
}
