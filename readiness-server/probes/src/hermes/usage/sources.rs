//! Says in words whose a session is.

use std::collections::HashMap;

use rusqlite::{Connection, OptionalExtension};

use crate::hermes::{Job, read_jobs};
use crate::probe::Setup;

/// A subagent works for the session above it, and so does a compressed conversation that has lost its chat.
const SESSION: &str = "
    WITH RECURSIVE line(id, source, key, chat, parent, depth) AS (
        SELECT id, source, session_key, chat_id, parent_session_id, 0 FROM sessions WHERE id = ?1
        UNION ALL
        SELECT s.id, s.source, s.session_key, s.chat_id, s.parent_session_id, depth + 1
        FROM line JOIN sessions s ON s.id = line.parent
        WHERE depth < 8 AND (line.source = 'subagent' OR line.key IS NULL))
    SELECT id, coalesce(source, 'unknown'), key, CAST(chat AS TEXT),
        (SELECT source FROM line WHERE depth = 0) IS 'subagent'
    FROM line ORDER BY depth DESC LIMIT 1";

#[derive(Clone, Default)]
pub(super) struct Source {
    pub(super) label: String,
    /// Names the conversation, which may outlast the session.
    pub(super) conversation: String,
    /// People write to it.
    pub(super) is_chat: bool,
    /// It is one run of a job or a subagent.
    pub(super) is_run: bool,
}

pub(super) struct Sources<'a> {
    setup: &'a Setup,
    known: HashMap<String, Source>,
    jobs: Option<Vec<Job>>,
}

pub(super) fn profile(setup: &Setup) -> Option<String> {
    setup
        .served_by
        .as_ref()
        .and(setup.home.path().file_name())
        .map(|it| it.to_string_lossy().into())
}

impl<'a> Sources<'a> {
    pub(super) fn new(setup: &'a Setup) -> Self {
        Self { setup, known: HashMap::new(), jobs: None }
    }

    pub(super) fn of(&mut self, database: &Connection, session: &str) -> rusqlite::Result<Source> {
        if let Some(source) = self.known.get(session) {
            return Ok(source.clone());
        }
        let source = match session.strip_prefix("cron_") {
            // Most sessions are of jobs, and their names say all.
            Some(run) => Source {
                label: self.job(run),
                is_run: true,
                conversation: session.into(),
                is_chat: false,
            },
            None => self.look_up(database, session)?,
        };
        let place = profile(self.setup).map(|name| format!(" of the profile {name}"));
        let source = Source { label: source.label + &place.unwrap_or_default(), ..source };
        // The rows of one session lie close together.
        if self.known.len() >= 64 {
            self.known.clear();
        }
        self.known.insert(session.into(), source.clone());
        Ok(source)
    }

    fn look_up(&mut self, database: &Connection, session: &str) -> rusqlite::Result<Source> {
        let found = database.query_row(SESSION, [session], |row| row.try_into()).optional()?;
        let (top, kind, key, chat, is_subagent): (
            String,
            String,
            Option<String>,
            Option<String>,
            bool,
        ) = found.unwrap_or_else(|| (session.into(), "unknown".into(), None, None, false));
        let is_program = ["api_server", "webhook"].contains(&&*kind);
        let key = key.filter(|_| !is_subagent);
        Ok(Source {
            label: match (top.strip_prefix("cron_"), chat) {
                (Some(run), _) => self.job(run),
                (_, Some(chat)) if !is_program => format!("{kind} chat {chat}"),
                _ => format!("{kind} sessions"),
            },
            is_chat: key.is_some() && !is_program,
            is_run: is_subagent,
            conversation: key.unwrap_or_else(|| session.into()),
        })
    }

    /// A run is named `JOB_DATE_TIME`.
    fn job(&mut self, run: &str) -> String {
        let id = run.rsplitn(3, '_').last().unwrap_or(run);
        let load = || {
            read_jobs(&self.setup.home.join("cron/jobs.json")).ok().flatten().unwrap_or_default()
        };
        let name = self.jobs.get_or_insert_with(load).iter().find_map(|job| job.name_if(id));
        format!("job {}", name.unwrap_or(id))
    }
}
