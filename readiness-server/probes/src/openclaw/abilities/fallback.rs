//! Which of an agent's turns a fallback model has answered. A session has a notice for as long as it is on one.

use jiff::Timestamp;

use crate::openclaw::records::{Read, rows, time};
use crate::probe::abilities::FallbackStreak;
use crate::probe::database::session::Session;

const SESSIONS: &str =
    "SELECT session_key, current_session_id, entry_json ->> '$.fallbackNotice.selectedModel',
    entry_json ->> '$.fallbackNotice.activeModel', entry_json ->> '$.fallbackNotice.reason'
    FROM session_nodes ORDER BY last_interaction_at DESC LIMIT 8";
const ANSWERS: &str = "SELECT created_at, (event_json ->> '$.message.provider') || '/' || (event_json ->> '$.message.model')
    FROM (SELECT * FROM transcript_events WHERE session_id = ? ORDER BY seq DESC LIMIT 200)
    WHERE event_json ->> '$.message.stopReason' = 'stop' ORDER BY seq DESC LIMIT 20";

#[derive(Clone)]
struct Notice {
    agent: String,
    passed_over: String,
    model: String,
    why: String,
}

/// The latest answers in one agent's chats, the latest first, each with its notice if a fallback gave it.
/// There are none while no chat is on a fallback.
#[derive(Default)]
pub(in crate::openclaw) struct Answers(Vec<(Timestamp, String, Option<Notice>)>);

impl Answers {
    pub(in crate::openclaw) fn read(database: &Session) -> Read<Self> {
        let sessions = rows(database, "session_nodes", SESSIONS, [], |row| {
            let text = |column| row.get::<_, Option<String>>(column);
            let agent = row.get::<_, String>(0)?.split(':').nth(1).unwrap_or_default().into();
            let why = text(4)?.unwrap_or_default();
            let notice = text(2)?.zip(text(3)?);
            Ok((
                text(1)?,
                notice.map(|(passed_over, model)| Notice { agent, passed_over, model, why }),
            ))
        })?;
        let mut all = Vec::new();
        if sessions.iter().any(|(_, notice)| notice.is_some()) {
            for (id, notice) in sessions {
                all.extend(rows(database, "transcript_events", ANSWERS, [id], |row| {
                    let model = row.get::<_, Option<String>>(1)?.unwrap_or_default();
                    let notice = notice.clone().filter(|notice| notice.model == model);
                    Ok((time(row, 0)?, model, notice))
                })?);
            }
        }
        all.sort_by_key(|(at, ..)| std::cmp::Reverse(*at));
        Ok(Self(all))
    }

    /// `first_of` gives the model that the config now names for an agent, which may be another than the one that
    /// failed, and `None` for an agent that has been removed.
    pub(in crate::openclaw) fn streak<'a>(
        &self,
        first_of: impl Fn(&str) -> Option<&'a str>,
    ) -> Option<FallbackStreak> {
        let Notice { agent, passed_over, model, why } =
            self.0.iter().find_map(|it| it.2.as_ref())?;
        let first = first_of(agent)?;
        let is_first = |model: &str| model == passed_over || model == first;
        let since_first = self.0.iter().take_while(|(_, model, _)| !is_first(model));
        Some(FallbackStreak {
            owner: format!("{passed_over} of agent {agent}"),
            turns: since_first.filter(|(.., notice)| notice.is_some()).count() as u64,
            model: model.clone(),
            why: why.clone(),
        })
    }
}
